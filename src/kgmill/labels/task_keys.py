"""The key that ties a sheet's row to the triple and the sentence that were handed out.

Spreadsheets rewrite ids, such as `007` to `7`, so the key says which triple a row is about. People also edit rows,
and an answer to an edited row says nothing about the original. This module tells the two kinds of change apart.
"""

import hashlib
import json
import re
import unicodedata
from collections import Counter
from contextlib import suppress
from datetime import date
from decimal import Decimal

from kgmill.io.tables import FORMULA
from kgmill.labels.store import QUEUES, Queue, Triple

PREFIX = "task-"
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
DIGITS_SHOWN = 9
"""A spreadsheet that rounds a long decimal to fit its cell keeps at least this many digits."""
DIGITS_KEPT = 15
"""A spreadsheet turns a whole number's later digits into zeros."""
DAY_ZERO = date(1899, 12, 30)
"""A spreadsheet keeps a date as the number of days since this one, and may save that number."""

_NUMBER = r"[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d{1,3})?"
_MONTH = rf"(?:{'|'.join(MONTHS)})[a-z]*+"
_DATE = rf"(?:\d|{_MONTH}|[ap]m|[-/.:, tz])+"
_TRUTH_VALUES = {
    "true": {"true", "wahr", "vrai", "verdadero", "vero", "verdadeiro", "waar"},
    "false": {"false", "falsch", "faux", "falso", "onwaar"},
}


def task_key(triple: Triple) -> str:
    """Return a name for a triple that no spreadsheet mistakes for a number or a date."""
    return PREFIX + hashlib.sha256(json.dumps(triple).encode()).hexdigest()[:16]


def sentence_checksum(sentence: str) -> str:
    """Return a short hash of a sentence, which stays the same when a spreadsheet saves it again."""
    return hashlib.sha256(_essence(sentence).encode()).hexdigest()[:6]


def task_cell(triple: Triple, sentence: str, queue: Queue | None = None) -> str:
    """Return what a sheet's `task` column holds: the triple's key, the checksum of its sentence, and any queue."""
    return "-".join(filter(None, [task_key(triple), sentence_checksum(sentence), queue]))


def queue_in(cell: str) -> Queue | None:
    """Return the review queue that a cell names, alone or after a task's key, if any."""
    return next((queue for queue in QUEUES if cell.lower().rpartition("-")[2] == queue), None)


def split_task_cell(cell: str) -> tuple[str, str]:
    """Return the key and the checksum in a `task` cell. Each is empty if the cell has none."""
    if not cell.lower().startswith(PREFIX):
        return "", ""
    digest, _, rest = cell.lower().removeprefix(PREFIX).partition("-")
    return PREFIX + digest, rest.partition("-")[0]


def is_same_id(original: str, cell: str) -> bool:
    """Return whether a cell holds the original id, or what a spreadsheet makes of that id without being asked."""
    if _essence(original) == _essence(cell):
        return True
    original, cell = original.strip().lower(), cell.lower()
    if re.match(FORMULA, original) and cell.startswith("#"):  # It ran as a formula, and gave an error such as #NAME?.
        return True
    return cell in _TRUTH_VALUES.get(original, ()) or _is_same_number(original, cell) or _is_same_date(original, cell)


def _essence(text: str) -> str:
    """Drop what programs add or change when they save text: spaces, quotes and control characters."""
    visible = filter(str.isprintable, unicodedata.normalize("NFKC", text))
    return re.sub(r"[ '\"\ufffd]", "", "".join(visible))


def _is_same_number(original: str, cell: str) -> bool:
    original, cell = original.replace(",", "."), cell.replace(",", ".")
    if not (re.fullmatch(_NUMBER, original) and re.fullmatch(_NUMBER, cell)):
        return False
    before, after = Decimal(original), Decimal(cell)
    digits = min(len(after.as_tuple().digits), DIGITS_KEPT)
    may_be_rounded = "e" in cell or digits >= (DIGITS_SHOWN if "." in cell else DIGITS_KEPT)
    if may_be_rounded and len(before.as_tuple().digits) > digits:
        last_place = Decimal(10) ** (after.adjusted() + 1 - digits)
        return before == after or (abs(before - after) < last_place and after % last_place == 0)
    return before == after


def _is_same_date(original: str, cell: str) -> bool:
    """Return whether the cell has another layout, such as `02-Jan` for `1-2`, and holds all of the same parts."""
    if re.fullmatch(_NUMBER, cell):
        with suppress(ValueError):
            return "-" in original and (date.fromisoformat(original) - DAY_ZERO).days == float(cell)
        if re.fullmatch(_NUMBER, original):
            return False
    if not (re.fullmatch(_DATE, original) and re.fullmatch(_DATE, cell)):
        return False
    same_layout = re.sub(r"\d", "0", original) == re.sub(r"\d", "0", cell)
    before, after = _date_parts(original), _date_parts(cell)
    if max(after, default=0) < 100:  # The cell shows no century.
        before = [part % 100 for part in before]
    elif max(before, default=0) < 100:  # The spreadsheet has chosen a century.
        after = [part % 100 for part in after]
    return not same_layout and len(before) > 1 and Counter(before) <= Counter(after)


def _date_parts(text: str) -> list[int]:
    """Return a date's numbers, with a month's name as its number."""
    parts = re.findall(rf"\d{{1,9}}|{_MONTH}", text)
    return [int(part) if part.isdecimal() else MONTHS.index(part[:3]) + 1 for part in parts]
