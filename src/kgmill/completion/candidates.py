"""The candidates: what the folds' searches found that the graph lacks, best first, with the evidence."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy.special import expit

from kgmill.completion import files
from kgmill.completion.discovery import FindScorer, score_finds
from kgmill.completion.folds import Folds, run_folds
from kgmill.completion.hiding import Hiding
from kgmill.completion.reranking import Reranking, Trials, rerank
from kgmill.completion.selection import Finds, Scope, select_candidates, shortlist_length
from kgmill.completion.settings import CompleteSettings
from kgmill.completion.suspects import write_out_of_fold
from kgmill.completion.weighing import Evidence
from kgmill.fusion.ensemble import Ensemble
from kgmill.fusion.extractor import FeatureExtractor
from kgmill.fusion.folders import Folders
from kgmill.fusion.trees import logit
from kgmill.graph.adjacency import Mask, positions_within, to_triples, triple_hashes
from kgmill.graph.indexed import IndexedGraph
from kgmill.graph.vocabulary import Vocabulary
from kgmill.io.files import write_parquet
from kgmill.logic.reasoner import Reasoner
from kgmill.logic.settings import LogicSettings
from kgmill.models.rules.reasons import Reason
from kgmill.runtime.progress import say
from kgmill.runtime.workers import LOCAL, Workers
from kgmill.settings import Section

LEAST_SCORE = 0.005


def discover(
    folders: Folders,
    settings: CompleteSettings,
    sections: Sequence[Section],
    checkpoints: Path,
    workers: Workers = LOCAL,
    logic: LogicSettings | None = None,
) -> None:
    """Find the facts that the graph is missing, and write them to `folders.discovery`.

    `sections` are the settings that the members read. `checkpoints` keeps the finished folds.
    """
    ensemble = Ensemble.load(folders, sections, workers)
    vocabulary = ensemble.vocabulary
    scope = Scope.of(settings, vocabulary)
    triples, train, valid = map(vocabulary.read, (folders.triples, folders.part("train"), folders.part("valid")))
    reasoner = Reasoner.of(folders.graph, logic or LogicSettings(), vocabulary, triples)
    graph = IndexedGraph(triples, *vocabulary.sizes)
    hiding = Hiding.plan(graph, reasoner.statements(triples), ensemble.known(valid).contains(triples), settings)
    folds = run_folds(ensemble, hiding, reasoner, settings.effort, scope.entities, checkpoints)
    trials, scorer = _score_folds(ensemble, folds, Evidence(graph, hiding), ensemble.known(train).contains(triples))
    finds = _pool_folds(trials.finds, graph, hiding)
    candidates = select_candidates(finds, graph, scope, settings.limit, reasoner)
    reranking = rerank(ensemble, graph, candidates.take(np.arange(shortlist_length(candidates, settings))), trials)

    folder, ids = folders.discovery, vocabulary.relations["id"].to_pylist()
    write_parquet(
        folder / files.CANDIDATES, candidate_table(ensemble, ensemble.extractor(triples), candidates, reranking)
    )
    write_parquet(folder / files.FINDS, vocabulary.decode(finds.triples).append_column("score", pa.array(finds.scores)))
    write_out_of_fold(folder, folds.features, folds.out_of_fold())
    ensemble.save(folder)
    scorer.save(folder)
    notes = [] if scorer.coarse else ["The graph is too small to learn discovery from: the scores are rough guesses."]
    manifest = {
        "members": list(ensemble.members),
        "folds": len(folds.files),
        "hidden_triples_found": float(trials.is_true.sum() / len(triples)),
        "blends": [asdict(blend) for blend in reranking.blends],
        "one_tail": [name for name in ids if reasoner.traits[name].one_tail],
        "one_head": [name for name in ids if reasoner.traits[name].one_head],
        "notes": notes,
    }
    files.MANIFEST_FORMAT.write(folder / files.MANIFEST, manifest)
    for note in notes:
        say(note)


def candidate_table(
    ensemble: Ensemble, extractor: FeatureExtractor, candidates: Finds, reranking: Reranking
) -> pa.Table:
    """Return the candidates in their final order, with the scores, reasons and features that they have in the graph."""
    vocabulary = ensemble.vocabulary
    found, reasons = extractor.explain(extractor.graph.to_narrow_rows(candidates.triples))
    member_scores = ensemble.scores(found) | {name: expit(logits) for name, logits in reranking.logits.items()}
    scores = reranking.scores(candidates.scores)
    table = vocabulary.decode(candidates.triples).append_column("score", pa.array(scores))
    for member, own in member_scores.items():
        padded = np.pad(own, (0, len(scores) - len(own)), constant_values=np.nan)
        table = table.append_column(f"score_{member}", pa.array(padded, pa.float32(), from_pandas=True))
    table = table.append_column("reason", pa.array(reasons, pa.string()))
    table = table.append_column("support", _support(reasons, vocabulary))
    table = table.append_column(files.FEATURE_PREFIX + "trees", pa.array(logit(candidates.scores)))
    for name in found.columns:
        table = table.append_column(files.FEATURE_PREFIX + name, pa.array(found[name], from_pandas=True))
    return table.take(np.argsort(-scores, kind="stable"))


def _support(reasons: Sequence[str | None], vocabulary: Vocabulary) -> pa.Array:
    """Return, for each reason, the list of the graph's triples that it rests on, or null if it names none."""
    edges = [reason.support if isinstance(reason, Reason) else [] for reason in reasons]
    rows = np.array([edge for own in edges for edge in own], np.int64).reshape(-1, 3)
    triples = vocabulary.decode(to_triples(rows, vocabulary.n_relations))
    structs = pa.StructArray.from_arrays([column.combine_chunks() for column in triples.columns], triples.column_names)
    offsets = np.cumsum([0, *map(len, edges)], dtype=np.int32)
    return pa.ListArray.from_arrays(offsets, structs, mask=pa.array(np.diff(offsets) == 0))


