"""Which of a graph's own triples and literal values are likeliest to be wrong, judged without any label."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from kgmill.completion.files import OUT_OF_FOLD
from kgmill.fusion.features import Feature, FeatureMatrix
from kgmill.graph.tables import read_table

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


def read_out_of_fold(discovery: Path, features: Iterable[Feature]) -> "FoldRows":
    """Read that table from discovery's folder, with those of the features that it has."""
    table = read_table(discovery / OUT_OF_FOLD)
    stored = tuple(feature for feature in features if feature.name in table.column_names)
    rows = np.column_stack([table[name].to_numpy() for name in ROW_COLUMNS])
    values = np.column_stack([table[feature.name].to_numpy() for feature in stored])
    return FeatureMatrix(stored, rows, values), table[IN_GRAPH].to_numpy()
