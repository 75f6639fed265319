"""Each kind of constraint against brute force, and what is learnt."""

import random

import networkx as nx
import pytest
from graphs import write_graph
from reasoning import as_table

from kgmill.errors import KgmillError
from kgmill.logic.constraints.checking import check_graph, would_breach
from kgmill.logic.constraints.results import listed_in
from kgmill.logic.constraints.settings import ConstraintSettings

SUBCLASSES = [{"subject": "Town", "axiom": "subclass", "object": "Place"}]
CONSTRAINTS = [
    {"kind": "domain", "relation": "a", "classes": ["Person"]},
    {"kind": "range", "relation": "a", "classes": ["Place"]},
    {"kind": "range", "relation": "b", "classes": ["Town"]},
    {"kind": "one_value", "relation": "a"},
    {"kind": "one_head", "relation": "b"},
    {"kind": "no_self_links", "relation": "c"},
    {"kind": "one_way", "relation": "c"},
    {"kind": "exclusive", "relation": "a", "other": {"inverse": "c"}},
    {"kind": "no_cycles", "relation": "b"},
    {"kind": "path", "relation": "a", "path": ["b", {"inverse": "c"}]},
    {"kind": "path", "relation": "c", "path": ["a"], "start": "tail"},
]


def declared(*constraints, **settings):
    return ConstraintSettings(declared=constraints, learn=False, **settings)


def keys(breaches):
    return {(row["constraint"], row["head"], row["relation"], row["tail"]) for row in breaches.to_pylist()}


def values(*rows):
    return [dict(zip(("entity", "attribute", "value", "datatype", "unit"), row, strict=False)) for row in rows]


def is_breach(rule, triple, triples, types):
    """Whether a triple, which is among the triples, breaches a rule."""
    head, relation, tail = triple

    def pairs(step):
        backwards = isinstance(step, dict)
        return {(t, h) if backwards else (h, t) for h, r, t in triples if r == (step["inverse"] if backwards else step)}

    if rule["kind"] == "exclusive" and relation == "c":
        return head != tail and (tail, head) in pairs("a")
    if relation != rule["relation"]:
        return False
    own = pairs(relation)
    match rule["kind"]:
        case "domain" | "range":
            has = set(types[head if rule["kind"] == "domain" else tail])
            [wanted] = rule["classes"]
            may_be_town = wanted == "Town" and has == {"Place"}
            return bool(has) and not may_be_town and not has & {wanted, *(["Town"] if wanted == "Place" else [])}
        case "one_value":
            return any(h == head and t != tail for h, t in own)
        case "one_head":
            return any(t == tail and h != head for h, t in own)
        case "no_self_links":
            return head == tail
        case "one_way":
            return head != tail and (tail, head) in own
        case "exclusive":
            return head != tail and (head, tail) in pairs(rule["other"])
        case "no_cycles":
            return nx.has_path(nx.DiGraph(own), tail, head)
        case "path":
            start, goal = (tail, head) if rule.get("start") == "tail" else (head, tail)
            ends = {start}
            for step in rule["path"]:
                ends = {b for a, b in pairs(step) if a in ends}
            return bool(ends) and goal not in ends and any(b == goal for _, b in pairs(rule["path"][-1]))


@pytest.mark.parametrize("seed", range(3))
def test_breaches_of_the_graph_and_of_given_triples_equal_brute_force(tmp_path, seed):
    draw, names = random.Random(seed), [f"e{n}" for n in range(14)]
    everything = [(h, r, t) for h in names for r in "abc" for t in names]
    triples = {*draw.sample(everything, 70), ("e0", "c", "e0")}
    types = {name: draw.sample(["Person", "Place", "Town"], draw.randrange(3)) for name in names}
    write_graph(tmp_path, triples, entities=[{"id": e, "types": types[e]} for e in names], schema=SUBCLASSES)
    settings = declared(*CONSTRAINTS)
    rules = {constraint.id: rule for constraint, rule in zip(settings.declared, CONSTRAINTS, strict=True)}

    def expected(asked):
        return {(name, *t) for name, rule in rules.items() for t in asked if is_breach(rule, t, triples | {t}, types)}

    checked = check_graph(tmp_path, settings, traits={})
    assert keys(checked.breaches) == expected(triples)
    assert len(checked.breaches) == len(expected(triples))
    support = [tuple(each.values()) for row in checked.breaches["support"].to_pylist() for each in row or ()]
    assert support and set(support) <= triples
    absent = sorted(set(everything) - triples)
    found = keys(would_breach(tmp_path, checked.constraints, as_table(absent)))
    assert found == expected(absent)
    assert {name for name, *_ in found} == set(rules)


