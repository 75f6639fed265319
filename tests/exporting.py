"""Reading exports independently of kgmill, and running other tools on them."""

import csv
import gzip
import io
import os
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest
from releasing import release_of

from kgmill.extraction.extract import extract

PEERS = Path(__file__).parent / "peers"
GRAPHML = "{http://graphml.graphdrawing.org/xmlns}"


def peer_command(variable, script):
    """The command that runs a script of `peers` with the Python that an environment variable names."""
    if not (python := os.environ.get(variable)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{variable} is not set: see .ci/run")
    return [python, str(PEERS / script)]


def released(folder, source, additions=(), withheld=(), repairs=None):
    """Read a source, given as paths or as the content of each file, and release it with these changes."""
    if isinstance(source, dict):
        (folder / "source").mkdir()
        for name, content in source.items():
            (folder / "source" / name).write_text(content, encoding="utf-8", newline="")
        source = folder / "source" / (next(iter(source)) if len(source) == 1 else "")
    extract([str(each) for each in (source if isinstance(source, list) else [source])], folder / "graph")
    return release_of(folder / "graph", folder, additions, withheld, repairs)


def text_rows(content, separator=None):
    """Each row's non-empty cells. Text that is separated by tabs has no quoting."""
    if isinstance(content, Path):
        content = gzip.decompress(content.read_bytes()) if content.suffix == ".gz" else content.read_bytes()
    text = content.decode() if isinstance(content, bytes) else content
    separator = separator or ("\t" if "\t" in text.partition("\n")[0] else ",")
    quoting = csv.QUOTE_NONE if separator == "\t" else csv.QUOTE_MINIMAL
    return filled(csv.DictReader(io.StringIO(text, newline=""), delimiter=separator, quoting=quoting))


def graphml_rows(content):
    """The nodes and the edges, with each value under its key's name and type."""
    root = ElementTree.fromstring(content)
    keys = {key.get("id"): f"{key.get('attr.name')}:{key.get('attr.type')}" for key in root.iter(f"{GRAPHML}key")}
    return [
        filled(each.attrib | {keys[data.get("key")]: data.text for data in each} for each in root.iter(GRAPHML + tag))
        for tag in ("node", "edge")
    ]


def filled(rows):
    return [{name: value for name, value in row.items() if value not in ("", None)} for row in rows]


def bag(rows):
    """Rows in a form that compares without regard to the order of rows or columns."""
    return Counter(repr(sorted(row.items())) for row in rows)
