"""Which of a graph's own triples are likeliest to be wrong.

Each is scored with the features that it had while its fold was hidden, so none vouches for itself. Its reason is
worked out on the whole graph, so that it is true of the graph that the user has.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy.special import expit

from kgmill.completion import files
from kgmill.completion.suspects import IN_GRAPH, ROW_COLUMNS
from kgmill.completion.suspects.files import LITERALS, SCHEMA, TRIPLES
from kgmill.fusion.ensemble import Ensemble
from kgmill.fusion.extractor import FeatureExtractor
from kgmill.fusion.features import FeatureMatrix
from kgmill.fusion.folders import Folders
from kgmill.fusion.self_links import is_stray
from kgmill.fusion.settings import FuseSettings
from kgmill.fusion.trees import HALVES, Examples, Trees, half_of
from kgmill.graph.adjacency import Mask, to_triples, triple_hashes
from kgmill.graph.tables import read_table
from kgmill.graph.vocabulary import Triples
from kgmill.io.files import write_parquet
from kgmill.runtime.progress import say

EXAMPLES_FITTED = 300_000
ROUNDS = 100
LEAST_EXPLAINED = 0.5
"""A triple gets a reason from this suspicion up."""
NEUTRAL_SCORE, LEAST_ODDS = 0.1, 0.03
"""Without trees, a triple's odds are its heuristic score over the neutral score, plus the least odds."""


def doubt(folders: Folders, settings: FuseSettings, out: Path) -> None:
    """Write every triple of the graph, likeliest wrong first, with a suspicion from 0 to 1 and perhaps a reason.

    `discover` must have run. Trees learn to tell the graph's triples from corruptions.
    """
    table = read_table(folders.discovery / files.OUT_OF_FOLD)
    members = files.MANIFEST_FORMAT.read(folders.discovery / files.MANIFEST)["members"]
    ensemble = Ensemble.load(folders, [settings], saved=folders.discovery, names=members)
    rows = np.column_stack([table[name].to_numpy() for name in ROW_COLUMNS])
    values = np.column_stack([table[feature.name].to_numpy() for feature in ensemble.features])
    found, in_graph = FeatureMatrix(ensemble.features, rows, values), table[IN_GRAPH].to_numpy()
    triples = to_triples(rows, ensemble.vocabulary.n_relations)
    trees = _fit(found, triples, in_graph)

    found, triples = found.take(in_graph), triples[in_graph]
    if trees:
        logits = trees.logits_on_all_cores(found, half_of(triples))
    else:
        say("The graph is too small to learn errors from: the suspicions are rough guesses.")
        odds = ensemble.heuristic_score(found) / NEUTRAL_SCORE + LEAST_ODDS
        logits = np.where(is_stray(found), -np.inf, np.log(odds))
    suspicion = expit(-logits - ensemble.vouched(found))
    order = np.lexsort((*triples.T[::-1], -suspicion))
    triples, suspicion = triples[order], suspicion[order]

    n_explained = int(np.count_nonzero(suspicion >= LEAST_EXPLAINED)) if trees else 0
    reasons = _doubts(ensemble, triples, n_explained)
    table = ensemble.vocabulary.decode(triples).append_column("suspicion", pa.array(suspicion, pa.float32()))
    table = table.append_column("reason", pa.array(reasons, pa.string()))
    table = table.append_column("literal", pa.array(np.zeros(len(table), np.bool_)))
    write_parquet(out / TRIPLES, pa.concat_tables([SCHEMA.empty_table(), table], promote_options="default"))
    write_parquet(out / LITERALS, SCHEMA.empty_table())


def _fit(found: FeatureMatrix, triples: Triples, in_graph: Mask) -> Trees | None:
    is_fitted = np.zeros(len(triples), np.bool_)
    is_fitted[np.argsort(triple_hashes(triples), kind="stable")[:EXAMPLES_FITTED]] = True
    examples, halves = Examples(found, in_graph, np.ones(len(found), np.float32)), half_of(triples)
    return Trees.fit([examples.take(is_fitted & (halves == half)) for half in HALVES], monotone=True, rounds=ROUNDS)


def _doubts(ensemble: Ensemble, triples: Triples, count: int) -> list[str | None]:
    """Return the members' doubts about the first `count` of the graph's triples, and None for the rest."""
    graph = ensemble.visible_graph(triples)
    doubters = [member for member in ensemble.members.values() if member.can("doubt")]
    reasons = FeatureExtractor(graph, doubters, ensemble.features).doubt(graph.to_narrow_rows(triples[:count]))
    return reasons + [None] * (len(triples) - count)
