"""Pretrained text encoders, by Hugging Face name or by folder. A cached one is loaded with no connection."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kgmill.errors import KgmillError
from kgmill.graph.queries import Integers
from kgmill.io.files import file_hash, read_json
from kgmill.io.memo import Recipe
from kgmill.models.hardware import device, fast_dtype
from kgmill.models.text.attention import speed_up_attention

TOKENS_AT_ONCE = 2048
LONGEST_TOKEN = 50
"""No token has more characters than this, so a huge text can be cut before the tokenizer reads it."""


@dataclass(frozen=True)
class Encoder:
    """Names a pretrained encoder. It is small enough to send to a worker, which loads the weights itself."""

    source: str
    """NAME, NAME@REVISION or a folder."""
    stage: str
    """The section of the settings that named it."""

    def load(self, dtype: torch.dtype = torch.float32, head: bool = False) -> tuple[Any, Any]:
        """Return the tokenizer, and the model in evaluation mode. No code from the model's repository runs.

        With `head`, an entailment model keeps its head. Any other model is the bare encoder.
        """
        failure = None
        switch = "language_model" if self.stage == "dram" else "enabled"
        for cached in (True, False):
            try:
                return self._read(dtype, head, cached)
            except Exception as error:  # The hub, its HTTP client and each file's reader raise their own.
                failure = str(error).strip().partition("\n")[0]
        raise KgmillError(
            f"{self.stage}.encoder: cannot load {self.source!r}: {failure}\n"
            f"Set {self.stage}.encoder to a local folder that holds the encoder's config.json, tokenizer and "
            f"safetensors weights, or turn this use of text off with {self.stage}.{switch}: false."
        )

    def _read(self, dtype: torch.dtype, head: bool, cached: bool) -> tuple[Any, Any]:
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        name, revision = self._name_and_revision()
        options = {"revision": revision, "local_files_only": cached, "trust_remote_code": False}
        head = head and bool(entailment_labels(transformers.AutoConfig.from_pretrained(name, **options)))
        family = transformers.AutoModelForSequenceClassification if head else transformers.AutoModel
        model, report = family.from_pretrained(
            name, use_safetensors=True, dtype=dtype, output_loading_info=True, ignore_mismatched_sizes=True, **options
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
        _check_weights(model, report)
        _check_tokenizer(model, tokenizer)
        if device().type == "cpu":
            speed_up_attention(model)
        return tokenizer, model.to(device()).eval()

    def _name_and_revision(self) -> tuple[str, str | None]:
        name, _, revision = self.source.partition("@")
        return (self.source, None) if Path(self.source).is_dir() else (name, revision or None)

    def identity(self) -> dict[str, str]:
        """Return, for a manifest, the encoder's name and either its commit or a hash of its folder's weights."""
        name, revision = self._name_and_revision()
        if Path(name).is_dir():
            hashes = "".join(map(file_hash, sorted(Path(name).glob("*.safetensors"))))
            return {"name": name, "revision": hashlib.sha256(hashes.encode()).hexdigest()}
        from huggingface_hub import try_to_load_from_cache

        if not isinstance(try_to_load_from_cache(name, "config.json", revision=revision), str):
            self.load()
        config = try_to_load_from_cache(name, "config.json", revision=revision)
        return {"name": name, "revision": Path(str(config)).parent.name}

    def read_json(self, file: str) -> dict[str, Any]:
        """Return the content of one of the encoder's optional files, or an empty dictionary if it has no such file."""
        name, revision = self._name_and_revision()
        path = Path(name) / file if Path(name).is_dir() else _hub_file(name, file, revision)
        content = read_json(path) if path and path.exists() else {}
        if not isinstance(content, dict):
            raise KgmillError(f"{self.stage}.encoder: {path} must hold a JSON object.")
        return content

    def with_absolute_path(self) -> "Encoder":
        """Return the same encoder, for a worker that has another current folder."""
        folder = Path(self.source)
        return Encoder(str(folder.absolute()), self.stage) if folder.is_dir() else self


def encoder_recipe(module: str, files: Sequence[Path], settings: Any) -> Recipe:
    """Return what decides an encoder's output: its files and settings, the code, and this machine's arithmetic."""
    return Recipe(module, ("torch", "transformers", "tokenizers"), files, [settings, device().type, fast_dtype()])


