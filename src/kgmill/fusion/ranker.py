"""Ranking a query's answers: the members propose, the trees score, and the rerankers reorder the shortlist."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from kgmill.fusion.blend import NO_BLENDS, Blend, Shortlist, reordered
from kgmill.fusion.ensemble import Ensemble
from kgmill.fusion.extractor import FeatureExtractor
from kgmill.fusion.features import FeatureMatrix
from kgmill.fusion.halves import Half
from kgmill.fusion.registry import FUSION
from kgmill.fusion.settings import FuseSettings
from kgmill.fusion.trees import ALL, Examples, Trees, fused_logits
from kgmill.fusion.views import RelationView
from kgmill.graph.adjacency import Floats, Ints, Mask, positions_within, query_keys, to_triples, triple_hashes
from kgmill.graph.budgets import fewer_for_entities
from kgmill.graph.queries import KnownAnswers, Queries, both_ways, spans, starts_run
from kgmill.graph.vocabulary import Triples
from kgmill.models.evaluation import Ranks, rank
from kgmill.models.scoring import Scorer, Scores, batches
from kgmill.runtime.progress import track

EASY_MISTAKES_PER_EXAMPLE = 4
"""One in so many of the wrong answers that no member favours is trained on, with so much weight."""
TRIPLES_COMPARED = 750
"""So many of each half's validation triples compare the members with the fusion."""
TRIPLES_RERANKED, TRIPLES_PER_RERANKED = (30, 75), 8
"""One in so many of them, within these bounds, weigh the rerankers. Each costs a reranker two shortlists."""
KNOWN_PER_EXTRA_ANSWER = 2
"""A query with many known answers misses more, so members propose one more answer for every so many."""
QUERIES_AT_ONCE = 2048


class ScoredRows(NamedTuple):
    """Proposed answers, as rows that are sorted by query."""

    rows: Ints
    logits: Floats
    """The trees' log-odds."""
    scores: dict[str, Floats]
    """The members' own scores, from 0 to 1."""
    reranker_logits: dict[str, Floats]
    """These are NaN outside the shortlists."""

    def take(self, chosen: Mask) -> "ScoredRows":
        """Return the chosen rows."""
        by_member = self.scores, self.reranker_logits
        scores, reranked = ({name: own[chosen] for name, own in each.items()} for each in by_member)
        return ScoredRows(self.rows[chosen], self.logits[chosen], scores, reranked)


