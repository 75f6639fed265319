"""The files that discovery writes. This module imports no model, so reading the candidates is quick."""

from collections.abc import Collection
from pathlib import Path

import pyarrow as pa

from kgmill.graph.tables import TRIPLE, read_table
from kgmill.io.records import RecordFormat

CANDIDATES = "candidates.parquet"
FEATURE_PREFIX = "feature_"
"""The candidates' columns that begin so hold their features on the whole graph, for learning from verdicts."""
FINDS = "finds.parquet"
"""Every triple that a search found and scored, including the graph's own while they were hidden."""
OUT_OF_FOLD = "out_of_fold.parquet"
"""The features that each triple had while it was hidden, and those of corruptions."""
TREES = "trees.json"
TREES_FORMAT = RecordFormat("the trees of discovery")
MANIFEST = "manifest.json"
MANIFEST_FORMAT = RecordFormat("the manifest of discovery")


def read_candidates(folder: Path, rejected: Collection[tuple[str, str, str]] = ()) -> pa.Table:
    """Return the candidates that discovery wrote to a folder, best first, without the `rejected` triples."""
    candidates = read_table(folder / CANDIDATES)
    if not rejected:
        return candidates
    unwanted = set(rejected)
    triples = zip(*(candidates[column].to_pylist() for column in TRIPLE), strict=True)
    return candidates.filter(pa.array([triple not in unwanted for triple in triples], pa.bool_()))
