"""The members that take part in one run, and what they say together."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from kgmill.errors import KgmillError
from kgmill.fusion.extractor import FeatureExtractor
from kgmill.fusion.features import Feature, FeatureMatrix
from kgmill.fusion.folders import Folders
from kgmill.fusion.member import Context, Member
from kgmill.fusion.registry import registered_members
from kgmill.fusion.self_links import is_stray
from kgmill.fusion.views import VisibleGraph
from kgmill.graph.adjacency import Floats, Ints, Mask
from kgmill.graph.queries import KnownAnswers
from kgmill.graph.vocabulary import Triples, Vocabulary
from kgmill.io.files import file_hash
from kgmill.io.hashing import combined, files_in
from kgmill.models.scoring import Scorer
from kgmill.runtime.workers import LOCAL, Workers
from kgmill.settings import Section


@dataclass(frozen=True)
class Ensemble:
    """The enabled members, in the order of the registry."""

    context: Context
    members: dict[str, Member]

    @classmethod
    def load(
        cls,
        folders: Folders,
        sections: Sequence[Section],
        workers: Workers = LOCAL,
        saved: Path | None = None,
        names: Collection[str] | None = None,
    ) -> Self:
        """Make every enabled member. To load them again, give the folder that `save` wrote to, and their names."""
        context = Context(folders, Vocabulary.load(folders.graph), sections, workers, saved)
        registered = registered_members()
        for name in names or ():
            if name not in registered:
                raise KgmillError(
                    f"{saved} was made with the member {name!r}, which is not registered. "
                    "Install or import its plug-in, or fit the model again without it."
                )
        wanted = {name: kind for name, kind in registered.items() if names is None or name in names}
        return cls(context, {name: kind(context) for name, kind in wanted.items() if kind.is_enabled(context)})

    def save(self, folder: Path) -> None:
        """Let each member write what it would be slow to make again."""
        for member in self.members.values():
            member.save(folder)

    @property
    def vocabulary(self) -> Vocabulary:
        """Return the vocabulary whose integers the members use."""
        return self.context.vocabulary

    @property
    def features(self) -> tuple[Feature, ...]:
        """Return the features of all the members."""
        return tuple(feature for member in self.members.values() for feature in member.features)

    @property
    def rerankers(self) -> list[str]:
        """Return the names of the members that rerank a shortlist."""
        return [name for name, member in self.members.items() if member.can("rerank")]

    def known(self, triples: Triples) -> KnownAnswers:
        """Return an index of the triples."""
        return KnownAnswers(triples, self.vocabulary.n_entities, self.vocabulary.n_relations)

    def fingerprint(self) -> str:
        """Return a hash of everything, apart from the triples, on which the members' features depend."""
        graph = self.context.folders.graph
        tables = [
            file_hash(file) for name in ("entities", "relations", "attributes") for file in files_in(graph / name)
        ]
        settings = [section.model_dump_json() for section in self.context.sections]
        members = [f"{name} {member.features} {member.fingerprint()}" for name, member in self.members.items()]
        return combined([*tables, *settings, *members])

    def refit(self, triples: Triples) -> Self:
        """Return the members as they would be had they learnt from these triples only."""
        refitted = {name: member.refit(triples) for name, member in self.members.items()}
        return replace(self, members={name: member for name, member in refitted.items() if member is not None})

    def visible_graph(self, triples: Triples, absent: Mask | None = None) -> VisibleGraph:
        """Index the triples, with the edges, vectors and seed rules that the members contribute.

        No such edge leads to an `absent` entity.
        """
        members = self.members.values()
        extra = [member.extra_edges for member in members if member.extra_edges]
        if len(extra) > 1:
            raise KgmillError("Several members have `extra_edges`, and only one may.")
        if extra and absent is not None:
            extra = [replace(extra[0], edges=extra[0].edges[~np.isin(extra[0].edges[:, 2], np.flatnonzero(absent))])]
        vectors = [member.entity_vectors for member in members if member.entity_vectors is not None]
        if len(vectors) != 1:
            vectors = [np.hstack([np.empty((self.vocabulary.n_entities, 0), np.float32), *vectors])]
        seed_rules: dict[int, list[Sequence[int]]] = {}
        for member in members:
            for relation, bodies in (member.seed_rules or {}).items():
                seed_rules.setdefault(relation, []).extend(bodies)
        return VisibleGraph(triples, self.vocabulary, extra[0] if extra else None, vectors[0], seed_rules)

    def extractor(self, triples: Triples, views_kept: int = 0) -> FeatureExtractor:
        """Return the feature extractor that has these triples as its evidence."""
        return FeatureExtractor(self.visible_graph(triples), self.members.values(), self.features, views_kept)

    def scores(self, found: FeatureMatrix) -> dict[str, Floats]:
        """Return each member's own score for the rows, from 0 to 1, if it has one."""
        scores = {name: member.score(found) for name, member in self.members.items()}
        believed = ~is_stray(found)
        return {name: _cleaned(score) * believed for name, score in scores.items() if score is not None}

    def heuristic_score(self, found: FeatureMatrix) -> Floats:
        """Return the highest rough chance that any member gives each row to be a missing fact."""
        scores = [member.heuristic_score(found) for member in self.members.values()]
        highest: Floats = np.max([_cleaned(score) for score in scores if score is not None], axis=0)
        return highest

    def favoured(self, found: FeatureMatrix) -> Mask:
        """Return the rows that any member ranks near the top of their queries."""
        masks = [member.favours(found) for member in self.members.values()]
        favoured: Mask = np.logical_or.reduce([mask for mask in masks if mask is not None])
        return favoured

    def vouched(self, found: FeatureMatrix) -> Floats:
        """Return the log-odds that the members add to the belief in each of the graph's own triples."""
        votes = [member.vouch(found) for member in self.members.values()]
        return sum((vote for vote in votes if vote is not None), np.zeros(len(found), np.float32))

    def rerank(self, names: Iterable[str], rows: Ints) -> dict[str, Floats]:
        """Return the named rerankers' log-odds for the rows."""
        if not len(rows):
            return {name: np.empty(0, np.float32) for name in names}
        return {name: np.asarray(self._member(name).rerank(rows), np.float32) for name in names}

    def scorer(self, name: str) -> Scorer | None:
        """Return the named member's model, if it can score every answer to a query by itself."""
        return self.members[name].scorer() if name in self.members else None

    def fallback_scorer(self) -> Scorer | None:
        """Return a model that is quick enough to order all the answers that no member proposed."""
        scorers = (member.scorer() for member in self.members.values() if not member.can("rerank"))
        return next(filter(None, scorers), None)

    def _member(self, name: str) -> Member:
        if name not in self.members:
            raise KgmillError(f"The fusion was fitted with {name}, which is now turned off. `kgmill run` refits it.")
        return self.members[name]


def _cleaned(scores: Floats) -> Floats:
    """Return a member's scores in single precision, with 0 where its features were missing."""
    return np.fmax(np.asarray(scores, np.float32), 0)
