"""Vectors for entities that an embedding was not trained on, from their text and their neighbours."""

import numpy as np
import scipy.sparse as sp
import torch

from kgmill.graph.adjacency import Floats, Ints, Mask
from kgmill.graph.queries import both_ways, sample
from kgmill.graph.vocabulary import Triples
from kgmill.models.embedding.model import Embedding
from kgmill.models.hardware import device
from kgmill.models.scoring import batches

EXAMPLES = 8192
"""So many trained entities show how a vector follows from text and neighbours."""
RIDGE_PENALTY = 1.0
EDGES_AT_ONCE = 2**14


def with_newcomers(model: Embedding, old_rows: Ints, text: Floats, train: Triples, triples: Triples) -> Embedding:
    """Return the embedding for a later vocabulary, in whose integers all the triples are.

    `old_rows` gives each entity's row in `model`, or -1 if it is new. `text` has a row for each, `train` holds the
    triples that the model was trained on, and `triples` all that are known now.

    A new vector is a weighted sum of a ridge regression on the entity's text, and of the mean of the queries that it
    answers. The weights are those that best give back the vectors of trained entities.
    """
    is_old = old_rows >= 0
    vectors = np.where(is_old[:, None], model.entity_vectors[old_rows], np.float32(0))
    moved = Embedding(model.interaction, torch.as_tensor(vectors, device=device()), model.manifest)
    new, examples = np.flatnonzero(~is_old), sample(np.unique(train[:, ::2]), EXAMPLES)
    if not len(new) or not len(examples):
        return moved
    known, wanted = (np.pad(text[own], ((0, 0), (0, 1)), constant_values=1) for own in (examples, new))
    projection = np.linalg.solve(known.T @ known + RIDGE_PENALTY * np.eye(known.shape[1]), known.T @ vectors[examples])

    def estimates(entities: Ints, own_text: Floats, evidence: Triples) -> Floats:
        """Return three estimates of each vector, shape (n, d, 3). Vectors grow with their entities' degrees."""
        means, degrees = _mean_queries(moved, entities, evidence, is_old)
        return np.stack([own_text @ projection, means, means * np.log1p(degrees)[:, None]], axis=2, dtype=np.float32)

    weights = np.linalg.lstsq(estimates(examples, known, train).reshape(-1, 3), vectors[examples].ravel())[0]
    vectors[new] = estimates(new, wanted, triples) @ weights
    return Embedding(model.interaction, torch.as_tensor(vectors, device=device()), model.manifest)


def _mean_queries(model: Embedding, entities: Ints, triples: Triples, has_vector: Mask) -> tuple[Floats, Ints]:
    """Return, for sorted entities, the mean vector of the queries that each answers, and how many those are."""
    rows = both_ways(triples, model.n_relations)
    rows = rows[has_vector[rows[:, 0]] & np.isin(rows[:, 2], entities)]
    owners = np.searchsorted(entities, rows[:, 2])
    degrees = np.bincount(owners, minlength=len(entities))
    shares = sp.csc_array((1 / degrees[owners], (owners, np.arange(len(rows)))), (len(entities), len(rows)), np.float32)
    means = np.zeros((len(entities), model.entities.shape[1]), np.float32)
    for batch in batches(len(rows), EDGES_AT_ONCE):
        means += shares[:, batch] @ model.query_vectors(rows[batch, :2])
    return means, degrees
