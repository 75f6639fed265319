"""A graph that moves a little is not trained on again, and all that users see is still true of today's graph."""

import shutil

import pyarrow.parquet as pq
import pytest
from graphs import triples_of, write_graph
from modelling import table, write_encoder
from towns import MODELS, build, known_and_missing, planted, run, texts
from workspaces import artifacts

from kgmill.graph.vocabulary import Vocabulary
from kgmill.io.files import write_parquet
from kgmill.models.loading import load_scorer
from kgmill.models.text import pooling
from kgmill.tasks import paths, snapshot
from kgmill.tasks.folders import folders
from kgmill.workspace.predictor import open_predictor, open_vectors

NIGHT = ("logic", "constraints", "duplicates", "snapshot", "update", "doubt", "complete", "suspects")
YESTERDAY = known_and_missing()[0] + planted()
NEWCOMER = [("new", "born", "town3"), ("new", "visited", "town0"), ("new", "speaks", "tongue3")]
WRONG = next((me, "speaks", "tongue1") for me, r, town in YESTERDAY if (me, "speaks", "tongue0") in YESTERDAY)


def set_graph(root, triples, **tables):
    used = {end for head, _, tail in triples for end in (head, tail)}
    named = {entity["id"]: entity for entity in texts()["entities"]}
    entities = [named.get(name, {"id": name}) for name in sorted(used)]
    write_graph(root / paths.GRAPH, triples, **{"relations": texts()["relations"], "entities": entities, **tables})
    return root


def support_of(row):
    return [tuple(triple.values()) for triple in row["support"] or ()]


@pytest.fixture(scope="module")
def night(towns, tmp_path_factory):
    """The next night's workspace and triples, and what befell four of the best candidates."""
    root = shutil.copytree(towns, tmp_path_factory.mktemp("night"), dirs_exist_ok=True)
    best = {row["head"]: row for row in pq.read_table(towns / paths.CANDIDATES).to_pylist()[:40]}
    rows = [row for row in best.values() if row["relation"] == "citizen"]
    fates = dict(zip(("added", "denied", "gone", "unsupported"), table_triples(rows), strict=False))
    lost = [t for t in YESTERDAY if t[0] == fates["unsupported"][0] and t[1] in ("born", "speaks")]
    today = [t for t in YESTERDAY if fates["gone"][0] not in t and t not in lost] + [*NEWCOMER, WRONG, fates["added"]]
    write_parquet(set_graph(root, today) / paths.GRAPH / "denied/0.parquet", table([fates["denied"]]))
    return run(root, *NIGHT), set(today), fates


def table_triples(rows):
    return [(row["head"], row["relation"], row["tail"]) for row in rows]


def test_the_snapshot_and_the_models_stay(towns, night):
    before, after = artifacts(towns), artifacts(night[0])
    pinned = [name for name in before if name.startswith(("data/snapshot", "models/embed", "models/complete"))]
    assert len(pinned) > 20 and all(before[name] == after[name] for name in pinned)
    assert [file.name for file in (towns / paths.UPDATE).iterdir()] == ["manifest.json"]


def test_the_candidates_are_those_of_todays_graph(towns, night):
    root, today, fates = night
    rows = pq.read_table(root / paths.CANDIDATES).to_pylist()
    scores = dict(zip(table_triples(rows), (row["score"] for row in rows), strict=True))
    assert len(scores) == len(rows) and not scores.keys() & {*today, *YESTERDAY, fates["denied"]}
    assert not any(fates["gone"][0] in triple for triple in scores)
    assert all(set(support_of(row)) <= today for row in rows)
    assert scores[("new", "citizen", "land3")] > 0.5 > scores.get(fates["unsupported"], 0)
    earlier = triples_of(towns / paths.CANDIDATES)[:100]
    assert len(scores.keys() & set(earlier)) >= 90


def test_every_triple_of_today_has_a_suspicion_and_a_new_error_a_high_one(night):
    root, today, _ = night
    suspects = triples_of(root / paths.SUSPECTS)
    assert sorted(suspects) == sorted(today)
    assert suspects.index(WRONG) < 20 < min(map(suspects.index, NEWCOMER))


