"""How much each of a graph's triples surprised the members while its fold was hidden, so that none vouches for itself.

Surprise alone finds rare facts more often than errors. It is the starting point to which the conflicts add.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from kgmill.completion.suspects import EXAMPLES_FITTED, read_out_of_fold
from kgmill.fusion.ensemble import Ensemble
from kgmill.fusion.features import FeatureMatrix
from kgmill.fusion.self_links import is_stray
from kgmill.fusion.trees import HALVES, Examples, Trees, half_of
from kgmill.graph.adjacency import Floats, Ints, Mask, to_triples, triple_hashes
from kgmill.graph.vocabulary import Triples
from kgmill.runtime.progress import say

ROUNDS = 100
NEUTRAL_SCORE, LEAST_ODDS = 0.1, 0.03
"""Without trees, a triple's odds are its heuristic score over the neutral score, plus the least odds."""
LARGEST_SURPRISE = 14.0
USUAL = 0.75
"""The quantile of a relation's surprises that counts as usual for it."""


class Surprises(NamedTuple):
    """Every triple of a graph, with the features that it had while it was hidden."""

    triples: Triples
    found: FeatureMatrix
    log_odds: Floats
    """The log-odds that each is a corruption, were corruptions as common as the graph's own triples."""
    has_trees: bool

    def telling(self) -> Floats:
        """Return the surprise, without the part that only shows the members' ignorance.

        They are ignorant of a relation in which many triples surprise them, and of an entity that has few triples.
        """
        relations, telling = self.triples[:, 1], self.log_odds.copy()
        order = np.lexsort((self.log_odds, relations))
        sizes = np.bincount(relations)
        places = np.cumsum(sizes) - sizes + (USUAL * (sizes - 1)).astype(np.int64)
        usual = self.log_odds[order[places[relations]]]
        is_surprising = telling > 0
        telling = np.where(is_surprising, (telling - usual.clip(min=0)).clip(min=0), telling)
        degrees = np.minimum(self.found["start_degree"], self.found["answer_degree"]).clip(min=0)
        telling[is_surprising] *= ((degrees + 1) / (degrees + 2))[is_surprising]
        # Nothing excuses a link from an entity to itself in a relation that hardly has any.
        return np.where(is_stray(self.found), self.log_odds, telling)


def measure_surprise(ensemble: Ensemble, discovery: Path) -> Surprises:
    """Score each triple with trees that never saw it, and that learnt to tell the graph's triples from corruptions."""
    trees = _fit(ensemble, discovery)
    found, _ = read_out_of_fold(discovery, ensemble.features, lambda _rows, in_graph: in_graph)
    triples = to_triples(found.rows, ensemble.vocabulary.n_relations)
    if trees:
        logits = trees.logits_on_all_cores(found, half_of(triples))
    else:
        say("The graph is too small to learn errors from: the suspicions are rough guesses.")
        odds = ensemble.heuristic_score(found) / NEUTRAL_SCORE + LEAST_ODDS
        logits = np.where(is_stray(found), -np.inf, np.log(odds))
    log_odds = (-logits - ensemble.vouched(found)).clip(-LARGEST_SURPRISE, LARGEST_SURPRISE)
    return Surprises(triples, found, log_odds.astype(np.float32), trees is not None)


def _fit(ensemble: Ensemble, discovery: Path) -> Trees | None:
    n_relations = ensemble.vocabulary.n_relations

    def is_fitted(rows: Ints, _in_graph: Mask) -> Mask:
        chosen = np.zeros(len(rows), np.bool_)
        chosen[np.argsort(triple_hashes(to_triples(rows, n_relations)), kind="stable")[:EXAMPLES_FITTED]] = True
        return chosen

    found, in_graph = read_out_of_fold(discovery, ensemble.features, is_fitted)
    examples = Examples(found, in_graph, np.ones(len(found), np.float32))
    halves = half_of(to_triples(found.rows, n_relations))
    return Trees.fit([examples.take(halves == half) for half in HALVES], monotone=True, rounds=ROUNDS)
