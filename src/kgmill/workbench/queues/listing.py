"""What the API says about a queue: a page of its rows, with the facets, and one row's card."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from kgmill.labels.store import Answer, Label, Triple, current_labels
from kgmill.serving.context import Context, context_of
from kgmill.serving.graph_view import Ints
from kgmill.web.subgraph import Subgraph, subgraph
from kgmill.workbench.queues.review import STATUSES, Review, Selection, Status
from kgmill.workbench.queues.table import MEMBER_SCORE, QueueTable

MOST_CHOICES = 200
"""A facet lists no more values than this, the commonest first."""
MOST_REASONS = 5
EXPLORING = "Nothing speaks against it, but it stands for many triples that could be wrong together"


class Row(BaseModel):
    """One statement of a queue. A pair of duplicates is (first, `kgmill:same_as`, second)."""

    head: str
    relation: str
    tail: str
    head_name: str
    relation_name: str
    tail_name: str
    literal: bool = Field(description="Whether the tail is a value, and not an entity.")
    score: float | None
    kind: str = Field(description="The kind of reason.")
    reason: str | None
    status: Status
    open_for: str | None = Field(None, description="The colleague who has this row's card open.")


class Choice(BaseModel):
    """A value of a facet, with the number of rows that choosing it would leave."""

    value: str
    name: str
    rows: int


class Listing(BaseModel):
    """A page of a queue."""

    is_written: bool = Field(description="Whether a run has written this queue.")
    size: int = Field(description="The number of rows in the whole queue.")
    total: int = Field(description="The number of rows that the filters leave.")
    offset: int
    score_title: str | None
    rows: list[Row]
    facets: dict[str, list[Choice]]


class Remark(BaseModel):
    """A person's standing verdict on a statement, or the note that they left when they skipped it."""

    annotator: str
    answer: Answer | None
    right_value: str | None
    note: str | None


class Card(Row):
    """A row with all that helps to judge it."""

    pieces: list[str] = Field(description="The sentence, with `[X]` for the head and `[Y]` for the tail.")
    relation_description: str
    reasons: list[str]
    constraints: list[str] = Field(description="The ids of the constraints that it breaks.")
    support: list[Triple] = Field(description="The triples that the reason rests on, or that conflict with it.")
    drawing: str = Field(description="The statement and its support as SVG, or nothing if it has no support.")
    member_scores: dict[str, float]
    repair: str | None = Field(description="The likely right tail, spelt so that it can be sent as `right_value`.")
    may_have_properties: bool = Field(description="Whether `/api/properties` may have more about it.")
    remarks: list[Remark]
    context: Context


def listing(review: Review, selection: Selection, offset: int, limit: int, held: Mapping[Triple, str]) -> Listing:
    """Return a page of the selected rows. `held` says who has which row open."""
    table, positions = review.table, selection.rows[offset : offset + limit]
    relation_ids = [*table.graph.relations.positions, *table.relations.extra]
    facets = {
        "status": _choices(selection, "status", selection.statuses, list(STATUSES), str),
        "relation": _choices(selection, "relation", table.relation_codes, relation_ids, table.graph.predicate_name),
        "reason": _choices(selection, "reason", table.group_codes, table.group_names, _in_words),
    }
    rows = [
        Row(**_fields(table, selection, position, row), open_for=held.get(_triple(row)))
        for position, row in zip(positions.tolist(), table.rows(positions), strict=True)
    ]
    return Listing(
        is_written=review.is_written,
        size=len(table),
        total=len(selection.rows),
        offset=offset,
        score_title=selection.ranking.score_title,
        rows=rows,
        facets=facets,
    )


def card(
    table: QueueTable,
    selection: Selection,
    positions: Ints,
    labels: list[Label],
    draw: Callable[[Subgraph], str],
    link: Callable[[str], str],
) -> Card:
    """Return the card of the triple in these rows, given its labels. A triple has a row for each breach."""
    graph, positions = table.graph, np.sort(positions)[:MOST_REASONS]
    rows = table.rows(positions)
    triple, fields = _triple(rows[0]), _fields(table, selection, int(positions[0]), rows[0])
    support = list(dict.fromkeys(_triple(each) for row in rows for each in row.get("support") or ()))
    names = graph.names([triple, *support])

    def spelling(value: str | None) -> str | None:
        if not value or fields["literal"]:
            return value
        name = graph.entities.name(value)
        return name if graph.entities.named(name) == [value] else f"{name} [{value}]"

    def link_of(entity: str) -> str:
        return link(entity) if entity in graph.entities.positions else ""

    skips = [label for label in labels if label.note and not label.answer]
    is_in_source = table.kind.name in ("suspects", "breaches")
    reasons = [*(row.get("reason") for row in (fields, *rows)), _model_opinion(rows[0])]
    return Card(
        **fields,
        pieces=graph.pieces(triple[1]),
        relation_description=graph.relations.row(triple[1]).get("description") or "",
        reasons=list(dict.fromkeys(filter(None, reasons))),
        constraints=[row["constraint"] for row in rows if row.get("constraint")],
        support=support,
        drawing=draw(subgraph(triple, support, names, link_of)) if support else "",
        member_scores={
            name.removeprefix(MEMBER_SCORE): score
            for name, score in rows[0].items()
            if name.startswith(MEMBER_SCORE) and score is not None and np.isfinite(score)
        },
        repair=spelling(next(filter(None, (row.get("repair") or row.get("expected") for row in rows)), None)),
        may_have_properties=is_in_source and graph.has_properties,
        remarks=[
            Remark(annotator=each.annotator, answer=each.answer, right_value=spelling(each.right_value), note=each.note)
            for each in (*skips, *current_labels(labels).values())
        ],
        context=context_of(graph, triple),
    )


def _model_opinion(row: Mapping[str, Any]) -> str | None:
    """Return a sentence for a named model's verdict on the row, if it has one."""
    opinions = {"correct": "holds it true", "wrong": "holds it false", "unsure": "cannot tell"}
    return f"The model {row['model']} {opinions[row['model_verdict']]}" if row.get("model_verdict") else None


def _triple(row: Mapping[str, Any]) -> Triple:
    return row["head"], row["relation"], row["tail"]


def _fields(table: QueueTable, selection: Selection, position: int, row: dict[str, Any]) -> dict[str, Any]:
    entities, score, is_literal = table.graph.entities, selection.ranking.scores[position], table.is_literal(row)
    return {
        "head": row["head"],
        "relation": row["relation"],
        "tail": row["tail"],
        "head_name": entities.name(row["head"]),
        "relation_name": table.graph.predicate_name(row["relation"]),
        "tail_name": row["tail"] if is_literal else entities.name(row["tail"]),
        "literal": is_literal,
        "score": float(score) if np.isfinite(score) else None,
        "kind": table.group_names[table.group_codes[position]],
        "reason": row.get("reason") or (EXPLORING if position in selection.ranking.exploring else None),
        "status": STATUSES[selection.statuses[position]],
    }


def _choices(
    selection: Selection, facet: str, codes: Ints, values: list[str], name: Callable[[str], str]
) -> list[Choice]:
    counts = selection.counts(facet, codes, len(values))
    order = range(len(values)) if facet == "status" else np.argsort(-counts, kind="stable")[:MOST_CHOICES].tolist()
    return [
        Choice(value=values[code], name=name(values[code]), rows=counts[code])
        for code in order
        if counts[code] and values[code]
    ]


def _in_words(kind: str) -> str:
    return kind if " " in kind else kind.replace("_", " ")
