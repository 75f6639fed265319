"""Choosing the relations that are worth scoring for a query `head ? tail`."""

import numpy as np

from kgmill.graph.adjacency import Ints
from kgmill.graph.indexed import count_matrix
from kgmill.graph.queries import both_ways
from kgmill.graph.vocabulary import Triples

FLOOR = 1e-3
"""The fit of an entity that has nothing in common with a relation's usual ends. The other end can still decide."""


class RelationShortlist:
    """Orders relations by how well two entities fit their ends. Scoring a relation mines its rules, which is slow."""

    def __init__(self, triples: Triples, n_entities: int, n_relations: int) -> None:
        rows = both_ways(triples, n_relations)
        self._has = (count_matrix(rows[:, 0], rows[:, 1], (n_entities, 2 * n_relations)) > 0).astype(np.float32)
        together = self._has.T @ self._has
        self._shares = together.multiply(1 / together.diagonal().clip(min=1)[:, None]).tocsr()
        """Of the entities that start one directed relation, the share that start another."""
        self._n_relations = n_relations

    def best_first(self, head: int, tail: int) -> Ints:
        """Return every relation. An entity fits an end if those that share one of its relations often stand there."""
        fits = (self._has[[head, tail]] @ self._shares).toarray() + FLOOR
        return np.argsort(-fits[0, : self._n_relations] * fits[1, self._n_relations :], kind="stable")
