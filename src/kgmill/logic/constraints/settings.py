"""Settings of the `constraints` stage, and the definition of one constraint."""

import hashlib
import json
from typing import Any, ClassVar, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_serializer, model_validator

from kgmill.graph.settings import Check
from kgmill.settings import Group, Section

Kind = Literal[
    "domain", "range", "one_value", "one_head", "disjoint", "no_cycles", "no_self_links", "one_way", "exclusive",
    "date_order", "datatype", "bounds", "path",
]  # fmt: skip
Datatype = Literal["number", "integer", "date", "boolean"]

KEYS: dict[str, tuple[set[str], set[str]]] = {
    "domain": ({"relation", "classes"}, {"by"}),
    "range": ({"relation", "classes"}, {"by"}),
    "disjoint": ({"classes"}, set()),
    "exclusive": ({"relation", "other"}, set()),
    "date_order": ({"earlier", "later"}, {"relation", "start"}),
    "datatype": ({"relation", "datatype"}, set()),
    "bounds": ({"relation"}, {"min", "max"}),
    "path": ({"relation", "path"}, {"start"}),
}
"""The keys that a kind needs, and those that it may have. Any other kind needs only `relation`."""


class Inverse(Group):
    """A relation followed from its tail to its head."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    inverse: str


Step = str | Inverse


class Constraint(Group):
    """One constraint, as `params.yaml` declares it. Learnt constraints have the same form."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    kind: Kind
    relation: str | None = None
    """The id of a relation or of an attribute."""
    classes: tuple[str, ...] = ()
    by: Literal["type", "prefix", "role"] = "type"
    """What gives an entity its class: its types, the start of its id, or the place that it most often takes."""
    other: Step | None = None
    path: tuple[Step, ...] = Field((), max_length=2)
    earlier: str | None = None
    later: str | None = None
    start: Literal["head", "tail"] = "head"
    """The end of a triple at which the path starts, or which has the earlier date."""
    datatype: Datatype | None = None
    min: float | None = None
    max: float | None = None

    @field_validator("classes", "path", mode="before")
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        return [value] if isinstance(value, str | int | dict) else value

    @model_validator(mode="after")
    def _has_the_keys_of_its_kind(self) -> Self:
        needed, optional = KEYS.get(self.kind, ({"relation"}, set()))
        given = self.model_dump().keys() - {"kind"}
        if missing := needed - given:
            raise ValueError(f"a constraint of the kind {self.kind} needs {' and '.join(sorted(missing))}")
        if extra := given - needed - optional:
            raise ValueError(f"a constraint of the kind {self.kind} takes no {' and no '.join(sorted(extra))}")
        if self.kind == "disjoint" and len(set(self.classes)) < 2:
            raise ValueError("disjoint needs at least two classes")
        if self.kind == "bounds" and self.min is None and self.max is None:
            raise ValueError("bounds needs min or max")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max")
        return self

    @model_serializer(mode="wrap")
    def _without_defaults(self, serialise: Any) -> dict[str, Any]:
        fields = type(self).model_fields
        return {key: value for key, value in serialise(self).items() if getattr(self, key) != fields[key].default}

    @property
    def id(self) -> str:
        """Return a short name. It ignores the classes and limits that learning adjusts, so a dismissal lasts."""
        adjusted = {"min", "max", "datatype"} | (set() if self.kind == "disjoint" else {"classes"})
        key = {name: value for name, value in self.model_dump(mode="json").items() if name not in adjusted}
        if self.kind == "disjoint":
            key["classes"] = sorted(self.classes)
        return short_id(self.kind, key)

    @property
    def predicates(self) -> list[str]:
        """Return the id of every relation and attribute that the constraint names."""
        named = [self.relation, self.earlier, self.later, self.other, *self.path]
        return [each.inverse if isinstance(each, Inverse) else each for each in named if each is not None]


def short_id(kind: str, content: object) -> str:
    """Return a kind with a digest of some JSON content, such as `range-3fa9c1d2`."""
    return f"{kind}-{hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:8]}"


class ConstraintSettings(Section):
    """What must hold in the graph. A new breach of a declared constraint blocks the run."""

    section: ClassVar[str] = "constraints"

    declared: list[Constraint] = Field(default_factory=list)
    """Your own constraints, beside those of the graph's schema. `kgmill constraints accept` adds learnt ones."""
    dismissed: list[str] = Field(default_factory=list)
    """The ids of constraints to ignore. `kgmill constraints dismiss` adds to them."""
    shapes: list[str] = Field(default_factory=list)
    """Files of SHACL shapes, which count as declared constraints."""
    learn: bool = True
    """Whether to learn constraints from the graph. Their breaches become suspects, and never block."""
    min_strength: float = Field(0.95, gt=0.5, lt=1)
    """The least share of its cases in which a learnt constraint must hold."""
    typing: list[str] | None = None
    """The relations that link an entity to its class. Null finds them by their names, such as `instance of`."""
    require_types: bool = False
    """Whether an entity with no known class breaches a declared domain or range."""
    checks: list[Check] = Field(default_factory=list)
    """Your own checks, written as in `validate`. They can read the tables `constraints` and `breaches`."""

    @field_validator("declared", "dismissed", "shapes", "checks", mode="before")
    @classmethod
    def _empty_or_one(cls, value: Any) -> Any:
        return [] if value is None else [value] if isinstance(value, str) else value
