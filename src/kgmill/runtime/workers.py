"""One way to spread independent pieces of work: over this machine's cores, or over a Dask cluster."""

import multiprocessing
import os
import re
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from kgmill.errors import KgmillError

Shard = TypeVar("Shard")
Result = TypeVar("Result")

SHARDS_PER_WORKER = 2
"""One shard runs while the next waits, so no worker idles and few results are held in memory."""


def cores() -> int:
    """Return the number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Workers:
    """The place where shards run. A result never depends on it."""

    scheduler: str | None = None
    """A Dask scheduler's address. Without one, the work stays on this machine."""
    memo: Path | None = None
    """The folder in which `io.memo` keeps slow results between runs. Without one, nothing is kept."""

    def map(
        self, work: Callable[[Shard], Result], shards: Iterable[Shard], processes: int = 1, forkable: bool = False
    ) -> Iterator[Result]:
        """Yield each shard's result in order, with few shards in flight.

        `work` is a module-level function, or a partial of one, that can safely run twice on a shard. Paths in
        it are absolute. On this machine it runs in `processes` processes; 1 means this process, which suits
        work that already uses every core. Where it is safe, `forkable` work starts in copies of this process, which
        need import nothing. Work that uses torch or DuckDB is not forkable.
        """
        if self.scheduler:
            yield from _on_cluster(self.scheduler, work, shards)
        elif processes == 1:
            yield from map(work, shards)
        else:
            fork = forkable and sys.platform == "linux" and threading.active_count() == 1
            context = multiprocessing.get_context("fork" if fork else "spawn")
            try:
                with _ProcessPool(processes, context, _follow_parent) as pool:
                    pool.submit(int)  # Starts forked workers before `shards` can start a thread.
                    yield from _in_order(pool, work, shards, SHARDS_PER_WORKER * processes)
            except BrokenProcessPool:
                raise KgmillError("A worker process died, perhaps for lack of memory.") from None


LOCAL = Workers()


class _ProcessPool(ProcessPoolExecutor):
    """A pool whose workers do not run the user's script again.

    A spawned worker imports its parent's main script, which runs all of it unless it has a `__main__` guard. Workers
    start within `submit`, so the script's name is hidden there.
    """

    def submit(self, work: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        main = vars(sys.modules["__main__"])
        saved: dict[str, Any] = {name: main[name] for name in ("__file__", "__spec__") if name in main}
        main.update(dict.fromkeys(saved))
        try:
            return super().submit(work, *args, **kwargs)
        finally:
            main.update(saved)


def _follow_parent() -> None:
    """End this worker when its parent ends. It would otherwise wait for work for ever after a kill."""

    def wait_for_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait_for_parent, daemon=True).start()


def _on_cluster(scheduler: str, work: Callable[[Shard], Result], shards: Iterable[Shard]) -> Iterator[Result]:
    """Yield each shard's result in order, computed by the workers of a Dask scheduler."""
    from distributed import Client, KilledWorker

    try:
        client = Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        # The address may hold a login, and the library's own error may repeat it.
        message = f"cluster.scheduler: no Dask scheduler answers at {scheduler}: {error}"
        raise KgmillError(re.sub(r"(?<=://)\S*@", "", message)) from None
    with client:
        try:
            in_flight = SHARDS_PER_WORKER * max(1, sum(client.nthreads().values()))
            yield from _in_order(client.get_executor(pure=False), work, shards, in_flight)
        except KilledWorker:
            raise KgmillError("One shard killed several Dask workers, perhaps for lack of memory.") from None


def _in_order(
    pool: Executor, work: Callable[[Shard], Result], shards: Iterable[Shard], in_flight: int
) -> Iterator[Result]:
    """Yield each shard's result in order, with at most `in_flight` shards submitted at a time."""
    pending: deque[Future[Result]] = deque()
    try:
        for shard in shards:
            pending.append(pool.submit(work, shard))
            if len(pending) >= in_flight:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
