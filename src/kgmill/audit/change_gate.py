"""The gate on what changed, from start to finish, and moving its baseline once the graph has passed."""

import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.parquet as pq

from kgmill.audit.auditor import Auditor, auditing
from kgmill.audit.change_outcome import CHANGES, ChangeCheck, ChangeOutcome, Slice
from kgmill.audit.changes import wording
from kgmill.audit.changes.attempts import SliceHistory
from kgmill.audit.changes.baseline import UNCHECKED, Baseline, content_hash, copy_graph, replace_baseline
from kgmill.audit.changes.difference import (
    find_changes,
    mark_breaches,
    no_changes,
    write_changes,
    write_unchecked,
)
from kgmill.audit.changes.samples import ChangeSamples, SliceSample
from kgmill.audit.changes.slices import choose_slices
from kgmill.audit.findings import change_work
from kgmill.audit.handout import hand_out
from kgmill.audit.history.additions import APPROVED
from kgmill.audit.history.ledger import Body, Check, Event, Ledger, Lesson, Listing, Opening, locked
from kgmill.audit.paths import AuditPaths
from kgmill.audit.sampling.ordering import as_table
from kgmill.audit.sampling.relations import query
from kgmill.audit.settings import AuditSettings
from kgmill.audit.statistics.gate import CORRECT, UNLABELLED
from kgmill.graph.tables import TRIPLE
from kgmill.io.files import write_parquet
from kgmill.io.hashing import files_in
from kgmill.io.sql import Connection, database
from kgmill.labels.repairs import judged_pairs, merges
from kgmill.labels.store import LabelStore, is_fact
from kgmill.runtime.progress import warn

MEMORY = "2500MB"
"""DuckDB spills to the disk beyond this."""
MOST_TRIPLES_TO_LEARN_FROM = 20_000_000
"""Learning constraints holds the graph in memory, so a larger one outside a workspace does without that signal."""

Accept = Literal["nothing", "removals", "everything"]


def gate_changes(
    paths: AuditPaths,
    settings: AuditSettings,
    out: Path,
    accept: Accept = "nothing",
    breaches: pa.Table | None = None,
) -> ChangeOutcome:
    """Compare the graph with the last pass, and decide the slices that are due on the labels so far.

    It writes the list of changes into `out`, and a sheet if labels are wanted. The slices that `accept` names are let
    through, and stay so while they are the same. `breaches` are the triples that newly break a constraint. If they are
    not given, the constraints are those that can be learnt from the last pass.
    """
    baseline = Baseline.load(paths.baseline) if paths.baseline else None
    content = content_hash(paths.graph)
    if not baseline or not settings.changes.enabled or baseline.content == content:
        write_parquet(out / CHANGES, no_changes())
        summary = _why_nothing_is_compared(paths, settings, baseline)
        return ChangeOutcome(baseline=None, content=content, verdict="pass", summary=summary)

    if breaches is None:
        breaches = _breaches_of_learnt_constraints(paths.graph, baseline.graph)
    with database(MEMORY) as db:
        find_changes(db, paths.graph, baseline.graph, settings.changes.ignore, _confirmed_merges(paths.labels))
        if breaches:
            mark_breaches(db, breaches)
        history = SliceHistory(db, Ledger(paths.audits), baseline.id)
        slices = choose_slices(db, settings.changes, history.past)
        write_changes(db, out / CHANGES)
        check = ChangeCheck(baseline=baseline.id, content=content, verdict="pass", summary="")
        if not slices:
            with locked(paths.audits) as ledger:
                return ChangeOutcome(**ledger.note(_summarised(db, check)).body.model_dump())
        with auditing(paths, settings) as auditor:
            check, samples = _decide(db, auditor, history, slices, baseline, check, accept)
            work = change_work(samples)
            sheet = hand_out(auditor, [work] if work else []) if check.verdict != "pass" else None
    step = wording.next_step(check.verdict, paths, sheet, out)
    return ChangeOutcome(**check.model_dump(), next_step=step, sheet=str(sheet) if sheet else None)


def move_baseline(paths: AuditPaths, changes: Path, beside: Iterable[Path] = ()) -> None:
    """Make the graph the baseline, now that it has passed, and keep a copy of the files `beside` with it.

    `changes` is the folder that `gate_changes` wrote into.
    """
    assert paths.baseline
    baseline = Baseline.load(paths.baseline)
    if baseline and baseline.content == content_hash(paths.graph):
        return

    def write(folder: Path) -> None:
        copy_graph(paths.graph, folder)
        for file in beside:
            shutil.copyfile(file, folder / file.name)
        if (changes / CHANGES).exists():
            with database(MEMORY) as db:
                write_unchecked(db, changes / CHANGES, folder / UNCHECKED)

    replace_baseline(paths.baseline, write)


