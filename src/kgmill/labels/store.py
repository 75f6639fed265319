"""The label store: a folder with one immutable, uniquely named file for each write.

No file is ever changed, so writers need no lock, a killed process loses nothing that it acknowledged, and two copies
of the folder merge in git without a conflict.
"""

import fnmatch
import getpass
import os
import time
import unicodedata
import uuid
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Literal, get_args

from pydantic import Field, TypeAdapter, ValidationError

from kgmill.errors import KgmillError
from kgmill.io.records import Record, RecordFormat

Triple = tuple[str, str, str]
Answer = Literal["correct", "wrong", "unsure"]
Queue = Literal["candidates", "implied", "suspects", "breaches", "duplicates"]
QUEUES: tuple[Queue, ...] = get_args(Queue)

OWN_RELATIONS = "kgmill:"
"""How the relation begins in a label that is about something other than a fact."""
SAME_AS = f"{OWN_RELATIONS}same_as"
"""A label on (first, SAME_AS, second) says whether two entities are one."""
NAME = f"{OWN_RELATIONS}name"
"""A label on (entity, NAME, text) says whether that text is a right name for the entity."""

LABEL_FILE = RecordFormat("a file of labels")
LABEL_STUDIO_USER = "Label Studio user "
"""What stands before the number of a Label Studio user whose address an export does not give."""


class Agreement(Record):
    """How well people agree on the triples that two or more of them have labelled."""

    labelled_twice: int
    agreed: int
    kappa: float | None
    disputes: int
    """The number of triples on which the votes are still tied."""


class Origin(Record):
    """The file that an answer was imported from. It tells a corrected sheet from another copy of that sheet."""

    file: str
    """The file's path, relative to the folder that holds `labels/`."""
    login: str
    """Who imported it. In a colleague's clone, the same path is another file."""
    modified: int
    """When the file was last saved, in microseconds since 1970."""
    signed: str = ""
    """The annotator's name as the file gave it, if it gave one."""
    annotation: str = ""
    """Label Studio's id for the annotation."""


class Label(Record):
    """One person's answer about one triple at one moment."""

    triple: Triple
    answer: Answer | None
    """None withdraws the annotator's answer."""
    annotator: str
    via: Literal["page", "sheet"]
    seconds: float | None = None
    note: str | None = None
    right_value: str | None = None
    """What the tail of a wrong triple should be. For two entities that are one, it is the id to keep."""
    queue: Queue | None = None
    """The review queue in which it was given, with a score or a reason in view. No sample counts such a label."""
    origin: Origin | None = None
    former: Triple | None = None
    """The triple as it was spelt when it was judged, if this is the copy of a label for a triple that was renamed."""
    moment: int = Field(default=0, exclude=True)
    """When the label was stored, in microseconds since 1970. The store takes it from its file's name."""

    @property
    def person(self) -> str:
        """Return the key that all spellings of the annotator's name share."""
        return person_key(self.annotator)


_LABELS = TypeAdapter(list[Label])


@cache
def person_key(name: str) -> str:
    """Return a key that ignores a name's letter case, spaces, invisible characters and Unicode form."""
    # Label Studio's CSV gives the bare number of the user whom its JSON reader names in full.
    folded = unicodedata.normalize("NFKD", name.removeprefix(LABEL_STUDIO_USER)).casefold()
    return "".join(letter for letter in folded if letter.isprintable() and not letter.isspace())


def settle(answers: Iterable[Answer]) -> Answer:
    """Return the answer of the majority of those who could tell. A tie counts as wrong."""
    votes = Counter(answers)
    if votes["correct"] > votes["wrong"]:
        return "correct"
    return "wrong" if votes["wrong"] else "unsure"


def tied(answers: Iterable[Answer]) -> bool:
    """Return whether some people say correct, and as many say wrong."""
    votes = Counter(answers)
    return votes["correct"] == votes["wrong"] > 0


def current_labels(history: Iterable[Label]) -> dict[str, Label]:
    """Return each person's latest label that is not withdrawn, given one triple's labels with the oldest first."""
    standing: list[Label] = []
    for label in history:
        if label.answer:
            standing.append(label)
        else:
            # A withdrawal was made under one spelling of the name, and leaves answers under the others in place.
            # It takes back a review or a blind answer, and never both.
            withdrawn = (label.annotator, bool(label.queue))
            standing = [earlier for earlier in standing if (earlier.annotator, bool(earlier.queue)) != withdrawn]
    return {label.person: label for label in standing}


