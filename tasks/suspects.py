"""Write the suspects: what `doubt` found, in the order that the verdicts so far suggest."""

from kgmill.io.files import write_parquet

from . import paths
from .stage import Stage


def run() -> None:
    """Write the graph's triples and its odd values, the likeliest wrong first."""
    from kgmill.completion.suspects.files import read_suspects

    write_parquet(paths.SUSPECTS, read_suspects(paths.DOUBT))


STAGE = Stage(
    "suspects",
    run,
    deps=(paths.DOUBT,),
    outs=(paths.SUSPECTS,),
    # DVC hashes dependencies after a run, and would miss a label stored during it.
    external=lambda: [str(paths.LABELS)],
)
