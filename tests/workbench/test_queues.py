"""The review queues over HTTP."""

import csv
import io
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from auditing import Bench, facts, triple_of, write_rows
from openpyxl import load_workbook
from workbenches import MARKUP, QUEUES, TRIPLES, client_of, row, small_workspace, write_queue

from kgmill.audit.sampling.ordering import as_table
from kgmill.io.files import write_parquet
from kgmill.labelling.exchange import import_sheets
from kgmill.labels.repairs import merges, replacements
from kgmill.labels.store import SAME_AS, LabelStore
from kgmill.learning.candidates import candidate_queue, ordered_candidates
from kgmill.tasks import paths
from kgmill.workbench.queues import ordering, review, routes
from kgmill.workspace.state import run_lock

ADA, ZOE, ODD, BOND = map(triple_of, QUEUES["candidates"])


@pytest.fixture
def bench(tmp_path):
    return small_workspace(tmp_path)


@pytest.fixture
def client(bench):
    return client_of(bench.root)


def listed(client, queue="candidates", **filters):
    return client.get(f"/api/queues/{queue}", params=filters).raise_for_status().json()


def triples(client, queue="candidates", **filters):
    return [triple_of(each) for each in listed(client, queue, **filters)["rows"]]


def judge(client, triple, action, queue="candidates", annotator="ann", **fields):
    ids = dict(zip(("head", "relation", "tail"), triple, strict=True))
    return client.post(
        f"/api/queues/{queue}/verdicts", json={**ids, "annotator": annotator, "action": action, **fields}
    )


def test_filters_sorts_and_facets_agree_with_plain_python(tmp_path):
    pick = random.Random(0)
    proposed = [(head, pick.choice(["r", "new"]), tail) for head, _, tail in facts(300, seed=1)]
    rows = [row(*each, score=pick.random(), kind=pick.choice("xyz")) for each in proposed]
    bench = Bench(tmp_path, facts(2000))
    write_queue(tmp_path, "candidates", rows)
    bench.label(wrong := proposed[::3], "wrong")
    client = client_of(tmp_path)
    tests = {
        "search": ("E1 3", lambda each: all(any(word in part for part in triple_of(each)) for word in ("e1", "3"))),
        "relation": ("new", lambda each: each["relation"] == "new"),
        "entity": (proposed[0][0], lambda each: proposed[0][0] in triple_of(each)),
        "reason": ("y", lambda each: each["kind"] == "y"),
        "status": ("rejected", lambda each: triple_of(each) in wrong),
    }
    sorts = {"best": rows.index, "highest": lambda each: -each["score"], "lowest": lambda each: each["score"]}
    sorts |= {part: lambda each, part=part: each[part] for part in ("head", "relation", "tail")}
    for _ in range(40):
        names, sort = pick.sample(list(tests), pick.randrange(3)), pick.choice(list(sorts))
        found = listed(client, **{"status": "all"} | {name: tests[name][0] for name in names}, sort=sort, limit=1000)
        expected = sorted((each for each in rows if all(tests[name][1](each) for name in names)), key=sorts[sort])
        assert list(map(triple_of, found["rows"])) == list(map(triple_of, expected))
        others = [each for each in rows if all(tests[name][1](each) for name in names if name != "reason")]
        kinds = [each["kind"] for each in others]
        assert {each["value"]: each["rows"] for each in found["facets"]["reason"]} == {k: kinds.count(k) for k in kinds}


def test_a_search_ignores_accents_and_a_card_draws_its_reason_as_text(client):
    assert triples(client, search="ZOE citizen") == [ZOE]
    assert triples(client, reason="born in + in") == [ADA, ZOE, ODD]
    assert triples(client, reason="born THERE") == [ZOE]
    assert triples(client, search="%") == []
    card = client.get("/api/queues/candidates/card", params=QUEUES["candidates"][2] | {"support": ""}).json()
    assert card["reasons"] == [MARKUP] and "<img" not in card["drawing"] and "Paris" in card["drawing"]
    assert [entity["name"] for entity in card["context"]["entities"]] == [MARKUP, "France"]


def test_a_verdict_is_stored_with_its_queue_and_no_sample_counts_it(bench, client):
    wanted = bench.audit().labels_wanted
    assert judge(client, ("paris_tx", "in", "fr"), "correct", "suspects", right_value="Paris").status_code == 409
    reply = judge(
        client, ("paris_tx", "in", "fr"), "correct", "suspects", right_value="Paris [paris]", note="hm"
    ).json()
    assert (reply["card"]["tail_name"], reply["card"]["repair"]) == ("17", "1.7")
    assert judge(client, ("ada", "height", "17"), "correct", "suspects", right_value="1.7").json()["card"] is None
    assert judge(client, ("odd", "citizen_of", "il"), "accept", "breaches").json()["listing"]["total"] == 0
    judge(client, ("paris", SAME_AS, "paris_tx"), "accept", "duplicates", right_value="paris_tx").raise_for_status()
    judge(client, ("ada", "born_in", "fr"), "reject", "implied").raise_for_status()

    store = LabelStore(bench.paths.labels)
    assert [label.queue for label in store.history] == ["suspects", "suspects", "breaches", "duplicates", "implied"]
    assert set(replacements(store)) == {("paris_tx", "in", "paris"), ("ada", "height", "1.7")}
    assert merges(store, {"paris", "paris_tx"}) == {"paris": "paris_tx"}
    assert len(triples(client, "suspects", status="corrected")) == 2
    assert bench.audit().labels_wanted == wanted
    assert client.get("/api/labels", params={"queue": "suspects"}).json()["labels"][1]["note"] == "hm"


