"""Telling kgmill's files from the user's, in the places that DVC empties before it runs or restores a stage.

A file there is kgmill's if a stage wrote it and nobody has changed it, or if DVC's records show that DVC put it
there, as `dvc pull` and `dvc checkout` do. Any other file stops the run before DVC can delete it.
"""

import hashlib
import json
import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from kgmill.errors import KgmillError
from kgmill.io.files import file_hash, read_json
from kgmill.io.records import Content, RecordFormat
from kgmill.runtime.progress import warn

from . import paths
from .stage import Stage

WRITTEN = paths.STATE / "written"
"""Holds a record for each stage: whether it is `unfinished`, and the size and time of each of its `files`."""
WRITTEN_FORMAT = RecordFormat("a list of the files that a stage wrote")
SET_ASIDE = paths.STATE / "set-aside"

DESKTOP_FILES = (".DS_Store", "._*", "Thumbs.db", "desktop.ini")
"""File browsers leave these in any folder that they show."""
SCRATCH_NAME = re.compile(r"\..*\.partial|\.[\w-]{22}\.tmp")
"""The names under which kgmill and DVC write a file or a folder until it is whole."""
STAGE_SUFFIXES = (".parquet", ".json", ".safetensors", ".html", ".csv")
"""The kinds of file that stages write. A killed stage cannot have left any other kind."""
FILES_NAMED = 10
"""A refusal names at most this many files."""

Stamps = dict[str, list[int]]
"""The size and the modification time of each file, by its name relative to the workspace's root."""


@contextmanager
def recording_outputs(stage: Stage) -> Iterator[None]:
    """Note the files that a stage writes in this block, whether it succeeds or fails. A kill leaves it unfinished."""
    record = WRITTEN / f"{stage.name}.json"
    before = _stamps(Path(), stage)
    WRITTEN_FORMAT.write(record, {"unfinished": True, "files": {}})
    try:
        yield
    finally:
        written = {name: stamp for name, stamp in _stamps(Path(), stage).items() if stamp != before.get(name)}
        WRITTEN_FORMAT.write(record, {"unfinished": False, "files": written})


def protect_users_files(root: Path, stages: Iterable[Stage], *, read_only: bool = False) -> None:
    """Raise an error that names the user's files among these stages' outputs, if there are any.

    A killed stage could not note what it wrote. The files that it may have left are moved to `SET_ASIDE` and are
    not deleted, since one of them could be the user's.
    """
    dvc_records = _DvcRecords(root)
    users_files = []
    for stage in stages:
        record_path = root / WRITTEN / f"{stage.name}.json"
        record: Content = {"unfinished": False, "files": {}}
        with suppress(FileNotFoundError, KgmillError):
            record = WRITTEN_FORMAT.read(record_path)
        stamps = _stamps(root, stage)
        unknown = _unknown_files(stage, stamps, record["files"], dvc_records)
        leftovers = [name for name in unknown if record["unfinished"] and name.endswith(STAGE_SUFFIXES)]
        users_files += [name for name in unknown if name not in leftovers]
        if read_only:
            continue
        _set_aside(root, stage, leftovers)
        updated = {"unfinished": False, "files": {name: stamps[name] for name in stamps.keys() - set(unknown)}}
        if updated != record:
            WRITTEN_FORMAT.write(record_path, updated)
    refuse_to_delete(root, users_files)


def refuse_to_delete(root: Path, names: list[str]) -> None:
    """Raise an error that names these files of the user's, unless there are none."""
    if not names:
        return
    lines = [f"  {root.absolute() / name}" for name in names[:FILES_NAMED]]
    if len(names) > FILES_NAMED:
        lines.append(f"  and {len(names) - FILES_NAMED:,} more")
    raise KgmillError(
        "A run would delete these files, which kgmill did not write or which have been edited since:\n"
        + "\n".join(lines)
        + "\nThey lie where kgmill writes its results. Move them elsewhere, or delete them, and try again."
    )


