"""Reading the stored labels over HTTP."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from kgmill.labels.store import Answer, Label, Queue, person_key
from kgmill.workbench.view import Workspace

router = APIRouter(tags=["labels"])


class LabelFilters(BaseModel):
    """Which labels to list. Ids must match exactly."""

    head: str | None = None
    relation: str | None = None
    tail: str | None = None
    annotator: str | None = None
    queue: Queue | Literal["blind"] | None = None
    offset: int = Field(0, ge=0)
    limit: int = Field(100, ge=0, le=10_000)

    def admits(self, label: Label) -> bool:
        """Return whether a label passes every filter that is set."""
        wanted = (self.head, self.relation, self.tail, self.annotator and person_key(self.annotator), self.queue)
        actual = (*label.triple, label.person, label.queue or "blind")
        return all(want in (None, have) for want, have in zip(wanted, actual, strict=True))


class StoredLabel(BaseModel):
    """One person's answer at one moment."""

    head: str
    relation: str
    tail: str
    answer: Answer | None = Field(description="Null withdraws an answer, or carries the note of a skip.")
    annotator: str
    queue: Queue | None = Field(description="Null for a blind sample.")
    right_value: str | None
    note: str | None
    seconds: float | None
    stored: datetime
    settled: Answer | None = Field(description="What all the standing votes on the triple come to now.")


class LabelList(BaseModel):
    """A page of labels, the newest first."""

    total: int
    labels: list[StoredLabel]


@router.get("/api/labels")
def labels(view: Workspace, filters: Annotated[LabelFilters, Query()]) -> LabelList:
    """Return the labels that have been stored, from pages and sheets alike, the newest first."""
    with view.labels() as store:
        history, settled = list(store.history), dict(store.answers)
    found = list(filter(filters.admits, reversed(history)))
    listed = [
        StoredLabel(
            **dict(zip(("head", "relation", "tail"), label.triple, strict=True)),
            **label.model_dump(include={"answer", "annotator", "queue", "right_value", "note", "seconds"}),
            stored=datetime.fromtimestamp(label.moment / 1e6, UTC),
            settled=settled.get(label.triple),
        )
        for label in found[filters.offset : filters.offset + filters.limit]
    ]
    return LabelList(total=len(found), labels=listed)
