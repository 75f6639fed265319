"""Triples as an entailment model reads them: a premise about one entity, and the triple as a hypothesis.

    [CLS] Mannheim: city in Baden-Württemberg, Germany. [SEP] It is located in Bavaria. [SEP]

The premise leaves out the other entity, because a model that finds a hypothesis's words in the premise believes it.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from kgmill.graph.vocabulary import Triples, Vocabulary
from kgmill.models.evaluation import Flags
from kgmill.models.pkgc.negatives import subject_is_tail
from kgmill.models.pkgc.prompts import NAMELESS, Tokens, support_rows
from kgmill.models.pkgc.settings import ENGLISH_ENTAILMENT, PkgcSettings
from kgmill.models.pkgc.templates import PREPOSITION, Template, templates
from kgmill.models.text.language import is_in_another_script
from kgmill.models.text.pretrained import tokenize
from kgmill.models.text.vectors import text_labels

LONGEST_NAME = 200
"""The most characters of a name that are read."""


class Hypothesis(NamedTuple):
    """How a relation is worded. A model stores these, so that it always reads as it did in training."""

    text: str
    """A format string, in which {0} is the subject's name and {1} the other entity's."""
    about_tail: bool
    """Whether the subject, which the premise describes, is the tail."""


def hypotheses(
    vocabulary: Vocabulary, triples: Triples, overrides: Mapping[str, str], english: bool
) -> list[Hypothesis]:
    """Word each relation. Its subject is the end with more distinct entities, whose text tends to name the other."""
    about_tail = subject_is_tail(triples, vocabulary.n_relations).tolist()
    pairs = zip(templates(vocabulary, overrides), about_tail, strict=True)
    return [Hypothesis(_wording(template, flag, english), flag) for template, flag in pairs]


def _wording(template: Template, about_tail: bool, english: bool) -> str:
    """Return a template as a format string. In English the subject is "it" where that reads well."""
    prefix, middle, suffix = (piece.replace("{", "{{").replace("}", "}}") for piece in template[:3])
    subject_first = template.tail_first == about_tail
    before, after = (prefix, middle) if subject_first else (middle, suffix)
    subject = "{0}"
    if english and not after.startswith(("'", "’")):
        subject = "It" if subject_first and not before else "it" if PREPOSITION.search(before) else subject
    first, second = (subject, "{1}") if subject_first else ("{1}", subject)
    return re.sub(r" (?=[.,;:'’])", "", " ".join(filter(None, [prefix, first, middle, second, suffix])))


class PairPrompter:
    """Turns triples into pairs of a premise and a hypothesis."""

    def __init__(
        self,
        tokenizer: Any,
        limit: int,
        vocabulary: Vocabulary,
        support: pa.Table,
        settings: PkgcSettings,
        wordings: Sequence[Hypothesis],
    ) -> None:
        self._tokenizer, self._support, self._settings, self._wordings = tokenizer, support, settings, wordings
        self._about_tail = np.array([wording.about_tail for wording in wordings])
        self._labels = text_labels(vocabulary.entities)
        self._support_starts = np.searchsorted(support["entity"].to_numpy(), np.arange(vocabulary.n_entities + 1))
        # RoBERTa has two separators between the sentences of a pair, and BERT has one.
        self._separator = [tokenizer.sep_token_id] * (tokenizer.num_special_tokens_to_add(pair=True) - 2)
        self._most = (limit - 2 - len(self._separator)) // 2

    def can_read(self, triples: Triples) -> Flags:
        """Return the triples whose entities both have a name in a script that the encoder knows."""
        english_only = self._settings.encoder == ENGLISH_ENTAILMENT
        entities, which = np.unique(triples[:, ::2], return_inverse=True)
        names = [self._labels[entity] for entity in entities.tolist()]
        readable = [bool(name and not (english_only and is_in_another_script(name))) for name in names]
        heads, tails = np.array(readable, np.bool_)[which.reshape(-1, 2).T]
        both: Flags = heads & tails
        return both

    def __call__(self, triples: Triples, rng: np.random.Generator | None = None) -> list[Tokens]:
        """Return each triple's prompt. An entity's support sentence is drawn with `rng`, or else is always the same."""
        ends = np.where(self._about_tail[triples[:, 1], None], triples[:, ::-2], triples[:, ::2])
        names = [[(self._labels[entity] or NAMELESS)[:LONGEST_NAME] for entity in pair] for pair in ends.tolist()]
        relations = triples[:, 1].tolist()
        claims = [self._wordings[relation].text.format(*pair) for relation, pair in zip(relations, names, strict=True)]
        premises = self._premises(ends[:, 0], [subject for subject, _ in names], rng)
        start, end = [self._tokenizer.cls_token_id], [self._tokenizer.sep_token_id]
        pairs = zip(premises, tokenize(self._tokenizer, claims, self._most), strict=True)
        return [start + premise + self._separator + claim + end for premise, claim in pairs]

    def _premises(self, subjects: Triples, names: list[str], rng: np.random.Generator | None) -> list[Tokens]:
        """Return a sentence about each subject: its name, and at most `support_tokens` tokens more."""
        rows = support_rows(self._support_starts, subjects, rng)
        support = self._support.take(pa.array(rows, mask=rows < 0)).to_pylist()
        openings = [f"{row['before'] or ''} {name}".lstrip() for row, name in zip(support, names, strict=True)]
        endings = [(row["after"] or "").rstrip(". ") + "." for row in support]
        whole = tokenize(self._tokenizer, list(map(str.__add__, openings, endings)), self._most)
        lengths = map(len, tokenize(self._tokenizer, openings, self._most))
        most = self._settings.support_tokens
        # The last token is the full stop.
        return [tokens[:-1][: length + most] + tokens[-1:] for tokens, length in zip(whole, lengths, strict=True)]
