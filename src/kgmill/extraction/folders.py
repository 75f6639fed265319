"""Writing a graph folder whole or not at all, and never over anything that kgmill did not make."""

import fcntl
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from kgmill.errors import KgmillError
from kgmill.graph.tables import GRAPH_MANIFEST, MANIFEST, SCHEMAS
from kgmill.io.files import file_hash, read_json, replacing, sync
from kgmill.runtime.wording import counted

SHARD_ROWS = 250_000
SCRATCH_MARK = ".kgmill-scratch"
"""The file that shows that kgmill made a scratch folder, and so may empty it."""

_SHOWN_IF_ANY = ("attributes", "properties", "denied", "disputed", "schema", "duplicates", "rejected")
_NOUNS = {
    "triples": "triple",
    "entities": "entity",
    "relations": "relation",
    "attributes": "attribute",
    "properties": "property",
    "schema": "axiom",
    "duplicates": "duplicate",
}
_TABLE = "|".join([*SCHEMAS, "rejected"])
_SHARD = re.compile(rf"({_TABLE})/\d{{5,}}\.parquet")
_REPETITIVE_COLUMNS = [
    *("relation", "attribute", "datatype", "unit", "name", "part", "language", "kind", "file", "reason"),
    *("source", "predicate", "graph", "axiom"),
    *(f"{name}.list.element" for name in ("sources", "splits", "types", "sitelinks")),
]
"""The columns that are worth a dictionary. One for every column would double the time, and save nothing."""


def read_manifest(folder: Path) -> dict[str, Any]:
    """Return the manifest of a graph folder or a release as it is stored, or {} if kgmill did not write the folder."""
    try:
        manifest = read_json(folder / MANIFEST)
    except (OSError, KgmillError):
        return {}
    return manifest if isinstance(manifest, dict) and isinstance(manifest.get("format"), int) else {}


def write_manifest(folder: Path, manifest: dict[str, Any]) -> dict[str, Any]:
    """Write and return a finished folder's manifest, with each shard's hash, by which later edits are noticed."""
    hashes = {shard.relative_to(folder).as_posix(): file_hash(shard) for shard in sorted(folder.glob("*/*.parquet"))}
    manifest = {**manifest, "shards": hashes}
    GRAPH_MANIFEST.write(folder / MANIFEST, manifest)
    return manifest


def summary(manifest: dict[str, Any], if_any: Sequence[str] = _SHOWN_IF_ANY) -> str:
    """Return a manifest's counts in one line. Those in `if_any` are shown unless they are zero."""
    counts = manifest["counts"]
    shown = ["triples", "entities", "relations", *(name for name in if_any if counts.get(name))]
    return ", ".join(
        counted(counts[name], _NOUNS[name]) if name in _NOUNS else f"{counts[name]:,} {name}" for name in shown
    )


def check_replaceable(out: Path) -> None:
    """Refuse `out` unless it is absent, empty, or a graph folder that is still as kgmill wrote it."""
    if Path.cwd().is_relative_to(out.resolve()):
        raise KgmillError(f"{out} is or holds the current folder. Name a new folder for the tables.")
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    manifest = read_manifest(out)
    if manifest.get("kind") != "graph":
        raise KgmillError(f"{out} exists and is not an earlier extraction. Name a new or empty folder.")
    hashes = manifest.get("shards")  # The first release of kgmill recorded none, so its shards are known by name.
    for path in sorted(out.rglob("*")):
        name = path.relative_to(out).as_posix()
        if path.is_symlink():
            is_ours = False
        elif path.is_dir():
            is_ours = bool(re.fullmatch(_TABLE, name))
        elif _SHARD.fullmatch(name):
            is_ours = hashes is None or hashes.get(name) == file_hash(path)
        else:
            is_ours = name == MANIFEST or path.name == ".DS_Store"
        if not is_ours:
            raise KgmillError(
                f"{out} holds {path}, which kgmill did not write or which has been changed since. "
                "Move it, or name another folder."
            )


def check_not_inside(source: Path, name: str, folder: Path) -> None:
    """Refuse to replace or empty `folder` if the source called `name` is that folder or lies in it."""
    if not source.exists() or not folder.exists():
        return
    # Comparing files, and not their names, also holds where the file system ignores letter case.
    if any(place.samefile(folder) for place in (source.resolve(), *source.resolve().parents)):
        raise KgmillError(f"{name} is a source, and writing to {folder} would replace it. Name another folder.")


@contextmanager
def scratch_folder(folder: Path, out: Path) -> Iterator[None]:
    """Make or reopen a scratch folder for writing `out`, and lock it against a second run."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise KgmillError(f"Another extraction is writing to {out}.") from None
        if folder.is_symlink() or (any(folder.iterdir()) and not (folder / SCRATCH_MARK).exists()):
            raise KgmillError(
                f"kgmill needs {folder} as a scratch folder while it writes {out}, but something else is there. "
                "Move or delete it."
            )
        (folder / SCRATCH_MARK).touch()
        yield
    finally:
        os.close(descriptor)


def empty_scratch(folder: Path, keep: Iterable[Path] = ()) -> None:
    """Delete everything in a scratch folder but its mark and the paths in `keep`."""
    for path in set(folder.iterdir()) - {folder / SCRATCH_MARK, *keep}:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def remove_scratch(folder: Path) -> None:
    """Delete a scratch folder. Its mark goes last, so that a kill leaves a folder that the next run accepts."""
    empty_scratch(folder)
    shutil.rmtree(folder)


@contextmanager
def publishing(out: Path) -> Iterator[Path]:
    """Yield an empty folder, which becomes `out` when the block succeeds."""
    target = out.resolve()
    scratch = target.with_name(f".{target.name}.draft")
    new, old = scratch / "new", scratch / "old"
    with scratch_folder(scratch, out):
        try:
            empty_scratch(scratch)
            new.mkdir()
            yield new
            check_replaceable(out)
            if target.exists():
                target.rename(old)
            new.rename(target)
            sync(target.parent)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)
            remove_scratch(scratch)


def write_shards(folder: Path, schema: pa.Schema, shards: Iterable[pa.Table]) -> int:
    """Write a table as at least one numbered Parquet file, and return the number of rows."""
    row_count = file_count = 0
    for shard in filter(len, shards):
        _write_shard(folder, file_count, shard.cast(schema))
        row_count += len(shard)
        file_count += 1
    if not file_count:
        _write_shard(folder, 0, schema.empty_table())
    return row_count


def _write_shard(folder: Path, number: int, shard: pa.Table) -> None:
    sort_column = shard.column_names[0]
    with replacing(folder / f"{number:05}.parquet") as scratch:
        pq.write_table(
            shard, scratch, compression="zstd", use_dictionary=_REPETITIVE_COLUMNS, write_statistics=[sort_column]
        )
