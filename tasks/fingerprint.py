"""Check that a run is safe, and describe each stage's code, settings and outside files.

Every stage depends on its own description, its fingerprint. So this stage runs before any other, and even plain
`dvc repro` sees an upgrade or a changed source, wherever the source lives.
"""

import json
import os
from collections.abc import Callable, Iterable
from contextlib import chdir
from itertools import filterfalse
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from kgmill.errors import KgmillError
from kgmill.io.download import fetch
from kgmill.io.hashing import Hasher, combined, files_in
from kgmill.io.records import Content, RecordFormat
from kgmill.io.urls import is_url, public_name
from kgmill.web.report.page import is_own_page

from . import paths
from .fingerprint_files import FINGERPRINT_FORMAT, stored_fingerprints
from .ownership import protect_users_files, refuse_to_delete
from .pipeline import load_settings, stage, stages
from .stage import Stage

KEEP_SOURCES = "KGMILL_KEEP_SOURCES"
LAST_SEEN_FORMAT = RecordFormat("a list of the outside files' hashes")

ContentHash = Callable[[str, str], str]
"""A function from a stage's name and a location that the stage reads to the hash of that location's content."""


def run() -> None:
    """Write every other stage's fingerprint, unless a run would lose a user's file or store a secret."""
    _refuse_outdated_dvc_yaml()
    check_safe_to_run(Path())
    hasher = Hasher(paths.HASHES)
    last_seen = _last_seen()
    seen: dict[str, str] = {}

    def content_hash(stage_name: str, location: str) -> str:
        key = combined([location])
        if stage_name == "extract" and os.environ.get(KEEP_SOURCES) and key in last_seen:
            seen[key] = last_seen[key]
        elif is_url(location):
            seen[key] = hasher.content(fetch(location, paths.DOWNLOADS, for_next_call=True))
        else:
            seen[key] = _local_hash(hasher, location)
        return seen[key]

    for name, fingerprint in _fingerprints(hasher, content_hash).items():
        FINGERPRINT_FORMAT.write(paths.FINGERPRINTS / name, fingerprint)
    LAST_SEEN_FORMAT.write(paths.LAST_SEEN, seen)
    hasher.save()


def check_safe_to_run(root: Path, *, read_only: bool = False) -> None:
    """Raise an error if a run would delete one of its own sources, or any other file of the user's."""
    with chdir(root):
        sources = list(stage("extract").external())
    refuse_sources_in_outputs(root, sources)
    protect_users_files(root, stages(), read_only=read_only)
    if not is_own_page(root / paths.REPORT):
        refuse_to_delete(root, [str(paths.REPORT)])


def refuse_sources_in_outputs(root: Path, sources: Iterable[str]) -> None:
    """Raise an error if a source lies in a stage's output, even if kgmill wrote the file."""
    writers = {(root / output).resolve(): declared.name for declared in stages() for output in declared.all_outputs}
    for source in filterfalse(is_url, sources):
        path = (root / local_path(source)).resolve()
        for output in writers.keys() & {path, *path.parents}:
            raise KgmillError(
                f"The source {source} would be lost, because the stage {writers[output]} deletes {output} before it "
                "runs. Move the source elsewhere, and name it there."
            )


def current_fingerprints(root: Path) -> dict[str, Content]:
    """Return the fingerprints that `run` would write, taking every URL to be as it was last seen."""
    with chdir(root):
        hasher = Hasher(paths.HASHES)
        last_seen = _last_seen()

        def content_hash(_stage_name: str, location: str) -> str:
            return last_seen.get(combined([location]), "") if is_url(location) else _local_hash(hasher, location)

        return _fingerprints(hasher, content_hash)


def changed_fingerprints(root: Path, current: dict[str, Content] | None = None) -> set[str]:
    """Return the stages whose fingerprints `run` would change. Give the `current` ones if they are at hand."""
    stored = stored_fingerprints(root)
    return {name for name, own in (current or current_fingerprints(root)).items() if own != stored.get(name)}


def local_path(location: str) -> Path:
    """Return the path that a setting names, with a leading `~` expanded."""
    return Path(os.path.expanduser(location))  # noqa: PTH111 - pathlib's raises for a name such as ~draft.tsv


def _fingerprints(hasher: Hasher, content_hash: ContentHash) -> dict[str, dict[str, Any]]:
    """Return every other stage's fingerprint, by the stage's name."""
    settings = load_settings()
    fingerprints = {}
    for declared in stages():
        if declared.name == STAGE.name:
            continue
        locations = list(map(str, declared.external()))
        # These have their defaults filled in, which `params.yaml` may leave out.
        values = json.dumps({part.section: settings[part.section].model_dump(mode="json") for part in declared.params})
        # DVC pushes fingerprints to its remote, so a URL is known by its public name and its content. Other
        # settings may hold IRIs, whose every character counts.
        for url in filter(is_url, locations):
            values = values.replace(json.dumps(url), json.dumps(public_name(url)))
        fingerprints[declared.name] = {
            "code": hasher.code(f"{__package__}.{declared.name}"),
            "settings": json.loads(values),
            "external": [content_hash(declared.name, location) for location in locations],
            **{f"{part.section}.{key}": getattr(settings[part.section], key) for part, key in declared.switches},
        }
    return fingerprints


def _local_hash(hasher: Hasher, location: str) -> str:
    """Return the hash of a file or a folder. In a folder such as `data`, what runs write does not count."""
    path = local_path(location)
    if not path.is_dir():
        return hasher.content(path)
    folder = path.resolve()
    written = [output for declared in stages() for output in declared.all_outputs]
    written += [paths.DVC_LOCK, paths.REPORT, paths.LABELS, paths.AUDITS, paths.RELEASES, paths.SHEETS, paths.EXPORTS]
    skipped = {output.resolve() for output in written if folder in output.resolve().parents}
    files = [file for file in files_in(folder) if skipped.isdisjoint([file, *file.parents])]
    return combined(f"{file.relative_to(folder)} {hasher.file(file)}" for file in files)


def _refuse_outdated_dvc_yaml() -> None:
    """Raise an error if DVC is following another version's stages, which only plain `dvc repro` can do.

    It would remove other files than those that were checked, and could copy a URL's secret into `dvc.lock`.
    """
    if not paths.DVC_YAML.exists():
        return
    entries = YAML(typ="safe").load(paths.DVC_YAML).get("stages", {})
    for declared in stages():
        found, wanted = entries.get(declared.name, {}), declared.dvc_entry()
        if any(found.get(key) != wanted.get(key) for key in ("deps", "params", "outs", "metrics")):
            raise KgmillError(
                f"{paths.DVC_YAML} does not describe the stage {declared.name} as this version of kgmill runs it. "
                "Run `kgmill run fingerprint` once, which updates the file."
            )


def _last_seen() -> dict[str, str]:
    """Return the hash that each outside location had at the last run, by the hash of the location's name."""
    return LAST_SEEN_FORMAT.read(paths.LAST_SEEN) if paths.LAST_SEEN.exists() else {}


STAGE = Stage("fingerprint", run, outs=(paths.FINGERPRINTS,), always=True)
