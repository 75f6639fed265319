"""The audit from start to finish, and what else a user can ask of it: a forecast, a restart and a new round."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from kgmill.audit.auditor import Auditor, auditing
from kgmill.audit.handout import hand_out
from kgmill.audit.outcome import Outcome, Outlook
from kgmill.audit.paths import AuditPaths
from kgmill.audit.settings import AuditSettings
from kgmill.errors import UsageError
from kgmill.logic.constraints.settings import ConstraintSettings


def audit(
    paths: AuditPaths, settings: AuditSettings, experiment: bool = False, constraints: ConstraintSettings | None = None
) -> Outcome:
    """Gate the graph and its additions on the labels so far, and write the outcome and the next sheet.

    A second call with nothing new writes the same bytes and no new state. An experiment works on a copy of the
    state, opens no round and writes no sheet. An addition that breaks one of the declared `constraints` is held back.
    """
    if not experiment:
        with auditing(paths, settings) as auditor:
            review = auditor.review(constraints=constraints)
            return review.save(sheet=hand_out(auditor, review.work))
    with _auditing_a_copy(paths, settings) as auditor:
        return auditor.review(may_open=False, constraints=constraints).save(sheet=None)


def outlooks(paths: AuditPaths, settings: AuditSettings) -> list[Outlook]:
    """Return what the next labels should release, also if the graph has yet to pass. This records nothing."""
    with _auditing_a_copy(paths, settings) as auditor:
        auditor.move_rounds_on()
        return auditor.samples.outlooks(before_pass=True)


def restart(paths: AuditPaths, settings: AuditSettings, reason: str) -> float:
    """Have a repaired graph audited afresh, with a new salt, and return the new attempt's risk."""
    if not reason.strip():
        raise UsageError("--reason must say what was repaired.")
    with auditing(paths, settings) as auditor:
        return auditor.restart(reason.strip())


def new_round(paths: AuditPaths, settings: AuditSettings) -> int:
    """Open rounds on the candidates and implied facts that are not yet released, and return how many there are."""
    with auditing(paths, settings) as auditor:
        return auditor.new_round()


@contextmanager
def _auditing_a_copy(paths: AuditPaths, settings: AuditSettings) -> Iterator[Auditor]:
    """Yield an auditor whose records are thrown away."""
    with tempfile.TemporaryDirectory(prefix="kgmill-") as scratch:
        if paths.audits.is_dir():
            shutil.copytree(paths.audits, scratch, dirs_exist_ok=True)
        with auditing(replace(paths, audits=Path(scratch)), settings) as auditor:
            yield auditor
