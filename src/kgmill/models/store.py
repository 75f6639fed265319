"""A model's folder: safetensors weights, the vocabulary, and a manifest that is written last."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from kgmill.errors import KgmillError
from kgmill.graph.tables import read_table
from kgmill.graph.vocabulary import Vocabulary
from kgmill.io.files import read_json, replacing
from kgmill.io.records import RecordFormat

MANIFEST = "manifest.json"
WEIGHTS = "model.safetensors"
RULES = "rules.parquet"

FORMATS = {
    "text": RecordFormat("a manifest of text vectors"),
    "embedding": RecordFormat("an embedding's manifest"),
    "pykeen": RecordFormat("a PyKEEN model's manifest"),
    "pkgc": RecordFormat("a PKGC model's manifest"),
    "dram": RecordFormat("a DRaM model's manifest"),
}
"""By the manifest's `kind`. A version covers the whole folder, weights included."""
NO_MODEL = RecordFormat("a model's manifest")
"""The format of a manifest that has no `kind`, because its model is turned off."""

Arrays = dict[str, NDArray[Any]]
Shape = Sequence[int | None]
"""An array's size along each axis. None stands for any size."""


def save_model(folder: Path, kind: str, arrays: Arrays, vocabulary: Vocabulary, manifest: Mapping[str, Any]) -> None:
    """Write a model's folder. The manifest comes last, so a folder that has one is whole."""
    write_arrays(folder / WEIGHTS, arrays)
    vocabulary.save(folder)
    FORMATS[kind].write(folder / MANIFEST, {"enabled": True, "kind": kind, **manifest})


def save_disabled(folder: Path, reason: str) -> None:
    """Write a manifest that says why the folder holds no model."""
    NO_MODEL.write(folder / MANIFEST, {"enabled": False, "reason": reason})


def read_manifest(folder: Path) -> dict[str, Any]:
    """Return a folder's manifest. It has `enabled` and, if that is true, `kind` and `encoder`."""
    path = folder / MANIFEST
    if not path.exists():
        raise KgmillError(f"{path} is missing. `kgmill run` builds it.")
    stored = read_json(path)
    kind = stored.get("kind") if isinstance(stored, dict) else None
    if kind is not None and str(kind) not in FORMATS:
        raise KgmillError(f"{folder} holds {kind!r}, and not an embedding, PKGC, DRaM or text vectors.")
    return (NO_MODEL if kind is None else FORMATS[kind]).upgrade(stored, path)


def vocabulary_sizes(folder: Path) -> tuple[int, int]:
    """Return how many entities and relations a model's folder lists, without reading their text."""
    return len(read_table(folder / "entities", ["id"])), len(read_table(folder / "relations", ["id"]))


def write_arrays(path: Path, arrays: Arrays) -> None:
    """Write named arrays as a safetensors file, whole or not at all."""
    with replacing(path) as scratch:
        save_file({name: np.asarray(array, order="C") for name, array in arrays.items()}, scratch)


def read_arrays(path: Path, names: Sequence[str] = ()) -> Arrays:
    """Return the arrays of a safetensors file that have these names, or else all of them."""
    try:
        with safe_open(path, "numpy") as file:
            return {name: file.get_tensor(name) for name in names or file.keys()}
    except (SafetensorError, FileNotFoundError, TypeError) as error:  # NumPy has no type for some tensors.
        raise KgmillError(f"{path} is missing or damaged: {error}") from None


def check_shapes(path: Path, arrays: Arrays, expected: Mapping[str, Shape], *, allow_others: bool = False) -> None:
    """Raise an error unless the arrays that were read from `path` have exactly the expected names and shapes.

    Weights that do not fit would otherwise be left random, broadcast or read out of bounds, all in silence.
    """
    problems = [f"it lacks {name}" for name in expected if name not in arrays]
    for name, array in arrays.items():
        if name not in expected:
            if not allow_others:
                problems.append(f"it holds {name}, which the model does not have")
        elif not _fits(array.shape, expected[name]):
            wanted = " × ".join("any" if size is None else str(size) for size in expected[name])
            problems.append(f"{name} has the shape {' × '.join(map(str, array.shape))}, and the model needs {wanted}")
    if problems:
        others = f" (and {len(problems) - 1} more such faults)" if len(problems) > 1 else ""
        raise KgmillError(
            f"{path} does not fit its model: {problems[0]}{others}. Restore the file, or delete it and train again."
        )


def _fits(shape: Sequence[int], expected: Shape) -> bool:
    if len(shape) != len(expected):
        return False
    return all(wanted in (None, size) for size, wanted in zip(shape, expected, strict=True))
