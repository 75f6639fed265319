"""Fitting what a graph's duplicates look like, by expectation-maximisation (Fellegi and Sunter 1969).

One source repeats a record whole, and another leaves a bare second id with a few of the links. So each comparison
starts from a general weight for each of its outcomes, and moves to what the pairs with the likeliest names show.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from kgmill.graph.adjacency import Floats, Ints

PRIOR_PAIRS = 30
"""The general weights are worth so many known duplicates."""
STEPS = 30
MOST_WEIGHT, MOST_FALL = 4.0, 2.0
"""A weight falls only so far below the general one, or the commonest kind of duplicate would hide every other."""
UNUSUAL = -2.0
"""A pair that the general weights favour keeps up to these log-odds, however unlike the graph's other duplicates."""


class Comparison(NamedTuple):
    """An outcome for each pair, and each outcome's general weight in log-odds."""

    outcomes: Ints
    weights: Sequence[float]
    silent: Sequence[int] = ()
    """The outcomes that can never speak for a pair, since there was nothing to compare."""


def fitted_log_odds(fixed: Floats, comparisons: Sequence[Comparison]) -> Floats:
    """Return each pair's log-odds of being one thing, given the log-odds from the evidence that is not fitted."""
    weights = [np.array(comparison.weights) for comparison in comparisons]

    def log_odds() -> Floats:
        return np.asarray(fixed + sum(own[each.outcomes] for own, each in zip(weights, comparisons, strict=True)))

    unfitted = log_odds()
    # Things with near names are often alike, so the pairs that are not duplicates count by how near their names are.
    nearness = np.sqrt(expit(fixed))
    for _ in range(STEPS):
        chances = expit(log_odds())
        for own, (outcomes, general, silent) in zip(weights, comparisons, strict=True):
            others = np.bincount(outcomes, (1 - chances) * nearness, len(own)) + 1 / len(own)
            others /= others.sum()
            expected = PRIOR_PAIRS * others * np.exp(general)
            duplicates = (np.bincount(outcomes, chances, len(own)) + expected) / (chances.sum() + PRIOR_PAIRS)
            own[:] = np.log(duplicates / others).clip(np.subtract(general, MOST_FALL), MOST_WEIGHT)
            own[list(silent)] = own[list(silent)].clip(None, 0)
    return log_odds().clip(unfitted.clip(None, UNUSUAL))
