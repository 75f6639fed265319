"""Gaps as real graphs have them: the answer may be absent, a whole part may be missing, and words may deceive."""

import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from graphs import triples_of
from hypothesis import given, settings
from hypothesis import strategies as st
from modelling import vocabulary_of
from towns import MODELS, build

from kgmill.completion.hiding import Hiding
from kgmill.completion.settings import CompleteSettings
from kgmill.completion.weighing import ABSENT, ANSWERED, UNANSWERED, Evidence
from kgmill.fusion.ensemble import Ensemble
from kgmill.fusion.member import Context
from kgmill.fusion.members import NamesMember, RulesMember
from kgmill.fusion.members.number_table import to_numbers
from kgmill.fusion.structure import StructureMember
from kgmill.graph.indexed import IndexedGraph
from kgmill.workspace.predictor import open_predictor

CHEAP = {"fuse": {"embedding": False}, "complete": {"folds": 3}, "embed": {"dimension": 8, "epochs": 1}}
DISCOVERED = "models/complete/candidates.parquet"


def extractor_of(triples, entities, n_relations=1):
    vocabulary = vocabulary_of(entities, [{"id": f"r{n}"} for n in range(n_relations)])
    context = Context(None, vocabulary, [], None)
    members = [StructureMember(context), NamesMember(context), RulesMember(context)]
    return Ensemble(context, {member.name: member for member in members}).extractor(np.array(triples))


def numbered(labels, prefix="e"):
    return [{"id": f"{prefix}{n:03}", "label": label} for n, label in enumerate(labels)]


@settings(max_examples=25, deadline=None)
@given(st.integers(0, 10**6), st.integers(2, 12))
def test_each_triple_is_hidden_once_with_its_mirror_and_never_with_its_answer(seed, n_folds):
    forward = np.unique(np.random.default_rng(seed).integers([200, 2, 200], size=(300, 3)), axis=0)
    triples = np.unique(np.concatenate([forward, forward[forward[:, 1] == 1, ::-1]]), axis=0)
    statements = np.where(((triples[:, 1] == 1) & (triples[:, 0] > triples[:, 2]))[:, None], triples[:, ::-1], triples)
    graph, held_out = IndexedGraph(triples, 200, 2), np.zeros(len(triples), bool)
    hiding = Hiding.plan(graph, statements, held_out, CompleteSettings(folds=n_folds, seed=seed))

    assert (sum(hiding.hidden(fold) for fold in range(n_folds)) == 1).all()
    assert any(hiding.absent(fold).any() for fold in range(n_folds))
    for fold in range(n_folds):
        visible = ~hiding.hidden(fold) & ~hiding.lost(fold)
        assert not hiding.absent(fold)[hiding.rows[~hiding.lost(fold), 2]].any()
        assert not set(map(tuple, statements[visible])) & set(map(tuple, statements[hiding.hidden(fold)]))


def test_a_find_is_as_false_as_the_graph_says():
    triples = np.array([(0, 0, 5), (1, 0, 6), (2, 0, 6), (2, 0, 5)])
    absent_from = np.array([-1, -1, -1, -1, -1, 0, -1, -1])
    hiding = Hiding(triples, triples, np.arange(4), 2, np.array([1, 0, 1, 1]), absent_from)
    rows = np.array([(0, 0, 7), (1, 0, 7), (2, 0, 7), (3, 0, 7), (1, 0, 6)])
    weights = Evidence(IndexedGraph(triples, 8, 1), hiding).weights(0, rows, np.arange(5) == 4)
    assert weights == pytest.approx([ABSENT, ANSWERED, (ABSENT + ANSWERED) / 2, UNANSWERED, 1])


