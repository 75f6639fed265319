"""The files that `doubt` writes. This module imports no model, so reading them is quick."""

from pathlib import Path

import pyarrow as pa

from kgmill.graph.tables import TRIPLE, read_table

TRIPLES = "triples.parquet"
"""Every triple of the graph, likeliest wrong first."""
LITERALS = "literals.parquet"
"""The literal values that look wrong. `relation` is the attribute, and `tail` is the value."""
SIGNAL = "signal."
"""How the names of the further columns begin, from which verdicts teach a better order."""

SUPPORT = pa.list_(pa.struct([(column, pa.string()) for column in TRIPLE]))
SCHEMA = pa.schema(
    [
        *((column, pa.string()) for column in TRIPLE),
        ("suspicion", pa.float32()),
        *((column, pa.string()) for column in ("reason", "kind", "repair")),
        ("literal", pa.bool_()),
        ("support", SUPPORT),
    ]
)


def read_doubts(folder: Path) -> pa.Table:
    """Return the triples and the literal values that `doubt` wrote to a folder, likeliest wrong first."""
    both = pa.concat_tables([read_table(folder / name) for name in (TRIPLES, LITERALS)], promote_options="default")
    return both.sort_by([("suspicion", "descending")])


def read_suspects(folder: Path) -> pa.Table:
    """Return the suspects as they stand before any verdict."""
    doubts = read_doubts(folder).select(SCHEMA.names)
    return doubts.append_column("chance", doubts["suspicion"]).append_column("verdict", pa.nulls(len(doubts), "string"))
