"""One fold's search: it asks only the queries that are expected to have a missing answer."""

from collections.abc import Callable

import numpy as np

from kgmill.fusion.ensemble import Ensemble
from kgmill.fusion.extractor import FeatureExtractor
from kgmill.fusion.features import FeatureMatrix
from kgmill.fusion.views import RelationView, VisibleGraph
from kgmill.graph.adjacency import Floats, Ints, Mask
from kgmill.graph.budgets import fewer_for_triples
from kgmill.graph.queries import Queries
from kgmill.models.scoring import batches

LEAST_EXPECTED_MISSING = 0.02
FEWEST_QUERIES = 5000
"""A small graph is searched this widely whatever the effort, since that costs little."""
DEPTH, KNOWN_PER_EXTRA_ANSWER = 3, 3
"""Each member proposes DEPTH answers to a query, and one more for every so many that are known."""
LEAST_HEURISTIC_SCORE = 0.02
MOST_FINDS_PER_QUERY = 4
"""This is an average over a search's queries."""
QUERIES_AT_ONCE = 8192
ROWS_AT_ONCE = 2**17
"""Rows that are not wanted, or that can no longer be among the best, are dropped whenever so many have gathered."""


def search(
    ensemble: Ensemble,
    extractor: FeatureExtractor,
    effort: float,
    focus: Ints,
    is_wanted: Callable[[Ints], Mask],
    among: Mask | None = None,
) -> FeatureMatrix:
    """Return wanted rows from `effort` queries for each known triple. Queries about `focus` come first.

    With `among`, only those of the queries are asked that start at one of these entities.
    """
    n_triples = len(extractor.graph.triples)
    n_queries = max(FEWEST_QUERIES, fewer_for_triples(int(effort * n_triples), n_triples))
    queries = _most_promising_queries(extractor.graph, n_queries, focus)
    if among is not None:
        queries = queries[among[queries[:, 0]]]

    def work(view: RelationView, own: Ints) -> FeatureMatrix:
        parts = []
        for batch in batches(len(own), QUERIES_AT_ONCE):
            starts = queries[own[batch], 0]
            wanted = DEPTH + view.counts[0][starts] // KNOWN_PER_EXTRA_ANSWER
            proposed = extractor.propose(view, starts, wanted, exhaustive=False)
            parts.append(proposed.take(ensemble.heuristic_score(proposed) >= LEAST_HEURISTIC_SCORE))
        return extractor.concatenate(parts)

    best = _BestRows(extractor, ensemble.heuristic_score, is_wanted, MOST_FINDS_PER_QUERY * n_queries)
    for found in extractor.by_relation(queries, work):
        best.add(found)
    return best.result()


class _BestRows:
    """Keeps the wanted rows with the highest scores, in the order in which they came, and few others meanwhile."""

    def __init__(
        self,
        extractor: FeatureExtractor,
        score: Callable[[FeatureMatrix], Floats],
        is_wanted: Callable[[Ints], Mask],
        most: int,
    ) -> None:
        self._extractor, self._score, self._is_wanted, self._most = extractor, score, is_wanted, most
        self._waiting: list[FeatureMatrix] = []
        self._kept: list[tuple[FeatureMatrix, Floats]] = []

    def add(self, found: FeatureMatrix) -> None:
        """Take in some more rows."""
        self._waiting.append(found)
        if sum(map(len, self._waiting)) >= ROWS_AT_ONCE:
            self._sift()

    def result(self) -> FeatureMatrix:
        """Return the best of all the rows. Each part is freed once it is copied, so that none is held twice."""
        self._sift()
        rows = np.concatenate([found.rows for found, _ in self._kept])
        values, end = np.empty((len(rows), len(self._extractor.features)), np.float32), len(rows)
        while self._kept:
            found, _ = self._kept.pop()
            values[end - len(found) : end], end = found.values, end - len(found)
        return FeatureMatrix(self._extractor.features, rows, values)

    def _sift(self) -> None:
        new, self._waiting = self._extractor.concatenate(self._waiting), []
        new = new.take(self._is_wanted(new.rows))
        self._kept.append((new, self._score(new)))
        scores = np.concatenate([own for _, own in self._kept])
        if len(scores) <= self._most:
            return
        stays = np.zeros(len(scores), np.bool_)
        stays[_highest(scores, self._most)] = True
        for number, (found, own) in enumerate(self._kept):
            chosen, stays = np.split(stays, [len(own)])
            self._kept[number] = found.take(chosen), own[chosen]


def _most_promising_queries(graph: VisibleGraph, count: int, focus: Ints) -> Queries:
    """Return the queries with the most expected missing answers, each in its relation's narrow direction."""
    queries, priorities = np.empty((0, 2), np.int64), np.empty(0, np.float32)
    for relation in map(graph.narrow_direction, np.unique(graph.triples[:, 1]).tolist()):
        plausibility = graph.missing_answers.plausibility(relation)
        priority = graph.missing_answers.expected(relation, graph.answer_counts(relation), plausibility)
        starts = np.flatnonzero(priority >= LEAST_EXPECTED_MISSING)
        priority[focus] += graph.n_entities  # No other query can miss so many answers.
        queries = np.concatenate([queries, np.column_stack([starts, np.full_like(starts, relation)])])
        priorities = np.concatenate([priorities, priority[starts]])
        if len(queries) > 2 * count:
            kept = _highest(priorities, count)
            queries, priorities = queries[kept], priorities[kept]
    return queries[_highest(priorities, count)]


def _highest(values: Floats, count: int) -> Ints:
    """Return the positions of the highest values, in their own order."""
    return np.sort(np.argsort(-values, kind="stable")[:count])
