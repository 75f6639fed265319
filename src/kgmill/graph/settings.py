"""Settings of the `validate`, `snapshot` and `split` stages."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from kgmill.settings import Group, Section


class Check(Group):
    """One Great Expectations expectation, on a small table that DuckDB computes."""

    name: str
    summary: str
    """A query whose result is validated."""
    expect: str
    """The expectation's type, such as expect_column_values_to_be_between."""
    kwargs: dict[str, Any] = Field(default_factory=dict)
    rows: str | None = None
    """A query for the rows to show on failure. By default, the summary's own offending rows."""
    severity: Literal["error", "warning"] = "error"


class ValidateSettings(Section):
    """Checks that the graph must pass before anything trains on it."""

    section: ClassVar[str] = "validate"

    min_label_coverage: float = Field(0.0, ge=0, le=1)
    """The least share of the triples' entities that must have a label."""
    checks: list[Check] = Field(default_factory=list)
    """Your own checks, each with name, summary (SQL), expect, kwargs, and optionally rows (SQL) and severity."""


class SplitSettings(Section):
    """Training, validation and test triples. A source's own split is kept."""

    section: ClassVar[str] = "split"

    seed: int = 0
    """With a triple's hash, decides its part. A growing graph keeps its split while this stays."""
    valid: float = Field(0.1, ge=0, lt=1)
    """The share held out for validation."""
    test: float = Field(0.1, ge=0, lt=1)
    """The share held out for testing."""
    remove_reversed: bool = False
    """Take (tail, relation, head) out of training when (head, relation, tail) is held out."""

    @model_validator(mode="after")
    def _leaves_training(self) -> Self:
        if self.valid + self.test >= 1:
            raise ValueError("valid and test must leave some triples for training")
        return self


class SnapshotSettings(Section):
    """When the models are trained again. Until then they are only brought up to date with the graph."""

    section: ClassVar[str] = "snapshot"

    retrain_after: float = Field(0.05, ge=0, le=1)
    """Retrain once more than this share of the triples or of the entities has changed. 0 retrains on any change."""
    memory_gb: float | None = Field(None, gt=0)
    """A graph whose training is expected to need more is refused at once. Null is the machine's memory."""
