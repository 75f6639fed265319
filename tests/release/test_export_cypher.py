"""Patches in Cypher, applied to a real FalkorDB."""

import json
import subprocess
import tempfile

import pytest
from exporting import peer_command, released, text_rows
from graphs import triples_of, write_graph
from releasing import release_of

from kgmill.errors import KgmillError
from kgmill.release.export import export
from kgmill.release.repairs import Repairs

IDS = [
    "O'Neil",
    'say "hi"',
    "tick`) DETACH DELETE a //",
    "x'}) MATCH (n) DETACH DELETE n //",
    "ends in \\",
    "\\' OR true //",
    "two\nlines;\r\n\t",
    "=1+1",
    "\\u0027 $p {a} é 🙂",
    "007",
]
RELATIONS = ["part of", 'it\'s "so"', "a\\", "]->(b) DELETE b //", "=SUM(A1);", "biolink:treats"]


@pytest.fixture(scope="module")
def server():
    command = peer_command("KGMILL_TEST_FALKORDB", "falkor.py")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with tempfile.TemporaryDirectory() as folder, subprocess.Popen([*command, folder], **pipes) as process:
        yield process


class Store:
    def __init__(self, server, name):
        self.server, self.name = server, name

    def ask(self, query, **parameters):
        print(json.dumps([self.name, query, parameters]), file=self.server.stdin, flush=True)
        return json.loads(self.server.stdout.readline())

    def rows(self, query, **parameters):
        answer = self.ask(query, **parameters)
        assert "error" not in answer, (query, answer)
        return sorted(map(tuple, answer["rows"]))

    def apply(self, patch):
        for line in patch.read_bytes().decode().split("\n")[:-1]:
            self.rows(line)


@pytest.fixture
def store(server, request):
    return Store(server, request.node.name)


def test_a_patch_turns_the_store_into_the_release_whatever_the_names(store, tmp_path):
    source = [(head, RELATIONS[index % 6], IDS[index - 1]) for index, head in enumerate(IDS)]
    source += [(IDS[0], "two\nlines\\u0060", IDS[1]), (IDS[1], "kept", IDS[0]), (IDS[0], "kept", IDS[1])]
    additions = [
        (head, RELATIONS[index % 6], IDS[index - 2], "predicted", 1e-7, head) for index, head in enumerate(IDS)
    ]
    release = release_of(write_graph(tmp_path / "graph", source), tmp_path, additions, withheld=source[:-2])
    store.rows("UNWIND $ids AS id CREATE ({id: id})", ids=IDS)
    for head, relation, tail in source + source[:1]:
        store.rows(f"MATCH (a {{id: $a}}), (b {{id: $b}}) CREATE (a)-[:`{relation}`]->(b)", a=head, b=tail)

    assert export(release, "cypher", tmp_path / "patch", changes=True) == 21
    for _ in range(2):
        store.apply(tmp_path / "patch")
        assert store.rows("MATCH (a)-[r]->(b) RETURN a.id, type(r), b.id") == triples_of(release / "triples.parquet")
        assert store.rows("MATCH (n) RETURN n.id") == sorted(zip(IDS))
    marked = "MATCH (a)-[r]->(b) WHERE r.kgmill_origin IS NOT NULL"
    marks = store.rows(f"{marked} RETURN a.id, type(r), b.id, r.kgmill_origin, r.kgmill_score, r.kgmill_reason")
    assert marks == sorted(additions)


def test_a_backtick_in_a_type_is_doubled_and_never_ends_the_name(store, tmp_path):
    addition = ("a", "x`]->(b) DETACH DELETE b //", "b", "verified")
    release = release_of(write_graph(tmp_path / "graph", [("a", "r", "b")]), tmp_path, [addition])
    export(release, "cypher", tmp_path / "patch", changes=True)
    patch = (tmp_path / "patch").read_text()
    assert "[r:`x``]->(b) DETACH DELETE b //`]" in patch
    # That is Cypher's own escape, which FalkorDB does not have.
    store.rows("CREATE ({id: 'a'}), ({id: 'b'})")
    assert "Invalid input '`'" in store.ask(patch)["error"]
    assert store.rows("MATCH (n) RETURN n.id") == [("a",), ("b",)]


@pytest.mark.parametrize("relation", ["x\nMATCH (n) DELETE n //", "x\\u0060"])
def test_a_type_that_engines_would_read_differently_is_refused(tmp_path, relation):
    release = release_of(
        write_graph(tmp_path / "graph", [("a", "r", "b")]), tmp_path, [("a", relation, "b", "verified")]
    )
    with pytest.raises(KgmillError, match="no safe way"):
        export(release, "cypher", tmp_path / "patch", changes=True)
    assert not (tmp_path / "patch").exists()


