"""Where a workspace stands. It reads only what runs and pages have left, so it is quick and writes nothing."""

import statistics
from contextlib import suppress
from datetime import datetime
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from kgmill.audit.change_outcome import ChangeOutcome
from kgmill.audit.outcome import OUTCOME, AccuracyRange, Outcome
from kgmill.audit.statistics import Verdict
from kgmill.errors import KgmillError
from kgmill.io.records import Content
from kgmill.labelling.queue import Standing
from kgmill.labels.store import Label, Queue
from kgmill.release.store import HISTORY
from kgmill.tasks import paths
from kgmill.tasks.release import release_store
from kgmill.tasks.stage import FAILURE_FORMAT
from kgmill.workbench.queues.kinds import KINDS
from kgmill.workbench.queues.review import Filters, review_of
from kgmill.workbench.view import WorkspaceView

Action = Literal["run", "label", "breaches", "accept-drift", "accept-changes", "restart", "new-round"]
FEWEST_TIMED = 10
"""With fewer timed answers than this, the settings' cost model gives the pace."""
FIRST_ROWS = 100
"""A queue need not be finished, so its time and its yield are given for this many rows."""
PURPOSES = {
    "release": "The gate's sample",
    "changes": "The sample of what changed",
    "implied facts": "The implied facts' sample",
    "additions": "The additions' sample",
}
TITLES: dict[Verdict, tuple[str, str]] = {
    "pass": ("good", "The graph has passed"),
    "fail": ("bad", "The graph has failed its audit"),
    "inconclusive": ("warn", "The audit is inconclusive"),
    "needs_labels": ("neutral", "The gate is waiting for labels"),
}


class Headline(BaseModel):
    """The verdict in words, and what a person can do about it, the first choice first."""

    verdict: Verdict | None
    tone: str
    title: str
    summary: str
    advice: str = ""
    actions: list[Action]


class Waiting(BaseModel):
    """Some work for people."""

    title: str
    path: str
    count: int | None = Field(description="Null while it is being counted.")
    rows_timed: int = Field(description="How many of them `seconds` is for.")
    seconds: float
    about: str
    holds_release: bool = False


class LatestRelease(BaseModel):
    """The newest release."""

    name: str
    date: datetime
    triples: dict[str, int]
    added: int
    accuracy: str


class Overview(BaseModel):
    """What Home shows."""

    headline: Headline
    release: LatestRelease | None
    waiting: list[Waiting]
    labels: int
    labels_since_audit: int


def overview(view: WorkspaceView) -> Overview:
    """Return the verdict, the latest release, and what waits for people."""
    outcome, audited_at = view.cached("outcome", [paths.AUDIT / OUTCOME], lambda: _outcome(view))
    held, held_at = view.cached("held change", [paths.CHANGES / OUTCOME], lambda: _held_change(view))
    audited_at = max(audited_at, held_at)
    with view.labels() as store:
        labels = [label for label in store.history if label.answer]
    fresh = sum(label.moment > audited_at * 1e6 for label in labels)
    # The labelling page knows of answers that no run has seen.
    queue = view.annotation_queues.get(False)
    live = queue.standing if queue and queue.standing and queue.standing.moment > audited_at else None
    failure = None
    with suppress(OSError):
        failure = FAILURE_FORMAT.read(view.root / paths.FAILURE)
    has_graph = (view.root / paths.TRIPLES).is_dir()
    return Overview(
        headline=_change_headline(held, live) if held else _headline(outcome, failure, live, fresh, has_graph),
        release=view.cached("latest release", [paths.AUDITS / HISTORY], lambda: _latest_release(view)),
        waiting=[*_samples(view, held or outcome, live, labels), *(_queues(view, labels) if has_graph else ())],
        labels=len(labels),
        labels_since_audit=fresh,
    )


def _outcome(view: WorkspaceView) -> tuple[Outcome | None, float]:
    file = view.root / paths.AUDIT / OUTCOME
    return (Outcome.load(file.parent), file.stat().st_mtime) if file.exists() else (None, 0)


def _held_change(view: WorkspaceView) -> tuple[ChangeOutcome | None, float]:
    outcome = ChangeOutcome.load(view.root / paths.CHANGES)
    is_held = outcome and outcome.verdict != "pass"
    return (outcome, (view.root / paths.CHANGES / OUTCOME).stat().st_mtime) if is_held else (None, 0)


def _change_headline(held: ChangeOutcome, live: Standing | None) -> Headline:
    verdict = live.verdict if live and live.purpose == "changes" else held.verdict
    actions: list[Action] = ["run", "accept-changes"]
    tone, title, advice = "bad", "A change in the sources is blocked", "Repair the source, and run again."
    if verdict == "needs_labels":
        tone, title, advice = "neutral", "What changed in the sources is waiting for labels", ""
        actions.insert(0, "label")
    elif verdict == "pass":
        tone, title, advice, actions = "good", "What changed has passed", "Run the pipeline to carry on.", ["run"]
    return Headline(verdict=verdict, tone=tone, title=title, summary=held.summary, advice=advice, actions=actions)


