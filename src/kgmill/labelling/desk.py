"""Opening an audit for labelling on the page."""

from collections.abc import Callable

from kgmill.audit.paths import AuditPaths
from kgmill.audit.settings import AuditSettings
from kgmill.labelling.live_audit import LiveAudit, Locate
from kgmill.labelling.queue import AnnotationQueue


def open_desk(
    paths: AuditPaths,
    settings: AuditSettings,
    estimate: bool = False,
    locate: Locate | None = None,
    is_running: Callable[[], bool] = bool,
) -> AnnotationQueue:
    """Return the annotation queue of an audit, for `LabellingServer` to serve.

    The queue follows every change to the graph, the audit's history and the labels. To make it follow the settings
    too, pass `locate`, a function that reads the paths and settings afresh. With `estimate`, it asks for the
    estimates' triples and not for the gate's. While `is_running()`, it does not miss files that a run is rebuilding.
    """
    return AnnotationQueue(LiveAudit(locate or (lambda: (paths, settings)), estimate, is_running))
