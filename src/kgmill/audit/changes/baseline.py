"""The baseline: a copy of the graph that last passed, with the changes in it that nobody has checked yet."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from kgmill.io.files import file_hash, sync
from kgmill.io.hashing import combined, files_in
from kgmill.io.records import RecordFormat

RECORD = "baseline.json"
"""It names the folder that holds the baseline. Replacing it moves the baseline in one step."""
RECORD_FORMAT = RecordFormat("the record of the last pass")
COMPARED = ("triples", "entities", "relations", "attributes")
"""The tables of a graph folder that are compared with the baseline's."""
UNCHECKED = "unchecked.parquet"
"""The triples and values that came or went before the last pass, and were too few for a check."""
ID_LENGTH = 16


@dataclass(frozen=True)
class Baseline:
    """The graph as it was at the last pass."""

    id: str
    """A hash of this pass and all earlier ones, so a graph that passes twice is two baselines."""
    content: str
    """The `content_hash` of the graph."""
    graph: Path
    """A graph folder."""

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        """Return the baseline that a folder keeps, if it keeps one."""
        if not (folder / RECORD).is_file():
            return None
        record = RECORD_FORMAT.read(folder / RECORD)
        baseline = cls(record["id"], record["content"], folder / record["id"])
        return baseline if baseline.graph.is_dir() else None


def content_hash(graph: Path) -> str:
    """Return a hash of the compared tables of a graph folder."""
    return combined(file_hash(file) for table in COMPARED for file in files_in(graph / table))


def copy_graph(graph: Path, out: Path) -> None:
    """Copy a graph folder's files without their permissions, since those of a release or a cache are read-only."""
    for file in files_in(graph):
        target = out / file.relative_to(graph)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)


def replace_baseline(folder: Path, write: Callable[[Path], None]) -> None:
    """Make the graph folder that `write` fills the baseline. A kill leaves the old baseline or the new one, whole."""
    previous, staged = Baseline.load(folder), folder / "next.partial"
    shutil.rmtree(staged, ignore_errors=True)
    staged.mkdir(parents=True)
    write(staged)
    for path in staged.rglob("*"):
        sync(path)
    content = content_hash(staged)
    name = combined([previous.id if previous else "", content])[:ID_LENGTH]
    shutil.rmtree(folder / name, ignore_errors=True)
    staged.rename(folder / name)
    RECORD_FORMAT.write(folder / RECORD, {"id": name, "content": content})
    for older in folder.glob("[0-9a-f]" * ID_LENGTH):
        if older.name != name:
            shutil.rmtree(older)
