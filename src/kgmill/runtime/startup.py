"""Starting and ending sooner. Each function changes the whole process, so only kgmill's own processes call it."""

import atexit
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000
"""Python's own threshold is 700 to 2,000, depending on its version."""
M_ARENA_MAX = -8
"""The number of an option of `mallopt`, from malloc.h."""


def collect_garbage_seldom() -> None:
    """Run the garbage collector less often. The libraries make millions of objects that are never garbage."""
    gc.set_threshold(ALLOCATIONS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


@dataclass(frozen=True)
class _ImportBlocker:
    """An import hook that makes some packages look as if they were not installed."""

    packages: tuple[str, ...]

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name in self.packages:
            raise ModuleNotFoundError(name=name)


@contextmanager
def _hidden(*packages: str) -> Iterator[None]:
    """Make these packages impossible to import within the block, unless they are imported already."""
    sys.meta_path.insert(0, blocker := _ImportBlocker(packages))
    try:
        yield
    finally:
        sys.meta_path.remove(blocker)


def arrow_without_pandas() -> None:
    """Start Arrow without the slow import of pandas.

    Arrow looks for pandas when it makes its first array. It looks again only if it is asked for a data frame.
    """
    import pyarrow as pa

    with _hidden("pandas"):
        pa.array([])


def trees_without_pandas() -> None:
    """Import LightGBM without the slow imports of pandas and scikit-learn. kgmill gives it only arrays."""
    with _hidden("pandas", "sklearn"):
        import lightgbm  # noqa: F401


def share_one_heap() -> None:
    """Let any thread reuse the memory that another has freed. Call it before threads start.

    glibc gives threads heaps of their own. A cache that a server's threads fill in turn would take its room in each.
    """
    if sys.platform == "linux":
        import ctypes

        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):  # Other C libraries lack it.
            mallopt(M_ARENA_MAX, 1)
