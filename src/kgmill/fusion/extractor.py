"""The one feature pipeline: it asks the members about rows, one directed relation at a time and on all cores."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache, partial
from typing import TypeVar

import numpy as np

from kgmill.errors import KgmillError
from kgmill.fusion.features import Feature, FeatureMatrix
from kgmill.fusion.member import Columns, Member, Proposal, Request
from kgmill.fusion.views import RelationView, VisibleGraph
from kgmill.graph.adjacency import NO_PAIRS, Ints, Pairs
from kgmill.runtime.threads import on_all_cores

Result = TypeVar("Result")
SMALL_SHARE = 1 / 8
"""A relation with at most this share of the rows gets both directions from one thread, which shares their tables."""


class FeatureExtractor:
    """Proposes, describes and explains rows, with one graph as the evidence.

    The features of a member that is left out of `members` are missing. `views_kept` is for answering many single
    queries: so many relations' rules and tables are kept between calls.
    """

    def __init__(
        self, graph: VisibleGraph, members: Iterable[Member], features: tuple[Feature, ...], views_kept: int = 0
    ) -> None:
        self.graph, self.features, self._keeps_views = graph, features, views_kept > 0
        self._members = [member.prepare(graph) for member in members]
        # The cache holds no reference to this object, so a finished fold's memory is freed at once.
        self._view = lru_cache(views_kept)(partial(RelationView, graph))
        self._waiting: dict[int, tuple[FeatureMatrix, dict[int, Ints]]] = {}
        """What `describe_later` has promised, and the positions of its rows that still lack features, by relation."""

    def by_relation(self, rows: Ints, work: Callable[[RelationView, Ints], Result]) -> Iterator[Result]:
        """Call `work` with the view of each directed relation and the positions of its rows, sorted by start."""
        shares = _shares(rows)
        most = 0 if self._keeps_views else SMALL_SHARE * len(rows)
        followers = {
            relation
            for relation, own in shares.items()
            if (first := self.graph.inverse(relation)) < relation
            and first in shares
            and len(own) + len(shares[first]) <= most
        }

        def use(view: RelationView) -> Result:
            result = work(view, shares[view.relation])
            for found, waiting in self._waiting.values():
                if (own := waiting.pop(view.relation, None)) is not None:
                    found.values[own] = self._describe(view, Pairs(found.rows[own, 0], found.rows[own, 2]), {}).values
            return result

        def visit(relation: int) -> dict[int, Result]:
            view = self._view(relation)
            results = {relation: use(view)}
            if (other := view.directions[1]) in followers:
                view = view.reversed()
                results[other] = use(view)
            return results

        ready: dict[int, Result] = {}
        due = deque(shares)
        for results in on_all_cores(visit, [relation for relation in shares if relation not in followers]):
            ready |= results
            while due and due[0] in ready:
                yield ready.pop(due.popleft())

    def concatenate(self, parts: Iterable[FeatureMatrix]) -> FeatureMatrix:
        """Return the rows of all the parts."""
        return FeatureMatrix.concatenate(self.features, parts)

    def propose(self, view: RelationView, starts: Ints, wanted: Ints, exhaustive: bool) -> FeatureMatrix:
        """Return the unknown answers that the members propose for sorted, distinct starts, sorted by start."""
        pairs, described = NO_PAIRS, dict[str, Columns]()
        for member in self._members:
            proposal = member.propose(view, Request(starts, wanted, exhaustive, pairs))
            if proposal is None:
                continue
            if proposal.columns is not None:
                pairs = Pairs(np.asarray(proposal.starts), np.asarray(proposal.answers))
                described = {member.name: proposal.columns}
            elif len((merged := _merged(member, view, starts, pairs, proposal)).starts) > len(pairs.starts):
                pairs, described = merged, {}
        return self._describe(view, pairs, described)

    def describe(self, rows: Ints) -> FeatureMatrix:
        """Return the features of any rows, in their own order."""
        return self._visit(rows, with_features=True)[0]

    def describe_later(self, rows: Ints) -> Callable[[], FeatureMatrix]:
        """Return a function that gives the features of the rows, and may be called once.

        Until then, other work describes them whenever it visits their relations, which spares making the views twice.
        """
        found = FeatureMatrix(self.features, rows, np.empty((len(rows), len(self.features)), np.float32))
        self._waiting[id(found)] = found, _shares(rows)

        def finish() -> FeatureMatrix:
            left = [np.empty(0, np.int64), *self._waiting[id(found)][1].values()]
            list(self.by_relation(rows[np.concatenate(left)], lambda _view, _own: None))
            return self._waiting.pop(id(found))[0]

        return finish

    def explain(self, rows: Ints) -> tuple[FeatureMatrix, list[str | None]]:
        """Return the features of rows that the graph lacks, and the first reason that a member gives for each."""
        return self._visit(rows, with_features=True, method="explain")

    def doubt(self, rows: Ints) -> list[str | None]:
        """Return the first doubt that a member has about each of some rows of the graph."""
        return self._visit(rows, with_features=False, method="doubt")[1]

    def _visit(self, rows: Ints, with_features: bool, method: str = "") -> tuple[FeatureMatrix, list[str | None]]:
        """Get features and sentences in one visit to each relation, since making its view is much of the cost."""
        values = np.empty((len(rows) if with_features else 0, len(self.features)), np.float32)
        sentences = np.full(len(rows), None, object)
        speakers = [member for member in self._members if method and member.can(method)]

        def work(view: RelationView, own: Ints) -> None:
            if with_features:
                values[own] = self._describe(view, Pairs(rows[own, 0], rows[own, 2]), {}).values
            for member in speakers:
                if len(own):
                    sentences[own] = getattr(member, method)(view, Pairs(rows[own, 0], rows[own, 2]))
                    own = own[~sentences[own].astype(np.bool_)]

        list(self.by_relation(rows, work))
        return FeatureMatrix(self.features, rows[: len(values)], values), sentences.tolist()

    def _describe(self, view: RelationView, pairs: Pairs, described: Mapping[str, Columns]) -> FeatureMatrix:
        """Gather the members' features. `described` holds those that some have already given."""
        rows = np.column_stack([pairs.starts, np.full_like(pairs.starts, view.relation), pairs.answers])
        found = FeatureMatrix(self.features, rows, np.full((len(rows), len(self.features)), np.nan, np.float32))
        if not len(rows):
            return found
        for member in self._members:
            columns = described[member.name] if member.name in described else member.describe(view, pairs)
            declared = {feature.name for feature in member.features}
            for name, values in columns.items():
                if name not in declared:
                    raise KgmillError(f"The member {member.name!r} gave {name!r}, which is not among its `features`.")
                if np.shape(values) not in ((), (len(rows),)):
                    raise KgmillError(
                        f"The member {member.name!r} gave {name!r} the shape {np.shape(values)} for {len(rows)} pairs."
                    )
                found[name][:] = values
        return found


def _shares(rows: Ints) -> dict[int, Ints]:
    """Return, for each directed relation in order, the positions of its rows, sorted by start."""
    order = np.lexsort((rows[:, 0], rows[:, 1]))
    relations, firsts = np.unique(rows[order, 1], return_index=True)
    return dict(zip(relations.tolist(), np.split(order, firsts[1:]), strict=False))


def _merged(member: Member, view: RelationView, asked: Ints, pairs: Pairs, proposal: Proposal) -> Pairs:
    """Return the distinct pairs of both, sorted, without those that the graph has or that nobody asked for."""
    n_entities = view.graph.n_entities
    starts, answers = np.asarray(proposal.starts, np.int64), np.asarray(proposal.answers, np.int64)
    if starts.shape != answers.shape or ((answers < 0) | (answers >= n_entities)).any():
        raise KgmillError(f"The member {member.name!r} must propose one entity's number as the answer to each start.")
    new = np.isin(starts, asked) & ~view.graph.contains(starts, view.relation, answers)
    keys = np.concatenate([pairs.starts * n_entities + pairs.answers, (starts * n_entities + answers)[new]])
    keys.sort()
    return Pairs(*np.divmod(keys[np.diff(keys, prepend=-1) > 0], n_entities))
