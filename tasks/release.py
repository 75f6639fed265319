"""Publish the graph if the audit passed and the graph has not drifted. This is the stage that blocks a run."""

import os
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kgmill.audit.settings import AuditSettings
from kgmill.errors import Exit
from kgmill.io.files import read_json
from kgmill.io.hashing import Hasher, combined
from kgmill.io.urls import without_secrets
from kgmill.release.history import Publication
from kgmill.release.settings import ReleaseSettings
from kgmill.release.store import ReleaseStore
from kgmill.runtime.progress import say, warn

from . import paths
from .changes import ACCEPT_CHANGES, ACCEPT_DRIFT, note_pass
from .fingerprint_files import stored_fingerprints
from .report import DETAILS, LISTS
from .stage import Stage, is_experiment, load

if TYPE_CHECKING:
    from kgmill.labels.store import Triple
    from kgmill.release.rejections import FileOracle

MODELS = (paths.SNAPSHOT, paths.TEXT, paths.EMBED, paths.PKGC, paths.DRAM, paths.FUSE)
LIBRARIES = ("kgmill", "duckdb", "lightgbm", "numpy", "pyarrow", "pykeen", "torch", "transformers")
"""A manifest records the versions of these, since they shape a release's content."""


def release_store(root: Path = Path()) -> ReleaseStore:
    """Return the releases of the workspace at `root`, with their history."""
    return ReleaseStore(root / paths.RELEASES, root / paths.AUDITS)


def run() -> None:
    """Publish a release or find it unchanged, and copy it to where later stages read it."""
    from kgmill.release.publish import ReleaseInputs, copy_as_graph, publish

    from .run_report import PUBLICATION, PUBLICATION_FORMAT

    if is_experiment():
        # DVC would record no experiment if this stage blocked.
        from kgmill.release.contents import write_contents

        with tempfile.TemporaryDirectory(dir=paths.STATE) as scratch:
            write_contents(paths.GRAPH, paths.AUDIT, Path(scratch))
            copy_as_graph(Path(scratch), paths.RELEASED)
        say("An experiment publishes nothing.")
        return

    hasher = Hasher(paths.HASHES)
    oracle = _file_oracle(hasher)
    inputs = ReleaseInputs(paths.GRAPH, paths.AUDIT, paths.LABELS, _report_copy, _provenance, oracle, LISTS)
    accept_drift = bool(os.environ.get(ACCEPT_DRIFT) or os.environ.get(ACCEPT_CHANGES))
    publication = publish(inputs, release_store(), load(ReleaseSettings), hasher, accept_drift)
    PUBLICATION_FORMAT.write(PUBLICATION, publication.model_dump(mode="json"))
    note_pass()
    release = paths.RELEASES / publication.record.name
    if publication.is_new:
        say(f"Published {release}, with {sum(publication.record.triples.values()):,} triples.")
    else:
        say(f"{release} already holds this graph.")
    for note in publication.notes:
        warn(note)
    copy_as_graph(release, paths.RELEASED)
    hasher.save()


def _report_copy(publication: Publication) -> str:
    """Return the report that a new release keeps."""
    from kgmill.audit.outcome import Outcome
    from kgmill.web.report.headline import RunEnd

    from .run_report import render_report

    end = RunEnd(Exit.DONE, outcome=Outcome.load(paths.AUDIT), publication=publication, has_details=True)
    return render_report(Path(), end)


def _file_oracle(hasher: Hasher) -> "FileOracle | None":
    """Return the audit's label file or reference graph, if it has one."""
    from kgmill.release.rejections import FileOracle

    from .fingerprint import local_path

    settings = load(AuditSettings)
    if not (location := settings.reference or settings.labels):
        return None

    def approved_among(triples: "list[Triple]") -> "set[Triple]":
        from kgmill.audit.history.ledger import Ledger
        from kgmill.labels.oracles import open_oracle

        with open_oracle(
            paths.LABELS,
            reference=settings.reference,
            label_file=settings.labels,
            tasks=Ledger(paths.AUDITS).handed_out(),
            downloads=paths.DOWNLOADS,
        ) as oracle:
            answers = zip(triples, oracle.verdicts(triples), strict=True)
            return {triple for triple, answer in answers if answer == "correct"}

    path = local_path(location)
    return FileOracle(hasher.content(path) if path.exists() else combined([without_secrets(location)]), approved_among)


def _provenance() -> dict[str, Any]:
    """Return the manifest's account of the sources, settings, models, code and libraries behind a release."""
    from kgmill.graph.tables import GRAPH_MANIFEST, MANIFEST

    fingerprints = stored_fingerprints(Path())
    settings = {name: values for stage in fingerprints.values() for name, values in stage["settings"].items()}
    model_manifests = [model / "manifest.json" for model in MODELS]
    return {
        "sources": GRAPH_MANIFEST.read(paths.GRAPH / MANIFEST)["sources"],
        "settings": without_secrets(settings),
        "models": {file.parent.name: read_json(file) for file in model_manifests if file.exists()},
        "code": {name: stage["code"] for name, stage in fingerprints.items()},
        "libraries": {name: version(name) for name in LIBRARIES},
    }


# It always runs. Restored from the cache, a source that changed from A to B and back would leave `latest` at B.
STAGE = Stage(
    "release",
    run,
    deps=(paths.GRAPH, paths.CHANGES_PASSED, paths.AUDIT, DETAILS, LISTS, *MODELS),
    params=(ReleaseSettings,),
    outs=(paths.RELEASED,),
    always=True,
)
