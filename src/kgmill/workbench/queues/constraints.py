"""Accepting and dismissing the constraints behind the queue of breaches."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from kgmill.graph.tables import read_table
from kgmill.tasks import paths
from kgmill.workbench.view import Workspace, WorkspaceView
from kgmill.workspace.constraints import Decision, decide, decisions

router = APIRouter(tags=["queues"])


class Choice(BaseModel):
    """The owner's decision on a constraint."""

    decision: Decision | None = Field(description="`accepted` makes a new breach block a run. Null takes one back.")


class ListedConstraint(Choice):
    """A constraint as the last run found it."""

    constraint: str
    text: str
    declared: bool
    cases: int | None = None
    breaches: int


def decided(view: WorkspaceView) -> dict[str, Decision]:
    """Return the decisions that the settings hold, by the constraint's id."""
    return view.cached("decided constraints", [paths.PARAMS], lambda: decisions(view.root))


@router.get("/api/constraints")
def constraints(view: Workspace, id: Annotated[str | None, Query()] = None) -> list[ListedConstraint]:
    """Return the graph's declared and learnt constraints, or the one with this id."""

    def read() -> list[dict[str, Any]]:
        file = view.root / paths.CONSTRAINTS
        return list(read_table(file).to_pylist()) if file.exists() else []

    rows, standing = view.cached("constraints", [paths.CONSTRAINTS], read), decided(view)
    wanted = [row for row in rows if id in (None, row["constraint"])]
    return [ListedConstraint(**row, decision=standing.get(row["constraint"])) for row in wanted]


@router.post("/api/constraints/{constraint}")
def decide_on(view: Workspace, constraint: str, choice: Choice) -> Choice:
    """Accept or dismiss a constraint in `params.yaml`. The next run follows the decision."""
    decide(view.root, constraint, choice.decision)
    return Choice(decision=decided(view).get(constraint))
