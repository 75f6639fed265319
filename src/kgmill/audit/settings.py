"""The `audit` section of `params.yaml`."""

from collections.abc import Callable
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from kgmill.settings import Group, Section

Design = Literal["srs", "rcs", "wcs", "twcs", "stratified"]
Allocation = Literal["proportional", "neyman"]


class OptionalGates(Group):
    """Gates on parts of the graph, since a bad part can hide in a good whole. All must pass."""

    relations: bool | list[str] = False
    """True gates every relation on its own; a list gates those named."""
    sources: bool | list[str] = False
    """True gates every source on its own; a list gates those named."""
    new_triples: bool = False
    """Gate the triples that the sources have gained since the last pass."""
    min_triples: int = Field(default=100, ge=1)
    """A smaller part is gated only if a list names it. New triples wait until there are this many."""


class ChangeSettings(Group):
    """The gate on what changed since the last pass. It asks for a few labels on each slice that looks wrong."""

    enabled: bool = True
    """False lets every change through to the other gates."""
    min_changes: int = Field(default=20, ge=2)
    """Fewer additions or removals than this wait, and add up. Half as many replaced values are enough."""
    share: float = Field(default=0.1, gt=0, le=1)
    """They also wait while they are less than this share of their relation. For replaced values it is halved."""
    ignore: list[str] = Field(default_factory=list)
    """The ids of relations and attributes that are meant to change all the time. `kgmill:name` is entities' names."""


class EstimateSettings(Group):
    """The accuracy estimate. It never opens or blocks the gate."""

    design: Design | None = "srs"
    """The sampling design: srs, rcs, wcs, twcs or stratified. Null estimates nothing."""
    margin: float = Field(default=0.05, ge=0.01, le=0.25)
    """Labelling stops once the interval is no wider than twice this."""
    confidence: float = Field(default=0.95, ge=0.8, le=0.999)
    """The chance that the interval holds the true accuracy."""
    per_entity: int = Field(default=3, ge=1, le=50)
    """The most triples that twcs and stratified take from an entity. `kgmill plan` suggests a number."""
    strata: str = "size"
    """For stratified: size, relation, source, score, or an SQL expression (see docs/audit.md)."""
    allocation: Allocation = "proportional"
    """How strata share the draws: proportional, or neyman, which draws more where the labels so far vary more."""
    update: Literal["reuse", "reservoir", "stratified"] = "reuse"
    """How twcs follows a changing graph: reuse by hash order, a weighted reservoir, or a stratum per update."""
    importance: str | dict[str, Annotated[float, Field(ge=0)]] | None = None
    """For srs: weigh triples by pagerank, degree, an SQL expression, or a map from relation to weight."""
    score_assisted: bool = False
    """For srs: let the model's scores stand in for some labels."""
    scores: str | None = None
    """A table of head, relation, tail and score. Null takes the pipeline's own scores."""

    @model_validator(mode="after")
    def _options_suit_the_design(self) -> Self:
        if self.design != "srs" and (self.importance or self.score_assisted):
            raise ValueError("importance and score_assisted need the design srs")
        if self.design != "twcs" and self.update != "reuse":
            raise ValueError(f"update: {self.update} needs the design twcs")
        return self


class Costs(Group):
    """The cost model of Gao et al. 2019, behind every figure in hours."""

    seconds_per_entity: float = Field(default=45, ge=0)
    """The time to work out who or what a new entity is."""
    seconds_per_triple: float = Field(default=25, gt=0)
    """The time to check one triple about it."""


class AuditSettings(Section):
    """The release gate: a sequential test on a random sample of labelled triples."""

    section: ClassVar[str] = "audit"

    threshold: float = Field(default=0.90, gt=0, lt=1)
    """A graph is released only on evidence that its accuracy is above this."""
    risk: float = Field(default=0.05, gt=0, lt=0.5)
    """The most that the chance of a false pass may be, in one audit."""
    max_labels: int = Field(default=500, ge=1, le=100_000)
    """A gate still undecided after this many labels is inconclusive. Raising it carries on safely."""
    round_budget: int = Field(default=600, ge=1, le=100_000)
    """The most labels that one round of additions consumes."""
    reference: str | None = None
    """A source that answers in place of people: a triple is correct if it is there, and wrong if not."""
    labels: str | None = None
    """A table of head, relation, tail and label, read beside labels/. A triple not in it is unlabelled."""
    double_label: float = Field(default=0.0, ge=0, le=1)
    """The share of labelled triples that a second person is asked about."""
    top_answers: bool = False
    """Also estimate CR@1, the share of the model's first answers that is correct."""
    gates: OptionalGates = OptionalGates()
    changes: ChangeSettings = ChangeSettings()
    estimate: EstimateSettings = EstimateSettings()
    costs: Costs = Costs()

    @model_validator(mode="after")
    def _one_labeller(self) -> Self:
        if self.reference and self.labels:
            raise ValueError("give a reference or a label file, not both")
        return self

    def locations(self) -> list[str]:
        """Return the files and sources that these settings name."""
        return [location for location in (self.reference, self.labels, self.estimate.scores) if location]

    def relocated(self, move: Callable[[str], str]) -> Self:
        """Return these settings with `move` applied to each file or source that they name."""
        values = self.model_dump()
        for group, key in ((values, "reference"), (values, "labels"), (values["estimate"], "scores")):
            group[key] = group[key] and move(group[key])
        return self.model_validate(values)
