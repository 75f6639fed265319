import numpy as np
import pytest
from scipy.special import expit

from kgmill.completion.evaluation import found_at
from kgmill.completion.hiding import Hiding
from kgmill.completion.settings import CompleteSettings
from kgmill.fusion.blend import Blend, Shortlist, reordered
from kgmill.graph.indexed import IndexedGraph


def test_a_blend_recovers_a_useful_reranker_and_ignores_noise():
    random = np.random.default_rng(0)
    own, useful, noise = random.normal(size=(3, 5000))
    labels = random.random(5000) < expit(own + 0.5 * useful)
    blend = Blend.fit(Shortlist(own, {"noise": noise, "useful": useful}, labels))
    assert blend.weights == {"useful": pytest.approx(0.5, abs=0.1)}
    assert blend.own == pytest.approx(1, abs=0.1)


def test_reordering_keeps_each_groups_scores():
    dealt = reordered(np.array([0.9, 0.5, 0.3, 0.2]), np.array([0, 0, 1, 1]), np.array([1, 2, 4, 3]))
    assert dealt.tolist() == [0.5, 0.9, 0.3, 0.2]


def test_the_longest_prefix_counts_even_after_a_dip():
    assert found_at(np.array([False] + [True] * 9 + [False] * 5), [95, 90]) == {"found_at_95": 0, "found_at_90": 9}


@pytest.mark.parametrize("withheld_in_pairs", [False, True])
@pytest.mark.parametrize("asked", [False, True])
def test_folds_imitate_the_validation_split_only_if_asked(withheld_in_pairs, asked):
    forward = np.array([(i, 0, 1000 + i) for i in range(1000)])
    triples = np.concatenate([forward, forward[:, ::-1]])
    held_out = np.random.default_rng(0).random(2000) < 0.1
    if withheld_in_pairs:
        held_out[1000:] = held_out[:1000]
    folds = Hiding.plan(IndexedGraph(triples, 2000, 1), triples, held_out, CompleteSettings(imitate_split=asked)).folds
    together = np.mean(folds[:1000] == folds[1000:])
    assert together == 1 if withheld_in_pairs and asked else together < 0.4


def test_a_reranker_is_kept_when_the_trees_add_nothing_to_it():
    random = np.random.default_rng(0)
    own, better = random.normal(size=(2, 5000))
    blend = Blend.fit(Shortlist(own, {"better": better}, random.random(5000) < expit(2 * better - 0.2 * own)))
    assert blend.weights == {"better": pytest.approx(2, abs=0.2)} and 0 < blend.own < 0.01