def _confirmed_merges(labels: Path) -> dict[str, str]:
    store = LabelStore(labels)
    return merges(store, {entity for pair in judged_pairs(store) for entity in pair})


def _breaches_of_learnt_constraints(graph: Path, last_pass: Path) -> pa.Table | None:
    from kgmill.logic.constraints.gate import new_breaches
    from kgmill.logic.constraints.settings import ConstraintSettings

    shards = [*files_in(graph / "triples"), *files_in(last_pass / "triples")]
    if sum(pq.read_metadata(shard).num_rows for shard in shards) > 2 * MOST_TRIPLES_TO_LEARN_FROM:
        return None
    return new_breaches(graph, last_pass, ConstraintSettings())


def _why_nothing_is_compared(paths: AuditPaths, settings: AuditSettings, baseline: Baseline | None) -> str:
    if not settings.changes.enabled:
        return "The gate on what changed is switched off."
    if baseline:
        return "Nothing has changed since the last pass."
    if paths.in_workspace and not any(paths.audits.glob("releases/*.json")):
        return "There is no earlier release to compare with."
    if not any(event.body.verdict == "pass" for event in Ledger(paths.audits).of(Check)):
        return "There is no earlier pass to compare with."
    warn(f"{paths.baseline} is missing, so what changed is not checked in this run. Keep that folder between runs.")
    return "The graph of the last pass is not at hand, so what changed was not checked."


def _decide(
    db: Connection,
    auditor: Auditor,
    history: SliceHistory,
    slices: list[Slice],
    baseline: Baseline,
    check: ChangeCheck,
    accept: Accept,
) -> tuple[ChangeCheck, ChangeSamples]:
    """Draw the slices' samples, test them on the labels so far, and record both."""
    oracle = auditor.oracle
    samples = ChangeSamples(history.draw(slices, auditor.settings, oracle, auditor.master_salt), oracle)

    def decided(sample: SliceSample) -> SliceSample:
        decision, each = samples.decision(sample), sample.check
        is_accepted = accept == "everything" or (accept == "removals" and each.kind == "removed")
        findings = {
            "text": wording.describe_slice(db, each, samples.errors(sample), auditor.paths.graph, baseline.graph),
            "verdict": decision.verdict,
            "accepted": (each.accepted or is_accepted) and decision.verdict != "pass",
            "labels_used": decision.used,
            "errors": int((decision.consumed != CORRECT).sum()),
            "labels_wanted": int((decision.labels[: decision.horizon] == UNLABELLED).sum()),
        }
        if findings["accepted"]:
            # A failure keeps its first sample, and an acceptance is of the slice as it is today.
            findings["frame_hash"] = history.censuses[each.name].hash
        return replace(sample, check=each.model_copy(update=findings))

    samples.samples = [*map(decided, samples.samples)]
    found = {"verdict": samples.verdict(), "slices": [sample.check for sample in samples.samples]}
    check = check.model_copy(update={**found, "labeller": oracle.identity})
    _note_adopted(db, auditor.ledger, samples)
    return auditor.ledger.note(_summarised(db, check), samples.table()).body, samples


def _note_adopted(db: Connection, ledger: Ledger, samples: ChangeSamples) -> None:
    """List the sampled facts as the source's, so that a "yes" says that one is true and does not ask to add it.

    kgmill's own proposals are left out. They are given up only to a graph that passes, since a change may be undone.
    """
    listings = [event for kind in ("adopted", *APPROVED.values()) for event in ledger.listings(kind)]
    events: list[Event[Body]] = [*listings, *ledger.of(Lesson), *ledger.of(Opening)]
    fresh = query(
        db,
        "from sampled anti join known using (head, relation, tail) order by all",
        sampled=as_table({triple for sample in samples.samples for triple in sample.order if is_fact(triple)}),
        known=pa.concat_tables([as_table([]), *(event.table(TRIPLE) for event in events)]),
    ).to_arrow_table()
    if len(fresh):
        ledger.note(Listing(kind="adopted"), fresh)


def _summarised(db: Connection, check: ChangeCheck) -> ChangeCheck:
    """Return a check with its summary."""
    [(recent, unchecked)] = db.sql(
        "select count(*) filter (recent), count(*) filter (slice is null and not (literal and change = 'added')) "
        "from changes"
    ).fetchall()
    summary = wording.summarise(check.verdict, check.slices, recent, unchecked)
    return check.model_copy(update={"summary": summary, "unchecked": unchecked})
