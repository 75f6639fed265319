"""The geometry of the report's line charts. The template draws them as SVG."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kgmill.audit.outcome import Gate

WIDTH, HEIGHT = 460, 220
LEFT, RIGHT, TOP, BOTTOM = 48, 16, 14, 38
"""The margins around a chart's plotting area, in pixels."""
MOST_TICK_STEPS = 6
SHORTEST_X_AXIS = 10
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
    """One line or set of dots."""

    style: str
    """The CSS class that colours it."""
    points: Sequence[Point]
    dots: bool = False
    """Whether to mark the points in place of joining them."""


@dataclass(frozen=True)
class Chart:
    """A chart with every position in pixels."""

    x_title: str
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    series: list[Series]
    limit: Tick
    """The height of a dashed line, and what it means."""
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
    against = [Series("bad", path(gate.evidence.for_fail))] if gate.evidence.for_fail else []
    return _chart(
        "labels",
        _ticks(0, max(SHORTEST_X_AXIS, gate.labels_used), "{:,.0f}".format),
        [(power, f"{10**power:g}") for power in range(low, high + 1)],
        [*against, Series("good", for_pass), Series("ink", errors, dots=True)],
        (goal, "enough to decide"),
    )


def precision_chart(curve: Sequence[Point], threshold: float) -> Chart:
    """Return a chart of precision against the number of best proposals taken."""
    lowest = min(threshold - ROOM_BELOW_THRESHOLD, *(precision for _, precision in curve))
    return _chart(
        "best proposals taken",
        _ticks(0, max(SHORTEST_X_AXIS, *(taken for taken, _ in curve)), "{:,.0f}".format),
        _ticks(max(0, lowest), 1, "{:.0%}".format),
        [Series("accent", curve)],
        (threshold, "threshold"),
    )


def _ticks(low: float, high: float, label: Callable[[float], str]) -> list[Tick]:
    """Return a few round values that cover the range, each with its label."""
    power = 10 ** math.floor(math.log10((high - low) / (MOST_TICK_STEPS - 1)))
    step = next(power * factor for factor in (1, 2, 5, 10) if (high - low) / (power * factor) <= MOST_TICK_STEPS)
    steps = range(math.floor(low / step + ROUNDING_ERROR), math.ceil(high / step - ROUNDING_ERROR) + 1)
    return [(number * step, label(number * step)) for number in steps]


def _chart(x_title: str, x_ticks: list[Tick], y_ticks: list[Tick], series: list[Series], limit: Tick) -> Chart:
    """Return a chart whose values have been turned into pixels."""

    def scale(ticks: list[Tick], start: float, end: float) -> Callable[[float], float]:
        low, high = ticks[0][0], ticks[-1][0]
        return lambda value: round(start + (value - low) / (high - low) * (end - start), 1)

    x, y = scale(x_ticks, LEFT, WIDTH - RIGHT), scale(y_ticks, HEIGHT - BOTTOM, TOP)
    return Chart(
        x_title,
        [(x(value), text) for value, text in x_ticks],
        [(y(value), text) for value, text in y_ticks],
        [Series(line.style, [(x(a), y(b)) for a, b in line.points], line.dots) for line in series],
        (y(limit[0]), limit[1]),
    )
