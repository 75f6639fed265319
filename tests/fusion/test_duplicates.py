"""Duplicates are found, namesakes are not, and what is known under the other id is not proposed."""

import random
import string

import pyarrow as pa
import pytest
from graphs import write_graph
from hypothesis import given
from hypothesis import strategies as st

from kgmill.completion.duplicates.known import new_under_every_id
from kgmill.completion.duplicates.names import Lexicon, words_of
from kgmill.completion.duplicates.search import SCHEMA, find_duplicates
from kgmill.graph.tables import TRIPLE

SAME = [
    ("Émile Zola", "EMILE ZOLA"),
    ("Margaret Atwood", "Atwood, Margaret"),
    ("Fyodor Dostoevsky", "Fyodor Dostoevksy"),
    ("Ursula Le Guin", "Ursula LeGuin"),
    ("Лев Толстой", "лев толстой"),
]


def library(folder, people):
    """Each of `people` is an id, a name, a description and a birthplace. Two hundred others surround them."""
    draw = random.Random(0)

    def word():
        return "".join(draw.choices(string.ascii_lowercase, k=7)).title()

    people = [*people, *((f"other{n}", f"{word()} {word()}", None, f"town{n % 40}") for n in range(200))]
    triples = [(person, "born_in", town) for person, _, _, town in people if town]
    triples += [(person, "wrote", f"book {n}.{k}") for n, (person, *_) in enumerate(people) for k in (1, 2)]
    entities = [{"id": person, "label": name, "description": text} for person, name, text, _ in people]
    entities += [{"id": end} for end in sorted({tail for _, _, tail in triples})]
    return write_graph(folder, triples, entities=entities)


def likely(graph):
    return {
        (row["first"], row["second"]): row["reason"] for row in find_duplicates(graph).to_pylist() if row["score"] > 0.5
    }


def test_variants_of_a_name_are_found_and_namesakes_and_series_are_not(tmp_path):
    people = [(f"a{n}", first, None, f"town{n}") for n, (first, _) in enumerate(SAME)]
    people += [(f"b{n}", second, None, None) for n, (_, second) in enumerate(SAME)]
    people += [
        ("poet", "Samuel Butler", "English poet (1613-1680)", None),
        ("novelist", "Samuel Butler", "English novelist (1835-1902)", "town7"),
        ("here", "John Williams", None, "town8"),
        ("there", "John Williams", None, "town9"),
        ("king", "Friedrich Wilhelm II", None, "town1"),
        ("heir", "Friedrich Wilhelm III", None, "town1"),
        ("bob", "Bob Cratchit", None, "town2"),
        ("wife", "Bob Cratchit's wife", None, "town2"),
    ]
    found = likely(library(tmp_path, people))
    assert found.keys() == {(f"a{n}", f"b{n}") for n in range(len(SAME))}
    assert found["a2", "b2"] == "Their names differ only in spelling."


def test_an_alias_and_a_shared_value_are_evidence(tmp_path):
    entities = [
        {"id": "twain", "label": "Mark Twain", "aliases": ["Samuel Clemens"]},
        {"id": "clemens", "label": "Samuel Clemens"},
    ]
    attributes = [{"entity": entity["id"], "attribute": "isni", "value": "0121324854"} for entity in entities]
    triples = [("twain", "wrote", "tom"), ("twain", "wrote", "huck"), ("clemens", "wrote", "roughing")]
    entities += [{"id": tail} for _, _, tail in triples]
    found = likely(write_graph(tmp_path, triples, entities=entities, attributes=attributes))
    assert found == {("twain", "clemens"): "An alias of one is a name of the other. They agree on: isni."}


def test_a_graph_of_bare_ids_has_no_duplicates(tmp_path):
    graph = write_graph(tmp_path, [(f"e{n}", "r", f"e{n // 3}") for n in range(300)])
    assert find_duplicates(graph).equals(SCHEMA.empty_table())


@given(st.text(max_size=30), st.text(max_size=30))
def test_any_two_names_compare_the_same_in_either_order(first, second):
    names = words_of(first), words_of(second)
    lexicon = Lexicon(map(set, names))
    if all(names):
        assert lexicon.compare(*names).weight == pytest.approx(lexicon.compare(*names[::-1]).weight)


@pytest.mark.parametrize(
    ("score", "one_name", "judged", "is_one"),
    [
        (0.6, True, {}, True),
        (0.6, False, {}, False),
        (0.95, False, {}, True),
        (0.2, True, {}, False),
        (0.95, True, {("b", "a"): False}, False),
        (0.2, False, {("a", "b"): True}, True),
    ],
)
def test_a_fact_known_under_the_other_id_is_not_new(tmp_path, score, one_name, judged, is_one):
    graph = write_graph(tmp_path, [("a", "r", "x"), ("y", "r", "b")])
    proposed = pa.table(list(zip(("b", "r", "x"), ("y", "r", "a"), ("b", "r", "y"), strict=True)), TRIPLE)
    duplicates = pa.Table.from_pylist([{"first": "a", "second": "b", "score": score, "one_name": one_name}], SCHEMA)
    assert new_under_every_id(proposed, graph, duplicates, judged) == proposed[2 * is_one :]
