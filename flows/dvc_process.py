"""The one DVC process of a run. For each line of its standard input, it runs `dvc repro --single-item` on that stage.

The flow holds the input open. It closes when the run ends or is interrupted, and also when the flow is killed. A
stage that is running then is stopped.
"""

import json
import os
import signal
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import ExitStack
from queue import Queue
from typing import Any

from kgmill.runtime.startup import collect_garbage_seldom

from .stage_process import CAN_FORK, StageProcess

SECONDS_TO_STOP = 3
"""A stage has this long to end by itself after an interrupt. Then it is killed."""
END_OF_STAGE = "\0DVC's exit code: "
"""This follows all that a stage and DVC have printed, and the code follows it."""


def _receive(lines: Iterable[str], requests: "Queue[str | None]") -> None:
    """Queue each stage that the flow asks for. If it lets go during one, stop every process of this group."""
    for line in lines:
        requests.put(json.loads(line))
    is_running = requests.unfinished_tasks > 0
    requests.put(None)
    if is_running:
        os.killpg(os.getpid(), signal.SIGINT)
        time.sleep(SECONDS_TO_STOP)
        os.killpg(os.getpid(), signal.SIGKILL)


def _run_own_stages_in(stage_process: StageProcess) -> None:
    """Make DVC hand kgmill's stages to this process. The user's own still run in a shell."""
    import dvc.stage.run
    from dvc.stage.exceptions import StageCmdFailedError

    from kgmill.tasks.pipeline import NAMES
    from kgmill.tasks.stage import STAGE_COMMAND

    in_shell = dvc.stage.run._run
    own_commands = {name: f"{STAGE_COMMAND} {name}" for name in NAMES}

    def run(executable: str, command: str, **options: Any) -> None:
        stage = options["env"]["DVC_STAGE"]
        if command != own_commands.get(stage):
            in_shell(executable, command, **options)
            return
        # As DVC does, wait for the stage to act on an interrupt.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            if exit_code := stage_process.run(stage, options["env"]):
                raise StageCmdFailedError(command, exit_code)
        except OSError:
            # Nothing watches the stage any more, and it must not outlive the run's lock.
            os.killpg(os.getpid(), signal.SIGKILL)
        finally:
            signal.signal(signal.SIGINT, handler)

    dvc.stage.run._run = run


def main() -> None:
    """Reproduce each stage that the flow asks for."""
    collect_garbage_seldom()
    pipe = os.fdopen(os.dup(sys.stdin.fileno()))
    # A stage that reads its input must find it empty, and not wait on the flow's pipe.
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    requests: Queue[str | None] = Queue()
    threading.Thread(target=_receive, args=[pipe, requests], daemon=True).start()

    with ExitStack() as stack:
        if CAN_FORK:
            _run_own_stages_in(stack.enter_context(StageProcess()))
        from dvc.cli import main as dvc_main

        from kgmill.workspace.dvc_files import parsing_once

        stack.enter_context(parsing_once())
        while (stage := requests.get()) is not None:
            exit_code = dvc_main(["--wait-for-lock", "repro", "--single-item", stage])
            requests.task_done()
            print(f"{END_OF_STAGE}{exit_code}", flush=True)


if __name__ == "__main__":
    main()
