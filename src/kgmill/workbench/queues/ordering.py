"""The order of a queue, which follows the verdicts without making anyone wait for it."""

import threading
import time
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kgmill.labels.store import Answer, Triple
from kgmill.learning.candidates import capped_chances, hits
from kgmill.learning.queue import Queue
from kgmill.learning.suspects import review_order
from kgmill.serving.graph_view import Ints
from kgmill.workbench.queues.table import QueueTable

PATIENCE_OF_A_PAGE, PATIENCE_OF_A_VERDICT = 0.1, 0.03
"""The seconds that a reply waits for the order to follow the newest verdicts. If it is late, the next reply has it."""
PACKED_SCORE = 2**30
"""Scores are sorted as integers of this range."""


@dataclass(frozen=True)
class Ranking:
    """A queue's rows in the order to review them, and each row's score."""

    order: Ints
    scores: NDArray[np.float64]
    score_title: str | None
    exploring: frozenset[int] = frozenset()
    """The rows that stand high because they test a whole group."""

    @cached_property
    def by_score(self) -> Ints:
        """Return the rows that have a score with the highest first, and then the others."""
        size, known = len(self.scores), np.isfinite(self.scores)
        low, high = self.scores.min(where=known, initial=0), self.scores.max(where=known, initial=1)
        steps = np.where(known, (high - self.scores) / (high - low) * PACKED_SCORE, PACKED_SCORE + 1)
        return np.sort(steps.astype(np.int64) * size + np.arange(size)) % max(size, 1)


class LiveOrder:
    """Learns from the verdicts in a thread of its own. `ranking` is the latest that it has finished."""

    def __init__(self, table: QueueTable, learner: Queue | None) -> None:
        self._table, self._learner = table, learner
        title = table.kind.scores.get(table.score_column or "")
        self.ranking = Ranking(np.arange(len(table)), table.scores, title)
        self._waiting: dict[Triple, Answer] | None = None
        self._idle, self._lock = threading.Event(), threading.Lock()
        self._idle.set()
        self._seconds_to_learn = 0.0
        if learner:
            _ = learner.design, learner.positions  # They are built once, and are no part of the time to learn.
            rows, numbers = table.find(learner.triples)
            self._row_of = np.full(len(learner), -1)
            self._row_of[numbers] = rows

    def follow(self, answers: dict[Triple, Answer]) -> None:
        """Start to reorder by these answers. If newer ones arrive before it gets to them, it skips to those."""
        if not self._learner:
            return
        with self._lock:
            self._waiting = dict(answers)
            if self._idle.is_set():
                self._idle.clear()
                threading.Thread(target=self._work, args=[self._learner], daemon=True).start()

    def latest(self, patience: float | None) -> Ranking:
        """Return the ranking, with the newest verdicts in it if that takes under `patience` seconds."""
        if patience is None or self._seconds_to_learn < patience:
            self._idle.wait(patience)
        return self.ranking

    def _work(self, learner: Queue) -> None:
        try:
            while True:
                if self._seconds_to_learn >= PATIENCE_OF_A_VERDICT:
                    time.sleep(PATIENCE_OF_A_VERDICT)  # The reply will not wait for this, so it gets to go first.
                with self._lock:
                    answers, self._waiting = self._waiting, None
                    if answers is None:
                        self._idle.set()
                        return
                started = time.thread_time()
                self.ranking = self._rank(learner, answers)
                self._seconds_to_learn = time.thread_time() - started
        except BaseException:
            self._idle.set()
            raise

    def _rank(self, learner: Queue, answers: dict[Triple, Answer]) -> Ranking:
        """Put the learner's rows first, in its order, and the table's other rows after them."""
        exploring: frozenset[int] = frozenset()
        if self._table.kind.name == "suspects":
            order, chances, explored = review_order(learner, answers)
            exploring = frozenset(self._row_of[explored].tolist())
        else:
            chances = capped_chances(learner.learn(hits(answers)))
            order = np.argsort(-chances, kind="stable")
        first = self._row_of[order]
        first = first[first >= 0]
        is_later = np.ones(len(self._table), np.bool_)
        is_later[first] = False
        scores, shared = self._table.scores.copy(), self._row_of >= 0
        scores[self._row_of[shared]] = chances[shared]
        order = np.concatenate([first, np.flatnonzero(is_later)])
        return Ranking(order, scores, self._table.kind.scores["chance"], exploring)
