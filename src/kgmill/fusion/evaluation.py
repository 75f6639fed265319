"""Measuring how each member and the fusion rank and classify triples that none of them learnt from."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kgmill.fusion.classifier import corrupted
from kgmill.fusion.features import FeatureMatrix
from kgmill.fusion.halves import extractor_without
from kgmill.fusion.model import Fusion, LabelledSet
from kgmill.fusion.ranker import places_in_queries, queries_of, weighted
from kgmill.fusion.registry import FUSION
from kgmill.fusion.trees import ALL, HALVES, half_of
from kgmill.graph.adjacency import Floats, Ints, Mask, query_keys, to_triples
from kgmill.graph.queries import KnownAnswers, both_ways, sample
from kgmill.graph.vocabulary import Triples
from kgmill.models.evaluation import Ranks, classification_figures, summarise, unseen

Points = list[dict[str, float]]
CALIBRATION_BINS = 10
TRIPLES_RERANKED, TRIPLES_PER_RERANKED = (30, 200), 10
"""A reranker with no weight is measured on one in so many of the held-out triples, within these bounds."""
CLASSIFIED_PER_RANKED = 5
"""Classifying a triple costs a reranker one score and ranking it ten, so its sample for classification is larger."""
STANDARD, HARSH = range(2)
"""The two filters. PKGC's released ranker is harsh: it does not forgive a query's other held-out answers."""


@dataclass(frozen=True)
class Split:
    """All of a graph's triples, and its three parts."""

    graph: Triples
    train: Triples
    valid: Triples
    test: Triples
    denied: Triples
    """The triples that a source denies. They count in the ranks, but are never given as an answer."""

    @property
    def measured_part(self) -> str:
        """Return the name of the part that is measured."""
        return "test" if len(self.test) else "valid"

    @property
    def held_out(self) -> Triples:
        """Return the triples of that part."""
        return self.test if len(self.test) else self.valid


class Evaluation(NamedTuple):
    """The figures of ranking and classification."""

    metrics: dict[str, Any]
    by_relation: dict[str, Any]
    calibration: Points


Described = dict[int, Callable[[], FeatureMatrix]]
"""By half, the function that gives the features of its triples in both directions."""


class _Verdicts(NamedTuple):
    """Which triples of a labelled set each member calls true, and the fusion's probabilities."""

    labelled: LabelledSet
    called_true: dict[str, Floats]
    """These are 1 or 0, or NaN where the member was not asked."""
    probabilities: Floats


