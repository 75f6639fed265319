"""The triples that a proposal's reason rests on, which a table lists in its column `support`."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kgmill.graph.tables import TRIPLE


def resting_on(proposals: pa.Table, triples: Collection[tuple[str, str, str]]) -> NDArray[np.bool_]:
    """Return which rows have one of the triples in their `support`."""
    rests = np.zeros(len(proposals), np.bool_)
    if triples and "support" in proposals.column_names and proposals["support"].null_count < len(proposals):
        support = proposals["support"].combine_chunks()
        grounds = pa.Table.from_struct_array(pc.list_flatten(support))
        grounds = grounds.append_column("row", pc.list_parent_indices(support))
        listed = pa.table([pa.array(column, pa.string()) for column in zip(*triples, strict=True)], TRIPLE)
        rests[grounds.join(listed, list(TRIPLE), join_type="left semi")["row"].to_numpy()] = True
    return rests
