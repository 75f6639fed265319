"""Writing `reports/index.html` whenever a run starts or ends, however it ends.

The page is no stage's output. If it were, DVC would keep or restore the page of an earlier run, and a run that was
blocked could leave a headline that says it passed.
"""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from kgmill.audit.change_outcome import ChangeOutcome
from kgmill.audit.outcome import Outcome
from kgmill.errors import INTERRUPTED, AwaitingLabelsError, BlockedError, Exit, KgmillError
from kgmill.extraction.settings import ExtractSettings
from kgmill.io.files import write_text
from kgmill.io.records import RecordFormat
from kgmill.io.urls import public_name, without_secrets
from kgmill.release.history import Publication
from kgmill.runtime.progress import warn
from kgmill.web.report.headline import RunEnd
from kgmill.web.report.page import is_own_page, report_page

from . import paths
from .release import release_store
from .report import DETAILS
from .stage import is_experiment, load

PUBLICATION = paths.STATE / "publication.json"
"""The stage `release` notes its result here, for the rest of the run."""
PUBLICATION_FORMAT = RecordFormat("a note of a run's release")
IN_FLOW = "KGMILL_IN_FLOW"
"""The flow sets this variable, because it writes the page itself."""
SOURCES_NAMED = 3


@contextmanager
def reporting(stage: str) -> Iterator[None]:
    """Keep the page true while plain DVC runs a stage. Any stage may be the run's last, so each one writes it."""
    if os.environ.get(IN_FLOW):
        yield
        return
    from .pipeline import NAMES

    root = Path()
    earlier = NAMES[: NAMES.index(stage)]
    if "release" not in earlier:
        PUBLICATION.unlink(missing_ok=True)
    write_report(root, RunEnd(exit_code=None))
    try:
        yield
    except BaseException as error:
        write_report(root, run_end(root, earlier, stage, error))
        raise
    # DVC may go on to restore later stages from its cache, so this one is not named as the last.
    write_report(root, run_end(root, (*earlier, stage), None, None))


def report_failure(root: Path, error: BaseException) -> None:
    """Write the page for a run that failed outside any stage."""
    if (root / paths.PARAMS).exists():
        write_report(root, run_end(root, (), None, error))


def run_end(root: Path, finished: Collection[str], stage: str | None, error: BaseException | None) -> RunEnd:
    """Describe a run that got through the `finished` stages and ended in `stage`, with an error or without."""
    outcome = publication = changes = None
    # Plain DVC can run one stage alone, so what the earlier ones write may be absent.
    with suppress(KgmillError, OSError):
        if stage == "changes" and isinstance(error, AwaitingLabelsError | BlockedError):
            changes = ChangeOutcome.load(root / paths.CHANGES)
        outcome = Outcome.load(root / paths.AUDIT) if "audit" in finished else None
        if "release" in finished:
            publication = Publication.model_validate(PUBLICATION_FORMAT.read(root / PUBLICATION))
    return RunEnd(
        exit_code=_exit_code(error),
        stage=stage,
        error=without_secrets(_message(error)) if error else None,
        outcome=outcome,
        changes=changes,
        publication=publication,
        has_details="report" in finished,
        is_experiment=is_experiment(),
    )


def write_report(root: Path, end: RunEnd) -> None:
    """Write the page, unless a user's own file is in its place. A failure to write it never ends a run."""
    page = root / paths.REPORT
    try:
        if is_own_page(page):
            write_text(page, render_report(root, end))
    except OSError as error:
        warn(f"{page} could not be written: {error.strerror}.")
        # No page is better than an earlier run's, and a full disk still lets a file be deleted.
        with suppress(OSError):
            if is_own_page(page):
                page.unlink()


def render_report(root: Path, end: RunEnd) -> str:
    """Return the page for a run in the workspace at `root`, bringing the release history up to date for it."""
    details = (root / DETAILS).read_text(encoding="utf-8", errors="replace") if (root / DETAILS).is_file() else None
    releases = []
    with suppress(KgmillError):  # A damaged history is the run's error, which the headline shows.
        store = release_store(root)
        if not is_experiment():
            store.update_history()
        releases = store.history.records
    if end.publication and end.publication.record.name not in [record.name for record in releases]:
        releases.append(end.publication.record)
    return report_page(_graph_name(root), end, details, releases)


def _graph_name(root: Path) -> str:
    """Return the names of the workspace and its sources. Reports are shared, so they hold no path or password."""
    workspace = root.resolve().name
    try:
        sources = load(ExtractSettings, root).listed()
    except KgmillError:
        return workspace
    names = ", ".join(PurePosixPath(public_name(source.location)).name for source in sources[:SOURCES_NAMED])
    if len(sources) > SOURCES_NAMED:
        names += f" and {len(sources) - SOURCES_NAMED:,} more"
    return f"{names} in {workspace}"


def _exit_code(error: BaseException | None) -> int:
    if error is None:
        return Exit.DONE
    if isinstance(error, KgmillError):
        return error.exit_code
    return Exit.ERROR if isinstance(error, Exception) else INTERRUPTED


def _message(error: BaseException) -> str:
    return str(error) if isinstance(error, KgmillError) else f"{type(error).__name__}: {error}"