def test_values_are_read_as_people_mean_them(tmp_path):
    attributes = values(
        *[("ann", "born", "1950-06-02"), ("ann", "died", "1950"), ("bob", "born", "1990"), ("bob", "died", "1989-12")],
        *[("cat", "born", "-0044-03-15"), ("cat", "died", "0014-08-19T00:00:00Z"), ("dan", "born", "last May")],
        *[("ann", "age", "70", "quantity"), ("ann", "age", "70.0", "quantity"), ("bob", "age", "-1", "quantity")],
        *[("cat", "age", "58", "quantity"), ("cat", "age", "58.5", "quantity")],
        *[("ann", "motto", "Yes", "monolingualtext", "en"), ("ann", "motto", "Oui", "monolingualtext", "fr")],
    )
    write_graph(tmp_path, [("ann", "parent of", "bob"), ("bob", "parent of", "cat")], attributes=attributes)
    settings = declared(
        {"kind": "date_order", "earlier": "born", "later": "died"},
        {"kind": "date_order", "relation": "parent of", "earlier": "born", "later": "born"},
        {"kind": "datatype", "relation": "born", "datatype": "date"},
        {"kind": "datatype", "relation": "age", "datatype": "integer"},
        {"kind": "bounds", "relation": "age", "min": 0},
        *({"kind": "one_value", "relation": name} for name in ("age", "motto")),
    )
    rows = check_graph(tmp_path, settings, traits={}).breaches.to_pylist()
    assert {(row["head"], row["tail"], row["literal"], row["reason"]) for row in rows} == {
        ("bob", "1990", True, '"born" is not after "died", but 1990 is after 1989-12.'),
        ("bob", "1989-12", True, '"born" is not after "died", but 1990 is after 1989-12.'),
        (
            "bob",
            "cat",
            False,
            """In "parent of", the head's "born" is not after the tail's "born", but 1990 is after -0044-03-15.""",
        ),
        ("dan", "last May", True, '"born" must be a date.'),
        ("cat", "58.5", True, '"age" must be a whole number.'),
        ("bob", "-1", True, '"age" must be at least 0.'),
        ("cat", "58", True, 'An entity has at most one "age", but it also has 58.5.'),
        ("cat", "58.5", True, 'An entity has at most one "age", but it also has 58.'),
    }


def test_the_schema_is_checked_through_a_typing_relation_and_a_column_of_types(tmp_path):
    axioms = [("Town", "subclass", "Place"), ("Person", "disjoint", "Place"), ("lives in", "range", "Place")]
    axioms += [("sleeps in", "subproperty", "lives in"), ("lives in", "domain", "NeverStated")]
    typed = [(e, "instance of", kind) for e, kind in [("ann", "Person"), ("ann", "Town"), ("bob", "Person")]]
    triples = [*typed, ("bob", "lives in", "nowhere"), ("ann", "sleeps in", "bob")]
    entities = [{"id": e} for e in ("Person", "Town", "ann", "bob", "nowhere")]
    entities.append({"id": "odd", "types": ["Person", "Place"]})
    schema = [dict(zip(("subject", "axiom", "object"), row, strict=True)) for row in axioms]
    write_graph(tmp_path, triples, entities=entities, schema=schema)
    found = {key[1:] for key in keys(check_graph(tmp_path, declared(), traits={}).breaches)}
    assert found == {*typed[:2], ("ann", "sleeps in", "bob"), ("odd", "type", "Person"), ("odd", "type", "Place")}
    strict = keys(check_graph(tmp_path, declared(require_types=True), traits={}).breaches)
    assert {key[1:] for key in strict} - found == {("bob", "lives in", "nowhere")}


def test_planted_errors_are_the_only_breaches_of_what_is_learnt_without_types(tmp_path):
    draw, triples = random.Random(0), set()
    for town in range(60):
        triples |= {(f"town{town}", "in", f"land{town % 20}"), (f"town{town}", "twin", f"town{(town + 7) % 60}")}
    for person in range(400):
        town = draw.randrange(60)
        triples |= {(f"p{person}", "born in", f"town{town}"), (f"p{person}", "citizen of", f"land{town % 20}")}
        triples |= {(f"p{person}", "likes", f"dish{(person + n) % 30}") for n in range(3)}
    [(_, _, land)] = [t for t in triples if t[:2] == ("p0", "citizen of")]
    wrong = ("p0", "citizen of", "land1" if land != "land1" else "land2")
    triples = triples - {("p0", "citizen of", land)} | {wrong, ("p1", "likes", "town3"), ("town5", "twin", "town5")}
    checked = check_graph(write_graph(tmp_path, triples))
    rows = checked.breaches.to_pylist()
    assert not any(row["declared"] for row in rows)
    assert {(row["head"], row["kind"]) for row in rows if row["kind"] in ("range", "no_self_links")} == {
        ("p1", "range"),
        ("town5", "no_self_links"),
    }
    assert {row["expected"] for row in rows if (row["head"], row["relation"], row["tail"]) == wrong} >= {land}
    for row in rows:
        assert {row["head"], *(each["head"] for each in row["support"] or ())} & {"p0", "p1", "town5"}, row

    # What is learnt can be declared, or dismissed, under the same id.
    learnt = listed_in(checked.constraints)
    again = check_graph(tmp_path, declared(*(each.constraint for each in learnt)), traits={})
    assert keys(again.breaches) == keys(checked.breaches)
    assert not len(check_graph(tmp_path, ConstraintSettings(dismissed=[each.id for each in learnt])).constraints)


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        ({"kind": "range", "relation": "a"}, "needs classes"),
        ({"kind": "one_value", "relation": "a", "max": 2}, "takes no max"),
        ({"kind": "bounds", "relation": "a", "min": 2, "max": 1}, "min is above max"),
        ({"kind": "one_value", "relaton": "a"}, "Did you mean 'relation'"),
    ],
)
def test_a_wrong_declaration_is_named(constraint, message):
    with pytest.raises(KgmillError, match=message):
        ConstraintSettings.parse({"declared": [constraint]}, "params.yaml")


def test_a_reason_names_a_triple_once_where_a_path_turns_back_on_it(tmp_path):
    graph = write_graph(tmp_path, [("a", "route", "b"), ("x", "contains", "a"), ("y", "contains", "b")])
    rule = {"kind": "path", "relation": "route", "path": [{"inverse": "contains"}, "contains"]}
    [reason] = check_graph(graph, declared(rule), {}).breaches["reason"].to_pylist()
    assert reason.endswith("the graph has: x — contains — a.")
