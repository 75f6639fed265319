"""The queues' pages and their API."""

from typing import Annotated, Literal

import numpy as np
from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.responses import HTMLResponse, RedirectResponse
from pydantic import BaseModel, Field

from kgmill.errors import KgmillError, UsageError
from kgmill.graph.tables import TRIPLE
from kgmill.labelling.queue import LONGEST_SECONDS
from kgmill.labelling.routes import right_value_for
from kgmill.labels.store import SAME_AS, Answer, Label, Queue, Triple, current_labels, person_key
from kgmill.serving.annotators import Identifier, Name, Note
from kgmill.serving.application import MenuItem, page, render, url
from kgmill.serving.graph_view import Ints
from kgmill.workbench.queues.kinds import KINDS
from kgmill.workbench.queues.listing import Card, Listing, card, listing
from kgmill.workbench.queues.ordering import PATIENCE_OF_A_PAGE, PATIENCE_OF_A_VERDICT
from kgmill.workbench.queues.review import Filters, Review, Selection, review_of
from kgmill.workbench.queues.reviewers import Reviewers
from kgmill.workbench.view import ENTITY_PAGE, Workspace, WorkspaceView

MENU = MenuItem("Queues", "/queues")
LARGEST_WORKBOOK = 10_000
"""The most rows that a download as a workbook may have. CSV has no limit."""
LOOKED_AHEAD = 50
"""How many rows are tried for one that no colleague has open."""

Action = Literal["accept", "reject", "correct", "skip", "undo"]
ANSWERS: dict[Action, Answer] = {"accept": "correct", "reject": "wrong", "correct": "wrong"}

router = APIRouter(tags=["queues"])


class Paging(Filters):
    """A page of a view of a queue."""

    offset: int = Field(0, ge=0)
    limit: int = Field(50, ge=0, le=1000)
    annotator: Name | None = Field(None, description="Whose skipped rows have the status `skipped`.")


class Statement(BaseModel):
    """A row of a queue, by its ids."""

    head: Identifier
    relation: Identifier
    tail: Identifier
    annotator: Name | None = Field(None, description="Who is looking, so that colleagues are given other rows.")


class Verdict(Statement):
    """What a person makes of a row. It is stored with the queue's name, so no gate's sample counts it."""

    annotator: Name
    action: Action = Field(description="`correct` rejects it and gives `right_value`. `undo` withdraws your verdict.")
    right_value: Identifier | None = Field(None, description="An id, a name or a value, or the duplicate to keep.")
    note: Note | None = None
    seconds: float | None = Field(None, ge=0, allow_inf_nan=False)
    position: int = Field(0, ge=0, description="The place in the query's view from which to take the next card.")


class Next(BaseModel):
    """The view after a verdict, and the card to show."""

    listing: Listing
    position: int | None = Field(description="The card's place in the view, if it is in it.")
    card: Card | None


@router.get(MENU.path, include_in_schema=False)
async def first_queue(request: Request) -> RedirectResponse:
    """Go to the first queue."""
    return RedirectResponse(url(request, f"{MENU.path}/candidates"))


@router.get(MENU.path + "/{name}", include_in_schema=False)
async def queue_page(request: Request, name: Queue) -> HTMLResponse:
    """Show a queue. Its script fetches the rows."""
    constants = {"entity_page": ENTITY_PAGE, "largest_workbook": LARGEST_WORKBOOK}
    return page(request, "queue.html", kind=KINDS[name], kinds=KINDS.values(), **constants)


@router.get("/api/queues/{name}")
def rows(request: Request, view: Workspace, name: Queue, paging: Annotated[Paging, Query()]) -> Listing:
    """Return a page of a queue's rows, with the number of rows for each status, relation and kind of reason."""
    review, reviewers = review_of(view, name), reviewers_of(request)
    selection = review.select(paging, reviewers.skipped(name, paging.annotator), PATIENCE_OF_A_PAGE)
    return listing(review, selection, paging.offset, paging.limit, reviewers.held_by_others(paging.annotator))


@router.get("/api/queues/{name}/card")
def one_card(request: Request, view: Workspace, name: Queue, asked: Annotated[Statement, Query()]) -> Card:
    """Return one row with its reasons, its support, what people have said, and what else the graph says."""
    review, reviewers, triple = review_of(view, name), reviewers_of(request), (asked.head, asked.relation, asked.tail)
    selection = review.select(Filters(status="all"), reviewers.skipped(name, asked.annotator))
    found = _card(request, view, review, selection, triple)
    if asked.annotator:
        reviewers.open(asked.annotator, triple)
    return found


