"""Write the report's details, whatever the verdict. `run_report` puts them under each run's headline."""

from pathlib import Path

from kgmill.io.files import write_text

from . import evaluate, paths
from .stage import Stage

DETAILS = Path("data/report-details.html")
SPLIT_MANIFEST = paths.SPLIT / "manifest.json"


def run() -> None:
    """Write the details from what the earlier stages found."""
    from kgmill.models.store import RULES
    from kgmill.web.report.details import ReportInputs, report_details

    inputs = ReportInputs(
        graph=paths.GRAPH,
        validation=paths.VALIDATED,
        split=SPLIT_MANIFEST,
        audit=paths.AUDIT,
        candidates=paths.CANDIDATES,
        suspects=paths.SUSPECTS,
        rules=paths.DRAM / RULES,
        evaluation=evaluate.METRICS,
        discovery=evaluate.DISCOVERY,
        label_free=paths.LABEL_FREE,
        constraints=paths.CONSTRAINTS,
    )
    write_text(DETAILS, report_details(inputs))


STAGE = Stage(
    "report",
    run,
    deps=(
        *paths.VOCABULARY,
        paths.VALIDATED,
        paths.CONSTRAINTS,
        SPLIT_MANIFEST,
        paths.AUDIT,
        paths.CANDIDATES,
        paths.SUSPECTS,
        paths.DRAM,
        evaluate.METRICS,
        evaluate.DISCOVERY,
        paths.LABEL_FREE,
    ),
    outs=(DETAILS,),
)
