"""The built-in members' features, and the trees that read them by name."""

import json

import numpy as np
import pytest
from modelling import FixedScores, vocabulary_of

from kgmill.errors import KgmillError
from kgmill.fusion.ensemble import Ensemble
from kgmill.fusion.features import Feature, FeatureMatrix
from kgmill.fusion.member import Context
from kgmill.fusion.members import EmbeddingMember, RulesMember, TextMember
from kgmill.fusion.self_links import SELF_LINK_SHARE
from kgmill.fusion.structure import StructureMember
from kgmill.fusion.trees import Examples, Trees
from kgmill.graph.indexed import ExtraEdges
from kgmill.graph.queries import both_ways
from kgmill.models.rules.mining import PRIOR_MISSES

ENTITIES, RELATIONS = 40, 3


def random_graph(seed, count=500):
    return np.unique(np.random.default_rng(seed).integers([ENTITIES, RELATIONS, ENTITIES], size=(count, 3)), axis=0)


def extractor_of(triples):
    """The built-in members with random models, which need no folder."""
    random = np.random.default_rng(0)
    embedding, text = object.__new__(EmbeddingMember), object.__new__(TextMember)
    embedding._model = FixedScores(random.normal(size=(ENTITIES, 2 * RELATIONS, ENTITIES)))
    text.extra_edges, text.entity_vectors = ExtraEdges(), random.normal(size=(ENTITIES, 8)).astype(np.float32)
    text.entity_vectors[::3] = 0
    vocabulary = vocabulary_of([{"id": f"e{n:02}"} for n in range(ENTITIES)], [{"id": f"r{n}"} for n in range(3)])
    context = Context(None, vocabulary, [], None)
    members = [StructureMember(context), embedding, RulesMember(context), text]
    return Ensemble(context, {member.name: member for member in members}).extractor(triples)


def test_features_do_not_depend_on_the_other_rows():
    rows = both_ways(random_graph(1, count=60), RELATIONS)
    together, alone = extractor_of(random_graph(0)).describe(rows), extractor_of(random_graph(0))
    assert not np.isnan(together.values).all(axis=0).any()
    for i in range(0, len(rows), 7):
        np.testing.assert_allclose(alone.describe(rows[i : i + 1]).values[0], together.values[i], atol=1e-5)


def test_two_directions_that_share_a_visit_get_the_features_that_each_gets_alone(monkeypatch):
    rows = both_ways(random_graph(1, count=60), RELATIONS)
    apart = extractor_of(random_graph(0)).describe(rows)
    monkeypatch.setattr("kgmill.fusion.extractor.SMALL_SHARE", 1)
    extractor = extractor_of(random_graph(0))
    np.testing.assert_array_equal(extractor.describe(rows).values, apart.values)
    assert list(extractor.by_relation(rows, lambda view, _: view.relation)) == list(range(2 * RELATIONS))


def test_rows_described_on_the_way_of_other_work_get_the_same_features():
    rows, extractor = both_ways(random_graph(1, count=60), RELATIONS), extractor_of(random_graph(0))
    first, second = extractor.describe_later(rows), extractor.describe_later(rows[::-3])
    extractor.describe(rows[rows[:, 1] < 2])
    expected = extractor_of(random_graph(0)).describe(rows).values
    np.testing.assert_allclose(first().values, expected, atol=1e-5)
    np.testing.assert_allclose(second().values, expected[::-3], atol=1e-5)


def test_proposals_are_new_and_described_like_any_row():
    extractor, starts = extractor_of(random_graph(0)), np.arange(ENTITIES)
    queries = np.column_stack([starts, np.full(ENTITIES, 4)])
    (found,) = extractor.by_relation(queries, lambda view, _: extractor.propose(view, starts, np.full(40, 4), True))
    assert not extractor.graph.known.contains(found.rows).any()
    assert len(np.unique(found.rows, axis=0)) == len(found) == 8 * ENTITIES
    np.testing.assert_allclose(extractor.describe(found.rows).values, found.values, atol=1e-5)


@pytest.mark.parametrize("position", [5, 100, 300])
def test_a_known_triple_is_not_its_own_evidence(position):
    triples = random_graph(0)
    inside = extractor_of(triples).describe(triples[[position]])
    outside = extractor_of(np.delete(triples, position, axis=0)).describe(triples[[position]])
    for name in ("linked", "start_count", "answer_count", "start_degree", "text_answer_best", "text_start_mean"):
        np.testing.assert_allclose(inside[name], outside[name], rtol=1e-5, err_msg=name)
    assert inside["rule_confidence"] == pytest.approx(outside["rule_confidence"], abs=0.05)


def test_missing_text_is_missing_not_alike():
    found = extractor_of(random_graph(0)).describe(np.array([[0, 0, 3], [1, 0, 2]]))
    assert np.isnan(found["text_cosine"]).tolist() == [True, False]


def test_a_rule_with_a_constant_has_its_counted_confidence():
    # 10 people hold the atom (relation 0, entity 20), and 6 of them have the answer 21 under relation 1.
    triples = np.array([(i, 0, 20) for i in range(10)] + [(i, 1, 21) for i in range(6)])
    found = extractor_of(triples).describe(both_ways(np.array([[9, 1, 21]]), RELATIONS))
    assert found["start_constant_best"][0] == found["answer_constant_best"][1] == pytest.approx(6 / (10 + PRIOR_MISSES))


def matrix_of(**columns):
    columns = {SELF_LINK_SHARE.name: 1, **columns}
    values = np.column_stack(np.broadcast_arrays(*columns.values())).astype(np.float32)
    return FeatureMatrix(tuple(map(Feature, columns)), np.zeros((len(values), 3), np.int64), values)


def fit(found, labels):
    examples, is_first = Examples(found, labels, np.ones(len(labels), np.float32)), np.arange(len(labels)) % 2 == 0
    trees = Trees.fit([examples.take(is_first), examples.take(~is_first)], rounds=50, feature_fraction=1)
    return Trees.parse(json.loads(json.dumps(trees.dump())))


def test_stored_trees_select_their_features_by_name():
    up, down, other = np.random.default_rng(0).normal(size=(3, 1000))
    trees = fit(matrix_of(up=up, down=down, constant=0), up > down)
    expected = trees.logits(matrix_of(up=up, down=down, constant=0))
    assert np.mean((expected > 0) == (up > down)) > 0.9
    assert (trees.logits(matrix_of(added=other, down=down, up=up)) == expected).all()
    with pytest.raises(KgmillError, match="read the feature 'down', which no member gives now"):
        trees.logits(matrix_of(up=up, added=down, constant=0))


@pytest.mark.parametrize("are_true", [False, True])
def test_examples_overrule_the_prior_on_self_links(are_true):
    support = np.random.default_rng(0).normal(size=4000)
    is_self_link = np.arange(4000) < 1000
    found = matrix_of(support=support, self_link_share=np.where(is_self_link, 0.005 if are_true else 0.3, 1))
    logits = fit(found, np.where(is_self_link, are_true, support > 0)).logits(found)
    assert ((logits[is_self_link] > 0) == are_true).all()
