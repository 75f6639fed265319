"""What a graph's traits say of triples that it lacks: which are implied, and which must never be proposed."""

from collections.abc import Callable, Mapping
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from kgmill.graph.adjacency import Ints, Mask
from kgmill.graph.queries import KnownAnswers
from kgmill.graph.tables import read_table
from kgmill.graph.vocabulary import Triples, Vocabulary
from kgmill.logic.constraints.settings import ConstraintSettings
from kgmill.logic.edges import Edges, first_occurrences
from kgmill.logic.forbidden import Forbidden
from kgmill.logic.implied import Implied, find_implied
from kgmill.logic.learning import learn_traits
from kgmill.logic.settings import LogicSettings
from kgmill.logic.theory import Theory
from kgmill.logic.traits import Traits

Check = Callable[[Triples], Mask]


class Refusal(IntEnum):
    """Why a triple must not be a candidate. Of several reasons, the first counts."""

    NONE = 0
    DENIED = 1
    IMPLIED = 2
    RESTATED = 3
    """It says what a triple says in another direction or relation, which the owner would not store again."""
    SHORTCUT = 4
    CYCLE = 5
    """It closes a cycle, or turns round a pair of a one-way relation."""
    SECOND_VALUE = 6
    BREACH = 7
    """It breaks a declared constraint."""


def _none_of(triples: Triples) -> Mask:
    return np.zeros(len(triples), np.bool_)


class Reasoner:
    """A graph's triples with the traits of its relations. Every triple is in the vocabulary's integers."""

    def __init__(
        self,
        triples: Triples,
        vocabulary: Vocabulary,
        traits: Mapping[str, Traits],
        is_denied: Check = _none_of,
        would_breach: Check = _none_of,
    ) -> None:
        self.vocabulary, self.traits = vocabulary, traits
        self._theory, self._edges = Theory(traits, vocabulary), Edges(triples, *vocabulary.sizes)
        self._is_denied, self._would_breach = is_denied, would_breach

    @classmethod
    def of(
        cls,
        graph: Path,
        settings: LogicSettings,
        vocabulary: Vocabulary,
        triples: Triples,
        constraints: ConstraintSettings | None = None,
    ) -> Self:
        """Learn the traits from some or all of a graph folder's triples, under its schema and its denials."""
        traits = learn_traits(triples, vocabulary, read_table(graph / "schema"), settings)
        denied = np.concatenate([vocabulary.read(graph / name) for name in ("denied", "disputed")])
        is_denied = KnownAnswers(denied, *vocabulary.sizes).contains
        forbidden = Forbidden(graph, constraints or ConstraintSettings())
        return cls(triples, vocabulary, traits, is_denied, lambda found: forbidden.contains(vocabulary.decode(found)))

    def given(self, triples: Triples) -> Self:
        """Return a reasoner with the same traits and denials over other triples, such as those that a fold leaves.

        It checks no constraint on classes, because that reads the graph's folder.
        """
        return type(self)(triples, self.vocabulary, self.traits, self._is_denied)

    @cached_property
    def implied(self) -> Implied:
        """The missing facts that follow, and that the owner's habit would store."""
        return find_implied(self._edges, self._theory, lambda found: self._is_denied(found) | self._would_breach(found))

    def refusals(self, triples: Triples) -> Ints:
        """Return the `Refusal` of each triple, as if it alone were added. None of them may be in the graph."""
        theory, edges = self._theory, self._edges
        checks: dict[Refusal, Check] = {
            Refusal.DENIED: self._is_denied,
            Refusal.IMPLIED: Edges(self.implied.triples, *self.vocabulary.sizes).contains,
            Refusal.RESTATED: lambda rows: theory.restates(edges, rows),
            Refusal.SHORTCUT: lambda rows: theory.is_shortcut(edges, rows),
            Refusal.CYCLE: lambda rows: theory.closes_cycle(edges, rows),
            Refusal.SECOND_VALUE: lambda rows: theory.is_second_value(edges, rows),
            Refusal.BREACH: self._would_breach,
        }
        found = np.zeros(len(triples), np.int64)
        for refusal, check in checks.items():
            if len(undecided := np.flatnonzero(found == Refusal.NONE)):
                found[undecided[check(triples[undecided])]] = refusal
        return found

    def refuses(self, triples: Triples) -> Mask:
        """Return which of some triples that the graph lacks must not be candidates, each taken alone."""
        refused: Mask = self.refusals(triples) != Refusal.NONE
        return refused

    def proposable(self, ranked: Triples) -> Mask:
        """Return which of some triples that the graph lacks, given best first, may be candidates.

        Besides the refused ones, a triple is left out if a better one says the same, turns it round, or gives another
        value to a relation that takes one.
        """
        kept = np.flatnonzero(~self.refuses(ranked))
        kept = kept[first_occurrences(self.statements(ranked[kept]))]
        for rivals in self._theory.rivalries:
            kept = kept[first_occurrences(rivals(ranked[kept]))]
        return np.bincount(kept, minlength=len(ranked)) > 0

    def statements(self, triples: Triples) -> Triples:
        """Return each triple in a standard form, which it shares with its mirror, its inverse and their like."""
        return self._theory.statements(triples)
