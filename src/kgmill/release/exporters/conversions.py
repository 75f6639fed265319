"""The tables in which each format holds a graph that came in another format."""

from dataclasses import dataclass, replace
from typing import Any

from kgmill.extraction.property_graphs.layout import EDGES, NODES, Use
from kgmill.release.exporters.base import ExportJob
from kgmill.release.exporters.cells import literal, value_relations
from kgmill.release.exporters.layouts import Column, TableLayout, recorded_layouts
from kgmill.release.exporters.terms import REASON_AS_TEXT
from kgmill.runtime.progress import warn

MOST_COLUMNS = 250
"""Wikidata has thousands of attributes, and a table with a column for each would be of no use."""
_SHARED_TYPES = {"int": "int", "long": "long", "float": "float", "double": "double", "int64": "long"}
"""The declared types that a conversion keeps, with the names that Neo4j, Gremlin and GraphML all know."""

_EDGE_ID = "coalesce(source_id(statement), edge_id(head, relation, tail, statement))"
_KGX_CATEGORY = """array_to_string(
    if(list_bool_or(list_transform(types, lambda type: starts_with(type, 'biolink:'))), [], ['biolink:NamedThing'])
    || list_transform(coalesce(types, []), lambda type: curie(type)), '|')"""
_KGX_LEVEL = """case when origin in ('source', 'merged') then {source} when origin = 'implied' then 'logical_entailment'
    else 'prediction' end"""
_KGX_AGENT = """case origin when 'predicted' then 'computational_model' when 'implied' then 'automated_agent'
    when 'verified' then 'manual_validation_of_automated_agent' else {source} end"""


def _filled(name: str, fill: str, type: str = "") -> Column:
    return Column(name, Use.PROPERTY, name, type, fill=fill)


def _kgx_provenance(source: str) -> tuple[Column, Column]:
    """Return KGX's own columns for marking a prediction. `source` is SQL for what they say of other statements."""
    return (
        _filled("knowledge_level", _KGX_LEVEL.format(source=source)),
        _filled("agent_type", _KGX_AGENT.format(source=source)),
    )


@dataclass(frozen=True)
class Conversion:
    """A format's usual tables."""

    nodes: TableLayout
    edges: TableLayout
    has_typed_headers: bool = False

    def declared(self, column: Column) -> Column:
        """Return a property's or an attribute's column with the header that this format gives it."""
        if not self.has_typed_headers or not (column.type or ":" in column.header):
            return column
        return replace(column, header=f"{column.header}:{column.type or 'string'}")


def _tables(nodes: list[Column], edges: list[Column], has_typed_headers: bool = False, **options: Any) -> Conversion:
    layouts = (TableLayout(role, tuple(columns), role) for role, columns in ((NODES, nodes), (EDGES, edges)))
    node_layout, edge_layout = (replace(layout, **options) for layout in layouts)
    return Conversion(node_layout, edge_layout, has_typed_headers)


def _texts(label: str = "name", aliases: str = "aliases", separator: str = "|") -> list[Column]:
    return [
        Column(label, Use.LABEL),
        Column("description", Use.DESCRIPTION),
        Column(aliases, Use.ALIASES, list_separator=separator),
    ]


def _triple(head: str, relation: str, tail: str) -> list[Column]:
    return [Column(head, Use.HEAD), Column(relation, Use.RELATION), Column(tail, Use.TAIL)]


