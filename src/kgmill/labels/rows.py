"""Reading the rows of a filled sheet as text: from a text table, Parquet, a workbook or Label Studio's JSON."""

import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from kgmill.errors import KgmillError
from kgmill.extraction.delimited import Columns, read_rows
from kgmill.graph.tables import TRIPLE
from kgmill.io import workbooks
from kgmill.io.files import read_json
from kgmill.labels.sheets import COLUMN_WIDTHS, REVIEW_WIDTHS
from kgmill.labels.store import LABEL_STUDIO_USER
from kgmill.labels.task_keys import PREFIX

ANSWER_COLUMNS = ("correct", "label", "answer", "verdict", "is_correct", "judgement", "judgment")
LABEL_STUDIO_COLUMNS = ("id", "annotation_id", "created_at", "updated_at", "lead_time", "agreement")
"""What Label Studio adds to a task in its CSV and its JSON-MIN."""
LONGEST_LEAD_TIME = 1e6
"""No annotation takes this many seconds, so a larger figure is not a measurement."""


class SheetRow(NamedTuple):
    """A row's cells by the name of their column, and where a person would find the row."""

    place: str
    cells: dict[str, str]

    @property
    def annotator(self) -> str:
        """Return the name that the row gives, spelt the same in each of Label Studio's exports."""
        name = self.cells.get("annotator", "")
        number = name.removesuffix(".0")  # A column of numbers with gaps in it may be saved as decimals.
        return LABEL_STUDIO_USER + number if "annotation_id" in self.cells and number.isdecimal() else name

    @property
    def seconds(self) -> float | None:
        """Return the time that Label Studio measured, if any."""
        with suppress(KeyError, ValueError):
            if 0 <= (seconds := float(self.cells["lead_time"])) < LONGEST_LEAD_TIME:
                return round(seconds, 1)
        return None


class _SheetColumns(Columns):
    def match(self, row: Sequence[str]) -> list[str] | None:
        """Also name a column whose heading is empty or repeated, because someone may have typed answers in it."""
        names = super().match(row)
        return names and [
            name if name and name not in names[:position] else f"{name} (column {position + 1})".strip()
            for position, name in enumerate(names)
        ]


_COLUMNS = _SheetColumns(
    required=TRIPLE,
    optional=(*ANSWER_COLUMNS, *COLUMN_WIDTHS, *REVIEW_WIDTHS, "queue", *LABEL_STUDIO_COLUMNS),
    headerless=(*TRIPLE, "correct"),
)


def read_sheet_rows(path: Path) -> Iterator[SheetRow]:
    """Yield a file's rows, with or without an answer. Each of Label Studio's annotations is a row of its own."""
    if not path.is_file():
        raise KgmillError(f"{path}: no such file.")
    if workbooks.is_workbook(path) or zipfile.is_zipfile(path):
        return _workbook_rows(path)
    return _label_studio_rows(path) if path.suffix.lower() == ".json" else _table_rows(path)


def _table_rows(path: Path) -> Iterator[SheetRow]:
    rows = read_rows(path, _COLUMNS)
    for line, cells in zip(rows.lines.tolist(), rows.table.to_pylist(), strict=True):
        yield SheetRow(f"row {line}", cells)


def _workbook_rows(path: Path) -> Iterator[SheetRow]:
    titles = workbooks.filled_worksheets(path, str(path))
    worksheets = {title: list(workbooks.worksheet_rows(path, title, str(path))) for title in titles}
    found_header = False
    for title, rows in worksheets.items():
        prefix = f"{title}, " if len(worksheets) > 1 else ""
        width = max(map(len, rows), default=0)
        names = None
        for number, row in enumerate(rows, 1):
            padded = row + [""] * (width - len(row))
            if header := _COLUMNS.match(padded):
                names, found_header = header, True
            elif names:
                yield SheetRow(f"{prefix}row {number}", dict(zip(names, padded, strict=True)))
    if not found_header:
        raise KgmillError(f"{path}: no worksheet has a header that names head, relation and tail.")


def _label_studio_rows(path: Path) -> Iterator[SheetRow]:
    """Read the full export, JSON-MIN, or the file of tasks itself with answers typed into it."""
    tasks = read_json(path)
    if not isinstance(tasks, list):
        raise KgmillError(f"{path} is not a Label Studio export, which is a list of tasks.")
    for number, task in enumerate(tasks, 1):
        try:
            for cells in _task_cells(task):
                yield SheetRow(f"task {number}", cells)
        except (AttributeError, KeyError, TypeError):
            raise KgmillError(f"{path}, task {number}: it is not a Label Studio task with a triple in it.") from None


def _task_cells(task: dict[str, Any]) -> Iterator[dict[str, str]]:
    """Yield the cells of each annotation, and of the task itself if it can hold an answer."""
    typed_beside = {name: task[name] for name in (*ANSWER_COLUMNS, "right_value", "note", "annotator") if name in task}
    data = task.get("data", task) | typed_beside
    cells = {"annotation_id": ""} | {name: _text(data[name]) for name in (*TRIPLE, *data)}
    # In tasks that kgmill did not write, an answer among the data may be a model's.
    if "data" not in task or cells.get("task", "").startswith(PREFIX):
        yield cells if cells.keys() & ANSWER_COLUMNS else cells | {"correct": ""}
    for annotation in task.get("annotations") or []:
        if not annotation.get("was_cancelled"):
            yield cells | _annotation_cells(annotation)


def _annotation_cells(annotation: dict[str, Any]) -> dict[str, str]:
    """Return an annotation as the cells that Label Studio's CSV has for it."""
    values = [result["value"] for result in annotation.get("result") or []]
    return {
        "correct": " / ".join(choice for value in values for choice in value.get("choices", [])),
        "annotator": _text(annotation.get("completed_by")),
        "annotation_id": _text(annotation.get("id")),
        "lead_time": _text(annotation.get("lead_time")),
    }


def _text(value: object) -> str:
    if isinstance(value, dict):  # Label Studio gives a user as a number, or as an object like this.
        value = value.get("email") or value.get("id")
    return "" if value is None else str(value).strip()
