"""What the gate on what changed records: in the ledger, in an audit's outcome, and in a folder of its own."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, ValidationError

from kgmill.audit.statistics import Verdict
from kgmill.errors import KgmillError
from kgmill.io.records import Record, RecordFormat

OUTCOME = "outcome.json"
OUTCOME_FORMAT = RecordFormat("the outcome of the gate on what changed")
CHANGES = "changes.parquet"
"""Every change that had not been checked before this run, with the slice that it was checked in, if any."""
CHANGE_COLUMNS = ["head", "relation", "tail", "change", "before", "literal", "recent", "breaches", "sources", "slice"]

Kind = Literal["replaced", "moved", "breaching", "added", "removed"]
Scope = Literal["source", "type", "relation", "field", "graph"]
"""A field is one relation of the entities of one type, such as the capitals of countries."""


class Slice(Record):
    """The changes of one kind in one part of the graph."""

    kind: Kind
    scope: Scope
    part: str
    """The source's name, the type's or the relation's id, both for a field, or for the graph `triples` or `values`."""
    recent: bool
    """True if it holds only changes since the last pass, and false if it has added up over several passes."""
    part_size: int
    """How many triples or values the part had at the last pass."""

    @property
    def name(self) -> str:
        """Return what the slice is known by from run to run, such as "replaced in relation capital"."""
        return f"{self.kind} in {self.scope} {self.part}"


class SliceCheck(Slice):
    """A slice, with what its labels decided."""

    text: str
    """What changed, in words and with examples."""
    size: int
    frame_hash: str
    attempt: int
    """1, plus the times that the slice was partly repaired and given a new sample."""
    threshold: float
    risk: float
    """The most that the chance of a pass can be, in this attempt, if half of the slice is wrong."""
    verdict: Verdict
    accepted: bool
    """Whether the owner let the slice through, whatever its verdict."""
    labels_used: int
    errors: int
    """The labels that spoke against the change. For a removal, those are the triples that are still true."""
    labels_wanted: int

    @property
    def is_cleared(self) -> bool:
        """Return whether the slice stands in nobody's way."""
        return self.accepted or self.verdict == "pass"


class ChangeCheck(Record):
    """The gate on what changed ran. Its table holds each slice's sample: gate, triple, literal, label and asked."""

    kind: Literal["changes"] = "changes"
    baseline: str | None
    """The id of the baseline, or None if there was nothing to compare with."""
    content: str
    """The hash of the graph's compared tables."""
    labeller: str | None = None
    verdict: Verdict
    summary: str
    slices: list[SliceCheck] = Field(default_factory=list)
    unchecked: int = 0
    """How many changes were too few for a check, and add up with later ones."""

    @property
    def labels_wanted(self) -> int:
        """Return a forecast of the labels that the undecided slices need."""
        is_waiting = self.verdict == "needs_labels"
        return sum(each.labels_wanted for each in self.slices if is_waiting and not each.accepted)


class ChangeOutcome(ChangeCheck):
    """The latest check, with what to do next."""

    next_step: str = ""
    sheet: str | None = None

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        """Read the outcome in a folder, if there is one."""
        if not (folder / OUTCOME).is_file():
            return None
        try:
            return cls.model_validate(OUTCOME_FORMAT.read(folder / OUTCOME))
        except ValidationError as error:
            raise KgmillError(f"{folder / OUTCOME} is damaged: {error}") from None

    def save(self, folder: Path) -> None:
        """Write the outcome into a folder."""
        OUTCOME_FORMAT.write(folder / OUTCOME, self.model_dump())
