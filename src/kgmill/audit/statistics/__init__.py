"""The statistics of the audit, as pure functions of arrays."""

from typing import Literal, NamedTuple

Verdict = Literal["pass", "fail", "inconclusive", "needs_labels"]
WORST_FIRST: list[Verdict] = ["fail", "inconclusive", "needs_labels", "pass"]


class Step(NamedTuple):
    """Some draws from one frame of a frozen ranking: a prefix, without the groups that its sample has cast doubt on."""

    prefix: int
    without: tuple[int, ...]
    draws: int
    passed: bool = False


class Reach(NamedTuple):
    """The part of a frozen ranking that a sheet holds: a prefix's rows whose clocks are at most `exposure`."""

    prefix: int
    exposure: float
