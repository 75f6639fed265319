"""What DVC knows of a workspace, and the lock that keeps runs apart."""

import fcntl
import re
import shutil
import time
from collections.abc import Collection, Iterator
from contextlib import chdir, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from kgmill.errors import KgmillError, UsageError, did_you_mean
from kgmill.io.files import read_json
from kgmill.io.hashing import Hasher
from kgmill.io.urls import with_placeholders, without_secrets
from kgmill.runtime.progress import warn
from kgmill.tasks import paths
from kgmill.tasks.pipeline import NAMES
from kgmill.tasks.stage import SECTIONS_WITH_URLS, merge_conflict_line

MIN_FREE_BYTES = 16 * 2**20
"""A disk with less free space than this counts as full."""
SECONDS_BETWEEN_TRIES = 0.1


class BusyError(KgmillError):
    """Another run holds the workspace."""


def check_disk(root: Path) -> None:
    """Raise an error if the disk is full. Each library would report that in its own obscure way."""
    if (free := shutil.disk_usage(root).free) < MIN_FREE_BYTES:
        raise KgmillError(f"the disk is full: {root} has {free / 2**20:.0f} MB free. Free some space and run again.")


@contextmanager
def run_lock(root: Path, looking: bool = False) -> Iterator[int]:
    """Hold the workspace's lock, and yield its descriptor. A child that inherits it holds the lock until it ends.

    During a run, everyone else gets `BusyError`. A run waits for those who are only `looking`.
    """
    path = root / paths.RUN_LOCK
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as file:
        while True:
            if not _try_lock(file, fcntl.LOCK_SH):
                raise BusyError(f"Another run is in progress in {root.resolve()}. Wait for it to end.")
            if looking or _try_lock(file, fcntl.LOCK_EX):
                break
            fcntl.flock(file, fcntl.LOCK_UN)
            time.sleep(SECONDS_BETWEEN_TRIES)
        yield file.fileno()


def _try_lock(file: IO[str], kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@dataclass(frozen=True)
class StageGraph:
    """The stages of a workspace, both kgmill's and the user's own."""

    parents: dict[str, list[str]]
    """The stages that each one needs. The keys are in an order in which the stages can run."""
    changed: frozenset[str]
    """The stages whose dependencies or outputs differ from `dvc.lock`, and those that always run."""

    def upstream(self, target: str | None) -> list[str]:
        """Return the target and all the stages that it needs. With no target, return every stage."""
        if target is None:
            return list(self.parents)
        if target not in self.parents:
            raise UsageError(f"There is no stage {target}.{did_you_mean(target, self.parents)}")
        needed = {target}
        for name in reversed(self.parents):
            if name in needed:
                needed.update(self.parents[name])
        return [name for name in self.parents if name in needed]

    def downstream(self, names: Collection[str], unchanging: Collection[str] = ()) -> list[str]:
        """Return these stages and all that follow from them, but not through those whose output will not change."""
        found: list[str] = []
        for name, parents in self.parents.items():
            if name in names or any(parent in found and parent not in unchanging for parent in parents):
                found.append(name)
        return found


@contextmanager
def _repository(root: Path) -> Iterator[Any]:
    """Open the workspace's DVC repository, with DVC's lock held."""
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    from .dvc_files import parsing_once

    try:
        with chdir(root), parsing_once(), Repo(_wait_for_lock=True) as repo, repo.lock:
            yield repo
    except DvcException as error:
        cause = without_secrets(f"{error} {error.__cause__ or ''}")
        raise KgmillError(f"DVC cannot read {root.resolve()}: {cause}") from None


def dvc_lock_problem(root: Path) -> str | None:
    """Return a sentence that says why DVC cannot read `dvc.lock`, or None if it can."""
    from dvc.dvcfile import Lockfile
    from dvc.exceptions import DvcException

    if merge_conflict_line(root / paths.DVC_LOCK):
        return f"{paths.DVC_LOCK} has a git merge conflict."
    with _repository(root) as repo:
        try:
            Lockfile(repo, str(paths.DVC_LOCK)).load()
        except DvcException:
            return f"{paths.DVC_LOCK} is corrupt."
    return None


def set_aside_corrupt_files(root: Path) -> None:
    """Move aside those of DVC's files that a kill, a merge or the disk has damaged. DVC can make each of them again."""

    def set_aside(file: Path, problem: str | None = None) -> None:
        problem = problem or f"DVC's file {file} is corrupt."
        warn(f"{problem} It is set aside in {paths.STATE}, and will be made again if it is needed.")
        shutil.move(file, root / paths.STATE / f"{file.name}.corrupt")

    root = root.absolute()
    # DVC rewrites `dvc.lock` and its list of claims in place, and refuses to run once a kill has cut one short.
    if problem := dvc_lock_problem(root):
        set_aside(root / paths.DVC_LOCK, problem)
    hasher = Hasher(root / paths.CACHE_HASHES, "md5")
    with _repository(root) as repo:
        if (claims := Path(repo.tmp_dir) / "rwlock").exists():
            try:
                read_json(claims)
            except KgmillError:
                set_aside(claims)
        # DVC trusts its cache, and would restore a damaged file as a stage's output. A file's path there is its hash.
        for file in Path(repo.cache.local.path).glob("??/*"):
            is_cached_object = re.fullmatch(r"[0-9a-f]{30}(\.dir)?", file.name)
            if is_cached_object and hasher.file(file) != file.parent.name + file.stem:
                set_aside(file)
        _forget_runs_with_secrets(Path(repo.stage_cache.cache_dir))
    hasher.save()


def _forget_runs_with_secrets(run_cache: Path) -> None:
    """Delete the run cache's entries in which the first release stored a URL's secret, before a push can send them.

    An entry only points to cached outputs, and no later kgmill can reuse these.
    """
    for entry in run_cache.glob("??/*/*"):
        if b"://" not in entry.read_bytes():
            continue
        with suppress(YAMLError):
            params = YAML(typ="safe").load(entry).get("params", {}).get(str(paths.PARAMS), {})
            _, secrets = with_placeholders([params.get(section) for section in SECTIONS_WITH_URLS])
            if secrets:
                entry.unlink()


def read_graph(root: Path) -> StageGraph:
    """Return the workspace's stages as DVC sees them."""
    import networkx as nx

    def position(name: str) -> tuple[int, str]:
        """Put kgmill's stages in their declared order, and the user's own after them."""
        return (NAMES.index(name) if name in NAMES else len(NAMES), name)

    with _repository(root) as repo:
        changed = frozenset(stage.addressing for stage in repo.index.stages if stage.changed())
        needs = nx.relabel_nodes(repo.index.graph, lambda stage: stage.addressing)
    order = nx.lexicographical_topological_sort(needs.reverse(), key=position)
    return StageGraph({name: sorted(needs[name]) for name in order}, changed)
