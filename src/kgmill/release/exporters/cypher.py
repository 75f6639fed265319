"""A patch in Cypher, for Neo4j, FalkorDB, Memgraph and Neptune.

Each line is one statement, which changes nothing when it is run again. Names reach it only as quoted strings or
between backticks.
"""

import math
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kgmill.errors import KgmillError
from kgmill.release.exporters.base import ExportJob, OutputFile
from kgmill.release.exporters.store_nodes import define_store_nodes

ELEMENT_ID = "~id"
"""Neptune's name for a node's own id, which is no property."""

_VIEWS = """
    create view changes as
    from added where origin != 'merged'
    union all by name select head, relation, tail, 'source' as origin from removed
    anti join moves using (head, relation, tail);
    create view other_nodes as
    select unnest([head, tail, new_head, new_tail]) from moves
    union select unnest([id, kept]) from merged_entities union select unnest([entity, new_entity]) from value_edits;
"""
_MOVES = """
    create table moves as
    with mapped as (
        select head, relation, tail, coalesce(h.kept, head) as new_head, coalesce(t.kept, tail) as new_tail
        from removed anti join withheld using (head, relation, tail)
        left join merged_entities h on h.id = head left join merged_entities t on t.id = tail
    )
    from mapped semi join (from added where origin = 'merged') a
    on (a.head, a.relation, a.tail) = (new_head, mapped.relation, new_tail)
    order by all
"""
_CHANGES = """
    select head, relation, tail, origin, score, reason,
           h.key as head_key, h.value as head_value, h.labels as head_labels,
           t.key as tail_key, t.value as tail_value, t.labels as tail_labels
    from changes join store_nodes as h on h.id = head join store_nodes as t on t.id = tail
    order by origin != 'source', head, relation, tail
"""
_STRING_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", "\n": "\\n", "\r": "\\r", "\t": "\\t"})
_UNSAFE_IN_NAME = re.compile(r"[\r\n\0]|\\[uU]+[0-9A-Fa-f]{4}")
"""Neo4j decodes a Unicode escape between backticks, even into a backtick, and other engines do not."""
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?")
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def changes(job: ExportJob) -> list[OutputFile]:
    """List the relationships to delete and to merge, and then the repairs of duplicates and values."""
    job.connection.execute(_MOVES)
    job.connection.execute(_VIEWS)
    define_store_nodes(job)
    repairs = list(_repairs(job))

    def write(path: Path) -> int:
        count = 0
        with path.open("w", encoding="utf-8", newline="") as file:
            for batch in job.batches(_CHANGES):
                file.writelines(f"{_statement(change)};\n" for change in batch.to_pylist())
                count += len(batch)
            file.writelines(f"{statement};\n" for statement in repairs)
        return count + len(repairs)

    return [OutputFile(write)]


def _match(variable: str, key: str, value: str, labels: list[str]) -> str:
    """Return a clause that binds a variable to the node that has these labels, and this value under its key."""
    pattern = variable + "".join(f":{_name(label)}" for label in labels)
    if key == ELEMENT_ID:
        # As a number, it would match another engine's internal ids, which mean something else.
        return f"MATCH ({pattern}) WHERE id({variable}) = {_string(value)}"
    return f"MATCH ({pattern}) WHERE {variable}.{_name(key)} IN [{', '.join(_spellings(value))}]"


def _statement(change: dict[str, Any]) -> str:
    head = _match("a", change["head_key"], change["head_value"], change["head_labels"])
    tail = _match("b", change["tail_key"], change["tail_value"], change["tail_labels"])
    if change["origin"] == "source":
        relation = ", ".join(_spellings(change["relation"]))
        return f"{head} {tail} MATCH (a)-[r]->(b) WHERE type(r) IN [{relation}] DELETE r"
    marks = ", ".join(f"r.kgmill_{name} = {value}" for name, value in _marks(change))
    return f"{head} {tail} MERGE (a)-[r:{_name(change['relation'])}]->(b) ON CREATE SET {marks}"


def _repairs(job: ExportJob) -> Iterator[str]:
    """Yield the statements that move relationships with their properties, correct values and mark duplicates.

    A duplicate's node is not deleted, since the store may hold relationships that the source does not.
    """
    db = job.connection
    nodes = {
        node: place
        for node, *place in db.sql(
            "select id, key, value, labels from store_nodes where id in (from other_nodes)"
        ).fetchall()
    }

    def match(**ids: str) -> str:
        return " ".join(_match(variable, *nodes[node]) for variable, node in ids.items())

    for head, relation, tail, new_head, new_tail in db.table("moves").fetchall():
        yield (
            f"{match(a=head, b=tail, c=new_head, d=new_tail)} "
            f"MATCH (a)-[r]->(b) WHERE type(r) IN [{', '.join(_spellings(relation))}] "
            f"CREATE (c)-[s:{_name(relation)}]->(d) SET s = properties(r) SET s.kgmill_origin = 'merged' DELETE r"
        )
    edits = db.sql("select entity, attribute, value, new_entity, new_value from value_edits")
    for entity, attribute, value, new_entity, new_value in edits.fetchall():
        stored = f"a.{_name(attribute)}"
        new = _like(stored, value, new_value)
        if entity == new_entity:
            old = dict.fromkeys([*_spellings(value), _number_or_string(value)])
            yield f"{match(a=entity)} WITH a WHERE {stored} IN [{', '.join(old)}] SET {stored} = {new}"
        elif new_value is not None:
            yield f"{match(a=entity, b=new_entity)} SET b.{_name(attribute)} = {new}"
    for duplicate, kept in db.sql("select id, kept from merged_entities order by id").fetchall():
        yield f"{match(a=duplicate)} SET a.kgmill_merged_into = {_string(nodes[kept][1])}"


def _like(stored: str, value: str, new_value: str | None) -> str:
    """Return an expression for a property's new value, which is text if the stored one is. Null removes a property."""
    if new_value is None or new_value == value:
        return "null" if new_value is None else stored
    return f"CASE WHEN {stored} = {_string(value)} THEN {_string(new_value)} ELSE {_number_or_string(new_value)} END"


def _number_or_string(text: str) -> str:
    return text if _NUMBER.fullmatch(text) else _string(text)


def _marks(change: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "origin", _string(change["origin"])
    if change["score"] is not None and math.isfinite(change["score"]):
        yield "score", repr(change["score"]).replace("e+", "e")
    if change["reason"]:
        yield "reason", _string(change["reason"])


def _spellings(identifier: str) -> list[str]:
    """Return the constants that an id may be in a store: kgmill reads numbers as text, and composes accents."""
    texts = dict.fromkeys([identifier, unicodedata.normalize("NFD", identifier)])
    return [*map(_string, texts), *([identifier] if _WHOLE_NUMBER.fullmatch(identifier) else [])]


def _string(text: str) -> str:
    if "\0" in text:
        raise KgmillError(f"Cypher cannot hold {text!r}, which has a null character. Export the changes as rows.")
    return f"'{text.translate(_STRING_ESCAPES)}'"


def _name(text: str) -> str:
    """Return a label, a relationship's type or a property's key between backticks."""
    if _UNSAFE_IN_NAME.search(text):
        raise KgmillError(
            f"Cypher has no safe way to write the name {text!r}, which has a line break or a Unicode escape. "
            "Export the changes as rows, with no --format."
        )
    return f"`{text.replace('`', '``')}`"