@dataclass(frozen=True)
class Ranker:
    """Trees and blends that order a query's answers."""

    settings: FuseSettings
    trees: Trees | None
    blends: Sequence[Blend] = NO_BLENDS
    """They are fitted without each half of the validation triples, and on ALL."""
    used: str = FUSION
    """The fusion, or the member that beat it on validation."""

    def answer(
        self,
        ensemble: Ensemble,
        extractor: FeatureExtractor,
        queries: Queries,
        rerankers: Collection[str],
        half: int = ALL,
    ) -> ScoredRows:
        """Propose and score the answers to distinct queries."""

        def work(view: RelationView, own: Ints) -> list[ScoredRows]:
            starts = [queries[own[batch], 0] for batch in batches(len(own), QUERIES_AT_ONCE)]
            return [self.score(ensemble, self.propose(extractor, view, each), half) for each in starts]

        parts = [self.score(ensemble, extractor.concatenate([]), half)]
        for of_relation in track(extractor.by_relation(queries, work), "relations and directions"):
            parts += of_relation
        rows = np.concatenate([part.rows for part in parts])
        logits = np.concatenate([part.logits for part in parts])
        scores = {name: np.concatenate([part.scores[name] for part in parts]) for name in parts[0].scores}
        return self.rerank(ensemble, ScoredRows(rows, logits, scores, {}), rerankers)

    def propose(self, extractor: FeatureExtractor, view: RelationView, starts: Ints) -> FeatureMatrix:
        """Return the answers that the members propose for some starts."""
        wanted = self.settings.depth + view.counts[0][starts] // KNOWN_PER_EXTRA_ANSWER
        return extractor.propose(view, starts, wanted, exhaustive=True)

    def score(self, ensemble: Ensemble, found: FeatureMatrix, half: int) -> ScoredRows:
        """Score proposed answers with the trees, and drop those that are ruled out."""
        scores = ensemble.scores(found)
        logits = fused_logits(self.trees, found, scores, half)
        return ScoredRows(found.rows, logits, scores, {}).take(np.isfinite(logits))

    def shortlisted(self, answers: ScoredRows) -> Mask:
        """Return the answers that the trees rank high enough for the rerankers to see."""
        return places_in_queries(answers.rows, answers.logits) < self.settings.shortlist

    def rerank(self, ensemble: Ensemble, answers: ScoredRows, rerankers: Collection[str]) -> ScoredRows:
        """Return the answers with the rerankers' log-odds for each query's shortlist."""
        if not rerankers:
            return answers
        shortlisted = self.shortlisted(answers)
        padded = {name: np.full(len(answers.rows), np.nan, np.float32) for name in rerankers}
        for name, logits in ensemble.rerank(rerankers, answers.rows[shortlisted]).items():
            padded[name][shortlisted] = logits
        return answers._replace(reranker_logits=padded)

    def orders(self, answers: ScoredRows, half: int = ALL) -> dict[str, Floats]:
        """Return the scores, from 0 to 1, by which each member and the fusion order a query's answers."""
        probabilities = expit(answers.logits)
        orders = {**answers.scores, **dict.fromkeys([*answers.reranker_logits, FUSION], probabilities)}
        if answers.reranker_logits:
            shortlisted = self.shortlisted(answers)
            merits = {name: logits[shortlisted] for name, logits in answers.reranker_logits.items()}
            merits[FUSION] = self.blends[half].logits(answers.logits[shortlisted], merits)
            queries = query_numbers(answers.rows)[shortlisted]
            for name, merit in merits.items():
                orders[name] = probabilities.copy()
                orders[name][shortlisted] = reordered(probabilities[shortlisted], queries, merit)
        return orders

    def ranks(
        self, ensemble: Ensemble, answers: ScoredRows, triples: Triples, filters: Sequence[KnownAnswers], half: int
    ) -> dict[str, Ranks]:
        """Return each member's ranks of the triples, as `rank` gives them. The fusion's are those of what is used."""
        ranks = {}
        for name, scores in self.orders(answers, half).items():
            # A member's own score gets no help from another member with the answers that nobody proposed.
            fallback = None if name in answers.scores else ensemble.fallback_scorer()
            scorer = ensemble.scorer(name) or _ListedAnswers(ensemble, answers.rows, scores, fallback)
            ranks[name] = rank(scorer, triples, *filters)
        return {**ranks, FUSION: ranks[self.used]}


class RankingExamples(NamedTuple):
    """What one half of the validation triples gives the ranker."""

    hidden: Triples
    learnt: Examples
    compared: Triples
    """The first of the hidden triples, on which the members are compared."""
    answers: FeatureMatrix
    """All the answers to the queries of those."""


def fit_ranker(
    ensemble: Ensemble, halves: Sequence[RankingExamples], known: KnownAnswers, settings: FuseSettings
) -> tuple[Ranker, dict[str, float]]:
    """Return the ranker, and the MRR of the fusion and of each member on validation triples that they never saw.

    `known` holds the training and validation triples.
    """
    ranker = Ranker(settings, Trees.fit([half.learnt for half in halves]))
    answers = [ranker.score(ensemble, half.answers, number) for number, half in enumerate(halves)]
    shortlists = [_shortlist(ranker, ensemble, half, scored) for half, scored in zip(halves, answers, strict=True)]
    ranker = replace(ranker, blends=Blend.cross_fit(shortlists))

    # A reranker that adds nothing to the trees is not worth the time that comparing it would take.
    rerankers = weighted(ensemble, ranker.blends) if ranker.trees else ensemble.rerankers
    answers = [ranker.rerank(ensemble, scored, rerankers) for scored in answers]
    ranks = [
        ranker.ranks(ensemble, answers[number], half.compared, [known], number) for number, half in enumerate(halves)
    ]
    members = [name for name in ranks[0] if name != FUSION]
    contenders = [FUSION, *members] if ranker.trees else members
    if not any(len(half.hidden) for half in halves):
        return replace(ranker, used=contenders[0]), {}
    mrr = {name: float(np.mean(1 / np.concatenate([own[name][0] for own in ranks]))) for name in contenders}
    return replace(ranker, used=max(mrr, key=lambda name: mrr[name])), mrr


def weighted(ensemble: Ensemble, blends: Sequence[Blend]) -> list[str]:
    """Return the rerankers that have a weight in any of the blends."""
    return [name for name in ensemble.rerankers if any(name in blend.weights for blend in blends)]


