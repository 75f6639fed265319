"""The questions about changes, and their answers.

Every question is "is this true?", about a triple, an attribute's value or a name, whether it came or went. So people
are never told which answer would let a change through, and an answer is a plain verdict on that one fact.
"""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from kgmill.audit.changes.baseline import Baseline
from kgmill.audit.paths import AuditPaths
from kgmill.audit.sampling.ordering import as_table
from kgmill.graph.words import readable
from kgmill.io.sql import database
from kgmill.labels.statements import Statement, Term, describe
from kgmill.labels.store import NAME, Answer, Triple

NAME_TERM = Term(NAME, "name", "Judge by the entity's id, link and description.", "", "[X] is called “[Y]” .", True)

_IN_REFERENCE = f"""
    with known as (
        select entity as head, attribute as relation, value from attributes
        union all select id, '{NAME}', unnest(list_append(aliases, label)) from entities where label is not null
    )
    select head, relation, tail, bool_or(value = tail) from asked join known using (head, relation) group by all
"""
_ATTRIBUTES = """
    select head, relation, tail, min(name), min(unit) filter (datatype = 'quantity')
    from asked join attributes on (entity, attribute, value) = (head, relation, tail) group by all
"""


def reference_answers(reference: Path, literals: Collection[Triple]) -> dict[Triple, Answer]:
    """Return what a reference graph's folder says of names and values. Where it has none, it says nothing."""
    if not literals:
        return {}
    with database(attributes=reference / "attributes", entities=reference / "entities") as db:
        db.register("asked", as_table(literals))
        rows = db.sql(_IN_REFERENCE).fetchall()
    return {(head, relation, tail): "correct" if is_there else "wrong" for head, relation, tail, is_there in rows}


def describe_tasks(triples: Collection[Triple], paths: AuditPaths) -> list[Statement]:
    """Return any task of an audit as a statement. What the graph has lost is described as it was at the last pass."""
    statements = describe(triples, paths.graph)
    unclear = [each.triple for each in statements if not each.in_graph]
    if not unclear or not paths.baseline or not (baseline := Baseline.load(paths.baseline)):
        return statements
    earlier = {each.triple: each for each in describe(unclear, baseline.graph)}
    attributes = _attributes(unclear, baseline.graph) | _attributes(unclear, paths.graph)

    def completed(today: Statement) -> Statement:
        if not (before := earlier.get(today.triple)):
            return today
        text = Term(today.tail.id, today.tail.id, "", "", "", True)
        if today.relation.id == NAME:
            # Under its new name, any entity would seem to be rightly named.
            return Statement(replace(before.head, name=f"The entity {readable(before.head.id)}"), NAME_TERM, text)
        head, relation, tail = (
            now if now.in_graph else replace(then, in_graph=False)
            for now, then in ((today.head, before.head), (today.relation, before.relation), (today.tail, before.tail))
        )
        if today.triple not in attributes:
            return replace(today, head=head, relation=relation, tail=tail)
        name, unit = attributes[today.triple]
        value = replace(text, name=f"{text.name} {readable(unit)}") if unit else text
        return Statement(head, replace(relation, name=name or relation.name), value)

    return [*map(completed, statements)]


def _attributes(triples: Collection[Triple], graph: Path) -> dict[Triple, tuple[str | None, str | None]]:
    """Return the attribute's name and the value's unit, for those of the triples that are values in a graph."""
    with database(attributes=graph / "attributes") as db:
        db.register("asked", as_table(triples))
        return {(row[0], row[1], row[2]): (row[3], row[4]) for row in db.sql(_ATTRIBUTES).fetchall()}
