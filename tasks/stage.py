"""How a stage declares itself, and what it can ask of its workspace."""

import hashlib
import io
import os
import re
from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from pydantic import Field
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from kgmill.errors import KgmillError
from kgmill.io.files import file_hash
from kgmill.io.records import RecordFormat
from kgmill.io.urls import Url, is_url, without_secrets
from kgmill.runtime.workers import Workers
from kgmill.settings import Section

from . import paths
from .locations import paths_to_shorten, with_paths_replaced

SectionType = TypeVar("SectionType", bound=Section)

STAGE_COMMAND = "python -P -m kgmill.tasks"
SECTIONS_WITH_URLS = ("extract", "audit")
"""DVC copies a stage's `params` into `dvc.lock` and its run cache, and a URL may hold a secret. So these sections
are not DVC's `params`. The stages' fingerprints notice a change in them."""

FAILURE_FORMAT = RecordFormat("the record of a stage's failure")
"""The record at `paths.FAILURE`. It holds the `stage`, the error's class as `kind`, and the `message`."""


@dataclass(frozen=True)
class Plot:
    """A JSON list of points that `dvc plots` draws, with the names of its two axes."""

    path: Path
    x: str
    y: str


@dataclass(frozen=True)
class Stage:
    """A stage's one declaration. `dvc.yaml`, `params.yaml` and the fingerprints are rendered from it.

    `run` starts in the workspace's root, with its outputs removed. It imports heavy libraries itself, so that
    reading the declarations stays quick.
    """

    name: str
    run: Callable[[], None]
    deps: tuple[Path, ...] = ()
    params: tuple[type[Section], ...] = ()
    switches: tuple[tuple[type[Section], str], ...] = ()
    """Single settings that it reads from other sections. A change in the rest of those does not rerun it."""
    outs: tuple[Path, ...] = ()
    metrics: tuple[Path, ...] = ()
    plots: tuple[Plot, ...] = ()
    external: Callable[[], Iterable[str]] = tuple
    """Returns the files, folders and URLs that the stage's settings name. A change in one reruns the stage."""
    always: bool = False
    """Whether the stage runs even when none of its inputs has changed."""
    persist: bool = False
    """Whether the stage finds its last `outs` in place. DVC then never restores it from an earlier run."""

    @property
    def all_outputs(self) -> list[Path]:
        """Return every file and folder that DVC removes before it runs or restores the stage."""
        return [*self.outs, *self.metrics, *(plot.path for plot in self.plots)]

    def dvc_entry(self) -> dict[str, Any]:
        """Return the stage's entry in `dvc.yaml`."""

        def listed(files: Iterable[Path]) -> list[str]:
            return [file.as_posix() for file in dict.fromkeys(files)]

        fingerprint = [] if self.name == "fingerprint" else [paths.FINGERPRINTS / self.name]
        outs = listed([*self.outs, *(plot.path for plot in self.plots)])
        entry = {
            "cmd": f"{STAGE_COMMAND} {self.name}",
            "always_changed": self.always,
            "deps": listed([*fingerprint, *self.deps]),
            "params": [part.section for part in self.params if part.section not in SECTIONS_WITH_URLS],
            "outs": [{out: {"persist": True}} for out in outs] if self.persist else outs,
            "metrics": listed(self.metrics),
        }
        return {key: value for key, value in entry.items() if value}

    def partial(self) -> Path:
        """Return a folder for checkpoints and finished shards.

        The folder is the same after a kill, so that work resumes. It is another once any input has changed.
        """
        digest = hashlib.sha256()
        for dependency in (paths.FINGERPRINTS / self.name, *self.deps):
            files = sorted(dependency.rglob("*")) if dependency.is_dir() else [dependency]
            for file in filter(Path.is_file, files):
                digest.update(f"{file} {file_hash(file)}".encode())
        folder = (paths.PARTIAL / self.name / digest.hexdigest()[:16]).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        return folder


class ClusterSettings(Section):
    """Where sharded work runs. Changing it reruns nothing."""

    section: ClassVar[str] = "cluster"

    scheduler: str | None = None
    """A Dask scheduler's address, such as tcp://127.0.0.1:8786. Null uses this machine's cores."""


class NotifySettings(Section):
    """Who hears how a run ended. Changing it reruns nothing."""

    section: ClassVar[str] = "notify"

    webhook: str | None = Field(None, pattern=r"^https?://")
    """An address that gets a JSON POST after each run. KGMILL_WEBHOOK overrides it, and stays out of git."""


def is_experiment() -> bool:
    """Return whether `dvc exp run` started this process."""
    return bool(os.environ.get("DVC_EXP_NAME"))


def workers(memo: str | None = None) -> Workers:
    """Return the place where the workspace in the working folder runs its shards, and keeps results under a name.

    Each stage has its own memo. A result's last digits can depend on the batch that it was in, and so a first run
    would otherwise depend on which stages came before.
    """
    address = load(ClusterSettings).scheduler
    if address and is_url(address):
        address = str(Url.parse(address).expanded())
    return Workers(address, (paths.MEMO / memo).absolute() if memo else None)


def load(section: type[SectionType], root: Path = Path()) -> SectionType:
    """Return one section of a workspace's settings, checked and with its defaults filled in."""
    return section.parse(read_params(root).get(section.section), str(root / paths.PARAMS))


def read_params(root: Path = Path()) -> dict[str, Any]:
    """Return the content of a workspace's `params.yaml`, with the paths of the workspace's own files made relative."""
    path = root / paths.PARAMS
    if not path.exists():
        raise KgmillError(
            f"{root.resolve()} is not a workspace: it has no {paths.PARAMS}. `kgmill init DIR` makes one."
        )
    try:
        params = deepcopy(_parsed(path, path.read_bytes()))
    except (YAMLError, RecursionError) as error:
        if line := merge_conflict_line(path):
            raise KgmillError(
                f"{path} has an unresolved git merge conflict at line {line}. Keep the settings that you want, "
                f"delete the lines that start with <<<<<<<, ======= and >>>>>>>, and run `git add {paths.PARAMS}`."
            ) from None
        raise KgmillError(f"{path} is not valid YAML: {without_secrets(str(error))}") from None
    if not isinstance(params, dict | None):
        raise KgmillError(f"{path} must hold sections such as `extract:`, each with its settings below it.")
    if shorter := paths_to_shorten(params, root):
        params = YAML(typ="safe").load(with_paths_replaced(params_text(root), shorter))
    return params or {}


@lru_cache(maxsize=1)
def _parsed(path: Path, content: bytes) -> Any:
    """Return a YAML file's content, which is parsed once however many sections are read from it."""
    stream = io.BytesIO(content)
    stream.name = str(path)  # An error names the file.
    return YAML(typ="safe").load(stream)


def params_text(root: Path) -> str:
    """Return the text of `params.yaml` for editing, with its line ends as they are."""
    try:
        return (root / paths.PARAMS).read_bytes().decode()
    except UnicodeDecodeError:
        raise KgmillError(f"{root / paths.PARAMS} is not UTF-8 text. Save it as UTF-8.") from None


def merge_conflict_line(path: Path) -> int | None:
    """Return the number of the line at which git marked a file's first merge conflict, if it has one."""
    content = path.read_bytes() if path.is_file() else b""
    marker = re.search(rb"^(<{7}|={7}|>{7})(\s|$)", content, re.MULTILINE)
    return content.count(b"\n", 0, marker.start()) + 1 if marker else None
