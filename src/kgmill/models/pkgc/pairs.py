"""Tuning an entailment model on pairs of a true triple and a rival, without teaching it that the unknown is false.

The loss asks only that the true triple beat its rival, and holds both scores near those of the untuned model.
"""

import numpy as np
import torch
from torch import Tensor

from kgmill.models.hardware import autocast, device
from kgmill.models.pkgc.model import AnyNetwork, AnyPrompter, score_prompts
from kgmill.models.pkgc.negatives import Examples
from kgmill.models.pkgc.settings import PkgcSettings
from kgmill.models.text.pretrained import pad

TEMPERATURE = 2.5
"""An entailment model's log-odds are about so many times too sure about triples."""
ANCHOR = 0.1
"""The weight of the squared distance from the untuned model's scores."""


class PairLoss:
    """Gives one process's share of the loss at any step. Make it before training, since it asks the untuned model."""

    def __init__(
        self, pairs: Examples, network: AnyNetwork, prompter: AnyPrompter, settings: PkgcSettings, own_share: slice
    ) -> None:
        self._per_batch, self._own_share = max(settings.processes, settings.batch_size // 2), own_share
        rng = np.random.default_rng(settings.seed)
        chosen = rng.permutation(len(pairs.negatives))[: self._per_batch * (settings.steps or 0)]
        triples = np.concatenate([pairs.positives[pairs.positive_of[chosen]], pairs.negatives[chosen]])
        self._prompts = prompter(triples, rng)
        with autocast():
            self._untuned = torch.from_numpy(score_prompts(network.eval(), self._prompts)).to(device())
        # A batch holds pairs of a similar length, so that it needs little padding.
        longest = np.reshape([len(prompt) for prompt in self._prompts], (2, -1)).max(axis=0)
        n_batches = -(-len(chosen) // self._per_batch)
        self._batches = rng.permutation(np.resize(np.argsort(longest, kind="stable"), (n_batches, self._per_batch)))

    def __call__(self, network: torch.nn.Module, step: int) -> Tensor:
        """Return this process's part of the mean loss over a step's pairs."""
        true_rows = self._batches[step % len(self._batches)][self._own_share]
        rows = np.concatenate([true_rows, true_rows + len(self._prompts) // 2])
        with autocast():
            logits = network(*pad([self._prompts[row] for row in rows]))
        return pair_loss(logits, self._untuned[rows]) / self._per_batch


def pair_loss(logits: Tensor, untuned: Tensor) -> Tensor:
    """Return the summed loss of n pairs. Both arguments hold the n true triples' scores, and then their rivals'."""
    true, rivals = (logits / TEMPERATURE).chunk(2)
    drift = ((logits - untuned) / TEMPERATURE).square().sum() / 2
    return torch.nn.functional.softplus(rivals - true).sum() + ANCHOR * drift
