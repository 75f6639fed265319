"""A workspace's fused model and its entities' vectors, ready for questions."""

from pathlib import Path
from typing import TYPE_CHECKING

from kgmill.fusion.folders import Folders
from kgmill.labels.store import rejected
from kgmill.tasks import paths
from kgmill.tasks.folders import folders
from kgmill.tasks.stage import read_params
from kgmill.vectors import EntityVectors, Space

if TYPE_CHECKING:
    from kgmill.fusion.predictor import Predictor


def open_predictor(root: Path | str = ".") -> "Predictor":
    """Return the predictor of a workspace that has run at least as far as `fuse`."""
    from kgmill.fusion.predictor import Predictor  # It loads LightGBM and numba, which vectors do not need.

    return Predictor(_folders(root), rejected(Path(root) / paths.LABELS))


def open_vectors(root: Path | str = ".", by: Space = "embedding") -> EntityVectors:
    """Return the entities' vectors from the stage `embed`, or with `by="text"` from the stage `encode`."""
    return EntityVectors(_folders(root), by)


def _folders(root: Path | str) -> Folders:
    root = Path(root).absolute()
    read_params(root)  # It refuses a folder that is not a workspace.
    own: Folders = folders(root)
    return own
