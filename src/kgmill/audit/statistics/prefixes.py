"""Certifying the longest prefix of a frozen ranking with one gate for each, as stored rounds without bets do.

The prefixes are tested in an order fixed in advance, and testing stops at the first that does not pass. A
bad prefix can only be certified if the first bad one passes, so the whole round has the risk of one gate.
"""

import math
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from kgmill.audit.statistics.gate import Decision, GateRule, Labels, decide, errors_at_threshold

FIRST_PREFIX = 100
GROWTH = 1.25
"""Each prefix is this many times as long as the one before, so it reuses most of that one's labels."""

Ranks = NDArray[np.int64]


def prefix_samples(order: Ranks, cap: int) -> Iterator[tuple[int, Ranks]]:
    """Yield each prefix's length and sample. `order` holds every rank, from 0, in hash order."""
    size, wanted = 0, FIRST_PREFIX
    while size < len(order):
        size = min(wanted, len(order))
        yield size, order[order < size][:cap]
        wanted = math.ceil(wanted * GROWTH)


def certify(prefixes: Iterable[tuple[int, Ranks, Labels]], rule: GateRule, budget: int) -> list[Decision]:
    """Gate each prefix, given its length, its sample and that sample's labels, until one does not pass.

    The gates together consume at most `budget` distinct labels.
    """
    decisions, consumed = [], np.empty(0, np.int64)
    for size, ranks, labels in prefixes:
        is_fresh = ~np.isin(ranks, consumed)
        affordable = np.cumsum(is_fresh) <= budget - len(consumed)
        decision = decide(labels[affordable], size, rule)
        decisions.append(decision)
        if decision.verdict != "pass":
            break
        consumed = np.union1d(consumed, ranks[: decision.used])
    return decisions


def certified(decisions: list[Decision]) -> int:
    """Return the length of the longest prefix that passed."""
    return max((decision.size for decision in decisions if decision.verdict == "pass"), default=0)


def most_errors(size: int, threshold: float) -> int:
    """Return the most errors that a prefix above the threshold can hold."""
    return max(math.ceil(errors_at_threshold(size, threshold)) - 1, 0)
