"""The frame of a FastAPI application: its templates, its styles and scripts, its menu, and how it reports errors."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, Response
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from starlette.exceptions import HTTPException

from kgmill.errors import KgmillError, UsageError
from kgmill.io import pages
from kgmill.serving import annotators

RESOURCES = Path(__file__).parent / "resources"
STATIC_TYPES = {".css": "text/css", ".js": "text/javascript"}
API_DESCRIPTION = (
    "Every route needs the token of the printed address, as `?token=` or as the header `Authorization: Bearer TOKEN`. "
    "An error has a sentence in `detail`."
)


@dataclass(frozen=True)
class MenuItem:
    """A link in the bar at the top of every page."""

    title: str
    path: str


def application(
    name: str, routers: Iterable[APIRouter], menu: Sequence[MenuItem], resources: Sequence[Path], annotator: str | None
) -> FastAPI:
    """Return an application that shows `name` on each page, and takes templates, styles and scripts from `resources`.

    `annotator` is the name that the first browser is offered. `LocalServer` adds the check of the token.
    """
    # FastAPI's own pages about the API load their scripts from elsewhere.
    app = FastAPI(
        title="kgmill",
        version=version("kgmill"),
        description=API_DESCRIPTION,
        openapi_url="/api/openapi.json",
        docs_url=None,
        redoc_url=None,
    )
    folders = [*resources, RESOURCES, pages.RESOURCES]
    templates = Environment(
        loader=FileSystemLoader(folders),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"count": "{:,}".format, "percent": "{:.1%}".format}
    templates.globals |= {"site_name": name, "menu": menu}
    app.state.templates = templates
    app.state.annotators = annotators.Annotators(annotator)
    for router in (*routers, annotators.router):
        app.include_router(router)

    @app.get("/static/{name}", include_in_schema=False)
    async def static(name: str) -> Response:
        for file in (file for folder in folders for file in folder.iterdir()):
            if file.name == name and file.suffix in STATIC_TYPES:
                return Response(file.read_bytes(), media_type=STATIC_TYPES[file.suffix])
        raise HTTPException(HTTPStatus.NOT_FOUND)

    for kind in (KgmillError, OSError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _report)
    _describe_token(app)
    return app


def url(request: Request, path: str, **query: object) -> str:
    """Return a link to one of the application's paths, with the token. A parameter that is None is left out."""
    given = {name: value for name, value in query.items() if value is not None}
    return f"{path}?{urlencode({**given, 'token': request.scope['token']}, doseq=True)}"


def render(request: Request, template: str, **values: Any) -> str:
    """Return a filled template. It also gets `url(path, **query)`, `token` and the request's `path`."""
    return str(
        request.app.state.templates.get_template(template).render(
            url=lambda path, **query: url(request, path, **query),
            token=request.scope["token"],
            path=request.url.path,
            **values,
        )
    )


def page(request: Request, template: str, **values: Any) -> HTMLResponse:
    """Return a page from a template that extends `shell.html`."""
    return HTMLResponse(render(request, template, **values))


async def _report(request: Request, error: Exception) -> Response:
    """Turn an error into a sentence: JSON under `/api`, and a page elsewhere."""
    status: int
    if isinstance(error, RequestValidationError):
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"][1:])) if problem["type"] != "json_invalid" else ""
        status, message = HTTPStatus.UNPROCESSABLE_ENTITY, f"{place or 'The request'}: {problem['msg']}."
    elif isinstance(error, HTTPException):
        is_plain_miss = error.detail == HTTPStatus.NOT_FOUND.phrase
        status, message = error.status_code, "There is nothing at this address." if is_plain_miss else error.detail
    elif isinstance(error, KgmillError | OSError):
        status, message = HTTPStatus.BAD_REQUEST if isinstance(error, UsageError) else HTTPStatus.CONFLICT, str(error)
    else:
        logging.getLogger("kgmill").error("%s failed: %r", request.url.path, error)
        status, message = HTTPStatus.INTERNAL_SERVER_ERROR, "kgmill failed on this request. Its terminal says why."
    message = message.encode(errors="replace").decode()
    if request.url.path.startswith("/api/"):
        return JSONResponse({"detail": message}, status)
    return HTMLResponse(render(request, "error.html", message=message), status)


def _describe_token(app: FastAPI) -> None:
    """Make the OpenAPI description say that every route needs the token, so that generated clients send it."""
    describe = app.openapi

    def with_token() -> dict[str, Any]:
        description = describe()
        schemes = {"token": {"type": "http", "scheme": "bearer"}}
        description.setdefault("components", {})["securitySchemes"] = schemes
        return {**description, "security": [{"token": []}]}

    app.openapi = with_token  # type: ignore[method-assign]
