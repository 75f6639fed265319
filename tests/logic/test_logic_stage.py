"""The `logic` stage, in a workspace."""

import pyarrow.parquet as pq
from graphs import triples_of
from reasoning import World, as_table, pairs, tree
from towns import build, run

from kgmill.graph.tables import TRIPLE
from kgmill.graph.vocabulary import Vocabulary
from kgmill.logic.constraints.settings import ConstraintSettings
from kgmill.logic.forbidden import without_stated_breaches
from kgmill.logic.reasoner import Reasoner, Refusal
from kgmill.logic.settings import LogicSettings
from kgmill.logic.traits import read_traits
from kgmill.tasks import paths


def rows(*triples):
    return [dict(zip(TRIPLE, triple, strict=True)) for triple in triples]


def half_mirrored(relation, stored, missing):
    one_way = pairs(stored + missing, relation, seed=stored)
    return {*one_way, *(triple[::-1] for triple in one_way[:stored])}


def test_a_large_rule_is_a_group_of_its_own_and_small_ones_share_one(tmp_path, capsys):
    triples = half_mirrored("borders", 600, 250) | half_mirrored("twin", 90, 7) | half_mirrored("ally", 80, 5) | tree()
    implied = pq.read_table(build(tmp_path, triples, stages=["logic"]) / paths.IMPLIED).to_pylist()
    groups = [row["rule"] for row in implied]
    assert groups == ["mirror of borders"] * 250 + ["other mirrors and inverses"] * 12
    head, _, tail, _, reason, support = implied[0].values()
    assert support == rows((tail, "borders", head))
    assert reason == f"It follows from: {tail} — borders — {head}. The graph stores the mirror in 1,200 of 1,450 cases."
    assert read_traits(tmp_path / paths.TRAITS) == World(triples).traits
    assert "Symmetric, stored in both directions: borders; twin; ally." in capsys.readouterr().err

    run(tmp_path, "logic", complete={"relations": ["twin"]})
    assert [triple[1] for triple in triples_of(tmp_path / paths.IMPLIED)] == ["twin"] * 7


def test_nothing_rests_on_a_denied_triple_and_support_is_the_graphs_own(tmp_path):
    path = [("a", "r", "b"), ("b", "r", "c"), ("c", "r", "d"), ("x", "r", "y"), ("y", "r", "z")]
    logic = {"relations": {"r": {"stores_closure": True}}}
    build(tmp_path, path, {"denied": rows(("x", "r", "z"))}, ["logic"], logic=logic)
    implied = {(row["head"], row["tail"]): row for row in pq.read_table(tmp_path / paths.IMPLIED).to_pylist()}
    assert set(implied) == {("a", "c"), ("b", "d"), ("a", "d")}
    assert (implied["a", "d"]["rule"], implied["a", "d"]["support"]) == ("declared rules", rows(*path[:3]))


def test_a_habit_without_its_trait_gets_a_warning(tmp_path, capsys):
    build(tmp_path, [("a", "r", "a")], stages=["logic"], logic={"relations": {"r": {"stores_mirror": True}}})
    assert "stores_mirror does nothing for r" in capsys.readouterr().err
    assert not triples_of(tmp_path / paths.IMPLIED)


def test_a_breach_of_the_schema_or_the_settings_is_neither_implied_nor_proposed(tmp_path):
    triples = [("ann", "knows", "bob"), ("bob", "knows", "cy"), ("robot", "knows", "ann"), ("ann", "hates", "cy")]
    entities = [{"id": name, "types": ["Person"]} for name in ("ann", "bob", "cy")]
    entities.append({"id": "robot", "types": ["Machine"]})
    axioms = [("knows", "range", "Person"), ("Machine", "disjoint", "Person")]
    schema = [dict(zip(("subject", "axiom", "object"), axiom, strict=True)) for axiom in axioms]
    logic = {"relations": {"knows": {"symmetric": True, "stores_mirror": True}}}
    build(tmp_path, triples, {"entities": entities, "schema": schema}, ["logic"], logic=logic)
    assert triples_of(tmp_path / paths.IMPLIED) == [("bob", "knows", "ann"), ("cy", "knows", "bob")]

    graph, proposed = tmp_path / paths.GRAPH, as_table([("cy", "knows", "robot"), ("ann", "knows", "cy")])
    vocabulary = Vocabulary.load(graph)
    reasoner = Reasoner.of(graph, LogicSettings(), vocabulary, vocabulary.read(graph / "triples"))
    assert reasoner.refusals(vocabulary.encode(proposed)).tolist() == [Refusal.BREACH, Refusal.NONE]

    stated = ConstraintSettings(declared=[{"kind": "exclusive", "relation": "knows", "other": "hates"}])
    proposed = as_table([("ann", "knows", "cy"), ("cy", "hates", "bob")])
    assert without_stated_breaches(proposed, graph, stated) == proposed.slice(1)
