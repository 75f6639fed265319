"""How many more answers a query is expected to have. Most pairs of an entity and a relation have none."""

from functools import lru_cache, partial

import numpy as np
import scipy.sparse as sp

from kgmill.graph.adjacency import Floats, Ints
from kgmill.graph.indexed import IndexedGraph, count_matrix
from kgmill.models.scoring import batches

RIDGE_PENALTY = 3.0
ENTITIES_AT_ONCE = 2**14
RELATIONS_AT_ONCE = 16
"""Reading the entity vectors is the cost of a regression, so neighbouring directed relations share one pass."""
PSEUDO_COUNT = 0.5
"""It is added to each number of entities, so that a ratio of two is never 0 or undefined."""
ODDS_FLOOR, ODDS_CEILING = 0.003, 1.2
"""A plausibility p becomes the odds (p + floor) / (ceiling - p), which are above 0 at p = 0 and about 5 at p = 1."""


class MissingAnswers:
    """Estimates a query's expected number of missing answers, up to a factor that is the same for all queries.

    With n known answers it is n + 1 times the share of such entities that have more (after Robbins 1956), so a
    relation that takes one value leaves none. With no known answer it comes from a ridge regression on the entity's
    other relations and its vector. One matrix inverse gives that regression for every relation (Steck 2019).
    """

    def __init__(self, graph: IndexedGraph, vectors: Floats) -> None:
        adjacency, n_directed = graph.adjacency, 2 * graph.n_relations
        self._columns = adjacency.sort_keys
        self._answer_counts = [graph.group_sizes[groups] for groups in graph.groups[:n_directed]]
        own = adjacency.relations < n_directed
        shape = graph.n_entities, n_directed
        has_relation = count_matrix(adjacency.nodes[own], self._columns[adjacency.relations[own]], shape)
        weights = _regression_weights(has_relation, vectors)
        self._regression = partial(_predict_block, has_relation, vectors, weights)
        self._predict_block = lru_cache(2)(self._regression)

    def keep(self, relations: int) -> None:
        """Keep the plausibilities of about so many directed relations, for queries that come in any order."""
        self._predict_block = lru_cache(relations // RELATIONS_AT_ONCE + 2)(self._regression)

    def plausibility(self, relation: int) -> Floats:
        """Return, by entity, roughly the chance that it has any answer, estimated without its answers."""
        block, column = divmod(int(self._columns[relation]), RELATIONS_AT_ONCE)
        return self._predict_block(block)[:, column].copy()

    def expected(self, relation: int, counts: Ints, plausibility: Floats) -> Floats:
        """Return the expected missing answers of entities that have these numbers of known answers."""
        all_counts = self._answer_counts[relation]
        with_exactly = np.bincount(all_counts, minlength=all_counts.max(initial=0) + 2)
        with_at_least = np.cumsum(with_exactly[::-1])[::-1] + PSEUDO_COUNT
        further_answers = (counts + 1) * with_at_least[counts + 1] / with_at_least[counts]
        first_answer = (plausibility + ODDS_FLOOR) / (ODDS_CEILING - plausibility)
        return np.where(counts > 0, further_answers, first_answer).astype(np.float32)


def _regression_weights(has_relation: sp.csr_array, vectors: Floats) -> Floats:
    """Return a row for each directed relation: its weights on the other relations, the vector and a constant."""
    n = has_relation.shape[1]
    gram = np.zeros((n + vectors.shape[1] + 1,) * 2)
    gram[:n, :n] = (has_relation.T @ has_relation).toarray()
    for rows in batches(len(vectors), ENTITIES_AT_ONCE):
        dense = np.pad(vectors[rows], ((0, 0), (0, 1)), constant_values=1).astype(np.float64)
        gram[:n, n:] += has_relation[rows].T @ dense
        gram[n:, n:] += dense.T @ dense
    gram[n:, :n] = gram[:n, n:].T
    precision = np.linalg.inv(gram + RIDGE_PENALTY * np.eye(len(gram)))[:n]
    weights: Floats = (precision / -precision.diagonal()[:, None]).astype(np.float32)
    np.fill_diagonal(weights, 0)
    return weights


def _predict_block(has_relation: sp.csr_array, vectors: Floats, weights: Floats, block: int) -> Floats:
    """Return the plausibility of one block of directed relations, shape (n_entities, RELATIONS_AT_ONCE)."""
    n = has_relation.shape[1]
    own = weights[block * RELATIONS_AT_ONCE : (block + 1) * RELATIONS_AT_ONCE].T
    predicted: Floats = has_relation @ own[:n] + vectors @ own[n:-1] + own[-1]
    return predicted.clip(0, 1)
