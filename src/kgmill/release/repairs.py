"""Applying people's merges and corrected values to a release, for as long as the source lacks them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import pyarrow as pa

from kgmill.graph.tables import TRIPLE
from kgmill.io.sql import Connection, database
from kgmill.labels.repairs import judged_pairs, merges, replacements
from kgmill.labels.store import LabelStore, Triple

MERGED = "merged"
"""The origin of a source's triple that has moved from a duplicate to the entity that was kept."""

# `settled` is the graph with its additions and without its withheld triples. A triple that moves is not released if
# it becomes a link from the kept entity to itself, or is wrong, denied or already in the source under its new ids.
_VIEWS = f"""
    create macro is_duplicate(id) as id in (select duplicate from merges);
    create macro moves(head, tail) as is_duplicate(head) or is_duplicate(tail);
    create macro rekeyed(name) as table
    select t.* replace (coalesce(h.kept, head) as head, coalesce(k.kept, tail) as tail)
    from query_table(name) t left join merges h on h.duplicate = head left join merges k on k.duplicate = tail;

    create view moving as select *, head = tail as was_self_link from settled where moves(head, tail);
    create view forbidden as
    select head, relation, tail from withheld union all select head, relation, tail from denied;
    create table moved as
    with allowed as (
        from rekeyed('moving') anti join rekeyed('forbidden') using (head, relation, tail)
        anti join source using (head, relation, tail) where head != tail or was_self_link
    )
    select head, relation, tail, if(bool_or(origin = 'source'), '{MERGED}', max(origin)) as origin,
        nullif(list_sort(list_distinct(flatten(list(sources)))), []) as sources,
        nullif(list_sort(list_distinct(flatten(list(statements)))), []) as statements,
        if(bool_or(origin = 'source'), null, max(score)) as score,
        if(bool_or(origin = 'source'), 'It was moved from a duplicate.', max(reason)) as reason
    from allowed group by all;

    -- What is wrong or denied under a duplicate's id is not added under the kept one either.
    create table ruled_out as from rekeyed('forbidden') anti join source using (head, relation, tail);

    create view released as
    from settled anti join moved using (head, relation, tail) anti join ruled_out using (head, relation, tail)
    where not moves(head, tail)
    union all by name from moved;

    create view removed as
    from source semi join withheld using (head, relation, tail) union from source where moves(head, tail);

    -- Where both entities have a value for an attribute, the kept entity's stands.
    create table value_edits as
    with corrected as (
        select a.*, if(w.head is null, value, r.right_value) as new_value, coalesce(kept, entity) as new_entity
        from attributes a
        left join (select distinct head, relation, tail from withheld) w
            on (w.head, w.relation, w.tail) = (entity, attribute, value)
        left join right_values r on (r.head, r.relation, r.tail) = (entity, attribute, value)
        left join merges on duplicate = entity
        where w.head is not null or kept is not null
    ),
    standing as (
        select entity, attribute, value from attributes semi join corrected on new_entity = attributes.entity
        anti join withheld on (head, relation, tail) = (attributes.entity, attributes.attribute, attributes.value)
        union all select entity, attribute, new_value from corrected where entity = new_entity and new_value is not null
    ),
    outranked as (
        select entity, attribute, value from corrected c where entity != new_entity and (
            exists (from standing s where (s.entity, s.attribute) = (c.new_entity, c.attribute))
            or entity > (select min(entity) from corrected o
                where (o.new_entity, o.attribute) = (c.new_entity, c.attribute) and o.new_value is not null)
        )
    )
    from corrected anti join outranked using (entity, attribute, value)
    union all select * replace (null as new_value) from corrected semi join outranked using (entity, attribute, value);

    create view released_attributes as
    with unchanged as (from attributes anti join value_edits using (entity, attribute, value)),
    edited as (
        select distinct * exclude (new_entity, new_value) replace (new_entity as entity, new_value as value)
        from value_edits where new_value is not null
    )
    from unchanged union all from edited anti join unchanged using (entity, attribute, value);

    create view merged_entities as select entities.*, kept from entities join merges on duplicate = id;
    create view released_entities as
    with gained as (
        select kept as id, min(label) as other_label, min(description) as other_description,
            flatten(list(list_prepend(label, aliases) order by id)) as names,
            flatten(list(types order by id)) as classes
        from merged_entities group by kept
    )
    select entities.* replace (
        coalesce(label, other_label) as label,
        coalesce(description, other_description) as description,
        extended(aliases, list_filter(names, lambda name: name != coalesce(label, other_label))) as aliases,
        extended(types, classes) as types
    )
    from entities left join gained using (id) where not is_duplicate(id);

    create view moving_properties as
    from properties anti join withheld using (head, relation, tail) where moves(head, tail);
    create view released_properties as
    from properties anti join removed using (head, relation, tail) where not moves(head, tail)
    union all
    from rekeyed('moving_properties')
    semi join (select head, relation, tail from moved union select head, relation, tail from rekeyed('denied'))
    using (head, relation, tail);
"""
_EXTENDED = """
    create macro extended(own, more) as if(more is null, own, list_concat(own,
        list_sort(list_filter(list_distinct(more), lambda item: not list_contains(coalesce(own, []), item)))))
"""


@dataclass(frozen=True)
class Repairs:
    """The repairs that a release applies itself. A replaced triple reaches it as an addition and a withheld triple."""

    merges: dict[str, str] = field(default_factory=dict)
    """Each duplicate that the source still has, with the entity that takes its place."""
    right_values: dict[Triple, str] = field(default_factory=dict)
    """The right value for each wrong value of an attribute."""

    @classmethod
    def of(cls, labels: Path, graph: Path) -> Self:
        """Return the repairs that people's labels ask for in a graph folder."""
        store = LabelStore(labels)
        paired = {entity for pair in judged_pairs(store) for entity in pair}
        right_values = {wrong: right[2] for right, wrong in replacements(store).items()}
        if not paired and not right_values:
            return cls()
        with database(entities=graph / "entities", attributes=graph / "attributes") as db:
            db.register("paired", pa.table({"id": pa.array(paired, pa.string())}))
            db.register("right_values", _right_values_table(right_values))
            present = {entity for (entity,) in db.sql("select id from entities semi join paired using (id)").fetchall()}
            values = db.sql("""
                select (head, relation, tail), right_value from right_values
                semi join attributes on (head, relation, tail) = (entity, attribute, value) order by all""").fetchall()
        return cls(merges(store, present), dict(values))

    def define_views(self, connection: Connection) -> None:
        """Make `released`, `removed`, `value_edits`, `merged_entities` and the other released tables.

        The connection must have a graph folder's tables, with `source`, `settled` and `withheld`.
        """
        pairs = [pa.array(ids, pa.string()) for ids in (list(self.merges), list(self.merges.values()))]
        connection.from_arrow(pa.table(pairs, ["duplicate", "kept"])).create("merges")
        connection.from_arrow(_right_values_table(self.right_values)).create("right_values")
        connection.execute(_EXTENDED)
        connection.execute(_VIEWS)


def _right_values_table(right_values: dict[Triple, str]) -> pa.Table:
    rows = [(*triple, value) for triple, value in right_values.items()]
    names = [*TRIPLE, "right_value"]
    return pa.table([pa.array([row[part] for row in rows], pa.string()) for part in range(len(names))], names)