def test_questions_know_the_new_entity(night):
    root, _, fates = night
    predictor = open_predictor(root)
    assert predictor.predict("new", "citizen", "?")[0].tail == "land3"
    assert fates["added"][2] not in [answer.tail for answer in predictor.predict(*fates["added"][:2], "?")]
    vocabulary, embedding = Vocabulary.load(root / paths.GRAPH), load_scorer(folders(root).models / "embed")
    lands = vocabulary.encode(table([("new", "citizen", f"land{number}") for number in range(8)]))
    assert embedding.score(lands).argmax() in (3, 7)  # Both speak tongue3.
    assert all(neighbour.id.startswith("p") for neighbour in open_vectors(root).similar("new", 5))


def test_an_update_that_finds_no_triple_or_entity_changed_gives_the_snapshots_results(towns, night, tmp_path):
    root = shutil.copytree(night[0], tmp_path, dirs_exist_ok=True)
    shutil.rmtree(root / paths.UPDATE)
    write_parquet(set_graph(root, YESTERDAY) / paths.GRAPH / "denied/0.parquet", table([("p0", "in", "p1")]))
    assert folders(run(root, *NIGHT)).models == root / paths.UPDATE
    for result in (paths.SUSPECTS, paths.CANDIDATES):
        assert pq.read_table(root / result) == pq.read_table(towns / result)


def test_what_retrains(towns, tmp_path):
    root = shutil.copytree(towns, tmp_path, dirs_exist_ok=True)

    def reason(triples, tables=None, fingerprints=None, **settings):
        plan = snapshot.plan(run(set_graph(root, triples, **tables or {}), **settings), fingerprints or {})
        return plan.reason if plan.retrains else None

    moved = YESTERDAY + NEWCOMER
    assert reason(moved) is None
    priced = [{"entity": f"p{number}", "attribute": "price", "value": "1"} for number in range(100)]
    assert "edited: 100" in reason(YESTERDAY, {"attributes": priced})
    assert "retrain_after is 0.05" in reason(YESTERDAY[200:])
    assert reason(YESTERDAY[200:], snapshot={"retrain_after": 0.5}) is None
    assert "retrain_after is 0" in reason(moved, snapshot={"retrain_after": 0})
    assert "relation" in reason(moved, {"relations": [*texts()["relations"], {"id": "likes"}]})
    assert "settings" in reason(moved, fingerprints={"embed": {"code": "other"}})
    assert reason(moved, fingerprints={"audit": {"code": "other"}}) is None
    assert "PyKEEN" in reason(moved, embed={"model": "TransH"})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DVC_EXP_NAME", "tried")
        snapshot.give_up_older_snapshot(root)
        run(root, "snapshot")
    assert "experiment" in reason(YESTERDAY)
    (root / paths.SNAPSHOT_GRAPH / "triples/0.parquet").unlink()
    assert "damaged" in reason(moved)


def test_the_rerankers_and_the_text_follow_the_graph(tmp_path, monkeypatch):
    encoder = {"encoder": write_encoder(tmp_path / "encoder", labels=["entailment", "contradiction"])}
    settings = {"encode": encoder, "pkgc": encoder, "dram": {**encoder, "steps": 5}, "complete": {"folds": 2}}
    people = [(f"fan_{a}{b}", "likes", f"colour_{a}") for a in "bcd" for b in "abcdefgh"]
    people += [(head, "wears", tail) for head, _, tail in people[3:]]
    root = build(tmp_path / "workspace", people, stages=(*MODELS, "fuse", "discover"), **settings)

    encoded, encode = [], pooling.encode_texts
    monkeypatch.setattr(pooling, "encode_texts", lambda *given: encoded.extend(given[-1]) or encode(*given))
    write_graph(root / paths.GRAPH, [*people, ("fan_aa", "likes", "colour_c")])
    run(root, *NIGHT, **settings)
    assert encoded == ["fan aa"] and ("fan_aa", "wears", "colour_c") in triples_of(root / paths.CANDIDATES)
    # The new entity sorts before the other people, so all of them have another number.
    old, new = (Vocabulary.load(root / graph).encode(table(people)) for graph in (paths.SNAPSHOT_GRAPH, paths.GRAPH))
    for model in ("embed", "pkgc"):
        carried = load_scorer(folders(root).models / model).score(new)
        assert carried == pytest.approx(load_scorer(root / paths.MODELS / model).score(old), abs=0.02)
    walked = load_scorer(folders(root).models / "dram").graph.triples()
    assert len(walked) == len(triples_of(root / paths.TRAIN)) + 1
