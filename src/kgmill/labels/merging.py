"""Deciding what an import adds to the store, so that each answer stays with one person and one moment.

A sheet says neither when a row was filled in nor, often, by whom. So each imported label keeps its `Origin`, and a row
that differs from its annotator's stored answer is one of three things:

- A correction. It was made in the very file that gave the stored answer, or it rejects the triple in a later file,
  which gives the verdict that a second vote would. A file's date is weak evidence, so it never lifts a rejection.
- Superseded. The person gave this answer on a sheet before, and has changed it since. The row is skipped.
- Ambiguous. It may be a correction, an old copy or a colleague's copy, so the import stops and asks.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from kgmill.labels.answers import AnswerRow, FilledSheet, refuse_rows
from kgmill.labels.store import Label, LabelStore, Origin, Queue, Triple, current_labels, default_annotator, person_key

Preference = Literal["sheet", "stored"]
MOST_REVERSALS = 5
"""If more rejections than this become approvals in one file, another copy may have been saved over it."""

_CONFLICT_ADVICE = """Nothing was stored. Import one sheet at a time, and add what holds for it:
  --annotator NAME   says whose it is. Another person's answers are votes of their own.
  --prefer sheet     says that it corrects its annotator's stored answers.
  --prefer stored    says that it is out of date, so that only its new rows count."""
_WHOSE_ADVICE = "Nothing was stored. Import one sheet at a time, and add --annotator NAME to say whose it is."
_SUPERSEDED = "skipped as out of date. To store them, add --prefer sheet, or --annotator NAME for another person."
_COUNTED = "already stored under the name {}. If another person filled in this copy, add --annotator NAME."
_TAKEN_AS_OWN = "taken to correct what {} had said. Import another person's sheet with --annotator NAME."
_SECOND_VOTES = "stored as a second person's, and corrected nothing that {} had said in this file."
_SAME_FILE = "already stored under the name {}. One file counts as one person's votes."


@dataclass(frozen=True)
class Imported:
    """How many of the sheets' answers were new, replaced an earlier answer, or changed nothing."""

    new: int
    changed: int
    unchanged: int
    remarks: tuple[str, ...] = field(default=(), compare=False)
    """A sentence about each kind of thing that was not stored, or was stored on an assumption."""


def merge_sheets(
    store: LabelStore, sheets: Sequence[FilledSheet], annotator: str | None, prefer: Preference | None
) -> Imported:
    """Store what the sheets add to the labels so far. If any row is ambiguous, store nothing and raise an error."""
    merge = _Merge(store, annotator, prefer)
    for sheet in sheets:
        merge.add_sheet(sheet)
    refuse_rows(merge.duplicates, "Nothing was stored. Keep one of the rows, or name each row's annotator.")
    refuse_rows(merge.conflicts, _WHOSE_ADVICE if prefer else _CONFLICT_ADVICE)
    if merge.labels:
        store.add(merge.labels)
    remarks = tuple(
        f"{path}: {count:,} of its answers {'was' if count == 1 else 'were'} {reason}"
        for (path, reason), count in merge.noted.items()
    )
    total = sum(len(sheet.answers) for sheet in sheets)
    return Imported(merge.new, merge.changed, total - merge.new - merge.changed, remarks)


