"""The cells of a table of nodes or edges, streamed from a release.

A release stores one row for each value. DuckDB sorts those rows, spilling to disk, and they are put side by side as
they stream past, because DuckDB's own aggregates of text cannot spill.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import duckdb
import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgmill.extraction.property_graphs.layout import Use
from kgmill.extraction.property_graphs.other_rows import WHOLE_ROW
from kgmill.graph.tables import MADE_STATEMENT_PREFIX
from kgmill.release.exporters.base import ExportJob
from kgmill.release.exporters.layouts import NAMED_USES, Column, TableLayout, recorded
from kgmill.release.exporters.terms import define_curies

LIST_SEPARATOR = "|"
"""What joins several values in a cell, unless the column has a separator of its own."""

_STATEMENTS = f"""
    create view statements as
    select head, relation, tail, unnest(if(len(statements) > 0, statements, [''])) as statement,
           origin, score, reason, why, is_denied is true as is_denied, is_removed is true as is_removed
    from ({{parts}});

    create view statement_values as
    select head, relation, tail, coalesce(statement, '') as statement, name, value, is_removed from ({{properties}});

    create view chosen_entities as from entities where {{is_chosen}};
    create view node_values as select entity as id, attribute as name, value from attributes where {{is_chosen}};

    -- The entities' ids have their accents composed, unless they are IRIs.
    create view source_cells as
    select if(contains(subject, '://'), subject, nfc_normalize(subject)) as id, predicate, object as value
    from verbatim where graph is null and {{is_chosen}};

    create macro source_id(statement) as
    if(starts_with(statement, '{MADE_STATEMENT_PREFIX}'), null, nullif(statement, ''));
    create macro edge_id(head, relation, tail, statement) as
    'urn:uuid:' || md5(concat_ws(' ', curie(head), curie(relation), curie(tail), nullif(statement, '')))::uuid;
"""
_VALUE_STATEMENTS = """
    select entity as head, attribute as relation, value as tail, 'source' as origin,
           if(statement is null, [], [statement]) as statements
    from attributes left join (select distinct head, relation, tail, statement from properties)
    on entity = head and attribute = relation and value = tail
    where attribute in ({relations})
"""
# A statement's first row has the position -1, and each of its values has its column's position. A value whose
# statement is not written is dropped later, by `owner`: a join here would compete with the sort for memory.
_EDGE_ROWS = """
    with long as (
        select *, -1 as position from statements
        union all by name
        select head, relation, tail, statement, position, value, is_removed
        from statement_values join positions using (name)
    )
    select hash(concat_ws(chr(31), head, relation, tail, statement)) as owner, position, value, {cells}
    from long where {condition}
    order by is_removed desc, head, relation, tail, statement, position, value
"""
_NODE_ROWS = """
    with long as (
        select *, -1 as position from ({nodes})
        union all by name
        select id, position, value from node_values join positions using (name) where not is_verbatim
        union all by name
        select id, position, value from source_cells join positions on predicate = name where is_verbatim
    )
    select hash(id) as owner, position, value, {cells} from long order by id, position, value
"""
_OWNER, _POSITION, _VALUE, _FIRST_CELL = range(4)
"""Where those queries have each of their columns."""


@dataclass(frozen=True)
class Table:
    """A layout, and which of a release's statements or entities go into it."""

    layout: TableLayout
    condition: str = "true"
    """SQL over `statements`, or for a source's own table of nodes over `source_cells`."""


def literal(text: str) -> str:
    """Return text as an SQL constant."""
    return str(duckdb.ConstantExpression(text))


