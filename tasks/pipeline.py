"""The stage graph. Each name is a module here and a stage in `dvc.yaml`. Most are also sections of `params.yaml`."""

import importlib
from pathlib import Path
from typing import Any

from kgmill.errors import KgmillError, did_you_mean
from kgmill.settings import Section

from . import paths
from .stage import ClusterSettings, NotifySettings, Stage, read_params

GROUPS = {
    "sources": ("fingerprint",),
    "graph": ("extract", "subset", "validate", "logic", "constraints", "changes"),
    "models": ("snapshot", "split", "encode", "embed", "negatives", "pkgc", "dram", "fuse"),
    "facts": ("discover", "top_answers", "update", "duplicates", "doubt", "complete", "suspects"),
    # The audit's sheet can be labelled while the two stages after it make figures for the report.
    "gate": ("audit", "evaluate", "label_free", "report", "release"),
    "use": ("link", "infer"),
}
NAMES = tuple(name for group in GROUPS.values() for name in group)


def stage(name: str) -> Stage:
    """Return the declaration of one stage."""
    declared: Stage = importlib.import_module(f".{name}", __package__).STAGE
    return declared


def stages() -> list[Stage]:
    """Return every stage, each after those that it depends on."""
    return [stage(name) for name in NAMES]


def sections() -> dict[str, type[Section]]:
    """Return every section of `params.yaml`, in the order of the stages."""
    # A stage may also read a later stage's section, which keeps its own place.
    placed = [(section, declared.name) for declared in stages() for section in declared.params]
    placed.sort(key=lambda each: NAMES.index(each[0].section if each[0].section in NAMES else each[1]))
    found = [section for section, _ in placed]
    found += [ClusterSettings, NotifySettings]
    return {section.section: section for section in found}


def parse_settings(params: dict[str, Any], origin: str) -> dict[str, Section]:
    """Check a whole file's settings, and fill in the defaults."""
    known = sections()
    for name in params:
        if name not in known:
            raise KgmillError(f"{origin}: unknown section {name}.{did_you_mean(str(name), known)}")
    return {name: section.parse(params.get(name), origin) for name, section in known.items()}


def load_settings(root: Path = Path()) -> dict[str, Section]:
    """Return every section of the settings of the workspace in `root`."""
    return parse_settings(read_params(root), str(root / paths.PARAMS))
