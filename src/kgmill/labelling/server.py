"""The labelling page on its own, for an audit that has no workspace."""

from pathlib import Path

from fastapi import Request
from fastapi.responses import RedirectResponse

from kgmill.labelling import routes
from kgmill.labelling.queue import AnnotationQueue
from kgmill.serving import context
from kgmill.serving.application import application, url
from kgmill.serving.graph_view import GraphView
from kgmill.serving.refreshing import Refreshing
from kgmill.serving.server import LocalServer


class LabellingServer(LocalServer):
    """Serves an annotation queue on 127.0.0.1. `annotator` is the name that the page suggests.

    With `folder`, the address is the same each time that this folder is served.
    """

    def __init__(
        self,
        queue: AnnotationQueue,
        port: int = 0,
        annotator: str | None = None,
        folder: Path | None = None,
        new_token: bool = False,
    ) -> None:
        self.queue = queue
        name = folder.resolve().name if folder else "audit"
        app = application(name, [routes.router, context.router], [routes.MENU], [routes.RESOURCES], annotator)
        app.state.annotation_queue = lambda _estimate: queue
        app.state.graph = Refreshing([queue.graph], lambda: GraphView(queue.graph)).get

        @app.get("/", include_in_schema=False)
        async def start(request: Request) -> RedirectResponse:
            return RedirectResponse(url(request, routes.MENU.path))

        super().__init__(app, port, folder, new_token)
