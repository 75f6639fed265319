"""Merges and corrected values, in a release's tables and in its exports."""

import random

import pytest
from exporting import released, text_rows
from graphs import triples_of, write_graph
from releasing import release_of

from kgmill.audit.changes.difference import find_changes
from kgmill.graph.tables import read_table
from kgmill.io.sql import database
from kgmill.labels.store import SAME_AS, Label, LabelStore
from kgmill.release.baseline import write_audited_graph
from kgmill.release.export import export
from kgmill.release.publish import copy_as_graph
from kgmill.release.repairs import Repairs

FILES = {
    "nodes.csv": "id,name,size,river\nkoln,Köln,10,\ncologne,Cologne,11,Rhine\nbonn,Bonn,3000,\nde,Germany,,\n",
    "edges.csv": "source,target,type,km\ncologne,bonn,near,25\nkoln,de,in,\ncologne,de,in,\ncologne,koln,near,0\n",
}
WRONG_SIZE = ("bonn", "size", "3000")
REPAIRS = Repairs({"cologne": "koln"}, {WRONG_SIZE: "3"})


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return released(tmp_path_factory.mktemp("repairs"), FILES, withheld=[WRONG_SIZE], repairs=REPAIRS)


def rows(path, *columns):
    return [tuple(row.values()) for row in read_table(path, list(columns)).to_pylist()]


def test_a_merge_moves_triples_properties_names_and_values(release):
    triples = rows(release / "triples.parquet", "head", "relation", "tail", "origin")
    assert triples == [("koln", "in", "de", "source"), ("koln", "near", "bonn", "merged")]
    assert rows(release / "properties", "head", "tail", "value") == [("koln", "bonn", "25")]
    entities = {row[0]: row[1:] for row in rows(release / "entities", "id", "label", "aliases")}
    assert (entities.keys(), entities["koln"]) == ({"koln", "bonn", "de"}, ("Köln", ["Cologne"]))
    values = rows(release / "attributes", "entity", "attribute", "value")
    assert values == [("bonn", "size", "3"), ("koln", "river", "Rhine"), ("koln", "size", "10")]


def test_the_sources_own_tables_come_back_repaired(release, tmp_path):
    export(release, None, tmp_path / "whole")
    assert text_rows(tmp_path / "whole/nodes.csv") == [
        {"id": "bonn", "name": "Bonn", "size": "3"},
        {"id": "de", "name": "Germany"},
        {"id": "koln", "name": "Köln", "size": "10", "river": "Rhine"},
    ]
    export(release, None, tmp_path / "patch.csv", changes=True)
    patch = [
        (row["kgmill_change"], row["source"], row["target"], row.get("km")) for row in text_rows(tmp_path / "patch.csv")
    ]
    assert patch == [
        ("remove", "cologne", "de", None),
        ("remove", "cologne", "bonn", "25"),
        ("remove", "cologne", "koln", "0"),
        ("add", "koln", "bonn", "25"),
    ]
    export(release, "tsv", tmp_path / "patch.tsv", changes=True)
    listed = {(row["change"], row["head"], row["tail"]) for row in text_rows(tmp_path / "patch.tsv")}
    assert {("remove", "bonn", "3000"), ("add", "bonn", "3"), ("add", "koln", "Rhine")} <= listed


def test_a_baseline_that_is_rebuilt_from_it_has_none_of_the_repairs(release, tmp_path):
    copy_as_graph(release, tmp_path / "copy")
    for folder in (release, tmp_path / "copy"):
        write_audited_graph(folder, baseline := tmp_path / f"from {folder.name}")
        with database() as db:
            find_changes(db, release.parents[1] / "graph", baseline)
            assert db.sql("from changes").fetchall() == []
        assert ("cologne",) in rows(baseline / "entities", "id")


def test_the_labels_ask_only_for_the_repairs_that_the_source_lacks(release, tmp_path):
    def verdict(triple, answer, right_value=None):
        return Label(
            triple=triple, answer=answer, right_value=right_value, annotator="ann", via="page", queue="suspects"
        )

    LabelStore(tmp_path).add([verdict(("koln", SAME_AS, "cologne"), "correct"), verdict(WRONG_SIZE, "wrong", "3")])
    assert Repairs.of(tmp_path, release.parents[1] / "graph") == REPAIRS
    assert Repairs.of(tmp_path, release) == Repairs()


def test_what_was_rejected_of_a_duplicate_is_not_added_to_the_kept_entity(tmp_path):
    source = [("a", "r", "x"), ("b", "r", "y")]
    graph = write_graph(tmp_path / "graph", source)
    release = release_of(graph, tmp_path, [("a", "r", "y", "predicted")], source[1:], Repairs({"b": "a"}))
    assert triples_of(release / "triples.parquet") == source[:1]


@pytest.mark.parametrize("seed", range(4))
def test_merging_agrees_with_brute_force(tmp_path, seed):
    draw = random.Random(seed)
    drawn = list({(draw.choice("abcdef"), draw.choice("rs"), draw.choice("abcdef")) for _ in range(40)})
    drawn = draw.sample(sorted(drawn), len(drawn))
    source, additions, withheld = drawn[6:], drawn[:6], drawn[5:9]
    kept = {"b": "a", "c": "a", "e": "d"}

    def renamed(triple):
        return tuple(kept.get(part, part) for part in triple)

    standing = {*source, *additions} - {*withheld}
    moved = {renamed(t) for t in standing if renamed(t) != t and (renamed(t)[0] != renamed(t)[2] or t[0] == t[2])}
    unmoved = {t for t in standing if renamed(t) == t}
    expected = (unmoved & {*source}) | ((unmoved | moved) - set(map(renamed, withheld)))
    graph = write_graph(tmp_path / "graph", source)
    release = release_of(graph, tmp_path, [(*t, "predicted") for t in additions], withheld, Repairs(kept))
    assert triples_of(release / "triples.parquet") == sorted(expected)
    # The audit can be replayed only if the release still shows the whole source.
    unchanged = [
        row[:3] for row in rows(release / "triples.parquet", "head", "relation", "tail", "origin") if row[3] == "source"
    ]
    assert sorted([*unchanged, *triples_of(release / "audit/removed.parquet")]) == sorted(source)
