"""Timing kgmill beside its peers: on one core, by CPU time, and in turns, so that other work slows all sides alike."""

import os
import resource
import time
from collections.abc import Callable, Mapping
from statistics import median
from typing import TypeVar

T = TypeVar("T")
ROUNDS = 3


def use_one_core() -> None:
    """Keep this thread, and the threads and processes that it starts, on one core. Linux only."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


def cpu_timed(work: Callable[[], T]) -> tuple[T, float]:
    """Return what a function returns, and the CPU seconds that it and its child processes took."""

    def used() -> float:
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    started = used()
    return work(), used() - started


def take_turns(works: Mapping[str, Callable[[], object]], rounds: int = ROUNDS) -> dict[str, list[float]]:
    """Call each function once in each round, and return the CPU seconds of each one's calls."""
    seconds: dict[str, list[float]] = {name: [] for name in works}
    for _ in range(rounds):
        for name, work in works.items():
            seconds[name].append(cpu_timed(work)[1])
    return seconds


def ratio(theirs: list[float], ours: list[float]) -> str:
    """Return how many times as long the peer took: the median of the rounds' ratios, and their range."""
    ratios = [peer / own for peer, own in zip(theirs, ours, strict=True)]
    return f"{median(ratios):.1f}× ({min(ratios):.1f} to {max(ratios):.1f})"
