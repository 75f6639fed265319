"""The language model in the stages: it orders and filters, certifies nothing, and survives a kill."""

import contextlib
import json
import os
import threading
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from auditing import Bench, contents, facts, triple_of
from graphs import write_graph
from llm_servers import completion, data_of, llama_server, mock_server, write_small_model
from workbenches import client_of
from workspaces import start, wait_until

import kgmill
from kgmill.audit.sampling.ordering import as_table
from kgmill.completion import files
from kgmill.completion.suspects.files import LITERALS, SCHEMA
from kgmill.errors import KgmillError
from kgmill.graph.tables import TRIPLE, read_table
from kgmill.io.files import write_parquet
from kgmill.labels.model_verdicts import add_model_verdicts
from kgmill.labels.store import LabelStore
from kgmill.llm.journal import Journal
from kgmill.llm.settings import KEY_VARIABLE, LlmSettings
from kgmill.tasks import paths
from kgmill.tasks.pipeline import stage, stages

KEY = "sk-test-0123456789"
KNOWN, FOUND = facts(3000), facts(300, relation="new")
LITERAL = ("e1", "weight", "1/2_kg")


def prepare(root, known, found, literals=()):
    """Write what the heavy stages would have: very likely candidates, and suspects that are all alike."""
    scores = np.linspace(0.9999, 0.999, len(found))
    write_parquet(root / paths.DISCOVERY / files.CANDIDATES, as_table(found, score=scores, reason=["why"] * len(found)))
    write_parquet(root / paths.DUPLICATES, pa.table({"first": [], "second": [], "score": []}))
    for file, triples in {paths.DOUBTS: known, paths.DOUBT / LITERALS: literals}.items():
        shared = {"suspicion": 0.01, "kind": "odd", "literal": triples is literals}
        rows = [dict(zip(TRIPLE, triple, strict=True), **shared) for triple in triples]
        write_parquet(root / file, pa.Table.from_pylist(rows, SCHEMA))


def run(root, *names, **llm):
    (root / paths.PARAMS).write_text(json.dumps({"llm": llm}))
    with contextlib.chdir(root):
        for name in names:
            stage(name).run()


def rows_of(file):
    return {triple_of(row): row for row in read_table(file).to_pylist()}


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    bench = Bench(tmp_path, KNOWN, estimate={"design": None})
    prepare(tmp_path, KNOWN, FOUND, [LITERAL])
    with mock_server() as bench.server:
        bench.llm = {"url": bench.server.url, "model": "big", "candidates": 30, "suspects": 10}
        yield bench


def rejecting(*triples):
    def respond(request):
        data = data_of(request)
        is_rejected = tuple(data[role]["name"] for role in ("subject", "relation", "object")) in triples
        return completion("No", {"No": 0.6, "Yes": 0.4}) if is_rejected else completion("Yes")

    return respond


def test_its_no_keeps_a_candidate_out_of_a_certified_set_and_its_yes_releases_nothing(bench):
    bench.server.respond = rejecting(*FOUND[:5])
    add_model_verdicts(bench.paths.labels, "from a sheet", [(FOUND[5], "wrong")])
    run(bench.root, "complete", **bench.llm)
    rows = rows_of(bench.paths.candidates)
    assert set(list(rows)[-6:]) == set(FOUND[:6]) and len(bench.server.requests) == 30
    shown = [[rows[FOUND[n]][name] for name in ("model", "model_verdict", "model_chance")] for n in (0, 5, 6, 30)]
    assert shown == [
        ["big", "wrong", pytest.approx(0.4)],
        ["from a sheet", "wrong", 0],
        ["big", "correct", 1],
        [None] * 3,
    ]
    assert not LabelStore(bench.paths.labels).history

    bench.label(KNOWN)
    assert bench.audit().rounds and not bench.additions()
    bench.finish()
    certified = {triple for triple, origin in bench.additions().items() if origin == "predicted"}
    assert len(certified) > 100 and not certified & set(FOUND[:6])

    run(bench.root, "complete", **bench.llm)
    assert len(bench.server.requests) == 30  # Labels lead to no request.
    assert not any(KEY.encode() in content for content in contents(bench.root).values())


