"""A graph's edges in both directions, laid out for compiled walks, and helpers for arrays of triples.

A *directed relation* r leads from head to tail, and r + n_relations leads back, as in `kgmill.graph.queries`.
A *row* is a triple read in either direction: a start, a directed relation and an answer.
A *group* holds the nodes that one directed relation reaches from one node.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kgmill.graph.queries import as_triples
from kgmill.graph.vocabulary import Triples

Ints = NDArray[np.int64]
Floats = NDArray[np.float32]
Mask = NDArray[np.bool_]


class Adjacency(NamedTuple):
    """The edges of a graph, by node and then by directed relation."""

    groups: Ints
    """Node n owns the groups from `groups[n]` to `groups[n + 1]`, in the order of `sort_keys`."""
    nodes: Ints
    relations: Ints
    """Each group's node and directed relation."""
    edges: Ints
    """Group g owns `targets[edges[g] : edges[g + 1]]`, which are sorted."""
    targets: Ints
    inverse: Ints
    """The inverse of each directed relation."""
    sort_keys: Ints
    """Each directed relation's position when every relation is followed by its inverse.

    Random samples and ties follow this order, so changing it would change what stored trees predict.
    """


class SparseRows(NamedTuple):
    """A sparse matrix of counts for compiled loops: row i owns the entries from `starts[i]` to `starts[i + 1]`."""

    starts: Ints
    columns: NDArray[np.int32]
    counts: NDArray[np.int32]


class Pairs(NamedTuple):
    """Starts and their answers under one directed relation. Both have shape (n,), and are sorted by start."""

    starts: Ints
    answers: Ints


NO_PAIRS = Pairs(np.empty(0, np.int64), np.empty(0, np.int64))


def build_adjacency(triples: Triples, n_nodes: int, n_relations: int, n_extra: int = 0) -> Adjacency:
    """Index triples whose relations are the graph's `n_relations` and then `n_extra` more kinds of edge.

    The extra kinds are directed in the same way, in a block of their own that starts at 2 * n_relations.
    """
    own, extra = np.arange(n_relations), 2 * n_relations + np.arange(n_extra)
    forward = np.concatenate([own, extra])
    backward = np.concatenate([own + n_relations, extra + n_extra])
    in_order = np.column_stack([forward, backward]).ravel()
    sort_keys, inverse = np.argsort(in_order), np.empty_like(in_order)
    inverse[forward], inverse[backward] = backward, forward

    heads, kinds, tails = triples.T
    keys = sort_keys[np.concatenate([forward[kinds], backward[kinds]])]
    owners = np.concatenate([heads, tails]) * len(in_order) + keys
    owners, targets = np.divmod(np.sort(owners * n_nodes + np.concatenate([tails, heads])), n_nodes)
    first_edges = np.flatnonzero(np.diff(owners, prepend=-1))
    nodes, keys = np.divmod(owners[first_edges], len(in_order))
    edges = np.append(first_edges, len(owners))
    return Adjacency(offsets(nodes, n_nodes), nodes, in_order[keys], edges, targets, inverse, sort_keys)


def offsets(rows: Ints, n_rows: int) -> Ints:
    """Return where each row starts in a sorted array of row numbers, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(np.bincount(rows, minlength=n_rows))])


def positions_within(rows: Ints) -> Ints:
    """Return each entry's position within its row, given a sorted array of row numbers."""
    return np.arange(len(rows)) - offsets(rows, 0)[rows]


def scramble(values: Ints, seed: int = 0) -> Ints:
    """Return a non-negative hash of each integer. The constants are those of SplitMix64 (Steele et al. 2014)."""
    mixed = values.astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    hashes: Ints = ((mixed ^ (mixed >> np.uint64(31))) >> np.uint64(1)).astype(np.int64)
    return hashes


def triple_hashes(triples: Triples, seed: int = 0) -> Ints:
    """Return a non-negative hash of each triple or row."""
    return scramble(scramble(scramble(triples[:, 0], seed) ^ triples[:, 1]) ^ triples[:, 2])


def to_directed(triples: Triples, backwards: Mask, n_relations: int) -> Ints:
    """Return the triples as rows, shape (n, 3). Those marked `backwards` start at their tails."""
    return np.where(backwards[:, None], triples[:, ::-1] + [0, n_relations, 0], triples)


def to_triples(rows: Ints, n_relations: int) -> Triples:
    """Return the triples that the rows state, shape (n, 3)."""
    return as_triples(rows[:, :2], rows[:, 2], n_relations)


def query_keys(rows: Ints, n_entities: int) -> Ints:
    """Return one integer for each row's query. They sort by directed relation and then by start."""
    return rows[:, 1] * n_entities + rows[:, 0]
