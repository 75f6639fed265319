"""Scoring what the folds' searches found. A find is true if its query has an answer, and the find is that answer.

Coarse trees learn which finds are the hidden triples, and count every other find as false. That rates highest the
parts of the graph that are nearly complete, where what is left is often an exception. So they only pick the contenders,
and say whether a query seems to have an answer. Fine trees then learn whether a contender is the right answer, from
the finds that the graph speaks against.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.special import expit

from kgmill.completion import files
from kgmill.completion.folds import FoldRows
from kgmill.fusion.ensemble import Ensemble
from kgmill.fusion.features import FeatureMatrix
from kgmill.fusion.self_links import is_stray
from kgmill.fusion.trees import ALL, HALVES, Examples, Trees, half_of
from kgmill.graph.adjacency import Floats, Ints, Mask, to_triples

HIDDEN_FITTED = 120_000
"""With more hidden triples than this, the trees learn from a sample of the finds."""
LEAST_SAMPLING_RATE = 0.025
"""The coarse trees learn from a find that was not hidden at the rate of its heuristic score, or at this one."""
CONTENDING = 0.05
"""The probability from the coarse trees above which a find goes on to the fine ones."""
DOUBTFUL_RATIO, LEAST_HAS_ANSWER = 0.15, 1 / 3
"""The belief that a contender's query has an answer runs from the least to 1. It is half way where the contender's
coarse odds are that share of its relation's usual odds.

