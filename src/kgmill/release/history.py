"""The release history: one small record for each release, kept in version control with the labels and audits.

The releases themselves are too large for git. Their records let a clone go on numbering releases, check drift, and
keep out the triples that were withheld. A record is never changed and its file's name is unique, so two copies of
the history merge without conflict.
"""

import uuid
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from pydantic import AwareDatetime, Field, ValidationError

from kgmill.errors import KgmillError
from kgmill.io.files import write_text
from kgmill.io.records import Record, RecordFormat

RECORD_FORMAT = RecordFormat("a record of a release")

ADDED = ("predicted", "verified", "implied")
"""The origins of the triples that no source has."""


class Rejection(Record):
    """One verdict of "wrong" on which a release withheld a triple."""

    triple: tuple[str, str, str]
    person: str | None
    """A hash of the annotator's name. It is None for a label file or a reference, and if the author is unknown."""
    moment: int
    """When the verdict was given, or else when the release was made, in microseconds since 1970."""


class ReleaseRecord(Record):
    """What later runs need to know of a release, whether or not its folder is at hand."""

    name: str = Field(pattern=r"^[0-9]+$")
    date: AwareDatetime
    content: str
    """The hash of the release's tables."""
    triples: dict[str, int]
    """The number of released triples of each origin."""
    source_relations: dict[str, int]
    """The number of source triples of each relation, which the next drift check starts from."""
    drift_accepted: bool
    threshold: float
    labels_used: int
    errors: int
    interval: dict[str, float] | None
    """The source's estimated `accuracy` with its `lower` and `upper` bounds, if the estimate had finished."""
    oracle_hash: str | None
    """The hash of the label file or reference graph that the audit read, if there was one."""
    manifest_hash: str = ""
    rejections: list[Rejection] = Field(default_factory=list)
    """The verdicts behind the withheld triples, apart from those that an earlier record lists."""

    @classmethod
    def summarise(cls, manifest: dict[str, Any], date: datetime | None = None) -> Self:
        """Return the record of a manifest. `date` is used if the manifest has none."""
        base_gate = manifest["audit"]["gates"][0]
        interval = (manifest["audit"]["estimate"] or {}).get("interval")
        return cls(
            name=manifest["release"],
            date=manifest.get("date", date),
            content=manifest["content"],
            triples=manifest["triples"],
            source_relations=manifest["source_relations"],
            drift_accepted=manifest["drift"]["accepted"],
            threshold=base_gate["threshold"],
            labels_used=base_gate["labels_used"],
            errors=base_gate["errors"],
            interval=interval and {key: interval[key] for key in ("accuracy", "lower", "upper")},
            oracle_hash=manifest.get("oracle_hash"),
        )

    @property
    def number(self) -> int:
        """Return the release's name as a number."""
        return int(self.name)

    @property
    def added(self) -> int:
        """Return the number of triples that the release adds. One that a merge has moved is still the source's."""
        return sum(self.triples.get(origin, 0) for origin in ADDED)

    @property
    def from_source(self) -> int:
        """Return the number of the source's triples in the release."""
        return sum(self.triples.values()) - self.added

    @property
    def day(self) -> str:
        """Return the release's date in UTC, as messages show it."""
        return self.date.date().isoformat()

    def describes(self, manifest: dict[str, Any]) -> bool:
        """Return whether this is the record of that manifest. Two clones may have given one number to two releases."""
        return (self.name, self.content) == (manifest.get("release"), manifest.get("content"))


class Publication(Record):
    """The release that holds a run's graph."""

    record: ReleaseRecord
    is_new: bool
    """It is false if an earlier run had already released the same content."""
    notes: list[str]
    """Sentences about anything unusual, for the user."""


class ReleaseHistory:
    """The records in one folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._records = [_read_record(path) for path in sorted(folder.glob("[0-9]*.json"))]

    @property
    def records(self) -> list[ReleaseRecord]:
        """Return each release's record, oldest first. Two clones may both have recorded a release."""
        distinct = {(record.name, record.content): record for record in self._records}
        return sorted(distinct.values(), key=lambda record: (record.number, record.date))

    @property
    def latest(self) -> ReleaseRecord | None:
        """Return the newest release's record, if there has been a release."""
        return next(reversed(self.records), None)

    @property
    def rejections(self) -> set[Rejection]:
        """Return every verdict on which some release withheld a triple."""
        return {rejection for record in self._records for rejection in record.rejections}

    def add(self, record: ReleaseRecord) -> None:
        """Store a record, leaving out the rejections that the history already holds."""
        known = self.rejections
        record = record.model_copy(update={"rejections": [each for each in record.rejections if each not in known]})
        # The audit stage depends on the folder that holds the history, and a release must not make it stale.
        if not (self.folder / ".dvcignore").exists():
            write_text(self.folder / ".dvcignore", "*\n")
        RECORD_FORMAT.write(self.folder / f"{record.name}-{uuid.uuid4().hex[:12]}.json", record.model_dump(mode="json"))
        self._records.append(record)


def _read_record(path: Path) -> ReleaseRecord:
    try:
        return ReleaseRecord.model_validate(RECORD_FORMAT.read(path))
    except ValidationError as error:
        problem = error.errors()[0]
        raise KgmillError(
            f"{path} is damaged ({problem['loc'][0]}: {problem['msg']}). Restore it from version control."
        ) from None
