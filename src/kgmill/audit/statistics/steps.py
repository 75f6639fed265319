"""Choosing which prefix of a frozen ranking to sample next, so that each label releases as many facts as it can.

The estimated chances decide only what is tried. What passes rests on the labels alone (see `certificates`).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kgmill.audit.statistics import Reach, Step
from kgmill.audit.statistics.certificates import LabelsOf, Mask, Rows, Sample
from kgmill.audit.statistics.intervals import Floats

LEAST_CHANCE = 0.75
"""A row that is less likely to be true is never certified as part of a group."""
BETS = {"candidates": (0.4, 0.55), "implied": (0.2, 0.3, 0.5)}
"""Candidates are certified down to about half of the allowed error rate. Implied facts have far fewer errors."""
WORTH = 1.0
"""A round stops once no prefix should add this many facts for each label, as checking one by one nearly does."""
STEP = 10
"""The prefix is chosen again after this many labels."""
SHEET, SPARE = 70, 1.2
"""A sheet holds about this many of a sample's rows at most, and this multiple of those that should be needed."""
ON_SHEET_COST = 0.2
"""A row that has been on a sheet costs this share of a label. So the sample uses a sheet up before it asks for more."""
ALL_CLOCKS = 40.0
"""No clock is later."""
FIRST_PREFIX, GROWTH = 20, 1.05
EXPOSURES, LARGEST_EXPOSURE = 64, 5.0
"""The evidence is forecast at this many exposures, up to one that draws nearly every row."""
TRUST_IN_CHANCES = 4.0
"""The chances weigh as much as this many errors, when the sample corrects their level."""
TRUST_IN_GROUP = 5.0
"""The chances weigh as much as this many labels, when the sample doubts one relation or rule."""


@dataclass(frozen=True)
class Forecast:
    """For each prefix that could be tried: the labels that it should take to pass, and the facts that it would add."""

    prefixes: Rows
    without: tuple[int, ...]
    labels: Floats
    new_labels: Floats
    """Those of the labels that no sheet has held."""
    facts: Floats

    def best(self, budget: float, worth: float) -> int | None:
        """Return the position of the affordable prefix with the most facts for each label, if `worth` or more."""
        costs = self.new_labels + ON_SHEET_COST * (self.labels - self.new_labels)
        rates = np.where(self.labels <= budget, self.facts / (costs + 1), 0)
        return int(rates.argmax()) if len(rates) and rates.max() >= worth else None

    def longest(self, budget: float) -> int | None:
        """Return the position of the prefix that adds the most facts within a budget, if any does."""
        facts = np.where(self.labels <= budget, self.facts, 0)
        return int(facts.argmax()) if facts.any() else None

    def step(self, position: int, draws: int) -> Step:
        """Return a step that samples one of the prefixes."""
        return Step(int(self.prefixes[position]), self.without, draws)


