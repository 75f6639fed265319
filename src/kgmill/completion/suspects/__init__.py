"""Which of a graph's own triples and literal values are likeliest to be wrong, judged without any label."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from kgmill.completion.files import OUT_OF_FOLD
from kgmill.fusion.features import Feature, FeatureMatrix
from kgmill.graph.adjacency import Ints, Mask, triple_hashes
from kgmill.graph.tables import read_table
from kgmill.graph.vocabulary import Triples
from kgmill.io.files import replacing
from kgmill.models.scoring import batches

if TYPE_CHECKING:
    from kgmill.completion.folds import FoldRows

ROW_COLUMNS = ("row.start", "row.relation", "row.answer")
IN_GRAPH = "row.in_graph"
EXAMPLES_FITTED = 300_000
"""The suspects' trees learn from so many triples and corruptions: those with the lowest hashes."""
ROWS_AT_ONCE = 2**17


def may_be_fitted(corruptions: Triples, n_triples: int) -> Mask:
    """Return the corruptions whose hashes are low enough. The others need no features, since nothing reads them."""
    return triple_hashes(corruptions) / 2**63 < EXAMPLES_FITTED / n_triples


def write_out_of_fold(discovery: Path, features: Iterable[Feature], folds: Iterable["FoldRows"]) -> None:
    """Write the folds' own triples and their corruptions into discovery's folder, with a column for each feature."""
    fields = [*((name, pa.int64()) for name in ROW_COLUMNS), (IN_GRAPH, pa.bool_())]
    schema = pa.schema([*fields, *((feature.name, pa.float32()) for feature in features)])
    with replacing(discovery / OUT_OF_FOLD) as scratch, pq.ParquetWriter(scratch, schema, compression="zstd") as file:
        for found, in_graph in folds:
            for batch in batches(len(found), ROWS_AT_ONCE):
                columns = [*found.rows[batch].T, in_graph[batch], *found.values[batch].T]
                file.write_table(pa.table(list(map(np.ascontiguousarray, columns)), schema=schema))


def read_out_of_fold(discovery: Path, features: Iterable[Feature], choose: Callable[[Ints, Mask], Mask]) -> "FoldRows":
    """Read some of those rows, with those of the features that they have.

    `choose` gets all the rows and which of them are in the graph, and returns the ones to read.
    """
    table = read_table(discovery / OUT_OF_FOLD, [*ROW_COLUMNS, IN_GRAPH])
    rows, in_graph = np.column_stack([table[name].to_numpy() for name in ROW_COLUMNS]), table[IN_GRAPH].to_numpy()
    chosen, n_read = choose(rows, in_graph), 0
    with pq.ParquetFile(discovery / OUT_OF_FOLD) as file:
        stored = tuple(feature for feature in features if feature.name in file.schema_arrow.names)
        values, left = np.empty((np.count_nonzero(chosen), len(stored)), np.float32), chosen
        for batch in file.iter_batches(ROWS_AT_ONCE, columns=[feature.name for feature in stored]):
            own, left = np.split(left, [len(batch)])
            block = np.asarray(batch.filter(own).to_tensor())
            values[n_read : n_read + len(block)] = block
            n_read += len(block)
    return FeatureMatrix(stored, rows[chosen], values), in_graph[chosen]
