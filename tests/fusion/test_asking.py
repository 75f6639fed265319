"""Queries for a relation, limits on the answers, nearest neighbours, vectors, and a predictor that threads share."""

import contextlib
import csv
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from graphs import write_graph
from safetensors.numpy import load_file
from towns import known_and_missing
from workspaces import write_tsv

from kgmill.cli import main
from kgmill.errors import KgmillError
from kgmill.fusion import predictor as predicting
from kgmill.fusion.limits import Limits
from kgmill.graph.tables import SCHEMAS, read_table
from kgmill.graph.vocabulary import Vocabulary
from kgmill.io.files import write_parquet
from kgmill.workspace.predictor import open_predictor, open_vectors

KNOWN, MISSING = known_and_missing()
GAPS = [triple for triple in sorted(MISSING) if triple[1] in ("citizen", "speaks", "spouse")][:20]


@pytest.fixture(scope="module")
def typed(towns, tmp_path_factory):
    """The towns, with a type for each entity: p, town, land or tongue."""
    root = shutil.copytree(towns, tmp_path_factory.mktemp("typed"), dirs_exist_ok=True)
    entities = read_table(root / "data/graph/entities")
    types = pa.array([[each.rstrip("0123456789")] for each in entities["id"].to_pylist()])
    [file] = (root / "data/graph/entities").iterdir()
    write_parquet(file, entities.set_column(entities.column_names.index("types"), "types", types))
    return root


@pytest.fixture(scope="module")
def predictor(typed):
    return open_predictor(typed)


def command(root, *arguments):
    with contextlib.chdir(root):
        return main(list(map(str, arguments)))


@pytest.mark.parametrize("scored", [24, 2])
def test_the_missing_relation_between_two_entities_comes_first(predictor, monkeypatch, scored):
    monkeypatch.setattr(predicting, "RELATIONS_SCORED", scored)
    best = [predictor.predict(head, "?", tail, top=1)[0] for head, _, tail in GAPS]
    assert sum(answer.relation == gap[1] for answer, gap in zip(best, GAPS, strict=True)) >= 18
    assert best[0].score == pytest.approx(predictor.score(best[0].head, best[0].relation, best[0].tail), abs=1e-4)


def test_a_relation_query_leaves_out_what_is_known_and_mixes_with_others(predictor):
    head, relation, tail = KNOWN[0]
    assert relation not in [answer.relation for answer in predictor.predict(head, "?", tail)]
    assert [answer.name for answer in predictor.predict(head, "?", tail, among="in")] == ["in"]
    queries = [("p1", "?", "land2"), ("p1", "born", "?"), ("nobody", "?", "p1"), ("p2", "?", "p7")]
    table, problems = predictor.predict_many(queries, top=2)
    assert table["query"].to_pylist() == [0, 0, 1, 1, 3, 3] and list(problems) == [2]
    assert table["relation"].to_pylist()[4:] == [each.relation for each in predictor.predict(*queries[3], top=2)]


def test_a_limit_filters_the_whole_ranking_and_keeps_its_order(predictor):
    everything = [answer.tail for answer in predictor.predict("p5", "citizen", "?", top=1000)]
    towns = [answer.tail for answer in predictor.predict("p5", "citizen", "?", top=30, types="town")]
    assert towns == [each for each in everything if each.startswith("town")][:30] and len(towns) == 30
    listed = [everything[-1], everything[0], everything[200]]
    answers = predictor.predict("p5", "citizen", "?", among=listed)
    assert [answer.tail for answer in answers] == sorted(listed, key=everything.index)
    assert predictor.predict("p5", "citizen", "?", among=[]) == []
    with pytest.raises(KgmillError, match=r"no type 'twon'. Did you mean 'town'"):
        predictor.predict("p5", "citizen", "?", types=["twon"])


def test_a_type_takes_in_the_types_below_it_however_they_are_stated(tmp_path):
    triples = [("rex", "instance_of", "Q1"), ("Q1", "subclass_of", "mammal"), ("tom", "likes", "nemo")]
    entities = [{"id": "tom", "types": ["cat"]}, {"id": "nemo", "types": ["fish"]}, {"id": "Q1", "label": "Dog"}]
    write_graph(tmp_path, triples, entities=[*entities, {"id": "rex"}, {"id": "mammal"}])
    axioms = [{"subject": "cat", "axiom": "subclass", "object": "mammal"}]
    write_parquet(tmp_path / "schema/0.parquet", pa.Table.from_pylist(axioms, SCHEMAS["schema"]))
    vocabulary = Vocabulary.load(tmp_path)
    limits, ids = Limits(tmp_path, vocabulary), np.array(vocabulary.entities["id"].to_pylist())
    assert set(ids[limits.allowed("mammal")]) == {"tom", "rex", "Q1"}
    assert set(ids[limits.allowed(["dog", "fish"])]) == {"rex", "nemo"}
    assert set(ids[limits.allowed("mammal", among=["tom", "nemo"])]) == {"tom"}


def test_eight_threads_get_the_answers_that_one_gets(typed, predictor):
    queries = [(f"p{i}", relation, "?") for i in range(8) for relation in ("born", "citizen", "visited")]
    shared = open_predictor(typed)
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda query: shared.predict(*query), queries))
    assert answers == [predictor.predict(*query) for query in queries]


def test_neighbours_are_those_of_the_highest_cosine(typed, capsys):
    stored = load_file(typed / "models/embed/model.safetensors")["entities"].astype(float)
    ids = read_table(typed / "models/embed/entities")["id"].to_pylist()
    cosines = stored @ stored[ids.index("land1")] / np.linalg.norm(stored, axis=1)
    ranked = [ids[row] for row in np.argsort(-cosines) if ids[row] != "land1"]
    assert [each.id for each in open_vectors(typed).similar("France", 5)] == ranked[:5]
    assert command(typed, "similar", "France", "--type", "tongue", "--json") == 0
    assert [each["id"] for each in json.loads(capsys.readouterr().out)] == [x for x in ranked if "tongue" in x]
    with pytest.raises(KgmillError, match="holds no vectors"):
        open_vectors(typed, "text")


def test_vectors_are_written_by_id(typed, tmp_path):
    stored = load_file(typed / "models/embed/model.safetensors")["entities"]
    ids = read_table(typed / "models/embed/entities")["id"].to_pylist()
    assert command(typed, "vectors", "--out", tmp_path / "all.parquet") == 0
    table = pq.read_table(tmp_path / "all.parquet")
    assert table["id"].to_pylist() == ids and table["vector"].to_pylist() == stored.tolist()
    assert command(typed, "vectors", "p7", "France", "--out", tmp_path / "two.csv") == 0
    _, *rows = csv.reader((tmp_path / "two.csv").read_text().splitlines())
    assert [row[:2] for row in rows] == [["p7", "p7"], ["land1", "France"]]
    assert np.array_equal(np.float32(rows[1][2:]), stored[ids.index("land1")])


def test_the_command_takes_limits_and_asks_for_relations(typed, tmp_path, capsys):
    listed = write_tsv(tmp_path / "list.tsv", [("id",), ("p9",), ("town7",)])
    assert command(typed, "predict", "p5", "spouse", "?", "--among-file", listed, "--among", "France", "--json") == 0
    assert {answer["tail"] for answer in json.loads(capsys.readouterr().out)} == {"p9", "town7", "land1"}
    assert command(typed, "predict", GAPS[0][0], "?", GAPS[0][2], "--top", 1) == 0
    assert capsys.readouterr().out.splitlines()[0].endswith(GAPS[0][1])
