"""`kgmill predict` and `kgmill score`, and the class behind them."""

import contextlib
import csv
import json

import pyarrow.parquet as pq
import pytest
from commands import kgmill
from graphs import triples_of, write_graph
from towns import MODELS, build, known_and_missing, rerun
from workspaces import write_tsv

from kgmill.cli import main
from kgmill.errors import KgmillError
from kgmill.labels.store import Label, LabelStore
from kgmill.workspace.predictor import open_predictor

KNOWN, MISSING = known_and_missing()
PERSON, _, LAND = next(t for t in sorted(MISSING) if t[1] == "citizen" and any(k[:2] == (t[0], "born") for k in KNOWN))
RING = [("a", "likes", "b"), ("b", "likes", "c"), ("c", "knows", "d"), ("d", "likes", "a")]


@pytest.fixture(scope="module")
def predictor(towns):
    return open_predictor(towns)


@pytest.fixture(scope="module")
def ring(tmp_path_factory):
    return build(tmp_path_factory.mktemp("ring"), [(*triple, "train") for triple in RING], stages=(*MODELS, "fuse"))


def command(root, *arguments):
    with contextlib.chdir(root):
        return main(list(map(str, arguments)))


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


def test_the_command_answers_with_names_and_reasons(towns):
    best = json.loads(kgmill("predict", PERSON, "citizen", "?", "--json", cwd=towns).stdout)[0]
    assert best["tail"] == LAND and best["score"] > 0.5
    assert best["reason"].startswith(f"{PERSON} is a citizen of {best['name']}, because")


def test_names_stand_for_ids(predictor):
    assert predictor.predict("?", "CITIZEN", "france") == predictor.predict("?", "citizen", "land1")
    with pytest.raises(KgmillError, match=r"ambiguous(?s:.*)town1  Paris: capital\n  town2  Paris: in Texas"):
        predictor.predict("?", "born", "Paris")
    with pytest.raises(KgmillError, match=r"no entity 'Frnace'. Did you mean 'France'"):
        predictor.score("p1", "citizen", "Frnace")


def test_every_entity_but_the_known_answers_can_be_listed(predictor):
    answers = predictor.predict("?", "citizen", "France", top=10_000)
    known = {head for head, _, _ in filter(lambda triple: triple[1:] == ("citizen", "land1"), KNOWN)}
    assert len({answer.head for answer in answers}) == len(answers) >= 452 - len(known) - 4
    assert not known & {answer.head for answer in answers}
    assert sorted(answers, key=lambda answer: -answer.score) == answers
    assert answers[:5] == predictor.predict("?", "citizen", "France", top=5)


def test_held_out_triples_are_known_too(towns, predictor):
    for part in ("valid", "test"):
        head, relation, tail = triples_of(towns / f"data/split/{part}.parquet")[0]
        assert tail not in [answer.tail for answer in predictor.predict(head, relation, "?", top=500)]


def test_rejected_triples_are_left_out(towns, tmp_path):
    rejection = Label(triple=(PERSON, "citizen", LAND), answer="wrong", annotator="test", via="sheet")
    LabelStore(rerun(towns, tmp_path) / "labels").add([rejection])
    assert LAND not in [answer.tail for answer in open_predictor(tmp_path).predict(PERSON, "citizen", "?", top=500)]


def test_queries_in_bulk_equal_single_ones(towns, predictor, tmp_path, capsys):
    queries = [("?", "born", "town3"), ("nobody", "born", "?"), (PERSON, "citizen", "?"), ("?", "born", "town3")]
    file, out = write_tsv(tmp_path / "queries.tsv", queries), tmp_path / "answers.tsv"
    assert command(towns, "predict", "--queries", file, "--top", 3, "--out", out) == 0
    assert "line 2: the graph has no entity 'nobody'" in capsys.readouterr().err
    assert list(rows_of(out)[0]) == ["query", "rank", "head", "relation", "tail", "score"]
    assert [list(row.values())[:5] for row in rows_of(out)] == [
        [str(number), str(rank), answer.head, answer.relation, answer.tail]
        for number in (0, 2, 3)
        for rank, answer in enumerate(predictor.predict(*queries[number], top=3), 1)
    ]


def test_a_query_needs_one_blank(towns, tmp_path, capsys):
    file = write_tsv(tmp_path / "queries.tsv", [("p1", "born", "?"), ("?", "born", "?")])
    assert command(towns, "predict", "--queries", file) == 1
    assert "queries.tsv, line 2: exactly one" in capsys.readouterr().err
    assert command(towns, "predict", "p1", "born", "town1") == command(towns, "predict", "p1") == 2


