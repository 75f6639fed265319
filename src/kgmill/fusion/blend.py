"""Weighing the rerankers' scores against the trees', on triples that none of them was trained on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from kgmill.graph.adjacency import Floats, Ints, Mask

LEAST_GAIN = 6.0
"""The log-likelihood that a reranker must add to be given a weight. Chance adds so much about once in 2,000 times."""
LEAST_OWN_WEIGHT = 0.001
"""Beside a much better reranker the trees' weight can come out below 0. They then only break its ties."""
NEWTON_STEPS = 20
RIDGE_PENALTY = 0.1
"""It keeps the coefficients finite when the classes can be told apart perfectly."""


class Shortlist(NamedTuple):
    """Some rows' log-odds from the trees and from each reranker, and which rows are true. All have shape (n,)."""

    logits: Floats
    reranker_logits: Mapping[str, Floats]
    labels: Mask


@dataclass(frozen=True)
class Blend:
    """A logistic regression on the trees' log-odds and the rerankers'. With no weights it changes nothing."""

    weights: dict[str, float] = field(default_factory=dict)
    own: float = 1.0
    """The weight of the trees."""
    bias: float = 0.0

    @classmethod
    def fit(cls, shortlist: Shortlist) -> Self:
        """Give a weight to each reranker that clearly adds to those before it."""
        blend, columns = cls(), [np.ones_like(shortlist.logits), shortlist.logits]
        _, likelihood = _regress(columns, shortlist.labels)
        for name, logits in shortlist.reranker_logits.items():
            (bias, own, *weights), new_likelihood = _regress([*columns, logits], shortlist.labels)
            if new_likelihood - likelihood >= LEAST_GAIN and min(weights) > 0:
                blend = cls(dict(zip([*blend.weights, name], weights, strict=True)), max(own, LEAST_OWN_WEIGHT), bias)
                columns.append(logits)
                likelihood = new_likelihood
        return blend

    @classmethod
    def cross_fit(cls, halves: Sequence[Shortlist]) -> list[Self]:
        """Return the blends that are fitted without half 0, without half 1, and on ALL."""
        logits, reranker_logits, labels = zip(*halves, strict=True)
        joined = {name: np.concatenate([half[name] for half in reranker_logits]) for name in reranker_logits[0]}
        both = Shortlist(np.concatenate(logits), joined, np.concatenate(labels))
        return [cls.fit(halves[1]), cls.fit(halves[0]), cls.fit(both)]

    def logits(self, logits: Floats, reranker_logits: Mapping[str, Floats]) -> Floats:
        """Return the blended log-odds."""
        added = (weight * reranker_logits[name] for name, weight in self.weights.items())
        return sum(added, self.own * logits + self.bias)


NO_BLENDS = (Blend(),) * 3


def calibrated_weight(logits: Floats, labels: Mask) -> float:
    """Return the factor that turns one scorer's log-odds into evidence, or 0 unless it clearly beats chance."""
    constant = np.ones_like(logits)
    (_, weight), likelihood = _regress([constant, logits], labels)
    return weight if weight > 0 and likelihood - _regress([constant], labels)[1] >= LEAST_GAIN else 0.0


def reordered(scores: Floats, groups: Ints, merit: Floats) -> Floats:
    """Return each group's own scores, dealt out again in the order of `merit`, so that they keep their scale."""
    dealt = np.empty_like(scores)
    dealt[np.lexsort((scores, merit, groups))] = scores[np.lexsort((scores, groups))]
    return dealt


def _regress(columns: list[Floats], labels: Mask) -> tuple[list[float], float]:
    """Return a logistic regression's coefficients and its log-likelihood, by Newton's method."""
    inputs, weights = np.column_stack(columns), np.zeros(len(columns))
    for _ in range(NEWTON_STEPS):
        predicted = expit(inputs @ weights)
        gradient = inputs.T @ (labels - predicted) - RIDGE_PENALTY * weights
        curvature = (inputs.T * (predicted * (1 - predicted))) @ inputs + RIDGE_PENALTY * np.eye(len(weights))
        weights += np.linalg.solve(curvature, gradient)
    margins = np.where(labels, 1, -1) * (inputs @ weights)
    return weights.tolist(), -float(np.logaddexp(0, -margins).sum())
