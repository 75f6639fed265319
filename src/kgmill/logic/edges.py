"""A graph's edges as one sorted array, and searches along them.

Relations are directed, as in `kgmill.graph.queries`. A *row* is a start, a directed relation and an answer.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from kgmill.graph.adjacency import Ints, Mask
from kgmill.graph.queries import both_ways, inverse, spans, starts_run
from kgmill.graph.vocabulary import Triples

MOST_STEPS = 5000
"""One search follows at most so many edges, so that time grows only with the number of searches."""
WORTH_COMPILING = 1_000_000
"""Searches that may follow fewer edges than this in all are done before the compiler would have loaded."""


class Edges:
    """The triples between two different entities, in both directions. A self-link takes part in no rule."""

    def __init__(self, triples: Triples, n_entities: int, n_relations: int) -> None:
        self.n_entities, self.n_relations = n_entities, n_relations
        is_self_link = triples[:, 0] == triples[:, 2]
        self._self_links = triples[is_self_link]
        keys = np.sort(self._keys_of(both_ways(triples[~is_self_link], n_relations)))
        self._keys = keys[np.diff(keys, prepend=-1) > 0]
        self._offsets = self._keys.searchsorted(np.arange(2 * n_relations + 1) * n_entities**2)
        self.sizes = np.diff(self._offsets)
        """The number of edges of each directed relation."""

    def with_triples(self, more: Triples) -> "Edges":
        """Return these edges and some more."""
        own = self._rows_at(slice(self._offsets[self.n_relations]))
        return Edges(np.concatenate([own, self._self_links, more]), self.n_entities, self.n_relations)

    def inverse(self, relation: int) -> int:
        """Return the same relation in the other direction."""
        return inverse(relation, self.n_relations)

    def rows(self, relation: int) -> Ints:
        """Return the rows of a directed relation, sorted. Shape (n, 3)."""
        return self._rows_at(slice(*self._offsets[relation : relation + 2]))

    def fans_out(self, relation: int) -> bool:
        """Return whether a relation has more distinct tails than heads, as from a country to its towns."""
        heads, tails = (self._pairs(directed) // self.n_entities for directed in (relation, self.inverse(relation)))
        return bool(np.count_nonzero(np.diff(tails)) > np.count_nonzero(np.diff(heads)))

    def sample(self, most: int) -> Ints:
        """Return at most `most` random rows of each directed relation, sorted, and the same ones on every call."""
        positions = [
            offset + np.sort(np.random.default_rng(0).choice(size, min(size, most), replace=False))
            for offset, size in zip(self._offsets[:-1], self.sizes, strict=True)
        ]
        return self._rows_at(np.concatenate([np.empty(0, np.int64), *positions]))

    def contains(self, rows: Ints) -> Mask:
        """Return whether each row is an edge."""
        keys = self._keys_of(rows)
        return self._keys.searchsorted(keys, "right") > self._keys.searchsorted(keys)

    def degrees(self, starts: Ints, relations: Ints | int) -> Ints:
        """Return how many answers each start has."""
        return self._ranges(starts, relations)[1]

    def has_value(self, starts: Ints, relations: Ints) -> Mask:
        """Return whether each start has an answer, which may be itself."""
        entities, own_relations, _ = self._self_links.T
        queries = relations % self.n_relations * self.n_entities + starts
        has_itself = np.isin(queries, own_relations * self.n_entities + entities)
        return has_itself | (self.degrees(starts, relations) > 0)

    def answers(self, starts: Ints, relations: Ints | int) -> tuple[Ints, Ints]:
        """Return, for each edge from the starts, its start's position among them and its answer."""
        owners, positions = spans(*self._ranges(starts, relations))
        return owners, self._keys[positions] % self.n_entities

    def random_answers(self, starts: Ints, relation: int) -> Ints:
        """Return one random answer for each start. Each must have one."""
        first, counts = self._ranges(starts, relation)
        answers: Ints = self._keys[first + np.random.default_rng(0).integers(counts)] % self.n_entities
        return answers

    def connects(self, starts: Ints, goals: Ints, first: int, repeated: int) -> Mask:
        """Return whether one edge of `first`, and then one or more of `repeated`, lead from each start to its goal."""
        most_work = len(starts) * min(self.sizes[repeated], MOST_STEPS)
        search = _search if most_work < WORTH_COMPILING else _compiled_search()
        starts, goals = np.ascontiguousarray(starts), np.ascontiguousarray(goals)
        return search(self._pairs(first), self._pairs(repeated), self.n_entities, starts, goals)

    def _pairs(self, relation: int) -> Ints:
        """Return `start * n_entities + answer` for each edge of a directed relation, sorted."""
        return self._keys[self._offsets[relation] : self._offsets[relation + 1]] - relation * self.n_entities**2

    def _keys_of(self, rows: Ints) -> Ints:
        return (rows[:, 1] * self.n_entities + rows[:, 0]) * self.n_entities + rows[:, 2]

    def _rows_at(self, positions: Ints | slice) -> Ints:
        queries, answers = np.divmod(self._keys[positions], self.n_entities)
        relations, starts = np.divmod(queries, self.n_entities)
        return np.column_stack([starts, relations, answers])

    def _ranges(self, starts: Ints, relations: Ints | int) -> tuple[Ints, Ints]:
        lowest = (relations * self.n_entities + starts) * self.n_entities
        first = self._keys.searchsorted(lowest)
        return first, self._keys.searchsorted(lowest + self.n_entities) - first


