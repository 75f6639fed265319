"""The answers in a filled sheet or a label file, each checked against the triple that was handed out."""

import json
import unicodedata
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from kgmill.errors import KgmillError
from kgmill.graph.tables import TRIPLE
from kgmill.labels.rows import ANSWER_COLUMNS, LABEL_STUDIO_COLUMNS, SheetRow, read_sheet_rows
from kgmill.labels.sheets import COLUMN_WIDTHS
from kgmill.labels.store import SAME_AS, Answer, Queue, Triple
from kgmill.labels.task_keys import is_same_id, queue_in, sentence_checksum, split_task_cell, task_key

# Excel turns a typed TRUE or FALSE into its own language's word.
_WORDS: dict[Answer, str] = {
    "correct": "yes|y|true|t|1|correct|right|ok|✓|✔|ja|oui|si|sí|sim|wahr|vrai|verdadero|vero|verdadeiro|waar",
    "wrong": "no|n|false|f|0|-1|wrong|incorrect|✗|✘|nein|non|não|nee|falsch|faux|falso|onwaar",
    "unsure": "?|cannot tell|can't tell|cant tell|can not tell|unsure|not sure|unknown|don't know|idk",
}
MEANINGS = {word: answer for answer, words in _WORDS.items() for word in words.split("|")}
SHOWN_PROBLEMS = 10
SHOWN_CHARACTERS = 60
EDITED_ROW = (
    "An answer is about the triple as it was handed out. Put the original back, answer for it, "
    "and write your correction in the column `note`."
)
_SHOWN_IN_REVIEW = ("reason", "suggestion", "ids", "queue", "score", "chance", "status")
_NEVER_AN_ANSWER = {*TRIPLE, *(f"{part}_description" for part in TRIPLE), *LABEL_STUDIO_COLUMNS, *_SHOWN_IN_REVIEW}
"""The columns that may hold a word such as "no" without anyone having typed it."""
_NAME_A_QUEUE = ("task", "needed_for", "queue")
"""The columns that tell a review from a blind answer. One is enough, since people delete those that they don't read."""

_QUEUE_TABLES: dict[Queue, set[str]] = {
    "suspects": {"suspicion"},
    "candidates": {"score", "reason"},
    "implied": {"rule", "reason"},
    "breaches": {"constraint", "reason"},
}
"""The columns that give away a queue's own table, to which someone has added a column of answers."""
_SCORES = ("score", "chance", "confidence", "probability")
"""A column whose name ends so may hold a model's opinion."""


class AnswerRow(NamedTuple):
    """A row that has an answer."""

    place: str
    triple: Triple
    answer: Answer
    annotator: str
    """The name in the row, or nothing."""
    note: str | None
    seconds: float | None
    annotation: str
    """Label Studio's id for the annotation, or nothing."""
    unchecked_sentence: str
    """The row's sentence, if its key has no checksum to show that the sentence is unedited."""
    queue: Queue | None
    """The review queue that the row came from. A row of a blind sample has none."""
    right_value: str | None


class UnreadCell(NamedTuple):
    """A cell that someone typed and that no label holds."""

    place: str
    column: str
    text: str
    beside_answer: bool

    def __str__(self) -> str:
        return f"{self.place} has {self.text[:SHOWN_CHARACTERS]!r} in the column `{self.column}`"


@dataclass
class FilledSheet:
    """Everything that people have typed in the rows of a file."""

    path: Path
    answers: list[AnswerRow] = field(default_factory=list)
    unanswered: set[Triple] = field(default_factory=set)
    unread: list[UnreadCell] = field(default_factory=list)
    has_task_keys: bool = False
    """Whether kgmill handed the rows out."""
    remarks: dict[str, None] = field(default_factory=dict)
    """What the user should know of how the answers count, each sentence once."""


class _RowError(Exception):
    """A row cannot be read. The message says why, and the caller adds the place."""


def read_answers(path: Path, tasks: Collection[Triple] = ()) -> list[AnswerRow]:
    """Return the rows that have an answer. `tasks` are the triples that have been handed out."""
    return read_filled_sheet(path, tasks).answers


def read_filled_sheet(path: Path, tasks: Collection[Triple] = ()) -> FilledSheet:
    """Read a whole file, or raise an error that names its unclear rows.

    `tasks` are the triples that have been handed out. They identify the rows whose ids a spreadsheet has rewritten.
    """
    handed_out = {task_key(triple): triple for triple in tasks}
    sheet, problems = FilledSheet(path), []
    for row in read_sheet_rows(path):
        try:
            _read_row(row, sheet, handed_out)
        except _RowError as problem:
            problems.append(f"{path}, {row.place}: {problem}")
    refuse_rows(problems)
    return sheet


def refuse_rows(problems: list[str], advice: str = "") -> None:
    """Raise one error that lists the first problems and then gives the advice, unless there is no problem."""
    if problems:
        hidden = len(problems) - SHOWN_PROBLEMS
        lines = [*problems[:SHOWN_PROBLEMS], f"and {hidden:,} more" if hidden > 0 else "", advice]
        raise KgmillError("\n".join(filter(None, lines)))


@lru_cache(maxsize=1024)
def meaning_of(text: str) -> Answer | None:
    """Return the answer that a cell gives, or None if the cell is not one of the known words."""
    word = unicodedata.normalize("NFKC", text).casefold().translate(str.maketrans("’_−", "' -"))
    word = " ".join(word.split()).rstrip(".!")
    with suppress(ValueError):
        word = f"{float(word.replace(',', '.')):g}"
    return MEANINGS.get(word)


