"""The stages of completion, on a world whose missing and false facts are known."""

import contextlib
import re
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from graphs import random_triples, triples_of
from modelling import table, write_encoder
from scipy.special import expit
from towns import FUSION, MODELS, build, facts, known_and_missing, planted, read_json, rerun, run, texts
from workspaces import artifacts

from kgmill.completion.candidates import discover
from kgmill.completion.evaluation import found_at
from kgmill.completion.files import read_candidates
from kgmill.completion.settings import CompleteSettings
from kgmill.errors import KgmillError
from kgmill.fusion.evaluation import _Evaluator
from kgmill.fusion.settings import FuseSettings
from kgmill.graph.queries import KnownAnswers
from kgmill.graph.vocabulary import Vocabulary
from kgmill.labels.store import Label, LabelStore
from kgmill.models.dram.model import Dram
from kgmill.models.embedding import trainer
from kgmill.models.pkgc.model import Pkgc
from kgmill.tasks import paths
from kgmill.tasks.folders import folders
from kgmill.tasks.pipeline import stages
from kgmill.workspace.predictor import open_predictor

CANDIDATES, SUSPECTS = "data/candidates.parquet", "data/suspects.parquet"


def found(root):
    missing = known_and_missing()[1]
    return found_at(np.array([triple in missing for triple in triples_of(root / CANDIDATES)]))["found_at_90"]


def test_missing_facts_come_first_and_known_ones_never(towns):
    known, missing = known_and_missing()
    inferable = [triple for triple in missing if triple[1] in ("citizen", "speaks")]
    assert found(towns) >= 0.85 * len(inferable)
    table, proposed = pq.read_table(towns / CANDIDATES), triples_of(towns / CANDIDATES)
    assert len(set(proposed)) == len(proposed) and not set(proposed) & {*known, *planted()}
    assert (np.diff(table["score"].to_numpy()) <= 0).all()
    implied = {triple for triple in missing if triple[1] == "spouse" and triple[::-1] in known}
    assert set(triples_of(towns / paths.IMPLIED)) == implied and not implied & set(proposed)
    assert {"score_embedding", "score_rules", "reason"} < set(table.column_names)


def test_a_relation_with_one_value_gets_no_second(towns):
    one_tail = read_json(towns, "models/complete/manifest.json")["one_tail"]
    assert {"born", "citizen", "spouse"} <= set(one_tail) and "visited" not in one_tail
    taken = [triple[:2] for triple in triples_of(towns / CANDIDATES) if triple[1] in one_tail]
    assert len(set(taken)) == len(taken) and not set(taken) & {triple[:2] for triple in known_and_missing()[0]}


def test_reasons_quote_real_triples_and_true_counts(towns):
    graph, words = {*known_and_missing()[0], *planted()}, texts()
    name = {entity["id"]: entity.get("label", entity["id"]) for entity in words["entities"]}
    template = {
        relation["id"]: relation["template"] or f"[X] {relation['id']} [Y] ." for relation in words["relations"]
    }

    def sentence(head, relation, tail):
        return template[relation][:-2].replace("[X]", name[head]).replace("[Y]", name[tail])

    said, counts = {sentence(*triple) for triple in graph}, set()
    for row in pq.read_table(towns / CANDIDATES).to_pylist()[:100]:
        claim, because, right, made = re.fullmatch(
            r"(.+), because (.+) \(right (\d+) times of (\d+)(?:, not counting paths through hubs)?\)", row["reason"]
        ).groups()
        assert claim == sentence(row["head"], row["relation"], row["tail"])
        assert set(because.split(" and ")) <= said
        if row["relation"] == "citizen" and " was born in " in because and because.count(" and ") == 1:
            counts.add((int(right), int(made)))
    lands = {town: land for town, relation, land in graph if relation == "in"}
    derived = [(me, "citizen", lands[town]) for me, relation, town in graph if relation == "born" and town in lands]
    assert (sum(triple in graph for triple in derived), len(derived)) in counts


