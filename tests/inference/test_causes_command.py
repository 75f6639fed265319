"""`kgmill causes` and the `infer` stage's ranking of causes, through the real commands."""

import csv
import json

import pyarrow.parquet as pq
import pytest
from commands import kgmill, stage
from graphs import write_graph

TRIPLES = [
    ("<b>bearing</b>", "shows", "grinding"),
    ("<b>bearing</b>", "shows", "vibration"),
    ("cavitation", "shows", "low flow"),
    ("cavitation", "shows", "vibration"),
    ("clog", "shows", "low flow"),
    ("grinding", "kind of", "noise"),
]
CASES = "present\tabsent\nnoise|vibration\t\nlow flow|smoke\tvibration\n"


@pytest.fixture(scope="module")
def causes(tmp_path_factory):
    graph = write_graph(tmp_path_factory.mktemp("graph"), TRIPLES)
    return lambda *arguments, **options: kgmill("causes", "--kg", graph, "--relation", "shows", *arguments, **options)


def test_one_case_is_explained_in_text_on_a_page_and_as_a_network(tmp_path):
    (graph := tmp_path / "graph.tsv").write_text("".join("\t".join(triple) + "\n" for triple in TRIPLES))
    page, network = tmp_path / "page.html", tmp_path / "case.bif"
    evidence = ["--evidence", "noise", "--evidence", "low flow=absent"]
    done = kgmill("causes", "--kg", graph, "--relation", "shows", *evidence, "--html", page, "--write-network", network)
    assert "generalise along 'kind of'" in done.stderr
    assert done.stdout.splitlines()[1].endswith("<b>bearing</b> -shows-> grinding -kind of-> noise")
    assert "against  low flow is absent" in done.stdout and "Check next: " in done.stdout
    html = page.read_text()
    assert "&lt;b&gt;bearing" in html and "<b>bearing" not in html and "no medical device" in html
    assert "// The case: noise=present, low_flow=absent" in network.read_text()


def test_a_table_of_cases_is_ranked(causes, tmp_path):
    (cases := tmp_path / "cases.tsv").write_text(CASES)
    done = causes("--cases", cases, "--top", 2, "--out", tmp_path / "out.csv")
    assert "no entity 'smoke'" in done.stderr
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert list(rows[0]) == ["case", "rank", "cause", "probability", "name"]
    assert [(row["case"], row["rank"], row["cause"]) for row in rows[::2]] == [
        ("0", "1", "<b>bearing</b>"),
        ("1", "1", "clog"),
    ]
    alone = json.loads(causes("--evidence", "low flow", "vibration=absent", "--json").stdout)
    assert alone["causes"][0]["probability"] == float(rows[2]["probability"])


def test_wrong_options_are_refused(causes, tmp_path):
    assert "Did you mean 'noise'" in causes("--evidence", "nose", expect=1).stderr
    assert "relations are shows" in causes("--evidence", "noise", "--relation", "r", expect=1).stderr
    (listed := tmp_path / "list.csv").write_text("cause\nclog\n")
    assert "also an input" in causes("--evidence", "noise", "--among", listed, "--out", listed, expect=1).stderr


def test_the_stage_ranks_causes_without_a_network(tmp_path):
    write_graph(tmp_path / "data" / "released", TRIPLES)
    (tmp_path / "cases.tsv").write_text(CASES)
    settings = {"relation": "shows", "cases": "cases.tsv", "queries": [{"present": "noise"}], "top": 1}
    (tmp_path / "params.yaml").write_text(json.dumps({"infer": {"causes": settings}}))
    assert "1 query and 2 cases" in stage("infer", tmp_path).stderr
    answers = tmp_path / "data" / "answers"
    table = pq.read_table(answers / "causes.parquet")
    assert table["cause"].to_pylist() == ["<b>bearing</b>", "clog"] and "clog -shows->" in table["for"][1].as_py()
    assert json.loads((answers / "causes.json").read_text())["answers"][0]["causes"][0]["cause"] == "<b>bearing</b>"
    assert "grinding" in (answers / "causes.html").read_text()
