"""A set of triples, indexed for the questions that rules and features ask of it."""

from dataclasses import dataclass, field

import numpy as np
import scipy.sparse as sp

from kgmill.graph.adjacency import Ints, Mask, SparseRows, build_adjacency, offsets, scramble, to_directed
from kgmill.graph.queries import KnownAnswers, spans
from kgmill.graph.vocabulary import Triples

SINGLE_VALUED_FEWEST_STARTS = 15
SINGLE_VALUED_MOST_EXCEPTIONS = 0.02
"""A directed relation takes one value if so many entities have it, and at most this share of them have a second."""


@dataclass(frozen=True)
class ExtraEdges:
    """Edges that are not triples of the graph but that rules may follow, such as from an entity to its words."""

    edges: Triples = field(default_factory=lambda: np.empty((0, 3), np.int64))
    """Shape (n, 3). Extra nodes are numbered after the entities, and the kinds of edge after the relations."""
    node_names: list[str] = field(default_factory=list)
    templates: tuple[str, ...] = ()
    """A sentence for each kind of edge, with [X] and [Y] for its two ends."""


class IndexedGraph:
    """Triples with their adjacency. Every `relation` that a method takes is a directed relation."""

    def __init__(self, triples: Triples, n_entities: int, n_relations: int, extra: ExtraEdges | None = None) -> None:
        self.triples, self.n_entities, self.n_relations = triples, n_entities, n_relations
        self.extra = extra = extra or ExtraEdges()
        self.n_nodes = n_entities + len(extra.node_names)
        self.known = KnownAnswers(triples, n_entities, n_relations)
        edges = np.concatenate([triples, extra.edges])
        self.adjacency = adjacency = build_adjacency(edges, self.n_nodes, n_relations, len(extra.templates))
        self.group_sizes = np.diff(adjacency.edges)
        n_directed = len(adjacency.inverse)
        shuffled = np.lexsort((scramble(adjacency.nodes), adjacency.relations))
        self.groups = np.split(shuffled, offsets(adjacency.relations, n_directed)[1:-1])
        """The groups of each directed relation, in a random order."""
        self.starts = [adjacency.nodes[groups] for groups in self.groups]
        """The nodes of those groups."""
        self._group_keys = adjacency.nodes * n_directed + adjacency.sort_keys[adjacency.relations]

    def inverse(self, relation: int) -> int:
        """Return the same relation in the other direction."""
        return int(self.adjacency.inverse[relation])

    def answers_of(self, node: int, relation: int) -> Ints:
        """Return the nodes that the relation reaches from one node, sorted."""
        adjacency = self.adjacency
        key = node * len(adjacency.inverse) + adjacency.sort_keys[relation]
        group = self._group_keys.searchsorted(key)
        if group == len(self._group_keys) or self._group_keys[group] != key:
            return adjacency.targets[:0]
        return adjacency.targets[adjacency.edges[group] : adjacency.edges[group + 1]]

    def answer_counts(self, relation: int) -> Ints:
        """Return how many answers each entity has, shape (n_entities,)."""
        counts = np.zeros(self.n_entities, np.int64)
        counts[self.starts[relation]] = self.group_sizes[self.groups[relation]]
        return counts

    def answer_matrix(self, relation: int) -> sp.csr_array:
        """Return a matrix of shape (n_entities, n_entities) with a 1 for each start and answer."""
        positions, answers = self.edges_of(self.groups[relation])
        return count_matrix(self.starts[relation][positions], answers, (self.n_entities, self.n_entities))

    def edges_of(self, groups: Ints) -> tuple[Ints, Ints]:
        """Return, for each edge of the groups, its group's position among them and its target."""
        positions, edges = spans(self.adjacency.edges[groups], self.group_sizes[groups])
        return positions, self.adjacency.targets[edges]

    def narrow_direction(self, relation: int) -> int:
        """Return the direction with fewer answers to a query: from a town to its country, and not back."""
        forward = relation % self.n_relations
        backward = forward + self.n_relations
        return backward if len(self.starts[backward]) > len(self.starts[forward]) else forward

    def to_narrow_rows(self, triples: Triples) -> Ints:
        """Return the triples as rows, each in its relation's narrow direction."""
        backwards = np.array([self.narrow_direction(relation) != relation for relation in range(self.n_relations)])
        return to_directed(triples, backwards[triples[:, 1]], self.n_relations)

    def is_single_valued(self, relation: int) -> bool:
        """Return whether many entities have the relation, and hardly any has a second answer."""
        sizes = self.group_sizes[self.groups[relation]]
        return len(sizes) >= SINGLE_VALUED_FEWEST_STARTS and bool(np.mean(sizes > 1) <= SINGLE_VALUED_MOST_EXCEPTIONS)

    def contains(self, starts: Ints, relation: int, answers: Ints) -> Mask:
        """Return whether each start has its answer in the graph."""
        return self.known.contains(np.column_stack([starts, np.full_like(starts, relation), answers]))


def count_matrix(rows: Ints, columns: Ints, shape: tuple[int, int]) -> sp.csr_array:
    """Return a sparse matrix that counts how often each pair of a row and a column is listed."""
    return sp.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape)


def to_sparse_rows(matrix: sp.sparray) -> SparseRows:
    """Return a matrix of counts in the form that compiled loops read."""
    matrix = matrix.tocsr()
    columns = matrix.indices.astype(np.int32, copy=False)
    return SparseRows(matrix.indptr.astype(np.int64), columns, matrix.data.astype(np.int32))
