"""The releases: their accuracy and size over time, what changed between two, and their exports and patches."""

import shutil
import tempfile
from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import pyarrow.compute as pc
from fastapi import APIRouter, Query, Request
from fastapi.responses import FileResponse, HTMLResponse, StreamingResponse
from pydantic import BaseModel, Field, StringConstraints
from starlette.background import BackgroundTask

from kgmill.io.tables import text_lines
from kgmill.release.formats import FORMATS
from kgmill.release.history import ReleaseRecord
from kgmill.release.store import HISTORY, MANIFEST, TRIPLES, ReleaseStore
from kgmill.serving.application import MenuItem, page
from kgmill.tasks import paths
from kgmill.web.charts import accuracy_chart, size_chart
from kgmill.workbench.view import Workspace, WorkspaceView

if TYPE_CHECKING:
    from kgmill.release.diff import Difference

MENU = MenuItem("Releases", "/releases")
CHANGES_SHOWN = 50
Number = Annotated[str, StringConstraints(pattern=r"^([0-9]{1,9}|latest)$")]
"""A release's number. The command also takes a folder's path, which a request may not."""
Kind = Literal["added", "removed", "origin changed"]

router = APIRouter(tags=["releases"])


class Release(BaseModel):
    """A release on record."""

    name: str
    date: datetime
    triples: dict[str, int] = Field(description="The number of triples of each origin.")
    threshold: float
    interval: dict[str, float] | None = Field(description="The source's accuracy, if the estimate had finished.")
    is_at_hand: bool = Field(description="Whether its folder is in the workspace.")


class Pair(BaseModel):
    """Two releases, and which of the changes between them are wanted."""

    before: Number
    after: Number = "latest"
    change: Kind | None = None
    offset: int = Field(0, ge=0, le=10**12)


class Changes(BaseModel):
    """What changed from one release to another."""

    counts: dict[str, int]
    settings: dict[str, tuple[Any, Any]] = Field(description="The earlier and the later value of each that differs.")
    total: int
    rows: list[dict[str, str | None]] = Field(description="Fifty of the triples, with their names and origins.")


class Export(BaseModel):
    """The options of `kgmill export`."""

    release: Number = "latest"
    part: Literal["whole", "additions", "changes"] = Field("whole", description="`changes` is a patch for the source.")
    format: str = Field("", max_length=100, description="A format of `kgmill export`. The default is the source's own.")
    base: str = Field("", max_length=2000, description="For RDF: what to put before ids that are not IRIs.")
    key: str = Field("", max_length=200, description="For Cypher: the property that identifies a node in your store.")


def release_folder(view: WorkspaceView, number: str) -> Path:
    """Return a release's folder, or raise an error that says why there is none."""
    return _store(view).find(number)


@router.get("/api/releases")
def releases(view: Workspace) -> list[Release]:
    """Return every release on record, oldest first."""
    return [
        Release(**dict(record), is_at_hand=(view.root / paths.RELEASES / record.name / TRIPLES).exists())
        for record in _records(view)
    ]


@router.get("/api/releases/diff")
def diff(view: Workspace, asked: Annotated[Pair, Query()]) -> Changes:
    """Return the counts of the changes between two releases, the settings that differ, and a page of the triples."""
    from kgmill.graph.naming import Names

    difference = _difference(view, asked)
    triples = difference.triples.filter(pc.field("change") == asked.change) if asked.change else difference.triples
    rows = triples.slice(min(asked.offset, len(triples)), CHANGES_SHOWN).to_pylist()
    for number, is_earlier in ((asked.before, True), (asked.after, False)):
        if own := [row for row in rows if (row["change"] == "removed") == is_earlier]:
            ids = [(row["head"], row["relation"], row["tail"]) for row in own]
            names = Names.of(release_folder(view, number), ids)
            for row, triple in zip(own, ids, strict=True):
                row["head_name"], row["relation_name"], row["tail_name"] = names.triple(triple)
    return Changes(counts=difference.counts(), settings=difference.settings, total=len(triples), rows=rows)


