"""Train DRaM, and write the rules that it learned."""

from kgmill.models.dram.settings import DramSettings
from kgmill.models.text.settings import encoder_folder

from . import paths
from .folders import pinned, training_folders
from .stage import Stage, load


def run() -> None:
    """Train DRaM on the workspace's training triples."""
    from kgmill.models.dram.build import build_dram

    build_dram(training_folders().graph, paths.SPLIT, paths.DRAM, load(DramSettings), STAGE.partial())


STAGE = Stage(
    "dram",
    run,
    deps=(*pinned(*paths.VOCABULARY), paths.TRAIN, paths.VALID),
    params=(DramSettings,),
    outs=(paths.DRAM,),
    external=lambda: encoder_folder(load(DramSettings).encoder),
)
