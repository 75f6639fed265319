"""Numbers that stand apart from an attribute's other values, or from the same entity's other numbers.

A large value is no error where the values thin out gradually, as the areas of countries do. So a value is doubted only
if an empty gap, much wider than the usual spread, parts it from the rest (after Dixon 1950).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kgmill.completion.suspects.conflicts import Conflict, Fact
from kgmill.graph.adjacency import Ints
from kgmill.graph.words import readable
from kgmill.io.sql import database

Numbers = NDArray[np.float64]

FEWEST_VALUES = 20
MOST_APART = 0.05
"""At most this share of the values, at either end, can stand apart. More of them are a second kind of value."""
USUAL = (0.1, 0.9)
"""The quantiles between which the usual values lie. The distance between them is the spread."""
LEAST_GAP = 1.5
"""The narrowest gap that counts, in spreads."""
LEAST_LOG_SPREAD = 0.02
"""On a scale of logarithms the spread is taken to be at least this, which is about 5%."""
POSITIVE = 0.9
"""Values are compared by their logarithms if this share of them is above 0."""
GAP_WEIGHT, SLIP_WEIGHT, MOST_WEIGHT = 1.5, 1.0, 4.0
"""The log-odds for each factor of e in the gap, for a power of ten that explains it, and for all together."""
SLIPS = (-9, -6, -3, -2, -1, 1, 2, 3, 6, 9)
PAIRED_ATTRIBUTES = 40
"""So many of the commonest attributes are compared with each other."""

NUMBERS = """
with numbers as (
    select entity, attribute, unit, name, value, try_cast(value as double) as number
    from attributes where datatype = 'quantity'
)
select attribute, min(name) as name, list(entity order by entity, value) as entities,
    list(value order by entity, value) as texts, list(number order by entity, value) as numbers,
    list(hash(entity) order by entity, value) as keys
from numbers where isfinite(number)
group by attribute, unit having count(*) >= ?
order by count(*) desc, attribute, unit
"""


@dataclass(frozen=True)
class Column:
    """The numbers of one attribute in one unit, sorted by entity."""

    attribute: str
    name: str
    entities: NDArray[np.object_]
    texts: NDArray[np.object_]
    numbers: Numbers
    keys: NDArray[np.uint64]
    """A hash of each value's entity."""

    def fact(self, row: int) -> Fact:
        """Return one value with its entity and attribute."""
        return self.entities[row], self.attribute, self.texts[row]

    @property
    def logs(self) -> Numbers:
        """Return the logarithms to base ten, with NaN for a value that has none."""
        return np.log10(np.where(self.numbers > 0, self.numbers, np.nan))

    @property
    def is_positive(self) -> bool:
        """Return whether the values are sizes, which differ by factors."""
        return bool(np.mean(self.numbers > 0) >= POSITIVE)


def odd_values(attributes: Path) -> dict[Fact, Conflict]:
    """Return the numbers that stand apart, each with its heaviest conflict."""
    with database(None, attributes=attributes) as connection:
        table = connection.execute(NUMBERS, [FEWEST_VALUES]).fetchnumpy()
    columns = [
        Column(attribute, f"'{name or readable(attribute)}'", *map(np.asarray, lists))
        for attribute, name, *lists in zip(*(values.tolist() for values in table.values()), strict=True)
    ]
    sizes = [column for column in columns if column.is_positive]
    found = [
        *(each for column in columns for each in _against_others(column)),
        *(each for column in sizes for each in _against_own_series(column)),
        *(each for column in sizes[:PAIRED_ATTRIBUTES] for each in _against_partner(column, sizes[:PAIRED_ATTRIBUTES])),
    ]
    return dict(sorted(found, key=lambda each: each[1].weight))


def _against_others(column: Column) -> Iterator[tuple[Fact, Conflict]]:
    """Yield the values that stand apart from all the attribute's others."""
    apart = _apart(column.logs, is_log=True) if column.is_positive else _apart(column.numbers, is_log=False)
    if not apart:
        return
    rest = np.delete(np.arange(len(column.numbers)), list(apart))
    least, most = (column.texts[rest[pick(column.numbers[rest])]] for pick in (np.argmin, np.argmax))
    for row, (gap, slip) in apart.items():
        against = f"the other {len(rest):,} values, which lie between {least} and {most}"
        yield column.fact(row), _conflict(column, row, gap, slip, against, [])


