"""The audit's memory: numbered events in a folder, each written once and never changed.

Clones of a workspace number their events independently, so after a merge the order of the files says little. Each
check and restart therefore names the salt that it belongs to.
"""

import fcntl
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Generic, Literal, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import Field, TypeAdapter, ValidationError

from kgmill.audit.change_outcome import ChangeCheck
from kgmill.audit.outcome import Gate, RoundQueue
from kgmill.audit.sampling.ordering import as_triples
from kgmill.audit.settings import OptionalGates
from kgmill.audit.statistics import Reach, Step, Verdict
from kgmill.errors import KgmillError
from kgmill.graph.tables import read_table
from kgmill.io.files import replacing
from kgmill.io.records import Content, Record, RecordFormat
from kgmill.labels.store import Triple

BASE = "base"
"""The name of the gate on the whole graph."""
ESTIMATE = "estimate"
DEPARTED = "departed"
"""A check's table also has the estimate's sample, and the deleted triples that stay in the frame, under these names."""
EVENT_FILES = "[0-9]*.json"
DIGEST_LENGTH = 12


class Check(Record):
    """The gates ran. Its table holds each one's sample in order: gate, triple, label, used and handed."""

    kind: Literal["check"] = "check"
    salt: str
    """A hash of the master salt."""
    salt_number: int
    """1, plus the restarts before this check."""
    labeller: str | None
    """The oracle's identity. Version 1 of the format did not record it."""
    source: str
    """The hash of the graph's triples."""
    verdict: Verdict
    gates: list[Gate]
    optional: OptionalGates
    departed: int
    """How many deleted triples stayed in the frame."""
    cleared: int | None
    """The version up to which triples no longer count as new."""


class Restart(Record):
    """The user asked for a new sample of a repaired graph."""

    kind: Literal["restart"] = "restart"
    salt_number: int
    """The number of the salt that begins here."""
    source: str
    reason: str


class Version(Record):
    """The graph changed. Its table holds the digest of each triple that came or went, and `present`."""

    kind: Literal["version"] = "version"
    number: int
    source: str


class Opening(Record):
    """A round's ranking froze. Its table is that ranking, with each row's `chance` and `group` if there are bets."""

    kind: Literal["round"] = "round"
    number: int
    attempt: int
    """1, plus the rounds just before it that certified nothing."""
    queue: RoundQueue = "candidates"
    """The rounds of each queue are numbered from 1."""
    bets: tuple[float, ...] = ()
    """The test's bets. A round without them has a gate for each prefix."""
    least: int = 0
    """The labels that each group needs."""
    taught: int = 0
    """The labels that the round's lessons took."""


class Lesson(Record):
    """A round of candidates asked for labels that teach. Its table holds their triples, most telling first."""

    kind: Literal["lesson"] = "lesson"
    round: int
    candidates: int
    batch: int
    """The order is learnt again once this many of the first rows are labelled. The others fill a sheet."""
    until: int
    """The number of labels at which the round is expected to stop teaching."""
    chance: float
    """The mean chance of the rows."""
    then_labels: int
    then_facts: int
    """A forecast of the first certificate after the lessons."""


class Steps(Record):
    """The steps that a frozen ranking's sample has taken. Its table holds the labels behind the latest pass."""

    kind: Literal["steps"] = "steps"
    ranking: str
    """The hash of the round's opening."""
    labeller: str
    """The oracle's name."""
    steps: list[Step]
    reaches: tuple[Reach, ...] = ()
    """What each of the round's sheets has held."""


class Progress(Record):
    """A round's prefixes were decided. Its table holds their labels, which later answers do not reopen."""

    kind: Literal["progress"] = "progress"
    round: int
    labeller: str
    """The oracle's name."""


class Listing(Record):
    """A table of triples to remember.

    `approved` are candidates that people approved outside any round, and `implied` are such implied facts. `adopted`
    are triples that a source has had, and that are therefore never added. `rejected` were found wrong by a reference
    or a label file. `sheet` are the tasks that were handed out.
    """

    kind: Literal["approved", "implied", "adopted", "rejected", "sheet"]


