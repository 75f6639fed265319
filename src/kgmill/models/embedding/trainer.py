"""One fast trainer for every interaction: a softmax over answers, with inverse relations, N3 and Adagrad.

Three things make it fast. A query is scored once for all its answers. The softmax runs over the batch's own
entities and a shared sample, each weighted by the inverse of its chance to be there, so it estimates the full
softmax. Only those entities' rows are read and updated.
"""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kgmill.errors import KgmillError
from kgmill.graph.budgets import MANY_ENTITIES
from kgmill.graph.queries import Integers, KnownAnswers, spans, starts_run
from kgmill.graph.vocabulary import Triples
from kgmill.models.embedding.hyperparameters import Hyperparameters, choose_hyperparameters
from kgmill.models.embedding.interactions import INITIAL_SCALE, INTERACTIONS, Interaction
from kgmill.models.embedding.model import Embedding
from kgmill.models.embedding.settings import EmbedSettings
from kgmill.models.hardware import autocast, device, fast_dtype
from kgmill.models.scoring import batches
from kgmill.models.text.vectors import TextVectors
from kgmill.models.training import Schedule, validation_curve, validation_mrr
from kgmill.runtime.progress import track

ANSWERS_PER_QUERY = 32
"""A query with more answers is split, so that no hub takes over a batch."""
STEPS_PER_ROUND = 200
"""A round has enough epochs for about this many steps, unless that would leave fewer than FEWEST_ROUNDS."""
FEWEST_ROUNDS = 5
VALIDATION_TRIPLES = 2000
SAMPLING_POWER = 0.75
"""An entity's chance to be sampled follows its frequency to this power, as in word2vec."""
COLUMNS_PER_SHAPE = 32
"""torch compiles a bfloat16 product for each new shape. So a large graph's softmax has a multiple of so many."""
EPSILON = 1e-12
ENTITIES_AT_ONCE = 2**16
TEXT_PENALTY = 0.3
"""The weight of an L2 penalty on how far an entity strays from the projection of its text."""
NETWORK_RATE = 0.1
"""The learning rate of weights that all entities share, as a share of the embeddings' rate."""


def train_embedding(
    train: Triples,
    n_entities: int,
    n_relations: int,
    settings: EmbedSettings,
    valid: Triples | None = None,
    text: TextVectors | None = None,
    checkpoints: Path | None = None,
) -> Embedding:
    """Train an embedding, and return it as it was at its best validation MRR. With no `valid`, all epochs run."""
    if not len(train):
        raise KgmillError("There are no training triples to learn an embedding from.")
    kind = INTERACTIONS[settings.model.lower()]
    chosen = choose_hyperparameters(settings, train, validated=valid is not None and len(valid) > 0)
    text = text if text and settings.text and text.present.any() else None
    torch.manual_seed(chosen.seed)
    trainer = Trainer(KnownAnswers(train, n_entities, n_relations), kind, chosen, text)
    epochs_per_round = math.ceil(min(STEPS_PER_ROUND / trainer.steps_per_epoch, chosen.epochs / FEWEST_ROUNDS))
    rounds = batches(chosen.epochs, epochs_per_round)

    def train_round(number: int, rng: np.random.Generator) -> None:
        for _ in range(rounds[number].start, rounds[number].stop):
            trainer.epoch(rng)

    schedule = Schedule(settings.section, len(rounds), chosen.seed, settings.patience, checkpoints)
    validate = validation_mrr(lambda: trainer.embedding({}), train, valid, VALIDATION_TRIPLES)
    history = schedule.run(trainer.weights, trainer.squared_gradients, train_round, validate)
    return trainer.embedding(
        {
            "encoder": text.encoder if text else None,
            "settings": asdict(chosen),
            "best_epoch": rounds[int(np.argmax(history)) if history else -1].stop,
            "validation": validation_curve(rounds, history, "epoch", "mrr"),
        }
    )