def _headline(
    outcome: Outcome | None, failure: Content | None, live: Standing | None, fresh: int, has_graph: bool
) -> Headline:
    verdict = outcome.verdict if outcome else None

    def told(tone: str, title: str, summary: str, *actions: Action, advice: str = "") -> Headline:
        return Headline(verdict=verdict, tone=tone, title=title, summary=summary, advice=advice, actions=list(actions))

    if failure and (failure["stage"] != "release" or verdict in ("pass", None)):
        stage, message = failure["stage"], failure["message"]
        if failure["kind"] != "BlockedError":
            return told("bad", f"The last run failed in the stage {stage}", message, "run")
        if stage == "release":
            return told("bad", "The release is blocked: the graph has drifted", message, "run", "accept-drift")
        if stage in ("constraints", "changes"):
            return told("bad", "The release is blocked by breaches of constraints", message, "breaches", "run")
        return told("bad", f"The release is blocked by the stage {stage}", message, "run")
    if live and live.verdict not in (verdict, "needs_labels"):
        verdict = live.verdict
        step = "release the graph" if verdict == "pass" else "record that, and to see the errors in the report"
        return told(*TITLES[verdict], f"The labels so far decide the gate. Run the pipeline to {step}.", "run")
    if live and live.verdict == "needs_labels" and verdict != live.verdict:
        verdict = live.verdict
        return told(*TITLES[verdict], f"It wants about {live.labels_wanted:,} more.", "label", "run")
    if not outcome:
        if has_graph:
            summary = "The sources are read, so people can label while the models are trained."
            return told("neutral", "No run has reached the audit yet", summary, "label", "run")
        summary = "A run reads the sources, trains the models and draws the gate's sample."
        return told("neutral", "The sources have not been read yet", summary, "run")

    tone, title = TITLES[outcome.verdict]
    wanted = live.labels_wanted if live else outcome.labels_wanted
    if outcome.verdict == "fail":
        advice = "The wrong triples are only a sample. Repair their cause in the source, and then restart the audit."
        return told(tone, title, outcome.summary, "restart", "run", advice=advice)
    if outcome.verdict == "inconclusive":
        advice = "Raise `audit.max_labels` in `params.yaml` and run again, or improve the source and restart the audit."
        return told(tone, title, outcome.summary, "run", "restart", advice=advice)
    if outcome.verdict == "needs_labels":
        summary = f"It wants about {wanted:,} more." if live and fresh else outcome.summary
        return told(tone, title, summary, "label", "run")
    if wanted:
        return told(tone, title, outcome.summary, *(("run", "label") if fresh else ("label", "run")))
    return told(tone, title, outcome.summary, "run", "new-round", advice="" if fresh else outcome.forecast)


def _latest_release(view: WorkspaceView) -> LatestRelease | None:
    if not (record := release_store(view.root).history.latest):
        return None
    accuracy = f"above {record.threshold * 100:.4g}%"
    if record.interval:
        bounds = {end: record.interval[end] for end in ("lower", "upper")}
        accuracy = AccuracyRange.model_construct(None, **bounds).text
    return LatestRelease(
        name=record.name, date=record.date, triples=record.triples, added=record.added, accuracy=accuracy
    )


def _pace(view: WorkspaceView, labels: list[Label], queue: Queue | None) -> float:
    """Return the seconds that one answer takes: people's own mean once it is known, and the cost model's before."""
    timed = [label.seconds for label in labels if label.queue == queue and label.seconds is not None]
    if len(timed) >= FEWEST_TIMED:
        return statistics.fmean(timed)
    costs = view.audit()[1].costs
    return costs.seconds_per_triple + (0 if queue else costs.seconds_per_entity)


def _samples(
    view: WorkspaceView, outcome: Outcome | ChangeOutcome | None, live: Standing | None, labels: list[Label]
) -> list[Waiting]:
    purpose: str | None = None
    wanted, outlooks = 0, []
    if live:
        purpose, wanted, outlooks = live.purpose, live.labels_wanted, live.outlooks
    elif isinstance(outcome, ChangeOutcome):
        purpose, wanted = "changes", outcome.labels_wanted
    elif outcome:
        purpose = "release" if outcome.verdict == "needs_labels" else "additions"
        wanted, outlooks = outcome.labels_wanted, outcome.outlooks
    pace, samples = _pace(view, labels, None), []

    def add(title: str, path: str, count: int, about: str, holds_release: bool = False) -> None:
        timing = {"count": count, "rows_timed": count, "seconds": count * pace}
        samples.append(Waiting(title=title, path=path, about=about, holds_release=holds_release, **timing))

    if purpose in ("additions", "implied facts") and wanted:
        about = [
            "A blind sample, which certifies many facts at once.",
            *(each.text for each in outlooks if not each.one_by_one),
        ]
        add(PURPOSES[purpose], "/label", wanted, " ".join(about))
    elif purpose and wanted:
        add(PURPOSES.get(purpose, purpose), "/label", wanted, "A blind sample. The release waits for it.", True)
    estimating = view.annotation_queues.get(True)
    estimate = outcome.estimate if isinstance(outcome, Outcome) and outcome.verdict != "needs_labels" else None
    if estimate and (left := ((estimating and estimating.standing) or estimate).labels_wanted):
        add("The accuracy estimate", "/label?estimate=1", left, "A blind sample, which narrows the interval.")
    return samples


def _queues(view: WorkspaceView, labels: list[Label]) -> list[Waiting]:
    waiting = []
    for name, kind in KINDS.items():
        if not (view.root / kind.file).exists():
            continue
        count, about = None, kind.about
        if view.is_loaded(("queue", name)) or not view.is_warming_up:
            try:
                selection = review_of(view, name).select(Filters())
            except KgmillError as error:
                about = str(error)
            else:
                count, first = len(selection.rows), selection.rows[:FIRST_ROWS]
                title, chances = selection.ranking.score_title, selection.ranking.scores[first]
                if title and title == kind.scores.get("chance") and np.isfinite(chances).all() and count:
                    hits = "wrong" if name == "suspects" else "right"
                    about += f" The model expects about {chances.sum():.0f} of the first {len(first)} to be {hits}."
        timed = min(FIRST_ROWS, FIRST_ROWS if count is None else count)
        timing = {"count": count, "rows_timed": timed, "seconds": timed * _pace(view, labels, name)}
        waiting.append(Waiting(title=kind.title, path=f"/queues/{name}", about=about, **timing))
    return waiting
