"""Finding each relation's traits: those that are declared, and those that its triples show."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from kgmill.graph.vocabulary import Triples, Vocabulary
from kgmill.io.sql import Connection, database
from kgmill.logic import evidence
from kgmill.logic.axioms import Axioms
from kgmill.logic.counts import Overlap, count_pairs
from kgmill.logic.edges import Edges, on_cycles
from kgmill.logic.hierarchies import Chain, ChainLearner
from kgmill.logic.settings import LogicSettings
from kgmill.logic.traits import End, Rule, Step, Traits

LEAST_CHILDREN_PER_PARENT = 1.5
"""An acyclic relation is a hierarchy if it has so many times more distinct entities at one end than at the other."""
MOST_PARENTS_PER_CHILD = 3
"""A hierarchy is nearly a tree, unless its closure is stored."""
LEAST_INNER_PARENTS = 0.2
"""This share of a hierarchy's parents must also be children."""


def learn_traits(
    triples: Triples, vocabulary: Vocabulary, schema: pa.Table, settings: LogicSettings
) -> dict[str, Traits]:
    """Return the traits of every relation of a vocabulary, by id and in its order. `schema` is the graph's table."""
    axioms = Axioms(schema, settings, vocabulary)
    with database() as db:
        learner = _Learner(db, Edges(triples, *vocabulary.sizes), vocabulary, axioms, learns=settings.learn)
        found = learner.traits()
    sizes = np.bincount(triples[:, 1], minlength=vocabulary.n_relations).tolist()
    return {own.relation: replace(own, triples=size) for own, size in zip(found, sizes, strict=True)}


