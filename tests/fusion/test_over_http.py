"""The workbench's routes and pages that need trained models."""

import io
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import pyarrow.parquet as pq
import pytest
from reports import plain
from towns import known_and_missing, read_json
from workbenches import client_of

from kgmill.labels.store import Label, LabelStore
from kgmill.workspace.predictor import open_predictor, open_vectors

KNOWN, _ = known_and_missing()


@pytest.fixture(scope="module")
def root(towns, tmp_path_factory):
    return shutil.copytree(towns, tmp_path_factory.mktemp("served"), dirs_exist_ok=True)


@pytest.fixture(scope="module")
def client(root):
    return client_of(root)


def test_eight_clients_at_once_get_the_answers_that_python_gets(root, client):
    queries = [{"head": f"p{i}", "relation": relation} for i in range(6) for relation in ("born", "speaks", "?")]
    queries = [{"tail": "land1" if query["relation"] == "?" else "?", **query} for query in queries]
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda query: client.get("/api/predict", params=query).json(), queries))
    predictor = open_predictor(root)
    assert replies == [list(map(asdict, predictor.predict(**query))) for query in queries]

    triples = [["p1", "born", "town3"], ["nobody", "born", "town3"]]
    first, second = client.post("/api/score", json={"triples": triples}).json()
    assert first["score"] == predictor.score(*triples[0]) and second["score"] is None and "nobody" in second["problem"]
    limited = client.post("/api/predict", json={"head": "p1", "relation": "spouse", "among": ["France"]}).json()
    assert [answer["tail"] for answer in limited] == ["land1"]
    assert client.get("/api/predict", params={"head": "p1"}).status_code == 400


def test_a_rejection_counts_at_once(root, client):
    def best():
        return client.get("/api/predict?head=p20&relation=visited").json()[0]["tail"]

    triple = ("p20", "visited", best())
    LabelStore(root / "labels").add([Label(triple=triple, answer="wrong", annotator="a", via="page")])
    assert best() != triple[2]


def test_neighbours_and_vectors_are_those_of_python(root, client):
    vectors = open_vectors(root)
    assert client.get("/api/similar?entity=France&top=3").json() == list(map(asdict, vectors.similar("land1", 3)))
    assert client.get("/api/vectors?entity=p2&entity=p1").json() == vectors.table(["p2", "p1"]).to_pylist()
    assert pq.read_table(io.BytesIO(client.get("/api/vectors/download").content))["id"] == vectors.table()["id"]
    assert vectors.similar("land1")[0].name in plain(client.get("/entity?id=land1").text).partition("Similar")[2]


def test_the_page_asks_and_tells_of_a_mistake(client):
    assert "because" in client.get("/explore", params={"relation": "citizen", "tail": "france"}).text
    assert "Did you mean" in client.get("/explore", params={"relation": "born", "tail": "Frnace"}).text
    choices = client.get("/explore", params={"relation": "born", "tail": "Paris"}).text
    assert "in Texas" in choices and "/explore?relation=born&amp;tail=town2" in choices
    assert (
        "has this triple"
        in client.get("/explore", params=dict(zip(("head", "relation", "tail"), KNOWN[0], strict=True))).text
    )


def test_the_models_page_has_the_measured_figures_and_the_rules_count_right(root, client):
    measured = read_json(root, "metrics/relations.json")["citizen"]["link_prediction"]
    [citizen] = [each for each in client.get("/api/models").json()["relations"] if each["id"] == "citizen"]
    best = max(own["mrr"] for name, own in measured.items() if name != "fusion")
    assert citizen["gain"] == pytest.approx(measured["fusion"]["mrr"] - best, abs=2e-3)
    assert f"★ {best:.3f}" in client.get("/models").text

    lands = {town: land for town, relation, land in KNOWN if relation == "in"}
    concluded = {
        (head, "citizen", lands[town]) for head, relation, town in KNOWN if relation == "born" and town in lands
    }
    rules = {each["rule"]: each for each in client.get("/api/rules?relation=citizen").json()["mined"]}
    rule = rules["citizen(X, Y) ← born(X, A) ∧ in(A, Y)"]
    assert rule["support"] == len(concluded & set(KNOWN))
    assert rule["confidence"] == pytest.approx(rule["support"] / len(concluded))
    assert rule["rule"] in client.get("/models/rules?relation=citizen").text
