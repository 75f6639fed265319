"""Training DRaM."""

import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

from kgmill.graph.queries import both_ways
from kgmill.graph.vocabulary import Triples, Vocabulary
from kgmill.models.dram.controller import HIDDEN, Controller, read_relations
from kgmill.models.dram.model import Dram
from kgmill.models.dram.operators import Operators
from kgmill.models.dram.settings import DramSettings
from kgmill.models.scoring import batches
from kgmill.models.text.language import is_english
from kgmill.models.text.pretrained import Encoder
from kgmill.models.text.settings import default_encoder
from kgmill.models.text.vectors import text_labels
from kgmill.models.training import Schedule, adam, set_rates, validation_curve, validation_mrr

EDGES_PER_QUERY = 1e6
"""Where walks of three steps would cross more edges than this, the default rule has two atoms."""
EDGES_IN_ALL = 1.8e9
"""The default number of steps crosses at most about this many edges."""
EXAMPLES_PER_TRIPLE = 4
MOST_EXAMPLES = 150_000
FEWEST_STEPS = 60
ROUNDS = 6
MOST_VALIDATION_TRIPLES = 1000


def train_dram(
    train: Triples,
    vocabulary: Vocabulary,
    settings: DramSettings,
    valid: Triples | None = None,
    checkpoints: Path | None = None,
) -> Dram:
    """Train DRaM, and return it as it was at its best validation MRR. Without `valid`, every step runs."""
    graph = Operators.of(train, vocabulary.n_entities, vocabulary.n_relations)
    length = settings.length or (3 if graph.edges_visited(3) <= EDGES_PER_QUERY else 2)
    examples = min(EXAMPLES_PER_TRIPLE * len(train), MOST_EXAMPLES, EDGES_IN_ALL / graph.edges_visited(length))
    steps = settings.steps or max(FEWEST_STEPS, math.ceil(examples / settings.batch_size))

    names = text_labels(vocabulary.relations)
    source = settings.encoder or default_encoder(is_english(vocabulary))
    encoder = Encoder(source, settings.section) if settings.language_model and any(names) else None
    states = read_relations(encoder, names, length) if encoder else torch.zeros(2 * len(names), length + 1, HIDDEN)
    torch.manual_seed(settings.seed)
    model = Dram(Controller(states, settings.chains, settings.mlp), graph, {})
    weights = dict(model.controller.named_parameters())
    optimiser, optimiser_state = adam([{"params": list(weights.values()), "peak": settings.learning_rate}])
    rounds = batches(steps, math.ceil(steps / ROUNDS))
    rows = both_ways(train, vocabulary.n_relations)

    def train_round(number: int, rng: np.random.Generator) -> None:
        with ThreadPoolExecutor() as pool:
            for step in range(rounds[number].start, rounds[number].stop):
                batch = rows[rng.integers(len(rows), size=settings.batch_size)]
                model.backward(batch, settings.sharpness, pool)
                set_rates(optimiser, step, steps)
                optimiser.step()
                optimiser.zero_grad()

    schedule = Schedule(settings.section, len(rounds), settings.seed, settings.patience, checkpoints)
    validate = validation_mrr(lambda: model, train, valid, min(MOST_VALIDATION_TRIPLES, steps))
    history = schedule.run(weights, optimiser_state, train_round, validate)
    model.manifest = {
        "encoder": encoder.identity() if encoder else None,
        "settings": settings.model_dump() | {"length": length, "steps": steps},
        "validation": validation_curve(rounds, history, "step", "mrr"),
    }
    return model