class _Learner:
    def __init__(self, db: Connection, edges: Edges, vocabulary: Vocabulary, axioms: Axioms, *, learns: bool) -> None:
        self._edges, self._axioms, self._learns = edges, axioms, learns
        self._ids: list[str] = vocabulary.relations["id"].to_pylist()
        self._steps = [Step(name, backwards) for backwards in (False, True) for name in self._ids]
        self._sizes: list[int] = edges.sizes.tolist()
        self._shapes, self._overlaps = count_pairs(db, edges)
        self._chains = ChainLearner(db, edges)

    def traits(self) -> list[Traits]:
        """Return the traits of each relation."""
        by_conclusion, by_premise = defaultdict(list), defaultdict(list)
        for rule in self._rules_of_one_step():
            by_conclusion[rule.relation].append(rule)
            by_premise[rule.path[0].relation].append(rule)
        found = [
            self._own_traits(relation, by_conclusion[name], by_premise[name]) for relation, name in enumerate(self._ids)
        ]
        for chain in self._chains_through_hierarchies(found) if self._learns else ():
            own = found[chain.relation]
            if self._axioms.stated(own.relation).chains is not False:
                found[chain.relation] = replace(own, rules=(*own.rules, self._rule(chain, declared=False)))
        return found

    def _rules_of_one_step(self) -> Iterator[Rule]:
        """Yield the mirrors, inverses and subproperties."""
        numbers = {step: number for number, step in enumerate(self._steps)}
        declared = {
            (premise, numbers[conclusion])
            for premise, step in enumerate(self._steps)
            for conclusion in self._axioms.consequences(step)
            if conclusion in numbers and not conclusion.backwards
        }
        for premise, conclusion in sorted({*declared, *self._overlaps}):
            step, name = self._steps[premise], self._ids[conclusion]
            held, cases = self._overlaps.get((premise, conclusion), Overlap()).triples, self._sizes[premise]
            is_declared = (premise, conclusion) in declared
            stated = self._axioms.stated_habit(step, name)
            if self._axioms.allows(step, name) and (is_declared or self._is_learnt(premise, conclusion)):
                is_stored = (not is_declared or evidence.is_habit(held, cases)) if stated is None else stated
                yield Rule(name, (step,), is_stored, is_declared, held, cases)

    def _is_learnt(self, premise: int, conclusion: int) -> bool:
        """Return whether the triples show that a directed relation implies a relation."""
        if not self._learns:
            return False
        overlap, size = self._overlaps[premise, conclusion], self._sizes[premise]
        if premise == self._edges.inverse(conclusion):
            share = evidence.least_mirrored(overlap.triples // 2, size - overlap.triples // 2)
            return self._beats_chance(share, premise, conclusion)
        if evidence.is_confident(overlap.triples, size, overlap.entities):
            return True
        share = evidence.lower_bound(overlap.triples / max(size, self._sizes[conclusion]), overlap.entities)
        return self._steps[premise].backwards and self._beats_chance(share, premise, conclusion)

    def _beats_chance(self, share: float, premise: int, conclusion: int) -> bool:
        """Return whether a share of mirrors is far above that of a random relation with the same degrees."""
        if share < evidence.LEAST_MIRRORED:
            return False
        edges, rows = self._edges, self._edges.rows(premise)
        degrees = edges.degrees(rows[:, 0], conclusion) * edges.degrees(rows[:, 2], edges.inverse(conclusion))
        return evidence.is_usually_mirrored(share, float(np.minimum(1, degrees / self._sizes[conclusion]).mean()))

    def _own_traits(self, relation: int, concluding: list[Rule], premised: list[Rule]) -> Traits:
        """Return a relation's traits, given the rules of one step that conclude it and that start from it."""
        name, shape, size = self._ids[relation], self._shapes[relation], self._sizes[relation]
        stated = self._axioms.stated(name).model_dump(exclude_none=True)
        declared = {trait for trait in ("transitive", "one_tail", "one_head") if self._axioms.declares(name, trait)}

        def decided(trait: str, *, learnt: bool) -> bool:
            return bool(stated.get(trait, trait in declared or (self._learns and learnt)))

        mirror = next((rule for rule in concluding if rule.kind == "mirror"), None)
        converses = {rule.relation for rule in premised if rule.kind == "inverse"}
        inverses = [rule for rule in concluding if rule.kind == "inverse" and rule.path[0].relation in converses]
        subproperties = [rule for rule in premised if rule.kind == "subproperty"]
        mirrored = self._overlaps.get((self._edges.inverse(relation), relation), Overlap()).triples
        is_rarely_mirrored = evidence.is_rare(mirrored, shape.could_return)
        one_way = stated.get("one_way", not mirror.stored) if mirror else decided("one_way", learnt=is_rarely_mirrored)
        acyclic = decided("acyclic", learnt=not mirror and is_rarely_mirrored and self._is_acyclic(relation))
        closure = self._closure(relation, is_declared="transitive" in declared, is_acyclic=acyclic)

        for trait, rules in (("symmetric", [mirror]), ("inverse", inverses), ("subproperty_of", subproperties)):
            if any(rule and rule.declared for rule in rules):
                declared.add(trait)
        return Traits(
            name,
            size,
            symmetric=mirror is not None,
            stores_mirror=mirror is not None and mirror.stored,
            one_way=one_way or (acyclic and "one_way" not in stated),
            inverse=tuple(rule.path[0].relation for rule in inverses),
            subproperty_of=tuple(rule.relation for rule in subproperties),
            transitive="transitive" in declared or (closure is not None and closure.stored),
            stores_closure=closure.stored if closure else None,
            acyclic=acyclic,
            broader_end=self._broader_end(relation, is_closed=bool(closure and closure.stored)) if acyclic else None,
            one_tail=decided("one_tail", learnt=evidence.is_rare(shape.heads_with_several, shape.heads)),
            one_head=decided("one_head", learnt=evidence.is_rare(shape.tails_with_several, shape.tails)),
            declared=tuple(sorted(declared | {trait for trait, value in stated.items() if value})),
            overridden=tuple(sorted(stated)),
            rules=(*concluding, *([closure] if closure else [])),
        )

    def _is_acyclic(self, relation: int) -> bool:
        cyclic = int(on_cycles(self._edges.rows(relation)[:, ::2]).sum())
        return evidence.is_rare(cyclic, self._shapes[relation].could_return)

    def _broader_end(self, relation: int, *, is_closed: bool) -> End | None:
        shape, rows = self._shapes[relation], self._edges.rows(relation)
        parents, children = sorted((shape.heads, shape.tails))
        inner = len(np.intersect1d(rows[:, 0], rows[:, 2]))
        if not inner or children < LEAST_CHILDREN_PER_PARENT * parents or inner < LEAST_INNER_PARENTS * parents:
            return None
        if not is_closed and len(rows) > MOST_PARENTS_PER_CHILD * children:
            return None
        return "tail" if shape.heads > shape.tails else "head"

    def _closure(self, relation: int, *, is_declared: bool, is_acyclic: bool) -> Rule | None:
        """Return the rule about a relation's shortcuts, if the owner is known to store them or to leave them out."""
        stated = self._axioms.stated(self._ids[relation])
        if is_declared or stated.stores_closure is not None:
            chain: Chain | None = self._chains.declared_closure(relation)
        elif not self._learns or stated.transitive is False or not self._shapes[relation].could_return:
            chain = None
        else:
            chain = self._chains.stored_closure(relation)
            if not chain and is_acyclic:
                chain = self._chains.left_out(relation, relation)
        if chain and stated.stores_closure is not None:
            chain = chain._replace(stored=stated.stores_closure)
        return self._rule(chain, declared=is_declared) if chain else None

    def _chains_through_hierarchies(self, found: list[Traits]) -> Iterator[Chain]:
        for hierarchy, traits in enumerate(found):
            if not traits.broader_end:
                continue
            yield from self._chains.stored_through(hierarchy)
            upwards = hierarchy if traits.broader_end == "tail" else self._edges.inverse(hierarchy)
            for relation in range(len(found)):
                if relation != hierarchy and (vaguer := self._chains.left_out(relation, upwards)):
                    yield vaguer

    def _rule(self, chain: Chain, *, declared: bool) -> Rule:
        path = tuple(self._steps[step] for step in chain.path)
        return Rule(self._ids[chain.relation], path, chain.stored, declared, chain.held, chain.cases)