def test_neo4js_files_say_how_to_find_a_node(store, tmp_path):
    files = {
        "people.csv": "personId:ID(Person),name,:LABEL\n1,Ada,Person\n2,Bo,Person\n",
        "films.csv": "filmId:ID(Film),title\n1,Tides\n2,Dunes\n",
        "roles.csv": ":START_ID(Person),:END_ID(Film),:TYPE,role\n1,1,ACTED_IN,Eve\n2,1,ACTED_IN,Al\n1,2,ACTED_IN,Jo\n",
    }
    addition, removal = ("Person:2", "ACTED_IN", "Film:2", "predicted"), ("Person:1", "ACTED_IN", "Film:1")
    export(released(tmp_path, files, [addition], [removal]), None, tmp_path / "patch", changes=True)
    store.rows("""CREATE (a:Person {personId: 1}), (b:Person {personId: 2}), (t:Film {filmId: '1'}),
        (d:Film {filmId: '2'}), (a)-[:ACTED_IN]->(t), (b)-[:ACTED_IN]->(t), (a)-[:ACTED_IN]->(d)""")
    store.apply(tmp_path / "patch")
    assert store.rows("MATCH (a)-->(b) RETURN a.personId, b.filmId") == [(1, "2"), (2, "1"), (2, "2")]


def test_nodes_whose_ids_the_store_lacks_need_a_key_that_tells_them_apart(store, tmp_path):
    files = {
        "nodes.csv": ":ID,id,name,:LABEL\n1,2,Ada,Person\n2,1,Bo,Person\n3,3,Bo,Person\n4,,Ada,Ship\n",
        "rels.csv": ":START_ID,:END_ID,:TYPE\n1,2,KNOWS\n2,1,KNOWS\n",
    }
    release = released(tmp_path, files, withheld=[("1", "KNOWS", "2")])
    with pytest.raises(KgmillError, match="with --key"):
        export(release, "cypher", tmp_path / "patch", changes=True)
    with pytest.raises(KgmillError, match="does not identify the node 2"):
        export(release, "cypher", tmp_path / "patch", changes=True, key="name")
    export(release, "cypher", tmp_path / "patch", changes=True, key="id")
    store.rows("CREATE (a:Person {id: 2, name: 'Ada'})-[:KNOWS]->(:Person {id: 1, name: 'Bo'})-[:KNOWS]->(a)")
    store.apply(tmp_path / "patch")
    assert store.rows("MATCH (a)-->(b) RETURN a.name, b.name") == [("Bo", "Ada")]


@pytest.mark.slow
def test_air_routes_become_their_release(store, tmp_path, real_data):
    folder = real_data("published/air-routes")
    files = {name: folder / f"air-routes-latest-{name}.csv.gz" for name in ("nodes", "edges")}
    nodes, edges = map(text_rows, files.values())
    source = [(edge["~from"], edge["~label"], edge["~to"]) for edge in edges]
    additions = [(str(head), "route", str(head + 1000), "predicted", 0.9) for head in range(1, 40)]
    release = released(tmp_path, list(files.values()), additions, source[::1000])
    for label in {node["~label"] for node in nodes}:
        keys = [[node["~id"], node["code:string"]] for node in nodes if node["~label"] == label]
        store.rows(f"UNWIND $keys AS key CREATE (:Node:{label} {{number: key[0], code: key[1]}})", keys=keys)
    store.rows("CREATE INDEX FOR (n:Node) ON (n.number)")
    for label in ("route", "contains"):
        pairs = [[head, tail] for head, relation, tail in source if relation == label]
        ends = "MATCH (a:Node {number: pair[0]}) WITH a, pair MATCH (b:Node {number: pair[1]})"
        store.rows(f"UNWIND $pairs AS pair {ends} CREATE (a)-[:{label}]->(b)", pairs=pairs)

    export(release, "cypher", tmp_path / "patch", changes=True, key="code")
    store.apply(tmp_path / "patch")
    [(found,)] = store.rows("MATCH (a)-[r]->(b) RETURN collect([a.number, type(r), b.number])")
    assert sorted(map(tuple, found)) == triples_of(release / "triples.parquet") != sorted(source)


def test_a_patch_merges_duplicates_and_corrects_values(store, tmp_path):
    files = {
        "nodes.csv": "id,size,river\nkoln,10,\ncologne,11,Rhine\nbonn,3000,\n",
        "edges.csv": "source,target,type,km\ncologne,bonn,near,25\ncologne,koln,near,0\n",
    }
    wrong = ("bonn", "size", "3000")
    release = released(tmp_path, files, withheld=[wrong], repairs=Repairs({"cologne": "koln"}, {wrong: "3"}))
    store.rows(
        "CREATE (k {id: 'koln', size: 10})<-[:near {km: 0}]-({id: 'cologne', size: 11, river: 'Rhine'})"
        "-[:near {km: 25}]->({id: 'bonn', size: 3000})"
    )
    export(release, "cypher", tmp_path / "patch", changes=True)
    for _ in range(2):
        store.apply(tmp_path / "patch")
        assert store.rows("MATCH (a)-[r]->(b) RETURN a.id, r.km, b.id") == [("koln", 25, "bonn")]
        nodes = store.rows("MATCH (n) RETURN n.id, n.size, n.river, n.kgmill_merged_into")
        assert nodes == [("bonn", 3, None, None), ("cologne", 11, "Rhine", "koln"), ("koln", 10, "Rhine", None)]
