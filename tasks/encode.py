"""Encode each entity's text once, for every model that uses it."""

from kgmill.models.text.settings import EncodeSettings, encoder_folder

from . import paths
from .folders import pinned, training_folders
from .stage import Stage, load, workers


def run() -> None:
    """Write the text vectors of the workspace's snapshot."""
    from kgmill.models.text.build import build_text_vectors

    build_text_vectors(training_folders().graph, paths.TEXT, load(EncodeSettings), workers(STAGE.name))


STAGE = Stage(
    "encode",
    run,
    deps=pinned(*paths.VOCABULARY),
    params=(EncodeSettings,),
    outs=(paths.TEXT,),
    external=lambda: encoder_folder(load(EncodeSettings).encoder),
)
