"""The fused model: a ranker and a classifier over the same features, fitted on validation triples."""

import shutil
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from kgmill.errors import KgmillError
from kgmill.fusion.blend import Blend
from kgmill.fusion.classifier import Classifier, ClassingExamples, classing_examples, fit_classifier
from kgmill.fusion.ensemble import Ensemble
from kgmill.fusion.folders import Folders
from kgmill.fusion.formats import MANIFEST_FORMAT, TREES_FORMAT
from kgmill.fusion.halves import Half, extractor_without, sample_of_half
from kgmill.fusion.ranker import Ranker, RankingExamples, fit_ranker, ranking_examples
from kgmill.fusion.registry import FUSION
from kgmill.fusion.settings import FuseSettings
from kgmill.fusion.trees import HALVES, Trees
from kgmill.graph.adjacency import Mask
from kgmill.graph.tables import read_table
from kgmill.graph.vocabulary import Triples, Vocabulary
from kgmill.runtime.progress import say
from kgmill.runtime.workers import LOCAL, Workers

MANIFEST, TREES = "manifest.json", "trees.json"


class LabelledSet(NamedTuple):
    """Triples, with -1 for an id that the graph lacks, and which of them are true."""

    triples: Triples
    correct: Mask


@dataclass(frozen=True)
class Fusion:
    """The members, with the ranker and the classifier that weigh them."""

    ensemble: Ensemble
    ranker: Ranker
    classifier: Classifier
    validation_mrr: dict[str, float]

    @property
    def notes(self) -> list[str]:
        """Return sentences that say what could not be done."""
        if not self.ranker.trees:
            return [f"There are too few validation triples to learn a fusion from, so {self.ranker.used} ranks alone."]
        if self.ranker.used != FUSION:
            return [f"On validation the fusion was worse than {self.ranker.used}, which ranks in its place."]
        return []

    def save(self, folder: Path) -> None:
        """Write the fusion. Its manifest comes last, so a folder that has one is whole."""
        self.ensemble.vocabulary.save(folder)
        self.ensemble.save(folder)
        parts: dict[str, Ranker | Classifier] = {"ranker": self.ranker, "classifier": self.classifier}
        trees = {name: part.trees.dump() if part.trees else None for name, part in parts.items()}
        TREES_FORMAT.write(folder / TREES, {"members": list(self.ensemble.members), **trees})
        manifest = {
            "enabled": True,
            "kind": FUSION,
            "encoder": None,
            "settings": self.ranker.settings.model_dump(),
            "used": self.ranker.used,
            "validation_mrr": self.validation_mrr,
            "blends": {name: [asdict(blend) for blend in part.blends] for name, part in parts.items()},
            "thresholds": self.classifier.thresholds,
            "notes": self.notes,
        }
        MANIFEST_FORMAT.write(folder / MANIFEST, manifest)

    @classmethod
    def load(cls, folders: Folders, workers: Workers = LOCAL) -> Self:
        """Read the fusion, and load the members that it was fitted with."""
        folder = folders.fusion
        if not (folder / MANIFEST).exists():
            raise KgmillError(f"{folder / MANIFEST} is missing. `kgmill run` builds it.")
        manifest, stored = MANIFEST_FORMAT.read(folder / MANIFEST), TREES_FORMAT.read(folder / TREES)
        settings = FuseSettings(**manifest["settings"])
        ensemble = Ensemble.load(folders, [settings], workers, saved=folder, names=stored["members"])
        ensemble.context.check_ids(folder)
        trees = {part: Trees.parse(stored[part]) if stored[part] else None for part in ("ranker", "classifier")}
        blends = {part: [Blend(**blend) for blend in own] for part, own in manifest["blends"].items()}
        ranker = Ranker(settings, trees["ranker"], blends["ranker"], manifest["used"])
        classifier = Classifier(trees["classifier"], blends["classifier"], manifest["thresholds"])
        return cls(ensemble, ranker, classifier, manifest["validation_mrr"])


def fuse(folders: Folders, settings: FuseSettings, workers: Workers = LOCAL) -> Fusion:
    """Fit the fusion on the validation triples, and write it to `folders.fusion`. No test triple is read."""
    ensemble = Ensemble.load(folders, [settings], workers)
    train, valid = (ensemble.vocabulary.read(folders.part(name)) for name in ("train", "valid"))
    false = valid[:0]
    if labelled := read_labelled_sets(folders, ensemble.vocabulary).get("valid"):
        false = labelled.triples[~labelled.correct & (labelled.triples >= 0).all(axis=1)]

    ranking, classing = zip(*workers.map(partial(_examples, ensemble, train, valid, false), HALVES), strict=True)
    ranker, mrr = fit_ranker(ensemble, ranking, ensemble.known(np.concatenate([train, valid])), settings)
    fusion = Fusion(ensemble, ranker, fit_classifier(ensemble, classing), mrr)
    fusion.save(folders.fusion)
    if mrr:
        say("Validation MRR: " + ", ".join(f"{name} {figure:.3f}" for name, figure in mrr.items()))
    for note in fusion.notes:
        say(note)
    return fusion


def _examples(
    ensemble: Ensemble, train: Triples, valid: Triples, false: Triples, number: int
) -> tuple[RankingExamples, ClassingExamples]:
    """Describe one half of the validation triples. Each is a shard, so only one half's graph is in memory at a time."""
    hidden, false = (sample_of_half(number, own, ensemble.vocabulary.n_entities) for own in (valid, false))
    half = Half(extractor_without(number, ensemble, train, valid), hidden)
    classing = classing_examples(half, false, ensemble.known(np.concatenate([train, valid])))
    return ranking_examples(ensemble, half, ensemble.context.settings(FuseSettings)), classing()


def carry_fusion(trained: Path, ensemble: Ensemble) -> None:
    """Write the trees that were fitted in `trained` as the fusion of members that know a later graph."""
    folder = ensemble.context.folders.fusion
    ensemble.vocabulary.save(folder)
    ensemble.save(folder)
    for name in (TREES, MANIFEST):
        shutil.copyfile(trained / name, folder / name)


def read_labelled_sets(folders: Folders, vocabulary: Vocabulary) -> dict[str, LabelledSet]:
    """Return the source's own sets for triple classification, by part."""
    table = read_table(folders.graph / "classification")
    triples, parts, correct = vocabulary.encode(table), table["part"].to_numpy(), table["correct"].to_numpy()
    return {name: LabelledSet(triples[parts == name], correct[parts == name]) for name in sorted(set(parts))}