class Votes:
    """Some labels, and the answers that they add up to."""

    def __init__(self, labels: Iterable[Label] = ()) -> None:
        self._clear()
        self._extend(labels)

    def _clear(self) -> None:
        self.history: list[Label] = []
        """Every label ever given, oldest first. It is a new list after each change."""
        self.by_triple: dict[Triple, list[Label]] = {}
        """The same labels, for each triple."""
        self.votes: dict[Triple, dict[str, Answer]] = {}
        """Each person's current answer, under the first spelling of their name."""
        self.answers: dict[Triple, Answer] = {}
        """What the votes on each triple settle on."""
        self._spellings: dict[str, str] = {}

    def _extend(self, labels: Iterable[Label]) -> None:
        """Count labels that are later than all those so far."""
        touched: dict[Triple, None] = {}
        if labels := list(labels):
            self.history = [*self.history, *labels]
        for label in labels:
            self.by_triple.setdefault(label.triple, []).append(label)
            self._spellings.setdefault(label.person, label.annotator)
            touched[label.triple] = None
        for triple in touched:
            current = current_labels(self.by_triple[triple]).items()
            if votes := {self._spellings[key]: label.answer for key, label in current if label.answer}:
                self.votes[triple], self.answers[triple] = votes, settle(votes.values())
            else:
                self.votes.pop(triple, None)
                self.answers.pop(triple, None)

    def current(self, triple: Triple, annotator: str) -> Label | None:
        """Return the label that holds this person's vote on a triple, if they have one."""
        return current_labels(self.by_triple.get(triple, ())).get(person_key(annotator))

    def right_value(self, triple: Triple) -> str | None:
        """Return the value that most of those who gave the settled answer have named, or None if they are tied."""
        answer, labels = self.answers.get(triple), current_labels(self.by_triple.get(triple, ())).values()
        named = Counter(label.right_value for label in labels if label.answer == answer and label.right_value)
        ranked = named.most_common(2)
        return ranked[0][0] if len(ranked) == 1 or (ranked and ranked[0][1] > ranked[1][1]) else None

    def agreement(self) -> Agreement | None:
        """Return the agreement between the first two people on each triple, or None if no triple has two.

        The kappa is Scott's and not Cohen's, because the pair of people varies from triple to triple.
        """
        carried_over = {label.former for label in self.history}
        ballots = [votes for triple, votes in self.votes.items() if triple not in carried_over]
        pairs = [list(votes.values())[:2] for votes in ballots if len(votes) > 1]
        if not pairs:
            return None
        agreed = sum(first == second for first, second in pairs)
        totals = Counter(answer for pair in pairs for answer in pair)
        by_chance = sum((count / (2 * len(pairs))) ** 2 for count in totals.values())
        kappa = round((agreed / len(pairs) - by_chance) / (1 - by_chance), 4) if by_chance < 1 else None
        disputes = sum(tied(votes.values()) for votes in ballots)
        return Agreement(labelled_twice=len(pairs), agreed=agreed, kappa=kappa, disputes=disputes)

    def hours(self) -> float | None:
        """Return the time that the page and Label Studio measured, or None if no label was timed."""
        seconds = [label.seconds for label in self.history if label.seconds is not None]
        return round(sum(seconds) / 3600, 4) if seconds else None


class LabelStore(Votes):
    """The labels in a folder. With `blind`, it counts only those that were given with no score or reason in view."""

    def __init__(self, folder: Path, blind: bool = False) -> None:
        super().__init__()
        self.folder = folder
        self._is_blind = blind
        self._files: dict[str, list[Label]] = {}
        self.with_reviews: Votes = Votes() if blind else self
        """All of the folder's labels, with those from the review queues."""
        self.refresh()

    def refresh(self) -> None:
        """Catch up with what other processes, or git, have done to the folder."""
        listed = os.listdir(self.folder) if self.folder.is_dir() else []  # noqa: PTH208 (much faster than Path.glob)
        names = sorted(fnmatch.filter(listed, "[0-9]*.json"))
        files = {name: self._files.get(name) or _read_labels(self.folder / name) for name in names}
        counted = len(self._files)
        if names[:counted] != list(self._files):
            counted = 0
            self._clear()
            self.with_reviews._clear()
        self._files = files
        fresh = [label for name in names[counted:] for label in files[name]]
        self.with_reviews._extend(fresh)
        if self._is_blind:
            self._extend(label for label in fresh if not label.queue)

    def add(self, labels: list[Label]) -> None:
        """Store all of the labels or none. They are on the disk when this returns."""
        self.refresh()
        # File names sort by time, and a clock that is behind must not hide a correction behind what it corrects.
        latest = max(map(_moment_of, self._files), default=0)
        moment = max(time.time_ns() // 1000, latest + 1)
        content = {
            "written": datetime.now(UTC).isoformat(timespec="seconds"),
            "labels": [label.model_dump(exclude_defaults=True) for label in labels],
        }
        LABEL_FILE.write(self.folder / f"{moment:016}-{uuid.uuid4().hex[:12]}.json", content)
        self.refresh()


def is_fact(triple: Triple) -> bool:
    """Return whether a label's triple could be in a graph, and is not a question of kgmill's own."""
    return not triple[1].startswith(OWN_RELATIONS)


def rejected(folder: Path) -> set[Triple]:
    """Return the triples that people have judged wrong."""
    return {triple for triple, answer in LabelStore(folder).answers.items() if answer == "wrong" and is_fact(triple)}


def default_annotator() -> str:
    """Return the login of the user who runs kgmill."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "anonymous"


def _read_labels(file: Path) -> list[Label]:
    try:
        labels = _LABELS.validate_python(LABEL_FILE.read(file).get("labels"))
    except ValidationError as error:
        raise KgmillError(f"{file} is not a file of labels: {error.errors()[0]['msg']}") from None
    moment = {"moment": _moment_of(file.name)}
    return [label.model_copy(update=moment) for label in labels]


def _moment_of(file_name: str) -> int:
    digits = file_name.partition("-")[0]
    return int(digits) if digits.isdecimal() else 0
