"""What inference returns. The fields are the keys of `kgmill infer --json`."""

from dataclasses import dataclass, field
from typing import Literal

from kgmill.inference.options import Method

Distribution = dict[str, float]
"""Each state of a node, with its probability."""
MatchKind = Literal["name", "synonym", "more specific"]
"""How a user's term relates to the node that it stands for."""


@dataclass(frozen=True)
class Link:
    """A node's entity in the graph, or the reason why it has none."""

    node: str
    entity: str | None
    label: str | None
    reason: str
    suggestions: tuple[str, ...] = ()


@dataclass(frozen=True)
class PathTriple:
    """A triple on a path through the graph."""

    head: str
    relation: str
    tail: str
    head_id: str
    tail_id: str
    origin: str
    """`source`, or for a triple that a model added, `predicted` or `verified`."""
    forward: bool
    """Whether the path runs from the head to the tail."""


@dataclass(frozen=True)
class ResolvedTerm:
    """The number of the node that a user's term stands for. The other fields are those of `Finding`."""

    node: int
    how: MatchKind
    concept: str | None = None
    path: list[PathTriple] = field(default_factory=list)


@dataclass(frozen=True)
class Finding:
    """One piece of evidence as the user gave it, and as it was understood."""

    given: str
    node: str
    state: str | None
    """None if the finding says nothing about the node, as when a more specific concept is absent."""
    how: MatchKind
    concept: str | None
    """The label and id of the entity that the term names, if it was found in the graph."""
    path: list[PathTriple]
    """The path from that entity to the node's entity."""


@dataclass(frozen=True)
class Effect:
    """What one finding does to the posterior of one query node, given all the other findings."""

    query: str
    node: str
    state: str
    """The observed state, or for soft evidence the weights, as in `(0.2, 1)`."""
    without: Distribution | None
    """The posterior without this finding, or None if that would pass the memory budget."""
    change: Distribution | None
    """The posterior with this finding, minus the posterior without it."""
    path: list[PathTriple] | None
    """The path from the finding's entity to the query's, or None if either has no link or no path joins them."""
    about: str | None = None
    """The query's state that one would ask about, such as `present`. It is None if no change to the query is known."""


@dataclass(slots=True)
class Assignment:
    """A state for each of several nodes, with the posterior probability that they all hold."""

    states: dict[str, str]
    probability: float


@dataclass
class QueryResult:
    """The answer to one call of `Reasoner.query`. Its dictionaries are keyed by the names of the query nodes."""

    method: Method
    findings: list[Finding] = field(default_factory=list)
    posterior: dict[str, Distribution] = field(default_factory=dict)
    """A posterior is exact unless its node also has `bounds`. It is left out if those are wider than the tolerance."""
    bounds: dict[str, dict[str, tuple[float, float]]] = field(default_factory=dict)
    """The lowest and highest probability that each state can have."""
    score: dict[str, Distribution] = field(default_factory=dict)
    """The score of the method `ncg`, for the state that stands for the node's entity. It is not a probability."""
    subgraph: dict[str, list[str]] = field(default_factory=dict)
    """The nodes that `guided` or `ncg` used, in the order in which they were added."""
    effects: list[Effect] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    exact: bool = True
    """Whether every figure is an exact probability."""
    likelihood: dict[str, dict[str, float]] = field(default_factory=dict)
    """The soft evidence as it was understood: the weight of each state of each node that has some."""
    joint: list[Assignment] = field(default_factory=list)
    """Every combination of the query nodes' states. The last node varies fastest."""
    likeliest: list[Assignment] = field(default_factory=list)
    """The likeliest combinations of states, best first. Impossible ones are left out."""

    @property
    def queries(self) -> list[str]:
        """Return the names of the nodes that have an answer of their own, of whatever kind."""
        return list(dict.fromkeys([*self.posterior, *self.bounds, *self.score]))
