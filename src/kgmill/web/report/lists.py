"""The report's lists of triples. The page shows the start of each, and a CSV file beside it has the rest."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from kgmill.audit.outcome import ADDITIONS, REJECTED_PROPOSAL, SAMPLE, WITHHELD
from kgmill.graph.naming import Names
from kgmill.graph.tables import TRIPLE
from kgmill.io.files import replacing
from kgmill.io.sql import database
from kgmill.io.tables import text_lines
from kgmill.labels.store import SAME_AS

FOLDER = "lists"
"""The name of the folder of CSV files, which lies beside the page."""
BEST_LISTED, WRONG_LISTED = 200, 10_000
"""The page shows so many rows of a ranked list, and of a list of wrong triples."""
QUEUE_SAVED, SUSPECTS_SAVED = 100_000, 10_000
"""The file of a queue stops at so many rows, since every release keeps it. The suspects rank the whole graph."""
ROWS_AT_ONCE = 100_000


@dataclass(frozen=True)
class _Query:
    table: str
    condition: str = "true"
    without: tuple[str, ...] = ()
    """The tables whose triples are left out."""
    shown: int = BEST_LISTED
    saved: int | None = None

    @property
    def sql(self) -> str:
        if not self.without:
            return f"from {self.table} where {self.condition}"
        joins = " ".join(f"anti join {table} using (head, relation, tail)" for table in self.without)
        numbered = f"select *, row_number() over () as place from {self.table} where {self.condition}"
        return f"select * exclude (place) from ({numbered}) {joins} order by place"


QUERIES = {
    "source_errors": _Query("withheld", f"kind != '{REJECTED_PROPOSAL}'", shown=WRONG_LISTED),
    "rejected_proposals": _Query("withheld", f"kind = '{REJECTED_PROPOSAL}'", shown=WRONG_LISTED),
    "unsure": _Query("sample", "unsure", shown=WRONG_LISTED),
    "additions": _Query("additions", "origin != 'implied'"),
    "implied": _Query("additions", "origin = 'implied'"),
    "candidates": _Query("candidates", without=("withheld", "additions"), saved=QUEUE_SAVED),
    "implied_waiting": _Query("implied", without=("withheld", "additions"), saved=QUEUE_SAVED),
    "suspects": _Query("suspects", saved=SUSPECTS_SAVED),
    "breaches": _Query("breaches", without=("withheld",), saved=QUEUE_SAVED),
    "duplicates": _Query("pairs", saved=QUEUE_SAVED),
}
PAIRS = f"""
    create view pairs as
    select "first" as head, '{SAME_AS}' as relation, "second" as tail, * exclude ("first", "second") from duplicates
"""
NAME_COLUMNS = [f"{part}_name" for part in TRIPLE]


@dataclass(frozen=True)
class Listed:
    """The first rows of a list, the length of the whole list, and the file that has more of it."""

    rows: list[dict[str, Any]]
    total: int
    link: str = ""
    saved: int = 0
    """The number of rows in the file."""


def triple_lists(graph: Path, audit: Path, queues: dict[str, Path], out: Path) -> dict[str, Listed]:
    """Write each list that has rows into the folder `out`, and return them all. A queue that has no file is empty."""
    tables = {"withheld": audit / WITHHELD, "sample": audit / SAMPLE, "additions": audit / ADDITIONS}
    tables |= {name: file for name, file in queues.items() if file.exists()}
    lists = dict.fromkeys(QUERIES, Listed([], 0))
    with database(None, **tables) as connection:
        if "duplicates" in tables:
            connection.execute(PAIRS)
            tables["pairs"] = tables["duplicates"]
        for name, query in QUERIES.items():
            if query.table in tables and (total := len(relation := connection.sql(query.sql))):
                saved = min(total, query.saved or total)
                flat = [f'"{column}"' for column in relation.columns if column != "support"]
                rows = _named(graph, relation.select(", ".join(flat)).limit(saved).to_arrow_table())
                lists[name] = save_list(out, name, rows, query.shown, total)
    return lists


def save_list(out: Path, name: str, rows: pa.Table, shown: int, total: int) -> Listed:
    """Write the rows as CSV, and return what the page shows of them."""
    file = out / f"{name.replace('_', '-')}.csv"
    with replacing(file) as scratch, scratch.open("w", encoding="utf-8-sig") as text:  # Excel needs the mark.
        text.writelines(text_lines(rows, ","))
    return Listed(rows[:shown].to_pylist(), total, f"{FOLDER}/{file.name}", len(rows))


def _named(graph: Path, table: pa.Table) -> pa.Table:
    """Return the rows with the names of their heads, relations and tails after the ids. A literal stands for itself."""
    parts = []
    for start in range(0, len(table), ROWS_AT_ONCE):
        rows = table.slice(start, ROWS_AT_ONCE)
        triples = list(zip(*rows.select(TRIPLE).to_pydict().values(), strict=True))
        literals = rows["literal"].to_pylist() if "literal" in rows.column_names else [False] * len(rows)
        names = Names.of(graph, triples)
        names.relations[SAME_AS] = "may be the same as"
        named = [
            (names.entity(head), names.relation(relation), tail if is_literal else names.entity(tail))
            for (head, relation, tail), is_literal in zip(triples, literals, strict=True)
        ]
        columns = {part: rows[part] for part in TRIPLE} | dict(zip(NAME_COLUMNS, zip(*named, strict=True), strict=True))
        parts.append(pa.table(columns | {name: rows[name] for name in rows.column_names if name not in TRIPLE}))
    return pa.concat_tables(parts)
