"""Telling which proposed facts the graph already has under a duplicate's id."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa

from kgmill.graph.tables import TRIPLE
from kgmill.io.sql import database

LIKELY, SURE = 0.5, 0.9
"""Until people judge a pair, it is one thing from the first score up if it has one name, and else from the second.

A name with other words may be that of a broader or a narrower thing, as Density is beside Mass Density.
"""

_KNOWN = """
    with both_ways as (select first as id, second as other from pairs union select second, first from pairs),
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
    rows = duplicates.to_pylist()
    likely = [(row["first"], row["second"]) for row in rows if row["score"] >= (LIKELY if row["one_name"] else SURE)]
    pairs = [pair for pair in likely if pair not in judged and pair[::-1] not in judged]
    pairs += [pair for pair, is_same in judged.items() if is_same]
    known = np.zeros(len(proposed), np.bool_)
    if pairs and len(proposed):
        with database(triples=graph / "triples") as db:
            db.register("pairs", pa.table(list(zip(*pairs, strict=True)), ["first", "second"]))
            db.register("proposed", proposed.select(TRIPLE).append_column("position", pa.arange(0, len(proposed))))
            known[db.sql(_KNOWN).fetchnumpy()["position"]] = True
    return proposed.filter(~known)
