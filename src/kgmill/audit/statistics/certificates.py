"""A bound on the errors that a growing sample has not found, which holds for every part of a ranking at once.

Each row has a clock, an exponential random number that comes from the salt. Sampling a frame draws its rows in the
order of their clocks, and a row's exposure is the latest clock that a frame with the row in it has reached. For a bet
k, multiply k for each error found and exp((1 - k) * exposure) for each wrong row, found or not. That product is the
exponential martingale of a counting process (Andersen et al. 1993, section II.7). So by Ville's inequality its mean
over the bets ever reaches 1 / risk with probability at most `risk`, however the frames are chosen along the way.

A frame passes when the product would be that large if the frame, without the errors found, were at or below the
threshold. Every false pass of a round is therefore the same rare event.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kgmill.audit.statistics import Step
from kgmill.audit.statistics.gate import CORRECT, UNLABELLED, Labels, errors_at_threshold
from kgmill.audit.statistics.intervals import Floats

Rows = NDArray[np.int64]
Mask = NDArray[np.bool_]
LabelsOf = Callable[[Rows], Labels]

LARGEST_LOG = 700.0
"""An e-value is cut off here, where a float can still hold it."""


@dataclass(frozen=True)
class RoundRule:
    """What a round tests, and at what risk of a false pass."""

    threshold: float
    risk: float
    bets: tuple[float, ...]
    """What an error multiplies each martingale by. A bet k suits a frame with k times the allowed error rate."""
    least: int = 0
    """A frame passes only once each group in it has this many labels, and as many more for each error among them."""

    def log_e_value(self, errors: float | Floats, exposure: float | Floats) -> Floats:
        """Return the log of the e-value, given the errors found and the total exposure of all the wrong rows."""
        logs = [errors * math.log(bet) + (1 - bet) * exposure for bet in self.bets]
        return np.asarray(np.logaddexp.reduce(np.array(logs)) - math.log(len(logs)))


class Certificate(NamedTuple):
    """A frame that passed."""

    step: Step
    labels: int
    """How many labels the sample had at that moment."""
    most_errors: int
    """The most errors that the frame can hold, with those that had been found."""


class Sample:
    """The draws from one frozen ranking, and the evidence that their labels give."""

    def __init__(self, clocks: Floats, groups: Rows, rule: RoundRule) -> None:
        self.clocks, self.groups, self.rule = clocks, groups, rule
        self.rows: list[int] = []
        self.labels: list[int] = []
        self.e_values: list[float] = []
        """After each draw, the e-value against "the frame that was being sampled is at or below the threshold"."""
        self.errors: list[int] = []
        """The rows that were drawn and not found correct."""
        self.steps: list[Step] = []
        """The finished steps."""
        self.certificate: Certificate | None = None
        self.gap: list[int] = []
        """The row whose label an unfinished step awaits, if there is one."""
        self.exposure = np.zeros(len(clocks))
        self.is_open = np.ones(len(clocks), np.bool_)
        """Whether each row is still undrawn."""
        self.group_sizes = np.bincount(groups)
        self._by_clock = np.argsort(clocks, kind="stable")

    def frame(self, step: Step | None) -> Mask:
        """Return the rows that a step samples."""
        frame = np.zeros(len(self.clocks), np.bool_)
        if step:
            frame[: step.prefix] = ~np.isin(self.groups[: step.prefix], step.without) if step.without else True
        return frame

    def upcoming(self, step: Step) -> tuple[Rows, int]:
        """Return a frame's undrawn rows in their order, and how many come first to give each group its labels."""
        rows = self._by_clock[(self.frame(step) & self.is_open)[self._by_clock]]
        if not self.rule.least:
            return rows, 0
        is_owed, groups = np.zeros(len(rows), np.bool_), self.groups[rows]
        owed = self.owed()
        for group in np.intersect1d(np.flatnonzero(owed), groups):
            is_owed[np.flatnonzero(groups == group)[: owed[group]]] = True
        return np.concatenate([rows[is_owed], rows[~is_owed]]), int(is_owed.sum())

    def owed(self) -> Rows:
        """Return how many more labels each group needs before a frame with it can pass."""
        drawn = np.bincount(self.groups[self.rows], minlength=len(self.group_sizes))
        found = np.bincount(self.groups[self.errors], minlength=len(self.group_sizes))
        return np.asarray((np.minimum(self.rule.least * (1 + found), self.group_sizes) - drawn).clip(0))

    def take(self, step: Step, labels_of: LabelsOf, may_pass: Callable[[Mask], bool] | None = None) -> bool:
        """Draw a step's rows, and return whether it finished, which it cannot do while one of them has no label.

        With `may_pass` the step is a new one: it ends as soon as its frame passes, and that function can veto a pass.
        Otherwise it is replayed as it was recorded.
        """
        frame, (upcoming, owed) = self.frame(step), self.upcoming(step)
        rows = upcoming[: step.draws]
        labels = labels_of(rows).tolist()
        size, found = int(frame.sum()), int(frame[self.errors].sum())
        level = float(self.exposure[upcoming].min(initial=np.inf))
        drawn, finished, pooled = 0, True, 0.0
        while True:
            # With this many errors left, the frame is at or below the threshold once those found are taken out.
            fatal = max(1, math.ceil(errors_at_threshold(size - found, self.rule.threshold)))
            exposure = float(self.clocks[self.errors].sum()) + fatal * level
            is_counted = len(upcoming) - drawn < fatal
            log_e_value = min(float(self.rule.log_e_value(len(self.errors), exposure)), LARGEST_LOG)
            if drawn:
                self.e_values.append(math.exp(log_e_value))
            passes = drawn >= owed and (is_counted or log_e_value >= -math.log(self.rule.risk))
            if drawn == len(rows) or (passes and may_pass):
                break
            row, label = int(rows[drawn]), labels[drawn]
            if label == UNLABELLED:
                finished, self.gap = False, [row]
                break
            self._note(row, label)
            found += label != CORRECT
            drawn += 1
            if drawn <= owed:
                self._expose(frame & (self.groups == self.groups[row]), self.clocks[row])
                level = float(self.exposure[upcoming[drawn:]].min(initial=np.inf))
            else:
                pooled = float(self.clocks[row])
                level = max(level, pooled)
        self._expose(frame, pooled)
        if finished:
            passes = passes and (may_pass(frame) if may_pass else step.passed)
            self.steps.append(step._replace(draws=drawn, passed=passes))
            if passes:
                unfound = min(fatal - 1, len(upcoming) - drawn)
                self.certificate = Certificate(self.steps[-1], len(self.rows), found + unfound)
        return finished

    def _note(self, row: int, label: int) -> None:
        self.rows.append(row)
        self.labels.append(label)
        self.is_open[row] = False
        if label != CORRECT:
            self.errors.append(row)

    def _expose(self, rows: Mask, clock: float) -> None:
        np.maximum(self.exposure, clock, out=self.exposure, where=rows)
