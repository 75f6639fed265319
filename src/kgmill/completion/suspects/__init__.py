"""Which of a graph's own triples and literal values are likeliest to be wrong, judged without any label."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from kgmill.fusion.features import FeatureMatrix

if TYPE_CHECKING:
    from kgmill.completion.folds import FoldRows

ROW_COLUMNS = ("row.start", "row.relation", "row.answer")
IN_GRAPH = "row.in_graph"


def out_of_fold_table(folds: Iterable["FoldRows"]) -> pa.Table:
    """Return the folds' own triples and their corruptions as a table, with a column for each feature."""
    parts, in_graph = zip(*folds, strict=True)
    found = FeatureMatrix.concatenate(parts[0].features, parts)
    columns = [*found.rows.T, np.concatenate(in_graph), *found.values.T]
    return pa.table([np.ascontiguousarray(column) for column in columns], [*ROW_COLUMNS, IN_GRAPH, *found.columns])
