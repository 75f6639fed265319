"""Turning a passed audit into a release, unless the latest release already has the same content."""

import shutil
from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from kgmill.audit.outcome import ADDITIONS, OUTCOME, SAMPLE, WITHHELD, Outcome
from kgmill.errors import AwaitingLabelsError, BlockedError, KgmillError
from kgmill.graph.tables import TRIPLE, filled_tables, read_table
from kgmill.io.files import write_text
from kgmill.io.hashing import Hasher, combined
from kgmill.release.history import Publication, ReleaseRecord
from kgmill.release.rejections import FileOracle, Rejections
from kgmill.release.repairs import Repairs
from kgmill.release.settings import ACCEPT_DRIFT_ADVICE, ReleaseSettings
from kgmill.release.store import (
    AUDIT,
    MERGED_ENTITIES,
    REJECTIONS,
    REJECTIONS_FORMAT,
    REMOVED,
    REPAIRS_OF_COPY,
    REPORT,
    TEXT_TABLES,
    TRIPLES,
    VALUE_EDITS,
    ReleaseStore,
    damage,
    file_hashes,
    manifest_of,
)
from kgmill.runtime.progress import warn


@dataclass(frozen=True)
class ReleaseInputs:
    """What the earlier stages offer for release. The functions are called only for a new release."""

    graph: Path
    audit: Path
    labels: Path
    render_report: Callable[[Publication], str]
    provenance: Callable[[], dict[str, Any]]
    """Returns the manifest's account of how the release was made."""
    oracle: FileOracle | None = None
    report_lists: Path | None = None
    """The folder of the CSV files that the report links to. A release keeps it under the same name."""


def publish(
    inputs: ReleaseInputs, store: ReleaseStore, settings: ReleaseSettings, hasher: Hasher, accept_drift: bool
) -> Publication:
    """Return the release that holds the inputs, making it if need be. Raise if the audit or drift forbids one."""
    store.update_history()
    outcome = Outcome.load(inputs.audit)
    if outcome.verdict != "pass":
        stop = AwaitingLabelsError if outcome.verdict == "needs_labels" else BlockedError
        raise stop(f"{outcome.summary} {outcome.next_step}")

    withheld = set(zip(*read_table(inputs.audit / WITHHELD, TRIPLE).to_pydict().values(), strict=True))
    rejections = Rejections(store.history, inputs.labels, withheld, inputs.oracle)
    also_withheld = rejections.also_withheld
    notes = [_describe_also_withheld(also_withheld)] if also_withheld else []

    tables = ("triples", *TEXT_TABLES, *filled_tables(inputs.graph))
    hashes = {name: hasher.content(inputs.graph / name) for name in tables}
    hashes |= {name: hasher.content(inputs.audit / name) for name in (ADDITIONS, WITHHELD)}
    if also_withheld:
        hashes["withheld earlier"] = combined(map(repr, also_withheld))
    if (repairs := Repairs.of(inputs.labels, inputs.graph)) != Repairs():
        hashes["repairs"] = combined([repr(repairs)])
    if same := _latest_with(store, "inputs", hashes):
        return Publication(record=same, is_new=False, notes=notes)

    from kgmill.release.contents import write_contents

    with store.staging() as staged:
        counts = write_contents(inputs.graph, inputs.audit, staged, also_withheld, repairs)
        content = combined(digest for name, digest in file_hashes(staged).items() if not name.startswith(AUDIT))
        if same := _latest_with(store, "content", content):
            return Publication(record=same, is_new=False, notes=notes)

        previous = store.history.latest
        drift = _drift_findings(previous, counts.relations, settings, accept_drift) if previous else []
        if previous and previous.content == content:
            notes.append(f"It has the same content as release {previous.name}, whose folder is missing or damaged.")
        now = datetime.now(UTC)
        manifest = {
            "release": f"{store.last_number() + 1:04}",
            "date": now.isoformat(timespec="seconds"),
            "previous": previous.name if previous else None,
            "content": content,
            "triples": counts.origins,
            "merged_entities": len(repairs.merges),
            "source_relations": counts.relations,
            "drift": {"accepted": accept_drift and bool(drift), "findings": drift},
            "inputs": hashes,
            "oracle_hash": rejections.oracle.hash if rejections.oracle else None,
            **inputs.provenance(),
            "audit": outcome.model_dump(mode="json", exclude={"sheet", "next_step"}),
        }
        publication = Publication(record=ReleaseRecord.summarise(manifest), is_new=True, notes=notes)
        write_text(staged / REPORT, inputs.render_report(publication))
        if inputs.report_lists and inputs.report_lists.is_dir():
            shutil.copytree(inputs.report_lists, staged / inputs.report_lists.name, copy_function=shutil.copyfile)
        for name in (OUTCOME, SAMPLE):
            shutil.copyfile(inputs.audit / name, staged / AUDIT / name)
        verdicts = rejections.behind_release(now=int(now.timestamp() * 1e6))
        REJECTIONS_FORMAT.write(staged / REJECTIONS, {"rejections": [each.model_dump() for each in verdicts]})
        store.publish(staged, manifest)
        return publication


def copy_as_graph(release: Path, out: Path) -> None:
    """Copy a release's tables into a graph folder. Links would not do, since DVC moves and rewrites what it caches."""
    for name in (*TEXT_TABLES, *filled_tables(release)):
        shutil.copytree(release / name, out / name, copy_function=shutil.copyfile)
    (out / "triples").mkdir()
    shutil.copyfile(release / TRIPLES, out / "triples" / "0.parquet")
    # With these, a clone that has only this copy can tell what the release changed from what the source has.
    (out / REPAIRS_OF_COPY / AUDIT).mkdir(parents=True)
    for name in (REMOVED, MERGED_ENTITIES, VALUE_EDITS):
        if (release / name).exists():
            shutil.copyfile(release / name, out / REPAIRS_OF_COPY / name)


def _latest_with(store: ReleaseStore, key: str, value: object) -> ReleaseRecord | None:
    """Return the latest release's record, if that release is at hand and intact, and its manifest has this value."""
    record, release = store.history.latest, store.latest()
    if not record or not release or release.name != record.name:
        return None
    try:
        manifest = manifest_of(release)
    except KgmillError:
        return None
    if not record.describes(manifest) or manifest.get(key) != value or damage(release):
        return None
    store.point_latest(release)  # A run may have been killed between publishing the release and moving the link.
    return record


def _describe_also_withheld(triples: list[tuple[str, str, str]]) -> str:
    return (
        f"Some triples stay out because an earlier release withheld them, though the labels no longer say why "
        f"({len(triples):,} in all, such as {' | '.join(triples[0])}). Restore the newest labels, or correct them."
    )


def _drift_findings(
    previous: ReleaseRecord, relations: dict[str, int], settings: ReleaseSettings, accept: bool
) -> list[dict[str, Any]]:
    """Return the drift checks that failed. Raise if one of them blocks the release and the drift is not accepted."""
    if previous.source_relations == relations and not settings.checks:
        return []
    from kgmill.release.drift import check_drift

    failed = [finding for finding in check_drift(previous.source_relations, relations, settings) if not finding.passed]
    if not accept and any(finding.blocks for finding in failed):
        heading = f"The graph has drifted since release {previous.name} of {previous.day}. It fails these checks:"
        raise BlockedError("\n  ".join([heading, *map(str, failed)]) + f"\n{ACCEPT_DRIFT_ADVICE}")
    for finding in failed:
        warn(str(finding))
    return [asdict(finding) for finding in failed]
