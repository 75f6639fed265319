"""Results that are slow to compute, such as text vectors, kept by the content from which they were computed."""

import hashlib
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kgmill.io.hashing import Hasher, combined
from kgmill.runtime.progress import track, warn
from kgmill.runtime.workers import Workers

Item = TypeVar("Item", str, list[int])

RESULTS, HASHES = "results.sqlite", "hashes.json"
MOST_BYTES = 4 * 2**30
"""This holds about four million text vectors. Beyond it, the oldest tenth of the results is forgotten."""
SECONDS_TO_WAIT = 60
"""How long a process waits for another one that is writing."""
KEY_BYTES = 16
BYTES_USED = """
    select (page_count - freelist_count) * page_size from pragma_page_count, pragma_freelist_count, pragma_page_size
"""
FORGET_OLDEST = """
    delete from results
    where rowid in (select rowid from results order by rowid limit (select count(*) / 10 + 1 from results))
"""


class Recipe(NamedTuple):
    """Everything but the item that decides a result."""

    module: str
    """The module that computes it. All the kgmill code that it can import counts."""
    libraries: Sequence[str]
    files: Sequence[Path]
    """Files and folders whose content counts, such as a model's weights."""
    settings: Any
    """Plain values, which are compared as they are printed."""

    def digest(self, hasher: Hasher) -> str:
        """Return a hash that is the same wherever the files lie."""
        parts = [*map(version, self.libraries), *map(hasher.content, self.files), ascii(self.settings)]
        return combined([hasher.code(self.module), *parts])


def memoised(
    work: Callable[[list[Item]], NDArray[Any]],
    items: Sequence[Item],
    dtype: DTypeLike,
    recipe: Recipe,
    workers: Workers,
    shard_size: int,
    what: str,
) -> NDArray[Any]:
    """Return a row for each of at least one item. `work` gets only those items whose row `workers.memo` lacks.

    It returns an array of `dtype` with a row for each. Each shard is kept once it is done, so killed work resumes.
    """
    memo = _Memo(workers.memo, recipe) if workers.memo else None
    rows = memo.read(items) if memo else {}
    missing = [position for position in range(len(items)) if position not in rows]
    shards = [missing[start : start + shard_size] for start in range(0, len(missing), shard_size)]
    results = workers.map(work, ([items[position] for position in shard] for shard in shards)) if shards else ()
    for shard, result in zip(shards, track(results, what, len(shards)), strict=True):
        rows.update(zip(shard, (row.tobytes() for row in result), strict=True))
        if memo:
            memo.write((items[position], rows[position]) for position in shard)
    joined = bytearray().join(rows[position] for position in range(len(items)))
    return np.frombuffer(joined, dtype).reshape(len(items), -1)


class _Memo:
    """The results of one recipe, in a SQLite file that all recipes share.

    SQLite's transactions make it safe against a kill and other processes. Nothing here can stop the work: a result
    that cannot be read is computed again.
    """

    def __init__(self, folder: Path, recipe: Recipe) -> None:
        hasher = Hasher(folder / HASHES)
        self._file, self._recipe = folder / RESULTS, recipe.digest(hasher)
        with suppress(OSError):
            hasher.save()

    def read(self, items: Sequence[Item]) -> dict[int, bytes]:
        """Return the results that are kept and undamaged, by the item's position."""
        rows = {}
        with self._forgiving(), self._transaction("deferred") as run:
            for position, item in enumerate(items):
                kept = run("select value, checksum from results where key = ?", [self._key(item)]).fetchone()
                if kept and isinstance(kept[0], bytes) and zlib.crc32(kept[0]) == kept[1]:
                    rows[position] = kept[0]
        return rows

    def write(self, results: Iterable[tuple[Item, bytes]]) -> None:
        """Keep the results of some items, and forget the oldest ones if there are too many."""
        with self._forgiving(), self._transaction("immediate") as run:
            for item, value in results:
                run("replace into results values (?, ?, ?)", [self._key(item), value, zlib.crc32(value)])
            while run(BYTES_USED).fetchone()[0] > MOST_BYTES and run(FORGET_OLDEST).rowcount:
                pass

    def _key(self, item: Item) -> bytes:
        return hashlib.blake2b(f"{self._recipe} {item!a}".encode(), digest_size=KEY_BYTES).digest()

    @contextmanager
    def _transaction(self, kind: str) -> Iterator[Callable[..., sqlite3.Cursor]]:
        """Yield the function that runs SQL in one transaction."""
        with closing(sqlite3.connect(self._file, SECONDS_TO_WAIT, isolation_level=None)) as connection:
            connection.execute("create table if not exists results (key blob unique, value blob, checksum integer)")
            connection.execute(f"begin {kind}")
            yield connection.execute
            connection.execute("commit")

    @contextmanager
    def _forgiving(self) -> Iterator[None]:
        """End the block with a warning if the file fails. One that is corrupt, and not just busy or full, goes."""
        try:
            yield
        except sqlite3.DatabaseError as error:
            warn(f"{self._file} cannot be used ({error}), so some results will be computed again.")
            if not isinstance(error, sqlite3.OperationalError):
                self._file.unlink(missing_ok=True)
