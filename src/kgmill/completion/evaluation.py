"""Measuring ranking, classification and discovery on held-out triples."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from kgmill.completion import files
from kgmill.completion.held_out import Sought
from kgmill.completion.selection import Finds, Scope, select_candidates, shortlist_length
from kgmill.completion.settings import CompleteSettings, EvaluateSettings
from kgmill.fusion.blend import Blend
from kgmill.fusion.ensemble import Ensemble
from kgmill.fusion.evaluation import Points, Split, evaluate_fusion, first_answers
from kgmill.fusion.folders import Folders
from kgmill.fusion.model import Fusion, read_labelled_sets
from kgmill.fusion.trees import ALL, HALVES, half_of, logit
from kgmill.graph.adjacency import Mask
from kgmill.graph.budgets import fewer_for_entities
from kgmill.graph.indexed import IndexedGraph
from kgmill.graph.tables import read_table
from kgmill.logic.reasoner import Reasoner
from kgmill.logic.settings import LogicSettings
from kgmill.runtime.workers import LOCAL, Workers

SCORES_IN_ALL, FEWEST_MEASURED = 10**9, 2000
"""Ranking a triple scores every entity. By default so many scores are computed, for at least so many triples."""
CURVE_POINTS = 200


class Report(NamedTuple):
    """Everything that `evaluate` measures."""

    metrics: dict[str, Any]
    by_relation: dict[str, Any]
    calibration: Points
    discovery: Points


def evaluate(
    folders: Folders,
    settings: EvaluateSettings,
    complete: CompleteSettings,
    workers: Workers = LOCAL,
    logic: LogicSettings | None = None,
) -> Report:
    """Measure the stored fusion and discovery on the test triples or, if there are none, on the validation triples."""
    fusion = Fusion.load(folders, workers)
    vocabulary, split, most = fusion.ensemble.vocabulary, _read_split(fusion), _sample_size(fusion, settings)
    if not len(split.held_out):
        return Report({"notes": ["Nothing was measured: no triple is held out."]}, {}, [], [])

    measured = evaluate_fusion(fusion, split, read_labelled_sets(folders, vocabulary), most)
    is_sought, sought = _rank_held_out(fusion.ensemble, split, complete, logic or LogicSettings())
    notes = [] if len(split.test) else ["There are no test triples, so these are validation figures."]
    if most < len(split.held_out):
        notes.append(f"A random {most:,} of the {len(split.held_out):,} held-out triples are measured.")
    for name, count in measured.metrics.get("sampled_members", {}).items():
        notes.append(f"{name} has no weight in ranking, and its figures are from a sample of {count:,} triples.")
    discovery = {**sought.counts, **found_at(is_sought)}
    return Report(
        {**measured.metrics, "discovery": discovery, "notes": notes + sought.notes() + fusion.notes},
        measured.by_relation,
        measured.calibration,
        _precision_curve(is_sought, sought.counts["sought"]),
    )


def top_answers(folders: Folders, settings: EvaluateSettings, workers: Workers = LOCAL) -> pa.Table:
    """Return the stored fusion's best unknown answer to each query of the triples that `evaluate` measures."""
    fusion = Fusion.load(folders, workers)
    return fusion.ensemble.vocabulary.decode(first_answers(fusion, _read_split(fusion), _sample_size(fusion, settings)))


def _read_split(fusion: Fusion) -> Split:
    vocabulary, folders = fusion.ensemble.vocabulary, fusion.ensemble.context.folders
    parts = {name: vocabulary.read(folders.part(name)) for name in ("train", "valid", "test")}
    return Split(graph=vocabulary.read(folders.triples), denied=vocabulary.read(folders.graph / "denied"), **parts)


def _sample_size(fusion: Fusion, settings: EvaluateSettings) -> int:
    """Return the most held-out triples to measure. They are fewer if each query's shortlist is reranked too."""
    n_entities = fusion.ensemble.vocabulary.n_entities
    affordable = 0 if fusion.ranker.blends[ALL].weights else SCORES_IN_ALL // n_entities
    return settings.triples or max(fewer_for_entities(FEWEST_MEASURED, n_entities), affordable)


def found_at(is_right: Mask, precisions: Sequence[int] = (95, 90, 80, 50)) -> dict[str, int]:
    """Return the right triples in the longest prefix of a ranking that has each precision, in per cent."""
    hits, lengths = np.cumsum(is_right), np.arange(1, len(is_right) + 1)
    return {f"found_at_{least}": int(hits[100 * hits >= least * lengths].max(initial=0)) for least in precisions}


def _rank_held_out(
    ensemble: Ensemble, split: Split, settings: CompleteSettings, logic: LogicSettings
) -> tuple[Mask, Sought]:
    """Rank discovery's own finds as if the graph lacked the held-out triples. Return the hits, and what is sought.

    A held-out triple has the score from the fold that hid it, by trees and a blend that never saw it. So the very
    models that made the candidates are measured, and nothing is trained again.
    """
    vocabulary, folder = ensemble.vocabulary, ensemble.context.folders.discovery
    table, held_out = read_table(folder / files.FINDS), ensemble.known(split.held_out)
    finds = Finds(vocabulary.encode(table), table["score"].to_numpy())
    graph = IndexedGraph(split.graph[~held_out.contains(split.graph)], vocabulary.n_entities, vocabulary.n_relations)
    scope = Scope.of(settings, vocabulary)
    reasoner = Reasoner.of(ensemble.context.folders.graph, logic, vocabulary, graph.triples)
    candidates = select_candidates(finds, graph, scope, settings.limit, reasoner)
    sought = Sought.among(split.held_out, reasoner, scope)
    is_sought = sought.contains(candidates.triples)

    blends = [Blend(**blend) for blend in files.MANIFEST_FORMAT.read(folder / files.MANIFEST)["blends"]]
    length = shortlist_length(candidates, settings)
    merit, halves = logit(candidates.scores[:length]), half_of(candidates.triples[:length])
    for half in HALVES:
        own = np.flatnonzero(halves == half)
        reranker_logits = ensemble.rerank(blends[half].weights, graph.to_narrow_rows(candidates.triples[own]))
        merit[own] = blends[half].logits(merit[own], reranker_logits)
    is_sought[:length] = is_sought[np.argsort(-merit, kind="stable")]
    return is_sought, sought


def _precision_curve(is_right: Mask, n_sought: int) -> Points:
    """Return the precision and recall of some prefixes of a ranking."""
    if not len(is_right):
        return []
    lengths = np.unique(np.geomspace(1, len(is_right), CURVE_POINTS).astype(int))
    hits = np.cumsum(is_right)[lengths - 1]
    return [
        {"proposed": length, "found": found, "precision": found / length, "recall": found / max(1, n_sought)}
        for length, found in zip(lengths.tolist(), hits.tolist(), strict=True)
    ]
