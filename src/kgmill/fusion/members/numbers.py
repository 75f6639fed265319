"""The member that reads entities' numbers and dates.

A start tends to share answers with the starts whose numbers are nearest: parcels of about one weight have one tariff.
And the two ends of a triple may have a usual gap: a parent is born some thirty years before a child.
"""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

from kgmill.fusion.features import FeatureMatrix
from kgmill.fusion.member import Columns, Context, Feature, Member, Proposal, Request
from kgmill.fusion.members.number_table import FEWEST_VALUES, FILE, NumberTable
from kgmill.fusion.settings import FuseSettings
from kgmill.fusion.views import RelationView
from kgmill.graph.adjacency import Floats, Ints, Pairs, positions_within
from kgmill.graph.indexed import count_matrix

NEIGHBOURS = 10
STARTS_COMPARED = 1000
"""So many starts decide which attributes tell a relation's answers best."""
PARTNERS_TRIED = 3
"""The best attribute is also tried together with each of so many next best, as a latitude is with a longitude."""
GAP_BINS = 12
LEAST_EXPLAINED, LEAST_GAIN = 0.8, 0.3
"""A reason is given if this share of the neighbours agree, and neighbours agree so much more often than others do."""


class Neighbourhood:
    """The starts of one directed relation that have an answer, arranged by some of their numbers."""

    def __init__(self, ranks: NDArray[np.float64], columns: list[int], starts: Ints, answers: sp.csr_array) -> None:
        from scipy.spatial import KDTree

        self.columns, self._points, self._answers = columns, ranks[:, columns], answers
        self._starts = starts[self._have_numbers(starts)]
        self._tree = KDTree(self._points[self._starts])
        self.gain = 0.0
        """How much more often a neighbour has a start's answer than any start has, over all the starts."""
        if len(self._starts) >= FEWEST_VALUES:
            rows, own = answers[self._starts[:STARTS_COMPARED]].nonzero()
            by_chance = (answers[self._starts].sum(axis=0)[own] - 1) / (len(self._starts) - 1)
            shares = self.shares(Pairs(self._starts[rows], own))
            self.gain = float(np.mean(shares - by_chance)) * len(self._starts) / len(starts)

    def votes(self, starts: Ints) -> sp.csr_array:
        """Return how many of each start's neighbours have each answer, shape (len(starts), n_entities)."""
        rows = np.flatnonzero(self._have_numbers(starts))
        nearest = self._starts[self._tree.query(self._points[starts[rows]], NEIGHBOURS + 1)[1]]
        # A start is not its own neighbour.
        is_other = nearest != starts[rows, None]
        row, place = np.nonzero(is_other & (is_other.cumsum(axis=1) <= NEIGHBOURS))
        return count_matrix(rows[row], nearest[row, place], (len(starts), len(self._points))) @ self._answers

    def shares(self, pairs: Pairs) -> Floats:
        """Return the share of each start's neighbours that have its answer, or NaN if it lacks the numbers."""
        starts, which = np.unique(pairs.starts, return_inverse=True)
        votes = self.votes(starts)
        votes.sort_indices()
        return np.where(self._have_numbers(pairs.starts), votes[which, pairs.answers] / NEIGHBOURS, np.float32("nan"))

    def _have_numbers(self, entities: Ints) -> NDArray[np.bool_]:
        return np.asarray(~np.isnan(self._points[entities]).any(axis=1))


class Gaps(NamedTuple):
    """How the gap between a start's and an answer's number differs from that between any start and any answer."""

    column: int
    edges: NDArray[np.float64]
    log_ratios: NDArray[np.float64]
    """For each bin between the edges, the log of how much more often a triple's gap falls into it."""
    information: float


