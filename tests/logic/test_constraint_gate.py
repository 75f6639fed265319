"""New breaches, SHACL shapes and `kgmill constraints`, with the real stage in a workspace."""

import http.server
import shutil
import threading

import pyshacl
import pytest
import rdflib
from graphs import write_graph
from rdflib.namespace import SH
from ruamel.yaml import YAML

from kgmill.cli import main
from kgmill.errors import BlockedError, KgmillError
from kgmill.io.yaml_lists import with_item, without_items
from kgmill.logic.constraints.gate import new_breaches, unsettled
from kgmill.logic.constraints.results import Checked
from kgmill.logic.constraints.settings import ConstraintSettings
from kgmill.logic.constraints.shapes import read_shapes
from kgmill.tasks import changes, constraints, extract, logic, paths

CAPITALS = {(f"land{n}", "capital", f"town{n}") for n in range(100)}
TOWNS = {(f"town{n}", "lies in", f"land{n % 100}") for n in range(300)}
OLD, NEW = ("land0", "capital", "town100"), ("land1", "capital", "town101")
ONE_CAPITAL = {"kind": "one_value", "relation": "capital"}
SHAPES = """
    @prefix sh: <http://www.w3.org/ns/shacl#> . @prefix xsd: <http://www.w3.org/2001/XMLSchema#> .
    @prefix : <https://example.org/> .
    :Land a sh:NodeShape; sh:targetClass :Country;
        sh:property [ sh:path :capital; sh:class :City; sh:minCount 1; sh:maxCount 1 ],
                    [ sh:path :area; sh:datatype xsd:integer; sh:severity sh:Warning ],
                    [ sh:path (:census :count); sh:minInclusive 0; sh:message "No fewer than nobody." ] .
"""
LANDS = """
    @prefix : <https://example.org/> .
    :fr a :Country; :capital :paris; :area 551; :census [ :count 5; :year 1990 ] . :paris a :City . :bern a :City .
    :ch a :Country; :capital :bern, :alps; :area 41.2; :census [ :count -1; :year 1990 ] . :nr a :Country .
"""


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def night(triples=None, **settings):
    if settings:
        YAML().dump(settings, paths.PARAMS)
    if triples:
        write_graph(paths.GRAPH, triples)
    logic.run()
    constraints.run()
    return Checked.read(paths.CONSTRAINTS, paths.BREACHES)


def passed():
    from kgmill.audit.changes.baseline import copy_graph, replace_baseline

    def write(out):
        copy_graph(paths.GRAPH, out)
        for file in (paths.CONSTRAINTS, paths.BREACHES):
            shutil.copy(file, out)

    replace_baseline(paths.BASELINE, write)


def gate():
    return constraints.gate(changes.last_pass())


def test_only_a_breach_that_the_last_pass_lacked_blocks(workspace, capsys):
    night(CAPITALS | {OLD}, constraints={"learn": False})
    passed()
    # The constraint is declared on the night of the fault. Only the fault is new, however long it waits.
    for _ in range(2):
        night(CAPITALS | {OLD, NEW}, constraints={"learn": False, "declared": [ONE_CAPITAL]})
        with pytest.raises(BlockedError, match="2 new breaches") as blocked:
            gate()
    assert 'land1 — capital — town101: An entity has at most one "capital", but the graph has: land1' in str(
        blocked.value
    )
    assert "land0" not in str(blocked.value)
    night(CAPITALS | {OLD})
    assert not len(gate())

    # A breach that was repaired and comes back is new, until it is waived.
    night(CAPITALS)
    passed()
    night(CAPITALS | {OLD})
    with pytest.raises(BlockedError, match="land0"):
        gate()
    assert main(["constraints", "new"]) == 0
    assert "land0 — capital — town100" in capsys.readouterr().out
    assert main(["constraints", "waive"]) == 0
    assert len(gate()) == 2
    night(CAPITALS | {OLD, NEW})
    with pytest.raises(BlockedError, match="2 new breaches"):
        gate()


def test_verdicts_settle_a_new_breach(tmp_path):
    before, today = write_graph(tmp_path / "a", CAPITALS), write_graph(tmp_path / "b", CAPITALS | {NEW})
    new = new_breaches(today, before, ConstraintSettings(declared=[ONE_CAPITAL], learn=False))
    rival = ("land1", "capital", "town1")
    answers = [{NEW: "unsure"}, {NEW: "correct"}, {NEW: "correct", rival: "correct"}, {NEW: "wrong"}]
    assert [len(unsettled(new, each)) for each in answers] == [2, 1, 0, 0]


def test_a_fault_does_not_unlearn_the_rule_that_it_breaks(workspace):
    night(CAPITALS | TOWNS, constraints={})
    passed()
    scrambled = {(f"land{n}", "capital", f"town{(n + 1) % 100}") for n in range(100)}
    assert "path" not in night(scrambled | TOWNS).breaches["kind"].to_pylist()
    rows = gate().to_pylist()
    assert {(row["head"], row["relation"], row["tail"]) for row in rows} >= scrambled
    assert not any(row["declared"] for row in rows)


