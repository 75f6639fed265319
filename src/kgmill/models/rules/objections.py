"""Rules that predict falsehood, such as `the description has the word 'Australian' => not in the United Kingdom`.

An atom objects to an answer if far fewer of its holders have that answer than chance would give. The measure is the
lift of association rules (Brin et al. 1997), with one imagined case added above and below.
"""

import numpy as np

from kgmill.graph.adjacency import Floats, Ints, Mask, Pairs
from kgmill.models.rules.mining import LEAST_CONFIDENCE, PRIOR_MISSES
from kgmill.models.rules.walks import AtomIndex, ConstantRules, compiled

LIFTS = tuple(
    f"{kind}_least_{measure}" for kind in ("constant", "word") for measure in ("lift", "pca_lift", "relation_lift")
)
"""The least lift among a start's atoms from the graph, and among those from text.

It is that of the answer among all holders, of the answer among the holders that have one, and of having any answer.
"""
PER_KIND = len(LIFTS) // 2


def least_lifts(atoms: AtomIndex, rules: ConstantRules, counts: list[Ints], pairs: Pairs, is_known: Mask) -> Floats:
    """Return the pairs' LIFTS, shape (n, len(LIFTS)). Each is 1 where no atom objects.

    `counts` says, by entity, how many of the relation's triples have it as their start, and as their answer.
    """
    n_entities, n_starts = len(counts[0]), max(1, int(np.count_nonzero(counts[0])))
    uses = (counts[1][pairs.answers] - is_known).astype(np.float32)
    is_only_answer = is_known & (counts[0][pairs.starts] == 1)
    lifts = np.ones((len(uses), len(LIFTS)), np.float32)
    _fill_lifts(atoms, rules, pairs, uses, is_known, is_only_answer, n_entities, n_starts, lifts)
    return lifts


@compiled
def _fill_lifts(
    atoms: AtomIndex,
    rules: ConstantRules,
    pairs: Pairs,
    uses: Floats,
    is_known: Mask,
    is_only_answer: Mask,
    n_entities: int,
    n_starts: int,
    out: Floats,
) -> None:
    held, counts = atoms.by_entity, rules.counts
    for pair in range(len(out)):
        start, answer = pairs.starts[pair], pairs.answers[pair]
        for atom in held.columns[held.starts[start] : held.starts[start + 1]]:
            holders = 1 / rules.to_confidence[atom] - PRIOR_MISSES
            answered = 1 / rules.to_pca_confidence[atom] - PRIOR_MISSES - is_only_answer[pair]
            # A count that was too low to make a rule is not stored, and is taken to be as high as it can be.
            right = max(1.0, LEAST_CONFIDENCE * holders)
            low, high = counts.starts[atom], counts.starts[atom + 1]
            while low < high:
                middle = (low + high) // 2
                if counts.columns[middle] < answer:
                    low = middle + 1
                else:
                    high = middle
            if low < counts.starts[atom + 1] and counts.columns[low] == answer:
                right = max(right, counts.counts[low] - is_known[pair])
            column = PER_KIND * (atom >= atoms.first_from_text)
            out[pair, column] = min(out[pair, column], (right + 1) / (holders * uses[pair] / n_entities + 1))
            out[pair, column + 1] = min(out[pair, column + 1], (right + 1) / (answered * uses[pair] / n_starts + 1))
            out[pair, column + 2] = min(out[pair, column + 2], (answered + 1) / (holders * n_starts / n_entities + 1))
