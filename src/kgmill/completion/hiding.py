"""What each fold hides: some triples, and some whole entities.

A hidden triple shows what a missing fact looks like. A hidden entity shows what a search finds when the true answer is
not in the graph at all, as when a university is in Canada and the graph has no Canada.
Real gaps are often of that kind.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from kgmill.completion.settings import CompleteSettings
from kgmill.graph.adjacency import Ints, Mask, query_keys, scramble, triple_hashes
from kgmill.graph.indexed import IndexedGraph
from kgmill.graph.vocabulary import Triples

FOLDS_BY_SIZE = ((500_000, 5), (2_000_000, 4), (np.inf, 3))
"""The default number of folds for a graph of up to so many triples."""
ENTITIES_PER_ABSENT = 10
"""Each fold hides one in so many of the entities that may be absent."""
FEW_ANSWERS = 3
"""An entity may be absent if most of the queries that it answers have at most so many answers.

A query with many answers is much the same without one of them, so hiding that one would only cost evidence.
"""
NEVER = -1
PRIOR_LINKED = 5
"""Linked triples' worth of belief that a relation's validation triples were chosen as the other relations' were."""
HELD_OUT_IN_PAIRS = 0.25
"""A relation was held out in pairs if its validation triples are linked less than this often, relative to chance."""


@dataclass(frozen=True)
class Hiding:
    """A graph's triples, and the fold that hides each triple and each entity."""

    triples: Triples
    rows: Ints
    """The same triples, each in its relation's narrow direction."""
    statements: Ints
    """For each triple, a hash that it shares with its mirror and its inverse."""
    n_folds: int
    folds: Ints
    """By triple, the fold that hides it."""
    absent_from: Ints
    """By entity, the fold in which it is no answer and no text mentions it, or NEVER."""

    @classmethod
    def plan(cls, graph: IndexedGraph, statements: Triples, held_out: Mask, settings: CompleteSettings) -> Self:
        """Deal out a graph's triples and entities. Triples with equal `statements` say the same, and share a fold."""
        triples, rows = graph.triples, graph.to_narrow_rows(graph.triples)
        n_folds = settings.folds or next(count for most, count in FOLDS_BY_SIZE if len(triples) <= most)
        hashes = together = triple_hashes(statements, settings.seed)
        if settings.imitate_split:
            together = _imitate_split(triples, held_out, hashes, settings.seed)

        _, queries, n_answers = np.unique(query_keys(rows, graph.n_entities), return_inverse=True, return_counts=True)
        votes = np.bincount(rows[:, 2], np.where(n_answers[queries] <= FEW_ANSWERS, 1, -1), graph.n_entities)
        drawn = scramble(np.arange(graph.n_entities), settings.seed) % max(ENTITIES_PER_ABSENT, n_folds)
        absent_from = np.where((votes > 0) & (drawn < n_folds), drawn, NEVER)
        # A triple could not be found in a fold that lacks one of its two ends, so it moves on to the next.
        folds = together % n_folds
        for _ in range(2):
            folds = (folds + (absent_from[triples[:, ::2]] == folds[:, None]).any(axis=1)) % n_folds
        return cls(triples, rows, hashes, n_folds, folds, absent_from)

    def hidden(self, fold: int) -> Mask:
        """Return the triples that a fold's search should find."""
        hidden: Mask = self.folds == fold
        return hidden

    def absent(self, fold: int) -> Mask:
        """Return the entities that a fold lacks, but for any that answers one of its hidden triples."""
        absent: Mask = self.absent_from == fold
        absent[self.rows[self.hidden(fold), 2]] = False
        return absent

    def lost(self, fold: int) -> Mask:
        """Return the triples that leave a fold with an absent entity, in whichever direction they are stored."""
        return np.isin(self.statements, self.statements[self.absent(fold)[self.rows[:, 2]]]) & ~self.hidden(fold)


def _imitate_split(triples: Triples, held_out: Mask, hashes: Ints, seed: int) -> Ints:
    """Return hashes that keep triples together as the split kept the validation triples, which are `held_out`.

    Some benchmarks withhold a relation's triples only together with every other link between their two entities.
    """
    relations, is_kept = triples[:, 1], ~held_out
    lower, higher = np.sort(triples[:, ::2], axis=1).T
    pair_hashes = triple_hashes(np.column_stack([lower, lower, higher]), seed)
    _, pairs = np.unique(pair_hashes, return_inverse=True)
    # A triple is linked if another one, which is not held out, joins the same two entities.
    is_linked = np.bincount(pairs, is_kept)[pairs] > is_kept

    usual_rate = np.bincount(relations, is_linked & is_kept) / np.bincount(relations, is_kept).clip(1)
    expected = usual_rate * np.bincount(relations, held_out)
    observed = np.bincount(relations, is_linked & held_out)
    overall_ratio = (observed.sum() + PRIOR_LINKED) / (expected.sum() + PRIOR_LINKED)
    ratio = (observed + PRIOR_LINKED * overall_ratio) / (expected + PRIOR_LINKED)
    return np.where(ratio[relations] < HELD_OUT_IN_PAIRS, pair_hashes, hashes)
