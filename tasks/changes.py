"""Compare the graph with the last pass, and stop a change that looks wrong before anything trains on it."""

import os
import shutil
from pathlib import Path

from kgmill.audit.settings import AuditSettings
from kgmill.errors import AwaitingLabelsError, BlockedError
from kgmill.io.files import write_json
from kgmill.runtime.progress import say

from . import constraints, paths
from .audit import audit_paths
from .stage import Stage, is_experiment, load

ACCEPT_CHANGES = "KGMILL_ACCEPT_CHANGES"
ACCEPT_DRIFT = "KGMILL_ACCEPT_DRIFT"
"""It accepts removals here, and any change of size in the stage `release`."""


def run() -> None:
    """Check what changed, and end the run unless it passes."""
    if is_experiment():
        say("An experiment releases nothing, so what changed is not checked.")
    else:
        _require_a_pass()
    write_json(paths.CHANGES_PASSED, {"passed": True})


def last_pass() -> Path | None:
    """Return the folder of the graph that last passed in this workspace, if it is at hand.

    A workspace that has no baseline gets one from its latest release, or in a fresh clone from DVC's copy of that.
    """
    from kgmill.audit.changes.baseline import Baseline, replace_baseline
    from kgmill.release.baseline import write_audited_graph
    from kgmill.release.store import ReleaseStore, damage

    if not Baseline.load(paths.BASELINE):
        store = ReleaseStore(paths.RELEASES, paths.AUDITS)
        release = store.latest()
        if release and not damage(release):
            replace_baseline(paths.BASELINE, lambda out: write_audited_graph(release, out))
        elif store.history.latest and paths.RELEASED.is_dir():
            replace_baseline(paths.BASELINE, lambda out: write_audited_graph(paths.RELEASED, out))
    baseline = Baseline.load(paths.BASELINE)
    return baseline.graph if baseline else None


def note_pass() -> None:
    """Make the workspace's graph the one that later runs are compared with."""
    from kgmill.audit.change_gate import move_baseline

    move_baseline(audit_paths(), paths.CHANGES, filter(Path.exists, (paths.CONSTRAINTS, paths.BREACHES)))


def _require_a_pass() -> None:
    from kgmill.audit.change_gate import Accept, gate_changes
    from kgmill.audit.changes.baseline import content_hash

    shutil.rmtree(paths.CHANGES, ignore_errors=True)
    before = last_pass()
    has_changed = before and content_hash(before) != content_hash(paths.GRAPH)
    breaches = constraints.gate(before) if before and has_changed else None
    accept: Accept = "removals" if os.environ.get(ACCEPT_DRIFT) else "nothing"
    accept = "everything" if os.environ.get(ACCEPT_CHANGES) else accept
    outcome = gate_changes(audit_paths(), load(AuditSettings), paths.CHANGES, accept, breaches)
    outcome.save(paths.CHANGES)
    if outcome.verdict != "pass":
        stop = AwaitingLabelsError if outcome.verdict == "needs_labels" else BlockedError
        raise stop(f"{outcome.summary}\n{outcome.next_step}")
    say(outcome.summary)


# It always runs, since its verdict rests on the baseline and the labels, and must never come from the cache.
STAGE = Stage(
    "changes",
    run,
    deps=(paths.GRAPH, paths.VALIDATED, paths.CONSTRAINTS, paths.BREACHES),
    outs=(paths.CHANGES_PASSED,),
    always=True,
)
