"""Horn rules recovered from DRaM's attentions, and counted on the graph."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csc_array

from kgmill.graph.budgets import MANY_TRIPLES
from kgmill.graph.indexed import IndexedGraph
from kgmill.graph.queries import inverse
from kgmill.graph.vocabulary import Vocabulary
from kgmill.models.dram.model import Dram
from kgmill.models.dram.operators import Operators
from kgmill.models.dram.propagation import SMOOTHING, Floats
from kgmill.models.dram.settings import MOST_ATOMS
from kgmill.models.rules.counting import RuleCounter
from kgmill.models.rules.wording import rule_text
from kgmill.runtime.progress import track
from kgmill.runtime.threads import on_all_cores

Body = tuple[int, ...]
"""The directed relations of a path from X to Y."""
BEAM = 12
"""How many of a chain's heaviest paths are kept at each step."""
BODIES_TRIED_PER_RULE = 5
"""A body with no support is passed over, so up to this many are counted for each rule that is wanted."""
EDGES_PER_RULE, EDGES_IN_A_LARGE_GRAPH = 20_000_000, 1_000_000
"""Counting a rule stops after about this many edges, and its support is scaled up from the X seen so far."""
EDGES_PER_START = 50
"""It also stops after one X for every so many of those edges."""

SCHEMA = pa.schema(
    [
        ("rule", pa.string()),
        ("head", pa.string()),
        ("body", pa.list_(pa.string())),
        ("inverted", pa.list_(pa.bool_())),
        ("weight", pa.float64()),
        ("support", pa.int64()),
        ("confidence", pa.float64()),
        ("pca_confidence", pa.float64()),
        ("exact", pa.bool_()),
    ]
)


def rules_table(model: Dram, vocabulary: Vocabulary, per_relation: int) -> pa.Table:
    """Return each relation's heaviest rules that have any support, heaviest first."""
    ids, n_relations = vocabulary.relations["id"].to_pylist(), model.n_relations
    graph, overlaps = IndexedGraph(model.graph.triples(), *vocabulary.sizes), _overlaps(model.graph)
    budget = EDGES_PER_RULE if len(graph.triples) <= MANY_TRIPLES else EDGES_IN_A_LARGE_GRAPH

    def supported_rules(head: int) -> Iterator[dict[str, Any]]:
        counter = RuleCounter(graph, MOST_ATOMS)
        for body, weight in _heaviest(_weigh_bodies(model, head, overlaps), BODIES_TRIED_PER_RULE * per_relation):
            counts = counter.count(head, body, budget, most_starts=budget // EDGES_PER_START)
            if counts.support:
                yield {
                    "rule": rule_text(head, body, vocabulary.relation_names),
                    "head": ids[head],
                    "body": [ids[relation % n_relations] for relation in body],
                    "inverted": [relation >= n_relations for relation in body],
                    "weight": weight,
                    "support": round(counts.support * counts.starts / counts.starts_tried),
                    "confidence": counts.support / counts.predictions,
                    "pca_confidence": counts.support / counts.pca_predictions,
                    "exact": counts.starts_tried == counts.starts,
                }

    by_head = on_all_cores(lambda head: list(islice(supported_rules(head), per_relation)), range(n_relations))
    rules = [rule for own in track(by_head, "dram, relations whose rules are counted", n_relations) for rule in own]
    return pa.Table.from_pylist(rules, SCHEMA)


def _overlaps(graph: Operators) -> Floats:
    """Return a matrix whose [i, k] is the share of operator i's edges whose source also has an edge of operator k."""
    shape = len(graph.starts) - 1, len(graph.reflexive)
    degrees = csc_array((np.ones(len(graph.operators)), (graph.sources(), graph.operators)), shape)
    overlaps: Floats = (degrees.T @ degrees.sign()).toarray() / np.maximum(degrees.sum(axis=0), 1)[:, None]
    return overlaps


def _weigh_bodies(model: Dram, head: int, overlaps: Floats) -> dict[Body, float]:
    """Return each body's share of the attention: the mean of the tail query's and, read backwards, the head query's."""
    queries = [head, inverse(head, model.n_relations)]
    weights = defaultdict[Body, float](float)
    for query, a, b in zip(queries, *model.attentions(np.array(queries)), strict=True):
        # Neither the empty path nor the query's own relation is a rule.
        paths = [(body, weight) for body, weight in _paths(query, a, b, overlaps) if body not in ((), (query,))]
        total = len(queries) * sum(weight for _, weight in paths) or 1.0
        for body, weight in paths:
            if query != head:
                body = tuple(inverse(relation, model.n_relations) for relation in reversed(body))
            weights[body] += weight / total
    return weights


def _heaviest(weights: dict[Body, float], count: int) -> list[tuple[Body, float]]:
    return sorted(weights.items(), key=lambda item: -item[1])[:count]


def _paths(query: int, a: Floats, b: Floats, overlaps: Floats) -> Iterator[tuple[Body, float]]:
    """Yield each chain's heaviest paths, weighed by the product of their attentions (Yang et al. 2017, algorithm 1).

    The model normalises away the attention on a step that leads nowhere. So each step is also weighed by how often
    it can follow the step before it.
    """
    n_operators = len(overlaps)
    for chain in np.flatnonzero(b[-1].sum(axis=0)):
        memories: list[list[tuple[Body, float]]] = [[((), 1.0)]]
        for step, shares in enumerate(b[..., chain].tolist()):
            mixed = defaultdict[Body, float](float)
            for share, memory in zip(shares, memories, strict=False):
                for body, weight in memory:
                    mixed[body] += share * weight
            if step == len(a):
                yield from mixed.items()
                break
            bodies, weights = zip(*_heaviest(mixed, BEAM), strict=True)
            # A path's end is a source of its last step's inverse, and the given entity is one of the query's relation.
            ways_back = [inverse(body[-1], n_operators // 2) if body else query for body in bodies]
            products = np.outer(weights, a[step, :, chain]) * overlaps[ways_back]
            products /= products.sum() + SMOOTHING
            best = zip(*np.divmod(np.argsort(-products, axis=None)[:BEAM], n_operators), strict=True)
            memories.append([((*bodies[row], int(operator)), float(products[row, operator])) for row, operator in best])
