"""Telling which proposed facts the graph already has under a duplicate's id."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa

from kgmill.graph.tables import TRIPLE
from kgmill.io.sql import database

LIKELY, SURE = 0.5, 0.9
"""Until people judge a pair, it counts as one thing from the first score up, and from the second in any case."""
HABIT = 3
"""A source that states so many facts for both of a pair may well keep the two apart on purpose."""

_KNOWN = f"""
    with paired as (select first as id from pairs union select second from pairs),
    facts as (
        select head as id, relation, tail as other, true as is_head from triples where head in (from paired)
        union all select tail, relation, head, false from triples where tail in (from paired)
    ),
    kept_apart as (
        select first, second from pairs join facts one on one.id = first
        semi join facts two on (two.id, two.relation, two.other, two.is_head)
            = (second, one.relation, one.other, one.is_head)
        where score < {SURE} group by all having count(*) >= {HABIT}
    ),
    same as (from pairs anti join kept_apart using (first, second)),
    both_ways as (select first as id, second as other from same union select second, first from same),
    touched as (from proposed where head in (select id from both_ways) or tail in (select id from both_ways)),
    spellings as (from both_ways union select head, head from touched union select tail, tail from touched),
    respelt as (
        select position, h.other as head, relation, t.other as tail
        from touched join spellings h on h.id = head join spellings t on t.id = tail
    )
    select distinct position from respelt semi join triples using (head, relation, tail)
"""


def new_under_every_id(
    proposed: pa.Table, graph: Path, duplicates: pa.Table, judged: Mapping[tuple[str, str], bool]
) -> pa.Table:
    """Return the proposed triples but those that the graph has with a likely or confirmed duplicate at an end."""
    likely = {(row["first"], row["second"]): row["score"] for row in duplicates.to_pylist() if row["score"] >= LIKELY}
    pairs = [(*pair, score) for pair, score in likely.items() if pair not in judged and pair[::-1] not in judged]
    pairs += [(*pair, 1.0) for pair, is_same in judged.items() if is_same]
    known = np.zeros(len(proposed), np.bool_)
    if pairs and len(proposed):
        with database(triples=graph / "triples") as db:
            db.register("pairs", pa.table(list(zip(*pairs, strict=True)), ["first", "second", "score"]))
            db.register("proposed", proposed.select(TRIPLE).append_column("position", pa.arange(0, len(proposed))))
            known[db.sql(_KNOWN).fetchnumpy()["position"]] = True
    return proposed.filter(~known)
