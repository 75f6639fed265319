"""The commands that Home can start. Each runs as the `kgmill` command would, in a process of its own."""

import os
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

from pydantic import BaseModel, Field

from kgmill.errors import KgmillError
from kgmill.tasks import paths
from kgmill.tasks.pipeline import NAMES

LOG = paths.STATE / "workbench.log"
LOG_BYTES, LOG_LINES = 200_000, 200
"""How much of the log's end is read, and how much of that is shown."""


class Progress(BaseModel):
    """How far the last command that the workbench started has got."""

    command: str
    is_running: bool
    exit_code: int | None
    seconds: float
    stage: str | None = Field(description="The last stage that was started.")
    stages_done: int = Field(description="The stages before it, whether they ran or were up to date.")
    stages: int
    log: list[str]


class Jobs:
    """Runs one command at a time in a workspace. A command carries on if the server stops."""

    def __init__(self, root: Path) -> None:
        self._root, self._lock = root, threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._command, self._started = "", 0.0

    @property
    def is_running(self) -> bool:
        """Return whether a command of this server's is under way."""
        return self._process is not None and self._process.poll() is None

    def start(self, *arguments: str) -> None:
        """Start `kgmill` with these arguments."""
        with self._lock:
            if self.is_running:
                raise KgmillError(f"`{self._command}` is still running. Wait for it to end, or stop it.")
            (self._root / LOG).parent.mkdir(exist_ok=True)
            with (self._root / LOG).open("wb") as log:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", "kgmill", *arguments],
                    cwd=self._root,
                    env={**os.environ, "PYTHONUNBUFFERED": "1"},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            self._command = " ".join(["kgmill", *(each for each in arguments if "=" not in each)])
            self._started = time.time()

    def stop(self) -> None:
        """Interrupt the command, as Ctrl-C would. Finished stages are kept."""
        if self._process and self.is_running:
            self._process.send_signal(signal.SIGINT)

    def progress(self) -> Progress | None:
        """Return the state of the last command, if this server has started one."""
        if not self._process:
            return None
        exit_code, log = self._process.poll(), self._root / LOG
        text, ended = "", time.time()
        if log.exists():
            with log.open("rb") as file:
                status = os.fstat(file.fileno())
                file.seek(max(0, status.st_size - LOG_BYTES))
                text = file.read().decode(errors="replace")
            ended = ended if exit_code is None else status.st_mtime
        started = [name for name in re.findall(r"^\[(.+)\]$", text, re.MULTILINE) if name in NAMES]
        return Progress(
            command=self._command,
            is_running=exit_code is None,
            exit_code=exit_code,
            seconds=max(0, round(ended - self._started)),
            stage=started[-1] if started else None,
            stages_done=NAMES.index(started[-1]) if started else 0,
            stages=len(NAMES),
            log=text.splitlines()[-LOG_LINES:],
        )
