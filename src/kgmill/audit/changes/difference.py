"""What has changed since it was last checked, as the table `changes`.

Triples, attributes' values and entities' names are all facts here: a head, a relation and a tail. A fact that came is
paired with one that went if it links the same two things (it has *moved*) or has the same head and relation (it has
*replaced* the other). The rest were *added* or *removed*.
"""

from collections.abc import Collection, Mapping
from pathlib import Path

import pyarrow as pa

from kgmill.audit.change_outcome import CHANGE_COLUMNS
from kgmill.audit.changes.baseline import COMPARED, UNCHECKED
from kgmill.audit.sampling.ordering import texts
from kgmill.graph.tables import RENAMED, TRIPLE, read_table
from kgmill.io.files import replacing
from kgmill.io.sql import Connection, parquet
from kgmill.labels.store import NAME

_RESPELT = """
    create table respelt as
    with known as (
        select old, new, turned from renamed union all select old, new, false from merged anti join renamed using (old)
    )
    from known where old not in (select id from today_entities union all select id from today_relations);

    create or replace view passed_triples as
    select if(r.turned, coalesce(t.new, tail), coalesce(h.new, head)) as head, coalesce(r.new, relation) as relation,
        if(r.turned, coalesce(h.new, head), coalesce(t.new, tail)) as tail, sources
    from stored_triples left join respelt h on h.old = head left join respelt r on r.old = relation
    left join respelt t on t.old = tail;

    create or replace view passed_attributes as
    select coalesce(e.new, entity) as entity, coalesce(a.new, attribute) as attribute, value
    from stored_attributes left join respelt e on e.old = entity left join respelt a on a.old = attribute;
"""
"""An id that the first release of kgmill spelt differently is no change. Nor is a merge that people have confirmed."""

_DIFFERENCE = f"""
    create table new_names as
    select id, passed.label as before, today.label as after
    from passed_entities passed join today_entities today using (id)
    where passed.label is not null and passed.label is distinct from today.label;

    create view today_values as select entity as head, attribute as relation, value as tail from today_attributes;
    create view passed_values as select entity as head, attribute as relation, value as tail from passed_attributes;

    create table since_the_pass as
    select head, relation, tail, false as literal, true as came, sources
    from today_triples anti join passed_triples using (head, relation, tail)
    union all select head, relation, tail, false, false, min(sources)
    from passed_triples anti join today_triples using (head, relation, tail) group by head, relation, tail
    union all select distinct *, true, true, null from today_values anti join passed_values using (head, relation, tail)
    union all select distinct *, true, false, null
    from passed_values anti join today_values using (head, relation, tail)
    union all select id, '{NAME}', after, true, true, null from new_names where after is not null
    union all select id, '{NAME}', before, true, false, null from new_names;

    -- A fact that is in both tables has come and gone again, or gone and come back.
    create table difference as
    with net as (
        select *, true as recent from since_the_pass anti join unchecked using (head, relation, tail, literal)
        union all by name
        select *, false as recent from unchecked anti join since_the_pass using (head, relation, tail, literal)
        where relation != '{NAME}' or head in (select id from today_entities)
    )
    from net where relation not in (select id from ignored);
    drop table since_the_pass;
"""

_CHANGES = """
    create table moves as
    with linked as (select rowid as id, *, least(head, tail) as one, greatest(head, tail) as other from difference)
    select came.id, first(went.id order by went.relation, went.head) as before_id
    from linked came join linked went using (one, other, literal) where came.came and not went.came group by came.id;

    create table replacements as
    with unmoved as (
        select rowid as id, * from difference
        where rowid not in (select id from moves union all select before_id from moves)
    ),
    counts as (
        select head, relation, literal, count(*) filter (came) as gained, count(*) filter (not came) as lost
        from unmoved group by all having gained > 0 and lost > 0
    ),
    numbered as (
        select *, row_number() over (partition by head, relation, literal, came order by recent desc, tail) as place
        from unmoved join counts using (head, relation, literal)
    )
    -- One default value can take the place of many, and then weighs as much as they did.
    select came.id, went.id as before_id, greatest(came.lost / came.gained, 1) as weight
    from numbered came join numbered went using (head, relation, literal, place) where came.came and not went.came;

    create table changes as
    with pairs as (
        select *, 1 as weight, 'moved' as change from moves union all by name
        select *, 'replaced' as change from replacements
    ),
    described as (
        select pairs.*, {'head': head, 'relation': relation, 'tail': tail} as before
        from pairs join difference on difference.rowid = before_id
    )
    select head, relation, tail, coalesce(change, if(came, 'added', 'removed')) as change, before, literal, recent,
        sources, coalesce(weight, 1) as weight, coalesce(breaches, false) as breaches, null::varchar as slice
    from difference left join described on described.id = difference.rowid
    where difference.rowid not in (select before_id from pairs);
    drop table difference;
"""

