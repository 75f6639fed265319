"""PKGC's two networks: an encoder with soft tokens and a new output layer, or an entailment model with its own."""

from typing import Any

import torch
from torch import Tensor, nn

from kgmill.models.pkgc.prompts import POSITIONS
from kgmill.models.pkgc.settings import PkgcSettings
from kgmill.models.text.attention import BERT_LIKE, is_deberta_v3
from kgmill.models.text.pretrained import entailment_labels

INITIAL_SCALE = 0.01
"""The standard deviation of the numbers in an untrained soft token."""


class Network(nn.Module):
    """Gives each prompt one logit, which is the difference between the paper's two."""

    def __init__(self, encoder: Any, n_relations: int, settings: PkgcSettings) -> None:
        super().__init__()
        self.encoder = encoder
        words = encoder.get_input_embeddings().requires_grad_(False).weight
        count = max(1, n_relations * POSITIONS * settings.soft_tokens)
        self.soft_tokens = nn.Parameter(torch.randn(count, words.shape[1]) * INITIAL_SCALE)
        self.output = nn.Linear(encoder.config.hidden_size, 1)
        nn.init.zeros_(self.output.weight)
        if encoder.config.model_type in BERT_LIKE:
            encoder.pooler = None
        _trim(encoder, settings)

    def forward(self, tokens: Tensor, mask: Tensor | None = None) -> Tensor:
        """Return a logit for each row of token ids. The id −1 − i stands for soft token i."""
        words = self.encoder.get_input_embeddings()(tokens.clamp(min=0))
        soft = nn.functional.embedding((-1 - tokens).clamp(min=0), self.soft_tokens).to(words.dtype)
        inputs = torch.where(tokens[..., None] < 0, soft, words)
        cls_states: Tensor = self.encoder(inputs_embeds=inputs, attention_mask=mask).last_hidden_state[:, 0]
        return (cls_states.float() * self.output.weight).sum(dim=1) + self.output.bias


class EntailmentNetwork(nn.Module):
    """Gives each pair log P(entailment) − log P(contradiction)."""

    def __init__(self, encoder: Any, separator: int, settings: PkgcSettings) -> None:
        super().__init__()
        labels = entailment_labels(encoder.config)
        assert labels, "The settings ask for this network only if the encoder has the head."
        self.encoder, self._separator, self._labels = encoder, separator, labels
        encoder.get_input_embeddings().requires_grad_(False)
        _trim(encoder.base_model, settings)

    def forward(self, tokens: Tensor, mask: Tensor | None = None) -> Tensor:
        """Return a logit for each row of token ids."""
        inputs = {"input_ids": tokens, "attention_mask": mask}
        if getattr(self.encoder.config, "type_vocab_size", 0) > 1:  # BERT marks the tokens of a pair's second half.
            is_separator = (tokens == self._separator).long()
            inputs["token_type_ids"] = (is_separator.cumsum(dim=1) - is_separator).clamp(max=1)
        logits: Tensor = self.encoder(**inputs).logits.float()
        entailment, contradiction = self._labels
        return logits[:, entailment] - logits[:, contradiction]


def _trim(encoder: Any, settings: PkgcSettings) -> None:
    """Drop the layers that the settings leave out, freeze those that they keep fixed, and skip needless work."""
    if encoder.config.model_type in BERT_LIKE:
        encoder.encoder.layer = encoder.encoder.layer[: settings.layers]
        encoder.config.num_hidden_layers = len(encoder.encoder.layer)
    elif not is_deberta_v3(encoder.config):
        return
    layers = encoder.encoder.layer
    if frozen := int((settings.frozen_share or 0) * len(layers)):
        for name, parameter in encoder.named_parameters():
            parameter.requires_grad_(name.startswith("pooler."))
        layers[frozen:].requires_grad_(True)
    # After the last attention no token affects [CLS], so the rest of that layer skips them.
    layers[-1].attention.output.register_forward_pre_hook(lambda _, inputs: tuple(states[:, :1] for states in inputs))


def own_weights(network: nn.Module) -> dict[str, Tensor]:
    """Return a network's weights that are not its encoder's, by name."""
    return {name: tensor for name, tensor in network.state_dict().items() if not name.startswith("encoder.")}


def weighted_loss(logits: Tensor, correct: Tensor, per_positive: float) -> Tensor:
    """Return the summed cross-entropy, in which a false triple counts 1/K."""
    weights = torch.where(correct, 1.0, 1 / per_positive)
    return nn.functional.binary_cross_entropy_with_logits(logits, correct.float(), weights, reduction="sum")