def test_a_sample_asks_again_about_a_reviewed_triple_and_shows_no_score(bench, client):
    write_queue(bench.root, "suspects", [row(*each, suspicion=0.4321, reason="Odd") for each in TRIPLES])
    for each in TRIPLES:
        judge(client, each, "reject", "suspects", note="a giveaway").raise_for_status()
    reply = client.post("/api/label/next", json={"annotator": "ann"})
    assert not any(shown in reply.text for shown in ("0.432", "Odd", "giveaway", "wrong"))
    answer = {"annotator": "ann", "task": reply.json()["current"], "answer": "correct", "seconds": 1}
    assert client.post("/api/label/answer", json=answer).json()["yours"] == 1


def test_a_skip_is_one_persons_and_undo_reaches_no_other_answer(bench, client):
    assert triple_of(judge(client, ADA, "skip", note="ask Bo").json()["card"]) == ZOE
    assert triples(client, annotator="ann", status="skipped") == [ADA]
    assert ADA in triples(client, annotator="bo")
    card = judge(client, ADA, "undo").json()["card"]
    assert (card["status"], card["remarks"][0]["note"]) == ("open", "ask Bo")

    bench.label([ZOE], "correct", annotator="ann")
    judge(client, ODD, "accept", annotator="bo")
    assert [judge(client, each, "undo").status_code for each in (ZOE, ODD)] == [409, 409]
    assert triples(client, status="accepted") == [ZOE, ODD]


@pytest.mark.parametrize(
    ("triple", "fields", "status", "words"),
    [
        (("ada", "in", "fr"), {"action": "accept"}, 404, "not in this queue"),
        (ADA, {"action": "correct"}, 400, "give its right value"),
        (ADA, {"action": "accept", "right_value": "il"}, 400, "goes only with"),
        (ADA, {"action": "correct", "right_value": "France"}, 400, "the one that the statement has"),
        (ADA, {"action": "accept", "annotator": "\u200b "}, 422, "blank"),
        (ADA, {"action": "maybe"}, 422, "action"),
    ],
)
def test_an_unclear_verdict_is_refused_in_a_sentence(bench, client, triple, fields, status, words):
    reply = judge(client, triple, **fields)
    assert reply.status_code == status and words in reply.json()["detail"]
    assert not LabelStore(bench.paths.labels).history


def test_dismissing_a_constraint_closes_its_breaches_until_it_is_taken_back(bench, client):
    client.post("/api/constraints/range-1", json={"decision": "dismissed"}).raise_for_status()
    assert "range-1" in (bench.root / "params.yaml").read_text()
    assert client.get("/api/constraints", params={"id": "range-1"}).json()[0]["decision"] == "dismissed"
    assert [each["kind"] for each in listed(client, "breaches")["rows"]] == ["domain"]
    client.post("/api/constraints/range-1", json={"decision": None}).raise_for_status()
    assert listed(client, "breaches")["total"] == 2
    assert client.post("/api/constraints/other", json={"decision": "accepted"}).status_code == 409


def test_the_order_follows_the_verdicts(tmp_path):
    Bench(tmp_path, facts(500))
    rows = [row(f"e{i}", "new!" if i < 20 else "new", f"e{i + 50}", score=0.9 - i / 200) for i in range(40)]
    write_queue(tmp_path, "candidates", rows)
    candidate_queue(found := pa.Table.from_pylist(rows)).save(tmp_path / paths.CANDIDATE_QUEUE)
    client = client_of(tmp_path)
    assert triples(client)[0][1] == "new!"
    for each in rows[:4]:
        judge(client, triple_of(each), "reject")
    client.get("/api/queues/candidates/download")  # It waits for the newest order, however slow the machine is.
    after_a_run = ordered_candidates(found, candidate_queue(found), LabelStore(tmp_path / "labels").answers)
    assert triples(client) == list(map(triple_of, after_a_run.to_pylist()))
    assert triples(client)[0][1] == "new"


