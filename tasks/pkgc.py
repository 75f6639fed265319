"""Fine-tune PKGC."""

from kgmill.models.pkgc.settings import PkgcSettings
from kgmill.models.text.settings import encoder_folder

from . import paths
from .folders import pinned, training_folders
from .stage import Stage, load


def run() -> None:
    """Fine-tune PKGC on the examples that the stage `negatives` drew."""
    from kgmill.models.pkgc.build import build_pkgc

    build_pkgc(training_folders().graph, paths.NEGATIVES, paths.PKGC, load(PkgcSettings), STAGE.partial())


STAGE = Stage(
    "pkgc",
    run,
    deps=(
        *pinned(*paths.VOCABULARY, paths.ATTRIBUTES),
        paths.TRAIN_EXAMPLES,
        paths.VALID_EXAMPLES,
        paths.NEGATIVES / "pairs",
    ),
    params=(PkgcSettings,),
    outs=(paths.PKGC,),
    external=lambda: encoder_folder(load(PkgcSettings).encoder),
)