def _read_row(row: SheetRow, sheet: FilledSheet, handed_out: Mapping[str, Triple]) -> None:
    """Add what one row holds to the sheet."""
    cells = row.cells
    key, checksum = split_task_cell(cells.get("task", ""))
    sheet.has_task_keys |= bool(key)
    columns = [name for name in ANSWER_COLUMNS if name in cells]
    if not columns:
        raise KgmillError(f"{sheet.path} has no column of answers. Name one `correct` or `label`.")
    # In someone's own table, a second column such as `label` may be a model's. On a sheet, a person added it.
    filled = [name for name in (columns if key else columns[:1]) if cells[name]]
    sheet.unread += _unread_cells(row, [name for name in filled if meaning_of(cells[name])])
    triple = (cells["head"], cells["relation"], cells["tail"])
    right_value = cells.get("right_value") or None
    if not filled and right_value:
        raise _RowError("there is a right value, but no answer in the column `correct`.")
    if not filled:
        sheet.unanswered.add(handed_out.get(key, triple))
        return

    answer = _answer_in(cells, filled)
    if key and key != task_key(triple):
        triple = _original_triple(key, triple, handed_out.get(key) or _in_ids(cells, key))
    if not all(triple):
        raise _RowError("there is an answer, but no head, relation or tail.")
    if right_value and answer != ("correct" if triple[1] == SAME_AS else "wrong"):
        raise _RowError(f"the answer is {cells[filled[0]]!r}, and yet there is a right value. Clear one of the two.")
    sentence = cells.get("statement", "") if key else ""
    if sentence and checksum and checksum != sentence_checksum(sentence):
        raise _RowError(f"the statement is not the one that was handed out for {' '.join(triple)}. {EDITED_ROW}")
    sheet.answers.append(
        AnswerRow(
            place=row.place,
            triple=triple,
            answer=answer,
            annotator=row.annotator,
            note=cells.get("note") or None,
            seconds=row.seconds,
            annotation=cells.get("annotation_id", "").removesuffix(".0"),
            unchecked_sentence="" if checksum else sentence,
            queue=_queue_of(cells, sheet),
            right_value=right_value,
        )
    )


def _queue_of(cells: Mapping[str, str], sheet: FilledSheet) -> Queue | None:
    """Return the queue whose scores or reasons were in view, if any. A doubt about that becomes a remark."""
    if named := next(filter(None, (queue_in(cells.get(name, "")) for name in _NAME_A_QUEUE)), None):
        return named
    for queue, columns in _QUEUE_TABLES.items():
        if columns <= cells.keys():
            shown = " and ".join(f"`{name}`" for name in sorted(columns))
            remark = (
                f"{sheet.path} shows {shown}, as kgmill's table of {queue} does, so its answers are reviews. They "
                "decide what is released, and no sample counts them. If nobody saw that, import a copy without it."
            )
            sheet.remarks[remark] = None
            return queue
    if column := next((name for name in cells if name.lower().endswith(_SCORES) and cells[name]), None):
        remark = (
            f"{sheet.path} has the column `{column}`, and its answers count as blind labels. If people saw a model's "
            "score while they answered, a gate that counts them may pass too easily."
        )
        sheet.remarks[remark] = None
    return None


def _answer_in(cells: Mapping[str, str], columns: list[str]) -> Answer:
    """Return the answer in the first of these columns, which none of the others may contradict."""
    first, *others = columns
    if not (answer := meaning_of(cells[first])):
        raise _RowError(f"the answer {cells[first][:SHOWN_CHARACTERS]!r} is unclear. Write yes, no or cannot tell.")
    for other in others:
        if meaning_of(cells[other]) not in (answer, None):
            raise _RowError(f"the columns `{first}` and `{other}` give different answers. Keep one of them.")
    return answer


def _in_ids(cells: Mapping[str, str], key: str) -> Triple | None:
    """Return the triple in a review's `ids` cell, which no spreadsheet rewrites, if it is the one that has this key."""
    with suppress(ValueError, TypeError, RecursionError):
        head, relation, tail = map(str, json.loads(cells.get("ids", "")))
        if task_key((head, relation, tail)) == key:
            return head, relation, tail
    return None


def _original_triple(key: str, typed: Triple, handed_out: Triple | None) -> Triple:
    """Return the triple that a key stands for, provided that only a spreadsheet has changed its ids."""
    if not handed_out:
        raise _RowError(f"{key} was not handed out here. Was that cell edited, or is the sheet from another audit?")
    for column, original, cell in zip(TRIPLE, handed_out, typed, strict=True):
        if not is_same_id(original, cell):
            raise _RowError(f"the {column} was {original!r}, and is now {cell[:SHOWN_CHARACTERS]!r}. {EDITED_ROW}")
    return handed_out


def _unread_cells(row: SheetRow, answer_columns: list[str]) -> list[UnreadCell]:
    """Return the row's typed cells, other than its answer and the note that goes with an answer."""
    unread = []
    for column, text in row.cells.items():
        if not text or column in _NEVER_AN_ANSWER or column in answer_columns:
            continue
        if column in COLUMN_WIDTHS and column != "note" and (text.isdecimal() or not meaning_of(text)):
            continue  # The sheet's own columns count only where an answer has slipped into one.
        if column not in ("note", "right_value") or not answer_columns:
            unread.append(UnreadCell(row.place, column, text, beside_answer=bool(answer_columns)))
    return unread
