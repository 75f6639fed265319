"""What follows from declared traits, against an OWL reasoner and networkx."""

from itertools import permutations, product

import networkx as nx
import numpy as np
import owlrl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rdflib import OWL, RDF, RDFS, Graph, URIRef
from reasoning import World

from kgmill.logic import counts, edges
from kgmill.logic.reasoner import Refusal

ENTITIES = "abcdef"
ends = st.sampled_from(list(permutations(ENTITIES, 2)))
quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)


def triples_over(relations, most=9):
    triple = st.builds(lambda pair, relation: (pair[0], relation, pair[1]), ends, st.sampled_from(relations))
    return st.sets(triple, min_size=1, max_size=most)


def everything(relations):
    return [(head, relation, tail) for (head, tail), relation in product(permutations(ENTITIES, 2), relations)]


def owl_closure(triples, axioms):
    graph = Graph()
    for triple in triples:
        graph.add(tuple(map(URIRef, triple)))
    for subject, axiom, *other in axioms:
        if other:
            graph.add((URIRef(subject), OWL.inverseOf if axiom == "inverse" else RDFS.subPropertyOf, URIRef(*other)))
        else:
            graph.add((URIRef(subject), RDF.type, OWL[f"{axiom.title()}Property"]))
    owlrl.DeductiveClosure(owlrl.OWLRL_Semantics).expand(graph)
    return {tuple(map(str, triple)) for triple in graph}


any_relation = st.sampled_from(["p", "q", "r", "unused"])
axioms = st.sets(
    st.tuples(st.sampled_from("pqr"), st.sampled_from(["symmetric", "transitive"]))
    | st.tuples(any_relation, st.sampled_from(["inverse", "subproperty"]), any_relation),
    min_size=1,
    max_size=4,
)


@quick
@given(triples_over("pqr"), axioms)
def test_an_owner_who_stores_everything_gets_what_an_owl_reasoner_derives(triples, axioms):
    stated = {name: {"stores_mirror": True, "stores_subproperties": True} for name in "pqr"}
    for name, traits in World(triples, axioms, everything("pqr"), learn=False).traits.items():
        stated[name] |= {"stores_closure": True} if traits.transitive else {}
    world = World(triples, axioms, everything("pqr"), learn=False, **stated)
    assert world.implied == (owl_closure(triples, axioms) & set(everything("pqr"))) - triples


@quick
@given(triples_over("r"), st.booleans())
def test_shortcuts_and_cycles_are_those_that_networkx_finds(triples, acyclic):
    world = World(triples, also=everything("r"), learn=False, r={"stores_closure": False, "acyclic": acyclic})
    graph = nx.DiGraph(triple[::2] for triple in triples)
    graph.add_nodes_from(ENTITIES)

    def expected(head, _, tail):
        if nx.has_path(graph, head, tail):
            return Refusal.SHORTCUT
        return Refusal.CYCLE if acyclic and nx.has_path(graph, tail, head) else Refusal.NONE

    missing = sorted(set(everything("r")) - triples)
    assert world.refusals(*missing) == [expected(*triple) for triple in missing]


@quick
@given(triples_over("pq"), st.sampled_from(["acyclic", "one_way", "one_tail", "one_head"]))
def test_implied_facts_break_no_trait_even_together(triples, trait):
    own = {triple for triple in triples if triple[1] == "p"}
    world = World(
        own,
        also=everything("pq"),
        learn=False,
        p={"subproperty_of": "q"},
        q={"stores_subproperties": True, trait: True},
    )
    pairs = [triple[::2] for triple in world.implied]
    offers = [triple[::2] for triple in own]
    on_cycles = {pair for pair in offers if nx.has_path(nx.DiGraph(offers), pair[1], pair[0])}
    conflicts = {
        "acyclic": on_cycles,
        "one_way": {pair for pair in offers if pair[::-1] in offers},
        "one_tail": {a for a, b in permutations(offers, 2) if a[0] == b[0]},
        "one_head": {a for a, b in permutations(offers, 2) if a[1] == b[1]},
    }[trait]
    assert set(offers) - conflicts <= set(pairs) <= set(offers)
    assert nx.is_directed_acyclic_graph(nx.DiGraph(pairs)) if trait == "acyclic" else not conflicts & set(pairs)


def test_the_compiled_search_agrees_with_networkx(monkeypatch):
    monkeypatch.setattr(edges, "WORTH_COMPILING", 0)
    graph = nx.gnm_random_graph(60, 80, seed=0, directed=True)
    triples = np.array([(head, 0, tail) for head, tail in graph.edges])
    asked = np.array([pair for pair in permutations(graph, 2) if pair not in graph.edges])
    found = edges.Edges(triples, 60, 1).connects(*asked.T, 0, 0)
    assert found.tolist() == [nx.has_path(graph, *pair) for pair in asked.tolist()] and 0 < found.mean() < 1


def test_an_undirected_pair_is_proposed_once_whatever_the_habit():
    new = [("c", "r", "d"), ("d", "r", "c")]
    once = World({("a", "r", "b")}, [("r", "symmetric")], new)
    assert once.refusals(("b", "r", "a")) == [Refusal.RESTATED] and not once.implied
    twice = World({("a", "r", "b"), ("b", "r", "a"), ("a", "r", "c")}, [("r", "symmetric")], new)
    assert twice.refusals(("c", "r", "a")) == [Refusal.IMPLIED]
    for world in (once, twice):
        assert world.proposable(*new) == new[:1] and world.proposable(*new[::-1]) == new[1:]


def test_a_new_fact_and_its_inverse_are_proposed_once():
    new = [("d", "within", "c"), ("c", "holds", "d"), ("c", "holds", "e")]
    world = World({("a", "holds", "b")}, [("holds", "inverse", "within")], new)
    assert world.proposable(("b", "within", "a"), *new) == [new[0], new[2]]


def test_a_shortcut_may_run_through_a_mirror_or_a_subproperty():
    axioms = [("same", "symmetric"), ("same", "transitive"), ("renamed", "subproperty", "same")]
    world = World({("a", "same", "hub"), ("b", "same", "hub"), ("b", "renamed", "c")}, axioms, [("d", "same", "a")])
    assert world.refusals(("a", "same", "c"), ("a", "same", "d")) == [Refusal.SHORTCUT, Refusal.NONE]


def test_a_one_valued_relation_gets_the_best_value_and_no_second():
    new = [("a", "mother", "y"), ("b", "mother", "y"), ("b", "mother", "x")]
    world = World({("a", "mother", "x")}, [("mother", "subproperty", "sole"), ("sole", "functional")], new)
    assert world.proposable(*new) == [new[1]]


@pytest.mark.parametrize(("most", "complete"), [(1000, True), (10, False)])
def test_a_closure_with_too_many_paths_is_named_and_not_followed(monkeypatch, most, complete):
    monkeypatch.setattr(counts, "PATHS_ALWAYS_FOLLOWED", most)
    monkeypatch.setattr(counts, "MOST_PATHS_PER_EDGE", 1)
    hub = {triple for n in range(5) for triple in [(f"in{n}", "r", "hub"), ("hub", "r", f"out{n}")]}
    world = World(hub, r={"stores_closure": True})
    assert (len(world.implied), len(world.reasoner.implied.too_large)) == ((25, 0) if complete else (0, 1))
