"""Split the graph into training, validation and test triples."""

from kgmill.graph.settings import SplitSettings
from kgmill.io.files import write_json

from . import paths
from .stage import Stage, load

METRICS = paths.METRICS / "split.json"


def run() -> None:
    """Write the split, and its counts as a metric."""
    from kgmill.graph.split import split

    result = split(paths.GRAPH, paths.SPLIT, load(SplitSettings))
    write_json(METRICS, result.counts)


STAGE = Stage(
    "split",
    run,
    deps=(paths.TRIPLES, paths.CLASSIFICATION, paths.VALIDATED, paths.CHANGES_PASSED),
    params=(SplitSettings,),
    outs=(paths.SPLIT,),
    metrics=(METRICS,),
)
