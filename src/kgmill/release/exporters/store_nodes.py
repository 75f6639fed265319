"""How the owner's property graph store identifies each node that a patch touches."""

from kgmill.errors import KgmillError
from kgmill.extraction.property_graphs.layout import NODES, Use
from kgmill.release.exporters.base import ExportJob, edge_files
from kgmill.release.exporters.cells import define_statements, literal
from kgmill.release.exporters.layouts import Column, TableLayout, recorded_layouts

DEFAULT_KEY = "id"
_READERS_OF_LABELS = {"neo4j", "apoc", "gremlin"}
"""In these formats, an entity's types are its labels in the store."""
_NO_PROPERTY = (":", "@", "~", "_id")
"""How the name of an id column begins if loading the file makes no property of it."""

# A label lets the store use its index, and tells apart nodes that have one id in different id spaces.
_LOCATED = """
    create view located as
    with known as (select id, types from entities union all select id, types from merged_entities),
    spaced as (select id, types, case {prefixes} else '' end as prefix from known)
    select id, case prefix {keys} end as key, id[length(prefix) + 1:] as value,
           case when {has_labels} and len(types) > 0 then types
                when prefix != '' then [prefix[:-2]] else [] end as labels
    from spaced
"""
_KEYED = """
    create view keyed as
    with cells as (
        select entity as id, value from attributes where attribute in ({names})
        union select entity, value from value_edits where attribute in ({names})
        union select id, value from source_cells where predicate in ({headers})
    )
    select id, key, cells.value, labels from located left join cells using (id)
"""
_UNIDENTIFIED = """
    select node.id from store_nodes as node left join keyed as other
    on other.id != node.id and other.value = node.value and list_has_all(other.labels, node.labels)
    where node.value is null or other.id is not null order by node.id limit 1
"""


def define_store_nodes(job: ExportJob) -> None:
    """Make the table `store_nodes`, with the `key`, `value` and `labels` of each `id` in `changes` and `other_nodes`.

    The value is the entity's id, unless the user's key is another column of the source's nodes.
    """
    layouts = [layout for file in job.source_files for layout in recorded_layouts(file)]
    nodes = [layout for layout in layouts if layout.role == NODES]
    prefixes = sorted({"", *(prefix for layout in layouts for prefix in layout.prefixes)}, key=len, reverse=True)
    readers = {file.get("format") for file in edge_files(job.manifest)}
    job.connection.execute(
        _LOCATED.format(
            prefixes=" ".join(f"when starts_with(id, {each}) then {each}" for each in map(literal, prefixes)),
            keys=" ".join(f"when {literal(each)} then {literal(job.key or _key(nodes, each))}" for each in prefixes),
            has_labels=bool(readers) and readers <= _READERS_OF_LABELS,
        )
    )
    columns = [column for layout in nodes for column in layout.columns if column.name == job.key]
    if by_column := any(column.use != Use.ID for column in columns):
        define_statements(job, changes=True)
        headers = ", ".join(literal(column.header) for column in columns)
        job.connection.execute(_KEYED.format(names=literal(columns[0].name), headers=headers))
    job.connection.execute(f"""
        create table store_nodes as from {"keyed" if by_column else "located"}
        where id in (select head from changes union select tail from changes union from other_nodes)""")
    for (node,) in job.connection.sql(_UNIDENTIFIED).fetchall() if by_column else ():
        raise KgmillError(f"--key {job.key} does not identify the node {node}: it has no value, or shares it.")


def _key(nodes: list[TableLayout], prefix: str) -> str:
    """Return the property that holds the ids of one id space. Refuse to guess if a wrong guess could match a node."""
    columns = [column for layout in nodes if layout.prefixes == (prefix,) for column in layout.columns]
    keys = {_stored_as(column) for column in columns if column.use == Use.ID} or {DEFAULT_KEY}
    if len(keys) > 1 or any(column.name in keys and column.use != Use.ID for column in columns):
        raise KgmillError(
            "The source's files do not show which property identifies a node in your store. Name it with --key."
        )
    return keys.pop()


def _stored_as(ids: Column) -> str:
    return DEFAULT_KEY if ids.name.startswith(_NO_PROPERTY) else ids.name