def test_the_command_accepts_dismisses_and_takes_back(workspace, capsys):
    text = "# Mine.\nconstraints:\n    declared: []   # none yet\n    # Keep this.\n    learn: true\n"
    paths.PARAMS.write_text(text)
    learnt = night(CAPITALS | TOWNS).constraints.to_pylist()
    rule, other = next(row["constraint"] for row in learnt if row["kind"] == "path"), learnt[0]["constraint"]
    assert main(["constraints", "accept", rule]) == main(["constraints", "accept", rule]) == 0
    assert main(["constraints", "dismiss", other]) == 0
    assert main(["constraints"]) == 0
    assert "(accepted, from the next run)" in capsys.readouterr().out
    assert all(comment in paths.PARAMS.read_text() for comment in ("# Mine.", "# none yet", "    # Keep this."))
    standing = {row["constraint"]: row["declared"] for row in night().constraints.to_pylist()}
    assert standing[rule] and other not in standing
    assert main(["constraints", "show", rule]) == main(["constraints", "undo", rule, other]) == 0
    assert night().constraints.to_pylist() == learnt
    assert main(["constraints", "accept", rule[:-1]]) == 1
    assert f"Did you mean '{rule}'" in capsys.readouterr().err


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "section",
    [
        *["", "s:  # c\n", "s: null\n", "s: {}\n", "s: {k: [a], x: 1}\n", "s:\n  x: 1\n", "s:\n  k:\n", "s:\n  k: a\n"],
        *["s:\n  k: []  # c\n", "s:\n  k: [a, b]\n", "s:\n  k:\n  - a  # c\n\n  # c\n  x: 1\n"],
        "s:\n    k:\n      -   p: 1\n          q: [2]\n    # c\n",
    ],
)
def test_a_list_is_edited_in_any_layout(section, newline):
    text = f"\ufeff# c é\nfirst: 'x'\n{section}last:   ~".replace("\n", newline)
    item = {"name": "a: #b", "path": [{"inverse": "^<p>/<q>"}]}
    edited = with_item(text, "s", "k", item, "two\nlines")
    items = YAML(typ="safe").load(edited)["s"]["k"]
    assert items[-1] == item
    assert edited.count("# c") == text.count("# c") and "last:   ~" in edited
    assert edited.count("\n") == edited.count(newline)
    restored = without_items(edited, "s", "k", [len(items) - 1])
    assert (YAML(typ="safe").load(restored)["s"]["k"] or []) == items[:-1]


def test_shapes_on_an_rdf_source_find_what_pyshacl_finds_in_the_file(workspace):
    (workspace / "shapes.ttl").write_text(SHAPES)

    def run(source):
        (workspace / "lands.ttl").write_text(source)
        YAML().dump({"extract": {"sources": ["lands.ttl"]}, "constraints": {"shapes": "shapes.ttl"}}, paths.PARAMS)
        shutil.rmtree("data", ignore_errors=True)
        extract.run()
        shutil.copytree(paths.EXTRACTED, paths.GRAPH)
        return night().breaches.to_pylist()

    rows = run(LANDS)
    report = pyshacl.validate(rdflib.Graph().parse(data=LANDS), shacl_graph=rdflib.Graph().parse(data=SHAPES))[1]
    assert len({row["constraint"] for row in rows}) == len(list(report.objects(None, SH.result))) == 5
    assert {row["head"] for row in rows} == set(map(str, report.objects(None, SH.focusNode)))
    found = {(row["tail"].rpartition("/")[2], row["literal"], row["declared"]) for row in rows}
    assert found == {
        ("bern", False, True),
        ("alps", False, True),
        ("41.2", True, False),
        ("-1", True, True),
        ("", True, True),
    }
    passed()
    run(LANDS + ":xx a :Country .")
    with pytest.raises(
        BlockedError, match=r'(?s)1 new breach .*xx — capital: The shape Land demands sh:minCount 1 of "capital"'
    ):
        gate()


def test_shapes_on_a_table_name_its_ids_under_one_prefix(workspace):
    (workspace / "shapes.ttl").write_text("""
        @prefix sh: <http://www.w3.org/ns/shacl#> .
        @prefix : <urn:kgmill:> .
        :Town sh:targetObjectsOf :capital; sh:property [ sh:path :lies%20in; sh:in (:Wales) ] .
    """)
    triples = [("Isle of Man", "capital", "Port Erin"), ("Port Erin", "lies in", "Isle of Man")]
    [row] = night(triples, constraints={"shapes": ["shapes.ttl"]}).breaches.to_pylist()
    assert (row["head"], row["relation"], row["tail"], row["literal"]) == (*triples[1], False)


def test_shapes_fetch_nothing(workspace):
    requests = []

    class Recorder(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url, file = f"http://127.0.0.1:{server.server_port}/", workspace / "shapes.ttl"
        try:
            file.write_text(f"{SHAPES} :Land <http://www.w3.org/2002/07/owl#imports> <{url}> .")
            night(CAPITALS, constraints={"shapes": ["shapes.ttl"], "learn": False})
            for query in (
                f"select $this from <{url}> {{ }}",
                f"select $this {{ optional {{ service <{url}> {{ }} }} }}",
            ):
                file.write_text(f'{SHAPES} :Land sh:sparql [ sh:select "{query}" ] .')
                with pytest.raises(KgmillError, match="SERVICE or FROM"):
                    read_shapes([file])
            (workspace / "shapes.jsonld").write_text(f'{{"@context": "{url}"}}')
            with pytest.raises(KgmillError, match=r"shapes\.jsonld cannot be read"):
                read_shapes([workspace / "shapes.jsonld"])
        finally:
            server.shutdown()
    assert requests == []
