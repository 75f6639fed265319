"""Fit the ranker and the classifier that fuse all members' features."""

from kgmill.fusion.settings import FuseSettings
from kgmill.runtime.plugins import plugin_files

from . import paths
from .folders import pinned, training_folders
from .stage import Stage, load, workers

MEMBER_INPUTS = (*pinned(*paths.VOCABULARY, paths.ATTRIBUTES), paths.TEXT, paths.EMBED, paths.PKGC, paths.DRAM)
"""What a stage that loads the members depends on."""


def member_plugins() -> list[str]:
    """Return the code of the user's own members, so that a change in it reruns the stages that load them."""
    return plugin_files("members")


def run() -> None:
    """Fit the fusion of the workspace's members, and store it."""
    from kgmill.fusion.model import fuse

    fuse(training_folders(), load(FuseSettings), workers(STAGE.name))


STAGE = Stage(
    "fuse",
    run,
    deps=(*MEMBER_INPUTS, paths.TRAIN, paths.VALID, *pinned(paths.CLASSIFICATION)),
    params=(FuseSettings,),
    outs=(paths.FUSE,),
    external=member_plugins,
)
