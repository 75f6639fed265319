"""Discovery on a graph that has moved a little since the folds ran. It searches only where the change reaches."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgmill.completion import files
from kgmill.completion.candidates import LEAST_SCORE, candidate_table
from kgmill.completion.discovery import FindScorer
from kgmill.completion.folds import FoldRows
from kgmill.completion.reranking import Reranking
from kgmill.completion.search import search
from kgmill.completion.selection import Finds, Scope, select_candidates, shortlist_length
from kgmill.completion.settings import CompleteSettings
from kgmill.completion.suspects import read_out_of_fold, write_out_of_fold
from kgmill.fusion.blend import NO_BLENDS, Blend
from kgmill.fusion.ensemble import Ensemble
from kgmill.fusion.extractor import FeatureExtractor
from kgmill.fusion.folders import Folders
from kgmill.graph.adjacency import Ints, Mask, to_triples
from kgmill.graph.difference import Difference
from kgmill.graph.indexed import IndexedGraph
from kgmill.graph.queries import KnownAnswers
from kgmill.graph.support import resting_on
from kgmill.graph.tables import TRIPLE, read_table
from kgmill.graph.vocabulary import Triples, Vocabulary
from kgmill.io.files import write_parquet
from kgmill.logic.reasoner import Reasoner
from kgmill.logic.settings import LogicSettings
from kgmill.runtime.progress import say

MOST_NEIGHBOURS = 10
"""A change reaches the neighbours of an entity that has at most so many triples. At a hub, one more says little."""


class Reach(NamedTuple):
    """Where a change makes a difference to discovery."""

    changed: Mask
    """The entities that are new, have other text, or gained or lost a triple."""
    searched: Mask
    """Those, their near neighbours, and the starts of the candidates that lost their support."""
    unsupported: KnownAnswers

    @classmethod
    def of(cls, difference: Difference, candidates: pa.Table, graph: IndexedGraph, vocabulary: Vocabulary) -> Self:
        """Follow a difference through today's graph. `candidates` are those of the earlier one."""
        changed = pc.is_in(vocabulary.entities["id"], difference.entities.combine_chunks()).to_numpy().copy()
        ends = np.concatenate(
            [vocabulary.encode(own)[:, ::2].ravel() for own in (difference.added, difference.removed)]
        )
        changed[ends[ends >= 0]] = True
        pairs, searched = graph.triples[:, ::2], changed.copy()
        spreads = changed & (np.bincount(pairs.ravel(), minlength=len(changed)) <= MOST_NEIGHBOURS)
        searched[pairs[spreads[pairs].any(axis=1)]] = True
        removed = list(zip(*difference.removed.to_pydict().values(), strict=True))
        unsupported = _present(vocabulary.encode(candidates.filter(resting_on(candidates, removed))))
        searched[graph.to_narrow_rows(unsupported)[:, 0]] = True
        return cls(changed, searched, KnownAnswers(unsupported, *vocabulary.sizes))


def update_discovery(
    trained: Folders, ensemble: Ensemble, difference: Difference, settings: CompleteSettings, logic: LogicSettings
) -> None:
    """Write discovery's folder for the ensemble's graph, from what the folds found in the graph of `trained`.

    Every candidate is chosen, checked and explained on today's graph. Only scores are carried over.
    """
    today, vocabulary = ensemble.context.folders, ensemble.vocabulary
    triples, scope = vocabulary.read(today.triples), Scope.of(settings, vocabulary)
    extractor = ensemble.extractor(triples)
    graph, reasoner = extractor.graph, Reasoner.of(today.graph, logic, vocabulary, triples)
    reach = Reach.of(
        difference, read_table(trained.discovery / files.CANDIDATES, [*TRIPLE, "support"]), graph, vocabulary
    )
    say(f"Searching again from {np.count_nonzero(reach.searched):,} of {vocabulary.n_entities:,} entities.")

    # The embedding knows by heart a triple that the source has taken back, and would only propose it again.
    removed = ensemble.known(reasoner.statements(_present(vocabulary.encode(difference.removed))))
    kept = _kept_finds(read_table(trained.discovery / files.FINDS), reach, graph, vocabulary)
    is_kept = ensemble.known(kept.triples).contains
    found = search(ensemble, extractor, settings.effort, scope.entities, lambda rows: ~is_kept(rows), reach.searched)
    new = Finds(to_triples(found.rows, graph.n_relations), FindScorer.load(trained.discovery).scores(ensemble, found))
    new = new.take(new.scores >= LEAST_SCORE)
    finds = Finds(np.concatenate([kept.triples, new.triples]), np.concatenate([kept.scores, new.scores]))
    finds = finds.take(~removed.contains(reasoner.statements(finds.triples)))
    candidates = select_candidates(finds, graph, scope, settings.limit, reasoner)

    manifest = files.MANIFEST_FORMAT.read(trained.discovery / files.MANIFEST)
    reranking, shortlist = Reranking(NO_BLENDS, {}), candidates.triples[: shortlist_length(candidates, settings)]
    if len(shortlist):
        logits = ensemble.rerank(ensemble.rerankers, graph.to_narrow_rows(shortlist))
        reranking = Reranking([Blend(**blend) for blend in manifest["blends"]], logits)
    write_parquet(today.discovery / files.CANDIDATES, candidate_table(ensemble, extractor, candidates, reranking))
    write_out_of_fold(today.discovery, extractor.features, _out_of_fold(trained, extractor, difference))
    ensemble.save(today.discovery)
    files.MANIFEST_FORMAT.write(today.discovery / files.MANIFEST, manifest)


def _kept_finds(table: pa.Table, reach: Reach, graph: IndexedGraph, vocabulary: Vocabulary) -> Finds:
    """Return the folds' finds whose scores still stand: their start is as it was, and so is their support."""
    finds = Finds(vocabulary.encode(table), table["score"].to_numpy())
    finds = finds.take(finds.triples.min(axis=1) >= 0)
    return finds.take(
        ~reach.changed[graph.to_narrow_rows(finds.triples)[:, 0]] & ~reach.unsupported.contains(finds.triples)
    )


def _out_of_fold(trained: Folders, extractor: FeatureExtractor, difference: Difference) -> list[FoldRows]:
    """Return the folds' descriptions of the triples that are left and of corruptions, and those of the new triples.

    No model was trained on a new triple, and the members leave a known triple out of its own evidence.
    """
    graph, vocabulary = extractor.graph, extractor.graph.vocabulary
    old_ids = Vocabulary.load(trained.graph).entities["id"]
    numbers: Ints = pc.index_in(old_ids, vocabulary.entities["id"].combine_chunks()).fill_null(-1).to_numpy()

    def renumbered(rows: Ints) -> Ints:
        return np.column_stack([numbers[rows[:, 0]], rows[:, 1], numbers[rows[:, 2]]])

    def stands(old_rows: Ints, in_graph: Mask) -> Mask:
        rows = renumbered(old_rows)
        return np.asarray((rows >= 0).all(axis=1) & (graph.known.contains(rows) == in_graph))

    old, in_graph = read_out_of_fold(trained.discovery, extractor.features, stands)
    added = extractor.describe(graph.to_narrow_rows(vocabulary.encode(difference.added)))
    return [(replace(old, rows=renumbered(old.rows)), in_graph), (added, np.ones(len(added), np.bool_))]


def _present(triples: Triples) -> Triples:
    """Return the triples whose entities the vocabulary has."""
    present: Triples = triples[(triples >= 0).all(axis=1)]
    return present
