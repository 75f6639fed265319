"""`kgmill run` behind a proxy, with a secret in its settings, beside a user's file, and interrupted."""

import os
import signal

import psutil
import pytest
from commands import kgmill
from reports import report_of
from workspaces import change, dvc, has_ended, process_of, start, wait_until

from kgmill.flows.proxies import proxies_off, users_environment, users_proxy_for
from kgmill.flows.stage_process import CAN_FORK
from kgmill.workspace.state import run_lock


def test_a_proxy_sees_only_downloads_and_no_record_holds_a_secret(new_workspace, tmp_path, site):
    """The site is its own proxy: a request that comes by way of a proxy names the whole URL."""
    root = new_workspace()
    source = f"{site.address}/g.tsv?token=hunter2"
    site.answers.append((200, b"a\tr\tb\n"))
    change(root, {"extract.sources": [source], "audit.reference": source, "notify.webhook": site.address + "/${HOOK}"})
    kgmill("run", "extract", cwd=root, env={**site.as_proxy, "HOOK": "hunter3"})
    assert set(site.requests) == {f"GET {source}", f"POST {site.address}/hunter3"}

    dvc("remote", "add", "--default", "store", tmp_path / "remote", cwd=root)
    dvc("push", "--run-cache", cwd=root)
    assert list(tmp_path.glob("remote/runs/*"))
    holders = [file for file in tmp_path.rglob("*") if file.is_file() and b"hunter" in file.read_bytes()]
    assert holders == [root / "params.yaml"]


def test_the_users_proxy_settings_reach_the_stages_and_come_back(monkeypatch):
    monkeypatch.setenv("https_proxy", "proxy.invalid:3128")
    monkeypatch.setenv("no_proxy", "inside.invalid")
    before = dict(os.environ)
    with proxies_off(), proxies_off():
        assert users_environment() == before
        assert users_proxy_for("https://outside.invalid/hook") == "http://proxy.invalid:3128"
        assert users_proxy_for("https://me@chat.inside.invalid:8443/hook") is None
    assert dict(os.environ) == before


def test_a_file_that_appears_during_a_run_stops_it(new_workspace, site):
    root = new_workspace(f"{site.address}/g.tsv")
    site.answers.append((200, b"a\tr\tb\n"))
    site.answering.clear()
    with start("kgmill", "run", "extract", cwd=root) as run:
        wait_until(lambda: site.requests)
        (notes := root / "data/extracted/notes.txt").parent.mkdir()
        notes.write_text("mine")
        site.answering.set()
        output = run.communicate(timeout=300)[0]
    assert run.returncode == 1
    assert str(notes) in output
    assert notes.read_text() == "mine"


@pytest.mark.parametrize("moment", ["as DVC starts", "in kgmill's stage", "in the user's stage"])
def test_ctrl_c_stops_the_stage_and_prints_no_traceback(new_workspace, site, moment):
    root = new_workspace(f"{site.address}/g.tsv") if moment == "in kgmill's stage" else new_workspace()
    site.answering.clear()
    (root / "mine").mkdir()
    (root / "mine/dvc.yaml").write_text("stages: {wait: {cmd: touch started && sleep 600}}")
    with start("kgmill", "run", "mine/dvc.yaml:wait", cwd=root) as run:
        has_come = {
            "as DVC starts": lambda: process_of("kgmill.flows.dvc_process", run),
            "in kgmill's stage": lambda: site.requests,
            "in the user's stage": (root / "mine/started").exists,
        }
        wait_until(has_come[moment])
        children = psutil.Process(run.pid).children(recursive=True)
        os.killpg(run.pid, signal.SIGINT)
        output = run.communicate(timeout=60)[0]
    assert (run.returncode, output.splitlines()[-1]) == (130, "error: interrupted")
    assert "Traceback" not in output
    wait_until(lambda: all(map(has_ended, children)), 30)
    report_of(root).says(130, "bad", "was interrupted")


@pytest.mark.skipif(not CAN_FORK, reason="each stage has a new Python here")
@pytest.mark.parametrize("victim", ["the flow", "the stage's parent"])
def test_no_stage_outlives_a_kill_of_what_started_it(new_workspace, site, victim):
    root = new_workspace(f"{site.address}/g.tsv")
    site.answering.clear()
    with start("kgmill", "run", cwd=root) as run:
        wait_until(lambda: site.requests)
        children = psutil.Process(run.pid).children(recursive=True)
        (run if victim == "the flow" else process_of("fingerprint", run).parent()).kill()
        output = run.communicate(timeout=60)[0]
    assert victim == "the flow" or "The stage fingerprint crashed or was killed" in output
    wait_until(lambda: all(map(has_ended, children)), 30)
    with run_lock(root):
        pass
