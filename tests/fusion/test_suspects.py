"""The suspects: conflicts in a world whose false facts are known, and each kind of evidence on rows written by hand."""

import random
import shutil
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
from graphs import triples_of, write_graph
from scipy.special import expit
from towns import known_and_missing, planted, run

from kgmill.completion.suspects import reading
from kgmill.completion.suspects.breaches import blamed, constraint_breaches, denial_breaches
from kgmill.completion.suspects.rivals import NONE, known_rivals
from kgmill.completion.suspects.values import odd_values
from kgmill.fusion.views import VisibleGraph
from kgmill.graph.tables import SCHEMAS, TRIPLE
from kgmill.graph.vocabulary import Vocabulary
from kgmill.io.files import write_parquet
from kgmill.labels.store import Label, LabelStore
from kgmill.logic.traits import Rule, Step, Traits
from kgmill.tasks import paths
from kgmill.tasks.audit import audit_paths


def rows_of(root):
    return {tuple(row.values())[:3]: row for row in pq.read_table(root / paths.SUSPECTS).to_pylist()}


def test_planted_errors_come_first_with_their_rival_as_the_repair(towns):
    rows, known = rows_of(towns), known_and_missing()[0]
    assert sorted(rows) == sorted(known + planted())
    citizens = [triple for triple in rows if triple[1] == "citizen"]
    assert np.mean([citizens.index(triple) for triple in planted()]) < 0.05 * len(citizens)
    # Nothing tells the two citizenships of a person without a birthplace apart.
    born = {person for person, relation, _ in known if relation == "born"}
    decidable = [triple for triple in planted() if triple[0] in born]
    assert len(decidable) >= 3 and set(decidable) <= set(list(rows)[:5])
    for person, relation, land in decidable:
        row = rows[person, relation, land]
        (right,) = (triple for triple in known if triple[:2] == (person, relation))
        assert row["repair"] == right[2] and right[2] in {each["tail"] for each in row["support"]}
        assert row["suspicion"] > 3 * rows[right]["suspicion"] and rows[right]["repair"] is None
        assert row["kind"] != "unsupported" and row["chance"] == pytest.approx(row["suspicion"], rel=1e-4)


def test_a_triple_whose_fold_hid_its_evidence_is_not_doubted(towns):
    """A fold often hides both halves of a marriage, and each then looks unsupported. In the graph it is not."""
    rows = rows_of(towns)
    mirrored = [row for triple, row in rows.items() if triple[1] == "spouse" and triple[::-1] in rows]
    alone = [row for triple, row in rows.items() if triple[1] == "spouse" and triple[::-1] not in rows]
    assert max(row["suspicion"] for row in mirrored) < min(0.05, np.median([row["suspicion"] for row in alone]))
    assert not any((row["reason"] or "").startswith("No rule") for row in mirrored)
    assert all(tuple(each.values()) in rows for row in rows.values() for each in row["support"] or ())


def test_labels_reorder_the_suspects_but_not_what_the_audit_reads(towns, tmp_path):
    shutil.copytree(towns, tmp_path, dirs_exist_ok=True)
    visits = [triple for triple in known_and_missing()[0] if triple[1:] == ("visited", "town0")]
    answers = {**dict.fromkeys(visits[:4], "wrong"), planted()[0]: "correct", planted()[1]: "unsure"}
    LabelStore(tmp_path / paths.LABELS).add(
        [Label(triple=triple, answer=answer, annotator="a", via="page") for triple, answer in answers.items()]
    )
    rows = rows_of(run(tmp_path, "suspects"))
    order = list(rows)
    assert set(order[:4]) == set(visits[:4]) and order[-2:] == [planted()[1], planted()[0]]
    assert {triple: row["verdict"] for triple, row in rows.items() if row["verdict"]} == answers
    promoted = [rows[triple] for triple in order[4:104] if triple in visits]
    assert len(promoted) > 80 and promoted[0]["chance"] > 0.3 > promoted[0]["suspicion"]
    assert any("the same relation and tail, 4 of 4 were wrong" in row["reason"] for row in promoted)
    assert audit_paths(tmp_path).suspects.read_bytes() == audit_paths(towns).suspects.read_bytes()