class Trainer:
    """Holds an embedding's weights and Adagrad's state, and computes the entities' gradients by hand.

    `table` has a row for each entity, and `shared` holds the weights that all entities use.
    """

    def __init__(
        self, known: KnownAnswers, kind: type[Interaction], chosen: Hyperparameters, text: TextVectors | None
    ) -> None:
        self.chosen = chosen
        self._group_answers(known.rows())
        self._prepare_sampling(known.n_entities)
        self.interaction = kind(2 * known.n_relations, chosen.dimension).to(device())
        self.table = torch.randn(known.n_entities, chosen.dimension + kind.biased, device=device())
        # An entity with no training triple starts at zero, so that only its text places it.
        self.table *= _tensor(self.frequency > 0)[:, None] * INITIAL_SCALE
        self.shared: dict[str, Tensor] = dict(self.interaction.named_parameters())
        self.text = None
        if text:
            # The text vectors are centred on their mean, and stay zero for the entities that have no text.
            self.text = _tensor(text.vectors).to(fast_dtype(), copy=True)
            self.text -= _tensor(text.vectors.sum(axis=0) / text.present.sum())
            self.text *= _tensor(text.present)[:, None] * chosen.text_weight
            self.text_penalty = _tensor(text.present) * (TEXT_PENALTY * chosen.text_weight**2)
            self.shared["text"] = self.table.new_zeros(self.text.shape[1], self.table.shape[1]).requires_grad_()
        learned = {"table": self.table, **self.shared}
        self.weights = {**dict(self.interaction.named_buffers()), **learned}
        self.squared_gradients = {name: torch.full_like(tensor, EPSILON) for name, tensor in learned.items()}

    def _group_answers(self, rows: Integers) -> None:
        """Split sorted rows of query and answer into groups. Each is one query, with a run of `self.answers`."""
        position = np.arange(len(rows))
        place_in_query = position - np.maximum.accumulate(position * starts_run(rows[:, :2]))
        self.starts = np.flatnonzero(place_in_query % ANSWERS_PER_QUERY == 0)
        self.counts = np.diff(self.starts, append=len(rows))
        self.queries, self.answers = rows[self.starts, :2], rows[:, 2].copy()
        self.steps_per_epoch = math.ceil(len(self.starts) / self.chosen.batch_size)

    def _prepare_sampling(self, n_entities: int) -> None:
        """Work out each entity's chance to be in a step's softmax, and the bias that corrects for it."""
        self.frequency = np.bincount(self.answers, minlength=n_entities)
        self.seen = np.flatnonzero(self.frequency)
        self.is_sampled = len(self.seen) > 2 * self.chosen.negatives
        share = self.frequency**SAMPLING_POWER / np.sum(self.frequency**SAMPLING_POWER)
        self.cumulative = np.cumsum(share)
        in_batch = (self.frequency + np.bincount(self.queries[:, 0], minlength=n_entities)) / self.steps_per_epoch
        # The number of times that an entity turns up in a step is about Poisson.
        chance = -np.expm1(-np.maximum(in_batch + self.chosen.negatives * share, EPSILON))
        self.sampling_bias = _tensor(-np.log(chance) * self.is_sampled).float()
        self.column_of = np.cumsum(self.frequency > 0) - 1

    def epoch(self, rng: np.random.Generator) -> None:
        """Pass once over the training triples, in a random order."""
        self.interaction.train()
        groups = np.array_split(rng.permutation(len(self.starts)), self.steps_per_epoch)
        for batch in track(groups, "embed, steps of this epoch"):
            query_of, positions = spans(self.starts[batch], self.counts[batch])
            given, relations = self.queries[batch].T
            answers = self.answers[positions]
            columns = self.seen
            if self.is_sampled:
                columns = self._sample_columns(np.concatenate([given, answers]), rng)
                self.column_of[columns] = np.arange(len(columns))
            parts = (columns, self.column_of[given], relations, query_of, self.column_of[answers], self.counts[batch])
            self._step(*map(_tensor, parts))

    def _sample_columns(self, own: Integers, rng: np.random.Generator) -> Integers:
        """Return the distinct entities of a step's softmax: the batch's own, and a random sample."""
        draws = np.sort(rng.random(self.chosen.negatives))
        drawn = np.searchsorted(self.cumulative, draws * self.cumulative[-1])
        entities = np.sort(np.concatenate([own, drawn]))
        columns: Integers = entities[np.diff(entities, prepend=-1) > 0]
        if len(self.seen) > MANY_ENTITIES:
            is_spare = np.ones(len(columns), np.bool_)
            is_spare[columns.searchsorted(own)] = False
            return np.delete(columns, rng.permutation(np.flatnonzero(is_spare))[: len(columns) % COLUMNS_PER_SHAPE])
        return columns

    def _step(
        self, columns: Tensor, given: Tensor, relations: Tensor, query_of: Tensor, answers: Tensor, counts: Tensor
    ) -> None:
        """Take one step of gradient descent on a batch.

        `columns` are the softmax's entities, and `given` and `answers` are positions among them. `query_of` says
        which query each answer belongs to, and `counts` how many answers each query has.
        """
        interaction, dtype = self.interaction, fast_dtype()
        rows = self.table.index_select(0, columns)
        vectors = rows
        if self.text is not None:
            text = self.text.index_select(0, columns)
            vectors = rows + text @ self.shared["text"].detach().to(dtype)
        inputs = vectors.index_select(0, given).requires_grad_()
        with autocast():
            queries = interaction(inputs, relations)

        # −‖q − t‖²/2 is q·t − ‖t‖²/2, plus a term that the softmax ignores.
        bias = correction = self.sampling_bias.index_select(0, columns)
        if interaction.distance:
            bias = correction - vectors.square().sum(dim=1) / 2
        left, right = queries.detach().to(dtype), vectors.to(dtype)
        logits = torch.addmm(bias.to(dtype), left, right.T)
        if self.is_sampled:  # A query's own answers are there for certain.
            logits[query_of, answers] -= correction[answers].to(dtype)
        # The gradient of the summed cross-entropy is count · (softmax − the answers' share).
        error = logits.softmax(dim=1)
        error[query_of, answers] -= (1 / counts[query_of]).to(dtype)
        weight = counts[:, None].float()
        queries.backward(((error @ right) * weight).to(queries.dtype))
        gradient = (error.T @ (left * weight).to(dtype)).float()
        if interaction.distance:
            gradient.addcmul_((weight.T.to(dtype) @ error).T.float(), vectors, value=-1)
        assert inputs.grad is not None
        gradient.index_add_(0, given, inputs.grad)

        # The N3 penalty counts a vector once for each triple that uses it.
        n3 = 3 * self.chosen.regularisation
        uses = torch.bincount(answers, minlength=len(columns)).index_add_(0, given, counts)
        gradient.addcmul_(interaction.n3_gradient(vectors), uses[:, None].float(), value=n3)
        if interaction.relations.grad is not None:
            asked = torch.bincount(relations[query_of], minlength=len(interaction.relations))
            penalty = interaction.n3_gradient(interaction.relations.detach())
            interaction.relations.grad.addcmul_(penalty, asked[:, None].float(), value=n3)
        if self.text is not None:
            self.shared["text"].grad = (text.T @ gradient.to(dtype)).float()
            gradient.addcmul_(rows, ((uses > 0) * self.text_penalty[columns])[:, None])
        self._update(columns, rows, gradient)

    def _update(self, columns: Tensor, rows: Tensor, gradient: Tensor) -> None:
        """Apply Adagrad to the rows of the entities in `columns`, and to the shared weights."""
        rate = self.chosen.learning_rate
        squares = self.squared_gradients["table"].index_select(0, columns).addcmul_(gradient, gradient)
        self.squared_gradients["table"].index_copy_(0, columns, squares)
        self.table.index_copy_(0, columns, rows.addcmul_(gradient, squares.rsqrt_(), value=-rate))
        for name, weights in self.shared.items():
            if weights.grad is not None:
                squares = self.squared_gradients[name].addcmul_(weights.grad, weights.grad)
                share = 1 if name in ("relations", "phases") else NETWORK_RATE
                weights.detach().addcmul_(weights.grad, squares.rsqrt(), value=-rate * share)
                weights.grad = None

    def embedding(self, manifest: dict[str, Any]) -> Embedding:
        """Return the embedding as it stands, with each entity's projected text added to its vector."""
        entities = self.table
        if self.text is not None:
            entities = entities.clone()
            for rows in batches(len(entities), ENTITIES_AT_ONCE):
                entities[rows].addmm_(self.text[rows].float(), self.shared["text"].detach())
        return Embedding(self.interaction, entities, manifest)


def _tensor(array: Any) -> Tensor:
    return torch.as_tensor(array, device=device())
