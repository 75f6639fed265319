"""The Prefect flow, which has one task for each stale stage of DVC's graph."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from prefect import State, flow, get_run_logger
from prefect.futures import PrefectFuture
from prefect.states import Cancelled, Completed, Failed
from prefect.task_runners import ThreadPoolTaskRunner

from kgmill.errors import Exit, KgmillError
from kgmill.runtime.progress import with_bar
from kgmill.tasks.changes import ACCEPT_CHANGES, ACCEPT_DRIFT
from kgmill.tasks.fingerprint import KEEP_SOURCES
from kgmill.tasks.run_report import IN_FLOW, run_end, write_report
from kgmill.tasks.snapshot import ON_SNAPSHOT, give_up_older_snapshot, snapshot_identity
from kgmill.web.report.headline import RunEnd
from kgmill.workspace.files import refresh
from kgmill.workspace.result import RunResult, conclude
from kgmill.workspace.state import BusyError, read_graph, run_lock, set_aside_corrupt_files

from .notify import notify
from .repro import Launcher, reproduce

STATE_NAMES = {
    Exit.DONE: "Completed",
    Exit.ERROR: "Crashed",
    Exit.USAGE: "Crashed",
    Exit.BLOCKED: "Blocked",
    Exit.AWAITING_LABELS: "AwaitingLabels",
}


@dataclass
class _Progress:
    """How far a run has got."""

    finished: list[str] = field(default_factory=list)
    """The wanted stages that are up to date."""
    stage: str | None = None
    """The stage that is running, or the last one once all have finished."""


# One stage runs at a time, because each uses every core.
@flow(name="kgmill", task_runner=ThreadPoolTaskRunner(max_workers=1), persist_result=False)
def pipeline(
    workspace: str,
    stage: str | None = None,
    accept_drift: bool = False,
    keep_sources: bool = False,
    accept_changes: bool = False,
    retrain: bool = False,
) -> State[RunResult]:
    """Bring a workspace up to date, as far as `stage`."""
    root = Path(workspace)
    flags = {ACCEPT_DRIFT: accept_drift, ACCEPT_CHANGES: accept_changes, KEEP_SOURCES: keep_sources, IN_FLOW: True}
    options = {variable: "1" if is_set else "" for variable, is_set in flags.items()}
    try:
        with run_lock(root) as lock:
            result = _run(root, lock, options, stage, retrain)
    except BusyError as error:
        # The run that holds the workspace writes the report and calls the webhook.
        return Cancelled(message=str(error), data=RunResult(error.exit_code, [str(error)]))
    except KgmillError as error:
        result = RunResult(error.exit_code, [str(error)])

    get_run_logger().info("%s", result)
    name = STATE_NAMES[result.exit_code]
    notify(root, name, result)
    final_state = Completed if result.exit_code in (Exit.DONE, Exit.AWAITING_LABELS) else Failed
    return final_state(name=name, message=str(result), data=result)


def _run(root: Path, lock: int, options: dict[str, str], target: str | None, retrain: bool) -> RunResult:
    """Run the stages, and leave a report that says how that ended."""
    progress = _Progress()
    # This page stays if the run is killed.
    write_report(root, RunEnd(exit_code=None))
    try:
        with Launcher(root, lock, options) as launcher:
            _update(launcher, target, retrain, progress)
    except KgmillError as error:
        return conclude(root, progress.finished, progress.stage, error)
    except BaseException as error:
        write_report(root, run_end(root, progress.finished, progress.stage, error))
        raise
    return conclude(root, progress.finished, progress.stage, None)


def _update(launcher: Launcher, target: str | None, retrain: bool, progress: _Progress) -> None:
    """Run each stale stage that `target` needs, noting the progress."""
    refresh(launcher.root)
    set_aside_corrupt_files(launcher.root)
    progress.stage = "fingerprint"
    reproduce("fingerprint", launcher)
    progress.stage = None
    graph = read_graph(launcher.root)
    wanted = graph.upstream(target)
    # A run that ends before `update` would otherwise leave no model for today's graph.
    retrain = retrain or target in ON_SNAPSHOT
    # `changes` always runs, but what the models take from it is always the same.
    changed = graph.changed - {"fingerprint", "changes"}
    stale = [*graph.downstream(changed | {"snapshot"} if retrain else changed), "changes"]
    if launcher.options[KEEP_SOURCES] and "extract" in stale:
        raise KgmillError("--keep-sources needs the last extraction, but its settings, code or files have changed.")

    futures: dict[str, PrefectFuture[Any]] = {}
    pinned = snapshot_identity(launcher.root)
    for name in with_bar(wanted, "stages"):
        progress.stage = name
        if retrain and name == "snapshot":  # Only now has the graph passed the gate on changes.
            give_up_older_snapshot(launcher.root)
        if name in stale:
            needs = [futures[parent] for parent in graph.parents[name] if parent in futures]
            futures[name] = reproduce.submit(name, launcher, wait_for=needs, return_state=False)
            futures[name].result()
        if name == "snapshot" and pinned == snapshot_identity(launcher.root):
            stale = graph.downstream(changed, unchanging=["snapshot"])
        progress.finished.append(name)
