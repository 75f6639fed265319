"""Traits and habits that are learnt from the triples alone."""

import random
from itertools import product

import networkx as nx
import numpy as np
import pytest
from reasoning import World, pairs, tree
from scipy.stats import binom

from kgmill.errors import KgmillError
from kgmill.logic import evidence
from kgmill.logic.reasoner import Refusal
from kgmill.logic.settings import LogicSettings


def mirrored(share):
    one_way = pairs(400)
    return {*one_way, *(triple[::-1] for triple in one_way[: int(400 * share)])}


def closure(triples, relation):
    graph = nx.transitive_closure(nx.DiGraph(triple[::2] for triple in triples))
    return {(head, relation, tail) for head, tail in graph.edges}


def without(triples, count):
    missing = set(random.Random(0).sample(sorted(triples), count))
    return triples - missing, missing


def test_missing_mirrors_are_implied_where_most_are_stored():
    triples = mirrored(0.6)
    world = World(triples)
    assert world.traits["r"].stores_mirror and world.implied == {triple[::-1] for triple in triples} - triples


def test_a_relation_that_is_stored_once_a_pair_gets_no_reverse():
    world = World(triples := mirrored(0))
    assert not world.implied and not world.proposable(*(triple[::-1] for triple in triples))
    # Its pairs point either way, so paths between them are neither shortcuts nor cycles.
    assert not world.traits["r"].acyclic and world.traits["r"].stores_closure is None


def test_a_relation_that_is_often_returned_is_left_to_discovery():
    world = World(triples := mirrored(0.3))
    assert set(world.refusals(*{triple[::-1] for triple in triples} - triples)) == {Refusal.NONE}


def test_mirrors_that_density_explains_teach_no_symmetry():
    causes_and_effects = {(f"e{a}", "r", f"e{b}") for a, b in product(range(25), range(20)) if a != b}
    assert np.mean([triple[::-1] in causes_and_effects for triple in causes_and_effects]) > 0.75
    assert not World(causes_and_effects).traits["r"].symmetric


@pytest.mark.parametrize("n_pairs", [3, 10, 30, 100, 1000])
def test_a_relation_just_below_the_threshold_is_seldom_called_symmetric(n_pairs):
    share_of_pairs = evidence.LEAST_MIRRORED / (2 - evidence.LEAST_MIRRORED)
    passing = [k for k in range(n_pairs + 1) if evidence.least_mirrored(k, n_pairs) >= evidence.LEAST_MIRRORED]
    # Wilson's bound is approximate, so its error is near 5% and not always below.
    assert 0 < binom.pmf(passing, n_pairs, share_of_pairs).sum() < 0.08


def test_inverses_imply_each_other():
    whole = {
        each for head, _, tail in pairs(200, entities=100) for each in [(head, "holds", tail), (tail, "within", head)]
    }
    triples, missing = without(whole, 40)
    world = World(triples)
    assert (world.traits["holds"].inverse, world.traits["within"].inverse) == (("within",), ("holds",))
    assert world.implied == {triple for triple in missing if triple[::-2] in {known[::2] for known in triples}}


@pytest.mark.parametrize("downwards", [False, True])
def test_a_hierarchy_that_is_stored_as_a_reduction_gets_no_shortcut_and_no_cycle(downwards):
    step = -1 if downwards else 1
    world = World({triple[::step] for triple in tree()})
    assert world.traits["is_a"].broader_end == ("head" if downwards else "tail") and not world.implied
    asked = [("t119", "is_a", "t0")[::step], ("t0", "is_a", "t119")[::step]]
    assert world.refusals(*asked) == [Refusal.SHORTCUT, Refusal.CYCLE]


def test_a_hierarchy_that_is_stored_with_its_closure_has_the_rest_implied():
    whole = closure(tree(), "is_a")
    _, missing = without(whole - tree(), 8)
    world = World(whole - missing)
    assert world.traits["is_a"].transitive and world.implied == missing


def test_shortcuts_are_proposed_where_many_triples_are_shortcuts():
    draw = random.Random(0)
    citations = {(f"p{n}", "cites", f"p{draw.randrange(n)}") for n in range(1, 150) for _ in range(6)}
    world = World(citations)
    assert world.traits["cites"].acyclic
    assert set(world.refusals(*closure(citations, "cites") - citations)) == {Refusal.NONE}


def test_a_vaguer_value_is_refused_or_implied_as_the_owners_habit_is():
    links = {(f"d{n}", "shows", f"t{term}") for n in range(80) for term in (4 + n % 9, 13 + (n + 14) % 27)}
    exact = World(tree() | links)
    vaguer, finer = ("d0", "shows", "t0"), ("d0", "shows", "t40")
    assert exact.refusals(vaguer, finer) == [Refusal.SHORTCUT, Refusal.NONE]
    assert World(tree() | links, shows={"chains": False}).refusals(vaguer) == [Refusal.NONE]

    spread = {(head, "shows", tail) for head, _, tail in closure(tree() | links, "") if head.startswith("d")}
    assert World(tree() | spread - {vaguer}).implied == {vaguer}


def test_an_entity_that_has_its_value_is_an_exception_to_a_learnt_rule_and_no_gap():
    towns = {(f"t{n}", "country", "home") for n in range(120)} - {
        ("t100", "country", "home"),
        ("t101", "country", "home"),
    }
    disputed = {(f"far{n}", "country", land) for n in range(9) for land in ("north", "south")}
    world = World(tree("in") | towns | disputed | {("t101", "country", "north")})
    assert world.implied == {("t100", "country", "home")}


def test_the_owner_overrides_what_is_learnt_or_declared():
    triples = mirrored(0.9)
    reverse = next(triple[::-1] for triple in sorted(triples) if triple[::-1] not in triples)
    assert World(triples, [("r", "symmetric")], r={"symmetric": False}).refusals(reverse) == [Refusal.NONE]
    assert World(triples, r={"stores_mirror": False}).refusals(reverse) == [Refusal.RESTATED]
    assert World(triples, learn=False).refusals(reverse) == [Refusal.NONE]
    assert len(World(mirrored(0), r={"symmetric": True, "stores_mirror": True}).implied) == 400
    free = World(tree(), is_a={"transitive": False, "acyclic": False, "one_way": False, "one_tail": False})
    assert set(free.refusals(("t119", "is_a", "t0"), ("t0", "is_a", "t119"), ("t0", "is_a", "t1"))) == {Refusal.NONE}


def test_a_mistake_in_the_settings_is_named():
    with pytest.raises(KgmillError, match=r"logic.relations.is_a.inverse: the graph has no relation 'has'"):
        World(tree(), is_a={"inverse": "has"})
    with pytest.raises(KgmillError, match=r"logic.relations: the graph has no relation 'isa'. Did you mean"):
        World(tree(), isa={})
    with pytest.raises(KgmillError, match=r"logic.relations.r is .*symmetric relation cannot be acyclic"):
        LogicSettings.parse({"relations": {"r": {"symmetric": True, "acyclic": True}}}, "params.yaml")
