"""From a graph's folders to a folder with a trained PKGC model."""

from pathlib import Path

from kgmill.graph.tables import read_table
from kgmill.graph.vocabulary import Vocabulary
from kgmill.models.pkgc.negatives import Examples
from kgmill.models.pkgc.settings import PkgcSettings
from kgmill.models.store import save_disabled
from kgmill.models.text.vectors import entity_texts


def reason_to_skip(graph: Path, settings: PkgcSettings) -> str | None:
    """Return why PKGC is not trained on a graph, or None if it is."""
    if not settings.enabled:
        return "pkgc.enabled is false"
    return None if any(entity_texts(Vocabulary.load(graph))) else "no entity has text"


def build_pkgc(
    graph: Path, negatives: Path, out: Path, settings: PkgcSettings, checkpoints: Path | None = None
) -> None:
    """Fine-tune PKGC on the examples in `negatives` and save it in `out`, or record there why it was skipped."""
    if reason := reason_to_skip(graph, settings):
        save_disabled(out, reason)
        return
    from kgmill.models.pkgc.trainer import train_pkgc

    vocabulary = Vocabulary.load(graph)
    train, valid = Examples.load(negatives / "train", vocabulary), Examples.load(negatives / "valid", vocabulary)
    pairs = Examples.load(negatives / "pairs", vocabulary) if settings.steps else None
    attributes = read_table(graph / "attributes") if settings.support == "attribute" else None
    train_pkgc(out, vocabulary, train, settings, valid, attributes, checkpoints, pairs)
