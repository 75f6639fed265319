"""Reordering the best candidates with the rerankers, whose weights are fitted where the closed world cannot mislead.

A reranker that knows more than the graph rates missing facts highly, and a fit that counts those as false would give it
no weight. So a find is false here only if the graph gives its query another answer, and even that is often wrong. A
reranker whose knowledge comes from outside the graph is therefore also treated as an independent witness: it gets at
least a share of what it earns alone, in telling the graph's triples from corruptions, which are nearly all false.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kgmill.completion.selection import Finds
from kgmill.fusion.blend import NO_BLENDS, Blend, Shortlist, calibrated_weight, reordered
from kgmill.fusion.classifier import corrupted
from kgmill.fusion.ensemble import Ensemble
from kgmill.fusion.trees import ALL, HALVES, half_of, logit
from kgmill.graph.adjacency import Floats, Ints, Mask
from kgmill.graph.indexed import IndexedGraph

MOST_EXAMPLES, FEWEST_EXAMPLES = 600, 200
"""The true finds, and the false ones, that decide the weights: a quarter of the shortlist, within these bounds."""
WITNESS_SHARE = 0.5
"""The trees read the same text as a witness does, so only this share of its evidence counts as new."""


class Trials(NamedTuple):
    """The folds' finds, as the rerankers are tried on them."""

    finds: Finds
    is_true: Mask
    weights: Floats
    """Each find's weight as an example, which is 0 where a reranker may have learnt the answer."""


class Reranking(NamedTuple):
    """The rerankers' cross-fitted weights, and their log-odds for the shortlist."""

    blends: Sequence[Blend]
    logits: dict[str, Floats]

    def scores(self, scores: Floats) -> Floats:
        """Return the candidates' scores, with those of the shortlist dealt out again in the blend's order."""
        blend = self.blends[ALL]
        if not blend.weights:
            return scores
        length = len(next(iter(self.logits.values())))
        merit = blend.logits(logit(scores[:length]), self.logits)
        return np.concatenate([reordered(scores[:length], np.zeros(length, np.int64), merit), scores[length:]])


def rerank(ensemble: Ensemble, graph: IndexedGraph, shortlist: Finds, trials: Trials) -> Reranking:
    """Score the shortlist with each reranker, and weigh them on the trials that score as highly as it does."""
    length = len(shortlist.scores)
    if not ensemble.rerankers or not length:
        return Reranking(NO_BLENDS, {})
    weights = trials.weights * (trials.finds.scores >= shortlist.scores[-1])
    count = int(np.clip(length // 4, FEWEST_EXAMPLES, MOST_EXAMPLES))
    chosen = np.concatenate([_draw(weights * (trials.is_true == label), count) for label in (False, True)])
    sample, is_true = trials.finds.take(chosen), trials.is_true[chosen]
    witnesses = [name for name in ensemble.rerankers if ensemble.members[name].is_independent]
    true = sample.triples[is_true]
    false = corrupted(true, graph.known, seed=0) if witnesses and len(true) else true[:0]
    # Some of the sample is in the shortlist too, and one call lets a reranker score each triple once.
    tried = np.concatenate([sample.triples, false])
    logits = ensemble.rerank(ensemble.rerankers, graph.to_narrow_rows(np.concatenate([shortlist.triples, tried])))
    n_sampled, halves, shortlists = len(is_true), half_of(tried), []
    for half in HALVES:
        own = np.flatnonzero(halves[:n_sampled] == half)
        own_logits = {name: values[length + own] for name, values in logits.items()}
        shortlists.append(Shortlist(logit(sample.scores[own]), own_logits, is_true[own]))

    blends, witnessed = (
        Blend.cross_fit(shortlists),
        np.append(np.flatnonzero(is_true), np.arange(n_sampled, len(tried))),
    )
    for left_out, blend in enumerate(blends):
        own = witnessed[halves[witnessed] != left_out]
        for name in witnesses:
            if weight := WITNESS_SHARE * blend.own * calibrated_weight(logits[name][length + own], own < n_sampled):
                blend.weights[name] = max(weight, blend.weights.get(name, 0))
    return Reranking(blends, {name: values[:length] for name, values in logits.items()})


def _draw(weights: Floats, count: int) -> Ints:
    """Return up to `count` positions, drawn without replacement in proportion to their weights."""
    possible = np.flatnonzero(weights)
    keys = np.random.default_rng(0).exponential(size=len(possible)) / weights[possible]
    return possible[np.argsort(keys, kind="stable")[:count]]