class _Merge:
    """The labels that one import would add. Each sheet is compared with the store and with the sheets before it."""

    def __init__(self, store: LabelStore, annotator: str | None, prefer: Preference | None) -> None:
        self._store, self._annotator, self._prefer = store, annotator, prefer
        self._added: defaultdict[Triple, list[Label]] = defaultdict(list)
        self.labels: list[Label] = []
        self.new = self.changed = 0
        self.noted: Counter[tuple[Path, str]] = Counter()
        """The number of rows that the user should hear about, by file and remark."""
        self.duplicates: list[str] = []
        """The rows that contradict the same person in the same file."""
        self.conflicts: list[str] = []
        """The ambiguous rows."""

    def add_sheet(self, sheet: FilledSheet) -> None:
        """Merge a sheet's answers, taking together the rows that bear the same name."""
        file = os.path.relpath(sheet.path.resolve(), self._store.folder.resolve().parent)
        file = file.encode(errors="replace").decode()
        modified = sheet.path.stat().st_mtime_ns // 1000
        by_name = defaultdict(list)
        for row in sheet.answers:
            by_name[row.annotator, bool(row.queue)].append(row)
        first_rows: dict[tuple[Triple, str], AnswerRow] = {}
        for (signed, _), rows in by_name.items():
            origin = Origin(file=file, login=default_annotator(), modified=modified, signed=signed)
            annotator = self._annotator or self._earlier_name(rows, origin) or signed or origin.login
            labels = [_as_label(row, annotator, origin) for row in rows]
            is_edit = self._is_edit_in_place(sheet, labels)
            for row, label in zip(rows, labels, strict=True):
                first = first_rows.setdefault((label.triple, label.person), row)
                if first.answer == row.answer:
                    self._add_row(sheet.path, row, label, is_edit)
                else:
                    self.duplicates.append(
                        f"{sheet.path}, {row.place}: {annotator} says {row.answer}, but said {first.answer} of the "
                        f"same triple in {first.place}."
                    )

    def _history(self, triple: Triple, queue: Queue | None) -> list[Label]:
        """Return a triple's reviews if a queue is given, and else its blind labels. Neither corrects the other."""
        labels = [*self._store.by_triple.get(triple, ()), *self._added.get(triple, ())]
        return [label for label in labels if bool(label.queue) == bool(queue)]

    def _current(self, label: Label) -> Label | None:
        """Return the label that holds the same person's vote on the same triple."""
        return current_labels(self._history(label.triple, label.queue)).get(label.person)

    def _earlier_name(self, rows: list[AnswerRow], origin: Origin) -> str | None:
        """Return the name that these rows were imported under before, from this file or another Label Studio export."""
        pairs = [(label, row) for row in rows for label in self._history(row.triple, row.queue)]
        from_file = [
            label
            for label, _ in pairs
            if label.origin and _same_file(label.origin, origin) and label.origin.signed == origin.signed
        ]
        if from_file:
            return max(from_file, key=lambda label: label.moment).annotator
        shared = Counter(label.annotator for label, _ in pairs)
        matched = Counter(label.annotator for label, row in pairs if _same_annotation(label, row))
        # One match may be a coincidence, but not most of the triples that both have answered.
        return next((name for name, count in matched.most_common() if 2 * count > shared[name]), None)

    def _is_edit_in_place(self, sheet: FilledSheet, labels: list[Label]) -> bool:
        """Return whether the file continues what was imported from its path, and is not another copy saved there."""
        reversals = 0
        for label in labels:
            if (current := self._current(label)) and _same_file(current.origin, label.origin):
                reversals += label.answer == "correct" and current.answer != "correct"
        blank = sheet.unanswered - {label.triple for label in labels}
        has_lost_answers = any(
            earlier.person == labels[0].person and _same_file(earlier.origin, labels[0].origin)
            for triple in blank
            for earlier in self._history(triple, labels[0].queue)
        )
        return reversals <= MOST_REVERSALS and not has_lost_answers

    def _add_row(self, path: Path, row: AnswerRow, label: Label, is_edit: bool) -> None:
        own = [earlier for earlier in self._history(label.triple, label.queue) if earlier.person == label.person]
        current = self._current(label)
        given_before = any(earlier.via == "sheet" and earlier.answer == label.answer for earlier in own)
        if not current:
            self._add_first_vote(path, row, label)
        elif current.answer == label.answer:
            self._add_details(label, current, own)
        elif current in self._added.get(label.triple, ()) and not given_before:
            self._conflict(path, row, current)  # Nothing says which of two files in one command is the later.
        elif self._prefer == "sheet" or self._is_correction(label, current, is_edit, given_before):
            self._add(label)
            self.changed += 1
            if not (self._prefer or self._is_named(row) or _same_file(current.origin, label.origin)):
                self.noted[path, _TAKEN_AS_OWN.format(label.annotator)] += 1
        elif given_before and not (_same_file(current.origin, label.origin) and _is_later(label, current)):
            self.noted[path, _SUPERSEDED] += 1
        else:
            self._conflict(path, row, current)

    def _add_details(self, label: Label, current: Label, own: list[Label]) -> None:
        """Add a new note or right value to an answer that is stored. An old copy of a sheet takes nothing back."""
        is_edit = self._prefer == "sheet" or (_same_file(current.origin, label.origin) and _is_later(label, current))
        details: dict[str, object] = {}
        if label.note and all(earlier.note != label.note for earlier in own):
            details["note"] = label.note
        is_new_value = label.right_value and all(earlier.right_value != label.right_value for earlier in own)
        if label.right_value != current.right_value and (is_edit or (is_new_value and self._prefer != "stored")):
            details |= {"right_value": label.right_value, "origin": label.origin}
            self.changed += 1
        if details:
            self._add(current.model_copy(update=details | {"seconds": None}))

    def _add_first_vote(self, path: Path, row: AnswerRow, label: Label) -> None:
        """Add a person's first vote on a triple, unless it may be a vote that is stored under another name."""
        history = self._history(label.triple, label.queue)
        alike = [earlier for earlier in history if earlier.answer == label.answer]
        others = list(current_labels(history).values())
        if same := [earlier for earlier in alike if earlier.origin == label.origin or _same_annotation(earlier, row)]:
            self.noted[path, _SAME_FILE.format(same[0].annotator)] += 1
        elif self._is_named(row) or not others:
            self._add(label)
            self.new += 1
            for other in others:
                if not row.annotator and _same_file(other.origin, label.origin):
                    self.noted[path, _SECOND_VOTES.format(other.annotator)] += 1
        elif alike:
            self.noted[path, _COUNTED.format(alike[0].annotator)] += 1
        else:
            self._conflict(path, row, others[-1])

    def _is_named(self, row: AnswerRow) -> bool:
        return bool(self._annotator or row.annotator)

    def _is_correction(self, label: Label, current: Label, is_edit: bool, given_before: bool) -> bool:
        if self._prefer == "stored" or current.via == "page" or not _is_later(label, current):
            return False
        if _same_file(current.origin, label.origin):
            return is_edit
        return label.answer == "wrong" and not given_before

    def _add(self, label: Label) -> None:
        self.labels.append(label)
        self._added[label.triple].append(label)

    def _conflict(self, path: Path, row: AnswerRow, other: Label) -> None:
        if self._prefer == "stored":
            self.noted[path, _SUPERSEDED] += 1
            return
        where = "on the page" if other.via == "page" else "on an earlier sheet"
        if other.origin:
            where = f"in {other.origin.file} when it was imported" if other.moment else f"in {other.origin.file}"
        earlier = f"{other.annotator} said {other.answer} {where}"
        self.conflicts.append(f"{path}, {row.place} says {row.answer}, but {earlier}.")


