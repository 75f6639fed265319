"""The release store: a folder of numbered releases, with the history that remembers them.

A release appears whole or not at all, and is never changed afterwards.
"""

import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from kgmill.errors import KgmillError
from kgmill.io.files import file_hash, sync
from kgmill.io.hashing import files_in
from kgmill.io.records import RecordFormat
from kgmill.release.history import Rejection, ReleaseHistory, ReleaseRecord

# The files of a release.
MANIFEST = "manifest.json"
TRIPLES = "triples.parquet"
TEXT_TABLES = ("entities", "relations", "attributes")
REPORT = "report.html"
AUDIT = "audit"
REMOVED = f"{AUDIT}/removed.parquet"
"""The source's triples that were withheld or moved. With the released ones, they make up the audited graph."""
WITHHELD = f"{AUDIT}/withheld.parquet"
"""Every triple that was kept out of the release, whether a source had it or a model proposed it."""
MERGED_ENTITIES = f"{AUDIT}/merged_entities.parquet"
"""The source's row for each duplicate, with the entity that was `kept` in its place. It exists if there is any."""
VALUE_EDITS = f"{AUDIT}/value_edits.parquet"
"""The attributes that were changed, with a `new_entity` and a `new_value` or none. It exists if there is any."""
REJECTIONS = f"{AUDIT}/rejections.json"
"""The verdicts behind the withheld triples."""
REPAIRS_OF_COPY = ".repairs"
"""The folder in which a release's copy as a graph folder keeps REMOVED, MERGED_ENTITIES and VALUE_EDITS."""

LATEST = "latest"
HISTORY = "releases"
"""The name of the history's folder, inside the folder of the audits."""

MANIFEST_FORMAT = RecordFormat("a release's manifest")
REJECTIONS_FORMAT = RecordFormat("a release's list of rejections")
WRITABLE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


def manifest_of(release: Path) -> dict[str, Any]:
    """Return the manifest of the release in a folder."""
    if not (release / MANIFEST).exists():
        raise KgmillError(f"{release / MANIFEST} is missing. Restore it, or move {release} away if it is no release.")
    return MANIFEST_FORMAT.read(release / MANIFEST)


def file_hashes(release: Path) -> dict[str, str]:
    """Return the hash of each of a release's files, apart from the manifest that lists them."""
    files = {file.relative_to(release).as_posix(): file for file in files_in(release)}
    return {name: file_hash(file) for name, file in files.items() if name != MANIFEST}


def damage(release: Path) -> list[str]:
    """Return a sentence for each way in which a release's files differ from its manifest."""
    try:
        listed = manifest_of(release).get("files", {})
    except KgmillError as error:
        return [str(error)]
    found = file_hashes(release)
    problems = []
    for name in sorted(listed.keys() | found.keys()):
        if name not in found:
            problems.append(f"{release / name} is missing.")
        elif name not in listed:
            problems.append(f"{release / name} is not in the manifest.")
        elif listed[name] != found[name]:
            problems.append(f"{release / name} has changed.")
    return problems


