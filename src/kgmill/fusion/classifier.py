"""Telling true triples from false ones, when there are about as many of each."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from kgmill.fusion.blend import NO_BLENDS, Blend, Shortlist
from kgmill.fusion.ensemble import Ensemble
from kgmill.fusion.extractor import FeatureExtractor
from kgmill.fusion.features import FeatureMatrix
from kgmill.fusion.halves import Half
from kgmill.fusion.registry import FUSION
from kgmill.fusion.self_links import false_self_links
from kgmill.fusion.trees import ALL, Examples, Trees, fused_logits
from kgmill.graph.adjacency import Floats, Mask
from kgmill.graph.queries import KnownAnswers, both_ways
from kgmill.graph.vocabulary import Triples
from kgmill.models.corruption import Pool, corrupt
from kgmill.models.evaluation import best_threshold

TREES: dict[str, Any] = {"num_leaves": 15, "learning_rate": 0.05, "rounds": 300}
TRIPLES_RERANKED = 250
"""So many true triples of each half, and as many false, weigh the rerankers and set the members' thresholds."""
CORRUPTIONS_PER_TRIPLE = 2
POOLS: tuple[Pool, ...] = ("frequent", "frequent", "typed", "typed", "any")
SOURCE_SHARE = 0.85
"""The share of the false triples' weight that goes to a source's own, when it has as many as it has true ones."""
EVEN_ODDS = 0.5


@dataclass(frozen=True)
class Classifier:
    """Trees and blends that give a triple's probability. Each list is by the half left out, and then for ALL."""

    trees: Trees | None
    blends: Sequence[Blend] = NO_BLENDS
    thresholds: dict[str, list[float]] = field(default_factory=dict)
    """By member, the score above which it calls a triple true."""

    def scores(
        self,
        ensemble: Ensemble,
        extractor: FeatureExtractor,
        triples: Triples,
        rerankers: Collection[str],
        half: int = ALL,
    ) -> dict[str, Floats]:
        """Return each member's scores and the fusion's probability, which without trees is the first member's."""
        found = extractor.describe(both_ways(triples, ensemble.vocabulary.n_relations))
        return self.scores_of(ensemble, found, triples, rerankers, half)

    def scores_of(
        self, ensemble: Ensemble, found: FeatureMatrix, triples: Triples, rerankers: Collection[str], half: int
    ) -> dict[str, Floats]:
        """Return the same for triples whose features in both directions are at hand."""
        scores, logits = _score_both_ways(self.trees, ensemble, found, half)
        scores |= ensemble.rerank(rerankers, triples)
        return {**scores, FUSION: expit(self.blends[half].logits(logits, scores))}

    def threshold(self, member: str, half: int) -> float:
        """Return the score above which a member, or the fusion, calls a triple true."""
        if member != FUSION:
            return self.thresholds[member][half]
        return EVEN_ODDS if self.trees else next(iter(self.thresholds.values()))[half]


class _Sample(NamedTuple):
    """As many true triples as false ones, with their features in both directions."""

    triples: Triples
    found: FeatureMatrix
    labels: Mask


ClassingExamples = tuple[Examples, _Sample]
"""One half's examples, in which true and false triples weigh the same, and a balanced sample of them."""


def fit_classifier(ensemble: Ensemble, made: Sequence[ClassingExamples]) -> Classifier:
    """Fit on the examples of both halves."""
    trees = Trees.fit([examples for examples, _ in made], **TREES)
    shortlists, member_scores = [], []
    for half, (_, sample) in enumerate(made):
        scores, logits = _score_both_ways(trees, ensemble, sample.found, half)
        reranked = ensemble.rerank(ensemble.rerankers, sample.triples)
        usable = np.isfinite(logits)
        reranker_logits = {name: values[usable] for name, values in reranked.items()}
        shortlists.append(Shortlist(logits[usable], reranker_logits, sample.labels[usable]))
        member_scores.append(scores | reranked)

    def threshold(name: str, *fitted_on: int) -> float:
        scores = np.concatenate([member_scores[half][name] for half in fitted_on])
        labels = np.concatenate([made[half][1].labels for half in fitted_on])
        return best_threshold(scores, labels) if len(scores) else EVEN_ODDS

    thresholds = {name: [threshold(name, 1), threshold(name, 0), threshold(name, 0, 1)] for name in member_scores[0]}
    return Classifier(trees, Blend.cross_fit(shortlists), thresholds)


def corrupted(triples: Triples, known: KnownAnswers, seed: int) -> Triples:
    """Return each triple with one end replaced by an entity of the right kind or, one time in five, by any."""
    random = np.random.default_rng(seed)
    chosen = random.integers(len(POOLS), size=len(triples))
    return np.concatenate([corrupt(triples[chosen == i], known, pool, random) for i, pool in enumerate(POOLS)])


def classing_examples(half: Half, source_false: Triples, known: KnownAnswers) -> Callable[[], ClassingExamples]:
    """Describe a half's hidden triples, corruptions of them, and any false triples that the source gives.

    The result is a function, so that other work with the half's extractor can describe them on its way.
    """
    true = half.hidden
    corruptions = corrupted(np.repeat(true, CORRUPTIONS_PER_TRIPLE, axis=0), known, seed=0)
    groups = [true, source_false, np.concatenate([corruptions, false_self_links(true, known)])]
    sizes = np.array([len(group) for group in groups])
    source_share = SOURCE_SHARE * min(1, len(source_false) / max(1, len(true)))
    group_weights = np.array([1, source_share, 1 - source_share]) * len(true)
    weights = np.repeat(group_weights / sizes.clip(1), sizes).astype(np.float32)
    triples = np.concatenate(groups)
    labels = np.arange(len(triples)) < len(true)
    described = half.extractor.describe_later(both_ways(triples, known.n_relations))
    rate = min(1, TRIPLES_RERANKED / max(1, len(true)))
    drawn = np.random.default_rng(0).random(len(triples)) < rate * weights

    def finish() -> ClassingExamples:
        found = described()
        sample = _Sample(triples[drawn], found.take(np.tile(drawn, 2)), labels[drawn])
        return Examples(found, np.tile(labels, 2), np.tile(weights, 2)), sample

    return finish


def _score_both_ways(
    trees: Trees | None, ensemble: Ensemble, found: FeatureMatrix, half: int
) -> tuple[dict[str, Floats], Floats]:
    """Return the members' scores and the fused log-odds of n triples, from their 2n rows in both directions."""
    scores = {name: values.reshape(2, -1).mean(axis=0) for name, values in ensemble.scores(found).items()}
    if not trees:
        return scores, fused_logits(None, found.take(slice(len(found) // 2)), scores, half)
    return scores, trees.logits_on_all_cores(found, half).reshape(2, -1).mean(axis=0)
