"""A small graph with text and rules to learn, and a small encoder that needs no download."""

import itertools
import random
import string
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from kgmill.graph.queries import KnownAnswers
from kgmill.graph.tables import SCHEMAS, TRIPLE
from kgmill.graph.vocabulary import Triples, Vocabulary
from kgmill.models.scoring import Scorer

COLOURS = ["red", "green", "blue", "gold", "pink", "grey"]


def table(triples):
    return pa.table([pa.array(column, pa.string()) for column in zip(*triples, strict=True)], names=TRIPLE)


def vocabulary_of(entities, relations):
    rows = {"entities": entities, "relations": relations}
    return Vocabulary(*(pa.Table.from_pylist(rows[name], SCHEMAS[name]).sort_by("id") for name in rows))


@dataclass
class World:
    vocabulary: Vocabulary
    train: Triples
    valid: Triples
    test: Triples

    @property
    def sizes(self):
        return self.vocabulary.sizes

    @property
    def known(self):
        return KnownAnswers(self.train, *self.sizes)


def clubs():
    """Sixty people in six clubs. A person's description gives the club away, and so do their club mates."""
    people = {f"P{i}": COLOURS[i % 6] for i in range(60)}
    triples = [(person, "member_of", colour) for person, colour in people.items()]
    triples += [(a, "knows", b) for a, b in itertools.permutations(people, 2) if people[a] == people[b]]
    entities = [{"id": person, "label": "fan", "description": f"wears {colour}"} for person, colour in people.items()]
    vocabulary = vocabulary_of(
        entities + [{"id": colour} for colour in COLOURS], [{"id": "member_of"}, {"id": "knows"}]
    )
    random.Random(0).shuffle(triples)
    return World(vocabulary, *np.split(vocabulary.encode(table(triples)), [480, 540]))


def write_encoder(folder, family="Bert", labels=None):
    """A random two-layer encoder. Its tokens are the words of `clubs`, and single characters.

    With `labels`, it has a head with those outputs.
    """
    import torch
    import transformers

    characters = string.ascii_lowercase + string.digits + string.punctuation
    words = ["fan", "wears", "knows", "member", "is", "of", "the", *COLOURS]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words, *characters, *(f"##{c}" for c in characters)]
    transformers.BertTokenizer({token: i for i, token in enumerate(tokens)}).save_pretrained(folder)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "max_position_embeddings": 162}
    config = getattr(transformers, f"{family}Config")(vocab_size=len(tokens), initializer_range=0.1, **sizes)
    config.intermediate_size = config.hidden_dim = 64
    torch.manual_seed(0)
    if family == "DebertaV2":  # Version 3's attention, with so few buckets that distances share them.
        config.update({"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "share_att_key": True})
        config.update({"position_buckets": 16, "pooler_hidden_size": 32})
    if labels:
        config.id2label, config.label2id = dict(enumerate(labels)), {label: i for i, label in enumerate(labels)}
    kind = transformers.AutoModelForSequenceClassification if labels else transformers.AutoModel
    kind.from_config(config).save_pretrained(folder)
    return str(folder)


class FixedScores(Scorer):
    """Scores from an array of shape (entities, directed relations, entities)."""

    def __init__(self, scores):
        self.scores, self.n_entities, self.n_relations = scores.astype(np.float32), len(scores), scores.shape[1] // 2

    def score_answers(self, queries):
        return self.scores[queries[:, 0], queries[:, 1]]
