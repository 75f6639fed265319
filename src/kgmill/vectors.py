"""Entities' vectors by id, and their nearest neighbours. Reading them needs neither torch nor the fusion."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgmill.errors import KgmillError, UsageError
from kgmill.fusion.folders import Folders
from kgmill.fusion.limits import Limits, Texts, as_list
from kgmill.graph.adjacency import Floats
from kgmill.graph.tables import read_table
from kgmill.graph.vocabulary import Vocabulary
from kgmill.io.tables import write_table
from kgmill.models.scoring import top_columns
from kgmill.models.store import WEIGHTS, check_shapes, read_arrays, read_manifest

Space = Literal["embedding", "text"]
"""The embedding knows an entity by its triples, and the text encoder by its name and description."""
STAGES: dict[Space, str] = {"embedding": "embed", "text": "encode"}
ARRAYS = {"embedding": "entities", "text": "vectors", "pykeen": "entity_representations.0._embeddings.weight"}
"""By the kind of model, the name of the array that has a row for each entity."""
DECIMALS = 5


@dataclass(frozen=True)
class Neighbour:
    """An entity, with the cosine of its vector and that of the entity that was asked about."""

    id: str
    name: str
    similarity: float


class EntityVectors:
    """One stored model's vector for each entity. Threads may share it."""

    def __init__(self, folders: Folders, by: Space = "embedding") -> None:
        if by not in STAGES:
            raise UsageError(f"Vectors come from one of {', '.join(get_args(Space))}, and not from {by!r}.")
        self._vocabulary = vocabulary = Vocabulary.load(folders.graph)
        self._limits = Limits(folders.graph, vocabulary)
        self._vectors = _read(folders.models / STAGES[by], vocabulary)
        self._norms = np.sqrt(np.einsum("ij,ij->i", self._vectors, self._vectors))

    def similar(self, entity: str, top: int = 10, *, types: Texts = (), among: Texts | None = None) -> list[Neighbour]:
        """Return the entities whose vectors have the highest cosine with this one's. Without a vector it has none."""
        if top < 1:
            raise UsageError(f"top is {top}, and must be at least 1.")
        lookup = self._limits.entities
        if len(matches := lookup.matches(str(entity))) != 1:
            raise KgmillError(lookup.problem(str(entity)))
        [own] = matches
        lengths = self._norms * self._norms[own]
        is_rival = lengths > 0
        is_rival[own] = False
        if (allowed := self._limits.allowed(types, among)) is not None:
            is_rival &= allowed
        cosines = np.full(len(lengths), -np.inf, np.float32)
        np.divide(self._vectors @ self._vectors[own], lengths, out=cosines, where=is_rival)
        [best], [values] = top_columns(cosines[None], min(top, len(cosines)))
        ids, names = self._vocabulary.entities["id"], self._vocabulary.entity_names
        return [
            Neighbour(ids[other].as_py(), names[other], round(cosine, DECIMALS))
            for other, cosine in zip(best.tolist(), values.tolist(), strict=True)
            if is_rival[other]
        ]

    def table(self, entities: Texts | None = None) -> pa.Table:
        """Return id, name and vector for the listed entities in their order, or else for all that have a vector."""
        if entities is None:
            rows = np.flatnonzero(self._norms)
        else:
            rows = self._limits.entities.find_all(as_list(entities), "The list of entities")
        vectors = self._vectors if np.array_equal(rows, np.arange(len(self._norms))) else self._vectors[rows]
        columns = {
            "id": self._vocabulary.entities["id"].take(rows),
            "name": pa.array(self._vocabulary.entity_names, pa.string()).take(rows),
            "vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1]),
        }
        return pa.table(columns)


def write_vectors(path: Path, table: pa.Table) -> None:
    """Write what `EntityVectors.table` returned. Text has no lists, so there each number gets a column: v0, v1, ..."""
    if path.suffix.lower() != ".parquet":
        vectors = table["vector"].combine_chunks()
        numbers = np.asarray(vectors.flatten()).reshape(len(table), vectors.type.list_size)
        columns = {f"v{place}": column for place, column in enumerate(numbers.T)}
        table = pa.table({"id": table["id"], "name": table["name"], **columns})
    write_table(path, table)


def _read(folder: Path, vocabulary: Vocabulary) -> Floats:
    """Return a model's vectors in the vocabulary's order. An entity that the model lacks gets zeros."""
    manifest = read_manifest(folder)
    arrays = read_arrays(folder / WEIGHTS) if manifest["enabled"] else {}
    name = ARRAYS.get(manifest.get("kind", ""), "")
    if name not in arrays or not arrays[name].size:
        raise KgmillError(f"{folder} holds no vectors of entities. The stage is off, or has nothing to learn from.")
    ids = read_table(folder / "entities", ["id"])["id"]
    check_shapes(folder / WEIGHTS, arrays, {name: (len(ids), None)}, allow_others=True)
    stored: Floats = arrays[name].astype(np.float32, copy=False)
    if ids.equals(vocabulary.entities["id"]):
        return stored
    rows = np.asarray(pc.index_in(vocabulary.entities["id"], ids.combine_chunks()).fill_null(-1))
    return np.where(rows[:, None] >= 0, stored[rows], 0)