_STILL_UNCHECKED = """
    with waiting as (from changes where slice is null and not (literal and change = 'added')),
    growth as (select relation, count(*) as gained from changes where change = 'added' and recent group by relation),
    -- Removals add up only while a relation shrinks. In one that gains as much as it loses, they are turnover.
    losses as (
        select waiting.* from waiting left join growth using (relation) where change = 'removed'
        qualify row_number() over (partition by relation order by recent, head, tail) > coalesce(gained, 0)
    )
    select head, relation, tail, literal, true as came, sources, breaches from waiting where change != 'removed'
    union all select distinct before.head, before.relation, before.tail, literal, false, null, false from waiting
    where before is not null
    union all select head, relation, tail, literal, false, sources, false from losses
    order by all
"""
_NOTHING_UNCHECKED = """
    create table unchecked (head text, relation text, tail text, literal bool, came bool, sources text[], breaches bool)
"""


def find_changes(
    db: Connection, graph: Path, baseline: Path, ignored: Collection[str] = (), merges: Mapping[str, str] | None = None
) -> None:
    """Create the table `changes`, and a view of each compared table, such as `today_triples` and `passed_triples`.

    `merges` gives each confirmed duplicate's kept entity, to which its facts may have moved.
    """
    for table in COMPARED:
        parquet(db, graph / table).create_view(f"today_{table}")
        parquet(db, baseline / table).create_view(f"passed_{table}")
    renamed, merges = read_table(graph / RENAMED), merges or {}
    if len(renamed) or merges:
        db.register("renamed", renamed)
        db.register("merged", pa.table({"old": texts(merges), "new": texts(merges.values())}))
        for table in ("triples", "attributes"):
            parquet(db, baseline / table).create_view(f"stored_{table}")
        db.execute(_RESPELT)
    if (baseline / UNCHECKED).exists():
        parquet(db, baseline / UNCHECKED).create_view("unchecked")
    else:
        db.execute(_NOTHING_UNCHECKED)
    db.register("ignored", pa.table({"id": pa.array(list(ignored), pa.string())}))
    db.execute(_DIFFERENCE)
    db.execute(_CHANGES)


def mark_breaches(db: Connection, breaches: pa.Table) -> None:
    """Mark the additions that break a constraint. `breaches` has a triple in each row."""
    db.register("broken", breaches.select(TRIPLE))
    db.execute("""
        update changes set breaches = true from (select distinct * from broken) found
        where (changes.head, changes.relation, changes.tail) = (found.head, found.relation, found.tail)
    """)


def write_changes(db: Connection, path: Path) -> None:
    """Write the table `changes` for people to read, with the slices first."""
    rows = db.sql(f"select {', '.join(CHANGE_COLUMNS)} from changes order by slice, relation, head, tail, literal")
    with replacing(path) as scratch:
        rows.write_parquet(str(scratch), compression="zstd")


def no_changes() -> pa.Table:
    """Return what `write_changes` would write if nothing had changed."""
    text = pa.string()
    types = {"before": pa.struct(dict.fromkeys(TRIPLE, text)), "sources": pa.list_(text)}
    types |= dict.fromkeys(["literal", "recent", "breaches"], pa.bool_())
    return pa.schema([(name, types.get(name, text)) for name in CHANGE_COLUMNS]).empty_table()


def write_unchecked(db: Connection, changes: Path, out: Path) -> None:
    """Write the facts that came or went in no slice, given the file of changes of a run that passed."""
    parquet(db, changes).create_view("changes")
    db.sql(_STILL_UNCHECKED).write_parquet(str(out), compression="zstd")
