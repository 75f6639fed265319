"""A triple's best rule as a sentence, grounded in triples that the graph has and counted on all of them."""

from functools import cache, partial

import numpy as np

from kgmill.graph.budgets import MANY_TRIPLES
from kgmill.graph.indexed import IndexedGraph
from kgmill.graph.sentences import Edge, Sentences
from kgmill.models.rules.counting import RuleCounter
from kgmill.models.rules.model import RuleModel
from kgmill.models.rules.walks import RuleSet

STARTS_IN_A_LARGE_GRAPH = 20_000
"""There, a path rule's record is counted from a random sample of so many starts."""


class Reason(str):
    """A sentence that says why a triple may be true."""

    support: list[Edge]
    """The triples of the graph that it rests on, each in either direction. Edges that come from text are left out."""


class Reasons:
    """Words the reasons for one directed relation's unknown triples."""

    def __init__(self, model: RuleModel, rules: RuleSet, sentences: Sentences) -> None:
        self._graph, self._atoms, self._sentences = model.graph, model.atoms, sentences
        self._rules = rules
        self._path_record = cache(partial(_path_record, model.graph, rules.relation))
        self._constant_record = cache(partial(_constant_record, model.graph))

    def because(self, start: int, answer: int, best_rule: int) -> Reason:
        """Return the triple, the triples from which its best rule derives it, and how often that rule is right."""
        relation = self._rules.relation
        if best_rule >= 0:
            body = tuple(part for part in self._rules.paths.bodies[best_rule].tolist() if part >= 0)
            grounds, record = self._find_path([start], body, answer), self._path_record(body)
        else:
            atom, is_on_answer = divmod(~best_rule, 2)
            constant, to_holders = int(self._atoms.constants[atom]), int(self._atoms.relations[atom])
            grounds = [(constant, to_holders, answer if is_on_answer else start)]
            conclusion = (start, relation) if is_on_answer else (answer, self._graph.inverse(relation))
            record = self._constant_record((constant, to_holders), conclusion)
        claim, *premises = self._sentences.of([(start, relation, answer), *grounds])
        reason = Reason(f"{claim}, because {' and '.join(premises)} ({record})")
        reason.support = [edge for edge in grounds if edge[1] < 2 * self._graph.n_relations]
        return reason

    def _find_path(self, visited: list[int], body: tuple[int, ...], end: int) -> list[Edge]:
        """Return the edges of one path that follows the body to the end and repeats no node, or none."""
        here, graph = visited[-1], self._graph
        if len(body) == 1:
            return [(here, body[0], end)]
        onward = graph.answers_of(here, body[0])
        if len(body) == 2:
            onward = np.intersect1d(onward, graph.answers_of(end, graph.inverse(body[1])), assume_unique=True)
        for node in onward.tolist():
            if node != end and node not in visited and (rest := self._find_path([*visited, node], body[1:], end)):
                return [(here, body[0], node), *rest]
        return []


def _path_record(graph: IndexedGraph, head: int, body: tuple[int, ...]) -> str:
    """Say how often a path rule is right. It is counted as it is applied, and the words own up to any gap."""
    most_starts = STARTS_IN_A_LARGE_GRAPH if len(graph.triples) > MANY_TRIPLES else None
    counts = RuleCounter(graph).count(head, body, hubs=False, most_starts=most_starts)
    caveat = " in a sample" if counts.starts_tried < counts.starts else ""
    caveat += ", not counting paths through hubs" if counts.hubs_skipped else ""
    return f"right {counts.support:,} times of {counts.predictions:,}{caveat}"


def _constant_record(graph: IndexedGraph, premise: tuple[int, int], conclusion: tuple[int, int]) -> str:
    """Say how many holders of one atom hold another. Each is a constant and the relation that leads from it."""
    holders = graph.answers_of(*premise)
    right = np.intersect1d(holders, graph.answers_of(*conclusion), assume_unique=True)
    return f"right {len(right):,} times of {len(holders):,}"