@router.get("/api/releases/diff/download", response_class=StreamingResponse)
def download_diff(view: Workspace, asked: Annotated[Pair, Query()]) -> StreamingResponse:
    """Return every triple that changed between two releases, as CSV."""
    triples = _difference(view, asked).triples

    def lines() -> Iterator[str]:
        yield "\ufeff"  # Excel needs the mark to read UTF-8.
        yield from text_lines(triples.filter(pc.field("change") == asked.change) if asked.change else triples, ",")

    headers = {"Content-Disposition": f'attachment; filename="changes-{asked.before}-{asked.after}.csv"'}
    return StreamingResponse(lines(), media_type="text/csv", headers=headers)


@router.get("/api/releases/export", response_class=FileResponse)
def export(view: Workspace, asked: Annotated[Export, Query()]) -> FileResponse:
    """Return a release, its additions or its patch, as `kgmill export` writes it. Several files come as a zip."""
    from kgmill.release.export import ExportOptions, write_export

    is_additions, is_patch = asked.part == "additions", asked.part == "changes"
    options = ExportOptions(asked.format or None, is_additions, is_patch, asked.base or None, asked.key or None)
    release, scratch = release_folder(view, asked.release), tempfile.TemporaryDirectory(prefix="kgmill-")
    try:
        out, _ = write_export(release, Path(scratch.name), options, is_inside=True)
        file = Path(shutil.make_archive(str(out), "zip", out)) if out.is_dir() else out
    except BaseException:
        scratch.cleanup()
        raise
    cleanup = BackgroundTask(scratch.cleanup)
    return FileResponse(file, media_type="application/octet-stream", filename=file.name, background=cleanup)


@router.get("/releases/export", include_in_schema=False)
def export_from_page(view: Workspace, asked: Annotated[Export, Query()]) -> FileResponse:
    """Return the same download. At this address a refusal is a page, and not JSON."""
    return export(view, asked)


@router.get(MENU.path, include_in_schema=False)
def releases_page(request: Request, view: Workspace) -> HTMLResponse:
    """Show the history, with the forms that compare and download releases."""
    records = _records(view)
    return page(
        request,
        "releases.html",
        records=records,
        at_hand=_at_hand(view),
        charts=records and (accuracy_chart(records), size_chart(records)),
        formats=FORMATS,
    )


@router.get("/releases/diff", include_in_schema=False)
def diff_page(request: Request, view: Workspace, asked: Annotated[Pair, Query()]) -> HTMLResponse:
    """Show what changed between two releases."""
    before, after = (release_folder(view, number).name for number in (asked.before, asked.after))
    asked = asked.model_copy(update={"before": before, "after": after})
    changes = diff(view, asked)
    return page(request, "diff.html", asked=asked, changes=changes, at_hand=_at_hand(view), page_size=CHANGES_SHOWN)


def _store(view: WorkspaceView) -> ReleaseStore:
    return ReleaseStore(view.root / paths.RELEASES, view.root / paths.AUDITS)


def _records(view: WorkspaceView) -> list[ReleaseRecord]:
    return view.cached("release records", [paths.AUDITS / HISTORY], lambda: _store(view).history.records)


def _at_hand(view: WorkspaceView) -> list[str]:
    return [folder.name for folder in _store(view).releases()]


def _difference(view: WorkspaceView, asked: Pair) -> "Difference":
    folders = [release_folder(view, number) for number in (asked.before, asked.after)]
    return _compared(*folders, tuple((folder / MANIFEST).stat().st_mtime_ns for folder in folders))


@lru_cache(2)
def _compared(before: Path, after: Path, _stamps: tuple[int, ...]) -> "Difference":
    """Compare two releases once for all the pages of their changes. The stamps tell of a folder that was replaced."""
    from kgmill.release import diff as comparing

    return comparing.diff(before, after)
