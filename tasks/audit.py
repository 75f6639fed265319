"""Gate the graph and its additions. Whatever the verdict, this stage succeeds: `release` is what blocks."""

from pathlib import Path
from typing import Any

from kgmill.audit.outcome import Outcome
from kgmill.audit.paths import AuditPaths
from kgmill.audit.settings import AuditSettings
from kgmill.io.files import write_json
from kgmill.logic.constraints.settings import ConstraintSettings
from kgmill.runtime.plugins import plugin_files
from kgmill.runtime.progress import say

from . import paths
from .stage import Stage, is_experiment, load

METRICS = paths.METRICS / "audit.json"


def audit_paths(root: Path = Path()) -> AuditPaths:
    """Return the audit's files in the workspace at `root`."""
    return AuditPaths(
        graph=root / paths.GRAPH,
        labels=root / paths.LABELS,
        salt=root / paths.SALT,
        audits=root / paths.AUDITS,
        sheets=root / paths.SHEETS,
        out=root / paths.AUDIT,
        candidates=root / paths.CANDIDATES,
        queue=root / paths.CANDIDATE_QUEUE,
        implied=root / paths.IMPLIED,
        suspects=root / paths.DOUBTS,
        top_answers=root / paths.TOP_ANSWERS,
        downloads=root / paths.DOWNLOADS,
        baseline=root / paths.BASELINE,
    )


def run() -> None:
    """Audit the workspace, and write the metrics."""
    from kgmill.audit.audit import audit

    outcome = audit(audit_paths(), load(AuditSettings), is_experiment(), load(ConstraintSettings))
    write_json(METRICS, _metrics(outcome))
    say(outcome.summary)
    if outcome.sheet:
        say(f"{outcome.sheet} can be labelled now. It does not depend on the rest of this run.")


def external() -> list[str]:
    """Return what the stage reads that DVC cannot be trusted to notice."""
    settings = load(AuditSettings)
    return [
        *(location for location in settings.locations() if not location.startswith(("example:", "pykeen:"))),
        *(plugin_files("readers") if settings.reference else []),
        # DVC hashes dependencies after a run, and would miss a label stored during it.
        str(paths.LABELS),
        # An experiment stores no state, so a real run must never take its outputs for its own.
        *([str(paths.PARAMS)] if is_experiment() else []),
    ]


def _metrics(outcome: Outcome) -> dict[str, Any]:
    counts = {"verdict", "labels_used", "labels_wanted", "predicted", "verified", "implied", "withheld"}
    metrics = {**outcome.model_dump(include=counts), "hours": outcome.hours.spent}
    if outcome.estimate and outcome.estimate.interval:
        metrics |= outcome.estimate.interval.model_dump()
    if outcome.additions_accuracy:
        metrics["additions_lower"] = outcome.additions_accuracy.lower
    if outcome.top_answers and outcome.top_answers.interval:
        metrics["cr_at_1"] = outcome.top_answers.interval.accuracy
    return metrics


STAGE = Stage(
    "audit",
    run,
    deps=(
        paths.TRIPLES,
        paths.ATTRIBUTES,
        *paths.VOCABULARY,
        *(paths.GRAPH / table for table in ("denied", "properties", "renamed")),
        paths.CANDIDATES,
        paths.CANDIDATE_QUEUE,
        paths.IMPLIED,
        paths.DOUBTS,
        paths.TOP_ANSWERS,
        paths.LABELS,
        paths.AUDITS,
    ),
    params=(AuditSettings, ConstraintSettings),
    outs=(paths.AUDIT,),
    metrics=(METRICS,),
    external=external,
)