def test_it_orders_the_suspects_and_leaves_no_trace_in_them_once_it_is_off(bench):
    run(bench.root, "suspects")
    before = (bench.root / paths.SUSPECTS).read_bytes()
    assert not (bench.root / paths.LLM_JOURNAL).exists()
    bench.server.respond = rejecting(KNOWN[7], LITERAL)
    run(bench.root, "suspects", **bench.llm)
    first = list(rows_of(bench.root / paths.SUSPECTS).values())[:2]
    assert {triple_of(row) for row in first} == {KNOWN[7], LITERAL}
    assert [(row["model_verdict"], row["verdict"]) for row in first] == [("wrong", None)] * 2
    run(bench.root, "suspects")
    assert (bench.root / paths.SUSPECTS).read_bytes() == before


def test_an_experiment_asks_nothing_and_its_result_never_stands_for_a_real_run(bench, monkeypatch):
    run(bench.root, **bench.llm)
    monkeypatch.chdir(bench.root)
    real = stage("complete").external()
    monkeypatch.setenv("DVC_EXP_NAME", "trial")
    stage("complete").run()
    assert not bench.server.requests and stage("complete").external() != real


def test_its_settings_rerun_no_model():
    stale = []
    for each in stages():
        changed = [output for earlier in stale for output in earlier.all_outputs]
        if LlmSettings in each.params or any(needed.is_relative_to(out) for needed in each.deps for out in changed):
            stale.append(each)
    assert {"complete", "suspects"} <= {each.name for each in stale}
    assert not any(output.is_relative_to(paths.MODELS) for each in stale for output in each.all_outputs)


def test_a_kill_loses_no_answer_and_frees_no_budget(bench):
    server, killed, llm = bench.server, threading.Event(), bench.llm | {"budget": 12, "parallel": 3}
    server.respond = lambda request: completion("Yes") if len(server.requests) == 1 else killed.wait(300) and None
    run(bench.root, **llm)
    with start("kgmill.tasks", "complete", cwd=bench.root) as process:
        try:
            wait_until(lambda: len(server.requests) == 4 or process.poll() is not None)
        finally:
            process.kill()
            killed.set()
        assert len(server.requests) == 4, process.stdout.read()
    server.respond = lambda request: completion("Yes")
    run(bench.root, "complete", **llm)
    assert len(server.requests) == 12 and server.requests.count(server.requests[0]) == 1
    assert sum(row["model"] == "big" for row in rows_of(bench.paths.candidates).values()) == 9


@pytest.mark.slow
def test_a_real_server_with_a_small_model(tmp_path, monkeypatch):
    if not (program := os.environ.get("KGMILL_TEST_LLAMA")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("KGMILL_TEST_LLAMA is not set: see .ci/run")
    known = [("Paris", "in", "France"), ("Tokyo", "in", "Japan")]
    found = [("Paris", "in", "Japan"), ("Tokyo", "in", "France")]
    root, relations = tmp_path / "workspace", [{"id": "in", "template": "[X] is in [Y] ."}]
    write_graph(root / paths.GRAPH, known, relations=relations)
    prepare(root, known, found)
    model = write_small_model(tmp_path / "small.gguf")
    with llama_server(Path(program), model, KEY) as url:
        llm = {"url": url, "model": "small", "parallel": 1}
        monkeypatch.setenv(KEY_VARIABLE, "another-key")
        with pytest.raises(KgmillError, match="401 Unauthorized"):
            run(root, "complete", **llm)
        monkeypatch.setenv(KEY_VARIABLE, KEY)
        run(root, "complete", "suspects", **llm)
    model.unlink()
    tables = [rows_of(root / file) for file in (paths.CANDIDATES, paths.SUSPECTS)]
    chances = [row["model_chance"] for rows in tables for row in rows.values()]
    assert len(set(chances)) == 4 and all(0 < chance < 1 for chance in chances)  # They are from log-probabilities.
    journal = Journal(root / paths.LLM_JOURNAL)
    assert journal.spent == 5 and all(each.tokens > 100 for each in journal.exchanges)

    run(root, "complete", "suspects", **llm)  # The server is gone, and is not needed.
    assert [rows_of(root / file) for file in (paths.CANDIDATES, paths.SUSPECTS)] == tables


def test_the_workbench_shows_the_verdict(bench):
    bench.server.respond = rejecting(FOUND[0])
    run(bench.root, "complete", **bench.llm)
    card = client_of(bench.root).get("/api/queues/candidates/card", params=dict(zip(TRIPLE, FOUND[0], strict=True)))
    assert card.json()["reasons"] == ["why", "The model big holds it false"]


def test_completing_without_a_workspace_refuses_the_model(bench):
    with pytest.raises(KgmillError, match="needs a Workspace"):
        kgmill.complete(as_table(KNOWN), llm=bench.llm)
