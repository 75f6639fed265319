"""A triple's properties as text for the people who judge it: its qualifiers, dates, provenance and evidence."""

import re
import textwrap
from collections.abc import Collection
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from kgmill.graph.tables import TRIPLE, filled_tables
from kgmill.graph.words import readable
from kgmill.io.sql import database
from kgmill.labels.store import Triple
from kgmill.runtime.wording import counted

MOST_STATEMENTS = 5
MOST_VALUES = 8
"""The most values of one property that are shown."""
LONGEST_VALUE = 600
LONGEST_STATEMENT = 1_500
WORDS_OF_PROSE = 7
"""A property of so many words is likely to be the evidence, and comes first."""

_SCORE = re.compile(r"(^|[^a-z])(score|confidence|conf|probability|prob|suspicion)$")
"""A labeller who saw a model's opinion would tend to follow it, and the audit would then measure less."""
_DIGEST = re.compile(r"""[\["]*[0-9a-f]{8}[0-9a-f-]{24}[0-9a-f|", \]-]*""")
"""Hashes and UUIDs, alone or in a list, tell a person nothing."""
_ROWS = """
    with wanted as (from properties semi join asked using (head, relation, tail)),
    names as (select id, label as value_label from entities where id in (select value from wanted))
    select head, relation, tail, statement, name, label, value, datatype, unit, value_label
    from wanted left join names on id = value and datatype = 'entity'
    order by all
"""


def property_lines(triples: Collection[Triple], graph: Path) -> dict[Triple, list[str]]:
    """Return a line for each statement of each triple that has properties, such as "year: 1998; source: census"."""
    if "properties" not in filled_tables(graph):
        return {}
    with database(properties=graph / "properties", entities=graph / "entities") as db:
        db.register("asked", pa.table(dict(zip(TRIPLE, zip(*triples, strict=True), strict=True))))
        rows = db.sql(_ROWS).to_arrow_table().to_pylist()
    lines: dict[Triple, list[str]] = {}
    for triple, of_triple in groupby(rows, lambda row: (row["head"], row["relation"], row["tail"])):
        statements = groupby(of_triple, lambda row: row["statement"])
        distinct = sorted({line for _, of_statement in statements if (line := _line(list(of_statement)))})
        hidden = len(distinct) - MOST_STATEMENTS
        lines[triple] = distinct[:MOST_STATEMENTS] + (
            [f"and {counted(hidden, 'more statement')}"] if hidden > 0 else []
        )
    return lines


def _line(rows: list[dict[str, str]]) -> str:
    """Return one statement's properties, given its rows in the order of their names."""
    parts = []
    for name, of_name in groupby(rows, lambda row: row["label"] or readable(row["name"])):
        values = [_value(row) for row in of_name if row["value"] and not _DIGEST.fullmatch(row["value"])]
        if values and not _SCORE.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()):
            parts.append(f"{name}: {', '.join(values[:MOST_VALUES])}{', …' if values[MOST_VALUES:] else ''}")
    parts.sort(key=lambda part: len(part.split()) < WORDS_OF_PROSE)
    return textwrap.shorten("; ".join(parts), LONGEST_STATEMENT, placeholder="…")


def _value(row: dict[str, str]) -> str:
    if row["datatype"] == "entity":
        return row["value_label"] or readable(row["value"])
    text = row["value"] if len(row["value"]) <= LONGEST_VALUE else f"{row['value'][:LONGEST_VALUE]}…"
    return f"{text} {readable(row['unit'])}" if row["datatype"] == "quantity" and row["unit"] else text
