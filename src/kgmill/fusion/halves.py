"""The two halves of the validation triples, from which the ranker and the classifier learn."""

from typing import NamedTuple

import numpy as np

from kgmill.fusion.ensemble import Ensemble
from kgmill.fusion.extractor import FeatureExtractor
from kgmill.fusion.trees import half_of
from kgmill.graph.adjacency import triple_hashes
from kgmill.graph.budgets import fewer_for_entities
from kgmill.graph.vocabulary import Triples

TRIPLES_FITTED = 6000
"""The most validation triples of each half that are learnt from."""


class Half(NamedTuple):
    """A feature extractor, and true triples that are hidden from it."""

    extractor: FeatureExtractor
    hidden: Triples


def extractor_without(half: int, ensemble: Ensemble, train: Triples, valid: Triples) -> FeatureExtractor:
    """Return the extractor that sees the training triples and the validation triples outside one half.

    Those are evidence that no member was trained on, as they are when a user asks a query.
    """
    return ensemble.extractor(np.concatenate([train, valid[half_of(valid) != half]]))


def sample_of_half(half: int, triples: Triples, n_entities: int) -> Triples:
    """Return the triples of one half that are learnt from, in a random order."""
    own: Triples = triples[half_of(triples) == half]
    return own[np.argsort(triple_hashes(own))[: fewer_for_entities(TRIPLES_FITTED, n_entities)]]