def test_rejected_candidates_are_gone_and_no_model_reads_labels(towns, tmp_path):
    before = triples_of(towns / CANDIDATES)
    answers = dict(zip(before, ["wrong", "correct", "unsure", "wrong"], strict=False))
    labels = [Label(triple=triple, answer=answer, annotator="test", via="sheet") for triple, answer in answers.items()]
    LabelStore(rerun(towns, tmp_path) / "labels").add(labels)
    after = triples_of(run(tmp_path, "complete") / CANDIDATES)
    assert (after[0], set(after)) == (before[1], {*before[1:3], *before[4:]})

    with contextlib.chdir(tmp_path):
        readers = [each for each in stages() if paths.LABELS in [*each.deps, *map(Path, each.external())]]
    assert "complete" in [each.name for each in readers]
    assert not any(out.is_relative_to(paths.MODELS) for each in readers for out in each.outs)


def test_a_triple_that_a_source_denies_is_neither_a_candidate_nor_an_answer(towns, tmp_path):
    denied, *others = triples_of(towns / CANDIDATES)
    pq.write_table(table([denied]), rerun(towns, tmp_path) / "data/graph/denied/0.parquet")
    assert triples_of(run(tmp_path, "complete") / CANDIDATES) == others
    tails = [[answer.tail for answer in open_predictor(root).predict(*denied[:2], "?")] for root in (towns, tmp_path)]
    assert denied[2] in tails[0] and denied[2] not in tails[1]


def test_discovery_is_measured_on_the_finds_that_made_the_candidates(towns):
    test = set(triples_of(towns / "data/split/test.parquet"))
    finds = pq.read_table(towns / "models/complete/finds.parquet").to_pylist()
    scores = {(row["head"], row["relation"], row["tail"]): row["score"] for row in finds}
    shipped = pq.read_table(towns / CANDIDATES).to_pylist()
    assert all(scores[row["head"], row["relation"], row["tail"]] == row["score"] for row in shipped)

    graph = {*known_and_missing()[0], *planted()} - test
    implied = {triple[::-1] for triple in graph if triple[1] == "spouse"} - graph
    figures = read_json(towns, "metrics/evaluate.json")["discovery"]
    assert (figures["implied"], figures["held_out_implied"]) == (len(implied), len(implied & test))
    mirrored = sum(triple[1] == "spouse" and triple[::-1] in test for triple in test)
    assert figures["sought"] == len(test - implied) - mirrored // 2 and figures["held_out"] == len(test)

    ranking = sorted(set(scores) - graph - implied, key=lambda triple: -scores[triple])
    point = next(point for point in read_json(towns, "metrics/plots/discovery.json") if point["proposed"] >= 100)
    expected = sum(triple in test for triple in ranking[: point["proposed"]])
    assert point["found"] == pytest.approx(expected, abs=3) and expected > 30


def test_a_reused_folder_never_gives_another_graphs_folds(tmp_path):
    def candidates(name, triples, checkpoints):
        own = folders(build(tmp_path / name, triples, stages=MODELS))
        discover(own, CompleteSettings(folds=2), [FuseSettings(embedding=False)], tmp_path / checkpoints)
        return read_candidates(own.discovery)

    # The two graphs have the same ids and the same number of triples.
    people = [(f"p{n}", "is", f"kind{n % 3}") for n in range(60)]
    first, second = ([(f"p{n}", "likes", f"food{(n + step) % 3}") for n in range(60) if n % 7] for step in (1, 2))
    of_first = candidates("first", people + first, "shared")
    of_second = candidates("second", people + second, "shared")
    assert of_second == candidates("again", people + second, "fresh") != of_first


def test_evaluation_covers_every_test_triple(towns):
    metrics, relations = read_json(towns, "metrics/evaluate.json"), read_json(towns, "metrics/relations.json")
    assert metrics["triples"] == len(triples_of(towns / "data/split/test.parquet"))
    mrr = {member: figures["mrr"] for member, figures in metrics["link_prediction"].items()}
    assert mrr["fusion"] > mrr["embedding"] and mrr["fusion"] >= metrics["harsh_link_prediction"]["fusion"]["mrr"]
    by_relation = sum(one["triples"] * one["link_prediction"]["fusion"]["mrr"] for one in relations.values())
    assert by_relation / metrics["triples"] == pytest.approx(mrr["fusion"])
    assert metrics["classification"]["fusion"]["accuracy"] > 0.75 and metrics["calibration"]["error"] < 0.15
    manifest = read_json(towns, "models/fuse/manifest.json")
    assert manifest["validation_mrr"][manifest["used"]] == max(manifest["validation_mrr"].values())


