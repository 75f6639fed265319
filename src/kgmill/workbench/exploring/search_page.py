"""The page on which a person looks for an entity, or asks the models for a triple's missing part."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field

from kgmill.errors import KgmillError, UsageError
from kgmill.serving.application import MenuItem, page
from kgmill.serving.graph_view import GraphView, Terms
from kgmill.workbench.exploring import asking
from kgmill.workbench.view import Workspace, WorkspaceView

MENU = MenuItem("Explore", "/explore")
MATCHES_SHOWN, ANSWERS_SHOWN, EXAMPLES_SHOWN = 50, 20, 12

router = APIRouter()


class Form(BaseModel):
    """What has been typed into the page's fields."""

    text: str = Field("", max_length=500)
    head: asking.Text = ""
    relation: asking.Text = ""
    tail: asking.Text = ""
    type: asking.Text = ""
    prefill: bool = False
    """Whether the fields are only to be filled in, as from an entity's page."""


@router.get(MENU.path, include_in_schema=False)
def explore(request: Request, view: Workspace, form: Annotated[Form, Query()]) -> HTMLResponse:
    """Show the two forms, and the results of the one that was sent. A mistake is told beside the fields."""
    graph = view.graph()
    results: dict[str, Any] = {"matches": None, "answers": None, "score": None, "problem": None, "choices": None}
    if form.text.strip():
        results["matches"] = asking.search(view, form.text, limit=MATCHES_SHOWN)
    elif (form.head or form.relation or form.tail) and not form.prefill:
        try:
            results |= _answer(view, graph, form)
        except KgmillError as error:
            results["problem"] = str(error)
    offers = view.cached("offers", asking.GRAPH_FILES, lambda: _offers(view.graph()))
    return page(request, "explore.html", form=form, graph=graph, most_matches=MATCHES_SHOWN, **offers, **results)


def spelling(terms: Terms, identifier: str) -> str:
    """Return what to put in a field for an id: its name, with the id after it if the name is shared."""
    name = terms.name(identifier)
    return name if terms.named(name) == [identifier] else f"{name} [{identifier}]"


def _answer(view: WorkspaceView, graph: GraphView, form: Form) -> dict[str, Any]:
    typed = [(graph.entities, form.head), (graph.relations, form.relation), (graph.entities, form.tail)]
    head, relation, tail = query = [_meant(terms, text.strip()) for terms, text in typed]
    if query.count("?") > 1:
        raise UsageError("Fill in two of the three fields to get the third, or all three to get a score.")
    for field, text in (("head", head), ("tail", tail)):
        if text != "?" and len(named := graph.entities.named(text)) > 1:
            return {"choices": [graph.entities.row(each) for each in named[:MATCHES_SHOWN]], "asked": field}
    if "?" not in query:
        is_known = {"relation": relation, "tail": tail} in graph.outgoing(head).select(["relation", "tail"]).to_pylist()
        return {"score": asking.score(view, head, relation, tail).score, "is_known": is_known}
    types = [form.type.strip()] if form.type.strip() else []
    question = asking.Question(head=head, relation=relation, tail=tail, top=ANSWERS_SHOWN, type=types)
    return {"answers": asking.predict(view, question), "asked": ("head", "relation", "tail")[query.index("?")]}


def _meant(terms: Terms, text: str) -> str:
    """Return the one id that a field names. Failing that return its text, of which the predictor says what is wrong."""
    if text in ("", "?"):
        return "?"
    named = terms.named(text)
    return named[0] if len(named) == 1 else text


def _offers(graph: GraphView) -> dict[str, list[str]]:
    """Return the relations to choose from, and as places to start from the entities that head the most triples."""
    counts = graph.triples.group_by("head").aggregate([([], "count_all")])
    hubs = counts.sort_by([("count_all", "descending"), ("head", "ascending")])[:EXAMPLES_SHOWN]
    relations = [spelling(graph.relations, each) for each in graph.relations.positions]
    return {"relations": sorted(relations, key=str.casefold), "examples": hubs["head"].to_pylist()}
