import json

import networkx as nx
import pytest
from commands import stage
from graphs import random_triples, triples_of, write_graph

from kgmill.errors import KgmillError
from kgmill.extraction.settings import SubsetSettings
from kgmill.extraction.subset import subset
from kgmill.graph.tables import GRAPH_MANIFEST, read_table
from kgmill.io.files import write_parquet

TRIPLES = random_triples(400, entities=150)
NETWORK = nx.Graph((head, tail) for head, _, tail in TRIPLES if head != tail)


@pytest.fixture
def choose(tmp_path):
    def run(triples, tables=None, **settings):
        graph = write_graph(tmp_path / "graph", triples, **tables or {})
        write_parquet(graph / "rejected" / "00000.parquet", read_table(graph / "triples")[:0])
        GRAPH_MANIFEST.write(graph / "manifest.json", {"kind": "graph", "counts": {}})
        subset(graph, tmp_path / "out", SubsetSettings(**settings))
        return triples_of(tmp_path / "out" / "triples")

    return run


def among(nodes):
    return [triple for triple in TRIPLES if triple[0] in nodes and triple[2] in nodes]


def test_relations(choose):
    assert choose(TRIPLES, relations=["r0", "r1"], exclude_relations=["r0"]) == [t for t in TRIPLES if t[1] == "r1"]
    assert choose([("a", "x./y", "b"), ("a", "x.y", "b")], recipe="fb15k237-n") == [("a", "x.y", "b")]


@pytest.mark.parametrize("k", [1, 2, 3, 4])
def test_cores_equal_networkx(choose, k):
    assert choose(TRIPLES, k_core=k) == among(nx.k_core(NETWORK, k))


@pytest.mark.parametrize("hops", [1, 2, 100])
def test_hops_equal_networkx(choose, hops):
    assert choose(TRIPLES, seeds=["e1", "e2"], hops=hops) == among(
        nx.multi_source_dijkstra_path(NETWORK, {"e1", "e2"}, hops)
    )


def test_classes_with_their_subclasses(choose, tmp_path):
    schema = [("cat", "P279", "mammal"), ("mammal", "P279", "animal"), ("animal", "P279", "mammal")]
    facts = [("tom", "P31", "cat"), ("oak", "P31", "plant"), ("tom", "chases", "jerry"), ("tom", "climbs", "oak")]
    ids = sorted({name for triple in schema + facts for name in triple[::2]})
    tables = {
        "entities": [{"id": name, "types": ["mammal"] if name == "jerry" else []} for name in ids],
        "attributes": [{"entity": name, "attribute": "age", "value": "3"} for name in ("oak", "tom")],
    }
    assert choose(schema + facts, tables, classes=["animal"]) == [triple for triple in facts if triple[0] == "tom"]
    assert choose(schema + facts, tables, classes=["animal"], class_ends="both") == [("tom", "chases", "jerry")]
    assert read_table(tmp_path / "out" / "entities")["id"].to_pylist() == ["jerry", "tom"]
    assert read_table(tmp_path / "out" / "attributes")["entity"].to_pylist() == ["tom"]


def test_the_wiki27k_recipe_draws_from_the_best_linked(choose):
    ids = [f"Q{number}" for number in range(40)]
    triples = [(head, relation, tail) for head in ids for tail in ids for relation in ("P17", "P99999") if head < tail]
    sites = [["enwiki", "dewiki"]] * 16 + [["enwiki", "commonswiki", "dewikiquote"]] * 12 + [[]] * 12
    tables = {
        "entities": [{"id": name, "sitelinks": each} for name, each in zip(ids, sites, strict=True)],
        "attributes": [{"entity": name, "attribute": "P646", "value": "/m/0"} for name in ids[22:30]],
    }
    draws = [choose(triples, tables, recipe="wiki27k", recipe_entities=20, seed=seed) for seed in (0, 1)]
    for drawn in draws:
        entities = {name for triple in drawn for name in triple[::2]}
        assert len(entities) == 20
        assert entities < {*ids[:16], *ids[22:28]}
        assert {relation for _, relation, _ in drawn} == {"P17"}
    assert draws[0] != draws[1]


def test_mistakes_are_named(choose):
    with pytest.raises(KgmillError, match=r"subset.seeds: the graph has no id 'e12x'. Did you mean 'e12'"):
        choose(TRIPLES, seeds=["e12x"])
    with pytest.raises(KgmillError, match="leave no triple"):
        choose(TRIPLES, k_core=50)


def test_a_new_subset_needs_no_source(tmp_path):
    (tmp_path / "g.tsv").write_text("a\tr\tb\na\ts\tc\n")
    (tmp_path / "params.yaml").write_text(
        json.dumps({"extract": {"sources": ["g.tsv"]}, "subset": {"relations": ["s"]}})
    )
    stage("extract", tmp_path)
    (tmp_path / "g.tsv").unlink()
    assert "1 triple, 2 entities, 1 relation" in stage("subset", tmp_path).stderr
    assert triples_of(tmp_path / "data" / "graph" / "triples") == [("a", "s", "c")]
