"""The workbench's application. A page is a module with a `router`, a template in `resources`, and a line here."""

import threading
from contextlib import suppress
from pathlib import Path

from fastapi import FastAPI

import kgmill.web
from kgmill.errors import KgmillError
from kgmill.labelling import routes as labelling
from kgmill.serving import context
from kgmill.serving.application import application
from kgmill.workbench import home, labels, reference
from kgmill.workbench.exploring import asking, entities, models, networks, releases, reports, search_page
from kgmill.workbench.jobs import Jobs
from kgmill.workbench.queues import constraints, downloads
from kgmill.workbench.queues import routes as queues
from kgmill.workbench.queues.kinds import KINDS
from kgmill.workbench.queues.review import review_of
from kgmill.workbench.queues.reviewers import Reviewers
from kgmill.workbench.view import WorkspaceView

ROUTERS = [
    home.router,
    labelling.router,
    context.router,
    queues.router,
    downloads.router,
    constraints.router,
    labels.router,
    search_page.router,
    entities.router,
    asking.router,
    releases.router,
    reports.router,
    models.router,
    networks.router,
    reference.router,
]
MENU = [
    home.MENU,
    labelling.MENU,
    queues.MENU,
    search_page.MENU,
    releases.MENU,
    models.MENU,
    networks.MENU,
    reference.MENU,
]
RESOURCES = [
    Path(__file__).parent / "resources",
    labelling.RESOURCES,
    kgmill.web.RESOURCES,
]


def workbench(root: Path, annotator: str | None = None) -> FastAPI:
    """Return the application of the workspace at `root`. Serve it with `LocalServer`, which checks the token."""
    view = WorkspaceView(root)
    app = application(root.resolve().name, ROUTERS, MENU, RESOURCES, annotator)
    app.state.workspace = view
    app.state.graph = view.graph
    app.state.annotation_queue = view.annotation_queue
    app.state.reviewers, app.state.jobs = Reviewers(), Jobs(root)
    return app


def warm_up(app: FastAPI) -> threading.Thread:
    """Start reading the graph and the queues, so that they are ready when a person gets to them."""
    view: WorkspaceView = app.state.workspace

    def read() -> None:
        try:
            with suppress(KgmillError, OSError):  # The page that needs it says what is wrong.
                view.graph().prepare()
                for name in KINDS:
                    review_of(view, name)
        finally:
            view.is_warming_up = False

    view.is_warming_up = True
    thread = threading.Thread(target=read, daemon=True)
    thread.start()
    return thread
