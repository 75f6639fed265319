"""A trained PKGC model. Its encoder is stored with it, so loading it never makes a connection."""

import os
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from kgmill.errors import KgmillError
from kgmill.graph.queries import Integers, Queries, as_triples
from kgmill.graph.tables import read_table
from kgmill.graph.vocabulary import Triples, Vocabulary
from kgmill.io.files import file_hash, write_parquet
from kgmill.io.hashing import combined, files_in
from kgmill.io.memo import memoised
from kgmill.models.hardware import device, fast_dtype, load_weights, to_arrays
from kgmill.models.pkgc.network import EntailmentNetwork, Network, own_weights
from kgmill.models.pkgc.premises import Hypothesis, PairPrompter
from kgmill.models.pkgc.prompts import Prompter, Tokens, support_sentences
from kgmill.models.pkgc.settings import PkgcSettings
from kgmill.models.scoring import Scorer, Scores
from kgmill.models.store import WEIGHTS, read_arrays, read_manifest, save_model
from kgmill.models.text.pretrained import Encoder, encoder_recipe, equal_lengths, token_limit
from kgmill.runtime.workers import LOCAL, Workers

ENCODER = "encoder"
SUPPORT = "support.parquet"
PROMPTS_PER_SHARD = 8192
AnyNetwork = Network | EntailmentNetwork
AnyPrompter = Prompter | PairPrompter


class Pkgc(Scorer):
    """Scores the log-odds that a triple is true, or that its text entails it. A score costs a pass of the encoder."""

    def __init__(self, folder: Path, workers: Workers = LOCAL) -> None:
        self.manifest, self._workers = read_manifest(folder), workers
        self.n_entities, self.n_relations = self.manifest["entities"], self.manifest["relations"]
        self._folder = folder.absolute()
        own_files = [file for file in files_in(folder) if not file.is_relative_to(folder / ENCODER)]
        self._load = partial(load_network, self._folder, self.manifest["weights"], combined(map(file_hash, own_files)))

    def score(self, triples: Triples) -> Scores:
        """Return each triple's logit. One that the model cannot read gets 0, which is no evidence either way."""
        distinct, distinct_numbers = np.unique(triples, axis=0, return_inverse=True)
        scores = np.zeros(len(distinct), np.float32)
        if len(distinct):
            _, prompter = self._load()
            if (readable := prompter.can_read(distinct)).any():
                scores[readable] = self._read(prompter(distinct[readable]))
        return scores[distinct_numbers]

    def _read(self, prompts: list[Tokens]) -> Scores:
        """Return each prompt's logit. A prompt holds all that is read of a triple, so its score can be kept."""
        work = partial(_score_shard, self._load)
        recipe = encoder_recipe(__name__, [encoder_of(self._folder), self._folder / WEIGHTS], self.manifest["settings"])
        rows = memoised(work, prompts, np.float32, recipe, self._workers, PROMPTS_PER_SHARD, "pkgc, shards scored")
        return rows[:, 0]

    def score_shortlists(self, queries: Queries, answers: Integers) -> Scores:
        return self.score(as_triples(queries, answers, self.n_relations)).reshape(answers.shape)

    def score_answers(self, queries: Queries) -> Scores:
        return self.score_shortlists(queries, np.tile(np.arange(self.n_entities), (len(queries), 1)))


def save_pkgc(
    folder: Path,
    network: AnyNetwork,
    tokenizer: Any,
    vocabulary: Vocabulary,
    support: pa.Table,
    manifest: dict[str, Any],
) -> None:
    """Write a model's folder. The fine-tuned encoder goes in a folder of its own, which transformers can load."""
    network.encoder.to(fast_dtype()).save_pretrained(folder / ENCODER)
    tokenizer.save_pretrained(folder / ENCODER)
    write_parquet(folder / SUPPORT, support)
    sizes = {"entities": vocabulary.n_entities, "relations": vocabulary.n_relations}
    manifest = {**manifest, **sizes, "weights": _encoder_hash(folder / ENCODER)}
    save_model(folder, "pkgc", to_arrays(own_weights(network)), vocabulary, manifest)


def carry_pkgc(trained: Path, out: Path, graph: Path, vocabulary: Vocabulary) -> None:
    """Write a model that reads a later graph's text with the weights in `trained`. The large encoder stays there."""
    manifest = read_manifest(trained)
    support = support_sentences(vocabulary, read_table(graph / "attributes"), manifest["settings"]["support"])
    write_parquet(out / SUPPORT, support)
    manifest |= {"entities": vocabulary.n_entities, "encoder_folder": os.path.relpath(trained / ENCODER, out)}
    save_model(out, "pkgc", read_arrays(trained / WEIGHTS), vocabulary, manifest)


def encoder_of(folder: Path) -> Path:
    """Return the folder of a model's encoder."""
    return Path(os.path.normpath(folder / read_manifest(folder).get("encoder_folder", ENCODER)))


def _encoder_hash(encoder: Path) -> str | None:
    files = sorted(encoder.glob("*.safetensors"))
    return file_hash(files[0]) if files else None


@lru_cache(maxsize=1)
def load_network(folder: Path, encoder_hash: str, _content: str = "") -> tuple[AnyNetwork, AnyPrompter]:
    """Return a folder's network and prompter. A hash of its other files tells this cache that they have changed."""
    if _encoder_hash(encoder_of(folder)) != encoder_hash:
        raise KgmillError(
            f"{encoder_of(folder)} does not hold the weights that this PKGC model was trained with. "
            "Restore the folder, or delete it and train again."
        )
    manifest, vocabulary, support = read_manifest(folder), Vocabulary.load(folder), read_table(folder / SUPPORT)
    settings = PkgcSettings(**manifest["settings"])
    wordings = [Hypothesis(*wording) for wording in manifest.get("hypotheses", [])]
    source = Encoder(str(encoder_of(folder)), settings.section)
    tokenizer, encoder = source.load(fast_dtype(), head=settings.prompt == "entailment")
    network, prompter = assemble(tokenizer, encoder, vocabulary, support, settings, wordings)
    load_weights(own_weights(network), read_arrays(folder / WEIGHTS), folder / WEIGHTS)
    return network.eval(), prompter


def assemble(
    tokenizer: Any,
    encoder: Any,
    vocabulary: Vocabulary,
    support: pa.Table,
    settings: PkgcSettings,
    wordings: list[Hypothesis],
) -> tuple[AnyNetwork, AnyPrompter]:
    """Return the network around an encoder and the writer of its prompts, of the kind that `settings.prompt` names."""
    limit = token_limit(encoder)
    if settings.prompt == "entailment":
        reader = EntailmentNetwork(encoder, tokenizer.sep_token_id, settings).to(device())
        return reader, PairPrompter(tokenizer, limit, vocabulary, support, settings, wordings)
    network = Network(encoder, vocabulary.n_relations, settings).to(device())
    return network, Prompter(tokenizer, limit, vocabulary, support, settings)


def _score_shard(load: Callable[[], tuple[AnyNetwork, AnyPrompter]], prompts: list[Tokens]) -> Scores:
    return score_prompts(load()[0], prompts)


@torch.no_grad()
def score_prompts(network: AnyNetwork, prompts: list[Tokens]) -> Scores:
    """Return the network's logit for each prompt."""
    scores = np.empty(len(prompts), np.float32)
    for rows, tokens in equal_lengths(prompts):
        scores[rows] = network(tokens).cpu().numpy()
    return scores
