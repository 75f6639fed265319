"""Estimate the graph's accuracy with no labels, as an early warning for the report."""

from kgmill.label_free.settings import LabelFreeSettings

from . import paths
from .folders import pinned, training_folders
from .stage import Stage, load


def run() -> None:
    """Write the label-free estimate for the workspace's snapshot."""
    from kgmill.label_free.estimate import write_estimate

    write_estimate(training_folders().graph, paths.TEXT, paths.LABEL_FREE, load(LabelFreeSettings))


STAGE = Stage(
    "label_free",
    run,
    deps=(*pinned(paths.TRIPLES, *paths.VOCABULARY), paths.TEXT),
    params=(LabelFreeSettings,),
    metrics=(paths.LABEL_FREE,),
)
