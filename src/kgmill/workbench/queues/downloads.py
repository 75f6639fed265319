"""A view of a queue as a sheet, which people can read, or fill in and import."""

from collections.abc import Iterator
from typing import Annotated, Literal

import numpy as np
from fastapi import APIRouter, Query, Request
from fastapi.responses import Response, StreamingResponse

from kgmill.errors import UsageError
from kgmill.labelling.review_sheets import review_rows
from kgmill.labels.sheets import Row, as_csv, as_xlsx
from kgmill.labels.store import Queue
from kgmill.serving.annotators import Name
from kgmill.serving.graph_view import Ints
from kgmill.workbench.queues.review import STATUSES, Filters, review_of
from kgmill.workbench.queues.routes import LARGEST_WORKBOOK, reviewers_of
from kgmill.workbench.view import Workspace

ROWS_AT_ONCE = 10_000
SCORE_DECIMALS = 4
WORKBOOK = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"

router = APIRouter(tags=["queues"])


class Download(Filters):
    """A whole view of a queue."""

    format: Literal["csv", "xlsx"] = "csv"
    annotator: Name | None = None


@router.get("/api/queues/{name}/download", response_class=Response)
def download(request: Request, view: Workspace, name: Queue, asked: Annotated[Download, Query()]) -> Response:
    """Return every row that the filters leave, in order, as CSV or as a workbook. No cell can run as a formula."""
    review = review_of(view, name)
    selection = review.select(asked, reviewers_of(request).skipped(name, asked.annotator), patience=None)
    table, headers = review.table, {"Content-Disposition": f'attachment; filename="{name}.{asked.format}"'}

    def sheet_rows(positions: Ints) -> list[Row]:
        rows = review_rows(table.table.take(positions), name, table.graph.folder) if len(positions) else []
        for row, position in zip(rows, positions, strict=True):
            score = selection.ranking.scores[position]
            row["score"] = f"{score:.{SCORE_DECIMALS}f}" if np.isfinite(score) else ""
            row["status"] = STATUSES[selection.statuses[position]]
        return rows

    if asked.format == "xlsx":
        if len(selection.rows) > LARGEST_WORKBOOK:
            raise UsageError(f"A workbook takes {LARGEST_WORKBOOK:,} rows at most. Narrow the view, or download CSV.")
        return Response(as_xlsx(sheet_rows(selection.rows)), media_type=WORKBOOK, headers=headers)

    first = as_csv(sheet_rows(selection.rows[:ROWS_AT_ONCE]))  # An error here can still be reported.

    def parts() -> Iterator[bytes]:
        yield first
        for start in range(ROWS_AT_ONCE, len(selection.rows), ROWS_AT_ONCE):
            _header, _, lines = as_csv(sheet_rows(selection.rows[start : start + ROWS_AT_ONCE])).partition(b"\n")
            yield lines

    return StreamingResponse(parts(), media_type="text/csv", headers=headers)
