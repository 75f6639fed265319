"""The missing facts that follow from the graph by a rule whose conclusions its owner stores."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from kgmill.graph.adjacency import Ints, Mask, to_triples
from kgmill.graph.vocabulary import Triples
from kgmill.io.sql import Connection, database
from kgmill.logic.counts import join
from kgmill.logic.edges import Edges, first_occurrences, is_unique, on_cycles
from kgmill.logic.theory import Theory
from kgmill.logic.traits import Rule

MOST_ROUNDS = 8
"""Declared rules are applied to their own conclusions so many times. Each round doubles the longest path."""


class Implied(NamedTuple):
    """Implied facts, each after those that it rests on."""

    triples: Triples
    rules: list[Rule]
    """The rule that gave each fact."""
    premises: Ints
    """Shape (n, 2, 3): the triples to which the rule was applied. A rule of one step has its premise twice."""
    too_large: list[Rule]
    """The rules that were not followed to their end, because they have too many paths."""


class _Conclusions(NamedTuple):
    triples: Triples
    rules: Ints
    premises: Ints

    def take(self, chosen: Ints | Mask) -> "_Conclusions":
        return _Conclusions(*(column[chosen] for column in self))


def _joined(parts: list[_Conclusions]) -> _Conclusions:
    empty = _Conclusions(np.empty((0, 3), np.int64), np.empty(0, np.int64), np.empty((0, 2, 3), np.int64))
    return _Conclusions(*(np.concatenate(columns) for columns in zip(empty, *parts, strict=True)))


def find_implied(edges: Edges, theory: Theory, is_forbidden: Callable[[Triples], Mask]) -> Implied:
    """Return what follows, without any fact that is forbidden or that conflicts with the graph or with another.

    Declared rules build on each other's conclusions. A learnt rule may be wrong, so it starts from the graph's own
    triples only, and nothing builds on it.
    """
    stored = [number for number, encoded in enumerate(theory.rules) if encoded.rule.stored]
    declared = [number for number in stored if theory.rules[number].rule.declared]
    learnt = sorted(set(stored) - set(declared), key=lambda number: (len(theory.rules[number].path), number))
    rounds: list[_Conclusions] = []
    too_large: dict[Rule, None] = {}
    with database() as db:

        def conclusions(numbers: list[int], premises: Edges, known: Edges) -> _Conclusions:
            found = _joined(list(_apply(db, premises, theory, numbers, known, too_large)))
            return _consistent(found.take(first_occurrences(found.triples)), known, theory, is_forbidden)

        known = edges
        while len(rounds) < MOST_ROUNDS and len((new := conclusions(declared, known, known)).triples):
            rounds.append(new)
            known = known.with_triples(new.triples)
        found = _joined([*rounds, conclusions(learnt, edges, known)])
    rules = [theory.rules[number].rule for number in found.rules.tolist()]
    return Implied(found.triples, rules, found.premises, list(too_large))


def _apply(
    db: Connection, edges: Edges, theory: Theory, numbers: list[int], known: Edges, too_large: dict[Rule, None]
) -> Iterator[_Conclusions]:
    """Yield each rule's conclusions from the edges, without those that are known."""
    for number in numbers:
        rule, relation, path = theory.rules[number]
        if len(path) == 1:
            first = second = edges.rows(path[0])
        elif joined := join(db, edges, *path):
            first, second = joined
        else:
            too_large[rule] = None
            continue
        triples = np.column_stack([first[:, 0], np.full(len(first), relation), second[:, 2]])
        is_new = ~known.contains(triples)
        if not rule.declared and not theory.is_equivalence(relation, path):
            is_new[is_new] = _is_likely_gap(edges, triples[is_new], relation, path)
        premises = np.stack([to_triples(rows[is_new], edges.n_relations) for rows in (first, second)], axis=1)
        yield _Conclusions(triples[is_new], np.full(len(premises), number), premises)


def _is_likely_gap(edges: Edges, triples: Triples, relation: int, path: tuple[int, ...]) -> Mask:
    """Return which missing conclusions of a learnt rule are gaps, and not the rule's exceptions.

    A town has the country of its region, but a town that has a country already is seldom missing another. So an
    entity that has its usual number of values is taken to be complete (compare Galárraga et al. 2013).
    """
    is_turned = edges.fans_out(relation)
    narrow = edges.inverse(relation) if is_turned else relation
    if len(path) == 2 and path[-1 if is_turned else 0] == relation:
        # The rule extends one of the entity's values, so it is meant for entities that have some.
        return np.ones(len(triples), np.bool_)
    _, usual = np.unique(edges.rows(narrow)[:, 0], return_counts=True)
    lacks_values: Mask = edges.degrees(triples[:, 2 if is_turned else 0], narrow) < np.median(usual)
    return lacks_values


def _consistent(
    found: _Conclusions, known: Edges, theory: Theory, is_forbidden: Callable[[Triples], Mask]
) -> _Conclusions:
    """Return the conclusions that the graph can take all at once. Where two conflict, neither is implied."""
    if not len(triples := found.triples):
        return found
    is_refused = is_forbidden(triples) | theory.is_second_value(known, triples) | theory.closes_cycle(known, triples)
    found = found.take(~is_refused)
    # The two directions of a pair that is stored once do not conflict: they say the same.
    is_one_way = theory.one_way[found.triples[:, 1]]
    once = np.where(is_one_way[:, None], theory.statements(found.triples), found.triples)
    found = found.take(first_occurrences(np.column_stack([once, found.triples[:, 1]])))
    is_sound = np.logical_and.reduce([is_unique(rivals(found.triples)) for rivals in theory.rivalries])
    relations = found.triples[:, 1]
    for relation in np.unique(relations[theory.acyclic[relations]]).tolist():
        own = np.flatnonzero(relations == relation)
        is_sound[own] &= ~on_cycles(np.concatenate([found.triples[own], known.rows(relation)])[:, ::2])[: len(own)]
    return found.take(is_sound)