def _score_folds(ensemble: Ensemble, folds: Folds, evidence: Evidence, is_trained: Mask) -> tuple[Trials, FindScorer]:
    """Return every fold's finds with their scores, and the trees that gave those.

    The rerankers learnt from the triples that `is_trained` marks, so those cannot show how much they know.
    """
    rows, hidden, weights = [], [], []
    for number, (found, is_hidden) in enumerate(folds.searches()):
        rows.append(found.rows.copy())
        hidden.append(is_hidden.copy())
        weights.append(evidence.weights(number, found.rows, is_hidden))
    scores, scorer = score_finds(ensemble, folds.searches, weights, len(is_trained))
    all_rows, is_true = np.concatenate(rows), np.concatenate(hidden)
    finds = Finds(to_triples(all_rows, ensemble.vocabulary.n_relations), np.concatenate(scores))
    return Trials(finds, is_true, np.concatenate(weights) * evidence.is_fair(all_rows, is_true, is_trained)), scorer


def _pool_folds(by_fold: Finds, graph: IndexedGraph, hiding: Hiding) -> Finds:
    """Return each distinct find that scores at least LEAST_SCORE, with its mean score over the folds.

    A fold that missed it gives 0, unless the fold lacked its answer. The worst fold is left out, since it is often the
    one that hid the evidence, and so is the best, which may have hidden a true rival. A triple of the graph has the
    score from the one fold that hid it.
    """
    _, first, which = np.unique(triple_hashes(by_fold.triples), return_index=True, return_inverse=True)
    distinct = by_fold.take(first)
    n_absences = np.sum([hiding.absent(fold) for fold in range(hiding.n_folds)], axis=0)
    n_folds = hiding.n_folds - n_absences[graph.to_narrow_rows(distinct.triples)[:, 2]]
    n_trimmed = (n_folds > 2).astype(np.int64)
    order = np.lexsort((-by_fold.scores, which))
    ranks = positions_within(which[order])
    counted = order[(ranks >= n_trimmed[which[order]]) & (ranks < (n_folds - n_trimmed)[which[order]])]
    means = np.bincount(which[counted], by_fold.scores[counted], len(first)) / (n_folds - 2 * n_trimmed)
    scores = np.where(graph.known.contains(distinct.triples), distinct.scores, means).astype(np.float32)
    return Finds(distinct.triples, scores).take(scores >= LEAST_SCORE)
