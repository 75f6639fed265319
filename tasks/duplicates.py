"""List the pairs of entities that may be one thing under two ids."""

from kgmill.io.files import write_parquet
from kgmill.runtime.progress import say

from . import paths
from .stage import Stage, workers


def run() -> None:
    """Write the likely duplicates, best first."""
    from kgmill.completion.duplicates.search import find_duplicates

    duplicates = find_duplicates(paths.GRAPH, workers())
    write_parquet(paths.DUPLICATES, duplicates)
    if len(duplicates):
        say(f"{paths.DUPLICATES} lists the pairs of entities that may be duplicates ({len(duplicates):,} in all).")


STAGE = Stage(
    "duplicates",
    run,
    deps=(paths.TRIPLES, *paths.VOCABULARY, paths.ATTRIBUTES, paths.VALIDATED),
    outs=(paths.DUPLICATES,),
)