def _as_label(row: AnswerRow, annotator: str, origin: Origin) -> Label:
    if row.annotation:
        origin = origin.model_copy(update={"annotation": row.annotation})
    return Label(
        triple=row.triple,
        answer=row.answer,
        annotator=annotator,
        via="sheet",
        seconds=row.seconds,
        note=row.note,
        right_value=row.right_value,
        queue=row.queue,
        origin=origin,
    )


def _same_file(first: Origin | None, second: Origin | None) -> bool:
    return bool(first and second and (first.file, first.login) == (second.file, second.login))


def _is_later(label: Label, current: Label) -> bool:
    """Return whether a label's file was saved no earlier than the file, or else the moment, of the current answer."""
    given = current.origin.modified if current.origin else current.moment
    return label.origin is not None and label.origin.modified >= given


def _same_annotation(label: Label, row: AnswerRow) -> bool:
    """Return whether a label and a row are one Label Studio annotation, whose user has a number and an address."""
    stored_name = person_key(label.origin.signed if label.origin else label.annotator)
    row_name = person_key(row.annotator)
    may_be_one_user = stored_name == row_name or stored_name.isdecimal() != row_name.isdecimal()
    if label.via != "sheet" or label.answer != row.answer or not may_be_one_user:
        return False
    if label.origin and label.origin.annotation and row.annotation:
        # Two installations count their annotations alike, but do not time them alike.
        same_time = label.seconds == row.seconds or None in (label.seconds, row.seconds)
        return label.origin.annotation == row.annotation and same_time
    return not label.origin and label.seconds is not None and label.seconds == row.seconds
