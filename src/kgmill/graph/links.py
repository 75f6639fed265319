"""The web addresses of a graph's ids."""

import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import pyarrow.compute as pc

from kgmill.graph.tables import read_table

WIKIDATA = "https://www.wikidata.org/entity/"
NOT_IN_WIKIDATA = {"P1", "P2", "P3", "P4", "P5"}
"""Wikidata's properties start at P6, and those of any other Wikibase at P1."""
LEAST_LARGEST_ITEM, LEAST_SPREAD = 100_000, 20
"""A part of Wikidata has item numbers of at least this size, which are at least so many times the number of items."""


def web_links(graph: Path) -> Callable[[str], str]:
    """Return a function from an id to its web address, which is empty if the id has none.

    An IRI is its own address. `Q1` has one only if the graph's ids are Wikidata's, since any graph may number its
    entities so.
    """
    shards = sorted(shard for table in ("entities", "relations") for shard in (graph / table).glob("*.parquet"))
    version = tuple((status.st_ino, status.st_size, status.st_mtime_ns) for status in map(Path.stat, shards))

    def link(identifier: str) -> str:
        if re.fullmatch(r"[QP][1-9]\d*", identifier):
            return WIKIDATA + identifier if is_wikidata else ""
        return identifier if re.fullmatch(r"https?://\S+", identifier) else ""

    is_wikidata = _has_wikidata_ids(graph.absolute(), version)
    return link


@lru_cache(maxsize=8)
def _has_wikidata_ids(graph: Path, _version: object) -> bool:
    """Return whether the items link to Wikipedia, or have numbers that are scattered as a part of Wikidata's are."""
    relations = read_table(graph / "relations", ["id"])["id"].to_pylist()
    if NOT_IN_WIKIDATA.intersection(relations) or not any(re.fullmatch(r"P\d+", each) for each in relations):
        return False
    entities = read_table(graph / "entities", ["id", "sitelinks"])
    items = entities.filter(pc.match_substring_regex(entities["id"], r"^Q[1-9]\d{0,14}$"))
    if pc.any(pc.ends_with(pc.list_flatten(items["sitelinks"]), "wiki")).as_py():
        return True
    largest = pc.max(pc.utf8_slice_codeunits(items["id"], 1).cast("int64")).as_py() or 0
    return bool(largest >= max(LEAST_LARGEST_ITEM, LEAST_SPREAD * len(items)))
