"""The audit of any graph, with no workspace and no models. One folder keeps its state."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from kgmill.audit.audit import audit
from kgmill.audit.change_gate import gate_changes, move_baseline
from kgmill.audit.change_outcome import CHANGE_COLUMNS, CHANGES
from kgmill.audit.changes.baseline import Baseline, copy_graph, replace_baseline
from kgmill.audit.history.ledger import EVENT_FILES, Check, Ledger
from kgmill.audit.outcome import COLUMNS, OUTCOME, WITHHELD, Outcome
from kgmill.audit.paths import AuditPaths
from kgmill.audit.sampling.ordering import census
from kgmill.audit.sampling.salt import write_salt
from kgmill.audit.settings import AuditSettings
from kgmill.audit.stopped import save_stopped_audit
from kgmill.errors import KgmillError
from kgmill.extraction.extract import extract
from kgmill.extraction.reading import AmbiguousFileError
from kgmill.extraction.settings import EVERY_ROW_A_TRIPLE, Source
from kgmill.graph.tables import TRIPLE
from kgmill.io.records import RecordFormat
from kgmill.io.sql import database
from kgmill.io.urls import with_placeholders
from kgmill.runtime.progress import warn

REQUEST = "kgmill-audit.json"
"""The last call's sources and settings, for the commands that are given only the folder. It holds no secret."""
# Version 2 has relative paths. The absolute ones of version 1 mean what they did.
REQUEST_FORMAT = RecordFormat("an audit's request", (dict,))
TABLES = {**COLUMNS, CHANGES: CHANGE_COLUMNS}
"""The columns of each table that an audit writes into its folder."""
RELATIVE = ("./", "../")
"""How a stored path starts if it is relative to the audit's folder."""


def audit_sources(
    sources: Sequence[str], folder: Path, settings: AuditSettings | None = None, *, accept_changes: bool = False
) -> Outcome:
    """Gate the graph that the sources make, and first what has changed since the folder's last pass.

    Calling again with the same folder carries on. `accept_changes` lets the changes through without labels for them.
    """
    settings, paths = settings or AuditSettings(), _paths(folder)
    _check_folder(paths, [*sources, *settings.locations()])
    _extract(sources, paths, settings)
    if not any(paths.audits.glob(EVENT_FILES)):
        write_salt(paths.salt)

    def stored(location: str) -> str:
        return _relative_to(folder, str(location))

    request, advice = with_placeholders(
        {"sources": [*map(stored, sources)], "settings": settings.relocated(stored).model_dump()}
    )
    REQUEST_FORMAT.write(folder / REQUEST, request)
    for line in advice:
        warn(f"{REQUEST} keeps no secret, so a command that is given only --dir may need one. {line}")
    changes = gate_changes(paths, settings, folder, "everything" if accept_changes else "nothing")
    if changes.verdict != "pass":
        return save_stopped_audit(paths, settings, changes)
    outcome = audit(paths, settings)
    if outcome.verdict == "pass":
        move_baseline(paths, folder)
    return outcome


def last_request(folder: Path) -> tuple[list[str], AuditPaths, AuditSettings]:
    """Return the sources, the files and the settings of the last audit in a folder."""
    if not (folder / REQUEST).exists():
        raise KgmillError(f"{folder} holds no earlier `kgmill audit`. Name the sources to audit.")
    request = REQUEST_FORMAT.read(folder / REQUEST)
    if not isinstance(request.get("sources"), list):
        raise KgmillError(f"{folder / REQUEST} is not {REQUEST_FORMAT.kind}: it lists no sources.")

    def located(location: str) -> str:
        return os.path.relpath(folder.resolve() / location) if location.startswith(RELATIVE) else location

    settings = AuditSettings.parse(request.get("settings"), str(folder / REQUEST))
    return [*map(located, request["sources"])], _paths(folder), settings.relocated(located)


def read_sources_again(folder: Path) -> None:
    """Bring the graph in an audit's folder up to date with its sources."""
    _extract(*last_request(folder))


