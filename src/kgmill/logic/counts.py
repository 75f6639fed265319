"""The counts from which traits are learnt, and joins along a rule's path."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kgmill.graph.adjacency import Ints
from kgmill.io.sql import Connection
from kgmill.logic.edges import Edges

SHAPES = """
with by_head as (select relation, head as entity, count(*) as tails from edges group by all),
by_tail as (select relation, tail as entity, count(*) as heads from edges group by all)
select relation, count(tails), count(heads), count(*) filter (tails > 1), count(*) filter (heads > 1),
    coalesce(sum(least(heads, tails)) filter (heads > 0 and tails > 0), 0)
from by_head full join by_tail using (relation, entity) group by relation
"""
OVERLAPS = """
with joined as (
    select premise.relation + $n_relations * (premise.head <> conclusion.head)::int as premise,
        conclusion.relation as conclusion, conclusion.head, conclusion.tail
    from edges as premise join edges as conclusion
    on least(premise.head, premise.tail) = least(conclusion.head, conclusion.tail)
    and greatest(premise.head, premise.tail) = greatest(conclusion.head, conclusion.tail)
)
select premise, conclusion, count(*), greatest(count(distinct head), count(distinct tail)) from joined
where premise <> conclusion group by all order by all
"""
PATHS = """
select min(a.place * $width + b.place) as places from first_rows as a join second_rows as b
on a.answer = b.start and a.start <> b.answer group by a.start, b.answer order by a.start, b.answer
"""
PATHS_ALWAYS_FOLLOWED, MOST_PATHS_PER_EDGE = 20_000_000, 30


class Shape(NamedTuple):
    """How one relation's triples are spread over the entities."""

    heads: int = 0
    tails: int = 0
    heads_with_several: int = 0
    tails_with_several: int = 0
    could_return: int = 0
    """The most triples that could have a mirror, or lie on a cycle, given each entity's number of heads and tails."""


class Overlap(NamedTuple):
    """How many of a relation's triples a directed relation also joins, and their distinct heads or, if more, tails."""

    triples: int = 0
    entities: int = 0


def count_pairs(db: Connection, edges: Edges) -> tuple[list[Shape], dict[tuple[int, int], Overlap]]:
    """Return each relation's shape, and the overlaps by directed premise and relation."""
    rows = np.concatenate([np.empty((0, 3), np.int32), *map(edges.rows, range(edges.n_relations))], dtype=np.int32)
    db.register("edges", pa.table(list(np.ascontiguousarray(rows.T)), names=["head", "relation", "tail"]))
    shapes = {relation: Shape(*counts) for relation, *counts in db.execute(SHAPES).fetchall()}
    found = db.execute(OVERLAPS, {"n_relations": edges.n_relations}).fetchall()
    overlaps = {(premise, conclusion): Overlap(*counts) for premise, conclusion, *counts in found}
    return [shapes.get(relation, Shape()) for relation in range(edges.n_relations)], overlaps


def join(db: Connection, edges: Edges, first: int, second: int) -> tuple[Ints, Ints] | None:
    """Return the two rows of one path for each pair of entities that two directed relations join, one after the other.

    Returns None if there are too many paths to follow.
    """
    before, after = edges.rows(first), edges.rows(second)
    if edges.degrees(before[:, 2], second).sum() > max(PATHS_ALWAYS_FOLLOWED, MOST_PATHS_PER_EDGE * len(before)):
        return None
    for name, rows in (("first_rows", before), ("second_rows", after)):
        columns = {"start": rows[:, 0].copy(), "answer": rows[:, 2].copy(), "place": np.arange(len(rows))}
        db.register(name, pa.table(columns))
    width = max(1, len(after))
    places = np.asarray(db.execute(PATHS, {"width": width}).fetchnumpy()["places"], np.int64)
    return before[places // width], after[places % width]
