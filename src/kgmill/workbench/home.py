"""Home: the verdict, the latest release, what waits for people, and the button that runs the pipeline."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field

from kgmill.errors import KgmillError, UsageError
from kgmill.serving.annotators import Note
from kgmill.serving.application import MenuItem, page
from kgmill.tasks import paths
from kgmill.workbench.jobs import Jobs, Progress
from kgmill.workbench.standing import Overview, overview
from kgmill.workbench.view import Workspace, WorkspaceView

MENU = MenuItem("Home", "/")

router = APIRouter(tags=["workspace"])


class State(Overview):
    """Where the workspace stands."""

    is_running: bool = Field(description="Whether a run is going on, wherever it was started.")
    job: Progress | None
    has_report: bool


class RunOptions(BaseModel):
    """The options of `kgmill run`."""

    accept_drift: bool = False
    accept_changes: bool = False
    keep_sources: bool = False


class Restart(BaseModel):
    """The options of `kgmill labels restart`."""

    reason: Note


async def _jobs(request: Request) -> Jobs:
    jobs: Jobs = request.app.state.jobs
    return jobs


Runner = Annotated[Jobs, Depends(_jobs)]


@router.get(MENU.path, include_in_schema=False)
async def home(request: Request) -> HTMLResponse:
    """Show Home. Its script fetches the state."""
    return page(request, "home.html")


@router.get("/api/status")
def status(view: Workspace, jobs: Runner) -> State:
    """Return the verdict, the latest release, what waits for people, and how far a run has got."""
    job = jobs.progress()  # This comes first, so that a run that has ended is never shown with what it replaced.
    is_running = bool(job and job.is_running) or view.is_running()
    has_report = (view.root / paths.REPORT).exists()
    standing = overview(view)
    if job and job.exit_code == 0 and job.command.startswith("kgmill labels"):
        # The verdict is still that of the run before the restart or the new round.
        standing.headline.advice, standing.headline.actions = "That is done. Run the pipeline to carry on.", ["run"]
    return State(**dict(standing), is_running=is_running, job=job, has_report=has_report)


@router.post("/api/run")
def run(view: Workspace, jobs: Runner, options: RunOptions) -> Progress | None:
    """Start `kgmill run`, and return at once. `/api/status` follows it."""
    return _start(view, jobs, "run", *(f"--{name.replace('_', '-')}" for name, is_set in options if is_set))


@router.post("/api/run/stop")
def stop(jobs: Runner) -> Progress | None:
    """Interrupt the command that the workbench started. Finished stages are kept."""
    jobs.stop()
    return jobs.progress()


@router.post("/api/audit/new-round")
def new_round(view: Workspace, jobs: Runner) -> Progress | None:
    """Start `kgmill labels new-round`, which opens a round on the candidates that are not yet released."""
    return _start(view, jobs, "labels", "new-round")


@router.post("/api/audit/restart")
def restart(view: Workspace, jobs: Runner, options: Restart) -> Progress | None:
    """Start `kgmill labels restart`, which has a repaired graph audited afresh."""
    if not (reason := " ".join(options.reason.replace("\0", " ").split())):
        raise UsageError("Say what was repaired.")
    return _start(view, jobs, "labels", "restart", f"--reason={reason}")


def _start(view: WorkspaceView, jobs: Jobs, *arguments: str) -> Progress | None:
    if view.is_running():
        raise KgmillError("A run is going on. Wait for it to end.")
    jobs.start(*arguments)
    return jobs.progress()
