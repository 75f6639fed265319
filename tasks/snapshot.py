"""Pin the graph that the models are trained on. It stays while the graph moves a little, so that they stay cached."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from kgmill.audit.changes.baseline import copy_graph
from kgmill.audit.outcome import OUTCOME, Outcome
from kgmill.errors import Exit
from kgmill.graph.settings import SnapshotSettings
from kgmill.io.hashing import combined
from kgmill.io.records import Content, RecordFormat
from kgmill.models.embedding.settings import EmbedSettings
from kgmill.runtime.progress import say

from . import paths
from .fingerprint_files import stored_fingerprints
from .stage import Stage, is_experiment, load

TRAINING = ("split", "encode", "embed", "negatives", "pkgc", "dram", "fuse", "discover")
"""When one of these has to run again anyway, it and all the others get today's graph."""
ON_SNAPSHOT = (*TRAINING, "top_answers", "evaluate", "label_free")
"""The stages that see the snapshot, and not today's graph."""
FINGERPRINTS = tuple(paths.FINGERPRINTS / name for name in TRAINING)
SNAPSHOT_FORMAT = RecordFormat("a snapshot's manifest")


class Plan(NamedTuple):
    """Whether a run takes a new snapshot, and a sentence that says why."""

    retrains: bool | None
    """None if that depends on sources that have not been read yet."""
    reason: str

    @classmethod
    def retraining(cls, cause: str) -> "Plan":
        """Return the plan to train on today's graph."""
        return cls(True, f"The models will be trained on today's graph, because {cause}.")


def run() -> None:
    """Keep the snapshot, or replace it with today's graph."""
    from kgmill.completion.forecast import forecast
    from kgmill.graph.difference import content_for_models

    fingerprints = stored_fingerprints(Path())
    decided = plan(Path(), fingerprints)
    say(decided.reason)
    if decided.retrains:
        forecast(paths.GRAPH, load(SnapshotSettings).memory_gb)
        paths.SNAPSHOT_MANIFEST.unlink(missing_ok=True)
        shutil.rmtree(paths.SNAPSHOT, ignore_errors=True)
        copy_graph(paths.GRAPH, paths.SNAPSHOT_GRAPH)
        content = {
            "graph": content_for_models(paths.GRAPH),
            "recipe": _recipe(fingerprints),
            "gated": not is_experiment(),
        }
        SNAPSHOT_FORMAT.write(paths.SNAPSHOT_MANIFEST, content)


def snapshot_identity(root: Path) -> bytes | None:
    """Return a value that stays the same while the snapshot does, or None if there is no snapshot."""
    manifest = root / paths.SNAPSHOT_MANIFEST
    return manifest.read_bytes() if manifest.exists() else None


def give_up_older_snapshot(root: Path) -> None:
    """Make the stage take a new snapshot when it next runs, unless the one that it has is today's graph."""
    from kgmill.graph.difference import content_for_models

    manifest = root / paths.SNAPSHOT_MANIFEST
    if manifest.exists() and content_for_models(root / paths.SNAPSHOT_GRAPH) != content_for_models(root / paths.GRAPH):
        say("The snapshot is given up, since this run asks for models of today's graph.")
        manifest.unlink()


def plan(root: Path, fingerprints: Mapping[str, Content], is_graph_stale: bool = False) -> Plan:
    """Return what the stage would do in a workspace whose stages have these fingerprints."""
    from kgmill.graph.difference import Difference, content_for_models

    if not (root / paths.SNAPSHOT_MANIFEST).exists():
        return Plan.retraining("there is no snapshot")
    snapshot = SNAPSHOT_FORMAT.read(root / paths.SNAPSHOT_MANIFEST)
    if snapshot["graph"] != content_for_models(root / paths.SNAPSHOT_GRAPH):
        return Plan.retraining("the snapshot is damaged")
    if snapshot["recipe"] != _recipe(fingerprints):
        return Plan.retraining("their settings or kgmill's code have changed")
    most = load(SnapshotSettings, root).retrain_after
    if is_graph_stale:
        usual = f"The models will be updated, or retrained if the graph is over {100 * most:g}% from the snapshot."
        return Plan(None, f"{usual} After `kgmill run subset`, this line says which.")
    if snapshot["graph"] == content_for_models(root / paths.GRAPH):
        return Plan(False, "The snapshot is today's graph.")

    from kgmill.models.embedding.interactions import INTERACTIONS  # It imports torch.

    difference = Difference.between(root / paths.SNAPSHOT_GRAPH, root / paths.GRAPH)
    causes = {
        f"{difference}, and snapshot.retrain_after is {most:g}": difference.share > most or not most,
        "a relation is new, gone or has other text": difference.has_other_relations,
        "the source's own sets for classification have changed": difference.has_other_labelled_sets,
        "the last audit failed, and they may have learnt its errors": _audit_failed(root),
        "an experiment took the snapshot, without the gate on changes": not snapshot["gated"],
        "a PyKEEN model cannot take in a change": load(EmbedSettings, root).model.lower() not in INTERACTIONS,
    }
    if cause := next((cause for cause, holds in causes.items() if holds), None):
        return Plan.retraining(cause)
    return Plan(False, f"The models will be updated, not retrained: {difference}.")


def _recipe(fingerprints: Mapping[str, Content]) -> str:
    """Return a hash of the settings and the code that train the models."""
    return combined(json.dumps(fingerprints.get(name), sort_keys=True) for name in TRAINING)


def _audit_failed(root: Path) -> bool:
    return (root / paths.AUDIT / OUTCOME).exists() and Outcome.load(root / paths.AUDIT).exit_code == Exit.BLOCKED


# It waits for the gate on changes, so a graph that is held is never pinned.
STAGE = Stage(
    "snapshot",
    run,
    deps=(paths.GRAPH, paths.VALIDATED, paths.CHANGES_PASSED, *FINGERPRINTS),
    params=(SnapshotSettings,),
    outs=(paths.SNAPSHOT,),
    persist=True,
)
