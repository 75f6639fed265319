"""The rules of one graph. A relation's rules are mined when they are first asked for."""

from collections import deque
from collections.abc import Mapping, Sequence

import numpy as np

from kgmill.graph.adjacency import Floats, Ints, Pairs
from kgmill.graph.indexed import IndexedGraph
from kgmill.models.rules import mining, walks
from kgmill.models.rules.constants import ConstantAtoms
from kgmill.models.rules.walks import LONGEST_BODY, ConstantRules, PathRules, RuleSet, Votes

SeedRules = Mapping[int, Sequence[Sequence[int]]]
"""For each relation, bodies of directed relations that are counted beside the mined ones."""


class RuleModel:
    """Mines and applies the path rules and the rules with a constant. Threads may share it."""

    def __init__(self, graph: IndexedGraph, seed_rules: SeedRules) -> None:
        self.graph, self.atoms = graph, ConstantAtoms(graph)
        self._seed_rules = seed_rules
        self._bodies: dict[int, Ints] = {}
        self._path_rules: dict[int, PathRules] = {}
        self._idle_memory: deque[walks.Memory] = deque()
        """On a large graph, clearing new working memory would cost more than using it."""

    def constant_rules(self, relation: int) -> list[ConstantRules]:
        """Return the rules with a constant for a directed relation and its inverse. They are large, and not kept."""
        return [self.atoms.rules(direction) for direction in (relation, self.graph.inverse(relation))]

    def rules(self, relation: int, constant_rules: list[ConstantRules] | None = None) -> RuleSet:
        """Return the rules that predict a directed relation. A caller that has its `constant_rules` passes them."""
        if relation not in self._path_rules:
            self._path_rules[relation] = mining.best_rules(self.graph, relation, self._bodies_for(relation))
        on_start, on_answer = constant_rules or self.constant_rules(relation)
        return RuleSet(relation, self._path_rules[relation], on_start, self.atoms.by_answer(on_answer))

    def apply(self, rules: RuleSet, starts: Ints, given: Pairs, wanted: Ints, prior: Floats) -> Votes:
        """Return the votes on the given pairs, and on up to `wanted` more unknown answers for each start.

        `starts` are sorted and distinct, and include those of `given`. `prior` weighs each entity as an answer.
        """
        most = len(given.starts) + int(wanted.sum())
        out_starts, answers, best_rule = np.empty((3, most), np.int64)
        signals = np.empty((most, len(walks.SIGNALS)), np.float32)
        out = Votes(Pairs(out_starts, answers), signals, best_rule)
        try:
            memory = self._idle_memory.pop()
        except IndexError:
            memory = walks.allocate_memory(self.graph.n_nodes)
        size = walks.apply_rules(
            self.graph.adjacency, memory, self.atoms.index, rules, starts, given, wanted, prior, out
        )
        self._idle_memory.append(memory)
        return Votes(Pairs(out_starts[:size], answers[:size]), signals[:size], best_rule[:size])

    def _bodies_for(self, relation: int) -> Ints:
        """Return the bodies to count. Both directions of a relation share them."""
        adjacency, forward = self.graph.adjacency, relation % self.graph.n_relations
        if forward not in self._bodies:
            direction = self.graph.narrow_direction(forward)
            mined = mining.frequent_bodies(self.graph, direction)
            if direction != forward:
                mined = mining.reversed_bodies(adjacency, mined)
            seeds = [
                [*body, *[-1] * (LONGEST_BODY - len(body))]
                for body in self._seed_rules.get(forward, ())
                if 0 < len(body) <= LONGEST_BODY and list(body) != [forward]
            ]
            self._bodies[forward], _ = mining.distinct_bodies(adjacency, np.vstack([mined, *seeds]))
        bodies = self._bodies[forward]
        return bodies if relation == forward else mining.reversed_bodies(adjacency, bodies)
