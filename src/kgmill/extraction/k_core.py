"""The k-cores of a graph: what is left when entities with fewer than k neighbours are dropped, again and again."""

from bisect import bisect_left
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kgmill.graph.queries import spans
from kgmill.io.sql import Connection, database

_LINKS = """
    with links as (
        select distinct least(a.node, b.node) as low, greatest(a.node, b.node) as high
        from {triples} join nodes a on a.id = head join nodes b on b.id = tail where head <> tail
    )
    select low as node, high as neighbour from links union all select high, low from links order by node
"""
_TRIPLES_IN_CORE = "select count(*) from triples where head in (from core) and tail in (from core)"


class Cores:
    """Peels a table of triples in memory, which touches each link once, where SQL would reread the graph each round.

    The connection must also have the table `entities`.
    """

    def __init__(self, db: Connection, triples: str) -> None:
        db.execute("create table nodes as select id, (row_number() over () - 1)::int as node from entities")
        links = db.execute(_LINKS.format(triples=triples)).fetchnumpy()
        self._db, self._neighbours = db, np.asarray(links["neighbour"])
        self.degrees = np.bincount(links["node"], minlength=len(db.table("nodes")))

    def make_table(self, k: int) -> None:
        """Put the ids of the k-core's entities into the table `core`."""
        degrees, starts = self.degrees.copy(), np.cumsum(self.degrees) - self.degrees
        alive = degrees >= k
        peeled = np.flatnonzero(~alive)
        while len(peeled):
            _, rows = spans(starts[peeled], self.degrees[peeled])
            touched, lost = np.unique(self._neighbours[rows], return_counts=True)
            degrees[touched] -= lost
            peeled = touched[alive[touched] & (degrees[touched] < k)]
            alive[peeled] = False
        self._db.register("alive", pa.table({"node": np.flatnonzero(alive)}))
        self._db.execute("create or replace table core as select id from nodes semi join alive using (node)")


class Core(NamedTuple):
    """The size of one k-core."""

    k: int
    triples: int
    entities: int


def largest_core(graph: Path, fits: Callable[[int, int], bool]) -> Core | None:
    """Return the largest core of a graph folder whose numbers of triples and entities fit, unless that is empty."""
    with database(None, triples=graph / "triples", entities=graph / "entities") as db:
        cores = Cores(db, "triples")

        @cache
        def core(k: int) -> Core:
            cores.make_table(k)
            return Core(k, db.sql(_TRIPLES_IN_CORE).fetchall()[0][0], len(db.table("core")))

        def is_enough(k: int) -> bool:
            return not core(k).triples or fits(*core(k)[1:])

        high = 2
        while not is_enough(high):
            high *= 2
        found = core(bisect_left(range(high + 1), True, lo=high // 2, key=is_enough))
    return found if found.triples else None