def test_true_gaps_come_before_guesses_whose_answer_is_not_in_the_graph(tmp_path):
    """Most schools are in one land, and nearly all of them say where. Few mills do, though their text tells."""
    pick, triples, entities, gaps, abroad = random.Random(0), [], [], set(), set()
    for number in range(1500):
        kind = "school" if number < 900 else "mill"
        me, land = f"{kind}{number}", 0 if kind == "school" and number % 4 else pick.randrange(1, 40)
        is_abroad = kind == "school" and number % 30 == 0
        place = f"far{number}" if is_abroad else f"land{land}"
        entities.append({"id": me, "description": f"{kind} in {place}" if land or is_abroad else kind})
        triples.append((me, "kind", kind))
        if is_abroad:
            abroad.add(me)
        elif kind == "school" or pick.random() < 0.4:
            triples.append((me, "lies_in", place))
        else:
            gaps.add((me, "lies_in", place))
    entities += [{"id": name, "label": name} for name in ("school", "mill", *(f"land{n}" for n in range(40)))]
    root = build(tmp_path, triples, {"entities": entities}, (*MODELS, "discover"), **CHEAP)
    best = triples_of(root / DISCOVERED)[: len(gaps)]
    assert len(gaps.intersection(best)) > 0.9 * len(gaps)
    assert not abroad & {head for head, _, _ in best[: len(gaps) * 3 // 4]}


def test_a_parcels_weight_gives_its_tariff(tmp_path):
    pick = random.Random(0)
    weights = {f"parcel{n}": pick.uniform(0, 30) for n in range(600)}
    tariffs = [(parcel, "tariff", f"band{int(weight // 6)}") for parcel, weight in weights.items()]
    missing, known = set(tariffs[:60]), tariffs[60:] + [(each, "from", f"depot{pick.randrange(9)}") for each in weights]
    attributes = [
        {"entity": parcel, "attribute": name, "value": f"{value:.2f}", "datatype": "quantity"}
        for parcel, weight in weights.items()
        for name, value in (("weight", weight), ("price", pick.random()))
    ]
    root = build(tmp_path, known, {"attributes": attributes}, (*MODELS, "fuse", "discover"), **CHEAP)
    assert len(missing.intersection(triples_of(root / DISCOVERED)[:60])) >= 54
    assert pq.read_table(root / DISCOVERED)["reason"][0].as_py().endswith("in weight")
    predictor = open_predictor(root)
    assert sum(predictor.predict(parcel, "tariff", "?", top=1)[0].tail == band for parcel, _, band in missing) >= 54


def test_numbers_and_dates_are_read_as_sources_write_them():
    texts = ["12", "+1.5e2", " -.5 ", "1999-07-01", "+2001-00-00T00:00:00Z", "-0500-01", "12 kg", "", None]
    expected = [12, 150, -0.5, 1999.5, 2001, -500, np.nan, np.nan, np.nan]
    np.testing.assert_allclose(to_numbers(pa.chunked_array([texts])), expected)


def test_a_name_counts_in_any_order_unless_a_further_word_undoes_it():
    patterns = ("ill{} pain", "pain, ill{}, acute", "ill{} pain, susceptibility")
    labels = [pattern.format(n) for pattern in patterns for n in range(20)] + ["risk"]
    triples = [(20 + n, 0, n) for n in range(1, 20)] + [(40 + n, 0, 60) for n in range(20)]
    found = extractor_of(triples, numbered(labels)).describe(np.array([(20, 0, 0), (40, 0, 0), (20, 0, 1)]))
    assert found["answer_name_in_name"][:2] == pytest.approx(1) and found["answer_name_in_name"][2] < 0.5
    assert found["answer_name_worst_word"][0] > 0.9 > 0.1 > found["answer_name_worst_word"][1]
    assert found["answer_name_confidence"][0] > 0 == found["answer_name_confidence"][2]


def test_an_atom_objects_to_an_answer_that_its_holders_shun():
    # 30 people live in 61 and speak 62, and 30 live in 63 and speak 64. Person 60 lives in 61.
    triples = [(n, 0, 61 + n // 30 * 2) for n in range(60)] + [(n, 1, 62 + n // 30 * 2) for n in range(60)]
    found = extractor_of([*triples, (60, 0, 61)], numbered([None] * 65), 2).describe(
        np.array([(60, 1, 62), (60, 1, 64)])
    )
    assert found["constant_least_pca_lift"] == pytest.approx([1, (1 + 1) / (30 * 30 / 60 + 1)])


def test_the_margin_sets_each_answer_against_its_best_rival():
    triples = np.unique(np.random.default_rng(0).integers([40, 2, 40], size=(400, 3)), axis=0)
    extractor = extractor_of(triples, numbered([None] * 40), 2)
    rows = np.array([(3, 0, answer) for answer in range(40)])
    found = extractor.describe(rows[~extractor.graph.known.contains(rows)])
    support = found["rule_support"]
    rivals = np.array([np.delete(support, row).max() for row in range(len(found))])
    np.testing.assert_allclose(found["rival_support"], rivals, rtol=1e-5)
    np.testing.assert_allclose(found["rule_support_margin"], support / (support + rivals), rtol=1e-5)


def test_a_namespace_that_never_has_a_relation_is_told_apart():
    entities = numbered([None] * 50, "a:") + numbered([None] * 50, "b:")
    found = extractor_of([(n, 0, 0) for n in range(2, 50)], entities).describe(np.array([(1, 0, 0), (60, 0, 0)]))
    assert found["start_namespace_lift"] == pytest.approx([49 / 25, 1 / 25])


def test_support_holds_the_triples_that_the_reason_quotes(towns):
    graph = set(triples_of(towns / "data/graph/triples"))
    rows = [row for row in pq.read_table(towns / DISCOVERED).to_pylist()[:100] if row["relation"] == "citizen"]
    assert len(rows) > 20
    for row in rows:
        support = {tuple(triple.values()) for triple in row["support"]}
        assert support <= graph and len(support) == row["reason"].count(" and ") + 1
        assert row["head"] in {end for head, _, tail in support for end in (head, tail)}
