"""Compare the graph with the last pass, and stop a change that looks wrong before anything trains on it."""

from pathlib import Path

from . import paths


def last_pass() -> Path | None:
    """Return the folder of the graph that last passed in this workspace, if it is at hand.

    A workspace that has releases and no baseline gets one from its latest release.
    """
    from kgmill.audit.changes.baseline import Baseline, replace_baseline
    from kgmill.release.baseline import write_audited_graph
    from kgmill.release.store import ReleaseStore, damage

    release = ReleaseStore(paths.RELEASES, paths.AUDITS).latest()
    if not Baseline.load(paths.BASELINE) and release and not damage(release):
        replace_baseline(paths.BASELINE, lambda out: write_audited_graph(release, out))
    baseline = Baseline.load(paths.BASELINE)
    return baseline.graph if baseline else None
