"""What logic makes of the held-out triples, so that discovery is measured on those that were left for it to find."""

from typing import NamedTuple, Self

import numpy as np

from kgmill.completion.selection import Scope
from kgmill.graph.adjacency import Mask
from kgmill.graph.queries import KnownAnswers
from kgmill.graph.vocabulary import Triples
from kgmill.logic.edges import first_occurrences
from kgmill.logic.reasoner import Reasoner, Refusal


class Sought(NamedTuple):
    """The held-out facts that discovery should find. A triple and its mirror, or its inverse, are one fact."""

    reasoner: Reasoner
    facts: KnownAnswers
    counts: dict[str, int]

    @classmethod
    def among(cls, held_out: Triples, reasoner: Reasoner, scope: Scope) -> Self:
        """Set aside the held-out triples that are implied. `reasoner` must not have seen any held-out triple.

        A fact that logic refuses for any other reason is still sought, and so counts as missed.
        """
        held_out = held_out[scope.contains(held_out)]
        refusals = reasoner.refusals(held_out)
        is_implied = refusals == Refusal.IMPLIED
        facts = reasoner.statements(held_out[~is_implied])
        is_first = first_occurrences(facts)
        counts = {
            "held_out": len(held_out),
            "implied": int(scope.contains(reasoner.implied.triples).sum()),
            "held_out_implied": int(is_implied.sum()),
            "sought": int(is_first.sum()),
            "sought_refused": int(np.count_nonzero(refusals[~is_implied][is_first])),
        }
        return cls(reasoner, KnownAnswers(facts, *reasoner.vocabulary.sizes), counts)

    def contains(self, triples: Triples) -> Mask:
        """Return which triples state a sought fact."""
        return self.facts.contains(self.reasoner.statements(triples))

    def notes(self) -> list[str]:
        """Return what a reader of discovery's figures must know."""
        counts, notes = self.counts, []
        if counts["held_out_implied"]:
            notes.append(
                f"{counts['held_out_implied']:,} of the {counts['held_out']:,} held-out triples follow from the rest "
                "by logic. They count in ranking and classification, but not as discoveries."
            )
        if counts["sought_refused"]:
            notes.append(
                f"{counts['sought_refused']:,} of the {counts['sought']:,} sought facts would never be proposed, "
                "such as shortcuts and second values. They count as missed."
            )
        return notes