def _search(first: Ints, repeated: Ints, n: int, starts: Ints, goals: Ints) -> Mask:
    """Search breadth first from each start. The two relations are given by `Edges._pairs`, among `n` entities."""
    found = np.zeros(len(starts), np.bool_)
    seen_by = np.full(n, -1, np.int64)
    queue = np.empty(2 * MOST_STEPS, np.int64)
    for query in range(len(starts)):
        lowest = starts[query] * n
        seeds = first[np.searchsorted(first, lowest) : np.searchsorted(first, lowest + n)][:MOST_STEPS] - lowest
        length = len(seeds)
        queue[:length], seen_by[seeds] = seeds, query
        done = steps = 0
        while done < length and steps < MOST_STEPS and not found[query]:
            lowest = queue[done] * n
            position, done = np.searchsorted(repeated, lowest), done + 1
            while position < len(repeated) and repeated[position] < lowest + n and steps < MOST_STEPS:
                node = repeated[position] - lowest
                position, steps = position + 1, steps + 1
                found[query] |= node == goals[query]
                if seen_by[node] != query:
                    seen_by[node], queue[length] = query, node
                    length += 1
    return found


@cache
def _compiled_search() -> Callable[..., Mask]:
    from kgmill.runtime.compiling import compiler

    return compiler()(_search)


def components(pairs: Ints, n_nodes: int) -> Ints:
    """Return each node's strongly connected component, given directed edges of shape (n, 2)."""
    matrix = csr_array((np.ones(len(pairs), np.bool_), (pairs[:, 0], pairs[:, 1])), (n_nodes, n_nodes))
    return np.asarray(connected_components(matrix, connection="strong")[1], np.int64)


def on_cycles(pairs: Ints) -> Mask:
    """Return which of some directed edges, of shape (n, 2), lie on a cycle."""
    nodes, ends = np.unique(pairs, return_inverse=True)
    ends = ends.reshape(-1, 2)
    starts, answers = components(ends, len(nodes))[ends].T
    is_on_cycle: Mask = starts == answers
    return is_on_cycle


def first_occurrences(rows: Ints) -> Mask:
    """Return which rows differ from every row before them."""
    order = np.lexsort(rows.T)
    is_first = np.empty(len(rows), np.bool_)
    is_first[order] = starts_run(rows[order])
    return is_first


def is_unique(rows: Ints) -> Mask:
    """Return which rows differ from every other."""
    return first_occurrences(rows) & first_occurrences(rows[::-1])[::-1]
