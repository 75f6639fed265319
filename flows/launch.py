"""`kgmill run` and `kgmill schedule`. Prefect is imported only once its settings are in place."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from kgmill.errors import KgmillError, UsageError
from kgmill.io.hashing import combined
from kgmill.io.urls import public_name
from kgmill.runtime.progress import say
from kgmill.tasks import paths
from kgmill.tasks.pipeline import load_settings
from kgmill.tasks.run_report import report_failure
from kgmill.workspace.result import RunResult
from kgmill.workspace.state import BusyError, check_disk, run_lock

from .server import PASSWORD, connected, prepare_prefect

DEFAULT_PORT = 4200
"""The port on which Prefect usually serves its page."""
NEEDED_BY_A_RUN = (
    f"{__package__}.pipeline",
    "prefect.flow_engine",
    "prefect.task_engine",
    "dvc.repo.index",
    "networkx",
)
"""These take long to import, so a run imports them while it waits for Prefect's server."""


def run(
    workspace: Path | str = ".",
    stage: str | None = None,
    *,
    accept_drift: bool = False,
    keep_sources: bool = False,
    accept_changes: bool = False,
    retrain: bool = False,
) -> RunResult:
    """Run the flow up to `stage`. A stage's failure is in the result; bad settings raise `KgmillError`.

    `accept_drift` lets this one run release a graph that has drifted. `keep_sources` carries on with the graph
    that was last extracted, though its sources have changed. `accept_changes` lets through what has changed since
    the last pass, without labels for it. `retrain` trains the models on today's graph, however little it has moved.
    """
    root = Path(workspace).absolute()
    with ExitStack() as stack:
        with _reporting_failure(root):
            load_settings(root)
            check_disk(root)
            with run_lock(root, looking=True):  # Refuse now, not after a server has started.
                pass
            stack.enter_context(connected(root, imports=NEEDED_BY_A_RUN))
            from prefect.exceptions import PrefectHTTPStatusError

            from .pipeline import pipeline

        try:
            state = pipeline(str(root), stage, accept_drift, keep_sources, accept_changes, retrain, return_state=True)
        except PrefectHTTPStatusError as error:
            with _reporting_failure(root):
                check_disk(root)
                status = error.response.status_code
                raise KgmillError(f"The Prefect server refused the run with status {status}.") from None
        result: object = state.result(raise_on_failure=False)
    if isinstance(result, BaseException):
        check_disk(root)
        raise result
    assert isinstance(result, RunResult)
    return result


def schedule(workspace: Path | str, cron: str, *, timezone: str = "UTC", port: int = DEFAULT_PORT) -> None:
    """Run the flow whenever `cron` says, until interrupted. A run that falls due during another is cancelled."""
    root = Path(workspace).absolute()
    load_settings(root)
    prepare_prefect(root)
    from prefect.client.schemas.schedules import CronSchedule
    from prefect.types.entrypoint import EntrypointType
    from pydantic import ValidationError

    from .pipeline import pipeline

    try:
        times = CronSchedule(cron=cron, timezone=timezone)
    except ValidationError as error:
        raise UsageError(f"--cron {cron!r} in {timezone}: {error.errors()[0]['msg']}") from None
    with connected(root, scheduling_port=port) as server:
        page = public_name(server.api).removesuffix("/api")
        say(f"Running {root} at '{cron}' ({timezone}), reporting to {page}")
        if server.credentials:
            say(f"The page asks for a password: it is in {root / PASSWORD}")
        pipeline.serve(
            name=_deployment_name(root),
            schedules=[times],
            parameters={"workspace": str(root)},
            # The workspace's lock keeps runs apart, and it ends with its process. A slot of Prefect's own limit
            # would stay taken after a kill, and cancel every later run. None also removes a limit that was set before.
            global_limit=None,
            entrypoint_type=EntrypointType.MODULE_PATH,
            print_starting_message=False,
        )


@contextmanager
def _reporting_failure(root: Path) -> Iterator[None]:
    """Put a failure outside the flow into the report, unless the report belongs to another run that is in progress."""
    try:
        yield
    except BaseException as error:
        if (root / paths.PARAMS).exists() and not isinstance(error, BusyError):
            with suppress(BusyError, OSError), run_lock(root, looking=True):
                report_failure(root, error)
        raise


def _deployment_name(root: Path) -> str:
    """Return a name that is unique to the workspace, since two folders of one name may share a server."""
    readable = "".join(letter if letter.isalnum() else "-" for letter in root.name)
    return f"{readable}-{combined([str(root)])[:6]}"
