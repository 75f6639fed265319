"""What the graph says of one entity, in groups, and which of its neighbours a drawing shows."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import PurePosixPath
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, Field

from kgmill.serving.graph_view import GraphView
from kgmill.workbench.queues.listing import Row

MOST_DRAWN, MOST_PROPOSALS_DRAWN = 16, 2


class Value(BaseModel):
    """The other end of a triple, or a literal value."""

    id: str | None = Field(description="The entity's id. A literal has none.")
    name: str
    sources: list[str]


class FactGroup(BaseModel):
    """What an entity has for one relation in one direction, or for one attribute."""

    relation: str
    name: str
    is_incoming: bool = Field(description="Whether the entity is the tail of these triples.")
    total: int
    values: list[Value]


@dataclass(frozen=True)
class Neighbour:
    """A box in the drawing of an entity's neighbourhood."""

    id: str
    name: str
    relation_name: str
    is_incoming: bool
    is_proposed: bool = False


def fact_groups(graph: GraphView, entity: str, relation: str | None, offset: int, limit: int) -> list[FactGroup]:
    """Return the entity's triples as a head, its values, and its triples as a tail, with `limit` rows of each group."""
    kinds = [
        (graph.outgoing(entity), "relation", "tail"),
        (graph.values(entity), "attribute", "value"),
        (graph.incoming(entity), "relation", "head"),
    ]
    groups = []
    for table, key, other in kinds:
        rows = table if relation is None else table.filter(pc.equal(table[key], relation))
        own = [
            FactGroup(
                relation=predicate,
                name=graph.predicate_name(predicate),
                is_incoming=other == "head",
                total=total,
                values=[_value(graph, row, other) for row in shown],
            )
            for predicate, (total, shown) in _grouped(rows, key, offset, limit).items()
        ]
        groups += sorted(own, key=lambda group: group.name.casefold())
    return groups


def source_counts(graph: GraphView, entity: str) -> dict[str, int]:
    """Return how many of the entity's triples each source states, the largest first."""
    incoming = graph.incoming(entity)
    triples = pa.concat_tables([graph.outgoing(entity), incoming.filter(pc.not_equal(incoming["head"], entity))])
    counts: defaultdict[str, int] = defaultdict(int)
    for row in pc.list_flatten(triples["sources"]).value_counts().to_pylist():
        counts[_file_name(row["values"])] += row["counts"]
    return dict(sorted(counts.items(), key=lambda item: -item[1]))


def neighbourhood(entity: str, groups: list[FactGroup], proposals: list[Row]) -> list[Neighbour]:
    """Return the neighbours to draw, heads first. Each relation gets one before any gets two."""
    proposed = [
        Neighbour(row.head, row.head_name, row.relation_name, is_incoming=True, is_proposed=True)
        if row.tail == entity
        else Neighbour(row.tail, row.tail_name, row.relation_name, is_incoming=False, is_proposed=True)
        for row in proposals[:MOST_PROPOSALS_DRAWN]
    ]
    by_group = [
        [Neighbour(value.id, value.name, group.name, group.is_incoming) for value in group.values if value.id]
        for group in groups
    ]
    in_turns = list(filter(None, chain.from_iterable(zip_longest(*by_group))))
    drawn = [*in_turns[: MOST_DRAWN - len(proposed)], *proposed]
    return sorted(drawn, key=lambda each: (not each.is_incoming, each.is_proposed, each.relation_name.casefold()))


def _grouped(table: pa.Table, key: str, offset: int, limit: int) -> dict[str, tuple[int, list[dict[str, Any]]]]:
    """Return each key's number of rows and a page of them. Only that page of a hub's rows becomes Python objects."""
    numbered = pa.table({"key": table[key], "row": pa.arange(0, len(table))})
    groups = numbered.group_by("key", use_threads=False).aggregate([("row", "list")])
    pages = pc.list_slice(groups["row_list"], offset, offset + limit)
    rows = iter(table.take(pc.list_flatten(pages)).to_pylist())
    sizes = (pc.list_value_length(lists).to_pylist() for lists in (groups["row_list"], pages))
    return {
        name: (total, [next(rows) for _ in range(shown)])
        for name, total, shown in zip(groups["key"].to_pylist(), *sizes, strict=True)
    }


def _value(graph: GraphView, row: dict[str, Any], column: str) -> Value:
    if column != "value":
        sources = list(map(_file_name, row["sources"] or ()))
        return Value(id=row[column], name=graph.entities.name(row[column]), sources=sources)
    unit = graph.entities.name(row["unit"]) if row["unit"] and row["datatype"] == "quantity" else ""
    return Value(id=None, name=f"{row['value'] or ''} {unit}".strip(), sources=[])


def _file_name(source: str) -> str:
    return PurePosixPath(source).name or source
