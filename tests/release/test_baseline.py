"""Where the gate on what changed finds the last pass, in a workspace that has made releases and has no baseline."""

import shutil

import pytest
from graphs import triples_of

from kgmill.release.publish import copy_as_graph
from kgmill.tasks import paths
from kgmill.tasks.changes import last_pass

SOURCE = [("a", "r", "b"), ("b", "r", "c"), ("c", "r", "d")]


@pytest.fixture
def released(release, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert last_pass() is None
    return release(SOURCE, additions=[("a", "r", "c", "predicted", 0.9, "why")], withheld=SOURCE[:1])


def test_it_is_the_source_that_the_latest_release_audited(released):
    assert triples_of(last_pass() / "triples") == SOURCE


def test_a_fresh_clone_takes_the_copy_that_dvc_pulls(released):
    copy_as_graph(released, paths.RELEASED)
    shutil.rmtree(paths.RELEASES)
    assert triples_of(last_pass() / "triples") == SOURCE
