"""The path rules that the member `rules` mines for a relation, in words. They are stored nowhere."""

import threading
from dataclasses import dataclass
from pathlib import Path

from kgmill.graph.indexed import IndexedGraph
from kgmill.graph.vocabulary import Vocabulary
from kgmill.models.rules import mining
from kgmill.models.rules.counting import RuleCounter
from kgmill.models.rules.wording import rule_text

RULES_LISTED = 30
EDGES_PER_RULE = 200_000
"""Counting a rule stops after about this many edges, and its support is scaled up from the starts seen so far."""


@dataclass(frozen=True)
class MinedRule:
    """A rule, counted as it is applied: without the paths through hubs."""

    rule: str
    support: int
    confidence: float
    pca_confidence: float


class RuleListing:
    """Mines the rules of a graph folder, one relation at a time. Threads may share it."""

    def __init__(self, graph: Path) -> None:
        self._vocabulary = vocabulary = Vocabulary.load(graph)
        self._graph = IndexedGraph(vocabulary.read(graph / "triples"), *vocabulary.sizes)
        self._counter = RuleCounter(self._graph)
        self._mined: dict[str, list[MinedRule]] = {}
        self._lock = threading.Lock()

    def rules(self, relation: str) -> list[MinedRule]:
        """Return the best rules that conclude the relation with this id, the most confident first."""
        with self._lock:
            if relation not in self._mined:
                self._mined[relation] = self._mine(self._vocabulary.relations["id"].to_pylist().index(relation))
            return self._mined[relation]

    def _mine(self, relation: int) -> list[MinedRule]:
        graph, direction = self._graph, self._graph.narrow_direction(relation)
        bodies = mining.frequent_bodies(graph, direction)
        if direction != relation:
            bodies = mining.reversed_bodies(graph.adjacency, bodies)
        paths = mining.best_rules(graph, relation, bodies)
        names, rules = self._vocabulary.relation_names, []
        for padded in paths.bodies[(-paths.confidence).argsort(kind="stable")[:RULES_LISTED]].tolist():
            body = [step for step in padded if step >= 0]
            counts = self._counter.count(relation, body, EDGES_PER_RULE, hubs=False)
            if counts.support:
                support = round(counts.support * counts.starts / counts.starts_tried)
                confidences = counts.support / counts.predictions, counts.support / counts.pca_predictions
                rules.append(MinedRule(rule_text(relation, body, names), support, *confidences))
        return sorted(rules, key=lambda rule: (-rule.confidence, -rule.support))
