"""Tables for people to open, as CSV, TSV or Parquet."""

import sys
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from kgmill.errors import UsageError
from kgmill.io.files import write_parquet
from kgmill.io.outputs import user_output

SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
FORMULA = r'^[\s"]*[=+@-]'
"""A spreadsheet runs a cell that starts like this."""
HARMLESS = r"^[+-]?[0-9.]*(e[+-]?[0-9]+)?$"
"""A signed number starts like a formula, and is safe to leave as it is."""
ROWS_AT_ONCE = 10_000


def check_suffix(path: Path) -> None:
    """Refuse a file name whose ending names no format that `write_table` knows."""
    if path.suffix.lower() not in (*SEPARATORS, ".parquet"):
        raise UsageError(f"{path}: the name must end in .csv, .tsv or .parquet.")


def write_table(path: Path, table: pa.Table) -> None:
    """Write a table to a file that the user named, in the format that the name's ending asks for."""
    check_suffix(path)
    with user_output(path) as scratch:
        if path.suffix.lower() == ".parquet":
            write_parquet(scratch, table)
            return
        with scratch.open("w", encoding="utf-8") as file:
            file.writelines(text_lines(table, SEPARATORS[path.suffix.lower()]))


def print_table(table: pa.Table) -> None:
    """Print a table as tab-separated text."""
    sys.stdout.buffer.writelines(map(str.encode, text_lines(table, "\t")))


def text_lines(table: pa.Table, separator: str) -> Iterator[str]:
    """Yield the header line, and then the rows' lines in batches."""
    yield separator.join(_cells(pa.array(table.column_names), separator).to_pylist()) + "\n"
    for batch in table.to_batches(ROWS_AT_ONCE):
        cells = [_cells(column, separator) for column in batch.columns]
        rows = pc.binary_join_element_wise(*cells, separator)
        yield "".join(f"{row}\n" for row in rows.to_pylist())


def _cells(column: pa.Array, separator: str) -> pa.Array:
    """Return a column's values as the text of cells.

    Text that a spreadsheet would run as a formula gets an apostrophe before it. Tab-separated text has no quoting, so
    its tabs and line breaks become spaces.
    """
    cells = column.cast(pa.string()).fill_null("")
    if pa.types.is_floating(column.type):
        return cells
    formula = pc.and_not(pc.match_substring_regex(cells, FORMULA), pc.match_substring_regex(cells, HARMLESS))
    cells = pc.if_else(formula, pc.binary_join_element_wise("'", cells, ""), cells)
    if separator == "\t":
        return pc.replace_substring_regex(cells, r"[\t\r\n]+", " ")
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(cells, r'[",;\t\r\n]'), quoted, cells)
