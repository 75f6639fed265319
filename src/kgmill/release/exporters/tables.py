"""Tables of nodes and edges: plain ones, KGX, Neo4j's, Gremlin's, Gephi's, GraphRAG's and GraphML.

A release whose sources were in the format gets their own columns. Any other gets the format's usual ones.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import pyarrow as pa

from kgmill.errors import UsageError
from kgmill.extraction.property_graphs.layout import EDGES, NODES
from kgmill.release.exporters import documents
from kgmill.release.exporters.base import ExportJob, OutputFile
from kgmill.release.exporters.cells import Table, define_statements, edge_cells, node_cells, verbatim_cells
from kgmill.release.exporters.containers import write_cells
from kgmill.release.exporters.conversions import (
    CONVERSIONS,
    MARKS_DENIALS,
    OWN_MARKS,
    change_marks,
    converted_edges,
    converted_nodes,
)
from kgmill.release.exporters.layouts import TableLayout, own_layouts
from kgmill.release.exporters.routing import edge_tables, node_table
from kgmill.release.exporters.terms import check_distinct, warn_of_denials, warn_of_node_repairs
from kgmill.release.formats import FORMATS

_KGX_TSV: dict[str, Any] = {"container": "text", "separator": "\t", "quoted": False}
_CONTAINER_OF_SUFFIX: dict[str, dict[str, Any]] = {
    ".csv": {"container": "text", "separator": ",", "quoted": True},
    ".xlsx": {"container": "xlsx"},
    ".jsonl": {"container": "jsonl"},
    ".parquet": {"container": "parquet"},
    ".tsv": {"container": "text", "separator": "\t", "quoted": True},
}


def whole(job: ExportJob) -> list[OutputFile]:
    """List the nodes and the edges."""
    own = own_layouts(job.manifest, FORMATS[job.format].readers)
    if job.format == "kgx" and job.is_format_named:
        own = [each if each.container in ("json", "jsonl") else replace(each, **_KGX_TSV) for each in own]
    can_deny = bool(own) or job.format in MARKS_DENIALS
    define_statements(job, denials=can_deny)
    if not can_deny:
        warn_of_denials(job)
    edges = _edges(job, own, changes=False)
    tables = [*_nodes(job, own), *edges]
    if document := documents.writer(job.format, edges[0].layout):
        return [_document_file(job, tables, document)]
    return _files(job, tables, is_folder=FORMATS[job.format].is_folder)


def changes(job: ExportJob) -> list[OutputFile]:
    """List the statements to remove, each as the source had it, and then those to add."""
    define_statements(job, changes=True)
    warn_of_node_repairs(job)
    tables = _edges(job, own_layouts(job.manifest, FORMATS[job.format].readers), changes=True)
    for index, table in enumerate(tables):
        container = {"graphml": "text", "json": "jsonl"}.get(table.layout.container, table.layout.container)
        layout = documents.as_plain_table(table.layout) if table.layout.container == "graphml" else table.layout
        tables[index] = replace(table, layout=replace(layout, container=container, has_header=True))
    return _files(job, tables, is_folder=False, is_patch=True)


def _edges(job: ExportJob, own: list[TableLayout], *, changes: bool) -> list[Table]:
    """Return the tables of edges, with the columns that mark kgmill's changes."""
    conversion = CONVERSIONS.get(job.format)
    if own:
        tables = edge_tables(job, [layout for layout in own if layout.role == EDGES])
    elif conversion:
        tables = [Table(converted_edges(job, conversion))]
    else:
        raise UsageError(f"The format {job.format} is only for a release whose sources were read in that format.")
    marks = [*OWN_MARKS.get(job.format, ())] if own else []
    if changes or job.connection.sql("from added limit 1").fetchall():
        marks += change_marks(conversion, changes=changes)
    if not own and job.format == "kgx":
        check_distinct(job.connection, "curie")
    # A table with no header has no room for more columns.
    return [
        replace(table, layout=table.layout.with_columns(marks)) if changes or table.layout.has_header else table
        for table in tables
    ]


def _nodes(job: ExportJob, own: list[TableLayout]) -> list[Table]:
    """Return the sources' tables of nodes. Without any, return the format's usual one, unless it would say nothing."""
    if tables := [node_table(layout) for layout in own if layout.role == NODES]:
        return tables
    # A benchmark's lists of names have no layout of their own.
    has_names = any(file.get("reading", {}).get("role") in (NODES, "entities") for file in job.source_files)
    if job.format not in CONVERSIONS or (own and job.format != "kgx" and not has_names):
        return []
    layout = converted_nodes(job, CONVERSIONS[job.format])
    if own and job.format == "kgx":
        # The ids stay as the edges have them, and no node gets a category that the source did not give it.
        columns = (replace(column, fill="") for column in layout.columns)
        layout = replace(own[0], role=NODES, columns=tuple(columns), is_own=False)
    return [Table(layout)]


def _files(job: ExportJob, tables: list[Table], *, is_folder: bool, is_patch: bool = False) -> list[OutputFile]:
    """Return a file for each table. A lone table takes the kind of file that the user's name for it asks for."""
    if len(tables) == 1 and not is_folder:
        layout = tables[0].layout
        if job.out.suffix.lower() != layout.suffix:
            layout = replace(layout, **_CONTAINER_OF_SUFFIX.get(job.out.suffix.lower(), {}))
        return [_table_file(job, replace(tables[0], layout=layout), "", is_patch)]
    files: dict[str, OutputFile] = {}
    for table in tables:
        stem = table.layout.role if job.format == "kgx" else table.layout.stem
        names = (f"{stem}{f'-{number}' if number > 1 else ''}{table.layout.suffix}" for number in count(1))
        name = next(name for name in names if name not in files)
        files[name] = _table_file(job, table, name, is_patch)
    return list(files.values())


class _Rows:
    """A table's cells, which are read once, and the number of statements among them."""

    def __init__(self, job: ExportJob, table: Table, is_patch: bool = False) -> None:
        self._job, self._table, self._is_patch = job, table, is_patch
        self.statement_count = 0

    def __iter__(self) -> Iterator[pa.Table]:
        if self._table.layout.role == NODES:
            yield from node_cells(self._job, self._table)
            return
        for batch in edge_cells(self._job, self._table):
            self.statement_count += len(batch)
            yield batch
        if self._table.layout.is_own and not self._is_patch:
            yield from verbatim_cells(self._job, self._table.layout)


def _table_file(job: ExportJob, table: Table, name: str, is_patch: bool) -> OutputFile:
    def write(path: Path) -> int:
        rows = _Rows(job, table, is_patch)
        write_cells(path, table.layout, rows)
        return rows.statement_count

    return OutputFile(write, name, table.layout.suffix)


def _document_file(job: ExportJob, tables: list[Table], write_document: documents.Writer) -> OutputFile:
    def write(path: Path) -> int:
        parts = [(table.layout, _Rows(job, table)) for table in tables]
        write_document(job, path, parts)
        return sum(rows.statement_count for _, rows in parts)

    return OutputFile(write, suffix=tables[-1].layout.suffix)
