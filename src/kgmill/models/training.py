"""What every model's training shares: seeding, early stopping on validation, and resuming after a kill."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from kgmill.errors import KgmillError
from kgmill.graph.budgets import fewer_for_entities
from kgmill.graph.queries import sample
from kgmill.graph.vocabulary import Triples
from kgmill.models.evaluation import evaluate
from kgmill.models.hardware import load_weights, to_arrays
from kgmill.models.scoring import Scorer
from kgmill.models.store import check_shapes, read_arrays, write_arrays
from kgmill.runtime.progress import say, track

SECONDS_BETWEEN_CHECKPOINTS = 30.0
WARM_UP_SHARE = 0.05
"""The share of the steps over which the learning rate rises to its peak."""
Tensors = Mapping[str, torch.Tensor]


@dataclass(frozen=True)
class Schedule:
    """Runs training in rounds, with a validation check after each.

    Each round has its own seed, so a resumed run repeats an unbroken one exactly.
    """

    name: str
    """The model's section of the settings, for messages."""
    rounds: int
    seed: int
    patience: int
    """Stop after this many rounds in a row that do not beat the best validation figure."""
    checkpoints: Path | None = None
    writes_checkpoints: bool = True
    """Of several processes that train one model, all read the checkpoint and one writes it."""

    def run(
        self,
        weights: Tensors,
        optimiser_state: Tensors,
        train_round: Callable[[int, np.random.Generator], None],
        validate: Callable[[], float] | None,
    ) -> list[float]:
        """Train the tensors in place, leave the best round's weights, and return each validation figure."""
        best = {name: tensor.detach().clone() for name, tensor in weights.items()} if validate else {}
        groups = {"weights": weights, "optimiser": optimiser_state, "best": best}
        state = {f"{group}.{name}": tensor for group, named in groups.items() for name, tensor in named.items()}
        file = self.checkpoints / "checkpoint.safetensors" if self.checkpoints else None
        done, history = 0, list[float]()
        if file and file.exists():
            saved = read_arrays(file)
            check_shapes(file, saved, {"done": (), "history": (None,)}, allow_others=True)
            done, history = int(saved.pop("done")), saved.pop("history").tolist()
            load_weights(state, saved, file)
            del saved
            say(f"{self.name}: resuming after round {done} of {self.rounds}")
        saved_at = time.monotonic()
        for number in track(range(done, self.rounds), f"{self.name}, rounds"):
            rounds_since_best = len(history) - 1 - np.argmax(history) if history else 0
            if rounds_since_best >= self.patience:
                break
            rng = np.random.default_rng([self.seed, number])
            torch.manual_seed(int(rng.integers(2**63)))
            train_round(number, rng)
            if not all(tensor.detach().sum().isfinite() for tensor in weights.values()):
                raise KgmillError(f"{self.name}: training diverged. Lower {self.name}.learning_rate.")
            if validate:
                history.append(validate())
                if np.argmax(history) == number:
                    _copy(weights, best)
            if file and self.writes_checkpoints and time.monotonic() - saved_at >= SECONDS_BETWEEN_CHECKPOINTS:
                progress = {"done": np.array(number + 1), "history": np.array(history)}
                write_arrays(file, to_arrays(state) | progress)
                saved_at = time.monotonic()
        _copy(best, weights)
        return history


def _copy(source: Tensors, target: Tensors) -> None:
    for name, tensor in source.items():
        target[name].detach().copy_(tensor)


def adam(groups: list[dict[str, Any]]) -> tuple[torch.optim.Optimizer, Tensors]:
    """Return AdamW over groups that each have `params` and a `peak` learning rate, and its state's tensors."""
    optimiser = torch.optim.AdamW(groups, lr=0.0, betas=(0.9, 0.98), weight_decay=0.0, fused=True)
    for group in groups:
        for parameter in group["params"]:
            parameter.grad = torch.zeros_like(parameter)
    optimiser.step()  # It moves nothing, but creates the state that a checkpoint is read into.
    optimiser.zero_grad()
    states = enumerate(optimiser.state.values())
    return optimiser, {f"{i}.{name}": tensor for i, state in states for name, tensor in state.items()}


def set_rates(optimiser: torch.optim.Optimizer, step: int, steps: int) -> None:
    """Set each group's learning rate for a step. It rises to its peak, and then falls towards zero."""
    rising = (step + 1) / (WARM_UP_SHARE * steps + 1)
    falling = 1 - step / steps
    for group in optimiser.param_groups:
        group["lr"] = group["peak"] * min(rising, falling)


def validation_mrr(
    scorer: Callable[[], Scorer], train: Triples, valid: Triples | None, most: int
) -> Callable[[], float] | None:
    """Return a function that measures the MRR of `scorer()` on at most `most` validation triples, if there are any."""
    if valid is None or not len(valid):
        return None
    chosen = sample(valid, fewer_for_entities(most, int(train[:, ::2].max(initial=0))))
    # Only these training triples can answer the sample's queries, so the filter needs no others.
    nearby = train[np.isin(train[:, 0], chosen[:, 0]) | np.isin(train[:, 2], chosen[:, 2])]
    return lambda: evaluate(scorer(), chosen, nearby, valid)["mrr"]


def validation_curve(rounds: list[slice], history: list[float], unit: str, figure: str) -> list[dict[str, float]]:
    """Return, for a manifest, the epoch or step at which each round ended, with its validation figure."""
    return [{unit: done.stop, figure: value} for done, value in zip(rounds, history, strict=False)]
