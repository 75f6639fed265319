"""What an exporter is given, and what it gives back.

An exporter is a module with one or both of these functions:

    def whole(job: ExportJob) -> list[OutputFile]      the release, or with `--additions` its additions
    def changes(job: ExportJob) -> list[OutputFile]    the patch that turns the audited source into the release

It never opens the user's path. `kgmill.release.export` hands each file a scratch path, and then moves all of the
files into place or none.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from kgmill.io.sql import Connection

ROWS_AT_ONCE = 50_000
EMPTY_UNLESS_STORED = """
    create view if not exists removed_properties as from properties limit 0;
    create view if not exists merged_entities as select *, id as kept from entities limit 0;
    create view if not exists value_edits as select *, value as new_value, entity as new_entity from attributes limit 0;
"""
"""The views of an `ExportJob` that a graph with no properties or no repairs has no file for."""
_ROLES_WITHOUT_EDGES = (
    "nodes",
    "entities",
    "relations",
    "attributes",
    "schema",
    "triples for classification",
    "no data",
)


@dataclass(frozen=True)
class ExportJob:
    """A release that is open for export.

    `connection` has a view for each table of a graph folder, which is empty if the release lacks the table, and these:

    - `triples`: the released triples, with `origin`, `sources`, `statements`, `score` and `reason`.
    - `chosen`: what a whole export holds. That is `triples`, or with `--additions` only `added`.
    - `added`: the released triples that no source has.
    - `removed`: the source's triples that the release withholds or has moved, with `sources`, `statements` and `why`.
    - `removed_properties`: the properties of those, which `properties` lacks.
    - `withheld`: every triple that was found wrong, whether a source had it or a model proposed it.
    - `merged_entities`: the duplicates, which `entities` lacks, each with the entity that was `kept`.
    - `value_edits`: the source's attributes that the release changes, with `new_entity` and `new_value` (or null).
    """

    connection: Connection
    format: str
    """The format's name, for a module that writes several."""
    manifest: dict[str, Any]
    """The release's manifest."""
    out: Path
    """The path that the user named. It is only for messages, and for a format that follows the name's ending."""
    additions: bool = False
    """Whether to leave out everything but the added triples and the names of their ends."""
    base: str | None = None
    """The IRI to put before ids that are not IRIs."""
    key: str | None = None
    """The property that identifies a node in the owner's store."""
    is_format_named: bool = False
    """Whether the user named the format, or left it to the source."""

    @property
    def source_files(self) -> list[dict[str, Any]]:
        """Return the manifest's record of each file that was read."""
        return source_files(self.manifest)

    def batches(self, query: str) -> Iterator[pa.RecordBatch]:
        """Yield a query's rows a batch at a time. No other query may run on the connection meanwhile."""
        yield from self.connection.sql(query).to_arrow_reader(ROWS_AT_ONCE)


@dataclass(frozen=True)
class OutputFile:
    """One file of an export."""

    write: Callable[[Path], int]
    """Write the file at this scratch path, and return the number of triples in it, or for a patch of changes."""
    name: str = ""
    """The file's name, if the export is a folder."""
    suffix: str = ""
    """The ending that suits the file, if its format has several kinds of file."""


@dataclass(frozen=True)
class Lines:
    """A query that gives one column, with a line of text in each row."""

    query: str
    are_triples: bool = True
    """Whether these lines count as triples, or for a patch as changes, in what the command reports."""


def text_file(job: ExportJob, *parts: str | Lines, name: str = "") -> OutputFile:
    """Return a UTF-8 file that holds these parts in order. A string is one line."""

    def write(path: Path) -> int:
        count = 0
        with path.open("w", encoding="utf-8", newline="") as stream:
            for part in parts:
                if isinstance(part, str):
                    stream.write(f"{part}\n")
                    continue
                for batch in job.batches(part.query):
                    stream.write("\n".join([*batch[0].to_pylist(), ""]))
                    count += len(batch) if part.are_triples else 0
        return count

    return OutputFile(write, name)


def source_files(manifest: dict[str, Any]) -> list[dict[str, Any]]:
    """Return a release manifest's record of each file that was read. `source` is the name of the file's source."""
    sources = manifest.get("sources", [])
    return [{**file, "source": source["name"]} for source in sources for file in source.get("files", [])]


def edge_files(manifest: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the records of the files that may hold statements. The others only describe entities or relations."""
    return [file for file in source_files(manifest) if file.get("reading", {}).get("role") not in _ROLES_WITHOUT_EDGES]
