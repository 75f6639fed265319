"""Choosing, with no label, the slices of the changes that are worth a few labels.

A slice is due when it is large, both as a count and as a share of its part of the graph, and when that share stands
out from the other parts'. Changes that are spread evenly are left to one slice of the whole graph. The latest changes
are tried on their own first, so that older and sounder ones do not dilute a fault.
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from typing import get_args

import pyarrow as pa

from kgmill.audit.change_outcome import Kind, Scope, Slice
from kgmill.audit.settings import ChangeSettings
from kgmill.io.sql import Connection
from kgmill.labels.store import NAME

KINDS: tuple[Kind, ...] = get_args(Kind)
"""The most suspicious first."""
SENSITIVITY: dict[Kind, float] = {"replaced": 0.5, "moved": 0.5, "breaching": 0.5, "added": 1, "removed": 1}
"""What the settings' limits are multiplied by. Sources seldom overwrite facts or break their own rules."""
MOST_PATIENCE: dict[Kind, int] = {"replaced": 2, "moved": 8, "breaching": 2, "added": 4}
"""Each time that a slice is cleared, it may add up for twice as long, up to this many times its limit."""
SLOW_LOSS = 2.5
"""Removals add up to this many times their limit. Curators retire true facts too, and do it a few at a time."""
STANDING_OUT = 3
"""A part stands out if its share of changes is this many times that of the other parts."""
SHARE_OF_A_TYPE = 0.5
"""Types are many and overlap, so a type or a field is a slice only if this much of it has changed."""
LARGEST_PART = 0.5
"""A source or a type with a larger share of the graph says no more than the graph's own slice does."""

_MEMBERS = """
    create view kinds as
    select rowid as id, *, unnest(if(breaches and change = 'added', ['breaching', change], [change])) as kind
    from changes where slice is null and (breaches or not (literal and change = 'added'));

    create view graph_members as select id, kind, recent, weight, if(literal, 'values', 'triples') as part from kinds
    where not literal or kind != 'added';
    create view relation_members as select id, kind, recent, weight, coalesce(before.relation, relation) as part
    from kinds where not literal or kind != 'added';
    -- A source may be named for the day of its dump, so the sources of older removals say nothing.
    create view source_members as select id, kind, recent, weight, unnest(sources) as part
    from kinds where recent or kind != 'removed';

    create view typed as
    select id as head, types from today_entities where len(types) > 0
    union all select id, types from passed_entities
    where len(types) > 0 and id not in (select id from today_entities where len(types) > 0);
    create view type_members as select id, kind, recent, weight, unnest(types) as part
    from kinds join typed using (head) where not literal;
    create view field_members as
    select id, kind, recent, weight, unnest(types) || ' ' || coalesce(before.relation, relation) as part
    from kinds join typed on typed.head = coalesce(before.head, kinds.head) where kind != 'added';
"""
_SIZES = {
    "graph": """
        select 'triples', count(*) from passed_triples
        union all select 'values', (select count(*) from passed_attributes) + count(label) from passed_entities
    """,
    "relation": f"""
        with parts as (select relation from passed_triples union all select attribute from passed_attributes)
        select relation, count(*) from parts group by relation
        union all select '{NAME}', count(label) from passed_entities
    """,
    "type": """
        with degrees as (select head, count(*) as triples from passed_triples group by head)
        select part, sum(triples) from (select unnest(types) as part, triples from degrees join typed using (head))
        group by part
    """,
    "field": """
        with facts as (
            select head, relation from passed_triples union all select entity, attribute from passed_attributes
        ),
        alike as (select types, relation, count(*) as facts from facts join typed using (head) group by all)
        select part, sum(facts) from (select unnest(types) || ' ' || relation as part, facts from alike) group by part
    """,
    # A source's size is what it has of the last pass's triples, whatever it was called then.
    "source": """
        with counted as (
            select unnest(sources) as part, 1 as triples from today_triples
            union all select unnest(sources), -1 from changes where recent and change != 'removed'
        )
        select part, sum(triples) from counted group by part
    """,
    "former source": "select part, count(*) from (select unnest(sources) as part from passed_triples) group by part",
}


@dataclass(frozen=True)
class Past:
    """What earlier checks say about the slices."""

    times_cleared: Mapping[str, int]
    """How often each slice, by its name, passed or was accepted before the last pass."""
    lately_accepted: Collection[str]
    """The names of the slices that the owner accepted lately. A slow loss that is meant is asked about once."""
    unresolved: Collection[Slice]
    """The slices that were held or blocked and have not been repaired. They stay due, however small they become."""


