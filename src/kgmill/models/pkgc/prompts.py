"""Triples as token sequences: [CLS] s1 support prefix s2 X s3 middle s4 Y s5 suffix s6 [SEP].

Every piece is tokenised on its own, so no text can act as a slot, a soft token or a special token.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgmill.errors import KgmillError
from kgmill.graph.queries import Integers
from kgmill.graph.vocabulary import Triples, Vocabulary
from kgmill.graph.words import readable
from kgmill.models.evaluation import Flags
from kgmill.models.pkgc.settings import PkgcSettings
from kgmill.models.pkgc.templates import templates
from kgmill.models.text.pretrained import tokenize
from kgmill.models.text.vectors import text_labels

POSITIONS = 6
"""The places in a prompt, s1 to s6, that hold a relation's soft tokens."""
NAMELESS = "something"
"""What a prompt calls an entity that has no text."""
NOT_PROSE = ["external-id", "url", "commonsMedia"]
"""The datatypes of attributes that would tell a language model nothing."""
SUPPORT = pa.schema([("entity", pa.int64()), ("before", pa.string()), ("after", pa.string())])
"""Sentences about entities, sorted by entity: the words before its name and after it."""
Tokens = list[int]


def support_sentences(vocabulary: Vocabulary, attributes: pa.Table | None, kind: str) -> pa.Table:
    """Return the paper's support sentences: "X: definition ." or "The attribute of X is value .", by `kind`."""
    rows = []
    if kind == "definition":
        definitions = enumerate(vocabulary.entities["description"].to_pylist())
        rows = [(entity, "", f": {text}") for entity, text in definitions if text]
    elif kind == "attribute" and attributes:
        prose = attributes.filter(pc.invert(pc.is_in(attributes["datatype"], pa.array(NOT_PROSE))))
        owners = pc.index_in(prose["entity"], value_set=vocabulary.entities["id"].combine_chunks())
        columns = (column.to_pylist() for column in (owners, prose["name"], prose["attribute"], prose["value"]))
        rows = [
            (entity, f"The {name or readable(attribute)} of", f" is {value}")
            for entity, name, attribute, value in zip(*columns, strict=True)
            if entity is not None and value
        ]
    return pa.Table.from_pylist([dict(zip(SUPPORT.names, row, strict=True)) for row in sorted(rows)], SUPPORT)


def support_rows(starts: Integers, entities: Integers, rng: np.random.Generator | None) -> Integers:
    """Return the row of one support sentence for each entity, or -1. `starts` has each entity's first row."""
    counts = starts[entities + 1] - starts[entities]
    draws = rng.integers(2**31, size=entities.shape) if rng else entities
    return np.where(counts > 0, starts[entities] + draws % np.maximum(counts, 1), -1)


class Prompter:
    """Turns triples into prompts. A soft token's id is −1 − its row in the table of all relations' soft tokens."""

    def __init__(
        self, tokenizer: Any, limit: int, vocabulary: Vocabulary, support: pa.Table, settings: PkgcSettings
    ) -> None:
        self._tokenizer, self._limit, self._support, self._settings = tokenizer, limit, support, settings
        self._cls, self._sep = [tokenizer.cls_token_id], [tokenizer.sep_token_id]
        self._labels = text_labels(vocabulary.entities)
        self._support_starts = np.searchsorted(support["entity"].to_numpy(), np.arange(vocabulary.n_entities + 1))
        self._templates = templates(vocabulary, settings.templates)
        # The whole triple always fits: each of a template's three pieces gets at most a tenth of the limit, each
        # of two names a quarter, and the soft and special tokens a fifth.
        self._template_words = [self._words(template[:3], limit // 10) for template in self._templates]
        self._relations = self._words(vocabulary.relation_names, limit // 4)
        self._full_stop = tokenize(tokenizer, [" ."], 1)[0]
        if 2 + POSITIONS * settings.soft_tokens > limit // 5:
            raise KgmillError(f"pkgc.soft_tokens is too many for an encoder that reads {limit} tokens.")

    def _words(self, texts: Sequence[str], most: int) -> list[Tokens]:
        # Byte-level tokenizers tell a word's start by the space before it.
        return tokenize(self._tokenizer, [text and f" {text}" for text in texts], most)

    def can_read(self, triples: Triples) -> Flags:
        """Return which triples get a score, which is all of them."""
        return np.ones(len(triples), np.bool_)

    def __call__(self, triples: Triples, rng: np.random.Generator | None = None) -> list[Tokens]:
        """Return each triple's prompt. An entity's support sentence is drawn with `rng`, or else is always the same."""
        entities = np.unique(triples[:, ::2]).tolist()
        written = self._words([self._labels[entity] or NAMELESS for entity in entities], self._limit // 4)
        names = dict(zip(entities, written, strict=True))
        if self._settings.prompt == "concatenation":
            return [
                self._cls + names[head] + self._sep + self._relations[relation] + self._sep + names[tail] + self._sep
                for head, relation, tail in triples.tolist()
            ]
        supports = zip(triples.tolist(), self._supports(triples[:, ::2], names, rng), strict=True)
        return [self._prompt(names[h], r, names[t], support) for (h, r, t), support in supports]

    def _supports(self, pairs: Triples, names: dict[int, Tokens], rng: np.random.Generator | None) -> list[Tokens]:
        """Return, for each pair of a head and a tail, one sentence about each of them that has any."""
        rows = support_rows(self._support_starts, pairs, rng)
        needed = np.unique(rows[rows >= 0])
        entities, before, after = self._support.take(needed).to_pydict().values()
        most = self._settings.support_tokens
        openings, endings = self._words(before, most), tokenize(self._tokenizer, after, most)
        parts = zip(needed.tolist(), openings, entities, endings, strict=True)
        sentences = {row: start + names[entity] + end + self._full_stop for row, start, entity, end in parts}
        return [sentences.get(head, []) + sentences.get(tail, []) for head, tail in rows.tolist()]

    def _prompt(self, head: Tokens, relation: int, tail: Tokens, support: Tokens) -> Tokens:
        n = self._settings.soft_tokens
        starts = (-1 - (relation * POSITIONS + position) * n for position in range(POSITIONS))
        s1, s2, s3, s4, s5, s6 = (list(range(start, start - n, -1)) for start in starts)
        prefix, middle, suffix = self._template_words[relation]
        x, y = (tail, head) if self._templates[relation].tail_first else (head, tail)
        triple = prefix + s2 + x + s3 + middle + s4 + y + s5 + suffix + s6 + self._sep
        opening = self._cls + s1
        return opening + support[: self._limit - len(opening) - len(triple)] + triple
