"""The labelling page and its API. They show no score, so the answers count for the gates."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, Request
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field

from kgmill.errors import UsageError
from kgmill.labelling.queue import AnnotationQueue, View
from kgmill.labels.right_values import NAMES_STAY
from kgmill.labels.store import NAME, Answer, Triple
from kgmill.serving.annotators import Identifier, Name, Note
from kgmill.serving.application import MenuItem, page
from kgmill.serving.graph_view import GraphView

RESOURCES = Path(__file__).parent / "resources"
MENU = MenuItem("Label", "/label")

router = APIRouter(tags=["labels"])


class Asker(BaseModel):
    """Who is labelling."""

    annotator: Name
    tab: Note = Field("", description="Any text that tells one annotator's clients apart.")


class Next(Asker):
    """A request for the statement to answer."""

    idle: bool = Field(False, description="Whether nobody is at the page, so that its lease on an entity runs on.")


class Skip(Asker):
    """A statement that is left to a colleague."""

    task: Note = Field(description="The `key` of a task that this tab was shown.")
    note: Note | None = None


class Reply(Skip):
    """An answer about a statement."""

    answer: Answer
    seconds: float = Field(ge=0, allow_inf_nan=False)
    right_value: Identifier | None = Field(None, description="What the tail should be: an id, a name or a value.")


class Undo(Asker):
    """A request to withdraw the tab's last answer."""

    task: Note | None = None


def _queue(request: Request, estimate: bool = False) -> AnnotationQueue:
    open_queue: Callable[[bool], AnnotationQueue] = request.app.state.annotation_queue
    return open_queue(estimate)


Tasks = Annotated[AnnotationQueue, Depends(_queue)]


def right_value_for(graph: GraphView, triple: Triple, answer: Answer | None, typed: str, is_literal: bool) -> str:
    """Return what to store as a wrong triple's right value: an entity's id, or a literal's text."""
    if answer != "wrong":
        raise UsageError("A right value goes only with the answer that the statement is wrong.")
    if triple[1] == NAME:
        raise UsageError(f"{NAMES_STAY} Clear the right value, and leave it as a note.")
    value = typed.strip() if is_literal else graph.entities.one_named(typed)
    if value == triple[2]:
        raise UsageError("The right value is the one that the statement has. If that is right, accept the statement.")
    return value


@router.get(MENU.path, include_in_schema=False)
async def labelling_page(request: Request) -> HTMLResponse:
    """Show the labelling page."""
    return page(request, "label.html", can_run=hasattr(request.app.state, "workspace"))


@router.post("/api/label/next")
def next_task(queue: Tasks, body: Next) -> View:
    """Return the blind sample's next statement as `current` among `tasks`, or else the `verdict` and a `message`."""
    return queue.view(**body.model_dump())


@router.post("/api/label/answer")
def answer(request: Request, queue: Tasks, body: Reply) -> View:
    """Store an answer, and return the next statement. The answer is on the disk before the reply is sent."""
    right_value = None
    if body.right_value and body.right_value.strip():
        graph: GraphView = request.app.state.graph()
        triple = queue.triple_of(body.annotator, body.task, body.tab)
        is_literal = triple[1] not in graph.relations.positions
        right_value = right_value_for(graph, triple, body.answer, body.right_value, is_literal)
    return queue.answer(**body.model_dump(exclude={"right_value"}), right_value=right_value)


@router.post("/api/label/skip")
def skip(queue: Tasks, body: Skip) -> View:
    """Leave a statement to a colleague, and return the next one."""
    return queue.skip(**body.model_dump())


@router.post("/api/label/unskip")
def unskip(queue: Tasks, body: Asker) -> View:
    """Ask again about the statements that this tab skipped."""
    return queue.unskip(**body.model_dump())


@router.post("/api/label/carry-on")
def carry_on(queue: Tasks, body: Asker) -> View:
    """Record that the graph has passed, and go on to the additions."""
    return queue.carry_on(**body.model_dump())


@router.post("/api/label/undo")
def undo(queue: Tasks, body: Undo) -> View:
    """Withdraw this tab's last answer, and ask about that statement again."""
    return queue.undo(**body.model_dump())
