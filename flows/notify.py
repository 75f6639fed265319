"""The optional webhook that announces how a run ended."""

import os
import time
from contextlib import suppress
from pathlib import Path

from kgmill.errors import KgmillError
from kgmill.io.urls import Url
from kgmill.runtime.progress import warn
from kgmill.runtime.wording import counted
from kgmill.tasks import paths
from kgmill.tasks.stage import NotifySettings, load
from kgmill.workspace.result import RunResult

from .proxies import users_proxy_for

SECONDS_TO_ANSWER = 10
SECONDS_PER_HOUR = 3600


def notify(root: Path, state: str, result: RunResult) -> None:
    """Post a run's result to the webhook, if there is one. A webhook that fails never changes the result."""
    import httpx

    hours = _hours_awaited(root / paths.AWAITING, result)
    address = os.environ.get("KGMILL_WEBHOOK")
    with suppress(KgmillError):  # Broken settings are this run's result already.
        address = address or load(NotifySettings, root).webhook
    if not address:
        return
    # Chat services read markup in `text`, so it holds none of the user's own text.
    text = f"kgmill: {state}." + (f" Verdict: {result.verdict}." if result.verdict else "")
    if hours is not None:
        text += f" {counted(result.labels_wanted, 'label')} wanted, awaited for {hours:.0f} h."
    message = {
        "text": text,
        "workspace": root.name,
        "state": state,
        "exit_code": int(result.exit_code),
        "verdict": result.verdict,
        "release": result.release.name if result.release else None,
        "labels_wanted": result.labels_wanted,
        "hours_awaiting_labels": hours,
    }
    try:
        url = str(Url.parse(address).expanded())
        # The flow's process may have its proxies off, so the user's is named here.
        answer = httpx.post(url, json=message, timeout=SECONDS_TO_ANSWER, proxy=users_proxy_for(url))
    # The address may be a secret, and the errors' own messages quote it.
    except KgmillError:
        warn("The webhook was not called: its address is no URL, or names an environment variable that is not set.")
    # The last two come from a proxy of a kind that httpx cannot use.
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, ImportError) as error:
        warn(f"The webhook could not be reached ({type(error).__name__}).")
    else:
        if not answer.is_success:
            warn(f"The webhook answered {answer.status_code}.")


def _hours_awaited(marker: Path, result: RunResult) -> float | None:
    """Return the hours since the first of the runs in a row that wanted labels, or None if this one wants none."""
    if result.verdict and not result.labels_wanted:
        marker.unlink(missing_ok=True)
    if not result.labels_wanted:
        return None
    if not marker.exists():
        marker.touch()
    return round(max(0.0, time.time() - marker.stat().st_mtime) / SECONDS_PER_HOUR, 2)