def _hub_file(name: str, file: str, revision: str | None) -> Path | None:
    """Return a hub model's optional file. The hub is asked once, and its cache also remembers that there is none."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    # A failure means that there is no such file or no network. Loading the weights reports a wrong name.
    with suppress(Exception):
        cached = try_to_load_from_cache(name, file, revision=revision)
        path = cached or hf_hub_download(name, file, revision=revision)
        return Path(path) if isinstance(path, str) else None
    return None


def _check_weights(model: Any, report: dict[str, Any]) -> None:
    """Refuse weights that do not fit the configuration. transformers would make up or drop what does not fit.

    A bare encoder's pooler may be missing, and a task's head may be present, because neither is used.
    """
    encoder = model.base_model
    if missing := sorted(
        key for key in report["missing_keys"] if model is not encoder or not key.startswith("pooler.")
    ):
        raise ValueError(f"its weights lack {missing[0]}")
    if misshapen := sorted(key for key, *_ in report["mismatched_keys"]):
        raise ValueError(f"its weight {misshapen[0]} does not have the shape that its config.json describes")
    parts, buffers = dict(encoder.named_children()), dict(encoder.named_buffers())
    for stored_key in sorted(report["unexpected_keys"]):
        key = stored_key.removeprefix(f"{model.base_model_prefix}.")
        if key.partition(".")[0] in parts and key not in buffers:
            raise ValueError(f"its weights hold {key}, which its config.json does not describe")


def _check_tokenizer(model: Any, tokenizer: Any) -> None:
    """Refuse a tokenizer that does not suit the model. Without its files, transformers makes one that knows no word."""
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise ValueError("its tokenizer's files are missing")
    if tokenizer.cls_token_id is None or tokenizer.sep_token_id is None or model.config.is_encoder_decoder:
        raise ValueError("it is not an encoder with a start and an end token, as BERT and RoBERTa are")
    if len(tokenizer) > (n_vectors := len(model.get_input_embeddings().weight)):
        raise ValueError(f"its tokenizer has {len(tokenizer):,} tokens, and its weights have only {n_vectors:,}")


def entailment_labels(config: Any) -> tuple[int, int] | None:
    """Return the outputs of a model's head that mean entailment and its opposite, if it has such a head."""
    outputs = {str(label).lower(): int(output) for output, label in (config.id2label or {}).items()}
    opposite = outputs.get("contradiction", outputs.get("not_entailment"))
    return (outputs["entailment"], opposite) if "entailment" in outputs and opposite is not None else None


def tokenize(tokenizer: Any, texts: Sequence[str], most: int, special: bool = False) -> list[list[int]]:
    """Return each text's first `most` tokens. Text that spells a special token, such as [SEP], stays text."""
    if not texts:
        return []
    cut = [text[: LONGEST_TOKEN * most] for text in texts]
    tokens: list[list[int]] = tokenizer(
        cut, add_special_tokens=special, split_special_tokens=True, truncation=True, max_length=most
    )["input_ids"]
    return tokens


def token_limit(model: Any) -> int:
    """Return the most tokens that the model reads. RoBERTa keeps two of its positions for itself."""
    return int(getattr(model.config, "max_position_embeddings", 512)) - 2


def equal_lengths(sequences: Sequence[Sequence[int]]) -> Iterator[tuple[Integers, Tensor]]:
    """Yield row numbers and token ids, in batches that need no padding."""
    lengths = np.array([len(sequence) for sequence in sequences])
    for length in np.unique(lengths):
        same = np.flatnonzero(lengths == length)
        n_batches = min(len(same), math.ceil(len(same) * length / TOKENS_AT_ONCE))
        for rows in np.array_split(same, n_batches):
            yield rows, torch.tensor([sequences[row] for row in rows], device=device())


def pad(sequences: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
    """Return padded token ids and the attention mask, both of shape (n, longest)."""
    lengths = np.array([len(sequence) for sequence in sequences])
    mask = np.arange(lengths.max()) < lengths[:, None]
    tokens = np.zeros(mask.shape, np.int64)
    tokens[mask] = np.concatenate(sequences)
    return torch.as_tensor(tokens, device=device()), torch.as_tensor(mask, device=device())