class Planner:
    """Steers a sample by the chances that its ranking had when it was frozen."""

    def __init__(self, sample: Sample, chances: Floats, worth: float = WORTH, reaches: Sequence[Reach] = ()) -> None:
        self.sample, self.worth, self._reaches = sample, worth, reaches
        self._on_sheets = np.zeros(len(chances))
        for prefix, exposure in reaches:
            self._on_sheets[:prefix] = self._on_sheets[:prefix].clip(exposure)
        self._errors = 1 - chances
        if sample.rule.least:  # Each group is then one stretch of the ranking, which is tried whole.
            ends = np.flatnonzero(np.diff(sample.groups, append=-1)) + 1
        else:
            count = math.ceil(math.log(max(1, len(chances) / FIRST_PREFIX), GROWTH))
            ends = np.unique(np.append(FIRST_PREFIX * GROWTH ** np.arange(count), len(chances)).astype(np.int64))
        self._ends = ends[ends > 0]
        self._starts = self._ends - np.diff(self._ends, prepend=0)

    def run(self, labels_of: LabelsOf, budget: int, recorded: Sequence[Step] = ()) -> Step | None:
        """Replay the recorded steps, and take more while they pay. Return the one that awaits a label, if any."""
        sample = self.sample
        for step in recorded:
            if not sample.take(step, labels_of):
                return step
        while (left := budget - len(sample.rows)) > 0:
            forecast = self.forecast()
            if (best := forecast.best(left, self.worth)) is None:
                break
            step = forecast.step(best, min(STEP, left))
            if not sample.take(step, labels_of, self._is_beyond_doubt):
                return step
            if not (sample.steps[-1].draws or sample.steps[-1].passed):
                break
        return None

    def next_reach(self, awaited: Step, budget: int) -> Reach | None:
        """Return what the next sheet should hold, or None while the awaited step can go on within the earlier ones."""
        sample, (upcoming, owed) = self.sample, self.sample.upcoming(awaited)
        if len(upcoming) <= owed or sample.clocks[upcoming[owed]] <= self._on_sheets[upcoming[owed]]:
            return None
        forecast, size = self.forecast(), min(SHEET, budget - len(sample.rows))
        facts = np.where(forecast.new_labels <= size, forecast.facts, 0)
        if facts.any() and forecast.prefixes[longest := int(facts.argmax())] >= awaited.prefix:
            awaited, size = forecast.step(longest, 0), min(size, round(SPARE * forecast.new_labels[longest]) + STEP)
        # The exposure comes from the expected number of rows, since a plan must not look at the clocks.
        rows = sample.frame(awaited) & sample.is_open
        covered, which = np.unique(np.maximum(sample.exposure, self._on_sheets)[rows], return_inverse=True)
        beyond = np.bincount(which, np.exp(sample.exposure[rows])) * np.exp(-covered)
        levels = np.geomspace(1 / len(rows), ALL_CLOCKS, 10 * EXPOSURES)
        counts = -np.expm1(-(levels[:, None] - covered).clip(0)) @ beyond
        return Reach(awaited.prefix, float(f"{levels[min(int(np.searchsorted(counts, size)), len(levels) - 1)]:.4g}"))

    def wanted(self, awaited: Step, forecast: Forecast, budget: int) -> tuple[Rows, Rows]:
        """Return the rows that the awaited step's prefix should need, and the others of the latest sheet."""
        count = math.ceil(forecast.labels[forecast.prefixes == awaited.prefix].max(initial=1))
        upcoming, owed = self.sample.upcoming(awaited)
        needed, is_on_sheet = upcoming[: min(max(count, owed), budget)], self.sample.clocks <= self._on_sheets
        # An error can put a group's further labels first, while the unfinished step still awaits its own next row.
        gap = np.setdiff1d(np.array(self.sample.gap, np.int64), needed[:owed]) if owed else needed[:0]
        needed, owed = np.concatenate([gap, needed[~np.isin(needed, gap)]]), owed + len(gap)
        if not self._reaches or not (owed or is_on_sheet[needed[0]]):
            return needed, needed[:0]
        needed = needed[is_on_sheet[needed] | (np.arange(len(needed)) < owed)]
        others = self.sample.upcoming(awaited._replace(prefix=self._reaches[-1].prefix))
        is_spare = is_on_sheet[others[0]] | (np.arange(len(others[0])) < others[1])
        return needed, others[0][is_spare & ~np.isin(others[0], needed)]

    def forecast(self) -> Forecast:
        """Return what each prefix is expected to cost and to add, given the labels so far."""
        sample, rule = self.sample, self.sample.rule
        if not len(self._ends):
            return Forecast(self._ends, (), np.empty(0), np.empty(0), np.empty(0))
        doubted = self._doubted_groups()
        kept = ~doubted[sample.groups]
        is_open, certified = kept & sample.is_open, sample.frame(sample.certificate and sample.certificate.step)
        expected, found = TRUST_IN_CHANCES + self._errors[sample.rows].sum(), TRUST_IN_CHANCES + len(sample.errors)
        errors = self._errors * found / expected
        is_error = np.zeros(len(kept), np.bool_)
        is_error[sample.errors] = True

        # Shapes: (bands,) for the stretches between the prefixes' ends, and (exposures, bands) for what may come.
        undrawn, size = self._by_band(is_open), self._by_band(kept & ~is_error).cumsum()
        hidden = self._by_band(errors * is_open)
        reached = np.minimum.reduceat(np.where(is_open, sample.exposure, LARGEST_EXPOSURE), self._starts)
        levels = np.geomspace(1 / len(kept), LARGEST_EXPOSURE, EXPOSURES)
        levels = np.union1d(levels, reached)[:, None]
        shares = -np.expm1(-(levels - reached).clip(0))
        if rule.least:
            shares = np.maximum(shares, sample.owed()[sample.groups[self._starts]] / undrawn.clip(1)).clip(0, 1)
        labels, more_errors = (shares * undrawn).cumsum(axis=1), (shares * hidden).cumsum(axis=1)
        fatal = np.maximum(1, (1 - rule.threshold) * (size - more_errors))
        exposure = sample.clocks[sample.errors].sum() + (fatal + more_errors / 2) * levels
        surplus = rule.log_e_value(len(sample.errors) + more_errors, exposure) + math.log(rule.risk)
        cost = np.minimum(_at_first_zero(surplus, labels), undrawn.cumsum())
        on_sheets = -np.expm1(-(np.minimum.reduceat(self._on_sheets, self._starts) - reached).clip(0))
        beyond = ((shares - on_sheets).clip(0) * undrawn).cumsum(axis=1)
        new = np.minimum(_at_first_zero(surplus, beyond), ((1 - on_sheets) * undrawn).cumsum())

        facts = self._by_band((1 - errors).clip(0) * (is_open & ~certified)).cumsum()
        facts += np.count_nonzero(certified & ~kept & sample.is_open)  # Taking a doubted group out is a gain too.
        error_rates = self._by_band(errors * kept) / self._by_band(kept).clip(1)
        is_likely = np.maximum.accumulate(error_rates) <= 1 - LEAST_CHANCE
        is_longer = self._ends >= (sample.certificate.step.prefix if sample.certificate else 0)
        allowed = is_likely & is_longer & (size > 0)
        without = tuple(np.flatnonzero(doubted).tolist())
        return Forecast(self._ends[allowed], without, cost[allowed], new[allowed], facts[allowed])

    def _by_band(self, values: Floats | Mask) -> Floats:
        return np.asarray(np.add.reduceat(values, self._starts, dtype=np.float64))

    def _doubted_groups(self) -> Mask:
        """Return the groups whose own labels make their rows likelier to be false than any row may be."""
        sample, count = self.sample, len(self.sample.group_sizes)
        groups = sample.groups[sample.rows]
        drawn = np.bincount(groups, minlength=count)
        expected = np.bincount(groups, self._errors[sample.rows], count) / drawn.clip(1)
        found = np.bincount(sample.groups[sample.errors], minlength=count)
        is_doubted = (found + TRUST_IN_GROUP * expected) / (drawn + TRUST_IN_GROUP) > 1 - LEAST_CHANCE
        return np.asarray(is_doubted & (found > 1))

    def _is_beyond_doubt(self, frame: Mask) -> bool:
        is_in_doubt = self._doubted_groups() | (self.sample.owed() > 0)
        return not is_in_doubt[self.sample.groups[frame & self.sample.is_open]].any()


def _at_first_zero(surplus: Floats, labels: Floats) -> Floats:
    """Return, for each column, the labels at which the surplus of evidence first reaches 0, or infinity."""
    columns, after = np.arange(surplus.shape[1]), (surplus >= 0).argmax(axis=0)
    before = (after - 1).clip(0)
    low, high = surplus[before, columns], surplus[after, columns]
    share = np.divide(high, high - low, out=np.zeros(len(columns)), where=high > low)
    between = labels[after, columns] - share * (labels[after, columns] - labels[before, columns])
    return np.where(high >= 0, between, np.inf)
