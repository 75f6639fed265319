"""Bring the snapshot's models and candidates up to today's graph, without training anything. It reads no label."""

import shutil
from pathlib import Path

from kgmill.completion.settings import CompleteSettings
from kgmill.fusion.settings import FuseSettings
from kgmill.io.files import replacing
from kgmill.io.records import RecordFormat
from kgmill.logic.settings import LogicSettings
from kgmill.models.embedding.settings import EmbedSettings
from kgmill.models.text.settings import EncodeSettings

from . import discover, encode, paths
from .folders import training_folders, updated_folders
from .fuse import MEMBER_INPUTS, member_plugins
from .stage import Stage, load, workers

UPDATE_FORMAT = RecordFormat("the manifest of an update")


def run() -> None:
    """Write the models and the candidates for today's graph, or only a manifest if that is the snapshot."""
    from kgmill.graph.difference import Difference, content_for_models

    trained, today = training_folders(), updated_folders()
    if content_for_models(trained.graph) == content_for_models(today.graph):
        UPDATE_FORMAT.write(paths.UPDATE_MANIFEST, {"notes": []})
        return
    from kgmill.carrying import carry_models
    from kgmill.completion.updating import update_discovery

    difference, sections = Difference.between(trained.graph, today.graph), [load(FuseSettings), load(EmbedSettings)]
    # These two memos hold the vectors and the scores of all that has not changed.
    encoding, reading = workers(encode.STAGE.name), workers(discover.STAGE.name)
    ensemble = carry_models(trained, today, load(EncodeSettings), sections, encoding, reading)
    update_discovery(trained, ensemble, difference, load(CompleteSettings), load(LogicSettings))
    note = f"The models' figures and the estimate without labels are those of the snapshot. {difference}."
    UPDATE_FORMAT.write(paths.UPDATE_MANIFEST, {"notes": [note]})
    with replacing(paths.UPDATED_SNAPSHOT) as scratch:
        shutil.copyfile(paths.SNAPSHOT_MANIFEST, scratch)


def update_notes(root: Path) -> list[str]:
    """Return a sentence on how far the last update was from the snapshot, or none if there was no difference."""
    manifest = root / paths.UPDATE_MANIFEST
    return list(UPDATE_FORMAT.read(manifest)["notes"]) if manifest.exists() else []


STAGE = Stage(
    "update",
    run,
    deps=(paths.GRAPH, paths.SNAPSHOT, paths.SPLIT, *MEMBER_INPUTS, paths.FUSE, paths.DISCOVERY),
    params=(EncodeSettings, FuseSettings, EmbedSettings, CompleteSettings, LogicSettings),
    outs=(paths.UPDATE,),
    external=member_plugins,
)