def define_statements(job: ExportJob, *, changes: bool = False, denials: bool = False) -> None:
    """Make the view `statements`, with a row for each statement to write, and the views and macros that go with it.

    With `denials`, it includes the denied and the disputed statements.
    """
    parts = ["from chosen"]
    if changes:
        parts = ["from added", "select *, 'source' as origin, true as is_removed from removed"]
    elif not job.additions:
        if denials:
            parts += ["select *, 'source' as origin from disputed"]
            parts += ["select *, 'source' as origin, true as is_denied from denied"]
        if relations := value_relations(job):
            parts += [_VALUE_STATEMENTS.format(relations=", ".join(map(literal, relations)))]
    flags = "(select '' as why, false as is_denied, false as is_removed limit 0)"
    ends = "id in (select head from added union all select tail from added)"
    properties = "select *, false as is_removed from properties"
    if changes or job.additions:
        properties += " semi join added using (head, relation, tail)"  # Those of the triples that a merge has moved.
    if changes:
        properties += " union all select *, true from removed_properties"
    define_curies(job.connection)
    job.connection.execute(
        _STATEMENTS.format(
            parts=" union all by name ".join([*parts, flags]),
            properties=properties,
            is_chosen=ends if job.additions else "true",
        )
    )


def value_relations(job: ExportJob) -> list[str]:
    """Return the relations of a table of triples whose tails were read as attributes, if its export is such a table."""
    files = [file for file in job.source_files if file.get("format") == job.format]
    return [relation for file in files for relation in recorded(file).get("value_relations", [])]


def edge_cells(job: ExportJob, table: Table) -> Iterator[pa.Table]:
    """Yield the rows of a table of edges, with a column of strings for each of the layout's."""
    layout = table.layout
    # A source's flags are properties too, so that each comes back as it was written.
    uses = NAMED_USES if layout.is_own else (Use.PROPERTY,)
    names = [column.name if column.use in uses else None for column in layout.columns]
    job.connection.register("positions", _positions(names, [False] * len(names)))
    cells = _on_first_rows(column.fill or _edge_fill(column, layout) for column in layout.columns)
    query = _EDGE_ROWS.format(condition=table.condition, cells=cells)
    return _side_by_side(job.batches(query), layout)


def node_cells(job: ExportJob, table: Table) -> Iterator[pa.Table]:
    """Yield the rows of a table of nodes, with a column of strings for each of the layout's."""
    layout = table.layout
    names, fills = [], []
    for column in layout.columns:
        is_verbatim = layout.is_own and column.use not in (Use.ATTRIBUTE, Use.ID)
        names.append(column.header if is_verbatim else column.name if column.use == Use.ATTRIBUTE else None)
        fills.append("null" if is_verbatim else column.fill or _node_fill(column))
    job.connection.register("positions", _positions(names, [column.use != Use.ATTRIBUTE for column in layout.columns]))
    own = f"select distinct id from source_cells anti join merged_entities using (id) where {table.condition}"
    nodes = own if layout.is_own else "from chosen_entities"
    query = _NODE_ROWS.format(nodes=nodes, cells=_on_first_rows(fills))
    return _side_by_side(job.batches(query), layout)


def verbatim_cells(job: ExportJob, layout: TableLayout) -> Iterator[pa.Table]:
    """Yield the rows of a source's table of edges that became no triple, such as KGTK's labels and qualifiers."""
    ends = f"starts_with(subject, {literal(layout.prefixes[0])})"
    query = f"select object from verbatim where predicate = '{WHOLE_ROW}' and {ends}"
    if job.additions:
        query += " and subject in (select id from chosen_entities)"
    headers = [column.header for column in layout.columns]
    if layout.column(Use.STATEMENT):
        # A qualifier of a removed statement goes with it.
        query += " and subject not in (select unnest(statements) from removed)"
    for batch in job.batches(f"{query} order by subject, object"):
        rows = [msgspec.json.decode(text) for text in batch[0].to_pylist()]
        yield pa.table([pa.array([row.get(header, "") for row in rows], pa.string()) for header in headers], headers)


def _on_first_rows(fills: Iterable[str]) -> str:
    """Return SQL that computes these cells once for each statement or entity, and not for each of its values."""
    return ", ".join(f"if(position < 0, ({fill})::varchar, null)" for fill in fills)


def _positions(names: list[str | None], is_verbatim: list[bool]) -> pa.Table:
    columns = [pa.array(names, pa.string()), pa.array(range(len(names)), pa.int32()), pa.array(is_verbatim)]
    return pa.table(columns, ["name", "position", "is_verbatim"])