class ReleaseStore:
    """The releases in `folder`, and their history among the `audits`."""

    def __init__(self, folder: Path, audits: Path) -> None:
        self.folder = folder
        self.audits = audits

    @cached_property
    def history(self) -> ReleaseHistory:
        """Return the records of every release, including those that are not at hand."""
        return ReleaseHistory(self.audits / HISTORY)

    def releases(self) -> list[Path]:
        """Return the folders of the releases that are at hand, oldest first."""
        numbered = [path for path in self.folder.glob("[0-9]*") if path.name.isdecimal() and path.is_dir()]
        return sorted(numbered, key=lambda path: int(path.name))

    def latest(self) -> Path | None:
        """Return the newest release that is at hand. The history may know a newer one."""
        return next(reversed(self.releases()), None)

    def last_number(self) -> int:
        """Return the highest number that any release has had, or 0 if there has been none."""
        numbers = [int(release.name) for release in self.releases()]
        return max([0, *numbers, *(record.number for record in self.history.records)])

    def missing_latest(self) -> str | None:
        """Return what to tell the user if the history knows a newer release than any that is at hand."""
        record = self.history.latest
        if record and record.number == self.last_number() and not (self.folder / record.name).is_dir():
            return self._describe_missing(record)
        return None

    def find(self, name: str) -> Path:
        """Return a release's folder, given its number, `latest`, or its path."""
        last_number = self.last_number()
        if name == LATEST or name.isdecimal():
            number = last_number if name == LATEST else int(name)
            for release in self.releases():
                if int(release.name) == number:
                    return release
        if (Path(name) / TRIPLES).exists():
            return Path(name).resolve()
        for record in self.history.records:
            if (name == LATEST and record.number == last_number) or Path(name).name.zfill(4) == record.name:
                raise KgmillError(self._describe_missing(record))
        if not last_number:
            raise KgmillError(f"There is no release in {self.folder}/ yet. `kgmill status` says what comes next.")
        raise KgmillError(f"There is no release {name} in {self.folder}. The latest is {last_number:04}.")

    def update_history(self) -> None:
        """Record each release that is at hand and that the history lacks.

        The history lacks a release that is older than the history itself, or whose run was killed before it was
        recorded, or that was made after the commit that is now checked out.
        """
        recorded = {record.name for record in self.history.records}
        latest = self.latest()
        for release in self.releases():
            if release.name in recorded and release != latest:
                continue
            try:
                manifest = manifest_of(release)
                if not any(record.describes(manifest) for record in self.history.records):
                    self.history.add(_record_of(release, manifest))
            except KgmillError:
                # Drift is checked against the last release. Damage to any other is for `verify` to report.
                if int(release.name) == self.last_number() and release.name not in recorded:
                    raise

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """Yield an empty folder on the releases' file system, which `publish` can turn into a release."""
        folder = self.folder / ".next.partial"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def publish(self, staged: Path, manifest: dict[str, Any]) -> Path:
        """Turn the staged files into the release that the manifest names, record it, and return its folder."""
        self._own_link()
        MANIFEST_FORMAT.write(staged / MANIFEST, {**manifest, "files": file_hashes(staged)})
        for path in staged.rglob("*"):
            sync(path)
            if path.is_file():
                path.chmod(path.stat().st_mode & ~WRITABLE)
        release = staged.rename(self.folder / manifest["release"])
        self.history.add(_record_of(release, manifest))
        self.point_latest(release)
        return release

    def point_latest(self, release: Path) -> None:
        """Make the link `latest` name this release, in one step."""
        link = self._own_link()
        scratch = self.folder / ".latest.partial"
        scratch.unlink(missing_ok=True)
        scratch.symlink_to(release.name, target_is_directory=True)
        scratch.replace(link)
        sync(self.folder)

    def _own_link(self) -> Path:
        """Return the path of the link `latest`. Raise if something of the user's is in its place."""
        link = self.folder / LATEST
        is_foreign = not link.readlink().name.isdecimal() if link.is_symlink() else link.exists()
        if is_foreign:
            raise KgmillError(f"{link} is not kgmill's link to a numbered release, and is in its way. Move it away.")
        return link

    def _describe_missing(self, record: ReleaseRecord) -> str:
        return (
            f"Release {record.name} was published on {record.day}, but {self.folder / record.name} is missing. "
            "Restore it from a backup, or run `kgmill run` to publish today's graph under a new number."
        )


def _record_of(release: Path, manifest: dict[str, Any]) -> ReleaseRecord:
    """Return the history's record of a release that is at hand."""
    written = (release / MANIFEST).stat().st_mtime
    try:
        record = ReleaseRecord.summarise(manifest, datetime.fromtimestamp(written, UTC))
        if REJECTIONS in manifest.get("files", [REJECTIONS]):
            stored = REJECTIONS_FORMAT.read(release / REJECTIONS)["rejections"]
            rejections = [Rejection.model_validate(each) for each in stored]
        else:
            # The first releases list their withheld triples, but not who rejected them or when.
            from kgmill.graph.tables import TRIPLE, read_table

            triples = zip(*read_table(release / WITHHELD, TRIPLE).to_pydict().values(), strict=True)
            rejections = [Rejection(triple=triple, person=None, moment=int(written * 1e6)) for triple in triples]
    except (LookupError, TypeError, ValueError, FileNotFoundError) as error:
        raise KgmillError(f"{release} cannot be read ({error!r}). Restore it from a backup.") from None
    return record.model_copy(update={"manifest_hash": file_hash(release / MANIFEST), "rejections": rejections})
