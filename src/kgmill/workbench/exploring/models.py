"""The models' page: how each member does, overall and by relation, and the rules."""

from http import HTTPStatus
from typing import TYPE_CHECKING, Annotated, Any

import pyarrow.compute as pc
from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field

from kgmill.io.files import read_json
from kgmill.serving.application import MenuItem, page
from kgmill.tasks import evaluate, paths
from kgmill.web.model_figures import RelationFigures, discovery_chart, learnt_rules, relation_figures
from kgmill.workbench.exploring import asking
from kgmill.workbench.view import Workspace, WorkspaceView

if TYPE_CHECKING:
    import pyarrow as pa

    from kgmill.fusion.rule_listing import RuleListing

MENU = MenuItem("Models", "/models")
RULES_SHOWN = 15
DRAM_RULES = paths.DRAM / "rules.parquet"

router = APIRouter(tags=["models"])


class Figures(BaseModel):
    """What the stage `evaluate` measured."""

    evaluation: dict[str, Any] = Field(description="The content of `metrics/evaluate.json`, or nothing before a run.")
    relations: list[RelationFigures]


class Rule(BaseModel):
    """A rule, counted on the graph."""

    rule: str
    support: int
    confidence: float
    pca_confidence: float


class Rules(BaseModel):
    """The rules that conclude a relation, the most confident first."""

    mined: list[Rule] = Field(description="Paths of up to three triples, counted on today's graph.")
    learnt: list[Rule] = Field(description="DRaM's, counted on the training triples.")


@router.get("/api/models")
def figures(view: Workspace) -> Figures:
    """Return each member's figures on held-out triples, overall and by relation."""

    def load() -> Figures:
        if not (view.root / evaluate.METRICS).exists():
            return Figures(evaluation={}, relations=[])
        evaluation = read_json(view.root / evaluate.METRICS)
        sampled = list(evaluation.get("sampled_members", ()))
        relations = relation_figures(view.root / evaluate.BY_RELATION, view.graph().relations.name, sampled)
        return Figures(evaluation=evaluation, relations=relations)

    return view.cached("figures", [evaluate.METRICS, evaluate.BY_RELATION, paths.RELATIONS], load)


@router.get("/api/rules")
def rules(view: Workspace, relation: Annotated[asking.Text, Query(description="An id or a name.")]) -> Rules:
    """Return a relation's rules. They are mined when they are first asked for."""

    def load() -> "RuleListing":
        from kgmill.fusion.rule_listing import RuleListing

        return RuleListing(view.root / paths.GRAPH)

    identifier = _relation_id(view, relation)
    mined = view.cached("rule listing", [paths.TRIPLES, *paths.VOCABULARY], load).rules(identifier)
    learnt = _learnt(view).filter(pc.field("head") == identifier).to_pylist()
    return Rules(mined=[Rule(**vars(rule)) for rule in mined], learnt=[Rule(**rule) for rule in learnt])


@router.get(MENU.path, include_in_schema=False)
def models_page(request: Request, view: Workspace) -> HTMLResponse:
    """Show the figures, with a link from each relation to its rules."""
    found = figures(view)
    plot = found.evaluation and discovery_chart(view.root / evaluate.DISCOVERY, view.audit()[1].threshold)
    learnt = _learnt(view)[:RULES_SHOWN].to_pylist()
    text = view.root / paths.TEXT / "manifest.json"
    has_text = text.exists() and read_json(text).get("entities_with_text")
    choices = _choices(view)
    return page(request, "models.html", **dict(found), plot=plot, learnt=learnt, choices=choices, has_text=has_text)


@router.get("/models/rules", include_in_schema=False)
def rules_page(request: Request, view: Workspace, relation: asking.Text) -> HTMLResponse:
    """Show one relation's rules."""
    identifier = _relation_id(view, relation)
    return page(request, "rules.html", relation=identifier, rules=rules(view, identifier), choices=_choices(view))


def _relation_id(view: WorkspaceView, text: str) -> str:
    if len(named := view.graph().relations.named(text)) != 1:
        problem = "Several relations have the name" if named else "The graph has no relation"
        raise HTTPException(HTTPStatus.NOT_FOUND, f"{problem} “{text}”. Give a relation's id.")
    return named[0]


def _choices(view: WorkspaceView) -> dict[str, str]:
    """Return each relation's name by its id, in the order of the names."""
    if not (view.root / paths.TRIPLES).is_dir() and not view.is_loaded("graph"):
        return {}
    relations = view.graph().relations
    named = zip(relations.positions, relations.names.to_pylist(), strict=True)
    return dict(sorted(named, key=lambda item: item[1].casefold()))


def _learnt(view: WorkspaceView) -> "pa.Table":
    return view.cached("learnt rules", [DRAM_RULES], lambda: learnt_rules(view.root / DRAM_RULES))