def test_the_sources_removals_teach_the_order(towns, tmp_path):
    shutil.copytree(towns, tmp_path, dirs_exist_ok=True)
    graph = triples_of(towns / paths.TRIPLES)
    speakers = [triple for triple in graph if triple[1:] == ("speaks", "tongue1")]
    removed, left = set(speakers[::2]), set(speakers[1::2])
    assert len(left & set(list(rows_of(towns))[:40])) < 15
    write_graph(tmp_path / paths.GRAPH, set(graph) - removed)
    doubts = pq.read_table(tmp_path / paths.DOUBTS)
    write_parquet(tmp_path / paths.DOUBTS, doubts.filter([t not in removed for t in triples_of(towns / paths.DOUBTS)]))
    assert len(left & set(list(rows_of(run(tmp_path, "suspects")))[:40])) > 30


def test_an_odd_value_is_a_suspect_but_no_triple_of_the_audit(towns, tmp_path):
    shutil.copytree(towns, tmp_path, dirs_exist_ok=True)
    write_parquet(tmp_path / paths.ATTRIBUTES / "0.parquet", attributes([*heights(), ("p0", "height", "1820")]))
    rows = rows_of(run(tmp_path, "doubt", "suspects"))
    row = rows["p0", "height", "1820"]
    assert (row["literal"], row["kind"], row["repair"]) == (True, "unit_slip", "1.82")
    assert ("p0", "height", "1820") in list(rows)[:10]
    assert sorted(triples_of(audit_paths(tmp_path).suspects)) == triples_of(towns / paths.TRIPLES)


def test_text_condemns_or_clears_a_triple_and_is_quoted(towns, tmp_path, monkeypatch):
    shutil.copytree(towns, tmp_path, dirs_exist_ok=True)
    entities = pq.read_table(tmp_path / paths.ENTITIES)
    described = pa.array([f"all about {name}" for name in entities["id"].to_pylist()])
    write_parquet(tmp_path / paths.ENTITIES / "0.parquet", entities.set_column(2, "description", described))
    before = rows_of(towns)
    cleared, condemned = [triple for triple, row in before.items() if row["kind"] == "unsupported"][:2]
    wanted = Vocabulary.load(tmp_path / paths.GRAPH).encode(
        pa.table(list(zip(cleared, condemned, strict=True)), TRIPLE)
    )
    reader = SimpleNamespace(score=lambda triples: (triples[:, None] == wanted).all(axis=2) @ np.array([6.0, -6.0]))
    monkeypatch.setattr(reading, "load_scorer", lambda *_: reader)
    after = rows_of(run(tmp_path, "doubt", "suspects"))
    assert after[cleared]["suspicion"] < before[cleared]["suspicion"] / 1.5
    assert after[condemned]["suspicion"] > 1.5 * before[condemned]["suspicion"]
    assert after[condemned]["kind"] == "text" and ': "all about ' in after[condemned]["reason"]


def attributes(rows):
    rows = [dict(zip(("entity", "attribute", "value"), row, strict=True), datatype="quantity") for row in rows]
    return pa.Table.from_pylist(rows, SCHEMAS["attributes"])


def heights():
    draw = random.Random(0).gauss
    return [(f"p{person}", "height", f"{draw(1.7, 0.1):.2f}") for person in range(1, 200)]


def odd(tmp_path, rows):
    write_parquet(tmp_path / "attributes.parquet", attributes(rows))
    return odd_values(tmp_path / "attributes.parquet")


def test_values_that_thin_out_gradually_are_seldom_doubted(tmp_path):
    rng = np.random.default_rng(0)
    shapes = [rng.normal, rng.lognormal, rng.uniform, rng.exponential, lambda size: 1 + rng.pareto(1, size)]
    rows = [
        (f"e{entity}", f"a{number}", str(value))
        for number in range(100)
        for entity, value in enumerate(shapes[number % len(shapes)](size=100))
    ]
    assert len({attribute for _, attribute, _ in odd(tmp_path, rows)}) <= 8
    assert not odd(tmp_path, [(f"e{entity}", "same", "0") for entity in range(30)] + [("e", "same", "nan")])
    assert not odd(tmp_path, [])