def files_below(root: Path, output: Path) -> list[str]:
    """Return the names, relative to the root, of the files that removing an output would lose."""
    path = root / output
    if SCRATCH_NAME.fullmatch(path.name) or any(map(path.match, DESKTOP_FILES)) or not os.path.lexists(path):
        return []
    if path.is_symlink() or not path.is_dir():
        return [output.as_posix()]
    return [name for child in sorted(path.iterdir()) for name in files_below(root, output / child.name)]


def _stamps(root: Path, stage: Stage) -> Stamps:
    """Return the size and the modification time of each file among a stage's outputs."""
    stamps = {}
    for output in stage.all_outputs:
        # The fingerprints lie in kgmill's own folder, and DVC has removed them before any check can run.
        if output != paths.FINGERPRINTS:
            for name in files_below(root, output):
                status = (root / name).lstat()
                stamps[name] = [status.st_size, status.st_mtime_ns]
    return stamps


def _unknown_files(stage: Stage, stamps: Stamps, recorded: Stamps, dvc_records: "_DvcRecords") -> list[str]:
    """Return the files among a stage's outputs that neither the stage's record nor DVC's records account for."""
    unknown = []
    for output in stage.all_outputs:
        names = [name for name in stamps if Path(name).is_relative_to(output)]
        if changed := [name for name in names if stamps[name] != recorded.get(name)]:
            from_dvc = dvc_records.files_of(output, names)
            unknown += [name for name in changed if name not in from_dvc]
    return unknown


def _set_aside(root: Path, stage: Stage, names: list[str]) -> None:
    folder = root / SET_ASIDE / time.strftime("%Y-%m-%dT%H-%M-%S")
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(root / name, folder / name)
    if names:
        warn(f"The stage {stage.name} was killed. The files that it left are now in {folder}, which you can delete.")


class _DvcRecords:
    """The outputs that `dvc.lock` and DVC's cache know of. Each is read only when it is needed."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def files_of(self, output: Path, names: list[str]) -> set[str]:
        """Return those of an output's files that have the name and the content that DVC recorded in some run."""
        files = [name for name in names if (self._root / name).is_file()]
        hashes = {name: file_hash(self._root / name, "md5") for name in files}
        if digest := hashes.get(output.as_posix()):
            is_known = digest in self._locked_hashes or (self._cache / digest[:2] / digest[2:]).exists()
            return set(files) if is_known else set()

        # DVC knows a folder by the hash of this listing, which its cache also stores.
        inner_names = {name: Path(name).relative_to(output).as_posix() for name in files}
        listing = [{"md5": hashes[name], "relpath": inner_names[name]} for name in sorted(files)]
        if hashlib.md5(json.dumps(listing).encode(), usedforsecurity=False).hexdigest() in self._locked_hashes:
            return set(files)
        return {name for name in files if (inner_names[name], hashes[name]) in self._listed_files}

    @cached_property
    def _locked_hashes(self) -> set[str]:
        """The hashes in `dvc.lock`. They are read as text, since the file may be cut short or have a conflict."""
        lock = self._root / paths.DVC_LOCK
        return set(re.findall(r"md5: '?(\w{32})", lock.read_text("utf-8", "replace"))) if lock.exists() else set()

    @cached_property
    def _cache(self) -> Path:
        from dvc.config import Config

        dvc_folder = self._root.absolute() / ".dvc"
        return Path(Config(dvc_folder)["cache"].get("dir") or dvc_folder / "cache") / "files" / "md5"

    @cached_property
    def _listed_files(self) -> set[tuple[str, str]]:
        """The name and the hash of each file of each folder in the cache."""
        listed = set()
        for listing in self._cache.glob("??/*.dir"):
            with suppress(KgmillError):
                listed |= {(entry["relpath"], entry["md5"]) for entry in read_json(listing)}
        return listed
