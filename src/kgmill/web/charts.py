"""The geometry of the charts of the report and the workbench. The macros of `charts.html` draw them as SVG."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from kgmill.audit.outcome import Gate
from kgmill.release.history import ReleaseRecord

WIDTH, HEIGHT = 400, 220
LEFT, RIGHT, TOP, BOTTOM = 62, 20, 14, 38
"""The margins around a chart's plotting area, in pixels."""
MOST_TICK_STEPS = 6
SHORTEST_AXIS = 10
LOWEST_LOG_EVIDENCE = -2
"""Evidence below a hundredth is drawn at a hundredth, since it decides nothing."""
HEADROOM = 0.2
"""The least space above the level that decides, in powers of ten."""
ROOM_BELOW_THRESHOLD = 0.1
ROUNDING_ERROR = 1e-9

Point = tuple[float, float]
Tick = tuple[float, str]


@dataclass(frozen=True)
class Series:
    """One line or set of marks. Its shape tells it from the others, and its colour only helps."""

    name: str
    shape: Literal["line", "dashes", "dots", "rings", "crosses", "ranges", "open-ranges"]
    """A range joins each two points in turn."""
    colour: str
    """A CSS class."""
    points: Sequence[Point]


@dataclass(frozen=True)
class Chart:
    """A chart. The functions of this module return it with every position in pixels."""

    x_title: str
    y_title: str
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    series: list[Series]
    limit: Tick | None = None
    """The height of a dotted line, and what it means."""
    box: tuple[int, int, int, int] = (LEFT, TOP, WIDTH - RIGHT, HEIGHT - BOTTOM)
    size: tuple[int, int] = (WIDTH, HEIGHT)


def evidence_chart(gate: Gate) -> Chart:
    """Return a chart of a gate's e-values for a pass and for a failure after each label, on a log scale."""
    goal = math.log10(1 / gate.risk)
    low, high = LOWEST_LOG_EVIDENCE, math.ceil(goal + HEADROOM)

    def path(values: Sequence[float]) -> list[Point]:
        clipped = [min(max(value, 10**low), 10**high) for value in [1.0, *values]]
        return [(labels, math.log10(value)) for labels, value in enumerate(clipped)]

    for_pass = path(gate.evidence.for_pass)
    errors = [point for point, correct in zip(for_pass[1:], gate.evidence.correct, strict=True) if not correct]
    series = [
        Series("for a pass", "line", "good", for_pass),
        Series("for a failure", "dashes", "bad", path(gate.evidence.for_fail) if gate.evidence.for_fail else []),
        Series("a wrong triple", "crosses", "ink", errors),
    ]
    x_ticks = _count_ticks(gate.labels_used)
    y_ticks: list[Tick] = [(power, f"{10**power:g}") for power in range(low, high + 1)]
    return _in_pixels(Chart("Labels", "Evidence (e-value)", x_ticks, y_ticks, series, (goal, "enough to decide")))


def precision_chart(curve: Sequence[Point], threshold: float) -> Chart:
    """Return a chart of precision against the number of best proposals taken."""
    x_ticks = _count_ticks(max(taken for taken, _ in curve))
    y_ticks = _share_ticks(min(threshold - ROOM_BELOW_THRESHOLD, *(precision for _, precision in curve)))
    series = [Series("share that are held-out triples", "line", "accent", curve)]
    return _in_pixels(Chart("Best proposals taken", "Precision", x_ticks, y_ticks, series, (threshold, "threshold")))


def accuracy_chart(releases: Sequence[ReleaseRecord]) -> Chart:
    """Return a chart of each release's interval for the source's accuracy, or of what its gate showed without one."""
    estimated = [(release.number, release.interval) for release in releases if release.interval]
    intervals = [(number, interval[end]) for number, interval in estimated for end in ("lower", "upper")]
    passes = [(each.number, end) for each in releases if not each.interval for end in (each.threshold, 1.0)]
    threshold = releases[-1].threshold
    lowest = min(threshold - ROOM_BELOW_THRESHOLD, *(accuracy for _, accuracy in [*intervals, *passes]))
    series = [
        Series("confidence interval", "ranges", "accent", intervals),
        Series("passed, so above its threshold", "open-ranges", "accent", passes),
    ]
    axes = _release_ticks(releases), _share_ticks(lowest)
    return _in_pixels(Chart("Release", "Accuracy of the source", *axes, series, (threshold, "threshold")))


def size_chart(releases: Sequence[ReleaseRecord]) -> Chart:
    """Return a chart of the triples in each release, with and without the additions."""
    totals = [(release.number, sum(release.triples.values())) for release in releases]
    series = [
        Series("with the additions", "rings", "accent", totals),
        Series("from the source", "dots", "ink", [(each.number, each.from_source) for each in releases]),
    ]
    y_ticks = _count_ticks(max(total for _, total in totals))
    return _in_pixels(Chart("Release", "Triples", _release_ticks(releases), y_ticks, series))


def _count_ticks(most: float) -> list[Tick]:
    def short(count: float) -> str:
        return f"{count / 1e6:g}M" if count >= 1e6 else f"{count / 1e3:g}k" if count >= 1e4 else f"{count:,.0f}"

    return _ticks(0, max(SHORTEST_AXIS, most), short)


def _share_ticks(lowest: float) -> list[Tick]:
    return _ticks(max(0, lowest), 1, "{:.0%}".format)


def _release_ticks(releases: Sequence[ReleaseRecord]) -> list[Tick]:
    """Return ticks at some of the releases' numbers, and one without a label half a release beyond each end."""
    first, last = releases[0].number, releases[-1].number
    numbers = range(last, first - 1, -math.ceil((last - first + 1) / MOST_TICK_STEPS))[::-1]
    return [(first - 0.5, ""), *((number, f"{number:04}") for number in numbers), (last + 0.5, "")]


def _ticks(low: float, high: float, label: Callable[[float], str]) -> list[Tick]:
    """Return a few round values that cover the range, each with its label."""
    power = 10 ** math.floor(math.log10((high - low) / (MOST_TICK_STEPS - 1)))
    step = next(power * factor for factor in (1, 2, 5, 10) if (high - low) / (power * factor) <= MOST_TICK_STEPS)
    steps = range(math.floor(low / step + ROUNDING_ERROR), math.ceil(high / step - ROUNDING_ERROR) + 1)
    return [(number * step, label(number * step)) for number in steps]


def _in_pixels(chart: Chart) -> Chart:
    """Return the chart with its values turned into pixels, and without its empty series."""

    def scale(ticks: list[Tick], start: float, end: float) -> Callable[[float], float]:
        low, high = ticks[0][0], ticks[-1][0]
        return lambda value: round(start + (value - low) / (high - low) * (end - start), 1)

    x, y = scale(chart.x_ticks, LEFT, WIDTH - RIGHT), scale(chart.y_ticks, HEIGHT - BOTTOM, TOP)
    return replace(
        chart,
        x_ticks=[(x(value), text) for value, text in chart.x_ticks],
        y_ticks=[(y(value), text) for value, text in chart.y_ticks],
        series=[replace(each, points=[(x(a), y(b)) for a, b in each.points]) for each in chart.series if each.points],
        limit=chart.limit and (y(chart.limit[0]), chart.limit[1]),
    )
