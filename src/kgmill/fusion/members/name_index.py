"""Which entities' names stand in which entities' text, with the words in any order."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import scipy.sparse as sp

from kgmill.graph.adjacency import Floats, Ints, Mask, SparseRows
from kgmill.graph.indexed import count_matrix, to_sparse_rows
from kgmill.graph.vocabulary import Vocabulary
from kgmill.models.rules.walks import compiled
from kgmill.models.scoring import batches
from kgmill.models.store import read_arrays, write_arrays
from kgmill.models.text.vectors import text_labels
from kgmill.models.text.words import Words, as_words, entity_tokens

FILE = "names.safetensors"
MOST_READERS = 1000
"""A name is not looked for if even its rarest word stands in more texts, since it then says little."""
NAMES_AT_ONCE = 2**12
WHOLE = 0.999
"""A name is covered whole from this share up. The rest is rounding."""


@dataclass(frozen=True)
class NameIndex:
    """The words of each entity's name and text, where its text is its name and its description."""

    names: sp.csr_array
    texts: sp.csr_array
    """Both have shape (n_entities, n_words), and a 1 for each word that the entity has."""
    named: sp.csr_array
    """Shape (n_entities, n_entities): a 1 where the row's text has every word of the column's name."""

    @classmethod
    def build(cls, vocabulary: Vocabulary) -> Self:
        """Index a vocabulary's names and descriptions."""
        numbers: dict[str, int] = {}

        def numbered(texts: Sequence[Words]) -> Ints:
            words = list(map(as_words, texts))
            columns = np.fromiter((numbers.setdefault(word, len(numbers)) for own in words for word in own), np.int64)
            return np.column_stack([np.repeat(np.arange(len(words)), list(map(len, words))), columns])

        tokens = entity_tokens(text_labels(vocabulary.entities), vocabulary.entities["description"].to_pylist())
        in_names = numbered(tokens[0])
        n_entities, n_words = vocabulary.n_entities, max(1, len(numbers))
        in_descriptions = numbered(tokens[1])
        in_texts = np.concatenate([in_names, in_descriptions[in_descriptions[:, 1] < n_words]])
        names, texts = (_ones(pairs, (n_entities, n_words)) for pairs in (in_names, in_texts))
        return cls(names, texts, _ones(_whole_names(names, texts), (n_entities, n_entities)))

    def save(self, folder: Path) -> None:
        """Write the index into a model's folder."""
        arrays = {field.name: np.column_stack(getattr(self, field.name).nonzero()) for field in fields(self)}
        write_arrays(folder / FILE, {**arrays, "shape": np.array(self.names.shape)})

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read what `save` wrote."""
        arrays = read_arrays(folder / FILE)
        n_entities, n_words = arrays["shape"].tolist()
        names, texts = (_ones(arrays[name], (n_entities, n_words)) for name in ("names", "texts"))
        return cls(names, texts, _ones(arrays["named"], (n_entities, n_entities)))

    @cached_property
    def weights(self) -> Floats:
        """Return each word's inverse document frequency."""
        weights: Floats = np.log1p(self.texts.shape[0] / self.texts.sum(axis=0).clip(1)).astype(np.float32)
        return weights

    @cached_property
    def name_weights(self) -> Floats:
        """Return the summed weight of each entity's name."""
        weights: Floats = self.names @ self.weights
        return weights

    @cached_property
    def is_in_name(self) -> Mask:
        """Return, for each entry of `named`, whether the column's name stands whole in the row's name alone."""
        readers, owners = (each.astype(np.int64) for each in self.named.nonzero())
        return self.covered(owners, self.name_rows, readers) > WHOLE

    @cached_property
    def name_rows(self) -> SparseRows:
        """Return `names` for compiled loops."""
        return to_sparse_rows(self.names)

    @cached_property
    def text_rows(self) -> SparseRows:
        """Return `texts` for compiled loops."""
        return to_sparse_rows(self.texts)

    def covered(self, owners: Ints, words: SparseRows, readers: Ints, ignored: Ints | None = None) -> Floats:
        """Return the share of each owner's name, by weight, that stands among the matching reader's `words`.

        A word counts if the reader has it more than `ignored` times. An owner with no name gives NaN.
        """
        shares = np.empty(len(owners), np.float32)
        ignored = np.zeros(len(owners), np.int64) if ignored is None else ignored
        _fill_covered(self.name_rows, self.weights, owners, words, readers, ignored, shares)
        return shares


def _ones(pairs: Ints, shape: tuple[int, int]) -> sp.csr_array:
    matrix = count_matrix(pairs[:, 0], pairs[:, 1], shape)
    matrix.data[:] = 1
    return matrix


def _whole_names(names: sp.csr_array, texts: sp.csr_array) -> Ints:
    """Return the pairs of a reader and another entity whose whole name stands in the reader's text, shape (n, 2)."""
    by_word, name_rows, text_rows = texts.T.tocsr(), to_sparse_rows(names), to_sparse_rows(texts)
    n_readers, weights = np.diff(by_word.indptr), np.ones(names.shape[1], np.float32)
    owners, words = names.nonzero()
    order = np.lexsort((n_readers[words], owners))
    rarest = order[np.diff(owners[order], prepend=-1) > 0]
    rarest = rarest[n_readers[words[rarest]] <= MOST_READERS]
    found = [np.empty((0, 2), np.int64)]
    for batch in batches(len(rarest), NAMES_AT_ONCE):
        positions, readers = by_word[words[rarest[batch]]].nonzero()
        readers, own = readers.astype(np.int64), owners[rarest[batch]][positions].astype(np.int64)
        shares = np.empty(len(own), np.float32)
        _fill_covered(name_rows, weights, own, text_rows, readers, np.zeros_like(own), shares)
        found.append(np.column_stack([readers, own])[(shares > WHOLE) & (readers != own)])
    return np.concatenate(found)


@compiled
def _fill_covered(
    names: SparseRows, weights: Floats, owners: Ints, words: SparseRows, readers: Ints, ignored: Ints, out: Floats
) -> None:
    for pair in range(len(out)):
        total = found = np.float32(0)
        low, end = words.starts[readers[pair]], words.starts[readers[pair] + 1]
        for word in names.columns[names.starts[owners[pair]] : names.starts[owners[pair] + 1]]:
            high = end
            while low < high:
                middle = (low + high) // 2
                if words.columns[middle] < word:
                    low = middle + 1
                else:
                    high = middle
            total += weights[word]
            if low < end and words.columns[low] == word and words.counts[low] > ignored[pair]:
                found += weights[word]
        out[pair] = found / total
