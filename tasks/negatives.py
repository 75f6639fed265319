"""Draw the false triples that PKGC learns from, and hard held-out ones for measuring triple classification."""

from kgmill.models.pkgc.settings import NegativesSettings

from . import paths
from .folders import pinned, training_folders
from .stage import Stage, load


def run() -> None:
    """Write the training examples and the held-out sets."""
    from kgmill.models.pkgc.negatives import build_negatives

    build_negatives(training_folders().graph, paths.SPLIT, paths.EMBED, paths.NEGATIVES, load(NegativesSettings))


STAGE = Stage(
    "negatives",
    run,
    deps=(*pinned(*paths.VOCABULARY, paths.TRIPLES), paths.TRAIN, paths.VALID, paths.TEST, paths.EMBED),
    params=(NegativesSettings,),
    outs=(paths.NEGATIVES,),
)
