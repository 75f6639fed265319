"""The report as one page: a run's headline, the details that the stage `report` wrote, and the releases."""

from datetime import UTC, datetime
from pathlib import Path

from kgmill.io.pages import render
from kgmill.release.history import ReleaseRecord
from kgmill.web import RESOURCES
from kgmill.web.charts import accuracy_chart, size_chart
from kgmill.web.report.headline import RunEnd, headline

TEMPLATE = Path(__file__).parent / "resources" / "report.html"
SIGNATURE = b"<title>kgmill report: "
"""Every report has this within its first `SIGNATURE_WITHIN` bytes."""
SIGNATURE_WITHIN = 1024


def report_page(graph: str, end: RunEnd, details: str | None, releases: list[ReleaseRecord]) -> str:
    """Return the page for a run on the named graph. `details` is HTML, and `releases` has the oldest first."""
    return render(
        TEMPLATE,
        RESOURCES,
        graph=graph,
        end=end,
        headline=headline(end),
        now=datetime.now(UTC),
        details=details,
        releases=releases,
        accuracy_chart=accuracy_chart,
        size_chart=size_chart,
    )


def is_own_page(path: Path) -> bool:
    """Return whether a report may be written to `path`, because nothing is there but an earlier report."""
    if not path.is_file():
        return not path.exists()
    with path.open("rb") as file:
        start = file.read(SIGNATURE_WITHIN)
    return not start or SIGNATURE in start
