"""Users' files of queries and of triples, through a predictor."""

from pathlib import Path

import pyarrow as pa

from kgmill.errors import KgmillError
from kgmill.extraction.delimited import Rows, read_rows
from kgmill.fusion.limits import Texts
from kgmill.fusion.predictor import PROBLEMS_EXPLAINED, BadQuery, Predictor, Row
from kgmill.graph.tables import TRIPLE
from kgmill.io.tables import check_suffix, print_table, write_table
from kgmill.runtime.progress import say


def predict_file(
    predictor: Predictor, file: Path, out: Path | None, top: int, types: Texts = (), among: Texts | None = None
) -> None:
    """Answer a file of queries, and write the answers to `out` or else print them."""
    rows, queries = _read(file, out)
    try:
        table, problems = predictor.predict_many(queries, top, types=types, among=among)
    except BadQuery as error:
        raise KgmillError(f"{file}, line {rows.lines[error.number]}: {error}") from None
    _report(file, rows, problems, "answers")
    _write(table, out)


def score_file(predictor: Predictor, file: Path, out: Path | None) -> None:
    """Add a score to each row of a file of triples. A column that is called `score` becomes `previous_score`."""
    rows, triples = _read(file, out)
    table, problems = predictor.score_many(triples)
    _report(file, rows, problems, "score")
    given = rows.table
    if "score" in given.column_names:
        # An earlier `previous_score` moves along too, so that no two columns share a name.
        names = [f"previous_{name}" if name.endswith("score") else name for name in given.column_names]
        given = given.rename_columns(names)
    _write(given.append_column("score", table["score"]), out)


def _read(file: Path, out: Path | None) -> tuple[Rows, list[Row]]:
    """Read a table of triples, once it is clear that the output could be written."""
    if out:
        check_suffix(out)
    if out and out.exists() and out.samefile(file):
        raise KgmillError(f"{out} is the input. Give --out another name.")
    rows = read_rows(file)
    return rows, list(zip(*(rows.table[column].to_pylist() for column in TRIPLE), strict=True))


def _report(file: Path, rows: Rows, problems: dict[int, str], lacking: str) -> None:
    """Say which rows got no result. If none got one, that is an error."""
    explained = list(problems.items())[:PROBLEMS_EXPLAINED]
    lines = [f"{file}, line {rows.lines[number]}: {cause}" for number, cause in explained]
    message = "\n".join([*lines, f"{len(problems):,} of {len(rows.lines):,} rows have no {lacking}."])
    if problems and len(problems) == len(rows.lines):
        raise KgmillError(message)
    if problems:
        say(message)


def _write(table: pa.Table, out: Path | None) -> None:
    if out:
        write_table(out, table)
    else:
        print_table(table)