def _edge_fill(column: Column, layout: TableLayout) -> str:
    """Return SQL for the cell that a column's use gives a statement."""
    return {
        Use.HEAD: f"head[{len(column.prefix) + 1}:]",
        Use.TAIL: f"tail[{len(column.prefix) + 1}:]",
        Use.RELATION: f"nullif(relation, {literal(layout.relation or '')})",
        Use.STATEMENT: "if(origin in ('source', 'merged'), source_id(statement), edge_id(head, relation, tail, ''))",
        Use.DENIAL: "null" if layout.is_own else "if(is_denied, 'True', null)",
        Use.TRUTH: "if(origin in ('source', 'merged'), null, 'true')",
    }.get(column.use, "null")


def _node_fill(column: Column) -> str:
    """Return SQL for the cell that a column's use gives an entity."""
    if column.use in (Use.ALIASES, Use.TYPES):
        return f"array_to_string({column.use}, {literal(column.list_separator or LIST_SEPARATOR)})"
    return {Use.ID: f"id[{len(column.prefix) + 1}:]", Use.ATTRIBUTE: "null"}.get(column.use, column.use)


def _side_by_side(batches: Iterator[pa.RecordBatch], layout: TableLayout) -> Iterator[pa.Table]:
    """Turn sorted rows of one value each into the table's rows."""
    held: list[pa.Table] = []
    for batch in batches:
        rows = pa.Table.from_batches([batch.rename_columns([str(index) for index in range(batch.num_columns)])])
        rows = _without_strays(pa.concat_tables([*held, rows]))
        if len(rows):
            last_start = int(np.flatnonzero(rows[_POSITION].to_numpy() < 0)[-1])
            held = [rows[last_start:]]
            if last_start:
                yield _widened(rows[:last_start], layout)
    yield from (_widened(rows, layout) for rows in held)


def _without_strays(rows: pa.Table) -> pa.Table:
    """Drop the values that follow no first row of their own statement or entity."""
    owners = rows[_OWNER].to_numpy()
    first_rows = np.maximum.accumulate(np.where(rows[_POSITION].to_numpy() < 0, np.arange(len(rows)), -1))
    is_owned = (first_rows >= 0) & (owners == owners[first_rows])
    return rows if is_owned.all() else rows.filter(is_owned)


def _widened(rows: pa.Table, layout: TableLayout) -> pa.Table:
    """Return one row for each statement or entity of these long rows.

    A source has several values in one column only if it repeats an id, and then the id gets several rows again.
    """
    positions, values = rows[_POSITION].to_numpy(), rows[_VALUE].combine_chunks()
    is_first = positions < 0
    owners, firsts = np.cumsum(is_first) - 1, rows.filter(is_first)
    lists = []
    for position in range(len(layout.columns)):
        is_here = positions == position
        offsets = np.concatenate([[0], np.cumsum(np.bincount(owners[is_here], minlength=len(firsts)))])
        lists.append((offsets, values.filter(is_here)))

    repeats = np.ones(len(firsts), int)
    if layout.is_own:
        repeats = np.maximum(1, np.max([np.diff(offsets) for offsets, _ in lists], axis=0))
    owner = np.repeat(np.arange(len(firsts)), repeats)
    turn = np.arange(len(owner)) - np.repeat(np.cumsum(repeats) - repeats, repeats)
    cells = []
    for column, fill, (offsets, found) in zip(layout.columns, firsts.columns[_FIRST_CELL:], lists, strict=True):
        counts = np.diff(offsets)[owner]
        if layout.is_own:
            stated = found.take(pa.array(offsets[owner] + np.minimum(turn, counts - 1), mask=counts == 0))
        else:
            joined = pa.ListArray.from_arrays(offsets.astype(np.int32), found, mask=pa.array(counts == 0))
            stated = pc.binary_join(joined, column.list_separator or LIST_SEPARATOR)
        cells.append(pc.coalesce(stated, fill.take(owner)).fill_null(""))
    return pa.table(cells, [column.header for column in layout.columns]).combine_chunks()
