"""A process that imports the stages' libraries once, and then runs each stage in a copy of itself.

A copy is as separate as a new Python: its memory is freed when it ends, and its crash harms no other stage. This
process does no work of its own, so no library has a pool of threads or a GPU open when it is copied.
"""

import gc
import json
import os
import signal
import subprocess
import sys
import warnings
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Self

from kgmill.errors import exit_code_of
from kgmill.runtime.startup import collect_garbage_seldom

CAN_FORK = sys.platform == "linux"
"""The system libraries of macOS may crash in a copied process."""

FOR_EVERY_STAGE = ("kgmill.tasks.__main__", "kgmill.tasks.fingerprint", "kgmill.tasks.run_report")
FOR_TABLES = ("duckdb", "pandas", "pyarrow.compute", "pyarrow.dataset", "pyarrow.parquet")
FOR_MODELS = ("torch", "numba", "scipy.sparse", "lightgbm")
"""Transformers is not among these, because importing it may open the GPU."""
MODEL_STAGES = ("snapshot", "embed", "negatives", "pkgc", "dram", "fuse", "discover", "evaluate", "update", "doubt")


class StageProcess:
    """Starts the process, and hands it stages. It ends with the `with` block, or when its parent does."""

    def __init__(self) -> None:
        readable, writable = os.pipe()
        self._exit_codes = os.fdopen(readable)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(writable)], stdin=subprocess.PIPE, text=True, pass_fds=[writable]
        )
        os.close(writable)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()
        self._exit_codes.close()

    def run(self, stage: str, environment: Mapping[str, str]) -> int:
        """Run a stage in the working folder, and return its exit code. Raise `OSError` if the process has died."""
        print(json.dumps([stage, dict(environment)]), file=self._process.stdin, flush=True)
        if not (exit_code := self._exit_codes.readline()):
            raise ChildProcessError
        return int(exit_code)


def _import_for(stage: str) -> None:
    """Import what this stage shares with later ones. A stage imports whatever else it needs by itself."""
    tables = FOR_TABLES if stage != "fingerprint" else ()
    models = FOR_MODELS if stage in MODEL_STAGES else ()
    for module in (*tables, *models):
        with suppress(ImportError):  # The stage meets the same error, and reports it.
            import_module(module)
    # A copy's garbage collector would otherwise visit, and so duplicate, all of this memory.
    gc.freeze()


def _fork_for_each_request(descriptor: int) -> str | None:
    """Serve requests until they end. Only a copy returns a name, which is that of the stage that it must run."""
    with os.fdopen(descriptor, "w", buffering=1) as exit_codes:
        for request in sys.stdin:
            stage, environment = json.loads(request)
            _import_for(stage)
            # Python warns of the idle threads of BLAS and of Arrow's allocator, which are both prepared for a fork.
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                copy = os.fork()
            if not copy:
                os.environ.update(environment)
                return str(stage)
            # An interrupt is for the stage, whose end must still be reported.
            handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
            _, status = os.waitpid(copy, 0)
            signal.signal(signal.SIGINT, handler)
            print(os.waitstatus_to_exitcode(status), file=exit_codes)
    return None


def main() -> None:
    """Serve stages, and in each copy run one as `python -m kgmill.tasks` does."""
    collect_garbage_seldom()
    for module in FOR_EVERY_STAGE:
        import_module(module)
    from kgmill.tasks.__main__ import run_stage
    from kgmill.tasks.pipeline import stages

    stages()
    if stage := _fork_for_each_request(int(sys.argv[1])):
        # A stage that reads its input must find it empty.
        os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
        with suppress(OSError):
            Path("/proc/self/comm").write_text(stage)  # `top` and `ps` show this name.
        run_stage(stage)


if __name__ == "__main__":
    raise SystemExit(exit_code_of(main))
