"""Train the graph embedding."""

from kgmill.io.files import write_json
from kgmill.models.embedding.settings import EmbedSettings

from . import paths
from .folders import pinned, training_folders
from .stage import Plot, Stage, load

CURVE = paths.PLOTS / "embed.json"


def run() -> None:
    """Train the embedding, and write its validation curve."""
    from kgmill.models.embedding.build import build_embedding
    from kgmill.models.store import read_manifest

    build_embedding(
        training_folders().graph, paths.SPLIT, paths.TEXT, paths.EMBED, load(EmbedSettings), STAGE.partial()
    )
    write_json(CURVE, read_manifest(paths.EMBED)["validation"])


STAGE = Stage(
    "embed",
    run,
    deps=(*pinned(*paths.VOCABULARY), paths.TRAIN, paths.VALID, paths.TEXT),
    params=(EmbedSettings,),
    outs=(paths.EMBED,),
    plots=(Plot(CURVE, x="epoch", y="mrr"),),
)