def _shortlist(ranker: Ranker, ensemble: Ensemble, half: RankingExamples, answers: ScoredRows) -> Shortlist:
    """Return the shortlists of a few of a half's queries, with every reranker's log-odds."""
    n_entities, n_relations = ensemble.vocabulary.sizes
    count = int(np.clip(len(half.hidden) // TRIPLES_PER_RERANKED, *TRIPLES_RERANKED))
    asked = query_keys(queries_of(half.hidden[:count], n_relations), n_entities)
    chosen = ranker.shortlisted(answers) & np.isin(query_keys(answers.rows, n_entities), asked)
    rows = answers.rows[chosen]
    is_right = ensemble.known(half.hidden).contains(rows)
    return Shortlist(answers.logits[chosen], ensemble.rerank(ensemble.rerankers, rows), is_right)


def ranking_examples(ensemble: Ensemble, half: Half, settings: FuseSettings) -> RankingExamples:
    """Let the members answer the queries of one half."""
    n_entities, n_relations = ensemble.vocabulary.n_entities, ensemble.vocabulary.n_relations
    extractor, hidden = half.extractor, ensemble.known(half.hidden)
    queries = queries_of(half.hidden, n_relations)
    compared = half.hidden[: fewer_for_entities(TRIPLES_COMPARED, n_entities)]
    compared_keys = query_keys(queries_of(compared, n_relations), n_entities)

    def work(view: RelationView, own: Ints) -> tuple[FeatureMatrix, FeatureMatrix]:
        found = Ranker(settings, trees=None).propose(extractor, view, queries[own, 0])
        starts, is_right = found.rows[:, 0], hidden.contains(found.rows)
        is_drawn = triple_hashes(to_triples(found.rows, n_relations)) % EASY_MISTAKES_PER_EXAMPLE == 0
        # A query whose right answer was not proposed says nothing of how to order answers.
        learnt = np.isin(starts, starts[is_right]) & (is_right | ensemble.favoured(found) | is_drawn)
        return found.take(learnt), found.take(np.isin(query_keys(found.rows, n_entities), compared_keys))

    parts = list(track(extractor.by_relation(queries, work), "relations and directions"))
    learnt = extractor.concatenate(learnt for learnt, _ in parts)
    labels = hidden.contains(learnt.rows)
    weights = np.where(labels | ensemble.favoured(learnt), 1, EASY_MISTAKES_PER_EXAMPLE).astype(np.float32)
    answers = extractor.concatenate(own for _, own in parts)
    return RankingExamples(half.hidden, Examples(learnt, labels, weights), compared, answers)


def queries_of(triples: Triples, n_relations: int) -> Queries:
    """Return the distinct tail queries and head queries that the triples answer."""
    return np.unique(both_ways(triples, n_relations)[:, :2], axis=0)


def query_numbers(rows: Ints) -> Ints:
    """Return the number of each row's query, from 0, for rows that are grouped by query."""
    return np.cumsum(starts_run(rows[:, :2])) - 1


def places_in_queries(rows: Ints, scores: Floats) -> Ints:
    """Return each row's place among its query's answers, from 0, for rows that are grouped by query."""
    queries = query_numbers(rows)
    places = np.empty_like(queries)
    places[np.lexsort((rows[:, 2], -scores, queries))] = positions_within(queries)
    return places


class _ListedAnswers(Scorer):
    """Gives some answers their scores from 0 to 1. All others come after those, in `fallback`'s order or tied."""

    def __init__(self, ensemble: Ensemble, rows: Ints, scores: Floats, fallback: Scorer | None) -> None:
        self.n_entities, self.n_relations = ensemble.vocabulary.n_entities, ensemble.vocabulary.n_relations
        self._keys = query_keys(rows, self.n_entities)
        self._answers, self._scores, self._fallback = rows[:, 2], scores, fallback

    def score_answers(self, queries: Queries) -> Scores:
        if self._fallback:
            scores = self._fallback.score_answers(queries)
            scores -= scores.max(axis=1, keepdims=True) + 1
        else:
            scores = np.zeros((len(queries), self.n_entities), np.float32)
        query, listed = find_runs(self._keys, query_keys(queries, self.n_entities))
        scores[query, self._answers[listed]] = self._scores[listed]
        return scores


def find_runs(keys: Ints, wanted: Ints) -> tuple[Ints, Ints]:
    """Return, for each match of a wanted key among the sorted keys, its position in `wanted` and in `keys`."""
    low = np.searchsorted(keys, wanted)
    return spans(low, np.searchsorted(keys, wanted, "right") - low)
