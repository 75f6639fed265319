"""Settings of the `fuse` stage."""

from typing import ClassVar, Self

from pydantic import Field, model_validator

from kgmill.settings import Section


class FuseSettings(Section):
    """The members whose signals are fused. PKGC and DRaM take part when their own stages are enabled."""

    section: ClassVar[str] = "fuse"

    embedding: bool = True
    """Use the graph embedding."""
    rules: bool = True
    """Use rules that are mined from the graph."""
    text: bool = True
    """Use entities' words, types and text vectors."""
    numbers: bool = True
    """Use entities' numbers and dates."""
    depth: int = Field(40, ge=1, le=1000)
    """Answers to a query that the embedding and the rules each propose, plus one for every two that are known."""
    shortlist: int = Field(5, ge=2, le=100)
    """The best answers to a query, which PKGC and DRaM then rerank."""

    @model_validator(mode="after")
    def _something_proposes(self) -> Self:
        if not self.embedding and not self.rules:
            raise ValueError("`embedding` or `rules` must stay on, because they propose the answers")
        return self
