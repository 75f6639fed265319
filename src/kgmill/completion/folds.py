"""Hiding each fold of a graph in turn, with every member fitted again on the rest."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from kgmill.completion.hiding import Hiding
from kgmill.completion.search import search
from kgmill.completion.suspects import may_be_fitted
from kgmill.fusion.classifier import corrupted
from kgmill.fusion.ensemble import Ensemble
from kgmill.fusion.extractor import FeatureExtractor
from kgmill.fusion.features import Feature, FeatureMatrix
from kgmill.fusion.self_links import false_self_links
from kgmill.graph.adjacency import Ints, Mask, to_triples
from kgmill.logic.reasoner import Reasoner, Refusal
from kgmill.models.store import Arrays, read_arrays, write_arrays
from kgmill.runtime.progress import track

FOLLOWS = (Refusal.IMPLIED, Refusal.RESTATED, Refusal.SHORTCUT)
"""The refusals of triples that are true and are never proposed."""
FoldRows = tuple[FeatureMatrix, Mask]
"""Rows as one fold saw them, and which of them are the triples that were hidden from it."""


@dataclass(frozen=True)
class Folds:
    """Finished folds. They are kept as files, so that one is in memory at a time and a killed run resumes."""

    features: tuple[Feature, ...]
    files: list[Path]

    def searches(self) -> Iterator[FoldRows]:
        """Yield what each fold's search found."""
        return self._read("search")

    def out_of_fold(self) -> Iterator[FoldRows]:
        """Yield each fold's own triples, which are the hidden ones, with corruptions of them."""
        return self._read("out_of_fold")

    def _read(self, part: str) -> Iterator[FoldRows]:
        names = [f"{part}.{name}" for name in ("rows", "values", "hidden")]
        for file in self.files:
            rows, values, hidden = read_arrays(file, names).values()
            yield FeatureMatrix(self.features, rows, values), hidden


def run_folds(
    ensemble: Ensemble, hiding: Hiding, reasoner: Reasoner, effort: float, focus: Ints, checkpoints: Path
) -> Folds:
    """Run each fold that `checkpoints` does not hold yet. A fold's file is named by a hash of all its inputs."""
    key = hashlib.sha256(f"{ensemble.fingerprint()} {effort} {len(hiding.triples)} {reasoner.traits}".encode())
    for array in (hiding.triples, hiding.folds, hiding.absent_from, focus, reasoner.implied.triples):
        key.update(array.tobytes())
    files = [checkpoints / f"fold-{number}-{key.hexdigest()}.safetensors" for number in range(hiding.n_folds)]
    missing = [number for number, file in enumerate(files) if not file.exists()]
    work = partial(_run_fold, ensemble, hiding, reasoner, effort, focus)
    results = track(ensemble.context.workers.map(work, missing), "folds", len(missing))
    for number, arrays in zip(missing, results, strict=True):
        write_arrays(files[number], arrays)
        arrays.clear()  # The next fold needs the memory.
    return Folds(ensemble.features, files)


def _run_fold(
    ensemble: Ensemble, hiding: Hiding, reasoner: Reasoner, effort: float, focus: Ints, number: int
) -> Arrays:
    triples, absent = hiding.triples, hiding.absent(number)
    hidden, visible = triples[hiding.hidden(number)], triples[~hiding.hidden(number) & ~hiding.lost(number)]
    refitted = ensemble.refit(visible)
    graph = refitted.visible_graph(visible, absent)
    # A member that sits out the fold keeps its columns, as missing values.
    extractor = FeatureExtractor(graph, refitted.members.values(), ensemble.features)
    known, is_hidden, visible_reasoner = (
        ensemble.known(triples),
        ensemble.known(hidden).contains,
        reasoner.given(visible),
    )

    def is_wanted(rows: Ints) -> Mask:
        """Leave out what logic settles, since it would take the search's room and mislead the trees."""
        found = to_triples(rows, graph.n_relations)
        wanted: Mask = ~absent[rows[:, 2]] & (is_hidden(rows) | ~known.contains(rows))
        wanted[wanted] = ~np.isin(visible_reasoner.refusals(found[wanted]), (*FOLLOWS, Refusal.CYCLE))
        unknown = wanted & ~is_hidden(rows)
        wanted[unknown] = ~np.isin(reasoner.refusals(found[unknown]), FOLLOWS)
        return wanted

    false = np.concatenate([corrupted(hidden, known, seed=number), false_self_links(hidden, known)])
    judged = np.concatenate([hidden, false[may_be_fitted(false, len(triples))]])
    out_of_fold = extractor.describe_later(graph.to_narrow_rows(judged))
    parts = {"search": search(ensemble, extractor, effort, focus, is_wanted), "out_of_fold": out_of_fold()}
    arrays: Arrays = {}
    for part, found in parts.items():
        arrays[f"{part}.rows"], arrays[f"{part}.values"] = found.rows, found.values
        arrays[f"{part}.hidden"] = is_hidden(found.rows)
    return arrays
