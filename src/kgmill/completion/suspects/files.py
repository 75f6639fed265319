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
    """Return the literal values that `doubt` wrote to a folder, and then its triples, each likeliest wrong first."""
    return pa.concat_tables([read_table(folder / name) for name in (LITERALS, TRIPLES)], promote_options="default")
