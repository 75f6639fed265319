"""Values that follow the files from which they were read."""

import os
import stat
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

T = TypeVar("T")
Stamps = dict[str, tuple[int, int, int]]


def stamps_of(paths: Iterable[Path]) -> Stamps:
    """Return, for each file at or below the paths, values that change when it is edited or replaced."""
    stamps: Stamps = {}
    waiting = list(map(str, paths))
    while waiting:
        with suppress(FileNotFoundError, NotADirectoryError):  # A run may be deleting it.
            status = os.stat(path := waiting.pop())  # noqa: PTH116 - every request does this, and pathlib is slow
            if stat.S_ISDIR(status.st_mode):
                with os.scandir(path) as entries:
                    waiting += [entry.path for entry in entries if not entry.name.startswith(".")]
            else:
                stamps[path] = status.st_ino, status.st_size, status.st_mtime_ns
    return stamps


class Refreshing(Generic[T]):
    """What `load` returns, loaded again whenever a file at or below `inputs` has changed. Any thread may ask for it.

    A run deletes a stage's outputs before it writes them again. So while `is_running()`, the last value stays for as
    long as one of its files is missing, or `load` fails.
    """

    def __init__(self, inputs: Iterable[Path], load: Callable[[], T], is_running: Callable[[], bool] = bool) -> None:
        self._inputs, self._load, self._is_running = list(inputs), load, is_running
        self._loaded: tuple[Stamps, T] | None = None
        self._lock = threading.Lock()

    @property
    def is_loaded(self) -> bool:
        """Return whether the value has been loaded at least once."""
        return self._loaded is not None

    def get(self) -> T:
        """Return the value for the files as they are now."""
        with self._lock:
            # The files are stamped before they are read, so that a change during the reading is noticed next time.
            stamps = stamps_of(self._inputs)
            if self._loaded:
                before, value = self._loaded
                if stamps == before or (before.keys() - stamps.keys() and self._is_running()):
                    return value
            try:
                self._loaded = stamps, self._load()
            except Exception:
                if not (self._loaded and self._is_running()):
                    raise
            return self._loaded[1]
