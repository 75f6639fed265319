"""What speaks against a triple, in the form in which every kind of evidence gives it."""

from collections.abc import Sequence
from typing import NamedTuple

Fact = tuple[str, str, str]
"""A triple of ids, or an entity with an attribute and its value."""


class Conflict(NamedTuple):
    """One thing with which a triple or a literal value conflicts."""

    weight: float
    """The log-odds that it adds to the suspicion. Of several conflicts, the heaviest gives the reason."""
    kind: str
    reason: str
    repair: str | None = None
    """The tail or the value that is likely to be right."""
    support: Sequence[Fact] = ()
    """The triples of the graph on the other side of the conflict."""
