"""Fine-tuning PKGC, in one process or, through Accelerate, in several."""

import math
import os
import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from accelerate import Accelerator

from kgmill.graph.queries import Integers
from kgmill.graph.vocabulary import Vocabulary
from kgmill.models.hardware import autocast, device
from kgmill.models.pkgc.defaults import chosen_encoder, with_defaults
from kgmill.models.pkgc.model import AnyNetwork, AnyPrompter, Pkgc, assemble, save_pkgc, score_prompts
from kgmill.models.pkgc.negatives import Examples
from kgmill.models.pkgc.network import weighted_loss
from kgmill.models.pkgc.pairs import PairLoss
from kgmill.models.pkgc.premises import hypotheses
from kgmill.models.pkgc.prompts import Tokens, support_sentences
from kgmill.models.pkgc.settings import PkgcSettings
from kgmill.models.scoring import batches
from kgmill.models.text.language import is_english
from kgmill.models.text.pretrained import Encoder, pad
from kgmill.models.training import Schedule, adam, set_rates, validation_curve
from kgmill.runtime.progress import track
from kgmill.runtime.workers import LOCAL, cores

BATCHES_SORTED_TOGETHER = 32
"""This many batches' prompts are sorted by length at a time, so that a batch needs little padding."""
FEWEST_ROUNDS = 4
MOST_STEPS_PER_ROUND = 2000
VALIDATION_TRIPLES_PER_STEP = 4
MOST_VALIDATION_TRIPLES = 1500


@dataclass(frozen=True)
class Job:
    """Everything that a training process needs."""

    folder: Path
    vocabulary: Vocabulary
    support: pa.Table
    train: Examples
    valid: Examples | None
    settings: PkgcSettings
    checkpoints: Path | None
    pairs: Examples


def train_pkgc(
    folder: Path,
    vocabulary: Vocabulary,
    train: Examples,
    settings: PkgcSettings,
    valid: Examples | None = None,
    attributes: pa.Table | None = None,
    checkpoints: Path | None = None,
    pairs: Examples | None = None,
) -> Pkgc:
    """Train a model and save it in `folder`. An entailment model learns from `pairs`, if they are given."""
    support = support_sentences(vocabulary, attributes, settings.support)
    job = Job(folder, vocabulary, support, train, valid, settings, checkpoints, pairs or train)
    if settings.processes == 1:
        _train(job)
    else:
        with tempfile.TemporaryDirectory() as meeting:
            work = partial(_train_as_one_of_many, job, Path(meeting) / "store")
            list(LOCAL.map(work, range(settings.processes), settings.processes))
    return Pkgc(folder)


