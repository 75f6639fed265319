"""Search for the facts that the graph is missing. This is the slow part of completion, and it reads no label."""

from kgmill.completion.settings import CompleteSettings
from kgmill.fusion.settings import FuseSettings
from kgmill.logic.settings import LogicSettings
from kgmill.models.embedding.settings import EmbedSettings

from . import paths
from .folders import pinned, training_folders
from .fuse import MEMBER_INPUTS, member_plugins
from .logic import REASONER_INPUTS
from .stage import Stage, load, workers


def run() -> None:
    """Search the workspace's snapshot with the stored members, and write what was found."""
    from kgmill.completion.candidates import discover

    sections = [load(FuseSettings), load(EmbedSettings)]
    discover(
        training_folders(), load(CompleteSettings), sections, STAGE.partial(), workers(STAGE.name), load(LogicSettings)
    )


STAGE = Stage(
    "discover",
    run,
    deps=(*MEMBER_INPUTS, *pinned(*REASONER_INPUTS), paths.TRAIN, paths.VALID),
    params=(CompleteSettings, FuseSettings, EmbedSettings, LogicSettings),
    outs=(paths.DISCOVERY,),
    external=member_plugins,
)
