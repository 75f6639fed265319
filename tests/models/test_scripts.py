"""Text in any script: its words, the names that it mentions, and the encoders that it gets."""

import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from modelling import table, vocabulary_of

import kgmill
from kgmill.models.rules.text_edges import MENTIONS, find_text_edges
from kgmill.models.text.language import is_english
from kgmill.models.text.words import as_words, tokens_of

NAMED = [
    ("北京", "南京", "一所位于北京市海淀区的大学"),
    ("中华人民共和国", "共和党", "是中华人民共和国的一座城市"),
    ("赵", "钱", "战国时期赵国的将军"),
    ("ニューヨーク", "ニュース", "ﾆｭｰﾖｰｸにある美術館"),
    ("서울", "울산", "서울에 있는 대학교"),
    ("กรุงเทพ", "เชียงใหม่", "มหาวิทยาลัยในกรุงเทพมหานคร"),
    ("दिल्ली", "दाल", "दिल्ली में एक विश्वविद्यालय"),
    ("القاهرة", "قارة", "جامعة بِالْقَاهِرَة"),
    ("الرياض", "رياضة", "مطار تابع للرياض"),
    ("ירושלים", "שלים", "אוניברסיטה בִּירוּשָׁלַיִם"),
    ("Москва́", "Моск река", "университет в Москве"),
    ("Нижний Новгород", "Великий Новгород", "завод в Нижнем Новгороде"),
    ("Ростов", "Росток", "театр в Ростове"),
    ("Αθήνα", "Θήβα", "μουσείο της Αθήνας"),
    ("İzmir", "İzmit", "Izmir'de bir üniversite"),
    ("São Paulo", "Paulo São", "cidade de Sa\u0303o Paulo"),
]


@pytest.mark.parametrize(("name", "other", "description"), NAMED)
def test_a_description_mentions_the_entity_that_it_names_and_no_other(name, other, description):
    entities = [{"id": "Q1", "description": description}, {"id": "Q2", "label": name}, {"id": "Q3", "label": other}]
    edges = find_text_edges(vocabulary_of(entities, [{"id": "r"}])).edges.tolist()
    assert [edge for edge in edges if edge[1] == 1 + MENTIONS] == [[0, 1 + MENTIONS, 1]]


def test_without_spaces_two_letters_in_a_row_are_a_word():
    assert as_words(tokens_of("第31届NBA全明星")) == ("第", "31", "届", "nba", "全明", "明星")


@given(st.text(st.characters(codec="ascii")))
def test_one_accented_word_leaves_the_other_words_as_they_are(text):
    assert tokens_of(f"é {text}")[1:] == tokens_of(text)[:47] == tuple(re.findall(r"[^\W_]+", text.lower()))[:47]


@pytest.mark.parametrize(
    ("label", "description", "english"),
    [
        ("Rio de Janeiro", None, True),
        ("Łódź", "city in Łódź Voivodeship, Poland", True),
        ("β-thalassemia", "form of anemia", True),
        ("Köln", "Großstadt im Westen von Deutschland", False),
        ("Lyon", "ville de France", False),
        ("北京", None, False),
        (None, "столица России", False),
    ],
)
def test_the_language_of_a_graph(label, description, english):
    entities = [{"id": f"Q{number}", "label": label, "description": description} for number in range(5)]
    assert is_english(vocabulary_of(entities, [{"id": "P1"}])) == english


@pytest.mark.slow
def test_a_chinese_description_that_names_the_answer_gives_it():
    """Only a school's description says where it is."""
    pick = random.Random(0)
    towns = [f"{first}{second}" for first in "安北长东福" for second in "京州阳山海城江原"]
    homes = {f"S{number}": pick.randrange(len(towns)) for number in range(310)}
    entities = [{"id": f"T{number}", "label": town} for number, town in enumerate(towns)]
    entities += [{"id": school, "description": f"一所位于{towns[home]}市的学校"} for school, home in homes.items()]
    located = [(school, "P1", f"T{home}") for school, home in homes.items()]
    triples = located[31:] + [(school, "P2", f"K{pick.randrange(4)}") for school in homes]
    graph = kgmill.Graph(
        table(triples), entities=vocabulary_of(entities, []).entities.select(["id", "label", "description"])
    )
    off = {f"{stage}.enabled": False for stage in ("encode", "pkgc", "dram")}
    result = kgmill.complete(graph, off | {"embed.dimension": 8, "embed.epochs": 2, "complete.folds": 3})
    best = result.candidates.select(["head", "relation", "tail"]).slice(0, 31).to_pylist()
    assert {tuple(row.values()) for row in best} == set(located[:31])
    assert [result.predict(school, "P1", "?")[0].tail for school, _, _ in located[:31]] == [
        row[2] for row in located[:31]
    ]