def _against_own_series(column: Column) -> Iterator[tuple[Fact, Conflict]]:
    """Yield the values that stand apart from the same entity's other values, such as those of other years."""
    logs, ratios = column.logs, np.full(len(column.numbers), np.nan)
    rows = np.flatnonzero(np.isfinite(logs))
    rows = rows[np.lexsort((logs[rows], column.keys[rows]))]
    _, firsts, series, sizes = np.unique(column.keys[rows], return_index=True, return_inverse=True, return_counts=True)
    middles = np.zeros(len(logs), np.int64)
    middles[rows] = rows[firsts + sizes // 2][series]
    compared = rows[(sizes[series] > 2) & (middles[rows] != rows)]
    ratios[compared] = logs[compared] - logs[middles[compared]]
    for row, (gap, slip) in _apart(ratios, is_log=True).items():
        against = f"the same entity's other values, such as {column.texts[middles[row]]}"
        yield column.fact(row), _conflict(column, row, gap, slip, against, [column.fact(middles[row])])


def _against_partner(column: Column, others: list[Column]) -> Iterator[tuple[Fact, Conflict]]:
    """Yield the values that are out of their usual proportion to the attribute that predicts them best."""
    best: tuple[Column, Ints, Ints] | None = None
    logs = column.logs
    narrowest = _spread(logs) / 2
    for other in others:
        _, own, theirs = np.intersect1d(column.keys, other.keys, return_indices=True)
        if other is not column and (spread := _spread(logs[own] - other.logs[theirs])) < narrowest:
            best, narrowest = (other, own, theirs), spread
    if not best:
        return
    other, own, theirs = best
    ratios = logs[own] - other.logs[theirs]
    usual = np.nanmedian(ratios)
    deviations = [abs(values - np.nanmedian(values)) for values in (logs[own], other.logs[theirs])]
    for pair, (gap, slip) in _apart(ratios, is_log=True).items():
        # Of the two values, the one that is less usual for its own attribute takes the blame.
        if deviations[0][pair] >= deviations[1][pair]:
            against = f"its {other.name} of {other.texts[theirs[pair]]}, of which it is usually {10**usual:.3g} times"
            yield column.fact(own[pair]), _conflict(column, own[pair], gap, slip, against, [other.fact(theirs[pair])])


def _spread(values: Numbers) -> float:
    """Return the distance between the usual values, or infinity if there are too few to tell."""
    known = values[np.isfinite(values)]
    return float(np.ptp(np.quantile(known, USUAL))) if len(known) >= FEWEST_VALUES else np.inf


def _apart(values: Numbers, is_log: bool) -> dict[int, tuple[float, int]]:
    """Return the rows beyond a wide gap, each with the gap in spreads and the power of ten that mends it, or 0."""
    spread = _spread(values)
    if not 0 < spread < np.inf:
        return {}
    spread = max(spread, LEAST_LOG_SPREAD) if is_log else spread
    rows = np.flatnonzero(np.isfinite(values))
    rows, middle = rows[np.argsort(values[rows], kind="stable")], np.median(values[rows])
    ends, apart = int(MOST_APART * len(rows)) + 1, {}
    for outwards in (rows[-ends:], rows[:ends][::-1]):
        gaps = np.maximum.accumulate(abs(np.diff(values[outwards]))) / spread
        for row, gap in zip(outwards[1:].tolist(), gaps.tolist(), strict=True):
            if gap >= LEAST_GAP:
                slip = min(SLIPS, key=lambda power: abs(values[row] + power - middle))
                # Where the usual values span a factor of ten, some power of ten fits any value.
                fits = is_log and abs(values[row] + slip - middle) <= spread < 1
                apart[row] = gap, slip if fits else 0
    return apart


def _conflict(column: Column, row: int, gap: float, slip: int, against: str, support: list[Fact]) -> Conflict:
    reason = f"The value {column.texts[row]} of {column.name} is far from {against}"
    weight = min(MOST_WEIGHT, GAP_WEIGHT * np.log(gap) + SLIP_WEIGHT * bool(slip))
    if not slip:
        return Conflict(weight, "outlier", reason, None, support)
    repair = f"{Decimal(str(column.numbers[row])).scaleb(slip).normalize():f}"
    reason += f". It would fit if it were {'multiplied' if slip > 0 else 'divided'} by {10 ** abs(slip):,}"
    return Conflict(weight, "unit_slip", reason, repair, support)
