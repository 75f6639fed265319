"""The report's headline, which says how a run ended and what to do next."""

from dataclasses import dataclass
from typing import Literal

from kgmill.audit.change_outcome import ChangeOutcome
from kgmill.audit.outcome import Outcome
from kgmill.errors import INTERRUPTED, Exit
from kgmill.release.history import Publication
from kgmill.release.settings import ACCEPT_DRIFT_ADVICE

RUN_AGAIN = "run `kgmill run` again. Finished stages are kept."


@dataclass(frozen=True)
class RunEnd:
    """How a run ended, or how far it has got."""

    exit_code: int | None
    """It is None while the run is in progress."""
    stage: str | None = None
    """The stage in which the run stopped, or the last one that it was asked to run, if that is known."""
    error: str | None = None
    outcome: Outcome | None = None
    """The audit's outcome, if this run got that far."""
    publication: Publication | None = None
    """The release that this run published or found unchanged."""
    has_details: bool = False
    """Whether the stage `report` is up to date, so that its details describe this run."""
    is_experiment: bool = False
    changes: ChangeOutcome | None = None
    """The outcome of the gate on what changed, if that gate stopped the run."""


@dataclass(frozen=True)
class Headline:
    """The words at the top of the report."""

    tone: Literal["good", "neutral", "warn", "bad"]
    """A CSS class. It is good only for a run that ended well and has a release."""
    title: str
    next_step: str
    error: str | None = None


def headline(end: RunEnd) -> Headline:
    """Return the headline for a run. The exit code decides it, whatever the audit found."""
    if end.exit_code is None:
        step = f"Wait, and reload this page. If nothing is running, the run was killed: {RUN_AGAIN}"
        return Headline("neutral", "A run has started and has not finished", step)
    if end.exit_code == Exit.DONE:
        return _finished(end)
    if end.changes and end.changes.verdict == "needs_labels":
        return Headline("warn", "No release yet: a change is waiting for labels", end.changes.next_step)
    if end.changes:
        return Headline("bad", "Release blocked: a change looks wrong", end.changes.next_step)
    if end.outcome and end.exit_code == end.outcome.exit_code:
        return _stopped_by_audit(end.outcome)
    if end.exit_code == Exit.BLOCKED and end.stage == "release":
        error = (end.error or "").removesuffix(ACCEPT_DRIFT_ADVICE)
        return Headline("bad", "Release blocked: the graph has drifted", ACCEPT_DRIFT_ADVICE, error)
    if end.exit_code == Exit.BLOCKED and end.stage == "changes":
        step = f"Repair the source or let the breaches through as it says above, and {RUN_AGAIN}"
        return Headline("bad", "Release blocked: a declared constraint is newly broken", step, end.error)
    if end.exit_code == Exit.BLOCKED:
        step = f"Repair the source or change the check in `params.yaml`, and {RUN_AGAIN}"
        return Headline("bad", "Release blocked: the graph failed validation", step, end.error)

    start = f"Release {end.publication.record.name} stands, but" if end.publication else "No release:"
    place = f" in the stage {end.stage}" if end.stage else ""
    if end.exit_code == INTERRUPTED:
        return Headline("bad", f"{start} the run was interrupted{place}", f"To carry on, {RUN_AGAIN}")
    return Headline("bad", f"{start} the run failed{place}", f"Mend the cause above, and {RUN_AGAIN}", end.error)


def _finished(end: RunEnd) -> Headline:
    """Return the headline for a run that did all that it was asked to."""
    if end.is_experiment:
        return Headline("neutral", "No release: this run was an experiment", "To release the graph, run `kgmill run`.")
    if not end.publication:
        extent = f"went as far as the stage {end.stage}" if end.stage else "ended before the stage release"
        return Headline("neutral", f"No release: the run {extent}", "To go on to a release, run `kgmill run`.")
    name = end.publication.record.name
    title = f"Released as {name}" if end.publication.is_new else f"Unchanged: release {name} already holds this graph"
    use = "Use the release, for example with `kgmill export --format tsv`."
    if end.publication.is_new:
        use = f"Commit `labels/` and `audits/`. {use}"
    return Headline("good", title, (end.outcome and end.outcome.next_step) or use)


def _stopped_by_audit(outcome: Outcome) -> Headline:
    if outcome.verdict == "needs_labels":
        return Headline("warn", "No release yet: the audit is waiting for labels", outcome.next_step)
    if outcome.verdict == "inconclusive":
        return Headline("bad", "Release blocked: the audit was inconclusive", outcome.next_step)
    return Headline("bad", "Release blocked: the graph failed its audit", outcome.next_step)
