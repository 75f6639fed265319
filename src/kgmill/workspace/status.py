"""Where a workspace stands, and what to do next."""

from contextlib import chdir
from dataclasses import dataclass, field
from pathlib import Path

from kgmill.audit.change_outcome import ChangeOutcome
from kgmill.audit.outcome import OUTCOME, Outcome
from kgmill.errors import KgmillError
from kgmill.io.urls import is_url
from kgmill.tasks import paths, snapshot
from kgmill.tasks.fingerprint import changed_fingerprints, check_safe_to_run, current_fingerprints, local_path
from kgmill.tasks.pipeline import NAMES, load_settings, stages
from kgmill.tasks.release import release_store
from kgmill.tasks.stage import FAILURE_FORMAT, merge_conflict_line
from kgmill.tasks.update import update_notes
from kgmill.workspace.state import BusyError, dvc_lock_problem, read_graph, run_lock


@dataclass(frozen=True)
class Status:
    """The state of a workspace, as `kgmill status --json` prints it."""

    running: bool
    stale: list[str] = field(default_factory=list)
    """The stages whose inputs have changed, and all that follow from them. A source at a URL is not asked."""
    retrains: bool | None = None
    """Whether the next run trains the models. It is None while only a run can tell."""
    models: str | None = None
    """A sentence that says so, and why."""
    verdict: str | None = None
    """The last audit's verdict, or that of the gate on what changed if it stopped the last run."""
    summary: str | None = None
    labels_wanted: int = 0
    stopped: str | None = None
    """Why the last run stopped short, if it did."""
    release: str | None = None
    """The latest release's folder, relative to the workspace."""
    problems: list[str] = field(default_factory=list)
    """What is wrong with the workspace's files, such as a missing source. Each says what to do about it."""
    next_step: str = ""


def status(workspace: Path | str = ".") -> Status:
    """Return where a workspace stands. This changes no stage's output, and uses no network."""
    root = Path(workspace).absolute()
    load_settings(root)
    releases = release_store(root)
    latest = releases.latest()
    release = str(latest.relative_to(root)) if latest else None
    try:
        with run_lock(root, looking=True):
            obstacles = _obstacles(root)
            unreadable = _unreadable_dvc_files(root)
            stale, retrains, models = (
                ([name for name in NAMES if name != "fingerprint"], None, None) if unreadable else _next_run(root)
            )
    except BusyError:
        return Status(running=True, release=release, next_step="A run is in progress. Wait for it to end.")

    outcome = Outcome.load(root / paths.AUDIT) if (root / paths.AUDIT / OUTCOME).exists() else None
    failure = FAILURE_FORMAT.read(root / paths.FAILURE) if (root / paths.FAILURE).exists() else None
    changes = ChangeOutcome.load(root / paths.CHANGES)
    held = changes if changes and changes.verdict != "pass" else None
    latest_word = held or outcome
    if obstacles:
        next_step = "Mend the problems, then run `kgmill run`."
    elif held and not {"extract", "subset"}.intersection(stale):
        next_step = held.next_step
    elif failure and failure["stage"] == "release" and "audit" not in stale:
        next_step = failure["message"].removeprefix(f"{outcome.summary} " if outcome else "")
    elif stale:
        next_step = "Run `kgmill run`."
    else:
        next_step = (outcome and outcome.next_step) or "Nothing to do."
    return Status(
        running=False,
        stale=stale,
        retrains=retrains,
        models=models,
        verdict=latest_word.verdict if latest_word else None,
        summary=latest_word.summary if latest_word else None,
        labels_wanted=latest_word.labels_wanted if latest_word else 0,
        stopped=failure["message"] if failure and failure["stage"] not in ("release", held and "changes") else None,
        release=release,
        problems=[*obstacles, *unreadable, *filter(None, [releases.missing_latest()])],
        next_step=next_step,
    )


def _next_run(root: Path) -> tuple[list[str], bool | None, str | None]:
    """Return the stale stages, whether the next run trains the models, and a sentence that says why."""
    graph, fingerprints = read_graph(root), current_fingerprints(root)
    changed = (graph.changed | changed_fingerprints(root, fingerprints)) - {
        each.name for each in stages() if each.always
    }
    plan = snapshot.Plan(False, " ".join(["The models need no training.", *update_notes(root)]))
    if "snapshot" in changed or not set(graph.downstream(changed)).isdisjoint(snapshot.TRAINING):
        plan = snapshot.plan(root, fingerprints, is_graph_stale="subset" in graph.downstream(changed))
    if plan.retrains is not False:
        return graph.downstream(changed | {"snapshot"}), plan.retrains, plan.reason
    stale = graph.downstream(changed, unchanging=["snapshot"])
    if not set(stale).isdisjoint(snapshot.TRAINING):
        return stale, True, "The models have yet to be trained on the snapshot, which stays."
    return stale, False, plan.reason


def _obstacles(root: Path) -> list[str]:
    """Return the problems that will stop the next run unless the user mends them."""
    problems = []
    with chdir(root):
        for stage in stages():
            for location in map(str, stage.external()):
                if not is_url(location) and not local_path(location).exists():
                    problems.append(
                        f"{location} is missing, and the stage {stage.name} reads it. "
                        f"Put it back, or correct its path in {paths.PARAMS}."
                    )
    try:
        check_safe_to_run(root, read_only=True)
    except KgmillError as error:
        problems.append(str(error))
    return problems


def _unreadable_dvc_files(root: Path) -> list[str]:
    """Return the problems that keep DVC from saying what is stale. The next run mends these itself."""
    problems = {
        paths.DVC_YAML: merge_conflict_line(root / paths.DVC_YAML) and f"{paths.DVC_YAML} has a git merge conflict.",
        paths.DVC_LOCK: dvc_lock_problem(root),
    }
    return [
        f"{problem} Do not edit it: `kgmill run` writes it again, and reuses the stages that DVC has cached. "
        f"Then run `git add {file}`."
        for file, problem in problems.items()
        if problem
    ]
