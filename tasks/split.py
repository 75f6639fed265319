"""Split the snapshot into training, validation and test triples."""

from kgmill.graph.settings import SplitSettings
from kgmill.io.files import write_json

from . import paths
from .folders import pinned, training_folders
from .stage import Stage, load

METRICS = paths.METRICS / "split.json"


def run() -> None:
    """Write the split, and its counts as a metric."""
    from kgmill.graph.split import split

    result = split(training_folders().graph, paths.SPLIT, load(SplitSettings))
    write_json(METRICS, result.counts)


STAGE = Stage(
    "split",
    run,
    deps=pinned(paths.TRIPLES, paths.CLASSIFICATION),
    params=(SplitSettings,),
    outs=(paths.SPLIT,),
    metrics=(METRICS,),
)
