"""What the benchmark scripts share."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
DATA = Path(os.environ.get("KGMILL_DATA", Path(__file__).parents[2] / "shared" / "data")).absolute()
ENVIRONMENT = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def timed(work: Callable[[], T]) -> tuple[T, float]:
    """The result, and the seconds that it took on the clock."""
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def command(*arguments, cwd=None, module="kgmill"):
    """Its seconds on the clock and of CPU, and the peak memory of its largest process in GB."""
    process = subprocess.Popen(
        [sys.executable, "-m", module, *map(str, arguments)], cwd=cwd, env=ENVIRONMENT, stdout=sys.stderr
    )
    (_, status, usage), seconds = timed(lambda: os.wait4(process.pid, 0))
    if os.waitstatus_to_exitcode(status) not in (0, 4):
        raise SystemExit(f"{module} {arguments[0]} failed")
    return round(seconds, 1), round(usage.ru_utime + usage.ru_stime, 1), round(usage.ru_maxrss / 1e6, 1)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Markdown, a row at a time as each is measured."""
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|", flush=True)
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
