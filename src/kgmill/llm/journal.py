"""The journal of what was asked and answered. It is the cache, and the account that the budget is held to.

Each process appends lines of JSON to a file of its own, so two copies of the folder merge in git. A request is on the
disk before it is sent, and an answer as soon as it arrives.
"""

import hashlib
import json
import os
import threading
import time
import uuid
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from kgmill.errors import KgmillError
from kgmill.io.files import sync
from kgmill.io.records import Record, RecordFormat
from kgmill.labels.store import Triple

ENTRY_FORMAT = RecordFormat("an entry of a language model's journal")


class Exchange(Record):
    """A model's reply to one question."""

    model: str
    question: str
    """The hash of the question's text."""
    triple: Triple
    text: str
    chance: float | None = Field(ge=0, le=1)
    tokens: int
    answer_tokens: int
    """The limit on the answer's length. A reply with no verdict stands only until that is raised."""


class _Entry(Record):
    requests: Literal[-1, 0, 1] = 0
    """1 before a request, and -1 after one that reached no server."""
    exchange: Exchange | None = None


def question_hash(prompt: str) -> str:
    """Return the key by which a question's answer is found again."""
    return hashlib.sha256(prompt.encode()).hexdigest()[:32]


class Journal:
    """The journal in a folder. Threads may share it, and the caller keeps other processes out while it asks."""

    def __init__(self, folder: Path) -> None:
        self.spent = 0
        """The requests that were ever sent."""
        self.exchanges: list[Exchange] = []
        """Every reply, oldest first."""
        self._lock = threading.Lock()
        self._file = folder / f"{time.time_ns() // 1000:016}-{uuid.uuid4().hex[:12]}.jsonl"
        for file in sorted(folder.glob("[0-9]*.jsonl")):
            self._read(file)

    def spend(self, budget: int) -> bool:
        """Count a request that is about to be sent, or return False if the budget allows no more."""
        with self._lock:
            if is_allowed := self.spent < budget:
                self._append(_Entry(requests=1))
            return is_allowed

    def refund(self) -> None:
        """Take back a request for which no connection was made."""
        with self._lock:
            self._append(_Entry(requests=-1))

    def keep(self, exchange: Exchange) -> None:
        """Store a reply. It is on the disk when this returns."""
        with self._lock:
            self._append(_Entry(exchange=exchange))

    def _append(self, entry: _Entry) -> None:
        content = {"format": ENTRY_FORMAT.version, **entry.model_dump(exclude_defaults=True)}
        if is_new := not self._file.exists():
            self._file.parent.mkdir(parents=True, exist_ok=True)
        with self._file.open("ab") as file:
            file.write(json.dumps(content).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
        if is_new:
            sync(self._file.parent)
            sync(self._file.parent.parent)
        self._count(entry)

    def _read(self, file: Path) -> None:
        lines = file.read_bytes().split(b"\n")
        for number, line in enumerate(lines, 1):
            try:
                self._count(_Entry.model_validate(ENTRY_FORMAT.upgrade(json.loads(line), file)))
            except (ValueError, ValidationError, RecursionError):
                # A crash or a full disk can cut the last line short. Nothing was done on the strength of that line.
                if line.strip() and number < len(lines):
                    raise KgmillError(
                        f"{file}, line {number}, is damaged. Restore the file from git, or delete that line."
                    ) from None

    def _count(self, entry: _Entry) -> None:
        self.spent += entry.requests
        if entry.exchange:
            self.exchanges.append(entry.exchange)
