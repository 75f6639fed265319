"""Where stages find the graph and the models: those of the snapshot, or those of today."""

from pathlib import Path

from kgmill.fusion.folders import Folders

from . import paths


def pinned(*tables: Path) -> tuple[Path, ...]:
    """Return the snapshot's copies of some of the graph's tables."""
    return tuple(paths.SNAPSHOT_GRAPH / table.relative_to(paths.GRAPH) for table in tables)


def training_folders(root: Path = Path()) -> Folders:
    """Return the graph that the models learn from, with those models. Where nothing is pinned, it is today's."""
    graph = paths.SNAPSHOT_GRAPH if (root / paths.SNAPSHOT_GRAPH).is_dir() else paths.GRAPH
    return Folders(root / graph, root / paths.SPLIT, root / paths.MODELS)


def folders(root: Path = Path()) -> Folders:
    """Return today's graph, with the models that `update` made for it or else with the snapshot's own."""
    snapshot, updated = root / paths.SNAPSHOT_MANIFEST, root / paths.UPDATED_SNAPSHOT
    if snapshot.exists() and updated.exists() and snapshot.read_bytes() == updated.read_bytes():
        return updated_folders(root)
    return Folders(root / paths.GRAPH, root / paths.SPLIT, root / paths.MODELS)


def updated_folders(root: Path = Path()) -> Folders:
    """Return today's graph, with the folders that `update` writes."""
    return Folders(root / paths.GRAPH, root / paths.UPDATE / paths.SPLIT.name, root / paths.UPDATE)
