"""The embedding trainer against PyKEEN, and alone on a large synthetic graph.

python benchmarks/embedding_speed.py race GRAPH SECONDS [RECIPE]...   the CPU time to the same validation MRR
python benchmarks/embedding_speed.py scale [TRIPLES]
"""

import resource
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import torch
from common import print_table
from model_stages import Graph
from races import cpu_timed, use_one_core

from kgmill.graph.queries import KnownAnswers, sample
from kgmill.models.embedding.hyperparameters import choose_hyperparameters
from kgmill.models.embedding.interactions import ComplEx
from kgmill.models.embedding.model import Embedding
from kgmill.models.embedding.settings import EmbedSettings
from kgmill.models.embedding.trainer import Trainer, train_embedding
from kgmill.models.evaluation import evaluate

DIMENSION = 256
CHECKS = 20
"""PyKEEN is validated so many times in its allowance, even within an epoch. kgmill is validated after whole epochs."""
VALIDATION_TRIPLES = 2000
TARGETS = (0.9, 1.0)
"""The shares of PyKEEN's best MRR at which the times are compared."""


class Recipe(NamedTuple):
    """One way to train PyKEEN's ComplEx. All have kgmill's inverse relations, softmax and Adagrad."""

    batch_size: int
    negatives: int | None
    """With None, the softmax is over all entities."""
    penalised: bool
    """Whether it has the penalty on cubed norms, with kgmill's weight. PyKEEN's steps are quicker without."""


RECIPES = {
    "all": Recipe(512, None, False),
    "all-penalised": Recipe(512, None, True),
    "sampled": Recipe(2048, 8, False),
    "sampled-penalised": Recipe(2048, 8, True),
}


class Point(NamedTuple):
    seconds: float
    """The CPU time of set-up and training so far, without validation."""
    mrr: float


