"""From scored finds to a ranking of candidates. Discovery and its evaluation both rank in this way."""

from typing import NamedTuple, Self

import numpy as np

from kgmill.completion.settings import CompleteSettings
from kgmill.graph.adjacency import Floats, Ints, Mask
from kgmill.graph.budgets import fewer_for_triples
from kgmill.graph.indexed import IndexedGraph
from kgmill.graph.lookup import EntityLookup
from kgmill.graph.vocabulary import Triples, Vocabulary
from kgmill.logic.reasoner import Reasoner

LEAST_RERANKED_SCORE = 0.1
FEWEST_CANDIDATES, TRIPLES_PER_CANDIDATE = 1000, 4
"""Unless a limit is set, a graph gets a candidate for every so many triples, and never fewer than the fewest."""


class Finds(NamedTuple):
    """Triples of shape (n, 3), with a score for each."""

    triples: Triples
    scores: Floats

    def take(self, chosen: Ints | Mask) -> Self:
        """Return the chosen finds."""
        return type(self)(self.triples[chosen], self.scores[chosen])


class Scope(NamedTuple):
    """The relations and the entities to which the settings limit the candidates. An empty array means all."""

    relations: Ints
    entities: Ints

    @classmethod
    def of(cls, settings: CompleteSettings, vocabulary: Vocabulary) -> Self:
        """Look up the ids and names that the settings give."""
        relations = EntityLookup(vocabulary.relations, "relation").find_all(settings.relations, "complete.relations")
        entities = EntityLookup(vocabulary.entities, "entity").find_all(settings.entities, "complete.entities")
        return cls(relations, entities)

    def contains(self, triples: Triples) -> Mask:
        """Return the triples that may be proposed."""
        has_relation = np.isin(triples[:, 1], self.relations) | (len(self.relations) == 0)
        has_entity = np.isin(triples[:, ::2], self.entities).any(axis=1) | (len(self.entities) == 0)
        inside: Mask = has_relation & has_entity
        return inside


def select_candidates(finds: Finds, graph: IndexedGraph, scope: Scope, limit: int | None, reasoner: Reasoner) -> Finds:
    """Return the finds that the graph lacks and could take, best first. `reasoner` must hold the graph's triples."""
    finds = finds.take(scope.contains(finds.triples) & ~graph.known.contains(finds.triples))
    finds = finds.take(np.argsort(-finds.scores, kind="stable"))
    finds = finds.take(reasoner.proposable(finds.triples))
    n_triples = len(graph.triples)
    limit = limit or max(FEWEST_CANDIDATES, fewer_for_triples(n_triples // TRIPLES_PER_CANDIDATE, n_triples))
    return finds.take(np.arange(len(finds.scores)) < limit)


def shortlist_length(candidates: Finds, settings: CompleteSettings) -> int:
    """Return how many of the best candidates the rerankers see."""
    return int(np.count_nonzero(candidates.scores[: settings.shortlist] >= LEAST_RERANKED_SCORE))
