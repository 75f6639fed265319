"""The interface of a member: one source of evidence that the fusion weighs. docs/own-member.md is the guide."""

import inspect
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar, NamedTuple, Self, TypeVar

from numpy.typing import ArrayLike

from kgmill.errors import KgmillError
from kgmill.fusion.features import Feature, FeatureMatrix
from kgmill.fusion.folders import Folders
from kgmill.fusion.views import RelationView, VisibleGraph
from kgmill.graph.adjacency import Floats, Ints, Mask, Pairs
from kgmill.graph.indexed import ExtraEdges
from kgmill.graph.tables import read_table
from kgmill.graph.vocabulary import Triples, Vocabulary
from kgmill.io.files import file_hash
from kgmill.models.rules.model import SeedRules
from kgmill.models.scoring import Scorer
from kgmill.models.text.vectors import TextVectors
from kgmill.runtime.workers import Workers
from kgmill.settings import Section

__all__ = ["Columns", "Context", "Feature", "Member", "Proposal", "Request"]

Settings = TypeVar("Settings", bound=Section)
Columns = Mapping[str, ArrayLike]
"""Values by feature name, each of shape (n,) or a single number. A declared feature that is left out is missing."""
FAVOURED_SCORE = 0.5


@dataclass(frozen=True)
class Context:
    """What a member is made from."""

    folders: Folders
    vocabulary: Vocabulary
    sections: Sequence[Section]
    workers: Workers
    saved: Path | None = None
    """The folder into which `Member.save` wrote, if the members are being loaded again."""

    @cached_property
    def text_vectors(self) -> TextVectors:
        """Return the `encode` stage's vectors. Their width is 0 if there is no text."""
        self.check_ids(self.folders.models / "encode")
        return TextVectors.load(self.folders.models / "encode")

    def settings(self, kind: type[Settings]) -> Settings:
        """Return the run's section of this kind, or its defaults."""
        return next((section for section in self.sections if isinstance(section, kind)), None) or kind()

    def check_ids(self, model: Path) -> None:
        """Refuse a model of another graph. Its integers would name other things in this one."""
        for name, table in (("entities", self.vocabulary.entities), ("relations", self.vocabulary.relations)):
            if not read_table(model / name, ["id"]).sort_by("id")["id"].equals(table["id"]):
                raise KgmillError(f"{model} was built for other {name} than the graph has. `kgmill run` rebuilds it.")


class Request(NamedTuple):
    """A request for new answers under one directed relation."""

    starts: Ints
    """Sorted and distinct, shape (n,)."""
    wanted: Ints
    """How many answers to propose for each start, shape (n,)."""
    exhaustive: bool
    """Whether to consider every entity. Discovery asks of very many starts, and so wants a cheap search."""
    taken: Pairs
    """What earlier members have proposed."""


class Proposal(NamedTuple):
    """Proposed pairs of a start and an answer, in any order. Known triples and repeats are dropped."""

    starts: ArrayLike
    answers: ArrayLike
    columns: Columns | None = None
    """For a member that describes its pairs in the pass that finds them.

    The pairs must then be unknown, distinct and sorted by start, and include `Request.taken`.
    """


class Member:
    """A source of evidence. A subclass gives a `name`, and overrides whichever methods it can.

    Entities and relations are a vocabulary's integers. `propose`, `describe`, `explain` and `doubt` are called on
    several threads at once, each for one directed relation.
    """

    name: ClassVar[str]
    features: ClassVar[tuple[Feature, ...]] = ()

    is_independent: ClassVar[bool] = False
    """Whether `rerank` knows things from outside the graph. Discovery then weighs it by its own record alone."""

    extra_edges: ExtraEdges | None = None
    """Edges beside the graph's that rules may follow. At most one member has them."""
    entity_vectors: Floats | None = None
    """Shape (n_entities, width): what is known of each entity apart from the graph, to predict its relations."""
    seed_rules: SeedRules | None = None
    """Rule bodies to count beside the mined ones."""

    def __init__(self, context: Context) -> None:
        """Load what the member needs. It must learn nothing from validation or test triples."""

    @classmethod
    def is_enabled(cls, context: Context) -> bool:
        """Return whether the member takes part in this run."""
        return True

    @classmethod
    def can(cls, method: str) -> bool:
        """Return whether the member overrides one of the optional methods, such as "propose"."""
        return getattr(cls, method) is not getattr(Member, method)

    def save(self, folder: Path) -> None:
        """Write anything that is slow to make again. It comes back as `Context.saved`."""

    def fingerprint(self) -> str:
        """Return a text that changes whenever the member would describe the same graph in another way."""
        with suppress(TypeError, OSError):  # A class that was typed at a prompt has no file.
            return file_hash(Path(inspect.getfile(type(self))))
        return str(id(type(self)))

    def refit(self, triples: Triples) -> Self | None:
        """Return the member as it would be had it learnt from these triples only, or None to sit out the fold.

        A member that was trained on the graph must override this, or it would recognise the hidden triples.
        """
        return self

    def prepare(self, graph: VisibleGraph) -> Self:
        """Return the member, or a copy of it, ready to work on one graph. Several graphs are in use at once."""
        return self

    def propose(self, view: RelationView, request: Request) -> Proposal | None:
        """Return the answers that are worth scoring."""
        return None

    def describe(self, view: RelationView, pairs: Pairs) -> Columns:
        """Return the member's features for each pair. They must not depend on which other pairs are asked for."""
        return {}

    def explain(self, view: RelationView, pairs: Pairs) -> Sequence[str | None]:
        """Return, for each pair that the graph lacks, a sentence that says why it may be true, or None."""
        return [None] * len(pairs.starts)

    def doubt(self, view: RelationView, pairs: Pairs) -> Sequence[str | None]:
        """Return, for each pair that the graph has, a sentence that says why it may be wrong, or None."""
        return [None] * len(pairs.starts)

    def rerank(self, rows: Ints) -> Floats:
        """Return log-odds for rows of shape (n, 3). This is for a member that is too slow for more than a shortlist."""
        raise NotImplementedError

    def score(self, found: FeatureMatrix) -> Floats | None:
        """Return the member's own score, from 0 to 1, by which it is reported and compared with the fusion."""
        return None

    def scorer(self) -> Scorer | None:
        """Return a model that scores every answer to a query by itself, if the member has one."""
        return None

    def heuristic_score(self, found: FeatureMatrix) -> Floats | None:
        """Return a rough chance that each row is a missing fact. Discovery drops the rows that no member rates."""
        score = self.score(found)
        return None if score is None else score * found["start_expected_missing"].clip(max=1)

    def favours(self, found: FeatureMatrix) -> Mask | None:
        """Return the rows that rank near the top of their queries. The ranker trains on all such mistakes."""
        score = self.score(found)
        return None if score is None else score > FAVOURED_SCORE

    def vouch(self, found: FeatureMatrix) -> Floats | None:
        """Return log-odds that are added, beside the trees', to the belief in each of the graph's own triples."""
        return None