CONVERSIONS = {
    "table": _tables(
        [Column("id", Use.ID), *_texts("label"), Column("types", Use.TYPES)],
        _triple("head", "relation", "tail"),
    ),
    "kgx": _tables(
        [
            Column("id", Use.ID, fill="curie(id)"),
            Column("category", Use.TYPES, fill=_KGX_CATEGORY),
            *_texts(aliases="synonym"),
        ],
        [
            Column("id", Use.STATEMENT, fill=_EDGE_ID),
            Column("subject", Use.HEAD, fill="curie(head)"),
            Column("predicate", Use.RELATION, fill="curie(relation)"),
            Column("object", Use.TAIL, fill="curie(tail)"),
            _filled("original_predicate", "curie(relation)"),
            *_kgx_provenance("'not_provided'"),
        ],
        separator="\t",
        quoted=False,
    ),
    "neo4j": _tables(
        [
            Column("id:ID", Use.ID),
            Column(":LABEL", Use.TYPES, list_separator=";"),
            *_texts(aliases="aliases:string[]", separator=";"),
        ],
        _triple(":START_ID", ":TYPE", ":END_ID"),
        has_typed_headers=True,
    ),
    "gremlin": _tables(
        [
            Column("~id", Use.ID),
            Column("~label", Use.TYPES, list_separator=";"),
            *_texts(aliases="aliases:string[]", separator=";"),
        ],
        [Column("~id", Use.STATEMENT, fill=_EDGE_ID), *_triple("~from", "~label", "~to")],
        has_typed_headers=True,
    ),
    "gephi": _tables(
        [Column("Id", Use.ID), *_texts("Label"), Column("types", Use.TYPES)],
        [*_triple("Source", "Label", "Target"), _filled("Type", "'Directed'")],
    ),
    "graphml": _tables(
        [Column("@id", Use.ID), Column("labelV", Use.TYPES, list_separator="::"), *_texts()],
        [Column("@id", Use.STATEMENT, fill=_EDGE_ID), *_triple("@source", "labelE", "@target")],
        container="graphml",
    ),
}
OWN_MARKS = {"kgx": _kgx_provenance("null"), "kgtk": (_filled("origin", "origin"),)}
"""The columns that these formats always have, besides a source's own."""
MARKS_DENIALS = ("table", "kgx")
"""The formats whose readers heed a column that denies a statement."""


def converted_nodes(job: ExportJob, conversion: Conversion) -> TableLayout:
    """Return a format's table of nodes, with a column for each attribute."""
    names = "select name from node_values"
    if as_rows := value_relations(job):
        names += f" where name not in ({', '.join(map(literal, as_rows))})"
    return _with_values(job, conversion, conversion.nodes, Use.ATTRIBUTE, names)


def converted_edges(job: ExportJob, conversion: Conversion) -> TableLayout:
    """Return a format's table of edges, with a column for each property, and one for denials if there are any."""
    layout = conversion.edges
    names = "select name from statement_values"
    if job.connection.sql("from statements where is_denied limit 1").fetchall():
        layout = layout.with_columns([Column("negated", Use.DENIAL)])
        names += " where name != 'negated'"
    return _with_values(job, conversion, layout, Use.PROPERTY, names)


def change_marks(conversion: Conversion | None, *, changes: bool) -> list[Column]:
    """Return the columns that tell kgmill's changes from the source's statements."""
    columns = [
        *([_filled("kgmill_change", "if(is_removed, 'remove', 'add')")] if changes else []),
        _filled("kgmill_origin", "nullif(origin, 'source')"),
        _filled("kgmill_score", "score", "double"),
        _filled("kgmill_reason", f"if(is_removed, replace(why, 'wrong', 'wrong in an audit'), {REASON_AS_TEXT})"),
    ]
    return [conversion.declared(column) for column in columns] if conversion else columns


def _with_values(job: ExportJob, conversion: Conversion, layout: TableLayout, use: Use, names: str) -> TableLayout:
    """Add a column for each of the commonest names that a query lists."""
    counted = job.connection.sql(f"select name from ({names}) group by name order by count(*) desc, name").fetchall()
    if len(counted) > MOST_COLUMNS:
        warn(f"The {layout.role} have {len(counted):,} kinds of value. The {MOST_COLUMNS} commonest are written.")
    types = _declared_types(job, use)
    columns = list(layout.columns)
    taken = {column.header.partition(":")[0].lower() for column in columns}
    for (name,) in sorted(counted[:MOST_COLUMNS]):
        if any(column.use == use and column.name == name for column in columns):
            continue
        header = name
        while header.lower() in taken:
            header += "_"
        taken.add(header.lower())
        columns.append(conversion.declared(Column(header, use, name, types.get(name, ""))))
    return replace(layout, columns=tuple(columns))


def _declared_types(job: ExportJob, use: Use) -> dict[str, str]:
    """Return the type of each property or attribute on which the sources' tables agree."""
    found: dict[str, set[str]] = {}
    for layout in (layout for file in job.source_files for layout in recorded_layouts(file)):
        for column in layout.columns:
            if column.use == use:
                kind = "" if column.list_separator else _SHARED_TYPES.get(column.type.lower(), "")
                found.setdefault(column.name, set()).add(kind)
    return {name: kinds.pop() for name, kinds in found.items() if len(kinds) == 1}
