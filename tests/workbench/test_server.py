"""The application's token, address and description, and Home."""

import re
import socket
import stat
import subprocess
import sys
import time

import httpx
import pytest
from auditing import Bench, facts
from graphs import write_graph
from workbenches import client_of, serving, small_workspace

from kgmill.audit.change_gate import gate_changes, move_baseline
from kgmill.errors import KgmillError
from kgmill.graph.links import web_links
from kgmill.runtime.environment import cache_folder
from kgmill.serving.server import LocalServer
from kgmill.tasks import paths
from kgmill.tasks.stage import FAILURE_FORMAT
from kgmill.workbench.app import MENU, workbench


def test_every_route_needs_the_token_and_no_page_loads_anything_from_elsewhere(tmp_path):
    small_workspace(tmp_path)
    client = client_of(tmp_path)
    described = client.get("/api/openapi.json").json()
    assert described["security"] and "/api/queues/{name}/verdicts" in described["paths"]
    routes = [(method, path) for path, methods in described["paths"].items() for method in methods]
    routes += [("get", path) for path in ("/static/shell.js", "/api/openapi.json", "/report", *(m.path for m in MENU))]
    for method, path in routes:
        assert client.request(method, path, headers={"Authorization": "Bearer other"}).status_code == 403

    for path in ("/", "/label", "/queues", "/queues/duplicates", "/api"):
        reply = client.get(path).raise_for_status()
        policy = reply.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy and "set-cookie" not in reply.headers
        for link in re.findall(r'<(?:script|link rel="stylesheet") (?:src|href)="(.*?)"', reply.text):
            assert link.startswith("/static/") and client.get(link).status_code == 200
    assert client.get("/static/shell.html").status_code == client.get("/nowhere").status_code == 404
    assert client.post("/api/run", content=b" " * 1_000_001).status_code == 413


def test_the_address_survives_a_restart_and_stays_out_of_the_workspace(tmp_path):
    Bench(tmp_path, facts(10))
    before = set(tmp_path.rglob("*"))
    with serving(tmp_path) as first:
        assert httpx.get(first.address_of("/api/status"), trust_env=False, timeout=60).status_code == 200
        with serving(tmp_path) as second:
            assert second.token != first.token
        with pytest.raises(KgmillError, match="Address already in use"):
            LocalServer(workbench(tmp_path), first.server_port)
    with serving(tmp_path) as again:
        assert again.address == first.address
    assert set(tmp_path.rglob("*")) == before
    assert {stat.S_IMODE(file.stat().st_mode) for file in (cache_folder() / "addresses").iterdir()} == {0o600}

    with LocalServer(workbench(tmp_path), folder=tmp_path, new_token=True) as renewed:
        assert renewed.token != first.token
    with socket.create_server(("127.0.0.1", renewed.server_port)), serving(tmp_path) as moved:
        assert moved.token != renewed.token


def test_it_starts_without_the_heavy_libraries():
    program = (
        "import sys, kgmill.workbench.app; print({'torch', 'lightgbm', 'numba', 'prefect', 'dvc'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


def test_home_follows_the_page_the_audit_and_a_failed_run(tmp_path):
    (tmp_path / "params.yaml").write_text("")
    client = client_of(tmp_path)

    def status():
        return client.get("/api/status").raise_for_status().json()

    assert status()["headline"]["title"] == "The sources have not been read yet"
    assert "not been read" in client.get("/api/queues/suspects").json()["detail"]

    bench = Bench(tmp_path, facts(500))
    wanted = bench.audit().labels_wanted
    work = status()["waiting"][0]
    assert (work["count"], work["seconds"], work["holds_release"]) == (wanted, wanted * 70, True)
    bench.label(bench.triples)
    client.post("/api/label/next", json={"annotator": "ann"})
    assert (status()["headline"]["verdict"], status()["headline"]["actions"]) == ("pass", ["run"])
    bench.audit()
    assert status()["labels_since_audit"] == 0

    FAILURE_FORMAT.write(tmp_path / paths.FAILURE, {"stage": "release", "kind": "BlockedError", "message": "Drift."})
    assert "accept-drift" in status()["headline"]["actions"]
    FAILURE_FORMAT.write(tmp_path / paths.FAILURE, {"stage": "embed", "kind": "KgmillError", "message": "No."})
    assert status()["headline"]["tone"] == "bad"


def test_a_held_change_is_labelled_on_the_page_and_home_follows(tmp_path):
    capitals = [(f"country{n}", "capital", f"city{n}") for n in range(40)]
    bench = Bench(tmp_path, capitals + facts(300))
    move_baseline(bench.paths, tmp_path)
    bench.set_graph([(f"country{n}", "capital", f"city{(n + 1) % 40}") for n in range(40)] + facts(300))
    gate_changes(bench.paths, bench.parsed, tmp_path / paths.CHANGES).save(tmp_path / paths.CHANGES)
    client = client_of(tmp_path)
    status = client.get("/api/status").json()
    assert status["headline"]["actions"][0] == "label" and status["waiting"][0]["holds_release"]

    view = client.post("/api/label/next", json={"annotator": "ann"}).json()
    while "current" in view:
        task = next(task for task in view["tasks"] if task["key"] == view["current"])
        is_true = (task["head"]["id"], "capital", task["tail"]["id"]) in capitals
        answer = {"annotator": "ann", "task": task["key"], "answer": "correct" if is_true else "wrong", "seconds": 1}
        view = client.post("/api/label/answer", json=answer).json()
    assert (view["purpose"], view["verdict"]) == ("changes", "fail")
    assert client.get("/api/status").json()["headline"]["title"] == "A change in the sources is blocked"


def test_a_button_runs_the_real_command_and_a_reason_stays_text(tmp_path):
    bench = Bench(tmp_path, facts(200, accuracy=0))
    assert bench.finish().verdict == "fail"
    bench.set_graph(facts(200))
    client = client_of(tmp_path)
    assert client.get("/api/status").json()["headline"]["actions"][0] == "restart"
    reason = "--help; $(echo) `x`"
    client.post("/api/audit/restart", json={"reason": reason}).raise_for_status()
    while (job := client.get("/api/status").json()["job"])["is_running"]:
        time.sleep(0.3)
    assert job["exit_code"] == 0 and "starts afresh" in job["log"][-1]
    assert bench.audit().attempts[-1].reason == reason


@pytest.mark.parametrize(
    ("triple", "is_linked"),
    [(("Q1", "P2", "Q7"), False), (("Q1", "P31", "Q900"), False), (("Q1", "P31", "Q7251234"), True)],
)
def test_only_wikidatas_own_ids_link_to_it(tmp_path, triple, is_linked):
    link = web_links(write_graph(tmp_path, [triple]))
    assert link("Q1") == ("https://www.wikidata.org/entity/Q1" if is_linked else "")
    assert (link("https://example.org/a"), link("javascript:alert(1)")) == ("https://example.org/a", "")
