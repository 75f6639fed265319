"""Which candidates a round asks about before its ranking freezes, and when it has asked enough."""

import numpy as np

from kgmill.learning.queue import Learnt
from kgmill.learning.regression import Ints

BATCH = 30
"""The order is learnt again after this many labels."""
TEACHING_LABELS = 90
TEACHING_SHARE = 1 / 3
"""Teaching takes at most this share of a round's budget."""
CONTENDING = 0.7
"""Labels should teach about the candidates that may be released: those with about this chance, or more."""
SHALLOWEST, DEEPEST = 300, 6000
"""The fewest and the most candidates, from the top, among which the labels are chosen."""
HOPELESS = 0.4
"""Teaching ends early if labels have left no candidate with this chance."""


def labels_to_teach(learnt: Learnt, order: Ints, budget: int, taught: int) -> int:
    """Return how many more labels should teach, given the open rows, best first, and the labels that this round took.

    Every verdict on a row of the queue counts, so a queue that people have worked on needs fewer.
    """
    if not len(order) or (len(learnt.judged) >= BATCH and learnt.chances[order[0]] < HOPELESS):
        return 0
    wanted = min(TEACHING_LABELS - max(len(learnt.judged), taught), int(TEACHING_SHARE * budget) - taught)
    return min(max(wanted, 0), len(order))


def rows_to_teach(learnt: Learnt, order: Ints, count: int) -> Ints:
    """Return the rows to ask about, most telling first.

    Where few candidates contend, these come from the top, which anyone who checks one by one would read anyway.
    """
    depth = np.clip(np.count_nonzero(learnt.chances[order] >= CONTENDING), SHALLOWEST, DEEPEST)
    return learnt.most_telling(count, order[:depth])