The usual odds are the median over the relation's hidden triples. They show how complete the relation is, and dividing
by them puts all relations on one scale, much as Elkan and Noto (2008) do. The belief has a floor, because
one part of a relation may be far less complete than the rest.
"""
COARSE_TREES: dict[str, Any] = {"rounds": 60, "learning_rate": 0.2}
FINE_TREES: dict[str, Any] = {
    "rounds": 100,
    "learning_rate": 0.1,
    "num_leaves": 15,
    "min_data_in_leaf": 100,
    "lambda_l2": 30,
    "feature_fraction": 0.3,
    "cat_l2": 10,
    "cat_smooth": 20,
}
FINE_REPEATS = 4
"""Trees that see half of the examples are noisy. So the fine ones are fitted on several halvings, and averaged."""
Halves = Callable[[FeatureMatrix, int], Ints | int]
"""A function from some finds and the number of a halving to the half that each is in."""


@dataclass(frozen=True)
class FindScorer:
    """The trees that score finds. A graph may be too small for the fine ones, or for any."""

    coarse: Trees | None = None
    fine: dict[int, Trees] = field(default_factory=dict)
    """By the number of the halving on which they were cross-fitted."""
    usual_logits: Sequence[float] = ()
    """By relation, the median of the coarse trees' log-odds for its hidden triples."""

    def scores(self, ensemble: Ensemble, found: FeatureMatrix) -> Floats:
        """Return a score from 0 to 1 for each find of a later search, which the trees did not learn from."""
        if not self.coarse:
            rough: Floats = -np.expm1(-ensemble.heuristic_score(found)) * ~is_stray(found)
            return rough
        return self.refined(found, self.coarse.logits_on_all_cores(found), lambda _found, _repeat: ALL)

    def refined(self, found: FeatureMatrix, logits: Floats, halves_of: Halves) -> Floats:
        """Return the scores of finds that have these coarse log-odds, after the fine trees have seen the contenders."""
        scores: Floats = expit(logits)
        if not self.fine:
            return scores
        chosen, usual = scores > CONTENDING, np.array(self.usual_logits, np.float32)
        contenders = found.take(chosen)
        votes = [
            own.logits_on_all_cores(contenders, halves_of(contenders, repeat)) for repeat, own in self.fine.items()
        ]
        is_usual = expit(logits[chosen] - usual[contenders.rows[:, 1] % len(usual)] - np.log(DOUBTFUL_RATIO))
        has_answer = LEAST_HAS_ANSWER + (1 - LEAST_HAS_ANSWER) * is_usual
        scores[chosen] = has_answer * expit(np.mean(votes, axis=0))
        return scores

    def save(self, folder: Path) -> None:
        """Write the trees into discovery's folder."""
        fine = {repeat: trees.dump() for repeat, trees in self.fine.items()}
        content = {"coarse": self.coarse and self.coarse.dump(), "fine": fine, "usual_logits": self.usual_logits}
        files.TREES_FORMAT.write(folder / files.TREES, content)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read what `save` wrote."""
        stored = files.TREES_FORMAT.read(folder / files.TREES)
        fine = {int(repeat): Trees.parse(trees) for repeat, trees in stored["fine"].items()}
        return cls(stored["coarse"] and Trees.parse(stored["coarse"]), fine, stored["usual_logits"])


def score_finds(
    ensemble: Ensemble, searches: Callable[[], Iterable[FoldRows]], weights: Sequence[Floats], n_hidden: int
) -> tuple[list[Floats], FindScorer]:
    """Return, for each search, each find's score from 0 to 1, and the trees that gave it.

    Both kinds of trees are cross-fitted, so no find is scored by trees that learnt from it.
    `searches` reads the folds afresh at each call, and so only one is in memory at a time. `weights` has
    an array for each, which says how much each find counts for the fine trees.
    """
    rate = min(1.0, HIDDEN_FITTED / max(1, n_hidden))

    def halves_of(found: FeatureMatrix, repeat: int) -> Ints:
        return half_of(to_triples(found.rows, ensemble.vocabulary.n_relations), repeat)

    def fit(examples: Examples, parameters: dict[str, Any], repeat: int) -> Trees | None:
        halves = halves_of(examples.found, repeat)
        return Trees.fit([examples.take(halves == half) for half in HALVES], monotone=True, seed=repeat, **parameters)

    def sampling_chance(found: FeatureMatrix, hidden: Mask) -> Floats:
        return np.where(hidden, 1, ensemble.heuristic_score(found).clip(LEAST_SAMPLING_RATE, 1))

    evenly = [np.ones_like(own) for own in weights]
    coarse = fit(_sample(searches(), evenly, [sampling_chance(*each) for each in searches()], rate), COARSE_TREES, 0)
    if not coarse:
        return [FindScorer().scores(ensemble, found) for found, _ in searches()], FindScorer()
    logits = [coarse.logits_on_all_cores(found, halves_of(found, 0)) for found, _ in searches()]

    contending = [expit(own) > CONTENDING for own in logits]
    examples = _sample(searches(), weights, [own.astype(np.float32) for own in contending], rate)
    fine = {repeat: trees for repeat in range(1, FINE_REPEATS + 1) if (trees := fit(examples, FINE_TREES, repeat))}
    usual = _usual_logits(searches(), logits, contending, ensemble.vocabulary.n_relations)
    scorer = FindScorer(coarse, fine, usual.tolist())
    return [scorer.refined(found, own, halves_of) for (found, _), own in zip(searches(), logits, strict=True)], scorer


def _usual_logits(searches: Iterable[FoldRows], logits: list[Floats], chosen: list[Mask], n_relations: int) -> Floats:
    """Return, by relation, the median log-odds of the chosen finds that are hidden triples, or 0 if there are none."""
    parts = [
        (found.rows[hidden & own_chosen, 1] % n_relations, own[hidden & own_chosen])
        for (found, hidden), own, own_chosen in zip(searches, logits, chosen, strict=True)
    ]
    relations, values = map(np.concatenate, zip(*parts, strict=True))
    counts = np.bincount(relations, minlength=n_relations)
    medians = np.zeros(n_relations, np.float32)
    medians[counts > 0] = values[np.lexsort((values, relations))][(np.cumsum(counts) - (counts + 1) // 2)[counts > 0]]
    return medians


def _sample(searches: Iterable[FoldRows], given: Sequence[Floats], chances: Iterable[Floats], rate: float) -> Examples:
    """Draw each find with its own chance times the rate, and divide its given weight by its own chance."""
    parts, labels, weights = [], [], []
    for number, ((found, hidden), chance) in enumerate(zip(searches, chances, strict=True)):
        drawn = np.random.default_rng(number).random(len(chance)) < rate * chance
        parts.append(found.take(drawn))
        labels.append(hidden[drawn])
        weights.append(given[number][drawn] / chance[drawn])
    return Examples(
        FeatureMatrix.concatenate(parts[0].features, parts), np.concatenate(labels), np.concatenate(weights)
    )