def test_a_source_that_lists_only_false_triples_is_classified_with_its_test_triples(towns, tmp_path):
    false = table([(f"p{n}", "speaks", f"land{n % 8}") for n in range(200)])
    false = false.add_column(0, "part", [["test"] * 200]).append_column("correct", [[False] * 200])
    pq.write_table(false, rerun(towns, tmp_path) / "data/graph/classification/0.parquet")
    metrics = read_json(run(tmp_path, "snapshot", "evaluate"), "metrics/evaluate.json")
    assert metrics["false_triples"] == "the source's" and metrics["classification"]["fusion"]["f1"] > 0.7


def test_evaluation_can_measure_a_sample(towns, tmp_path):
    whole = read_json(towns, "metrics/evaluate.json")
    part = read_json(rerun(towns, tmp_path, "evaluate", evaluate={"triples": 60}), "metrics/evaluate.json")
    assert (part["triples"], part["discovery"]) == (60, whole["discovery"])
    assert f"A random 60 of the {whole['triples']} held-out triples are measured." in part["notes"]
    mrr = [metrics["link_prediction"]["fusion"]["mrr"] for metrics in (part, whole)]
    assert mrr[0] != mrr[1] and mrr[0] == pytest.approx(mrr[1], abs=0.12)


def test_top_answers_are_listed_only_for_an_audit_that_wants_them(towns, tmp_path):
    assert triples_of(rerun(towns, tmp_path, "top_answers") / paths.TOP_ANSWERS) == []
    answers = set(triples_of(run(tmp_path, "top_answers", audit={"top_answers": True}) / paths.TOP_ANSWERS))
    train, test = (set(triples_of(towns / part)) for part in (paths.TRAIN, paths.TEST))
    assert answers.isdisjoint(train)
    assert len(answers & test) > len(test) / 4
    assert len(answers) <= 2 * len(test)


def test_another_test_split_changes_no_model(towns, tmp_path):
    own = [
        (*triple, part) for part in ("train", "valid") for triple in triples_of(towns / f"data/split/{part}.parquet")
    ]
    other = [(*triple, "test") for triple in known_and_missing()[1]]
    changed = build(tmp_path, own + other, texts(), (*MODELS, "fuse"))
    before, after = artifacts(towns), artifacts(changed)
    models = [name for name in after if name.startswith("models/")]
    assert "models/fuse/trees.json" in models and all(before[name] == after[name] for name in models)
    assert before["data/split/test.parquet"] != after["data/split/test.parquet"]


def test_a_killed_completion_resumes_to_the_same_bytes(towns, tmp_path, monkeypatch):
    trained, train = [], trainer.train_embedding

    def train_and_die_once(*arguments):
        trained.append(None)
        if len(trained) == 4:
            raise KeyboardInterrupt
        return train(*arguments)

    monkeypatch.setattr(trainer, "train_embedding", train_and_die_once)
    shutil.copytree(towns, tmp_path, dirs_exist_ok=True)
    shutil.rmtree(tmp_path / "models/complete")
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, "discover")
    assert artifacts(run(tmp_path, "discover", "doubt", "complete", "suspects")) == artifacts(towns)
    assert len(trained) == 6


def test_completion_can_be_limited(towns, tmp_path):
    limits = {"relations": ["Citizen"], "entities": ["France", "land2"], "folds": 3}
    proposed = triples_of(rerun(towns, tmp_path, "discover", "complete", "evaluate", complete=limits) / CANDIDATES)
    wanted = {("citizen", "land1"), ("citizen", "land2")}
    assert {triple[1:] for triple in proposed[:8]} == wanted
    assert all(relation == "citizen" and {head, tail} & {"land1", "land2"} for head, relation, tail in proposed)
    # `evaluate` measures the discovery that these settings ship.
    sought = sum(triple[1:] in wanted for triple in triples_of(towns / "data/split/test.parquet"))
    assert read_json(tmp_path, "metrics/evaluate.json")["discovery"]["sought"] == sought
    assert 0 < read_json(tmp_path, "metrics/plots/discovery.json")[-1]["found"] <= sought
    with pytest.raises(KgmillError, match=r"complete.relations: .*'citizn'.*Did you mean 'citizen'"):
        run(tmp_path, "discover", complete={"relations": ["citizn"]})


