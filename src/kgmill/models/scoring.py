"""The interface of every model that scores triples. Models work on a vocabulary's integers, and higher is likelier."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from kgmill.graph.queries import Integers, KnownAnswers, Queries, both_ways, starts_run
from kgmill.graph.vocabulary import Triples

Scores = NDArray[np.float32]
SCORES_AT_ONCE = 2**22
"""The size of a batch of scores, which is 16 MB."""
FEWEST_QUERIES_AT_ONCE = 32
"""A matrix product with fewer rows spends its time reading the entities' vectors."""
WIDE_ROW, STRIDE = 100_000, 32
"""The highest scores of a wider row are found with the help of one column in every STRIDE."""


class Scorer(ABC):
    """A model that scores answers. A subclass implements `score_answers`, and overrides what it can do faster."""

    n_entities: int
    n_relations: int

    @abstractmethod
    def score_answers(self, queries: Queries) -> Scores:
        """Return a new array with the score of every entity as each query's answer. Shape (n, n_entities)."""

    def score_batches(self, queries: Queries) -> Iterator[tuple[slice, Scores]]:
        """Yield some rows of `queries` at a time, with the scores of all their answers, in bounded memory."""
        for rows in batches(len(queries), max(FEWEST_QUERIES_AT_ONCE, SCORES_AT_ONCE // self.n_entities)):
            yield rows, self.score_answers(queries[rows])

    def score_distinct(self, queries: Queries) -> Iterator[tuple[Integers, Integers, Scores]]:
        """Score each distinct query once, in batches.

        Yield some row numbers of `queries`, the row of the scores that answers each of them, and the scores.
        """
        order = np.lexsort(queries.T)
        is_first = starts_run(queries[order])
        distinct_numbers = np.cumsum(is_first) - 1
        for batch, scores in self.score_batches(queries[order[is_first]]):
            asking = slice(*np.searchsorted(distinct_numbers, [batch.start, batch.stop]))
            yield order[asking], distinct_numbers[asking] - batch.start, scores

    def score_shortlists(self, queries: Queries, answers: Integers) -> Scores:
        """Return the scores of each query's own answers, as `score_answers` would give them. Shape (n, k)."""
        result = np.empty(answers.shape, np.float32)
        for query_rows, score_rows, scores in self.score_distinct(queries):
            result[query_rows] = scores[score_rows[:, None], answers[query_rows]]
        return result

    def score(self, triples: Triples) -> Scores:
        """Return the mean of each triple's scores as the answer to its tail query and to its head query."""
        rows = both_ways(triples, self.n_relations)
        scores: Scores = self.score_shortlists(rows[:, :2], rows[:, 2:]).reshape(2, -1).mean(axis=0)
        return scores

    def top_answers(self, queries: Queries, k: int, known: KnownAnswers) -> tuple[Integers, Scores]:
        """Return each query's k best answers that are not known, best first, and their scores.

        Both have shape (n, min(k, n_entities)). Where a query runs out of answers, the score is −inf.
        """
        k = min(k, self.n_entities)
        answers, best = np.empty((len(queries), k), np.int64), np.empty((len(queries), k), np.float32)
        for query_rows, score_rows, scores in self.score_distinct(queries):
            distinct = queries[query_rows[np.diff(score_rows, prepend=-1) > 0]]
            scores[known.of(distinct)] = -np.inf
            columns, values = top_columns(scores, k)
            answers[query_rows], best[query_rows] = columns[score_rows], values[score_rows]
        return answers, best


class Reranker(Scorer):
    """Ranks with a model that is too slow to score every answer, such as PKGC.

    `rescore(queries, answers)` orders the k best unknown answers of `recall`. All other answers follow those, in
    the order that `recall` gives them. The scores are good for ranking only.
    """

    def __init__(
        self, recall: Scorer, rescore: Callable[[Queries, Integers], Scores], k: int, known: KnownAnswers
    ) -> None:
        self.n_entities, self.n_relations = recall.n_entities, recall.n_relations
        self._recall, self._rescore, self._k, self._known = recall, rescore, min(k, recall.n_entities), known

    def score_answers(self, queries: Queries) -> Scores:
        scores = self._recall.score_answers(queries)
        unknown = scores.copy()
        unknown[self._known.of(queries)] = -np.inf
        answers, recalled = top_columns(unknown, self._k)
        rescored = np.where(recalled > -np.inf, self._rescore(queries, answers), -np.inf)
        # Each shortlisted answer gets a multiple of its row's highest score, by how many others it beats.
        highest = np.maximum(scores.max(axis=1), 1)
        beaten = (rescored[:, :, None] > rescored[:, None, :]).sum(axis=2)
        rows, columns = np.nonzero(rescored > -np.inf)
        scores[rows, answers[rows, columns]] = highest[rows] * (2 + beaten[rows, columns])
        return scores


def top_columns(scores: Scores, k: int) -> tuple[Integers, Scores]:
    """Return each row's k highest columns, highest first, and their scores."""
    if scores.shape[1] > max(WIDE_ROW, STRIDE**2 * k):
        columns = np.array([_top_of_wide_row(row, k) for row in scores], np.int64).reshape(-1, k)
    else:
        columns = np.argpartition(scores, -k, axis=1)[:, -k:]
    columns = np.sort(columns, axis=1)
    order = np.argsort(-np.take_along_axis(scores, columns, axis=1), axis=1, kind="stable")
    columns = np.take_along_axis(columns, order, axis=1)
    return columns, np.take_along_axis(scores, columns, axis=1)


def _top_of_wide_row(row: Scores, k: int) -> Integers:
    """The k-th highest of a few columns is a floor that leaves few others to be ordered."""
    floor = np.partition(row[::STRIDE], -k)[-k]
    high = np.flatnonzero(~(row < floor))
    return high[np.argpartition(row[high], -k)[-k:]]


def batches(count: int, size: int) -> list[slice]:
    """Return slices of at most `size` that together cover range(count)."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
