"""Writing tasks as CSV, as an Excel workbook, or for Label Studio."""

import csv
import io
import json
import re
import textwrap
from collections.abc import Callable
from pathlib import Path

from kgmill.errors import UsageError
from kgmill.io.tables import FORMULA
from kgmill.labels.statements import Statement
from kgmill.labels.task_keys import task_cell

Row = dict[str, str]
COLUMN_WIDTHS = {
    "statement": 60,
    "correct": 12,
    "note": 20,
    "properties": 45,
    "head_description": 45,
    "relation_description": 30,
    "tail_description": 45,
    "head_link": 20,
    "tail_link": 20,
    "needed_for": 14,
    "head": 14,
    "relation": 14,
    "tail": 14,
    "task": 29,
    "annotator": 14,
}
"""A sheet's columns in order, with their widths in a workbook."""
REVIEW_WIDTHS = {"right_value": 20, "reason": 60, "suggestion": 20, "ids": 14}
"""The columns that a review queue's sheet has besides."""
USUAL_WIDTH = 14
LONGEST_DESCRIPTION = 400
"""A description is cut to this many characters, so that a row stays readable."""
ANSWER_COLOUR = "FFF6D5"
"""The pale yellow of the cells to fill in."""
LABEL_STUDIO_CONFIG = Path(__file__).parent / "resources" / "label-studio.xml"


def sheet_row(statement: Statement, purpose: str) -> Row:
    """Return the row that asks about a statement, with every column and no answer."""
    row = {
        "statement": statement.sentence,
        "properties": "\n".join(statement.properties),
        "needed_for": purpose,
        "task": task_cell(statement.triple, statement.sentence),
    }
    for part, term in {"head": statement.head, "relation": statement.relation, "tail": statement.tail}.items():
        description = textwrap.shorten(term.description, LONGEST_DESCRIPTION, placeholder="…")
        row |= {part: term.id, f"{part}_description": description, f"{part}_link": term.link}
    return {column: row.get(column, "") for column in COLUMN_WIDTHS}


def as_csv(rows: list[Row]) -> bytes:
    """Return the rows as CSV that a spreadsheet opens without running any cell."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_columns(rows))
    for row in rows:
        # An apostrophe stops a spreadsheet from running a cell as a formula.
        writer.writerow(f"'{cell}" if re.match(FORMULA, cell) else cell for cell in row.values())
    return text.getvalue().encode("utf-8-sig")  # Without the byte order mark, Excel assumes a Windows code page.


def as_xlsx(rows: list[Row]) -> bytes:
    """Return the rows as a workbook in which every cell is text, with a list of answers to choose from."""
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.styles import Alignment, Font, PatternFill
    from openpyxl.worksheet.datavalidation import DataValidation

    book, widths = Workbook(), COLUMN_WIDTHS | REVIEW_WIDTHS
    sheet = book.active
    sheet.title = "labels"
    header = {name: name for name in _columns(rows)}
    for number, row in enumerate([header, *rows], 1):
        for column, (name, text) in enumerate(row.items(), 1):
            cell = sheet.cell(number, column, ILLEGAL_CHARACTERS_RE.sub("\ufffd", text) or None)
            cell.data_type, cell.number_format = "s", "@"  # Both mean text: to the file format, and to Excel.
            cell.alignment = Alignment(
                wrap_text=name.endswith(("statement", "properties", "description", "reason")), vertical="top"
            )
            cell.font = Font(bold=row is header or name == "statement")
            if name in ("correct", "right_value"):
                cell.fill = PatternFill("solid", fgColor=ANSWER_COLOUR)
            sheet.column_dimensions[cell.column_letter].width = widths.get(name, USUAL_WIDTH)
    choices = DataValidation(type="list", formula1='"yes,no,cannot tell"', allow_blank=True)
    choices.add(f"B2:B{len(rows) + 1}")
    sheet.add_data_validation(choices)
    sheet.freeze_panes = "C2"  # The header, the statement and the answer stay in view.
    sheet.auto_filter.ref = sheet.dimensions
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def as_label_studio(rows: list[Row]) -> bytes:
    """Return the rows as Label Studio's tasks, without the columns that its annotations supply."""
    supplied = ("correct", "right_value", "note", "annotator")
    tasks = [{"data": {name: text for name, text in row.items() if name not in supplied}} for row in rows]
    return json.dumps(tasks, indent=1, ensure_ascii=False).encode()


def _columns(rows: list[Row]) -> list[str]:
    return list(rows[0] if rows else COLUMN_WIDTHS)


def writer_for(form: str) -> Callable[[list[Row]], bytes]:
    """Return the function that writes sheets whose names end in `form`."""
    writers = {"csv": as_csv, "xlsx": as_xlsx, "json": as_label_studio}
    if form.lower() not in writers:
        raise UsageError(f"A sheet's name must end in .csv, .xlsx or, for Label Studio, .json, and not in '.{form}'.")
    return writers[form.lower()]
