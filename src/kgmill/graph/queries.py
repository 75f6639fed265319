"""Link prediction queries, and the answers that a graph already knows for them.

A query is a given entity and a directed relation. Relation r leads from heads to tails, and its inverse,
r + n_relations, leads from tails to heads.
"""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from kgmill.graph.vocabulary import Triples

Integers = NDArray[np.int64]
Queries = NDArray[np.int64]
"""Shape (n, 2): the given entity and a directed relation."""
Relations = TypeVar("Relations", int, Integers)


def inverse(relations: Relations, n_relations: int) -> Relations:
    """Return the directed relations that lead the other way."""
    return (relations + n_relations) % (2 * n_relations)


def both_ways(triples: Triples, n_relations: int) -> Integers:
    """Return each triple as two rows of query and answer: all the tail queries, and then all the head queries."""
    return np.concatenate([triples, triples[:, ::-1] + [0, n_relations, 0]])


def as_triples(queries: Queries, answers: Integers, n_relations: int) -> Triples:
    """Return the triple that each answer states. `answers` has shape (n,) or (n, k), and is read row by row."""
    answers_per_query = answers.shape[1] if answers.ndim == 2 else 1
    given, relations = np.repeat(queries, answers_per_query, axis=0).T
    rows = np.stack([given, relations % n_relations, answers.ravel()], axis=1)
    return np.where((relations >= n_relations)[:, None], rows[:, ::-1], rows)


def starts_run(rows: Integers) -> NDArray[np.bool_]:
    """Return whether each row differs from the one before it. The first row always does."""
    differs = np.ones(len(rows), np.bool_)
    differs[1:] = (rows[1:] != rows[:-1]).any(axis=1)
    return differs


def sample(triples: Triples, most: int) -> Triples:
    """Return at most `most` random rows in their own order, the same ones on every call."""
    return triples[np.sort(np.random.default_rng(0).permutation(len(triples))[:most])]


def spans(starts: Integers, counts: Integers) -> tuple[Integers, Integers]:
    """Expand ranges: for every position in every range, return the range's number and the position."""
    ranges = np.repeat(np.arange(len(counts)), counts)
    offsets = starts - np.cumsum(counts) + counts
    return ranges, np.arange(len(ranges)) + offsets[ranges]


class KnownAnswers:
    """The distinct answers that some triples give to every query, in both directions.

    Each query and answer is kept as one integer, so that a query's answers are a range of a sorted array.
    """

    def __init__(self, triples: Triples, n_entities: int, n_relations: int) -> None:
        self.n_entities, self.n_relations = n_entities, n_relations
        rows = both_ways(triples[(triples >= 0).all(axis=1)], n_relations)
        keys = np.sort(self._first_key(rows) + rows[:, 2])
        self._keys = keys[np.diff(keys, prepend=-1) > 0]

    def _first_key(self, queries: Queries) -> Integers:
        return (queries[:, 1] * self.n_entities + queries[:, 0]) * self.n_entities

    def rows(self) -> Integers:
        """Return every query with each of its answers, sorted by relation, given entity and answer. Shape (m, 3)."""
        queries, answers = np.divmod(self._keys, self.n_entities)
        relations, given = np.divmod(queries, self.n_entities)
        return np.stack([given, relations, answers], axis=1)

    def of(self, queries: Queries) -> tuple[Integers, Integers]:
        """Return the query's row number and the answer, for each known answer. The pair indexes a matrix of scores."""
        first = self._first_key(queries)
        starts = np.searchsorted(self._keys, first)
        stops = np.searchsorted(self._keys, first + self.n_entities)
        rows, positions = spans(starts, stops - starts)
        return rows, self._keys[positions] % self.n_entities

    def contains(self, triples: Triples) -> NDArray[np.bool_]:
        """Return whether each triple is known. The relations may be directed."""
        keys = self._first_key(triples) + triples[:, 2]
        if not len(self._keys):
            return np.zeros(len(keys), np.bool_)
        is_known: NDArray[np.bool_] = self._keys.take(self._keys.searchsorted(keys), mode="clip") == keys
        return is_known
