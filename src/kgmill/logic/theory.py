"""The traits in a vocabulary's integers, and what each says of triples that are added to some edges."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from kgmill.graph.adjacency import Ints, Mask, to_triples
from kgmill.graph.vocabulary import Triples, Vocabulary
from kgmill.logic.edges import Edges, components
from kgmill.logic.hierarchies import is_shortcut
from kgmill.logic.traits import Rule, Traits


class Encoded(NamedTuple):
    """A rule, with the integers of its relation and of the directed relations of its path."""

    rule: Rule
    relation: int
    path: tuple[int, ...]


class Theory:
    """Everything that is known of the relations. It holds no triple."""

    def __init__(self, traits: Mapping[str, Traits], vocabulary: Vocabulary) -> None:
        numbers = {name: number for number, name in enumerate(vocabulary.relations["id"].to_pylist())}
        self._n_relations = n = len(numbers)
        own = [traits.get(name) or Traits(name) for name in numbers]
        self.one_way, self.acyclic, self._one_tail, self._one_head = (
            np.array([getattr(each, trait) for each in own], np.bool_)
            for trait in ("one_way", "acyclic", "one_tail", "one_head")
        )
        self.rules = [
            Encoded(rule, relation, tuple(numbers[step.relation] + n * step.backwards for step in rule.path))
            for relation, each in enumerate(own)
            for rule in each.rules
        ]
        self._standard = self._standard_relations()
        self.rivalries: list[Callable[[Triples], Triples]] = [
            self._unordered,
            partial(_without_end, self._one_tail, 2),
            partial(_without_end, self._one_head, 0),
        ]
        """Each maps triples to forms that are equal where the graph can take only one of them."""

    def statements(self, triples: Triples) -> Triples:
        """Return each triple in a standard form, which it shares with every triple that says the same."""
        forward, backward = (self._standard[triples[:, 1] + offset] for offset in (0, self._n_relations))
        is_turned = (backward < forward) | ((backward == forward) & (triples[:, 0] > triples[:, 2]))
        rows = np.where(is_turned[:, None], triples[:, ::-1], triples)
        rows[:, 1] = np.minimum(forward, backward)
        return to_triples(rows, self._n_relations)

    def is_equivalence(self, relation: int, path: tuple[int, ...]) -> bool:
        """Return whether a path says the same as a relation, as its mirror or its inverse does."""
        return len(path) == 1 and bool(self._standard[path[0]] == self._standard[relation])

    def restates(self, edges: Edges, triples: Triples) -> Mask:
        """Return which triples follow from one edge, by a rule whose conclusions the owner does not store."""
        found = np.zeros(len(triples), np.bool_)
        for (_, _, (premise,)), own in self._unstored(triples, n_steps=1):
            rows = triples[own]
            rows[:, 1] = premise
            found[own] |= edges.contains(rows)
        return found

    def is_shortcut(self, edges: Edges, triples: Triples) -> Mask:
        """Return which triples follow from a path of edges, by a rule whose conclusions the owner does not store."""
        found = np.zeros(len(triples), np.bool_)
        for (_, relation, (_, step)), own in self._unstored(triples, n_steps=2):
            entailed = self._entailed(edges, relation) if step == relation else edges
            found[own] |= is_shortcut(entailed, triples[own], relation, step)
        return found

    def closes_cycle(self, edges: Edges, triples: Triples) -> Mask:
        """Return which triples turn round a pair of a one-way relation, or close a cycle of an acyclic one."""
        relations = triples[:, 1]
        found: Mask = (self.one_way | self.acyclic)[relations] & edges.contains(triples[:, ::-1])
        found |= self.acyclic[relations] & (triples[:, 0] == triples[:, 2])
        for relation in np.unique(relations[self.acyclic[relations]]).tolist():
            own = np.flatnonzero((relations == relation) & ~found)
            found[own] = is_shortcut(self._entailed(edges, relation), triples[own, ::-1], relation, relation)
        return found

    def is_second_value(self, edges: Edges, triples: Triples) -> Mask:
        """Return which triples give another value to an entity that has one, under a relation that takes one."""
        heads, relations, tails = triples.T
        found: Mask = self._one_tail[relations] & edges.has_value(heads, relations)
        found |= self._one_head[relations] & edges.has_value(tails, relations + self._n_relations)
        return found

    def _unstored(self, triples: Triples, n_steps: int) -> Iterator[tuple[Encoded, Ints]]:
        """Yield each rule of so many steps whose conclusions are not stored, with its relation's positions."""
        order = np.argsort(triples[:, 1], kind="stable")
        offsets = triples[order, 1].searchsorted(np.arange(self._n_relations + 1))
        for encoded in self.rules:
            own = order[offsets[encoded.relation] : offsets[encoded.relation + 1]]
            if len(own) and len(encoded.path) == n_steps and not encoded.rule.stored:
                yield encoded, own

    def _entailed(self, edges: Edges, relation: int) -> Edges:
        """Return edges in which a relation also has what its declared mirror, inverses and subproperties give it."""
        premises = [path[0] for rule, own, path in self.rules if own == relation and rule.declared and len(path) == 1]
        if not premises:
            return edges
        rows = np.concatenate([edges.rows(directed) for directed in (relation, *premises)])
        rows[:, 1] = relation
        return Edges(rows, edges.n_entities, edges.n_relations)

    def _standard_relations(self) -> Ints:
        """Return, for each directed relation, the first one that implies it and that it implies."""
        n = self._n_relations
        links = np.array([(path[0], own) for _, own, path in self.rules if len(path) == 1], np.int64).reshape(-1, 2)
        groups = components(np.concatenate([links, (links + n) % (2 * n)]), 2 * n)
        _, first, which = np.unique(groups, return_index=True, return_inverse=True)
        return first[which]

    def _unordered(self, triples: Triples) -> Triples:
        is_turned = (self.one_way | self.acyclic)[triples[:, 1]] & (triples[:, 0] > triples[:, 2])
        return np.where(is_turned[:, None], triples[:, ::-1], triples)


def _without_end(takes_one: Mask, column: int, triples: Triples) -> Triples:
    """Return the triples with one end blanked, under the relations that take one value there."""
    blanked = triples.copy()
    blanked[takes_one[triples[:, 1]], column] = -1
    return blanked
