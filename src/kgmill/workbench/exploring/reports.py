"""The offline reports, of the last run and of each release, with the CSV files that they link to."""

import html
import re
from http import HTTPStatus
from pathlib import Path
from typing import Annotated

import fastapi
from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import FileResponse, HTMLResponse

from kgmill.errors import KgmillError
from kgmill.release.store import REPORT
from kgmill.serving.application import url
from kgmill.tasks import paths
from kgmill.tasks.report import LISTS
from kgmill.workbench.exploring.releases import Number, release_folder
from kgmill.workbench.view import Workspace, WorkspaceView

POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; frame-ancestors 'none'"
"""A report carries its own styles, and runs no script."""
LIST_NAME = r"[a-z-]+\.csv"
LINK_TO_LIST = re.compile(f'<a href="{LISTS.name}/({LIST_NAME})">')

router = APIRouter(include_in_schema=False)


@router.get("/report")
def report(request: Request, view: Workspace, release: Number | None = None) -> HTMLResponse:
    """Show a release's report, or else the last run's. Its links to its lists get the token."""
    if not (file := _report_file(view, release)).exists():
        raise KgmillError("There is no report yet. Each run writes one.")

    def with_token(link: re.Match[str]) -> str:
        address = url(request, f"/report/{link[1]}", release=release)
        return f'<a href="{html.escape(address)}">'

    text = LINK_TO_LIST.sub(with_token, file.read_text(encoding="utf-8", errors="replace"))
    return HTMLResponse(text, headers={"Content-Security-Policy": POLICY})


@router.get("/report/{name}")
def report_list(
    view: Workspace, name: Annotated[str, fastapi.Path(pattern=f"^{LIST_NAME}$")], release: Number | None = None
) -> FileResponse:
    """Return one of a report's lists."""
    if not (file := _report_file(view, release).parent / LISTS.name / name).is_file():
        raise HTTPException(HTTPStatus.NOT_FOUND)
    return FileResponse(file, media_type="text/csv", filename=name)


def _report_file(view: WorkspaceView, release: str | None) -> Path:
    return release_folder(view, release) / REPORT if release else view.root / paths.REPORT
