"""Hold out a sample, train an embedding on the rest, and ask it about the sample (Zhang et al. 2025)."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from kgmill.errors import KgmillError, did_you_mean
from kgmill.graph.centrality import pagerank
from kgmill.graph.queries import KnownAnswers
from kgmill.graph.vocabulary import Triples, Vocabulary
from kgmill.io.files import write_json
from kgmill.label_free.settings import LabelFreeSettings
from kgmill.label_free.shares import Floats, dynamic_threshold, mixture_share
from kgmill.models.corruption import corrupt
from kgmill.models.embedding.hyperparameters import fewer_epochs
from kgmill.models.embedding.settings import EmbedSettings
from kgmill.models.text.vectors import TextVectors

MIN_SAMPLE = 385
"""The smallest sample: z² / (4 ε²), for a sampling error of 5 points at 95% confidence."""
MIN_TRIPLES = 4 * MIN_SAMPLE
"""A smaller graph would lose over a quarter of its triples to the sample."""
FALSE_PER_TRIPLE = 5
"""How many false triples of each kind are generated from each sampled one."""
MIN_TRIPLES_FOR_OWN_THRESHOLD = 30

# The model is small and heavily penalised. A freer one learns the faults by heart, and then misjudges true triples.
DIMENSION = 128
REGULARISATION = 0.05
TRIPLES_TRAINED_ON = 800_000
EPOCHS = (4, 40)


@dataclass(frozen=True)
class LabelFreeEstimate:
    """Two estimates of a graph's accuracy, and what they rest on."""

    corrected: float
    """The share of true triples in a mixture that is fitted to the scores."""
    accepted: float
    """The paper's figure: the weighted share of the sample that reaches the threshold."""
    false_accepted: float
    """The share of generated false triples that reaches it too."""
    sample: int
    """The number of triples that were held out."""


def write_estimate(graph: Path, text: Path, out: Path, settings: LabelFreeSettings) -> None:
    """Estimate a graph folder's accuracy with the vectors in `text`, and write the figures, if any, as JSON."""
    result = None
    if settings.enabled:
        vocabulary = Vocabulary.load(graph)
        result = estimate(vocabulary.read(graph / "triples"), vocabulary, settings, TextVectors.load(text))
    write_json(out, asdict(result) if result else {})


def estimate(
    triples: Triples, vocabulary: Vocabulary, settings: LabelFreeSettings, text: TextVectors | None = None
) -> LabelFreeEstimate | None:
    """Estimate a graph's accuracy. Return None if it is too small, or so complete that no false triple can be made."""
    if len(triples) < MIN_TRIPLES:
        return None
    from kgmill.models.embedding.trainer import train_embedding  # It imports torch, which is slow to load.

    rng = np.random.default_rng(settings.seed)
    size = min(settings.sample, max(MIN_SAMPLE, len(triples) // 10))
    sample, rest = np.split(triples[rng.permutation(len(triples))], [size])
    weights = importance(sample, triples, vocabulary, settings)

    known = KnownAnswers(triples, *vocabulary.sizes)
    originals = np.repeat(sample, FALSE_PER_TRIPLE, axis=0)
    false = [corrupt(originals, known, "typed", rng), corrupt(originals, known, "any", rng)]
    if not all(map(len, false)):
        return None

    epochs = int(np.clip(TRIPLES_TRAINED_ON / len(rest), fewer_epochs(EPOCHS[0], len(rest)), EPOCHS[1]))
    small = EmbedSettings(dimension=DIMENSION, regularisation=REGULARISATION, epochs=epochs, seed=settings.seed)
    model = train_embedding(rest, *vocabulary.sizes, small, text=text)
    held_out = model.score(sample)
    false_scores = [model.score(kind) for kind in false]
    pooled, false_relations = np.concatenate(false_scores), np.concatenate(false)[:, 1]

    if isinstance(settings.threshold, float):
        thresholds = np.full(vocabulary.n_relations, settings.threshold)
    else:
        thresholds = np.full(vocabulary.n_relations, dynamic_threshold(held_out, pooled))
    if settings.threshold == "per_relation":
        for relation in np.flatnonzero(np.bincount(sample[:, 1]) >= MIN_TRIPLES_FOR_OWN_THRESHOLD):
            if len(own := pooled[false_relations == relation]):
                thresholds[relation] = dynamic_threshold(held_out[sample[:, 1] == relation], own)
    return LabelFreeEstimate(
        corrected=mixture_share(held_out, weights, false_scores),
        accepted=float(np.average(held_out >= thresholds[sample[:, 1]], weights=weights)),
        false_accepted=float(np.mean(pooled >= thresholds[false_relations])),
        sample=size,
    )


def importance(sample: Triples, triples: Triples, vocabulary: Vocabulary, settings: LabelFreeSettings) -> Floats:
    """Return the weight that each sampled triple has in the estimates."""
    if settings.importance == "uniform":
        return np.ones(len(sample))
    if settings.importance == "pagerank":
        return np.asarray(pagerank(triples, vocabulary.n_entities)[sample[:, ::2]].mean(axis=1))
    ids = vocabulary.relations["id"].to_pylist()
    if unknown := sorted(settings.importance.keys() - set(ids)):
        raise KgmillError(f"label_free.importance: no relation has the id {unknown[0]}.{did_you_mean(unknown[0], ids)}")
    weights = np.array([settings.importance.get(name, 1.0) for name in ids])[sample[:, 1]]
    if not weights.any():
        raise KgmillError("label_free.importance gives every sampled triple the weight 0.")
    return weights