def evaluate_fusion(fusion: Fusion, split: Split, sets: dict[str, LabelledSet], most: int) -> Evaluation:
    """Measure on at most so many held-out triples, and on twice as many of each of the source's labelled sets."""
    ensemble, part = fusion.ensemble, split.measured_part
    halves, measured = _measured(split, most)
    evaluator = _Evaluator(fusion, split, halves)
    if part in sets:
        own = _within(halves, sets[part].triples)
        sets = {**sets, part: LabelledSet(sets[part].triples[own], sets[part].correct[own])}
    n_reranked = int(np.clip(len(measured) // TRIPLES_PER_RERANKED, *TRIPLES_RERANKED))

    if part in sets and sets[part].correct.any():
        tasks = {"classification": _sample_of(sets[part], 2 * most)}
    else:
        # Some sources list only the false triples, and leave it to their split to give the true ones.
        known = ensemble.known(split.graph)
        false = sample(sets[part].triples, most) if part in sets else corrupted(measured, known, seed=1)
        triples = np.concatenate([measured, false])
        tasks = {"classification": LabelledSet(triples, np.arange(len(triples)) < len(measured))}
    if part == "test" and "open_test" in sets:
        tasks["open_classification"] = _sample_of(sets["open_test"], 2 * most)
    described = {task: evaluator.describe_later(labelled.triples) for task, labelled in tasks.items()}
    ranks = evaluator.rank(measured, n_reranked)
    verdicts = {
        task: evaluator.classify(labelled, described[task], CLASSIFIED_PER_RANKED * n_reranked)
        for task, labelled in tasks.items()
    }

    metrics: dict[str, Any] = {
        "split": part,
        "triples": len(measured),
        "triples_with_unseen": int(unseen(measured, split.train).sum()),
        "used": fusion.ranker.used,
        "sampled_members": {name: n_reranked for name, own in ranks.items() if np.isnan(own).any()},
        "link_prediction": _rank_figures(ranks, STANDARD),
        "harsh_link_prediction": _rank_figures(ranks, HARSH),
        "false_triples": "the source's" if part in sets else "generated",
    }
    metrics |= {task: _classification_figures(own) for task, own in verdicts.items()}
    metrics["calibration"], curve = _calibration(verdicts["classification"])
    ids = ensemble.vocabulary.relations["id"].to_pylist()
    by_relation = {
        ids[relation]: _relation_figures(relation, measured, ranks, verdicts["classification"])
        for relation in np.unique(measured[:, 1]).tolist()
    }
    return Evaluation(metrics, by_relation, curve)


def first_answers(fusion: Fusion, split: Split, most: int) -> Triples:
    """Return the fusion's best unknown answer to each query of the triples that `evaluate_fusion` measures."""
    halves, measured = _measured(split, most)
    return _Evaluator(fusion, split, halves).first_answers(measured) if len(measured) else measured


def _measured(split: Split, most: int) -> tuple[Sequence[int], Triples]:
    """Return the halves and the triples to measure. Each half costs a pass over the graph, so one may have to do."""
    has_enough = np.count_nonzero(half_of(split.valid) == HALVES[0]) >= most
    halves = (ALL,) if len(split.test) else HALVES[:1] if has_enough else HALVES
    return halves, sample(split.held_out[_within(halves, split.held_out)], most)


def _has_known_ids(triples: Triples) -> Mask:
    return np.asarray((triples >= 0).all(axis=1))


def _within(halves: Sequence[int], triples: Triples) -> Mask:
    return np.isin(half_of(triples), halves) | (ALL in halves)


class _Evaluator:
    """Scores test triples with the whole fusion, or else each validation triple with the half that never saw it."""

    def __init__(self, fusion: Fusion, split: Split, halves: Sequence[int]) -> None:
        self._fusion, self._split = fusion, split
        self._extractors = {half: extractor_without(half, fusion.ensemble, split.train, split.valid) for half in halves}

    def rank(self, triples: Triples, n_reranked: int) -> dict[str, Ranks]:
        """Return each member's ranks, of shape (filter, direction, n).

        A reranker that the fusion does not use ranks only `n_reranked` of the triples, and has NaN for the others.
        """
        ensemble, ranker, graph = self._fusion.ensemble, self._fusion.ranker, self._split.graph
        n_entities, n_relations = ensemble.vocabulary.sizes
        filters = [ensemble.known(graph), self._not_held_out()]
        ranks: dict[str, Ranks] = {}
        for half, asked in self._halves(triples):
            every = ranker.answer(ensemble, self._extractors[half], queries_of(triples[asked], n_relations), (), half)
            for chosen, rerankers in self._groups(asked, len(triples), n_reranked, self._needed_to_rank()):
                own = asked[chosen]
                keys = query_keys(queries_of(triples[own], n_relations), n_entities)
                answers = every.take(np.isin(query_keys(every.rows, n_entities), keys))
                answers = ranker.rerank(ensemble, answers, rerankers)
                for name, found in ranker.ranks(ensemble, answers, triples[own], filters, half).items():
                    ranks.setdefault(name, np.full((len(filters), 2, len(triples)), np.nan))
                    ranks[name][:, :, own] = found.reshape(len(filters), 2, -1)
        return ranks

    def first_answers(self, triples: Triples) -> Triples:
        """Return the best answer to each of the triples' queries that is not denied, and is held out or unknown."""
        ensemble, ranker = self._fusion.ensemble, self._fusion.ranker
        n_relations, top_rows = ensemble.vocabulary.n_relations, []
        known, denied = self._not_held_out(), ensemble.known(self._split.denied)
        for half, asked in self._halves(triples):
            queries = queries_of(triples[asked], n_relations)
            answers = ranker.answer(ensemble, self._extractors[half], queries, self._needed_to_rank(), half)
            is_new = ~known.contains(answers.rows) & ~denied.contains(answers.rows)
            rows, scores = answers.rows[is_new], ranker.orders(answers, half)[ranker.used][is_new]
            top_rows.append(rows[places_in_queries(rows, scores) == 0])
        return np.unique(to_triples(np.concatenate(top_rows), n_relations), axis=0)

    def describe_later(self, triples: Triples) -> Described:
        """Ask for the features of the triples that have no unknown id. Ranking computes them on its way."""
        is_scorable, n_relations = _has_known_ids(triples), self._fusion.ensemble.vocabulary.n_relations
        return {
            half: self._extractors[half].describe_later(both_ways(triples[asked[is_scorable[asked]]], n_relations))
            for half, asked in self._halves(triples)
        }

    def classify(self, labelled: LabelledSet, described: Described, n_reranked: int) -> _Verdicts:
        """Return every member's verdicts. A triple with an unknown id is called false."""
        ensemble, classifier, triples = self._fusion.ensemble, self._fusion.classifier, labelled.triples
        called_true: dict[str, Floats] = {}
        probabilities = np.zeros(len(triples), np.float32)
        is_scorable, needed = _has_known_ids(triples), weighted(ensemble, classifier.blends)
        for half, asked in self._halves(triples):
            scorable, features = is_scorable[asked], described[half]()
            for chosen, rerankers in self._groups(asked, len(triples), n_reranked, needed):
                own, found = asked[chosen & scorable], features.take(np.tile(chosen[scorable], 2))
                scores = classifier.scores_of(ensemble, found, triples[own], rerankers, half)
                probabilities[own] = scores[FUSION]
                for name, values in scores.items():
                    called_true.setdefault(name, np.full(len(triples), np.nan, np.float32))[asked[chosen]] = 0
                    called_true[name][own] = values > classifier.threshold(name, half)
        return _Verdicts(labelled, called_true, probabilities)

    def _not_held_out(self) -> KnownAnswers:
        ensemble, graph = self._fusion.ensemble, self._split.graph
        return ensemble.known(graph[~ensemble.known(self._split.held_out).contains(graph)])

    def _needed_to_rank(self) -> list[str]:
        """Return the rerankers on which the fusion's order depends."""
        ensemble, ranker = self._fusion.ensemble, self._fusion.ranker
        return [name for name in ensemble.rerankers if name in (*weighted(ensemble, ranker.blends), ranker.used)]

    def _halves(self, triples: Triples) -> Iterator[tuple[int, Ints]]:
        """Yield each half with its triples' positions. Where one half is measured, it takes the corruptions too."""
        for half in self._extractors:
            own = np.flatnonzero((half_of(triples) == half) | (len(self._extractors) == 1))
            if len(own):
                yield half, own

    def _groups(
        self, positions: Ints, n_triples: int, n_reranked: int, needed: Collection[str]
    ) -> Iterator[tuple[Mask, list[str]]]:
        """Yield some of the positions, and their rerankers: all for a sample, and else the needed."""
        rerankers = self._fusion.ensemble.rerankers
        fewer = [name for name in rerankers if name in needed]
        is_sampled = np.isin(positions, sample(np.arange(n_triples), n_reranked)) | (fewer == rerankers)
        for chosen, names in ((is_sampled, rerankers), (~is_sampled, fewer)):
            if chosen.any():
                yield chosen, names


def _sample_of(labelled: LabelledSet, most: int) -> LabelledSet:
    drawn = sample(np.arange(len(labelled.correct)), most)
    return LabelledSet(labelled.triples[drawn], labelled.correct[drawn])


def _calibration(verdicts: _Verdicts) -> tuple[dict[str, float], Points]:
    """Return the fusion's Brier score and expected calibration error, and its reliability curve."""
    probabilities, correct = verdicts.probabilities, verdicts.labelled.correct
    bins = (probabilities * CALIBRATION_BINS).astype(int).clip(max=CALIBRATION_BINS - 1)
    curve: Points = []
    error = 0.0
    for number in np.unique(bins):
        own = bins == number
        predicted, observed = float(probabilities[own].mean()), float(correct[own].mean())
        curve.append({"predicted": predicted, "observed": observed, "triples": int(own.sum())})
        error += float(own.mean()) * abs(predicted - observed)
    return {"brier": float(np.mean((probabilities - correct) ** 2)), "error": error}, curve


def _rank_figures(ranks: dict[str, Ranks], which: int, chosen: Mask | slice = slice(None)) -> dict[str, Any]:
    """Return each member's figures, under one of the two filters, on those chosen triples that it ranked."""
    own_ranks = {name: own[which][:, chosen].ravel() for name, own in ranks.items()}
    return {name: summarise(own[~np.isnan(own)]) for name, own in own_ranks.items() if not np.isnan(own).all()}


def _classification_figures(verdicts: _Verdicts, chosen: Mask | bool = True) -> dict[str, Any]:
    """Return each member's figures on those chosen triples that it was asked about."""
    figures = {}
    for name, called in verdicts.called_true.items():
        if (asked := chosen & ~np.isnan(called)).any():
            figures[name] = classification_figures(called[asked] == 1, verdicts.labelled.correct[asked])
    return figures


def _relation_figures(relation: int, measured: Triples, ranks: dict[str, Ranks], verdicts: _Verdicts) -> dict[str, Any]:
    ranked, classified = measured[:, 1] == relation, verdicts.labelled.triples[:, 1] == relation
    return {
        "triples": int(ranked.sum()),
        "link_prediction": _rank_figures(ranks, STANDARD, ranked),
        "harsh_mrr": {name: own["mrr"] for name, own in _rank_figures(ranks, HARSH, ranked).items()},
        "accuracy": {name: own["accuracy"] for name, own in _classification_figures(verdicts, classified).items()},
    }
