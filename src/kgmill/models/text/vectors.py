"""The text that models read for each entity, and the vectors that a frozen encoder gives it."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kgmill.graph.vocabulary import Vocabulary
from kgmill.graph.words import readable
from kgmill.models.store import WEIGHTS, Arrays, check_shapes, read_arrays, read_manifest, save_model, vocabulary_sizes

WORD = re.compile(r"[^\W\d_]{2,}|[^\x00-\u2fff]")
"""Two letters in a row, or one character of a script, such as Chinese, in which that is a word."""
OPAQUE_PREFIXES = ("/m/", "/g/", "m.0", "g.1", "_:")
"""Freebase's machine ids and RDF's blank nodes, which may spell a word by chance."""


def words_of_id(identifier: str) -> str | None:
    """Return an id's words if it is made of words, as `acquired_abnormality` is, and Q42 and Person7 are not."""
    if identifier.startswith(OPAQUE_PREFIXES):
        return None
    text = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", readable(identifier))
    parts = text.split()
    words = sum(bool(WORD.search(part)) and not re.search(r"\d", part) for part in parts)
    numbered = len(parts) == 2 and any(part.isdigit() for part in parts)
    return text if words and 2 * words >= len(parts) and not numbered else None


def text_labels(table: pa.Table) -> list[str | None]:
    """Return each entity's or relation's label, or else its id's words, or else None."""
    pairs = zip(table["id"].to_pylist(), table["label"].to_pylist(), strict=True)
    return [label or words_of_id(identifier) for identifier, label in pairs]


def entity_texts(vocabulary: Vocabulary) -> list[str | None]:
    """Return "label: description" for each entity, or as much of that as it has."""
    pairs = zip(text_labels(vocabulary.entities), vocabulary.entities["description"].to_pylist(), strict=True)
    return [": ".join(filter(None, pair)) or None for pair in pairs]


@dataclass(frozen=True)
class TextVectors:
    """A vector for the text of each entity."""

    vectors: NDArray[np.float32]
    """Shape (n_entities, width), in vocabulary order: of length 1, or zero for an entity with no text."""
    present: NDArray[np.bool_]
    """Which entities have text. When none has, the width is 0."""
    encoder: dict[str, str] | None = None
    """The encoder's name and revision, and the pooling and prefix that were used."""
    is_static: bool = False
    """Whether the vectors are made from those of tokens, and not by the encoder itself."""

    @classmethod
    def none(cls, n_entities: int) -> Self:
        """Return the vectors of a graph whose text is missing or is not used."""
        return cls(np.zeros((n_entities, 0), np.float32), np.zeros(n_entities, np.bool_))

    def save(self, folder: Path, vocabulary: Vocabulary) -> None:
        """Write the vectors and their vocabulary to a folder."""
        arrays: Arrays = {"vectors": self.vectors.astype(np.float16), "present": self.present}
        manifest = {"encoder": self.encoder, "static": self.is_static, "entities_with_text": int(self.present.sum())}
        save_model(folder, "text", arrays, vocabulary, manifest)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read the vectors that `save` wrote."""
        manifest, arrays = read_manifest(folder), read_arrays(folder / WEIGHTS)
        n_entities, _ = vocabulary_sizes(folder)
        check_shapes(folder / WEIGHTS, arrays, {"vectors": (n_entities, None), "present": (n_entities,)})
        vectors = arrays["vectors"].astype(np.float32)
        return cls(vectors, arrays["present"], manifest["encoder"], manifest.get("static", False))