def test_a_row_that_explores_gets_every_second_turn(bench, client, monkeypatch):
    def review_order(queue, answers):
        """The likeliest error is always first, and a row that explores always second."""
        likely, exploring = ([row for row in rows if queue.triples[row] not in answers] for rows in ([0, 1], [2, 3]))
        return np.array([*likely[:1], *exploring[:1], *likely[1:]]), np.zeros(4), np.array(exploring[:1], int)

    monkeypatch.setattr(ordering, "review_order", review_order)
    monkeypatch.setattr(routes, "PATIENCE_OF_A_VERDICT", None)
    write_queue(bench.root, "suspects", [row(*each) for each in TRIPLES[:4]])
    write_parquet(bench.root / paths.SUSPECT_QUEUE, as_table(TRIPLES[:4], prior=np.zeros(4)))
    seen = [TRIPLES[0]]
    for _ in range(3):
        seen.append(triple_of(judge(client, seen[-1], "accept", "suspects").json()["card"]))
    assert seen == [TRIPLES[0], TRIPLES[2], TRIPLES[1], TRIPLES[3]]


def test_it_follows_runs_and_keeps_verdicts_that_a_run_has_dropped(bench, client):
    judge(client, ADA, "reject")
    with run_lock(bench.root):
        bench.paths.candidates.unlink()
        assert triples(client) == [ZOE, ODD, BOND]
        assert client.get("/api/status").json()["is_running"]
        assert client.post("/api/run", json={}).status_code == 409
        write_queue(bench.root, "candidates", QUEUES["candidates"][2:])
        assert triples(client) == [ODD, BOND]
    assert triples(client, status="rejected") == [ADA]
    assert judge(client, ADA, "undo").json()["card"]["status"] == "open"


def test_a_missing_table_or_column_is_an_empty_state(tmp_path):
    Bench(tmp_path, facts(20))
    write_queue(tmp_path, "suspects", [{"head": "lost", "relation": "r", "tail": "e1"}])
    client = client_of(tmp_path)
    for name in ("candidates", "implied", "breaches", "duplicates"):
        for sort in ("best", "lowest", "head"):
            found = listed(client, name, search="a", reason="b", entity="c", relation="d", sort=sort)
            assert (found["rows"], found["is_written"]) == ([], name == "candidates")
        assert client.get(f"/api/queues/{name}/download").text.count("\n") == 1
    (only,) = listed(client, "suspects", sort="highest")["rows"]
    assert (only["score"], only["reason"]) == (None, None)
    assert judge(client, triple_of(only), "accept", "suspects").status_code == 200


def test_a_download_is_the_view_as_text_and_imports_as_a_review(bench, client):
    view = {"sort": "lowest", "search": "חיפה"}
    text = client.get("/api/queues/candidates/download", params=view).content.decode("utf-8-sig")
    (only,) = csv.DictReader(io.StringIO(text))
    assert (only["head"], only["reason"], only["score"], only["status"]) == ("007", "'@guess", "0.1000", "open")
    assert only["statement"].startswith("'=1+1")
    book = client.get("/api/queues/candidates/download", params={**view, "format": "xlsx"}).content
    cells = [cell for line in load_workbook(io.BytesIO(book)).active for cell in line if cell.value]
    assert {cell.data_type for cell in cells} == {"s"} and "007" in {cell.value for cell in cells}

    import_sheets([write_rows(bench.root / "filled.csv", [only | {"correct": "no"}])], bench.paths)
    assert [(label.triple, label.queue) for label in LabelStore(bench.paths.labels).history] == [(BOND, "candidates")]


def test_the_next_card_is_not_one_that_a_colleague_judges_at_that_moment(bench, client, monkeypatch):
    select = review.Review.select

    def select_and_be_overtaken(queue, *arguments):
        selection = select(queue, *arguments)
        bench.label([ZOE], "wrong", annotator="bo")
        queue.catch_up(LabelStore(bench.paths.labels))
        return selection

    monkeypatch.setattr(review.Review, "select", select_and_be_overtaken)
    assert triple_of(judge(client, ADA, "accept").json()["card"]) == ODD


def test_eight_people_at_once_get_different_rows_and_lose_no_verdict(tmp_path):
    bench = Bench(tmp_path, facts(200))
    write_queue(tmp_path, "candidates", [row(*each, score=0.5) for each in facts(100, relation="new")])
    client = client_of(tmp_path)
    firsts = [{**each, "annotator": f"person {i}"} for i, each in enumerate(listed(client, limit=8)["rows"])]
    for each in firsts:
        client.get("/api/queues/candidates/card", params=each).raise_for_status()

    def work(card):
        name, judged = card["annotator"], {}
        for _ in range(8):
            judged[triple_of(card)] = {name: "correct"}
            card = judge(client, triple_of(card), "accept", annotator=name).raise_for_status().json()["card"]
        return judged

    with ThreadPoolExecutor(8) as pool:
        expected = {triple: votes for judged in pool.map(work, firsts) for triple, votes in judged.items()}
    assert LabelStore(bench.paths.labels).votes == expected
    assert len(expected) == listed(client, status="accepted")["total"] == 64
