"""Settings of the `logic` stage."""

from typing import ClassVar, Self

from pydantic import Field, model_validator

from kgmill.settings import Group, Section


class StatedTraits(Group):
    """What the owner says of one relation. It overrides the schema and what is learnt. Null leaves a trait to them."""

    symmetric: bool | None = None
    inverse: tuple[str, ...] | str | None = None
    subproperty_of: tuple[str, ...] | str | None = None
    transitive: bool | None = None
    stores_mirror: bool | None = None
    stores_closure: bool | None = None
    stores_subproperties: bool | None = None
    chains: bool | None = None
    one_way: bool | None = None
    acyclic: bool | None = None
    one_tail: bool | None = None
    one_head: bool | None = None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.symmetric and self.acyclic:
            raise ValueError(
                "a symmetric relation cannot be acyclic. To store each pair once, set stores_mirror: false"
            )
        if self.stores_mirror and self.one_way:
            raise ValueError("a relation that is stored in both directions cannot be one_way")
        if self.stores_closure and self.transitive is False:
            raise ValueError("a relation that is not transitive has no closure to store")
        return self


class LogicSettings(Section):
    """The traits of each relation, and the facts that they imply."""

    section: ClassVar[str] = "logic"

    learn: bool = True
    """Whether traits are also learnt from the triples. If false, only the schema and `relations` give them."""
    relations: dict[str, StatedTraits] = Field(default={})
    """Your word on a relation, by id or name, such as {spouse: {symmetric: true}}. `kgmill run` lists what it found."""
