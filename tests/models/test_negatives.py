import numpy as np
import pytest
from modelling import FixedScores

from kgmill.graph.queries import KnownAnswers
from kgmill.models.pkgc.negatives import Examples, draw_examples, draw_pairs, hard_classification_set
from kgmill.models.pkgc.settings import NegativesSettings


@pytest.fixture
def last_is_best(world):
    entities, relations = world.sizes
    return FixedScores(np.tile(np.arange(entities), (entities, 2 * relations, 1)))


@pytest.mark.parametrize(("k", "share"), [(1, 0.5), (30, 0.5), (4, 0.25), (2, 0), (2, 1)])
def test_the_pools_are_mixed_by_alpha_and_k(k, share, world, last_is_best, tmp_path):
    settings = NegativesSettings(per_positive=k, random_share=share, hard_pool=3)
    draw_examples(world.train, world.known, last_is_best, settings).save(tmp_path, world.vocabulary)
    examples = Examples.load(tmp_path, world.vocabulary)
    assert (np.bincount(examples.positive_of) == k).all() and examples.hard.mean() == 1 - share
    assert not set(map(tuple, examples.negatives)) & set(map(tuple, world.train))
    changed = examples.negatives != examples.positives[examples.positive_of]
    assert (changed.sum(axis=1) == 1).all() and 0.4 < changed[:, 0].mean() < 0.6 and not changed[:, 1].any()
    assert (examples.negatives[changed][examples.hard] >= world.sizes[0] - 4).all()
    for side in (0, 2):
        seen = set(map(tuple, world.train[:, [1, side]]))
        assert set(map(tuple, examples.negatives[~examples.hard][:, [1, side]])) <= seen


def test_a_rival_keeps_the_subject_and_never_follows_by_a_chain():
    """Each node of a binary tree lies in its parent, and its parent contains it."""
    inside = np.array([[child, 0, child // 2] for child in range(2, 128)])
    triples = np.concatenate([inside, inside[:, ::-1] + [0, 1, 0]])
    first_is_best = FixedScores(np.tile(-np.arange(128), (128, 4, 1)))
    pairs = draw_pairs(triples, KnownAnswers(triples, 128, 2), first_is_best, seed=0)
    assert len(pairs.negatives) > 180 and 0.35 < pairs.hard.mean() < 0.55
    for true, rival in zip(pairs.positives[pairs.positive_of].tolist(), pairs.negatives.tolist(), strict=True):
        (child, relation, _), (subject, same_relation, other) = (true[::-1], rival[::-1]) if true[1] else (true, rival)
        assert (subject, same_relation) == (child, relation)
        assert other not in {child >> steps for steps in range(1, child.bit_length())}


def test_a_query_with_no_wrong_answer_gets_no_negative():
    complete = np.array([[h, 0, t] for h in range(2) for t in range(2)])
    examples = draw_examples(
        complete, KnownAnswers(complete, 2, 1), FixedScores(np.zeros((2, 2, 2))), NegativesSettings()
    )
    assert len(examples.positives) == 4 and len(examples.negatives) == 0


def test_a_hard_set_is_balanced_and_its_negatives_are_in_no_split(world, last_is_best):
    everything = np.concatenate([world.train, world.valid, world.test])
    known = KnownAnswers(everything, *world.sizes)
    found = hard_classification_set("hard_test", world.test, known, last_is_best, world.vocabulary)
    correct = found["correct"].to_numpy()
    assert correct.sum() == (~correct).sum() == len(world.test)
    assert (known.contains(world.vocabulary.encode(found)) == correct).all()
    assert len(hard_classification_set("hard_test", world.test[:0], known, last_is_best, world.vocabulary)) == 0
