"""What a member is shown: a graph with some triples hidden, one directed relation at a time."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self, TypeVar

from kgmill.fusion.missing_answers import MissingAnswers
from kgmill.graph.adjacency import Floats, Ints
from kgmill.graph.indexed import ExtraEdges, IndexedGraph
from kgmill.graph.sentences import Sentences
from kgmill.graph.vocabulary import Triples, Vocabulary
from kgmill.models.rules.model import SeedRules

Cached = TypeVar("Cached")


class VisibleGraph(IndexedGraph):
    """The triples that may serve as evidence, with what the members contribute for each other's use."""

    def __init__(
        self, triples: Triples, vocabulary: Vocabulary, extra: ExtraEdges | None, vectors: Floats, seed_rules: SeedRules
    ) -> None:
        super().__init__(triples, vocabulary.n_entities, vocabulary.n_relations, extra)
        self.vocabulary, self.seed_rules = vocabulary, seed_rules
        self.missing_answers = MissingAnswers(self, vectors)

    @cached_property
    def sentences(self) -> Sentences:
        """Return what words this graph's triples."""
        return Sentences(self.vocabulary, self)


class RelationView:
    """One directed relation of a graph. Each pair of values is for its starts and then for its answers."""

    def __init__(self, graph: VisibleGraph, relation: int, both_ways: dict[object, Any] | None = None) -> None:
        self.graph, self.relation = graph, relation
        self.directions = relation, graph.inverse(relation)
        self._cache: dict[object, Any] = {}
        self._both_ways = both_ways or {}
        self.counts: list[Ints] = self.cached_both_ways(_counts)
        """By entity, how many of the relation's triples have it at that end."""
        self.plausibility: list[Floats] = self.cached_both_ways(_plausibility)
        """By entity, roughly the chance that it stands at that end of any triple of the relation."""
        missing = graph.missing_answers.expected(self.directions[1], self.counts[1], self.plausibility[1])
        self.answer_prior = missing.clip(max=1)
        """By entity, from 0 to 1, how ready it is to be the answer in one more triple."""

    def cached(self, build: Callable[[Self], Cached]) -> Cached:
        """Return `build(self)`, which is computed once for this view."""
        if build not in self._cache:
            self._cache[build] = build(self)
        value: Cached = self._cache[build]
        return value

    def cached_both_ways(self, build: Callable[[Self], list[Cached]]) -> list[Cached]:
        """Return `build(self)`, which has a value for each of `directions`. The reversed view shares those."""
        if build not in self._both_ways:
            self._both_ways[build] = build(self)
        values: list[Cached] = self._both_ways[build]
        return values

    def reversed(self) -> Self:
        """Return the view of the same relation in the other direction."""
        return type(self)(self.graph, self.directions[1], {key: pair[::-1] for key, pair in self._both_ways.items()})


def _counts(view: RelationView) -> list[Ints]:
    return [view.graph.answer_counts(direction) for direction in view.directions]


def _plausibility(view: RelationView) -> list[Floats]:
    return [view.graph.missing_answers.plausibility(direction) for direction in view.directions]
