"""Find what speaks against each of the graph's own triples and values. This is slow, and it reads no label."""

from kgmill.fusion.settings import FuseSettings

from . import paths
from .folders import folders
from .fuse import MEMBER_INPUTS, member_plugins
from .stage import Stage, load, workers


def run() -> None:
    """Write the graph's triples and its odd values, the most doubtful first."""
    from kgmill.completion.suspects.doubt import doubt
    from kgmill.graph.tables import read_table
    from kgmill.logic.traits import read_traits

    doubt(
        folders(),
        load(FuseSettings),
        read_table(paths.BREACHES),
        read_traits(paths.TRAITS),
        paths.DOUBT,
        workers(STAGE.name),
    )


STAGE = Stage(
    "doubt",
    run,
    deps=(*MEMBER_INPUTS, paths.DISCOVERY, paths.UPDATE, paths.GRAPH, paths.TRAITS, paths.BREACHES),
    params=(FuseSettings,),
    outs=(paths.DOUBT,),
    external=member_plugins,
)
