"""How far the graph itself says that a fold's find is false.

A find that is not a hidden triple may be false, or may be one of the very facts that are sought. To count them all as
false, as the closed world does, would teach the trees to shun the parts of the graph that lack most.
So each has a weight.
"""

import numpy as np

from kgmill.completion.hiding import Hiding
from kgmill.graph.adjacency import Floats, Ints, Mask, query_keys
from kgmill.graph.indexed import IndexedGraph
from kgmill.graph.queries import KnownAnswers, both_ways

UNANSWERED = 0.03
"""The weight of a find for a query that the whole graph does not answer. Such a find is often a missing fact."""
ANSWERED = 1.0
"""The weight where the graph has other answers, as under the partial completeness assumption of AMIE."""
ABSENT = 5.0
"""The weight where those answers were all absent from the fold. That is rare in a fold, and common in real gaps."""


class Evidence:
    """The whole graph's answers, by which a fold's finds are weighed as examples."""

    def __init__(self, graph: IndexedGraph, hiding: Hiding) -> None:
        self._hiding, self._n_entities, self._n_relations = hiding, graph.n_entities, graph.n_relations

    def weights(self, fold: int, rows: Ints, hidden: Mask) -> Floats:
        """Return each find's weight as an example. A hidden triple is a true one with the weight 1."""
        n_answers = self._count_answers(rows, np.ones(len(self._hiding.triples), np.bool_))
        absent_share = self._count_answers(rows, self._hiding.lost(fold)) / n_answers.clip(1)
        weights = np.where(n_answers == 0, UNANSWERED, ANSWERED + (ABSENT - ANSWERED) * absent_share)
        return np.where(hidden, 1, weights).astype(np.float32)

    def is_fair(self, rows: Ints, hidden: Mask, is_trained: Mask) -> Mask:
        """Return the finds on which to try a model that learnt from some of the graph's triples.

        They are the other hidden triples, and the finds for a query that the other triples answer.
        """
        untrained = KnownAnswers(self._hiding.triples[~is_trained], self._n_entities, self._n_relations)
        return np.where(hidden, untrained.contains(rows), self._count_answers(rows, ~is_trained) > 0)

    def _count_answers(self, rows: Ints, among: Mask) -> Ints:
        """Return how many answers each row's query has among some of the graph's triples."""
        keys = np.sort(query_keys(both_ways(self._hiding.triples[among], self._n_relations), self._n_entities))
        asked = query_keys(rows, self._n_entities)
        return keys.searchsorted(asked, "right") - keys.searchsorted(asked)
