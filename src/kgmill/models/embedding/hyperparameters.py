"""Choosing the embedding's settings that were left null, from the graph's size and density.

Sparse graphs overfit within a few epochs and want a heavy penalty, while small dense ones want many dimensions.
The constants were tuned for ComplEx on the validation triples of the benchmark graphs.
"""

import math
from dataclasses import dataclass

import numpy as np

from kgmill.graph.budgets import fewer_for_triples
from kgmill.graph.vocabulary import Triples
from kgmill.models.embedding.interactions import INTERACTIONS
from kgmill.models.embedding.settings import EmbedSettings

DEFAULTS_BY_SIZE = ((500, 1024, 1024), (5000, 512, 1024), (200_000, 256, 1024), (math.inf, 128, 512))
"""Up to so many entities, this dimension and this number of negatives."""
BATCH_SIZES = (128, 512)
"""Between these, a batch has about one query for every four entities."""
EPOCHS = (5, 60)
TRIPLES_TRAINED_ON = (4e5, 5e6)
"""Within these totals, and within EPOCHS, there is an epoch for every two triples that the mean entity is in."""
EARLY_STOPPING_ALLOWANCE = 3
"""Where validation can stop training, it may run this many times as long."""
N3_TIMES_DEGREE = 0.3
N3_WEIGHTS = (0.005, 0.05)
FULL_TEXT_DEGREE = 8
"""Above this mean degree the text counts for less, since a dense graph says more about an entity than its text."""
LEARNING_RATE = 0.1
"""A large graph gets fewer than the fewest EPOCHS, and a rate that is higher by as much."""


@dataclass(frozen=True)
class Hyperparameters:
    """The settings that an embedding is trained with, none of them null."""

    model: str
    dimension: int
    epochs: int
    batch_size: int
    negatives: int
    learning_rate: float
    regularisation: float
    text_weight: float
    seed: int


def fewer_epochs(count: int, n_triples: int) -> int:
    """Return a number of epochs as a large graph can afford it, which is never less than two."""
    return max(2, fewer_for_triples(count, n_triples))


def choose_hyperparameters(settings: EmbedSettings, train: Triples, validated: bool = False) -> Hyperparameters:
    """Return the settings with each null filled in. `validated` says whether validation can stop training early."""
    interaction = INTERACTIONS[settings.model.lower()]
    entities = np.count_nonzero(np.bincount(train[:, ::2].ravel()))
    degree = 2 * len(train) / float(entities)
    dimension, negatives = next(defaults for most, *defaults in DEFAULTS_BY_SIZE if entities <= most)
    epochs = np.clip(degree / 2, *np.divide(TRIPLES_TRAINED_ON, len(train)))
    fewest = fewer_epochs(EPOCHS[0], len(train))
    epochs = np.clip(epochs, fewest, EPOCHS[1])
    learning_rate = round(LEARNING_RATE * max(1.0, EPOCHS[0] / float(epochs)), 3)
    epochs *= fewer_epochs(EARLY_STOPPING_ALLOWANCE, len(train)) if validated else 1
    batch_size = np.clip(2 ** round(math.log2(entities / 4 + 1)), *BATCH_SIZES)
    regularisation = interaction.regularisation * float(np.clip(N3_TIMES_DEGREE / degree, *N3_WEIGHTS))
    return Hyperparameters(
        model=settings.model,
        dimension=settings.dimension or min(dimension, interaction.most_dimensions),
        epochs=settings.epochs or int(epochs),
        batch_size=settings.batch_size or int(batch_size),
        negatives=settings.negatives or negatives,
        learning_rate=settings.learning_rate or learning_rate,
        regularisation=round(regularisation, 4) if settings.regularisation is None else settings.regularisation,
        text_weight=round(min(1.0, FULL_TEXT_DEGREE / degree), 3),
        seed=settings.seed,
    )