def _extract(sources: Sequence[str], paths: AuditPaths, settings: AuditSettings) -> None:
    """Read the sources. In one that is also the label file, every row is a claim, and its answer is no part of it."""
    _keep_passed_graph(paths)
    label_file = settings.labels and Path(settings.labels).resolve()
    claims_only = [
        Source(location=str(source), columns="ignored=*") if Path(source).resolve() == label_file else source
        for source in sources
    ]
    try:
        extract(claims_only, paths.graph, EVERY_ROW_A_TRIPLE)
    except AmbiguousFileError as error:
        advice = "For `kgmill audit`, give the option to `kgmill extract --out DIR`, and then audit DIR."
        raise KgmillError(f"{error}\n{advice}") from None


def _keep_passed_graph(paths: AuditPaths) -> None:
    """Give a folder that has no baseline the graph that it last extracted, if that graph passed."""
    assert paths.baseline
    if Baseline.load(paths.baseline) or not (paths.graph / "triples").is_dir():
        return
    if passed := {event.body.source for event in Ledger(paths.audits).of(Check) if event.body.verdict == "pass"}:
        with database(triples=paths.graph / "triples") as db:
            has_passed = any(
                each.hash in passed for each in census(db.sql("select '' as gate, * from triples")).values()
            )
        if has_passed:
            replace_baseline(paths.baseline, lambda out: copy_graph(paths.graph, out))


def _paths(folder: Path) -> AuditPaths:
    option = f" --dir {shlex.quote(str(folder))}"
    return AuditPaths(
        graph=folder / "graph",
        labels=folder / "labels",
        salt=folder / "labels" / "salt",
        audits=folder / "audits",
        sheets=folder / "sheets",
        out=folder,
        baseline=folder / ".baseline",
        rerun=f"kgmill audit{option}",
        option=option,
    )


def _relative_to(folder: Path, location: str) -> str:
    """Return a relative path as seen from the audit's folder, so that a copy of the project reads its own files."""
    path = Path(location)
    if path.is_absolute() or not os.path.exists(location):  # noqa: PTH110 - pathlib's raises for a long URL
        return location
    # A link such as latest.tsv stays a link, since it may be pointed elsewhere.
    relative = os.path.relpath(path.parent.resolve() / path.name, folder.resolve())
    return relative if relative.startswith(RELATIVE) else f"./{relative}"


def _check_folder(paths: AuditPaths, inputs: list[str]) -> None:
    """Refuse a folder in which the audit would replace one of its inputs, or anything that it did not make."""
    folder = paths.out
    if (folder / "params.yaml").exists():
        raise KgmillError(f"{folder} is a workspace, which `kgmill run` audits. Give this audit a folder of its own.")
    if has_audit := os.path.lexists(folder / REQUEST):
        last_request(folder)
    for output in (paths.graph, *(folder / name for name in (OUTCOME, *TABLES))):
        if not os.path.lexists(output) or (output.is_dir() and not any(output.iterdir())):
            continue
        # Extraction makes its own check of what the graph's folder holds.
        if not has_audit or not (output == paths.graph or _is_audit_output(output)):
            raise KgmillError(f"{output} is not from `kgmill audit`, and would be replaced. Name another --dir.")
        for location in inputs:
            if Path(os.path.realpath(os.path.expanduser(location))).is_relative_to(output.resolve()):  # noqa: PTH111
                raise KgmillError(f"{location} is an input of this audit, and would be replaced. Copy it elsewhere.")


def _is_audit_output(file: Path) -> bool:
    """Return whether a file has the form that the audit gives the output of that name."""
    try:
        if file.name == OUTCOME:
            return bool(Outcome.load(file.parent))
        schema = pq.read_schema(file)
    except (KgmillError, OSError, pa.ArrowInvalid):
        return False
    # An earlier kgmill listed the withheld triples alone. A table that pandas has saved again has metadata.
    is_earlier = file.name == WITHHELD and schema.names == TRIPLE
    return (is_earlier or schema.names == TABLES[file.name]) and not schema.metadata