@router.post("/api/queues/{name}/verdicts")
def judge(request: Request, view: Workspace, name: Queue, verdict: Verdict, paging: Annotated[Paging, Query()]) -> Next:
    """Store a verdict, and return the next card of the view. The verdict is on the disk before the reply is sent."""
    review, reviewers = review_of(view, name), reviewers_of(request)
    triple = verdict.head, verdict.relation, verdict.tail
    own_rows = _rows_of(review, triple)
    label = _label(review, verdict, triple, own_rows)
    was_exploring = not review.order.ranking.exploring.isdisjoint(own_rows.tolist())
    was_skipped = reviewers.set_skipped(name, verdict.annotator, triple, verdict.action == "skip")
    with view.labels(refresh=False) as store:
        reviews = (each for each in store.by_triple.get(triple, ()) if each.queue)
        standing = current_labels(reviews).get(person_key(verdict.annotator))
        if label.answer or (verdict.action == "skip" and label.note and not standing):
            store.add([label])
        elif verdict.action == "undo" and not was_skipped:
            if not standing:
                raise KgmillError(f"{verdict.annotator} has no verdict on this row to withdraw.")
            store.add([Label(triple=triple, answer=None, annotator=standing.annotator, via="page", queue=name)])
        review.catch_up(store)

    selection = review.select(paging, reviewers.skipped(name, verdict.annotator), PATIENCE_OF_A_VERDICT)
    places = np.flatnonzero(np.isin(selection.rows, own_rows, kind="sort"))
    with reviewers.lock:
        held = reviewers.held_by_others(verdict.annotator)
        shown: Triple | None
        if verdict.action == "undo":
            position, shown = int(places[0]) if len(places) else None, triple
        else:
            start = verdict.position + (verdict.position in places)
            # Each new order starts with a likely error again, so the row that explores would never get its turn.
            explores = [row in selection.ranking.exploring for row in selection.rows[start : start + 2].tolist()]
            start += explores == [False, True] and paging.sort == "best" and not was_exploring
            position, shown = _free_row(review, selection, start, {*held, triple})
        if shown:
            reviewers.open(verdict.annotator, shown)
    offset = (position or 0) // max(paging.limit, 1) * paging.limit
    return Next(
        listing=listing(review, selection, offset, paging.limit, held),
        position=position,
        card=_card(request, view, review, selection, shown) if shown else None,
    )


def reviewers_of(request: Request) -> Reviewers:
    """Return who is working on the queues."""
    reviewers: Reviewers = request.app.state.reviewers
    return reviewers


def _rows_of(review: Review, triple: Triple) -> Ints:
    if not len(found := review.table.find([triple])[0]):
        raise HTTPException(404, "That statement is not in this queue. A run may have replaced it.")
    return found


def _label(review: Review, verdict: Verdict, triple: Triple, own_rows: Ints) -> Label:
    """Return the label that a verdict makes, or refuse a right value that cannot be one."""
    table, answer, typed = review.table, ANSWERS.get(verdict.action), (verdict.right_value or "").strip()
    right_value = None
    if triple[1] == SAME_AS and (typed or verdict.action == "correct"):
        if verdict.action != "accept" or typed not in (triple[0], triple[2]):
            raise UsageError("For duplicates, `right_value` goes with `accept`, and is the one of the two ids to keep.")
        right_value = typed
    elif typed and answer:
        right_value = right_value_for(table.graph, triple, answer, typed, table.is_literal(table.rows(own_rows)[0]))
    elif verdict.action == "correct":
        raise UsageError("To correct a statement, give its right value.")
    return Label(
        triple=triple,
        answer=answer,
        annotator=verdict.annotator,
        via="page",
        seconds=round(min(verdict.seconds, LONGEST_SECONDS), 1) if answer and verdict.seconds is not None else None,
        note=verdict.note or None,
        right_value=right_value,
        queue=table.kind.name,
    )


def _free_row(review: Review, selection: Selection, start: int, taken: set[Triple]) -> tuple[int | None, Triple | None]:
    """Return the place and triple of the first row from `start` on that is not taken, or else of the last before."""
    size = len(selection.rows)
    start = min(start, size)
    places = [*range(start, min(start + LOOKED_AHEAD, size)), *range(start - 1, max(start - LOOKED_AHEAD, -1), -1)]
    # A colleague may have judged a row and moved on since the selection was made.
    places = [place for place in places if not review.is_judged_since(selection, selection.rows[place])]
    nearby = review.table.table.select(TRIPLE).take(selection.rows[places]).to_pydict().values()
    choices = list(zip(places, zip(*nearby, strict=True), strict=True))
    return next((choice for choice in choices if choice[1] not in taken), choices[0] if choices else (None, None))


def _card(request: Request, view: WorkspaceView, review: Review, selection: Selection, triple: Triple) -> Card:
    with view.labels(refresh=False) as store:
        labels = list(store.by_triple.get(triple, ()))
    return card(
        review.table,
        selection,
        _rows_of(review, triple),
        labels,
        draw=lambda drawing: render(request, "subgraph.html", drawing=drawing),
        link=lambda entity: url(request, ENTITY_PAGE, id=entity),
    )
