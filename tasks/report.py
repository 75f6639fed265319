"""Write the report's details, whatever the verdict. `run_report` puts them under each run's headline."""

from pathlib import Path

from kgmill.io.files import write_text

from . import evaluate, paths
from .stage import Stage
from .update import update_notes

DETAILS = Path("data/report-details.html")
LISTS = paths.REPORT.with_name("lists")
"""The CSV files that the report links to."""
QUEUES = (paths.CANDIDATES, paths.IMPLIED, paths.SUSPECTS, paths.BREACHES, paths.DUPLICATES)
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
        queues={file.stem: file for file in QUEUES},
        rules=paths.DRAM / RULES,
        evaluation=evaluate.METRICS,
        by_relation=evaluate.BY_RELATION,
        discovery=evaluate.DISCOVERY,
        label_free=paths.LABEL_FREE,
        constraints=paths.CONSTRAINTS,
        notes=update_notes(Path()),
    )
    write_text(DETAILS, report_details(inputs, LISTS))


STAGE = Stage(
    "report",
    run,
    deps=(
        *paths.VOCABULARY,
        paths.VALIDATED,
        paths.CONSTRAINTS,
        SPLIT_MANIFEST,
        paths.AUDIT,
        *QUEUES,
        paths.DRAM,
        evaluate.METRICS,
        evaluate.BY_RELATION,
        evaluate.DISCOVERY,
        paths.LABEL_FREE,
        paths.UPDATE_MANIFEST,
    ),
    outs=(DETAILS, LISTS),
)