def choose_slices(db: Connection, settings: ChangeSettings, past: Past) -> list[Slice]:
    """Return the slices that are due, the most suspicious first, and write each one's name into its rows of `changes`.

    No change is in two slices.
    """
    db.execute(_MEMBERS)

    @cache
    def sizes(scope: str) -> dict[str, int]:
        return dict(db.sql(_SIZES[scope]).fetchall())

    chosen: dict[str, Slice] = {}
    for recent in (True, False):
        for scope in get_args(Scope):
            due = {each.name: each for each in past.unresolved if (each.scope, each.recent) == (scope, recent)}
            for kind, counts in _counts(db, scope, recent).items():
                least = settings.min_changes * SENSITIVITY[kind]
                if max(counts.values()) < least:
                    continue
                of_parts = sizes("former source" if (scope, kind) == ("source", "removed") else scope)
                for part, count in counts.items():
                    if count < least or (scope in ("source", "field") and part not in of_parts):
                        continue
                    found = Slice(kind=kind, scope=scope, part=part, recent=recent, part_size=of_parts.get(part, 0))
                    is_most = scope in ("source", "type") and found.part_size > LARGEST_PART * sizes("graph")["triples"]
                    is_large = count >= _limit(found, settings, past) and not is_most
                    if is_large and (scope == "graph" or _stands_out(part, counts, of_parts, settings.min_changes)):
                        due.setdefault(found.name, found)
            # Older changes in a part whose latest ones are being checked wait for another day.
            chosen |= _assign(db, [each for name, each in sorted(due.items()) if name not in chosen])
    return sorted(chosen.values(), key=lambda each: (not each.recent, KINDS.index(each.kind)))


def _counts(db: Connection, scope: Scope, recent: bool) -> dict[Kind, dict[str, float]]:
    """Return how many changes of each kind each part has outside the slices, the largest part first."""
    rows = db.execute(
        f"select kind, part, round(sum(weight), 3) as count from {scope}_members where recent or not $recent "
        "group by kind, part order by count desc, part",
        {"recent": recent},
    )
    counts: dict[Kind, dict[str, float]] = defaultdict(dict)
    for kind, part, count in rows.fetchall():
        counts[kind][part] = count
    return counts


def _limit(found: Slice, settings: ChangeSettings, past: Past) -> float:
    """Return the number of changes at which a slice is large."""
    limit = max(settings.min_changes, settings.share * found.part_size) * SENSITIVITY[found.kind]
    if not found.recent and found.kind == "removed":
        limit *= math.inf if found.name in past.lately_accepted else SLOW_LOSS
    elif not found.recent:
        limit *= min(2 ** past.times_cleared.get(found.name, 0), MOST_PATIENCE[found.kind])
    return max(limit, SHARE_OF_A_TYPE * found.part_size) if found.scope in ("type", "field") else limit


def _stands_out(part: str, counts: Mapping[str, float], sizes: Mapping[str, int], least_size: int) -> bool:
    """Return whether a part has changed far more than the other parts have, taken together or at their median."""
    others = {name: size for name, size in sizes.items() if name != part and size >= least_size}
    if not others:
        return True
    together = sum(counts.get(name, 0) for name in others) / sum(others.values())
    median = statistics.median(counts.get(name, 0) / size for name, size in others.items())
    return counts[part] >= STANDING_OUT * min(together, median) * sizes.get(part, 0)


def _assign(db: Connection, slices: list[Slice]) -> dict[str, Slice]:
    """Give each free change to the first of these slices that it fits, and return the slices that got any.

    They have one scope, and all or none are recent.
    """
    if not slices:
        return {}
    ranked = sorted(slices, key=lambda each: KINDS.index(each.kind))
    rows = [{"kind": each.kind, "part": each.part, "name": each.name, "rank": rank} for rank, each in enumerate(ranked)]
    db.register("due", pa.Table.from_pylist(rows))
    db.execute(
        f"""
        update changes set slice = taken.name from (
            select id, arg_min(name, rank) as name from {slices[0].scope}_members join due using (kind, part)
            where recent or not $recent group by id
        ) taken where changes.rowid = taken.id
        """,
        {"recent": slices[0].recent},
    )
    filled = {name for (name,) in db.sql("select distinct slice from changes").fetchall()}
    return {each.name: each for each in ranked if each.name in filled}