def test_scores_keep_the_order_and_the_other_columns(towns, tmp_path):
    other = f"land{(int(LAND[4:]) + 1) % 8}"
    (tmp_path / "in.csv").write_text(
        f"note,head,relation,tail\nx,{PERSON},citizen,{other}\ny,{PERSON},citizen,{LAND}\n"
    )
    assert command(towns, "score", tmp_path / "in.csv", "--out", tmp_path / "out.tsv") == 0
    false, true = rows_of(tmp_path / "out.tsv")
    assert (false["note"], true["note"]) == ("x", "y") and float(false["score"]) < 0.5 < float(true["score"])


def test_a_score_does_not_depend_on_the_file_or_the_process(ring, tmp_path):
    many = write_tsv(tmp_path / "many.tsv", [RING[3], *RING[2::-1]])
    kgmill("score", many, "--out", tmp_path / "out.tsv", cwd=ring)
    assert float(rows_of(tmp_path / "out.tsv")[0]["score"]) == open_predictor(ring).score(*RING[3])


def test_unknown_names_keep_their_rows(ring, tmp_path, capsys):
    file = write_tsv(tmp_path / "test.tsv", [("a", "likes", "c"), ("zed", "likes", "a"), ("a", "hates", "b")])
    assert command(ring, "score", file, "--out", tmp_path / "out.tsv") == 0
    assert [bool(row["score"]) for row in rows_of(tmp_path / "out.tsv")] == [True, False, False]
    said = capsys.readouterr().err
    assert "entity 'zed'" in said and "relation 'hates'" in said and "2 of 3 rows" in said


def test_models_of_another_graph_are_refused(ring, tmp_path):
    write_graph(rerun(ring, tmp_path) / "data/graph", [*RING, ("aa", "likes", "b")])
    with pytest.raises(KgmillError, match="built for other entities"):
        open_predictor(tmp_path)


def test_no_rows_and_no_usable_rows_give_no_results(predictor):
    assert len(predictor.predict_many([]).table) == len(predictor.score_many([]).table) == 0
    table, problems = predictor.predict_many([("nobody", "born", "?")])
    assert len(table) == 0 and list(problems) == [0]
    assert predictor.score_many([("nobody", "born", "town1")]).table["score"].to_pylist() == [None]


def test_only_a_relation_that_often_links_an_entity_to_itself_may_do_so(tmp_path):
    stray, selves = ("p0", "visited", "p0"), [(f"p{person}", "trusts", f"p{person}") for person in range(200)]
    build(tmp_path, [*KNOWN, stray, *selves], complete={"folds": 3})
    predictor = open_predictor(tmp_path)
    for relation in ("spouse", "visited"):
        scores = {answer.tail: answer.score for answer in predictor.predict("p300", relation, "?", top=1000)}
        assert scores.get("p300", 0) < 0.001 and predictor.score("p300", relation, "p300") < 0.01
    self_links = [triple for triple in triples_of(tmp_path / "data/candidates.parquet") if triple[0] == triple[2]]
    assert {relation for _, relation, _ in self_links} <= {"trusts"}
    worst = pq.read_table(tmp_path / "data/suspects.parquet").to_pylist()[0]
    assert (tuple(worst.values())[:3], worst["kind"]) == (stray, "no_self_links") and worst["suspicion"] > 0.8

    # Where self-links are usual, the trees learn that they are likely, which no fixed rule says.
    assert predictor.predict("p300", "trusts", "?")[0].tail == "p300"
    assert predictor.score("p300", "trusts", "p300") > 0.5 > predictor.score("p300", "trusts", "p301")


@pytest.mark.parametrize("arguments", [("score",), ("predict", "--queries")])
def test_an_output_replaces_only_what_kgmill_wrote(ring, tmp_path, capsys, arguments):
    file = write_tsv(tmp_path / "in.tsv", [("a", "likes", "?" if "predict" in arguments else "c")])
    notes, out = tmp_path / "notes.tsv", tmp_path / "out.tsv"
    notes.write_text("mine")
    for users_file in (notes, file):
        before = users_file.read_bytes()
        assert command(ring, *arguments, file, "--out", users_file) == 1
        assert str(users_file) in capsys.readouterr().err and users_file.read_bytes() == before
    assert command(ring, *arguments, file, "--out", out) == command(ring, *arguments, file, "--out", out) == 0
    out.write_text(edited := out.read_text() + "checked by me\n")
    assert command(ring, *arguments, file, "--out", out) == 1 and out.read_text() == edited


def test_a_reason_tells_namesakes_apart(tmp_path):
    twins = [(f"a{n}", "same", f"b{n}") for n in range(100)] + [(f"b{n}", "same", f"a{n}") for n in range(1, 100)]
    entities = [{"id": f"{side}{n}", "label": f"{word} {n}"} for side, word in ("aF", "bf") for n in range(100)]
    build(tmp_path, twins, {"entities": entities}, stages=(*MODELS, "fuse"), fuse={"text": False})
    reason = open_predictor(tmp_path).predict("b0", "same", "?")[0].reason
    assert reason == "f 0 (b0) same F 0 (a0), because F 0 (a0) same f 0 (b0) (right 198 times of 199)"
