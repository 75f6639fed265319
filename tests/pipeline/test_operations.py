"""Schedules, drift, a Dask cluster, and DVC's remotes and experiments, with the real parts."""

import json
import os
import signal
import socket
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
from commands import kgmill, python
from workspaces import (
    artifacts,
    change,
    dvc,
    false_triples,
    git,
    make,
    most_of,
    ran,
    releases,
    start,
    wait_until,
    world,
    write_tsv,
)

pytestmark = pytest.mark.slow


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def test_three_scheduled_runs(workspace, site, tmp_path):
    change(workspace, {"notify.webhook": site.address})
    port, before = free_port(), artifacts(workspace)
    api = f"http://127.0.0.1:{port}/api"

    def until(condition):
        wait_until(lambda: schedule.poll() is not None or any(map(condition, site.posts)), 600)
        assert schedule.poll() is None, (tmp_path / "log").read_text()

    with (
        (tmp_path / "log").open("w") as log,
        start("kgmill", "schedule", "--cron", "* * * * *", "--port", port, cwd=workspace, stdout=log) as schedule,
    ):
        try:
            until(lambda post: post["release"] == "0001")
            assert artifacts(workspace) == before
            assert "[embed]" not in (tmp_path / "log").read_text()

            grown = most_of(world()) + world(seed=1, clubs=2)
            write_tsv(workspace / "source.tsv", grown)
            until(lambda post: post["release"] == "0002")
            manifest = json.loads((workspace / "releases/0002/manifest.json").read_text())
            assert manifest["audit"]["hours"]["saved_by_reuse"] > 0

            write_tsv(workspace / "source.tsv", grown + false_triples(len(grown) * 3 // 10))
            until(lambda post: post["state"] == "Blocked")
            assert releases(workspace) == (["0001", "0002"], "0002")

            assert httpx.post(f"{api}/flow_runs/filter").status_code == 401
            with httpx.Client(auth=tuple((workspace / ".kgmill/prefect/password").read_text().split(":"))) as client:

                def listed(kind, key):
                    return {row[key] for row in client.post(f"{api}/{kind}/filter").json()}

                wait_until(lambda: {"Completed", "Blocked"} <= listed("flow_runs", "state_name"), 60)
                assert {"fingerprint", "embed", "audit"} <= listed("task_runs", "name")
                assert any("Verdict" in message for message in listed("logs", "message"))
                assert "<html" in client.get(api.removesuffix("api"), follow_redirects=True).text
        finally:
            os.killpg(schedule.pid, signal.SIGKILL)


def test_a_work_pools_worker_runs_the_shipped_deployment(workspace, site, tmp_path):
    change(workspace, {"notify.webhook": site.address})
    shipped = (Path(__file__).parents[2] / "prefect.yaml").read_text()
    (workspace / "prefect.yaml").write_text(shipped.replace("/srv/my-workspace", json.dumps(str(workspace))))
    record = workspace / ".kgmill/prefect/server.json"
    with start("kgmill", "schedule", "--cron", "0 0 29 2 *", "--port", free_port(), cwd=workspace) as schedule:
        try:
            wait_until(record.exists)
            server = json.loads(record.read_text())
            env = {
                "PREFECT_HOME": str(tmp_path / "prefect"),
                "PREFECT_API_URL": server["api"],
                "PREFECT_API_AUTH_STRING": server["credentials"],
            }
            for line in (
                "work-pool create --type process kgmill",
                "--no-prompt deploy --all",
                "deployment run kgmill/nightly",
                "worker start --pool kgmill --run-once",
            ):
                python("prefect", *line.split(), cwd=workspace, env=env)
        finally:
            os.killpg(schedule.pid, signal.SIGKILL)
    assert [(post["state"], post["release"]) for post in site.posts] == [("Completed", "0001")]


def test_drift_blocks_until_it_is_accepted_once(workspace):
    write_tsv(workspace / "source.tsv", most_of(world()) + world(seed=1))
    assert "--accept-drift" in kgmill("run", cwd=workspace, expect=3).stdout
    assert releases(workspace) == (["0001"], "0001")
    assert ran(kgmill("run", "--accept-drift", cwd=workspace)) <= {"link", "infer"}
    assert releases(workspace) == (["0001", "0002"], "0002")


def test_a_cluster_that_loses_a_worker_gives_the_same_artifacts(tmp_path, undisturbed):
    from distributed import Client

    address = f"tcp://127.0.0.1:{free_port()}"
    root = make(tmp_path / "cluster", f"cluster.scheduler={address}")
    with ExitStack() as stack, (tmp_path / "log").open("w") as log:

        def serve(*arguments):
            process = stack.enter_context(start("dask", *arguments, "--dashboard-address=127.0.0.1:0", stdout=log))
            stack.callback(process.kill)
            return process

        serve("scheduler", f"--host={address}")
        workers = {
            name: serve("worker", address, "--host=127.0.0.1", "--nthreads=1", "--no-nanny", f"--name={name}")
            for name in "ab"
        }
        client = stack.enter_context(Client(address, timeout=120))
        client.wait_for_workers(2, timeout=120)
        dvc("repro", "fuse", cwd=root)
        with start("dvc", "repro", cwd=root) as run:
            busy = wait_until(lambda: [worker for worker, tasks in client.processing().items() if tasks])
            workers[client.scheduler_info()["workers"][busy[0]]["name"]].kill()
            output = run.stdout.read()
        assert run.returncode == 0, output
        assert len(client.nthreads()) == 1
    assert artifacts(root) == artifacts(undisturbed)


def test_a_fresh_clone_pulls_from_a_remote_and_retrains_nothing(workspace, tmp_path):
    dvc("remote", "add", "--default", "store", tmp_path / "remote", cwd=workspace)
    git(workspace, "add", "--all")
    git(workspace, "commit", "--message", "Run")
    dvc("push", "--run-cache", cwd=workspace)
    git(tmp_path, "clone", workspace, "clone")
    dvc("pull", "--run-cache", cwd=tmp_path / "clone")
    assert ran(kgmill("run", cwd=tmp_path / "clone")) == set()
    assert artifacts(tmp_path / "clone") == artifacts(workspace)


def test_an_experiment_is_recorded_and_publishes_nothing(workspace):
    git(workspace, "config", "user.name", "kgmill tests")
    git(workspace, "config", "user.email", "tests@example.org")
    git(workspace, "add", "--all")
    git(workspace, "commit", "--message", "Run")
    dvc("exp", "run", "--name", "tried", "-S", "embed.dimension=16", "-S", "audit.threshold=0.8", cwd=workspace)
    assert "tried" in dvc("exp", "list", cwd=workspace).stdout
    assert (
        "link_prediction.embedding.mrr"
        in json.loads(dvc("metrics", "diff", "--json", cwd=workspace).stdout)["metrics/evaluate.json"]
    )
    assert "discovery" in dvc("plots", "show", "--json", cwd=workspace).stdout
    assert releases(workspace) == (["0001"], "0001")
    assert not git(workspace, "status", "--porcelain", "audits", "labels").stdout