class NumbersMember(Member):
    """Proposes the answers of the starts with the nearest numbers, and weighs the gap between a triple's ends."""

    name = "numbers"
    features = tuple(Feature(f"number_{measure}", monotone=True) for measure in ("answer_share", "start_share", "gap"))

    def __init__(self, context: Context) -> None:
        saved, graph = context.saved, context.folders.graph
        self._table = NumberTable.load(saved) if saved else NumberTable.build(graph, context.vocabulary)

    @classmethod
    def is_enabled(cls, context: Context) -> bool:
        if context.saved:
            return (context.saved / FILE).exists()
        return context.settings(FuseSettings).numbers and bool(cls(context)._table.names)

    def save(self, folder: Path) -> None:
        self._table.save(folder)

    def fingerprint(self) -> str:
        return super().fingerprint() + hashlib.sha256(self._table.values.tobytes()).hexdigest()

    def propose(self, view: RelationView, request: Request) -> Proposal | None:
        if not (nearest := view.cached_both_ways(self._neighbourhoods)[0]):
            return None
        votes = nearest.votes(request.starts).tocoo()
        order = np.lexsort((votes.col, -votes.data, votes.row))
        rows, answers = votes.row[order], votes.col[order]
        kept = (votes.data[order] > 1) & (positions_within(rows) < request.wanted[rows])
        return Proposal(request.starts[rows[kept]], answers[kept])

    def describe(self, view: RelationView, pairs: Pairs) -> Columns:
        forward, backward = view.cached_both_ways(self._neighbourhoods)
        columns: dict[str, ArrayLike] = {}
        if forward:
            columns["number_answer_share"] = forward.shares(pairs)
        if backward:
            columns["number_start_share"] = backward.shares(Pairs(pairs.answers, pairs.starts))
        if gaps := view.cached(self._gaps):
            values = self._table.values[:, gaps.column]
            own = values[pairs.answers] - values[pairs.starts]
            columns["number_gap"] = np.where(np.isnan(own), np.nan, gaps.log_ratios[gaps.edges.searchsorted(own)])
        return columns

    def explain(self, view: RelationView, pairs: Pairs) -> Sequence[str | None]:
        nearest, graph = view.cached_both_ways(self._neighbourhoods)[0], view.graph
        reasons: list[str | None] = [None] * len(pairs.starts)
        if nearest and nearest.gain >= LEAST_GAIN:
            shares, names = nearest.shares(pairs), " and ".join(self._table.names[each] for each in nearest.columns)
            for row in np.flatnonzero(shares >= LEAST_EXPLAINED).tolist():
                start = int(pairs.starts[row])
                (claim,) = graph.sentences.of([(start, view.relation, int(pairs.answers[row]))])
                reasons[row] = (
                    f"{claim}, because that holds for {round(shares[row] * NEIGHBOURS)} of the {NEIGHBOURS} entities "
                    f"that are nearest to {graph.vocabulary.entity_names[start]} in {names}"
                )
        return reasons

    def heuristic_score(self, found: FeatureMatrix) -> Floats:
        scores: Floats = found["number_answer_share"] * found["start_expected_missing"].clip(max=1)
        return scores

    def _neighbourhoods(self, view: RelationView) -> list[Neighbourhood | None]:
        return [self._neighbourhood(view, relation) for relation in view.directions]

    def _neighbourhood(self, view: RelationView, relation: int) -> Neighbourhood | None:
        """Return the starts arranged by the one or two attributes under which neighbours agree most, if any helps."""
        ranks, starts, answers = self._table.ranks, view.graph.starts[relation], view.graph.answer_matrix(relation)
        common = np.flatnonzero((~np.isnan(ranks[starts])).sum(axis=0) >= FEWEST_VALUES).tolist()
        tried = sorted((Neighbourhood(ranks, [column], starts, answers) for column in common), key=lambda n: -n.gain)
        partners = tried[1 : 1 + PARTNERS_TRIED]
        tried += [Neighbourhood(ranks, tried[0].columns + other.columns, starts, answers) for other in partners]
        return max((each for each in tried if each.gain > 0), key=lambda each: each.gain, default=None)

    def _gaps(self, view: RelationView) -> Gaps | None:
        """Return the gaps in the attribute that tells most of which start goes with which answer."""
        starts, answers = view.graph.answer_matrix(view.relation).nonzero()
        tried = []
        for column, values in enumerate(self._table.values.T):
            present = ~np.isnan(values[starts] + values[answers])
            if present.sum() >= FEWEST_VALUES:
                first, second = values[starts[present]], values[answers[present]]
                gaps = second - first, np.random.default_rng(0).permutation(second) - first
                edges = np.unique(np.quantile(gaps, np.arange(1, GAP_BINS) / GAP_BINS))
                real, shuffled = (np.bincount(edges.searchsorted(own), minlength=len(edges) + 1) + 1 for own in gaps)
                log_ratios = np.log(real / shuffled)
                tried.append(Gaps(column, edges, log_ratios, float(real @ log_ratios)))
        return max(tried, key=lambda each: each.information, default=None)
