"""The features that every fusion has: degrees, short walks, the relation, and how well each end suits it."""

from collections.abc import Sequence
from copy import copy
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kgmill.fusion.member import Columns, Feature, Member
from kgmill.fusion.namespaces import NAMESPACE_FEATURES, NamespaceCounts, namespaces_of
from kgmill.fusion.self_links import SELF_LINK_SHARE, USUAL_SHARE
from kgmill.fusion.views import RelationView, VisibleGraph
from kgmill.graph.adjacency import Floats, Ints, Pairs, SparseRows
from kgmill.graph.indexed import count_matrix, to_sparse_rows
from kgmill.models.rules.walks import compiled

ENDS = ("start", "answer")
END_MEASURES = ("count", "degree", "plausibility", "expected_missing", "mean_count")
WIDEST_WALKED = 150
"""Walks do not pass through an entity that has more neighbours."""
MOST_REACHED = 8000
"""No more neighbours are walked through once so many entities have been reached in two edges."""
IMPLAUSIBLE = 0.05


class StructureMember(Member):
    """Describes a triple by the shape of the graph around it. A known triple is left out of its own counts."""

    name = "structure"
    features = (
        Feature("linked"),
        Feature("two_edge_walks", monotone=True),
        Feature("three_edge_walks", monotone=True),
        *(Feature(f"{end}_{measure}") for end in ENDS for measure in END_MEASURES),
        Feature("relation", categorical=True),
        SELF_LINK_SHARE,
        *NAMESPACE_FEATURES,
    )
    _neighbours: SparseRows
    _degrees: Ints
    _namespaces: Ints
    _self_link_shares: NDArray[np.float64]

    def prepare(self, graph: VisibleGraph) -> Self:
        ready = copy(self)
        heads, relations, tails = graph.triples.T
        links = count_matrix(heads, tails, (graph.n_entities, graph.n_entities))
        ready._neighbours = to_sparse_rows(links + links.T)
        ready._degrees = np.bincount(np.concatenate([heads, tails]), minlength=graph.n_entities)
        ready._namespaces = namespaces_of(graph.vocabulary.entities["id"])
        self_links = np.bincount(relations, heads == tails, graph.n_relations)
        ready._self_link_shares = self_links / np.bincount(relations, minlength=graph.n_relations).clip(1)
        return ready

    def describe(self, view: RelationView, pairs: Pairs) -> Columns:
        graph = view.graph
        is_known = graph.contains(pairs.starts, view.relation, pairs.answers)
        walks = np.empty((len(pairs.starts), 3), np.float32)
        edges, reached = np.zeros((2, graph.n_entities + 1), np.int64)
        _count_walks(self._neighbours, pairs, edges, np.zeros(graph.n_entities, np.float32), reached, walks)
        self_link_share = self._self_link_shares[view.relation % graph.n_relations]
        columns: dict[str, ArrayLike] = {
            "linked": walks[:, 0] - is_known,
            "two_edge_walks": walks[:, 1],
            "three_edge_walks": walks[:, 2],
            "relation": graph.adjacency.sort_keys[view.relation],
            SELF_LINK_SHARE.name: np.where(pairs.starts == pairs.answers, self_link_share, 1),
            **view.cached(self._namespace_counts).lifts(pairs, is_known),
        }
        for side, (end, direction, entities) in enumerate(zip(ENDS, view.directions, pairs, strict=True)):
            counts = view.counts[side][entities] - is_known
            plausibility = view.plausibility[side][entities]
            columns |= {
                f"{end}_count": counts,
                f"{end}_degree": self._degrees[entities] - is_known,
                f"{end}_plausibility": plausibility,
                f"{end}_expected_missing": graph.missing_answers.expected(direction, counts, plausibility),
                f"{end}_mean_count": view.counts[side].sum() / max(1, len(graph.starts[direction])),
            }
        return columns

    def doubt(self, view: RelationView, pairs: Pairs) -> Sequence[str | None]:
        single_valued = [view.graph.is_single_valued(direction) for direction in view.directions]
        ends = zip(pairs.starts.tolist(), pairs.answers.tolist(), strict=True)
        return [self._doubt(view, single_valued, start, answer) for start, answer in ends]

    def _namespace_counts(self, view: RelationView) -> NamespaceCounts:
        return NamespaceCounts(self._namespaces, view)

    def _doubt(self, view: RelationView, single_valued: list[bool], start: int, answer: int) -> str | None:
        graph = view.graph
        relation = view.relation % graph.n_relations
        name = graph.vocabulary.relation_names[relation]
        if start == answer and self._self_link_shares[relation] <= USUAL_SHARE:
            return f"'{name}' hardly ever links an entity to itself"
        for side, (entity, value) in enumerate([(start, answer), (answer, start)]):
            direction = view.directions[side]
            rivals = [other for other in graph.answers_of(entity, direction)[:2].tolist() if other != value]
            if rivals and single_valued[side]:
                _, rival = graph.sentences.of([(entity, direction, value), (entity, direction, rivals[0])])
                return f"'{name}' takes one value, and the graph also says: {rival}"
            if not rivals and view.plausibility[side][entity] < IMPLAUSIBLE:
                role = "head" if direction == relation else "tail"
                return f"{graph.vocabulary.entity_names[entity]} is unlike any other {role} of '{name}'"
        return None


@compiled
def _count_walks(neighbours: SparseRows, pairs: Pairs, edges: Ints, walks: Floats, reached: Ints, out: Floats) -> None:
    """Write each pair's number of edges, and its walks of two and of three edges over any relations.

    A walk counts as one over the degrees of the entities that it passes through. `edges` and `walks` are by entity,
    and are all 0 before and after.
    """
    bounds, columns = neighbours.starts, neighbours.columns
    pair = 0
    while pair < len(out):
        start, n_reached = pairs.starts[pair], 0
        for entry in range(bounds[start], bounds[start + 1]):
            middle = columns[entry]
            edges[middle] = neighbours.counts[entry]
            degree = bounds[middle + 1] - bounds[middle]
            if degree <= WIDEST_WALKED and n_reached < MOST_REACHED:
                for node in columns[bounds[middle] : bounds[middle + 1]]:
                    if node != start:
                        reached[n_reached] = node
                        n_reached += walks[node] == 0
                        walks[node] += 1 / degree
        while pair < len(out) and pairs.starts[pair] == start:
            answer = pairs.answers[pair]
            degree = bounds[answer + 1] - bounds[answer]
            # A walk that passes through the answer and comes back to it does not count.
            through_answer = np.float32(1 / degree if edges[answer] and degree <= WIDEST_WALKED else 0)
            three_edges = 0.0
            for last in columns[bounds[answer] : bounds[answer] + min(degree, WIDEST_WALKED)]:
                if walks[last] > through_answer:
                    three_edges += (walks[last] - through_answer) / (bounds[last + 1] - bounds[last])
            out[pair, 0], out[pair, 1], out[pair, 2] = edges[answer], walks[answer], three_edges
            pair += 1
        for node in reached[:n_reached]:
            walks[node] = 0
        for node in columns[bounds[start] : bounds[start + 1]]:
            edges[node] = 0
