"""The built-in example, with every model, through the real command."""

import json

import pytest
from commands import kgmill
from graphs import triples_of
from workspaces import change, dvc, ran, releases

from kgmill.extraction.packaged import packaged_folder
from kgmill.graph.tables import read_table
from kgmill.models.pkgc.settings import ENGLISH_ENTAILMENT
from kgmill.models.text.pretrained import Encoder
from kgmill.models.text.settings import DEFAULT_ENCODER

# Every Python process of the run loads this. It refuses, and records, any address but loopback.
LOOPBACK_ONLY = """
import os, sys

def watch(event, arguments):
    address = arguments[1] if event in ("socket.connect", "socket.sendto") else arguments
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo") and isinstance(address, tuple):
        if address[0] not in ("127.0.0.1", b"127.0.0.1", "::1", "localhost", None):
            with open(os.environ["REFUSED_CONNECTIONS"], "a") as log:
                print(sys.argv, address, file=log)
            raise OSError("only loopback is allowed")

sys.addaudithook(watch)
"""


def umls(*parts):
    files = (packaged_folder("umls") / f"{part}.txt" for part in parts)
    return {tuple(line.split("\t")) for file in files for line in file.read_text().splitlines()}


def assert_releases_the_hidden_facts(root):
    added = set(triples_of(root / "releases/latest/triples.parquet")) - set(triples_of(root / "data/graph/triples"))
    assert len(umls("test")) == 661
    assert len(added & umls("test")) >= 500
    assert len(added & umls("train", "valid", "test")) >= 0.9 * len(added)


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    for name in (DEFAULT_ENCODER, ENGLISH_ENTAILMENT):
        Encoder(name, "encode").load()
    folder = tmp_path_factory.mktemp("example")
    (folder / "sitecustomize.py").write_text(LOOPBACK_ONLY)
    kgmill("init", folder / "workspace")
    guarded = {"PYTHONPATH": str(folder), "REFUSED_CONNECTIONS": str(folder / "refused")}
    return folder / "workspace", kgmill("run", cwd=folder / "workspace", env=guarded).stdout


def test_it_releases_the_hidden_facts_and_says_who_labelled(example):
    root, output = example
    assert_releases_the_hidden_facts(root)
    found_wrong = set(triples_of(root / "data/audit/withheld.parquet"))
    sample = read_table(root / "data/audit/sample.parquet").to_pylist()
    assert found_wrong >= {(row["head"], row["relation"], row["tail"]) for row in sample if not row["correct"]} != set()
    assert not found_wrong & set(triples_of(root / "releases/latest/triples.parquet"))
    for words in ("Added ", "not people", "reports/index.html", "releases/0001"):
        assert words in output
    manifest = json.loads((root / "releases/latest/manifest.json").read_text())
    assert len(manifest["models"]["encode"]["encoder"]["revision"]) == 40
    assert manifest["audit"]["gates"][0]["evidence"]["correct"]
    assert manifest["settings"]["audit"]["threshold"] == 0.9
    assert (root / "data/answers/index.html").exists()
    assert "intact" in kgmill("verify", cwd=root).stdout


def test_it_connects_to_nothing_beyond_loopback(example):
    refused = example[0].parent / "refused"
    assert not refused.exists(), refused.read_text()


def test_dvc_repro_after_it_reruns_nothing(example):
    assert ran(dvc("repro", cwd=example[0])) == set()
    assert releases(example[0]) == (["0001"], "0001")


@pytest.mark.slow
def test_with_a_quarter_false_either_gate_blocks_it(example):
    root, _ = example
    change(root, {"extract.example_false_share": 0.25, "pkgc.enabled": False, "dram.enabled": False})
    for gates_changes, words in ((True, "a change looks wrong"), (False, "Failed")):
        change(root, {"audit.changes.enabled": gates_changes})
        assert words in kgmill("run", cwd=root, expect=3).stdout
        assert "Release blocked" in (root / "reports/index.html").read_text()
        assert releases(root) == (["0001"], "0001")
