"""Writing the triples that an audit still needs onto a sheet."""

import hashlib
from collections import defaultdict
from pathlib import Path

from kgmill.audit.auditor import Auditor
from kgmill.audit.changes.questions import describe_tasks
from kgmill.audit.findings import SHEET_SIZE, Work
from kgmill.audit.history.ledger import Listing
from kgmill.audit.sampling.ordering import as_table
from kgmill.io.files import replacing
from kgmill.labels.sheets import Row, as_csv, sheet_row
from kgmill.labels.store import Triple


def hand_out(auditor: Auditor, work: list[Work]) -> Path | None:
    """Write the next sheet and return its path, or None if there is no work. Remove the untouched earlier ones."""
    folder = auditor.paths.sheets
    rows = sheet_rows(auditor, work, SHEET_SIZE)
    sheet = write_new_sheet(folder, rows, "csv", as_csv(rows)) if rows else None
    for old in folder.glob("sheet-*.csv"):
        # A sheet is named for its content, so the name no longer fits once anything has been typed in it.
        if old != sheet and old.is_file() and old.name == _sheet_name(old.read_bytes(), "csv"):
            old.unlink()
    return sheet


def sheet_rows(auditor: Auditor, work: list[Work], size: int) -> list[Row]:
    """Return a sheet's rows, grouped by entity. The ledger keeps their triples, to recognise them when they return."""
    purposes: dict[Triple, str] = {}
    for each in work:
        for triple in _grouped_by_head(each.for_sheet(size)):
            purposes.setdefault(triple, each.purpose)
    if fresh := set(purposes) - auditor.ledger.handed_out():
        auditor.ledger.note(Listing(kind="sheet"), as_table(sorted(fresh)))
    return [sheet_row(each, purposes[each.triple]) for each in describe_tasks(purposes, auditor.paths)]


def write_new_sheet(folder: Path, rows: list[Row], suffix: str, content: bytes, stem: str = "sheet") -> Path:
    """Write a sheet under a name made from its rows. One that exists is left alone, as it may be half filled in."""
    path = folder / _sheet_name(as_csv(rows), suffix, stem)
    if not path.exists():
        with replacing(path) as scratch:
            scratch.write_bytes(content)
    return path


def _sheet_name(content: bytes, suffix: str, stem: str = "sheet") -> str:
    return f"{stem}-{hashlib.sha256(content).hexdigest()[:8]}.{suffix}"


def _grouped_by_head(triples: list[Triple]) -> list[Triple]:
    """Move each triple up to the first one with the same head, since getting to know an entity takes time."""
    groups = defaultdict(list)
    for triple in triples:
        groups[triple[0]].append(triple)
    return [triple for group in groups.values() for triple in group]
