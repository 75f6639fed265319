"""Rules of two steps: a relation's own closure, and the links that follow through a hierarchy."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kgmill.graph.adjacency import Ints, Mask
from kgmill.io.sql import Connection
from kgmill.logic import evidence
from kgmill.logic.counts import join
from kgmill.logic.edges import Edges

SAMPLED_ROWS = 2000
"""So many rows of each directed relation are searched for shortcuts, and decide which rules are worth counting."""


class Chain(NamedTuple):
    """A rule of two steps, in a vocabulary's integers. The fields are those of `traits.Rule`."""

    relation: int
    path: tuple[int, int]
    stored: bool
    held: int
    cases: int


def is_shortcut(edges: Edges, rows: Ints, relation: int, step: int) -> Mask:
    """Return whether each row's ends are also joined by an edge of a relation and then one `step` or more."""
    heads, tails = rows[:, 0], rows[:, 2]
    if step == relation and edges.fans_out(relation):
        # Searching towards the root of a hierarchy meets far fewer entities than searching towards its leaves.
        return edges.connects(tails, heads, edges.inverse(relation), edges.inverse(relation))
    return edges.connects(heads, tails, relation, step)


class ChainLearner:
    """Counts how a graph treats the conclusions of rules of two steps."""

    def __init__(self, db: Connection, edges: Edges) -> None:
        self._db, self._edges = db, edges
        self._sample = edges.sample(SAMPLED_ROWS)
        self._offsets = self._sample[:, 1].searchsorted(np.arange(2 * edges.n_relations + 1))

    def declared_closure(self, relation: int) -> Chain:
        """Return the closure of a relation that is known to be transitive, with the owner's habit."""
        held, cases = (int(counts[relation]) for counts in self._sampled_paths(self._rows(relation), relation))
        return Chain(relation, (relation, relation), evidence.is_habit(held, cases), held, cases)

    def stored_closure(self, relation: int) -> Chain | None:
        """Return a relation's closure, if the graph nearly always stores it."""
        return next(self._stored(self._rows(relation), relation), None)

    def left_out(self, relation: int, step: int) -> Chain | None:
        """Return the rule of a relation and a further step, if few triples are its shortcuts though many could be."""
        edges, rows = self._edges, self._rows(relation)
        if step == relation:
            has_chance = self._has_two_steps(rows, relation)
        else:
            has_chance = edges.degrees(rows[:, 2], edges.inverse(step)) > 0
        if (cases := int(has_chance.sum())) < evidence.FEWEST_CASES:
            return None
        held = int(is_shortcut(edges, rows[has_chance], relation, step).sum())
        return Chain(relation, (relation, step), False, held, cases) if evidence.is_left_out(held, cases) else None

    def stored_through(self, hierarchy: int) -> Iterator[Chain]:
        """Yield the rules by which other relations spread up or down a hierarchy, and whose conclusions are stored."""
        others = self._sample[self._sample[:, 1] % self._edges.n_relations != hierarchy]
        for step in (hierarchy, self._edges.inverse(hierarchy)):
            yield from self._stored(others, step)

    def _rows(self, relation: int) -> Ints:
        return self._sample[self._offsets[relation] : self._offsets[relation + 1]]

    def _has_two_steps(self, rows: Ints, relation: int) -> Mask:
        """Return the rows whose narrower end has a grandparent."""
        step, column = (self._edges.inverse(relation), 2) if self._edges.fans_out(relation) else (relation, 0)
        starts, which = np.unique(rows[:, column], return_inverse=True)
        owners, parents = self._edges.answers(starts, step)
        has_grandparent: Mask = np.bincount(owners, self._edges.degrees(parents, step), len(starts))[which] > 0
        return has_grandparent

    def _sampled_paths(self, rows: Ints, step: int) -> tuple[Ints, Ints]:
        """Estimate, by directed relation, how many paths of a row and a step have a shortcut, and of how many."""
        edges = self._edges
        weights = edges.degrees(rows[:, 2], step)
        shortcuts, weights = rows[weights > 0], weights[weights > 0]
        shortcuts[:, 2] = edges.random_answers(shortcuts[:, 2], step)
        weights = weights * (shortcuts[:, 0] != shortcuts[:, 2])
        held = np.bincount(shortcuts[:, 1], weights * edges.contains(shortcuts), 2 * edges.n_relations)
        return held.astype(np.int64), np.bincount(shortcuts[:, 1], weights, len(held)).astype(np.int64)

    def _stored(self, rows: Ints, step: int) -> Iterator[Chain]:
        """Yield the confident rules that lead from a directed relation's answer one step further.

        Only a rule that holds in the sample is counted in full, so no join is much larger than what the graph stores.
        """
        edges = self._edges
        held, cases = self._sampled_paths(rows, step)
        for directed in np.flatnonzero((held > 0) & (held >= evidence.LEAST_CONFIDENCE * cases)).tolist():
            if not (paths := join(self._db, edges, directed, step)):
                continue
            conclusions = np.column_stack([paths[0][:, :2], paths[1][:, 2]])
            n_held = int(edges.contains(conclusions).sum())
            independent = max(len(np.unique(column)) for column in conclusions[:, ::2].T)
            if evidence.is_confident(n_held, len(conclusions), independent):
                relation = directed % edges.n_relations
                path = (relation, step) if directed == relation else (edges.inverse(step), relation)
                yield Chain(relation, path, True, n_held, len(conclusions))
