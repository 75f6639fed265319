"""Attention for short inputs on a CPU, where the kernels that suit long inputs or a GPU waste most of their time."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

BERT_LIKE = ("bert", "camembert", "electra", "roberta", "xlm-roberta")
"""Encoders whose layers are laid out as BERT's are. Others work too, without the shortcuts."""


def is_deberta_v3(config: Any) -> bool:
    """Return whether an encoder has DeBERTa v3's layers, which differ from BERT's only in their attention."""
    if config.model_type != "deberta-v2" or getattr(config, "conv_kernel_size", 0):
        return False
    is_disentangled = config.relative_attention and set(config.pos_att_type or ()) == {"c2p", "p2c"}
    return bool(is_disentangled and getattr(config, "share_att_key", False))


def speed_up_attention(model: Any) -> None:
    """Give a model the faster attention of its family, if there is one. Its outputs stay the same."""
    import transformers

    if model.config.model_type in BERT_LIKE:
        transformers.AttentionInterface.register("short", _plain_attention)
        transformers.AttentionMaskInterface.register("short", transformers.masking_utils.eager_mask)
        model.set_attn_implementation("short")
    elif is_deberta_v3(model.config):
        for layer in model.base_model.encoder.layer:
            layer.attention.self.forward = partial(_disentangled_attention, layer.attention.self)


def _plain_attention(
    _: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scaling: float, dropout: float, **__: Any
) -> tuple[Tensor, None]:
    """Compute plain attention, which on a CPU and short inputs is much faster than PyTorch's fused kernel."""
    logits = (query @ key.transpose(2, 3)).float().mul_(scaling)
    weights = (logits if mask is None else logits.add_(mask)).softmax(dim=3).to(value.dtype)
    return (torch.nn.functional.dropout(weights, dropout) @ value).transpose(1, 2), None


def _disentangled_attention(
    module: Any, states: Tensor, mask: Tensor, *_: Any, relative_pos: Tensor, rel_embeddings: Tensor, **__: Any
) -> tuple[Tensor, None]:
    """Compute DeBERTa's attention (He et al. 2021, equation 4) from only those distances that occur in the input.

    transformers computes all 512 for each input. `states` has shape (batch, n, width) and `mask` (batch, 1, n, n).
    """
    batch, n, width = states.shape
    heads, span = module.num_attention_heads, module.pos_ebd_size
    rows = (relative_pos.reshape(n, n) + span).clamp(0, 2 * span - 1)
    distances, rows = rel_embeddings[rows.min() : rows.max() + 1], rows - rows.min()

    def by_head(vectors: Tensor) -> Tensor:
        """Move the heads to the front: (..., width) becomes (heads, ..., width / heads)."""
        return torch.unflatten(vectors, -1, (heads, -1)).movedim(-2, 0).contiguous()

    def with_distances(content: Tensor, projection: Any, chosen: Tensor) -> Tensor:
        products: Tensor = content.flatten(1, 2) @ by_head(projection(distances)).transpose(1, 2)
        return products.view(heads, batch, n, -1).gather(3, chosen.expand(heads, batch, n, n))

    query, key, value = (by_head(part(states)) for part in (module.query_proj, module.key_proj, module.value_proj))
    logits = (query @ key.transpose(2, 3)).float()
    logits += with_distances(query, module.key_proj, rows)
    logits += with_distances(key, module.query_proj, rows.T).transpose(2, 3)
    logits = logits.mul_(1 / math.sqrt(3 * width / heads))
    logits.masked_fill_(mask[:, 0] == 0, torch.finfo(logits.dtype).min)
    weights = module.dropout(logits.softmax(dim=3).to(value.dtype))
    return (weights @ value).movedim(0, 2).flatten(2), None
