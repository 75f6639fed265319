"""The workspace as it is now, shared by every page and every thread."""

import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request

from kgmill.audit.paths import AuditPaths
from kgmill.audit.settings import AuditSettings
from kgmill.errors import KgmillError
from kgmill.labelling.desk import open_desk
from kgmill.labelling.queue import AnnotationQueue
from kgmill.labels.store import LabelStore
from kgmill.serving.graph_view import GraphView
from kgmill.serving.refreshing import Refreshing
from kgmill.tasks import paths
from kgmill.workspace.audits import locate
from kgmill.workspace.state import BusyError, run_lock

T = TypeVar("T")
ENTITY_PAGE = "/entity"
"""The path of an entity's page, which takes the parameter `id`."""


class WorkspaceView:
    """Reads each thing when it is first asked for, and again whenever its files have changed."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.annotation_queues: dict[bool, AnnotationQueue] = {}
        """Those that a page has opened, by whether they are for the estimates. Opening one records its sample."""
        self.is_warming_up = False
        """Whether a thread is reading the graph and the queues for the first time."""
        self._values: dict[Hashable, Refreshing[Any]] = {}
        self._store: LabelStore | None = None
        self._labels_lock, self._opening_lock = threading.RLock(), threading.Lock()

    def cached(self, key: Hashable, inputs: Iterable[Path], load: Callable[[], T]) -> T:
        """Return what `load` returns, which is kept under `key` until a file at or below `inputs` changes.

        `inputs` are relative to the workspace. One thread loads at a time, and all of them share the value. While a
        run has deleted the files or is still writing them, the last value stays.
        """
        if key not in self._values:
            self._values.setdefault(key, Refreshing([self.root / path for path in inputs], load, self.is_running))
        value: T = self._values[key].get()
        return value

    def is_loaded(self, key: Hashable) -> bool:
        """Return whether `cached` has a value under this key."""
        return key in self._values and self._values[key].is_loaded

    def is_running(self) -> bool:
        """Return whether a run holds the workspace, whoever started it."""
        if not (self.root / paths.RUN_LOCK).exists():
            return False
        try:
            with run_lock(self.root, looking=True):
                return False
        except BusyError:
            return True

    def graph(self) -> GraphView:
        """Return the graph, or raise an error that says how to get one."""

        def load() -> GraphView:
            if not (self.root / paths.TRIPLES).is_dir():
                raise KgmillError("The sources have not been read yet. Run the pipeline from Home.")
            return GraphView(self.root / paths.GRAPH)

        return self.cached("graph", [paths.TRIPLES, paths.ATTRIBUTES, *paths.VOCABULARY], load)

    @contextmanager
    def labels(self, refresh: bool = True) -> Iterator[LabelStore]:
        """Yield the labels, blind and reviewed, as they are on the disk. Copy what you need, and leave quickly.

        A request that has just asked for them need not `refresh`, which lists the folder.
        """
        with self._labels_lock:
            if not self._store:
                self._store = LabelStore(self.root / paths.LABELS)
            elif refresh:
                self._store.refresh()
            yield self._store

    def audit(self) -> tuple[AuditPaths, AuditSettings]:
        """Return the audit's files and settings."""
        return self.cached("audit settings", [paths.PARAMS], lambda: locate(self.root))

    def annotation_queue(self, estimate: bool) -> AnnotationQueue:
        """Return the blind samples' queue, for the gates or for the estimates."""
        with self._opening_lock:
            if estimate not in self.annotation_queues:
                self.annotation_queues[estimate] = open_desk(*self.audit(), estimate, self.audit, self.is_running)
            return self.annotation_queues[estimate]


async def _workspace(request: Request) -> WorkspaceView:
    view: WorkspaceView = request.app.state.workspace
    return view


Workspace = Annotated[WorkspaceView, Depends(_workspace)]
"""A route that has a parameter of this type gets the view."""