def as_embedding(weights: dict) -> Embedding:
    """PyKEEN's ComplEx weights in kgmill's layout, for a quick evaluation."""
    entities, relations = (
        weights[f"{kind}_representations.0._embeddings.weight"].view(-1, DIMENSION // 2, 2).transpose(1, 2).flatten(1)
        for kind in ("entity", "relation")
    )
    interaction = ComplEx(len(relations), DIMENSION)
    interaction.relations.data = torch.cat([relations[0::2], relations[1::2]])
    return Embedding(interaction, entities, {})


def train_pykeen(graph: Graph, recipe: Recipe, after_batch: Callable[[torch.nn.Module], None]) -> None:
    """Train until `after_batch` raises."""
    from pykeen import models, training, triples

    class Callback(training.TrainingCallback):
        def post_batch(self, *_, **__):
            after_batch(self.model)

    def small(weights):
        return torch.nn.init.normal_(weights, std=1e-2)

    penalty = choose_hyperparameters(EmbedSettings(), graph.train).regularisation
    factory = triples.CoreTriplesFactory.create(torch.tensor(graph.train), *graph.sizes, create_inverse_triples=True)
    model = models.ComplEx(
        triples_factory=factory,
        embedding_dim=DIMENSION // 2,
        loss="crossentropy",
        entity_initializer=small,
        relation_initializer=small,
        regularizer="powersum" if recipe.penalised else None,
        regularizer_kwargs={"p": 3.0, "weight": penalty, "normalize": False},
        random_seed=0,
    )
    optimiser = torch.optim.Adagrad(model.parameters(), lr=0.1, fused=True)
    options = {"model": model, "triples_factory": factory, "optimizer": optimiser}
    options["automatic_memory_optimization"] = False
    if recipe.negatives:
        loop = training.SLCWATrainingLoop(negative_sampler_kwargs={"num_negs_per_pos": recipe.negatives}, **options)
    else:
        loop = training.LCWATrainingLoop(**options)
    loop.train(factory, sys.maxsize, recipe.batch_size, callbacks=Callback(), use_tqdm=False, pin_memory=False)


def own_curve(graph: Graph, validate: Callable[[Embedding], float]) -> Iterator[Point]:
    """Train kgmill's ComplEx once, with its defaults but for the dimension, and yield a point after each epoch."""

    def set_up() -> Trainer:
        chosen = choose_hyperparameters(EmbedSettings(dimension=DIMENSION), graph.train)
        return Trainer(KnownAnswers(graph.train, *graph.sizes), ComplEx, chosen, None)

    (trainer, seconds), rng = cpu_timed(set_up), np.random.default_rng(0)
    while True:
        seconds += cpu_timed(lambda: trainer.epoch(rng))[1]
        yield Point(seconds, validate(trainer.embedding({})))


def duel(graph: Graph, recipe: Recipe, allowance: float) -> tuple[list[Point], list[Point]]:
    """Return PyKEEN's curve and kgmill's. After each of PyKEEN's checks, kgmill trains until it has caught up."""
    valid, theirs, ours = sample(graph.valid, VALIDATION_TRIPLES), [], []

    def validate(model: Embedding) -> float:
        return evaluate(model, valid, graph.everything)["mrr"]

    own_points, started = own_curve(graph, validate), time.process_time()

    def after_batch(model: torch.nn.Module) -> None:
        nonlocal started
        seconds = time.process_time() - started
        if seconds < allowance * (len(theirs) + 1) / CHECKS:
            return
        theirs.append(Point(seconds, validate(as_embedding(model.state_dict()))))
        while not ours or (ours[-1].mrr < theirs[-1].mrr and ours[-1].seconds < allowance):
            ours.append(next(own_points))
        if seconds >= allowance:
            raise TimeoutError
        started = time.process_time() - seconds

    with suppress(TimeoutError):
        train_pykeen(graph, recipe, after_batch)
    return theirs, ours


def seconds_to(target: float, curve: list[Point]) -> float:
    return next((point.seconds for point in curve if point.mrr >= target), np.inf)


def race(name: str, allowance: str, *recipes: str) -> None:
    """Each recipe gets `allowance` CPU seconds. At each target, the quickest of them is compared with kgmill."""
    import pykeen.models
    import pykeen.training  # noqa: F401  Importing is not timed.

    graph = Graph(name)
    use_one_core()
    torch.set_num_threads(1)
    duels = {recipe: duel(graph, RECIPES[recipe], float(allowance)) for recipe in recipes or RECIPES}
    best = {recipe: max(point.mrr for point in theirs) for recipe, (theirs, _) in duels.items()}
    print_table(["PyKEEN's recipe", "Best validation MRR"], ([recipe, f"{mrr:.3f}"] for recipe, mrr in best.items()))

    def row(target: float) -> list[str]:
        recipe = min(duels, key=lambda recipe: seconds_to(target, duels[recipe][0]))
        theirs, ours = (seconds_to(target, curve) for curve in duels[recipe])
        return [f"{target:.3f}", recipe, f"{theirs:.1f}", f"{ours:.1f}", f"{theirs / ours:.1f}×"]

    header = ["Validation MRR", "Quickest recipe", "PyKEEN, CPU seconds", "kgmill, CPU seconds", "Ratio"]
    print_table(header, (row(share * max(best.values())) for share in TARGETS))


def scale(count: str = "10000000") -> None:
    """A tenth as many entities as triples, 100 relations, and tails with a heavy-tailed degree."""
    n, rng = int(count), np.random.default_rng(0)
    tails = (n // 10 * rng.random(n) ** 3).astype(np.int64)
    triples = np.column_stack([rng.integers(n // 10, size=n), rng.integers(100, size=n), tails])
    seconds = cpu_timed(lambda: train_embedding(triples, n // 10, 100, EmbedSettings(epochs=1)))[1]
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    row = [f"{n // 10:,}", f"{n:,}", f"{seconds:.0f}", f"{memory:.1f}"]
    print_table(["Entities", "Triples", "CPU seconds for set-up and one epoch", "GB"], [row])


if __name__ == "__main__":
    {"race": race, "scale": scale}[sys.argv[1]](*sys.argv[2:])