@pytest.mark.parametrize("member", ["embedding", "rules"])
def test_a_member_can_be_turned_off(towns, tmp_path, member):
    root = rerun(towns, tmp_path, *FUSION, fuse={member: False, "text": False}, complete={"folds": 3})
    assert set(read_json(root, "metrics/evaluate.json")["link_prediction"]) == {"embedding", "rules", "fusion"} - {
        member
    }
    assert found(root) >= 40
    assert open_predictor(root).predict("?", "citizen", "France")


@pytest.mark.parametrize(
    "triples", [[("a", "r", "a")], random_triples(12, entities=6), [(f"h{i}", "r", f"t{i}") for i in range(5)]]
)
def test_tiny_graphs_run_and_say_what_they_could_not_do(tmp_path, capsys, triples):
    build(tmp_path, triples)
    said = capsys.readouterr().err
    assert "too few validation triples" in said and "too small to learn discovery" in said
    assert sorted(triples_of(tmp_path / SUSPECTS)) == triples
    assert not set(triples_of(tmp_path / CANDIDATES)) & set(triples)


def test_without_test_triples_validation_is_reported(tmp_path, monkeypatch):
    triples = [(*triple, "train") for triple in facts()]
    root = build(tmp_path, triples, stages=(*MODELS, "fuse", "discover", "evaluate"), complete={"folds": 3})
    metrics = read_json(root, "metrics/evaluate.json")
    assert metrics["split"] == "valid" and "validation figures" in metrics["notes"][0]
    assert metrics["discovery"]["found_at_50"] > 0.3 * metrics["discovery"]["sought"]

    # A sample comes from one half, and no triple of it is in the graph that describes it.
    evidence, rank = [], _Evaluator.rank

    def watched(evaluator, measured, n_reranked):
        evidence.extend(own.graph.known.contains(measured).any() for own in evaluator._extractors.values())
        return rank(evaluator, measured, n_reranked)

    monkeypatch.setattr(_Evaluator, "rank", watched)
    sampled = read_json(run(root, "evaluate", complete={"folds": 3}, evaluate={"triples": 10}), "metrics/evaluate.json")
    assert (sampled["triples"], evidence) == (10, [False])


@pytest.mark.slow
def test_pkgc_and_dram_are_weighed(towns, tmp_path, monkeypatch):
    """Each gets a weight once its model knows the truth, and the weight moves true facts up. Noise gets none."""
    encoder = {"encoder": write_encoder(tmp_path / "encoder")}
    settings = {"encode": encoder, "pkgc": {**encoder, "steps": 5}, "dram": encoder, "complete": {"folds": 3}}
    root = rerun(towns, tmp_path / "workspace", *MODELS, *FUSION, **settings)
    assert {"pkgc", "dram"} < set(read_json(root, "metrics/evaluate.json")["link_prediction"])
    best = pq.read_table(root / CANDIDATES).to_pylist()[0]
    assert 0 <= best["score_pkgc"] <= 1 and 0 <= best["score_dram"] <= 1
    assert open_predictor(root).predict("p0", "visited", "?")
    accuracy = read_json(root, "metrics/evaluate.json")["classification"]["fusion"]["accuracy"]

    vocabulary = Vocabulary.load(root / "data/graph")
    truth = KnownAnswers(vocabulary.encode(table(facts())), vocabulary.n_entities, vocabulary.n_relations)

    def informed(_model, queries, answers):
        noise = np.random.default_rng(0).normal(0, 0.2, len(queries))
        return expit(4 * (truth.contains(np.column_stack([queries, answers])) - 0.5 + noise))[:, None]

    def uninformed(_model, queries, _answers):
        return np.random.default_rng(0).random((len(queries), 1))

    for name, knowing, guessing in (("pkgc", Pkgc, Dram), ("dram", Dram, Pkgc)):
        monkeypatch.setattr(knowing, "score_shortlists", informed)
        monkeypatch.setattr(guessing, "score_shortlists", uninformed)
        run(root, "fuse", "evaluate", **settings)
        for blends in read_json(root, "models/fuse/manifest.json")["blends"].values():
            assert list(blends[-1]["weights"]) == [name] and blends[-1]["weights"][name] > 0
        assert read_json(root, "metrics/evaluate.json")["classification"]["fusion"]["accuracy"] > accuracy + 0.03
