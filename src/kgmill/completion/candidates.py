"""The candidates: what the folds' searches found that the graph lacks, best first, with the evidence."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy.special import expit

from kgmill.completion import files
from kgmill.completion.discovery import score_finds
from kgmill.completion.folds import run_folds
from kgmill.completion.selection import Finds, Scope, select_candidates, shortlist_length
from kgmill.completion.settings import CompleteSettings
from kgmill.completion.suspects import out_of_fold_table
from kgmill.fusion.blend import NO_BLENDS, Blend, Shortlist, reordered
from kgmill.fusion.ensemble import Ensemble
from kgmill.fusion.folders import Folders
from kgmill.fusion.trees import ALL, HALVES, half_of, logit
from kgmill.graph.adjacency import Floats, positions_within, to_triples, triple_hashes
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
FINDS_RERANKED = 2000
"""So many finds, of which some are hidden triples, decide the rerankers' weights."""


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
    folds = run_folds(ensemble, triples, ensemble.known(valid).contains(triples), settings, scope.entities, checkpoints)
    probabilities, has_trees = score_finds(ensemble, folds.searches, len(triples))
    found_rows = np.concatenate([found.rows.copy() for found, _ in folds.searches()])
    by_fold = Finds(to_triples(found_rows, vocabulary.n_relations), np.concatenate(probabilities))

    extractor = ensemble.extractor(triples)
    graph = extractor.graph
    finds = _pool_folds(by_fold, graph, len(folds.files))
    candidates = select_candidates(finds, graph, scope, settings.limit, reasoner)
    # The rerankers learnt from the training triples, so those cannot show how much they know.
    untrained = by_fold.take(~ensemble.known(train).contains(by_fold.triples))
    blends, reranker_logits = _rerank(ensemble, graph, candidates, untrained, settings)

    found, reasons = extractor.explain(graph.to_narrow_rows(candidates.triples))
    member_scores = ensemble.scores(found) | {name: expit(logits) for name, logits in reranker_logits.items()}
    scores = _blended(candidates.scores, blends[ALL], reranker_logits)
    table = vocabulary.decode(candidates.triples).append_column("score", pa.array(scores))
    for member, own in member_scores.items():
        padded = np.pad(own, (0, len(scores) - len(own)), constant_values=np.nan)
        table = table.append_column(f"score_{member}", pa.array(padded, pa.float32(), from_pandas=True))
    table = table.append_column("reason", pa.array(reasons, pa.string()))
    table = table.append_column("support", _support(reasons, vocabulary))
    for name in found.columns:
        table = table.append_column(files.FEATURE_PREFIX + name, pa.array(found[name], from_pandas=True))

    folder, ids = folders.discovery, vocabulary.relations["id"].to_pylist()
    write_parquet(folder / files.CANDIDATES, table.take(np.argsort(-scores, kind="stable")))
    write_parquet(folder / files.FINDS, vocabulary.decode(finds.triples).append_column("score", pa.array(finds.scores)))
    write_parquet(folder / files.OUT_OF_FOLD, out_of_fold_table(folds.out_of_fold()))
    ensemble.save(folder)
    notes = [] if has_trees else ["The graph is too small to learn discovery from: the scores are rough guesses."]
    manifest = {
        "members": list(ensemble.members),
        "folds": len(folds.files),
        "hidden_triples_found": float(graph.known.contains(by_fold.triples).sum() / len(triples)),
        "blends": [asdict(blend) for blend in blends],
        "one_tail": [name for name in ids if reasoner.traits[name].one_tail],
        "one_head": [name for name in ids if reasoner.traits[name].one_head],
        "notes": notes,
    }
    files.MANIFEST_FORMAT.write(folder / files.MANIFEST, manifest)
    for note in notes:
        say(note)


def _support(reasons: Sequence[str | None], vocabulary: Vocabulary) -> pa.Array:
    """Return, for each reason, the list of the graph's triples that it rests on, or null if it names none."""
    edges = [reason.support if isinstance(reason, Reason) else [] for reason in reasons]
    rows = np.array([edge for own in edges for edge in own], np.int64).reshape(-1, 3)
    triples = vocabulary.decode(to_triples(rows, vocabulary.n_relations))
    structs = pa.StructArray.from_arrays([column.combine_chunks() for column in triples.columns], triples.column_names)
    offsets = np.cumsum([0, *map(len, edges)], dtype=np.int32)
    return pa.ListArray.from_arrays(offsets, structs, mask=pa.array(np.diff(offsets) == 0))


def _pool_folds(by_fold: Finds, graph: IndexedGraph, n_folds: int) -> Finds:
    """Return each distinct find that scores at least LEAST_SCORE, with its mean score over the folds.

    A fold that missed it gives 0. The worst fold is left out, since it is often the one that hid the evidence, and so
    is the best, which may have hidden a true rival. A triple of the graph has the score from the one fold that hid it.
    """
    _, first, which = np.unique(triple_hashes(by_fold.triples), return_index=True, return_inverse=True)
    n_trimmed = 1 if n_folds > 2 else 0
    order = np.lexsort((-by_fold.scores, which))
    ranks = positions_within(which[order])
    counted = order[(ranks >= n_trimmed) & (ranks < n_folds - n_trimmed)]
    means = np.bincount(which[counted], by_fold.scores[counted], len(first)) / (n_folds - 2 * n_trimmed)
    distinct = by_fold.take(first)
    scores = np.where(graph.known.contains(distinct.triples), distinct.scores, means).astype(np.float32)
    return Finds(distinct.triples, scores).take(scores >= LEAST_SCORE)


def _rerank(
    ensemble: Ensemble, graph: IndexedGraph, candidates: Finds, by_fold: Finds, settings: CompleteSettings
) -> tuple[Sequence[Blend], dict[str, Floats]]:
    """Return the rerankers' cross-fitted weights, and their log-odds for the shortlist of the candidates.

    The weights come from the folds' finds that score as highly as the shortlist, of which the hidden ones are true.
    """
    length = shortlist_length(candidates, settings)
    if not ensemble.rerankers or not length:
        return NO_BLENDS, {}
    comparable = np.flatnonzero(by_fold.scores >= candidates.scores[length - 1])
    sample = by_fold.take(np.random.default_rng(0).permutation(comparable)[:FINDS_RERANKED])
    # Most of the sample is in the shortlist too, and one call lets a reranker score each triple once.
    rows = graph.to_narrow_rows(np.concatenate([candidates.triples[:length], sample.triples]))
    logits = ensemble.rerank(ensemble.rerankers, rows)
    halves = []
    for half in HALVES:
        own = half_of(sample.triples) == half
        own_logits = {name: values[length:][own] for name, values in logits.items()}
        halves.append(Shortlist(logit(sample.scores[own]), own_logits, graph.known.contains(sample.triples[own])))
    return Blend.cross_fit(halves), {name: values[:length] for name, values in logits.items()}


def _blended(scores: Floats, blend: Blend, reranker_logits: dict[str, Floats]) -> Floats:
    """Return the scores, with those of the shortlist dealt out again in the blend's order."""
    if not blend.weights:
        return scores
    length = len(next(iter(reranker_logits.values())))
    merit = blend.logits(logit(scores[:length]), reranker_logits)
    return np.concatenate([reordered(scores[:length], np.zeros(length, np.int64), merit), scores[length:]])