def _with_unknown_labeller(content: Content) -> Content:
    """Upgrade version 1, which also lacks salt numbers. Those depend on earlier events, so `Ledger` adds them."""
    return {**content, "labeller": None} if content.get("kind") == "check" else content


EVENT = RecordFormat("an audit's record", (_with_unknown_labeller,))
Body = Check | Restart | Version | Opening | Lesson | Steps | Progress | Listing | ChangeCheck
B = TypeVar("B", bound=Body, covariant=True)
NewBody = TypeVar("NewBody", bound=Body)
_BODY: TypeAdapter[Body] = TypeAdapter(Annotated[Body, Field(discriminator="kind")])


@dataclass(frozen=True)
class Event(Generic[B]):
    """A record in the ledger. Most have a table beside them."""

    body: B
    path: Path

    @property
    def digest(self) -> str:
        """Return the hash of the event's content, which ends its file's name."""
        return self.path.stem.rpartition("-")[2]

    @property
    def parquet(self) -> Path:
        """Return the file that holds the event's table."""
        if not (path := self.path.with_suffix(".parquet")).exists():
            raise KgmillError(f"{path} is missing. Restore it from version control or a backup.")
        return path

    def table(self, columns: list[str] | None = None) -> pa.Table:
        """Read the event's table."""
        return read_table(self.parquet, columns)


class Ledger:
    """The events in a folder, in the order of their numbers. Reading needs no lock."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.events: list[Event[Body]] = []
        counted_salt = 1
        for path in sorted(folder.glob(EVENT_FILES)):
            content = EVENT.read(path)
            if content.get("kind") == "restart" and "salt_number" not in content:
                counted_salt += 1
            try:
                self.events.append(Event(_BODY.validate_python({"salt_number": counted_salt, **content}), path))
            except ValidationError as error:
                raise KgmillError(f"{path} is not {EVENT.kind}: {error.errors()[0]['msg']}") from None

    def of(self, kind: type[B]) -> list[Event[B]]:
        """Return the events of one kind."""
        return [Event(event.body, event.path) for event in self.events if isinstance(event.body, kind)]

    def distinct(self, kind: type[B]) -> list[Event[B]]:
        """Return the events of one kind, with each that merged clones have both recorded only once."""
        return list({event.digest: event for event in self.of(kind)}.values())

    def listings(self, kind: str) -> list[Event[Listing]]:
        """Return the listings of one kind."""
        return [event for event in self.of(Listing) if event.body.kind == kind]

    def handed_out(self) -> set[Triple]:
        """Return every triple that has been on a sheet."""
        return {triple for event in self.listings("sheet") for triple in as_triples(event.table())}

    def note(self, body: NewBody, table: pa.Table | None = None) -> Event[NewBody]:
        """Append an event and return it. If it repeats the last one of its kind, return that one instead."""
        buffer = pa.BufferOutputStream()
        if table is not None:
            pq.write_table(table.combine_chunks(), buffer, compression="zstd")
        table_bytes = buffer.getvalue()
        hasher = hashlib.sha256(body.model_dump_json().encode())
        hasher.update(table_bytes)
        digest = hasher.hexdigest()[:DIGEST_LENGTH]
        alike = [event for event in self.events if event.body.kind == body.kind]
        if alike and alike[-1].digest == digest:
            return Event(body, alike[-1].path)

        number = int(self.events[-1].path.name.partition("-")[0]) + 1 if self.events else 1
        event = Event(body, self.folder / f"{number:06}-{body.kind}-{digest}.json")
        if table is not None:
            with replacing(event.path.with_suffix(".parquet")) as scratch:
                scratch.write_bytes(table_bytes)
        EVENT.write(event.path, body.model_dump())  # This comes last, since an event exists once its record does.
        self.events.append(event)
        return event


@contextmanager
def locked(folder: Path) -> Iterator[Ledger]:
    """Yield the ledger to one writer at a time. The lock is on the folder, so that it leaves no file behind."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield Ledger(folder)
    finally:
        os.close(descriptor)
