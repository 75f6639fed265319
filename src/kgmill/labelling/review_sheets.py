"""Sheets for the review queues. They show kgmill's reason, so their answers never count towards a sample."""

import json
import textwrap
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from kgmill.errors import KgmillError
from kgmill.graph.naming import Names
from kgmill.graph.words import readable
from kgmill.io.sql import database
from kgmill.labels.sheets import LONGEST_DESCRIPTION, Row, sheet_row
from kgmill.labels.statements import describe
from kgmill.labels.store import SAME_AS, LabelStore, Queue, Triple
from kgmill.labels.task_keys import task_cell


def triples_of(table: pa.Table) -> list[Triple]:
    """Return what a label on each row of a queue is about. Two possible duplicates make a triple of their own."""
    if "first" in table.column_names:
        return [(row["first"], SAME_AS, row["second"]) for row in table.select(["first", "second"]).to_pylist()]
    return list(zip(*(table[name].to_pylist() for name in ("head", "relation", "tail")), strict=True))


def first_unjudged(file: Path, store: LabelStore, size: int) -> pa.Table:
    """Return the first rows of a queue's file that nobody has judged, with each triple once."""
    if not file.exists():
        raise KgmillError(f"{file} is missing. `kgmill run` builds it.")
    seen, parts = set(store.answers), []
    seen |= {(second, SAME_AS, first) for first, relation, second in seen if relation == SAME_AS}
    with pq.ParquetFile(file) as rows:
        for batch in rows.iter_batches():
            table = pa.Table.from_batches([batch])
            fresh: list[int] = []
            for position, triple in enumerate(triples_of(table)):
                if triple not in seen and len(fresh) < size:
                    seen.add(triple)
                    fresh.append(position)
            parts.append(table.take(pa.array(fresh, pa.int64())))
            if not (size := size - len(fresh)):
                break
        return pa.concat_tables([rows.schema_arrow.empty_table(), *parts])


def review_rows(table: pa.Table, queue: Queue, graph: Path) -> list[Row]:
    """Return the rows of a sheet that asks about each row of a queue's table, with the reason and the likely repair."""
    triples = triples_of(table)
    details = table.select([name for name in ("reason", "repair") if name in table.column_names]).to_pylist()
    names = Names.of(graph, [[row["repair"]] for row in details if row.get("repair")])
    values = _values({end for triple in triples if triple[1] == SAME_AS for end in triple[::2]}, graph)
    rows = []
    for statement, detail in zip(describe(triples, graph), details, strict=True):
        row = sheet_row(statement, queue)
        for part in ("head", "tail"):
            if own := values.get(row[part]):
                row[f"{part}_description"] = "\n".join(filter(None, [row[f"{part}_description"], own]))
        asked = {name: row.pop(name) for name in ("statement", "correct")}
        shown = {
            "right_value": "",
            "note": row.pop("note"),
            "reason": detail.get("reason") or "",
            "suggestion": names.entities.get(repair := detail.get("repair") or "") or repair,
        }
        keys = {
            "task": task_cell(statement.triple, statement.sentence, queue),
            "ids": json.dumps(statement.triple),
        }
        rows.append(asked | shown | row | keys)
    return rows


def _values(entities: set[str], graph: Path) -> dict[str, str]:
    """Return each entity's attributes in one line. Two namesakes may differ in nothing else that a sheet shows."""
    if not entities or not (graph / "attributes").is_dir():
        return {}
    with database(attributes=graph / "attributes") as db:
        db.register("asked", pa.table({"entity": pa.array(entities, pa.string())}))
        rows = db.sql("""
            select entity, list((attribute, name, value) order by attribute, value)
            from attributes semi join asked using (entity) group by entity""").fetchall()
    lines = {entity: "; ".join(f"{name or readable(key)}: {value}" for key, name, value in own) for entity, own in rows}
    return {entity: textwrap.shorten(line, LONGEST_DESCRIPTION, placeholder="…") for entity, line in lines.items()}