def test_a_slip_that_is_usual_for_the_attribute_shows_against_the_entitys_own_values(tmp_path):
    rng, rows = np.random.default_rng(0), []
    for town, size in enumerate(np.logspace(2, 7, 60)):
        rows += [(f"t{town}", "people", str(round(size * rng.uniform(0.9, 1.1)))) for _ in range(3)]
        rows += [(f"t{town}", "homes", str(round(size * rng.uniform(0.4, 0.5))))] * (town != 30)
    slips = [("t2", "people", "150000"), ("t30", "homes", "16")]
    found = odd(tmp_path, rows + slips)
    assert {fact: conflict.repair for fact, conflict in found.items()} == {slips[0]: "150", slips[1]: "16000"}
    assert [[fact[:2] for fact in found[slip].support] for slip in slips] == [[("t2", "people")], [("t30", "people")]]


def test_a_second_value_conflicts_unless_that_is_usual_for_the_value_or_the_kind_of_entity():
    usual, former, now = 200, 201, 202
    rows = [(town, 0, now if town % 2 else usual) for town in range(100)]
    rows += [(1, 0, usual), *((town, 0, former) for town in range(10, 15))]
    rows += [(race, 0, 100 + race) for race in range(20, 25)]
    words = sp.csr_array((np.ones(5), (range(20, 25), [0] * 5)), (203, 1))
    surprise = np.array([-5.0] * 100 + [5.0] * 11, np.float32)
    rivals = known_rivals(np.array(rows), surprise, words, np.empty(0))
    assert rivals.strongest[100] == 1 and rivals.strongest[1] == NONE
    assert rivals.weights[100] > 2 * rivals.weights[101:].max() and not rivals.weights[:100].any()


def test_nested_values_agree_and_many_parents_are_doubtful():
    no_words, rows = sp.csr_array((53, 1)), [(town, 0, 50) for town in range(20)]
    rows += [(0, 0, 51), (1, 0, 52), (50, 0, 51)]
    surprise = np.array([-5.0] * 20 + [5, 5, -5], np.float32)
    weights = known_rivals(np.array(rows), surprise, no_words, np.empty(0)).weights
    assert weights[20] == 0 and weights[21] > 1

    rows = np.array([(child, 0, 50 + parent) for child in range(20) for parent in range(1 + child // 13 + child // 19)])
    in_hierarchy, elsewhere = (
        known_rivals(rows, np.zeros(len(rows)), no_words, np.array(own)).weights for own in ([0], [])
    )
    assert in_hierarchy[-1] > in_hierarchy[14] > in_hierarchy[0] and not elsewhere.any()


def test_the_less_likely_triple_of_a_breach_takes_the_blame():
    first, second = (dict(zip(TRIPLE, triple, strict=True)) for triple in ("arb", "bra"))
    shared = {"constraint": "c", "kind": "one_way", "declared": False, "strength": 0.999, "literal": False}
    rows = [
        {**own, **shared, "reason": "", "expected": "c", "support": [other]}
        for own, other in ((first, second), (second, first))
    ]
    log_odds = {tuple("arb"): -3.0, tuple("bra"): -6.0}
    guilty, innocent = (blamed(each, log_odds.get) for each in constraint_breaches(pa.Table.from_pylist(rows)))
    chances = expit([guilty.weight - 3, innocent.weight - 6])
    assert chances[0] > 0.9 and chances.sum() <= 1
    assert (guilty.repair, innocent.repair) == ("c", None)


def test_the_triples_from_which_a_denied_statement_follows_are_in_conflict():
    triples = [("flu", "shows", "dry cough"), ("dry cough", "is a", "cough"), ("cold", "shows", "dry cough")]
    denied = pa.table([["flu", "flu"], ["shows"] * 2, ["cough", "unknown"]], TRIPLE)
    table = pa.table(list(map(list, zip(*triples, strict=True))), TRIPLE)
    vocabulary = Vocabulary.of(table)
    graph = VisibleGraph(vocabulary.encode(table), vocabulary, None, np.empty((4, 0), np.float32), {})
    traits = {"shows": Traits("shows", rules=(Rule("shows", (Step("shows"), Step("is a")), False, True, 0, 0),))}
    found = {each.fact: each.conflict for each in denial_breaches(graph, vocabulary.encode(denied), traits)}
    assert {fact: conflict.support for fact, conflict in found.items()} == {
        triples[0]: [triples[1]],
        triples[1]: [triples[0]],
    }
    assert found[triples[0]].reason == (
        "A source denies that flu shows cough, which follows if flu shows dry cough and dry cough is a cough"
    )
