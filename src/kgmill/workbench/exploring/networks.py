"""The Bayesian network of `infer.network`: choosing evidence on a page, and inference over HTTP."""

import re
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field

from kgmill.errors import KgmillError
from kgmill.graph.words import readable
from kgmill.inference.options import locate
from kgmill.inference.presence import remarkable_states
from kgmill.inference.records import MANIFEST
from kgmill.inference.results import QueryResult
from kgmill.inference.settings import InferSettings, Question
from kgmill.serving.application import MenuItem, page
from kgmill.tasks import paths
from kgmill.tasks.stage import load
from kgmill.workbench.view import Workspace, WorkspaceView

if TYPE_CHECKING:
    from kgmill.inference.network import Node

MENU = MenuItem("Networks", "/networks")

router = APIRouter(tags=["networks"])


class NetworkNode(BaseModel):
    """A variable of the network."""

    name: str
    title: str = Field(description="Its label in the network's file, its entity's name, or its own name in words.")
    description: str
    entity: str | None = Field(description="The id of the entity that the stage `link` chose for it.")
    entity_name: str | None
    states: list[str]
    asked_about: list[str] = Field(description="The states that one would ask about, which `absent` is not.")
    parents: list[str]
    prior: list[float] | None = Field(description="For each state. It is null if it passes the memory budget.")


class Description(BaseModel):
    """A network, with causes before their effects."""

    file: str
    nodes: list[NetworkNode]


class Inquiry(Question):
    """The arguments of `kgmill infer`."""

    explain: bool = Field(False, description="Whether to add each finding's effect on each query.")


class _Loaded:
    """A reasoner. Its solver keeps plans and scratch arrays, so questions take turns."""

    def __init__(self, root: Path, file: Path, settings: InferSettings) -> None:
        from kgmill.inference.formats.read import read_network
        from kgmill.inference.reasoner import Reasoner

        network, knowledge = read_network(file), None
        if (root / paths.LINKS / MANIFEST).exists():
            from kgmill.inference.knowledge.graph import KnowledgeGraph
            from kgmill.inference.knowledge.linked_graph import LinkedGraph

            with suppress(KgmillError):  # Until a run has linked this network, its nodes have only their own names.
                knowledge = LinkedGraph.load(root / paths.LINKS, network, KnowledgeGraph.load(root / paths.RELEASED))
        self.reasoner = Reasoner(network, knowledge, tolerance=settings.tolerance, memory_mb=settings.memory_mb)
        self.lock = threading.Lock()
        prior, nodes = self.reasoner.query().posterior, []
        uses = Counter(link.label for link in knowledge.links) if knowledge else Counter()
        for number in network.topological_order:
            node, link = network.nodes[number], knowledge.links[number] if knowledge else None
            described = NetworkNode(
                name=node.name,
                title=title_of(node, link.label if link and uses[link.label] == 1 else None),
                description=node.description,
                entity=link.entity if link else None,
                entity_name=link.label if link else None,
                states=list(node.states),
                asked_about=remarkable_states(node.states),
                parents=list(node.parents),
                prior=list(prior[node.name].values()) if node.name in prior else None,
            )
            nodes.append(described)
        self.description = Description(file=file.name, nodes=nodes)


def title_of(node: "Node", entity_name: str | None) -> str:
    """Return a node's label, or its entity's name, or else its own name in words: `ChHepatitis` as "Ch Hepatitis"."""
    words = node.label or entity_name or re.sub(r"(?<=[A-Za-z])(?=[A-Z][a-z]{2})", " ", readable(node.name))
    return words[0].upper() + words[1:] if words.split(" ")[0].islower() else words


@router.get("/api/network")
def network(view: Workspace) -> Description:
    """Return the nodes of `infer.network`, with their states, parents, priors and entities."""
    return _loaded(view).description


@router.post("/api/infer")
def infer(view: Workspace, asked: Inquiry) -> QueryResult:
    """Return posteriors given the evidence, as `kgmill infer --json` does. With no query, every node is answered."""
    loaded = _loaded(view)
    with loaded.lock:
        return loaded.reasoner.query(
            asked.query,
            asked.evidence,
            likelihood=asked.likelihood,
            joint=asked.joint,
            likeliest=asked.likeliest,
            explain=asked.explain,
        )


@router.get(MENU.path, include_in_schema=False)
def networks_page(request: Request, view: Workspace) -> HTMLResponse:
    """Show the page. Its script fetches the network."""
    return page(request, "networks.html", has_network=bool(_settings(view).network))


def _settings(view: WorkspaceView) -> InferSettings:
    settings: InferSettings = view.cached("infer settings", [paths.PARAMS], lambda: load(InferSettings, view.root))
    return settings


def _loaded(view: WorkspaceView) -> _Loaded:
    if not (named := _settings(view).network):
        raise KgmillError("There is no network. Name its file under `infer.network` in `params.yaml`.")
    file = view.root / locate(named)
    inputs = [paths.PARAMS, file, paths.LINKS, paths.RELEASED]
    return view.cached(("network", file), inputs, lambda: _Loaded(view.root, file, _settings(view)))
