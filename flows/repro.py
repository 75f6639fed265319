"""One stage as a Prefect task. DVC runs it, so the flow and `dvc repro` share one cache."""

import json
import multiprocessing
import os
import re
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from prefect import State, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.runtime import deployment

from kgmill import errors
from kgmill.runtime.progress import log_to_stderr, say
from kgmill.tasks import paths
from kgmill.tasks.ownership import protect_users_files
from kgmill.tasks.pipeline import stages
from kgmill.tasks.stage import FAILURE_FORMAT
from kgmill.workspace.state import check_disk

from . import dvc_process
from .proxies import users_environment

RETRY_SECONDS = [2.0, 10.0, 30.0]
"""How long to wait before each new try of a stage whose download failed for a passing reason."""

DVC_CHATTER = re.compile(
    r"$|Running stage '|> python -P -m kgmill|(Updating|Generating) lock file|To track the changes|To enable auto"
    r"|\t(git add|dvc config)|Use `dvc push`|Data and pipelines are up|ERROR: failed to reproduce .* failed to run:"
)
"""The lines that DVC prints for every stage, and its report of a failure, which the flow gives itself."""
DVC_SKIPPED = re.compile(r"Stage '.*' (didn't change|is cached).*")


class Launcher:
    """Runs the stages of one run in one DVC process. Leaving its `with` block stops a stage that is still running."""

    def __init__(self, root: Path, lock: int, options: Mapping[str, str]) -> None:
        """`lock` is the descriptor of the run lock, and `options` are environment variables for the stages."""
        self.root = root
        self.options = options
        self.stopped = False
        self._asking = threading.Lock()
        # A stage's command is `python`, which must be this one.
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", dvc_process.__name__],
            cwd=root,
            env={**users_environment(), "PATH": path, "PYTHONUNBUFFERED": "1", **options},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            pass_fds=[lock],
            # Ctrl-C then reaches the flow alone, which stops the stage and shows none of its last words.
            start_new_session=True,
        )

    def __enter__(self) -> Self:
        # A scheduled run has a process of its own, which would carry on after the schedule's was killed.
        if deployment.id:
            log_to_stderr()
            threading.Thread(target=self._stop_with_parent, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._process.wait()  # It holds the run lock.

    def run(self, stage: str, show: Callable[[str], None]) -> bool:
        """Have DVC reproduce one stage, and return whether it succeeded. `show` gets each line that is printed."""
        assert self._process.stdout
        with self._asking, suppress(BrokenPipeError):  # If DVC has died, its last words follow.
            if self.stopped:
                raise errors.KgmillError(f"The run was stopped before the stage {stage}.")
            print(json.dumps(stage), file=self._process.stdin, flush=True)
        for line in self._process.stdout:
            printed, has_ended, exit_code = line.partition(dvc_process.END_OF_STAGE)
            show(printed.rstrip())
            if has_ended:
                return int(exit_code) == 0
        return False

    def stop(self) -> None:
        """Stop the stage that is running, and start no other."""
        assert self._process.stdin
        with self._asking, suppress(BrokenPipeError):
            self.stopped = True
            self._process.stdin.close()

    def _stop_with_parent(self) -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            self.stop()


def _is_transient(_task: Any, _run: Any, state: State[Any]) -> bool:
    return isinstance(state.result(raise_on_failure=False), errors.TransientError)


@task(
    name="stage",
    task_run_name="{stage}",
    cache_policy=NO_CACHE,
    retries=len(RETRY_SECONDS),
    retry_delay_seconds=RETRY_SECONDS,
    retry_condition_fn=_is_transient,
)
def reproduce(stage: str, launcher: Launcher) -> None:
    """Run one stage if it is stale, pass on what it prints, and raise the error that it ended with."""
    failure = launcher.root / paths.FAILURE
    failure.unlink(missing_ok=True)
    say(f"[{stage}]")
    # `fingerprint` has checked every stage's outputs, but that may have been hours ago.
    protect_users_files(launcher.root, [declared for declared in stages() if declared.name == stage])

    def show(printed: str) -> None:
        line = DVC_SKIPPED.sub("reused: its inputs are as they were", printed)
        if launcher.stopped or DVC_CHATTER.match(line):
            return
        get_run_logger().info("%s", line)
        # A failure's message is printed once, at the end of the run.
        if not failure.exists():
            say(f"  {line}")

    if launcher.run(stage, show):
        return
    check_disk(launcher.root)
    if not failure.exists():
        ending = "was stopped" if launcher.stopped else "crashed or was killed"
        raise errors.KgmillError(f"The stage {stage} {ending}. Finished stages are kept, and the next run carries on.")
    record = FAILURE_FORMAT.read(failure)
    error_type = getattr(errors, record["kind"], errors.KgmillError)
    if error_type is errors.TransientError:
        say(f"  {record['message']}")
    raise error_type(record["message"])
