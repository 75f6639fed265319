"""Encoding text as one vector from an encoder's last states, as sentence-transformers computes it."""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from kgmill.io.memo import memoised
from kgmill.models.hardware import fast_dtype
from kgmill.models.text.pretrained import Encoder, encoder_recipe, equal_lengths, token_limit, tokenize
from kgmill.models.text.settings import DEFAULT_ENCODER, MULTILINGUAL_ENCODER, EncodeSettings, encoder_folder
from kgmill.models.text.static import static_vectors
from kgmill.models.text.vectors import TextVectors
from kgmill.runtime.progress import say
from kgmill.runtime.workers import LOCAL, Workers

TEXTS_PER_SHARD = 4096
MOST_TEXTS_READ = 200_000
"""By default, a graph with more texts gets static vectors."""
POOLINGS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "mean": lambda states: states.mean(dim=1),
    "cls": lambda states: states[:, 0],
    "max": lambda states: states.amax(dim=1),
}
"""Each takes states of shape (texts, tokens, width)."""
E5 = re.compile(r"(^|[/-])e5-(small|base|large)(?!.*instruct)", re.IGNORECASE)
"""This family's files do not say that it was trained with a prefix. Only its documentation does."""


def encode_entities(texts: list[str | None], settings: EncodeSettings, workers: Workers = LOCAL) -> TextVectors:
    """Encode each entity's text, where it has one. A text whose vector `workers.memo` holds is not encoded again."""
    encoder = Encoder(settings.encoder or DEFAULT_ENCODER, settings.section)
    pooling = settings.pooling or own_pooling(encoder)
    prefix = own_prefix(encoder) if settings.prefix is None else settings.prefix
    written, identity = [prefix + text for text in texts if text], encoder.identity()
    work = partial(encode_texts, encoder.with_absolute_path(), settings.max_tokens, pooling)
    folder = list(map(Path, encoder_folder(encoder.source)))
    recipe = encoder_recipe(__name__, folder, [identity["revision"], settings.max_tokens, pooling])

    def read(own: list[str]) -> NDArray[np.float16]:
        return memoised(work, own, np.float16, recipe, workers, TEXTS_PER_SHARD, "encode, shards")

    is_static = len(written) > MOST_TEXTS_READ if settings.static is None else settings.static
    encoded = static_vectors(written, read, encoder, settings.max_tokens, workers) if is_static else read(written)
    _loaded.cache_clear()
    present = np.array([text is not None for text in texts])
    vectors = np.zeros((len(texts), encoded.shape[1]), np.float32)
    vectors[present] = encoded
    return TextVectors(vectors, present, identity | {"pooling": pooling, "prefix": prefix}, is_static)


def own_pooling(encoder: Encoder) -> str:
    """Return the pooling that an encoder's sentence-transformers files name. With no such files it is the mean."""
    config = _own_file(encoder, "1_Pooling/config.json")
    flags = [key.removeprefix("pooling_mode_") for key, on in config.items() if on is True and "_mode_" in key]
    # The mean and the sum over the root of the length point the same way.
    modes = {str(mode).partition("_")[0] for mode in flags or [config.get("pooling_mode", "mean")]}
    if len(modes) > 1 or not modes <= POOLINGS.keys():
        say(f"{encoder.source} pools by {' and '.join(sorted(modes))}, which kgmill cannot do. It takes the mean.")
        return "mean"
    return modes.pop()


def own_prefix(encoder: Encoder) -> str:
    """Return what an encoder expects before a text that is compared with others of its kind."""
    config = _own_file(encoder, "config_sentence_transformers.json")
    prompts = config.get("prompts") or {}
    declared = (prompts.get(name) for name in (config.get("default_prompt_name"), "document", "passage"))
    return str(next(filter(None, declared), "query: " if E5.search(encoder.source) else ""))


def _own_file(encoder: Encoder, file: str) -> dict[str, Any]:
    """The default encoders take the mean and no prefix, so a cache that lacks their files needs no connection."""
    return {} if encoder.source in (DEFAULT_ENCODER, MULTILINGUAL_ENCODER) else encoder.read_json(file)


@lru_cache(maxsize=1)
def _loaded(encoder: Encoder) -> tuple[Any, Any]:
    """Load the encoder once for all the shards that a process encodes."""
    return encoder.load(fast_dtype())


@torch.inference_mode()
def encode_texts(encoder: Encoder, max_tokens: int, pooling: str, texts: list[str]) -> NDArray[np.float16]:
    """Return a vector of length 1 for each text."""
    tokenizer, model = _loaded(encoder)
    sequences = tokenize(tokenizer, texts, min(max_tokens, token_limit(model)), special=True)
    vectors = np.empty((len(texts), model.config.hidden_size), np.float16)
    for rows, tokens in equal_lengths(sequences):
        states = model(input_ids=tokens).last_hidden_state.float()
        vectors[rows] = torch.nn.functional.normalize(POOLINGS[pooling](states)).cpu().numpy()
    return vectors
