"""An entity's page: its text, facts, sources, proposals, doubts and similar entities, and its neighbourhood."""

from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field

from kgmill.errors import KgmillError
from kgmill.labels.store import Queue
from kgmill.serving.application import page
from kgmill.workbench.exploring import asking
from kgmill.workbench.exploring.facts import FactGroup, Value, fact_groups, neighbourhood, source_counts
from kgmill.workbench.exploring.search_page import spelling
from kgmill.workbench.queues.kinds import KINDS
from kgmill.workbench.queues.listing import Row, listing
from kgmill.workbench.queues.review import Filters, review_of
from kgmill.workbench.view import ENTITY_PAGE, Workspace, WorkspaceView

VALUES_SHOWN, VALUES_OF_ONE_RELATION, ROWS_SHOWN, SIMILAR_SHOWN = 12, 200, 5, 8
MOST_GROUPS_IN_FULL = 40
"""An entity with more groups of facts than this shows fewer values of each."""
VALUES_OF_MANY_GROUPS = 3

router = APIRouter(tags=["questions"])


class Asked(BaseModel):
    """An entity, and which of its facts are wanted."""

    id: asking.Text
    relation: asking.Text | None = Field(None, description="Only the facts with this id of a relation or attribute.")
    offset: int = Field(0, ge=0, le=10**9, description="How many values of each group to pass over.")


class QueueRows(BaseModel):
    """The first rows of a queue that an entity is in, whatever their status."""

    total: int
    score_title: str | None
    rows: list[Row]


class Entity(BaseModel):
    """All that the workspace knows of an entity."""

    id: str
    name: str
    description: str
    link: str
    aliases: list[str]
    types: list[Value]
    triples: int
    sources: dict[str, int] = Field(description="How many of its triples each source states.")
    facts: list[FactGroup] = Field(description="A few values of each group, or 200 if a relation was named.")
    queues: dict[Queue, QueueRows]


@router.get("/api/entity")
def entity(view: Workspace, asked: Annotated[Asked, Query()]) -> Entity:
    """Return an entity's text, its facts with their sources, and its rows of each queue."""
    graph = view.graph()
    if not (row := graph.entities.row(asked.id)):
        raise HTTPException(HTTPStatus.NOT_FOUND, f"The graph has no entity with the id “{asked.id}”.")
    limit = VALUES_SHOWN if asked.relation is None else VALUES_OF_ONE_RELATION
    facts = fact_groups(graph, asked.id, asked.relation, asked.offset, limit)
    if len(facts) > MOST_GROUPS_IN_FULL:
        facts = [group.model_copy(update={"values": group.values[:VALUES_OF_MANY_GROUPS]}) for group in facts]
    return Entity(
        id=asked.id,
        name=graph.entities.name(asked.id),
        description=row["description"] or "",
        link=graph.link(asked.id),
        aliases=row["aliases"] or [],
        types=[
            Value(id=each if each in graph.entities.positions else None, name=graph.entities.name(each), sources=[])
            for each in row["types"] or ()
        ],
        triples=graph.degree(asked.id),
        sources=source_counts(graph, asked.id),
        facts=facts,
        queues={name: _queue_rows(view, name, asked.id) for name in KINDS},
    )


@router.get(ENTITY_PAGE, include_in_schema=False)
def entity_page(request: Request, view: Workspace, asked: Annotated[Asked, Query()]) -> HTMLResponse:
    """Show an entity, or with `relation` a page of its facts of one relation."""
    found = entity(view, asked)
    proposals = [row for name in ("implied", "candidates") for row in found.queues[name].rows if row.status == "open"]
    return page(
        request,
        "entity.html",
        entity=found,
        asked=asked,
        page_size=VALUES_OF_ONE_RELATION,
        spelt=spelling(view.graph().entities, asked.id),
        neighbours=neighbourhood(asked.id, found.facts, proposals),
        similar=_similar(view, asked.id) if asked.relation is None else {},
        kinds=KINDS,
    )


def _queue_rows(view: WorkspaceView, name: Queue, identifier: str) -> QueueRows:
    review = review_of(view, name)
    first = listing(review, review.select(Filters(entity=identifier, status="all")), 0, ROWS_SHOWN, {})
    return QueueRows(total=first.total, score_title=first.score_title, rows=first.rows)


def _similar(view: WorkspaceView, identifier: str) -> dict[str, list[asking.Similar]]:
    """Return the nearest neighbours in each space that has been trained."""
    found = {}
    for space in ("embedding", "text"):
        try:
            found[space] = asking.similar(view, asking.Likeness(entity=identifier, top=SIMILAR_SHOWN, by=space))
        except KgmillError:
            continue
    return {space: neighbours for space, neighbours in found.items() if neighbours}
