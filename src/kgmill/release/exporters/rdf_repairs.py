"""A release's merges and corrected values as edits to the statements of its RDF sources.

A plain triple of a duplicate is removed and added like any other. Every other statement about a duplicate is renamed
where it stands, so that its blank nodes and its named graph keep what they say.
"""

from collections import defaultdict

from kgmill.io.sql import Connection
from kgmill.release.exporters.rdf_edits import Edit, Neighbourhood, removals
from kgmill.release.exporters.rdf_terms import Row
from kgmill.runtime.progress import warn

_SET_RENAMED_ASIDE = """
    create table renamed_in_place as
    from removed anti join withheld using (head, relation, tail)
    anti join uncovered('removed') using (head, relation, tail);
    create table plainly_removed as from removed anti join renamed_in_place using (head, relation, tail);
    create table plainly_added as from added anti join (
        select coalesce(h.kept, head) as head, relation, coalesce(t.kept, tail) as tail from renamed_in_place
        left join merged_entities h on h.id = head left join merged_entities t on t.id = tail
    ) using (head, relation, tail);
    create or replace view removed as from plainly_removed;
    create or replace view added as from plainly_added;
"""
_TOUCHED = """
    from source_rows
    where subject in (select id from merged_entities) or object in (select id from merged_entities)
        or (is_literal and (subject, predicate) in (select (entity, attribute) from value_edits))
    order by all
"""


def set_renamed_aside(connection: Connection) -> None:
    """Take the triples that are renamed in place out of the views `removed` and `added`."""
    if len(connection.table("merged_entities")):
        connection.execute(_SET_RENAMED_ASIDE)


def removals_and_repairs(connection: Connection, around: Neighbourhood) -> list[Edit]:
    """Return the edits that take the removed triples out, and then those that repair what is left."""
    edits = removals(connection, around)
    return edits + _repairs(connection, around, {row for edit in edits for row in edit.deleted})


def _repairs(connection: Connection, around: Neighbourhood, deleted: set[Row]) -> list[Edit]:
    """Return the edits that rename duplicates and correct values, in the statements that are not `deleted` anyway."""
    kept = dict(connection.sql("select id, kept from merged_entities").fetchall())
    new_values = dict(connection.sql("select (entity, attribute, value), new_value from value_edits").fetchall())
    rows = [row for row in map(Row._make, connection.sql(_TOUCHED).fetchall()) if row not in deleted]
    around.fetch(node for row in rows for node in row.blank_nodes)
    edits: defaultdict[object, Edit] = defaultdict(lambda: Edit([]))
    found = set()
    for row in rows:
        subject, end = (kept.get(node, node) for node in (row.subject, row.object))
        new: Row | None = row._replace(subject=subject, object=end)
        text, _, tag = row.object[1:].rpartition('"')
        if new and (stated := (row.subject, row.predicate, text if row.is_literal else row.object)) in new_values:
            found.add(stated)
            value = new_values[stated]
            new = None if value is None else new._replace(object=f'"{value}"{tag}' if row.is_literal else value)
        if new != row:
            edit = edits[min(around.structure(row.blank_nodes), default=row)]
            edit.deleted.add(row)
            if new and (new.subject != new.object or row.subject == row.object):
                edit.inserted.add(new)
    _warn_of_unreached(connection, [stated for stated in new_values if stated not in found and stated[0] not in kept])
    return list(edits.values())


def _warn_of_unreached(connection: Connection, values: list[tuple[str, str, str]]) -> None:
    """Name the corrected values that an RDF source holds inside a blank node, where several could be meant."""
    if values and len(connection.sql("from source_rows limit 1")):
        warn(
            f"Some wrong values lie inside blank nodes, and are left as they are ({len(values):,} in all, such as "
            f"{' | '.join(values[0])}). `kgmill export --changes --format tsv` lists them."
        )
