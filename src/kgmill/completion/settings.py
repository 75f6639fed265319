"""Settings of discovery and of the `evaluate` stage."""

from typing import ClassVar

from pydantic import Field

from kgmill.settings import Section


class EvaluateSettings(Section):
    """Each member and the fusion, measured on held-out triples."""

    section: ClassVar[str] = "evaluate"

    triples: int | None = Field(None, ge=1)
    """The most to measure, drawn at random. Null is a billion over the number of entities, and mostly 2,000 or more."""


class CompleteSettings(Section):
    """Discovery of missing facts, with no queries given."""

    section: ClassVar[str] = "complete"

    relations: tuple[str, ...] = ()
    """Propose facts of these relations only, by id or name. Empty means all."""
    entities: tuple[str, ...] = ()
    """Propose only facts whose head or tail is one of these, by id or name. Empty means all."""
    limit: int | None = Field(None, ge=1)
    """The most candidates to write. Null is a quarter of the triples and at least 1,000, or less of a large graph."""
    folds: int | None = Field(None, ge=2, le=50)
    """Each is hidden in turn and retrains the embedding. Null is 5; 4 above 500,000 triples; 3 above 2 million."""
    imitate_split: bool = False
    """Hide triples as the validation split does. This is for benchmarks that hold out whole pairs of entities."""
    effort: float = Field(1.0, gt=0, le=100)
    """The (entity, relation) pairs searched in each fold, per triple. A large graph gets fewer."""
    shortlist: int = Field(6000, ge=0)
    """The most candidates, from the top, that PKGC and DRaM rerank."""
    seed: int = Field(0, ge=0)
    """Decides the folds."""