def _train_as_one_of_many(job: Job, meeting: Path, rank: int) -> None:
    """Train as process `rank`. The processes meet through a file and talk over loopback, not over the network."""
    size = job.settings.processes
    threads = max(1, cores() // size)
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(size), LOCAL_WORLD_SIZE=str(size))
    loopback = "lo" if sys.platform == "linux" else "lo0"  # The name on macOS and the BSDs.
    os.environ.update(MASTER_ADDR="127.0.0.1", GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
    os.environ.update(OMP_NUM_THREADS=str(threads))
    torch.set_num_threads(threads)
    backend = "nccl" if device().type == "cuda" else "gloo"
    torch.distributed.init_process_group(backend, meeting.as_uri(), world_size=size, rank=rank)
    try:
        _train(job)
    finally:
        torch.distributed.destroy_process_group()


def _train(job: Job) -> None:
    accelerator, english = Accelerator(cpu=device().type == "cpu"), is_english(job.vocabulary)
    source = Encoder(chosen_encoder(job.settings, english), job.settings.section)
    torch.manual_seed(job.settings.seed)
    with accelerator.main_process_first():
        tokenizer, encoder = source.load(head=job.settings.prompt in (None, "entailment"))
    settings = with_defaults(job.settings, source.source, encoder.config, len(job.train.positives))
    wordings = []
    if settings.prompt == "entailment":
        wordings = hypotheses(job.vocabulary, job.train.positives, settings.templates, english)
        if not len(job.pairs.negatives):
            settings = settings.model_copy(update={"steps": 0})
    network, prompter = assemble(tokenizer, encoder, job.vocabulary, job.support, settings, wordings)
    curve = _tune(job, settings, network, prompter, accelerator) if settings.steps else []
    if accelerator.is_main_process:
        manifest = {"encoder": source.identity(), "settings": settings.model_dump(), "validation": curve}
        save_pkgc(job.folder, network, tokenizer, job.vocabulary, job.support, manifest | {"hypotheses": wordings})


def _tune(
    job: Job, settings: PkgcSettings, network: AnyNetwork, prompter: AnyPrompter, accelerator: Accelerator
) -> list[dict[str, float]]:
    """Train the network in place, and return its validation curve."""
    steps = settings.steps or 0
    rounds = batches(steps, min(math.ceil(steps / FEWEST_ROUNDS), MOST_STEPS_PER_ROUND))

    # A weight that the loss never reaches, such as a pooler's, would stall the other processes.
    network(pad(prompter(job.train.positives[:1]))[0]).sum().backward()
    for parameter in network.parameters():
        parameter.requires_grad_(parameter.grad is not None)
    weights = {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}
    new = [parameter for name, parameter in weights.items() if not name.startswith("encoder.")]
    pretrained = [parameter for name, parameter in weights.items() if name.startswith("encoder.")]
    optimiser, optimiser_state = adam(
        [{"params": pretrained, "peak": settings.learning_rate}, {"params": new, "peak": settings.prompt_learning_rate}]
    )
    synchronised = accelerator.prepare(network)
    own_share = slice(accelerator.process_index, None, accelerator.num_processes)
    reads = settings.prompt == "entailment"
    stream = BatchStream(job.train, prompter, settings)

    def triple_loss(model: torch.nn.Module, step: int) -> torch.Tensor:
        prompts, correct = stream.batch(step)
        with autocast():
            logits = model(*pad(prompts[own_share]))
        loss = weighted_loss(logits, torch.tensor(correct[own_share], device=device()), job.train.per_positive)
        return loss / settings.batch_size

    step_loss = PairLoss(job.pairs, network, prompter, settings, own_share) if reads else triple_loss

    def train_round(number: int, rng: np.random.Generator) -> None:
        network.train(settings.dropout)
        for step in track(range(rounds[number].start, rounds[number].stop), "pkgc, steps of this round"):
            accelerator.backward(step_loss(synchronised, step) * accelerator.num_processes)
            set_rates(optimiser, step, steps)
            optimiser.step()
            optimiser.zero_grad()

    def log_likelihood(examples: Examples) -> float:
        n_triples = min(VALIDATION_TRIPLES_PER_STEP * steps, MOST_VALIDATION_TRIPLES)
        count = math.ceil(n_triples / (1 + examples.per_positive))
        triples, correct = examples.labelled(np.arange(min(count, len(examples.positives))))
        network.eval()
        with autocast():
            logits = torch.from_numpy(score_prompts(network, prompter(triples[own_share])))
        loss = weighted_loss(logits, torch.tensor(correct[own_share]), examples.per_positive)
        return -float(accelerator.reduce(loss.to(device()), "sum")) / len(triples)

    is_main = accelerator.is_main_process
    schedule = Schedule(settings.section, len(rounds), settings.seed, settings.patience, job.checkpoints, is_main)
    # Validation counts every unknown triple as false, which is what an entailment model must not learn.
    validate = partial(log_likelihood, job.valid) if job.valid and len(job.valid.positives) and not reads else None
    history = schedule.run(weights, optimiser_state, train_round, validate)
    return validation_curve(rounds, history, "step", "log_likelihood")


class BatchStream:
    """Gives the batch of any step. A true triple stays beside its negatives, among prompts of a similar length."""

    def __init__(self, examples: Examples, prompter: AnyPrompter, settings: PkgcSettings) -> None:
        self._examples, self._prompter, self._settings = examples, prompter, settings
        self._size = settings.batch_size * BATCHES_SORTED_TOGETHER
        self._positives = math.ceil(self._size / (1 + examples.per_positive))
        self._order = np.random.default_rng(settings.seed).permutation(len(examples.positives))
        self._block = -1

    def batch(self, step: int) -> tuple[list[Tokens], list[bool]]:
        """Return a step's prompts, and whether each is of a true triple."""
        block, place = divmod(step, BATCHES_SORTED_TOGETHER)
        if block != self._block:
            self._fill(block)
        rows = self._batches[place]
        return [self._prompts[row] for row in rows], self._correct[rows].tolist()

    def _fill(self, block: int) -> None:
        """Write the prompts of a block of batches, and deal them into those batches."""
        rng = np.random.default_rng([self._settings.seed, block, 1])
        chosen = self._order.take(block * self._positives + np.arange(self._positives), mode="wrap")
        triples, self._correct = self._examples.labelled(chosen)
        self._prompts, self._block = self._prompter(triples, rng), block
        # A group is a true triple with its negatives. Groups are sorted by their longest prompt.
        groups = np.cumsum(self._correct) - 1
        longest = np.maximum.reduceat([len(prompt) for prompt in self._prompts], np.flatnonzero(self._correct))
        order = np.resize(np.argsort(longest[groups], kind="stable"), self._size)
        self._batches: Integers = rng.permutation(order.reshape(BATCHES_SORTED_TOGETHER, -1))
