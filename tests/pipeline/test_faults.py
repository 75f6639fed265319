"""After each fault: a clear message, no half release, and a next run that ends as an undisturbed one does."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest
from commands import environment, kgmill
from reports import report_of
from workspaces import artifacts, has_ended, make, process_of, ran, releases, start, wait_until

from kgmill.io.files import file_hash
from kgmill.release.store import damage
from kgmill.tasks.pipeline import NAMES

pytestmark = pytest.mark.slow

SECONDS_OF_IMPORTS = 1.5


def as_a_release_is_made(folder, statement):
    """The variables with which a run's stage `release` does this first. It is too short to be caught from outside."""
    (folder / "sitecustomize.py").write_text(
        "import os, signal, sys\n"
        "def watch(event, arguments):\n"
        "    if event == 'import' and arguments[0] == 'kgmill.release.publish':\n"
        f"        {statement}\n"
        "sys.addaudithook(watch)\n"
    )
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))}


def results(root):
    """A kill just after publishing leaves the baseline to be rebuilt, and the audit notes a check of no changes."""
    name = "data/audit/outcome.json"
    outcome = json.loads((root / name).read_text())
    if check := outcome.pop("changes"):
        assert (check["verdict"], check["summary"]) == ("pass", "Compared with the last pass: 0 changes.")
    return artifacts(root) | {name: outcome}


def assert_ends_undisturbed(root, undisturbed):
    kgmill("run", cwd=root)
    assert results(root) == results(undisturbed)
    assert releases(root) == (["0001"], "0001")
    assert damage(root / "releases/latest") == []


def kill_during(stage, root):
    """Kill DVC and a stage together, once the stage is past its imports or has ended."""
    with start("dvc", "repro", stage, cwd=root) as run:
        working = wait_until(lambda: process_of(stage, run), pause=0.01)
        # Paused, DVC cannot record a short stage as done before the kill.
        run.send_signal(signal.SIGSTOP)
        with suppress(psutil.Error):
            wait_until(lambda: has_ended(working) or sum(working.cpu_times()[:2]) > SECONDS_OF_IMPORTS)
        others = psutil.Process(run.pid).children(recursive=True)
        os.killpg(run.pid, signal.SIGKILL)
    wait_until(lambda: all(map(has_ended, others)), 60)


def test_a_kill_in_every_stage(tmp_path, undisturbed):
    """The flow runs stages through DVC, so plain DVC shows the same here without a server's start for each kill."""
    root = make(tmp_path / "killed")
    for stage in NAMES:
        kill_during(stage, root)
        if stage == "discover":  # This stage surely lasts until the kill.
            report_of(root).says(None, "neutral", "has not finished")
        assert all(damage(release) == [] for release in root.glob("releases/0*"))
    assert_ends_undisturbed(root, undisturbed)


def test_a_second_run_is_refused_and_a_killed_stage_is_named(workspace, undisturbed, tmp_path):
    pausing = as_a_release_is_made(tmp_path, "os.kill(os.getpid(), signal.SIGSTOP)")
    with start("kgmill", "run", cwd=workspace, env=environment(**pausing)) as first:
        release = wait_until(lambda: process_of("release", first))
        assert "Another run is in progress" in kgmill("run", cwd=workspace, expect=1).stderr
        assert "in progress" in kgmill("status", cwd=workspace).stdout
        release.kill()
        output = first.stdout.read()
    assert first.returncode == 1
    assert "The stage release crashed or was killed" in output
    assert_ends_undisturbed(workspace, undisturbed)


def test_dvcs_damaged_files_are_made_again_with_no_retraining(workspace, undisturbed):
    output = workspace / "data/split/train.parquet"
    digest = file_hash(output, "md5")
    cached = workspace / ".dvc/cache/files/md5" / digest[:2] / digest[2:]
    cached.chmod(0o644)
    cached.write_bytes(b"corrupt")
    cached.chmod(0o444)
    output.unlink()
    # A kill can cut these two short.
    (workspace / ".dvc/tmp/rwlock").write_text("")
    lock = (workspace / "dvc.lock").read_text()
    (workspace / "dvc.lock").write_text(lock[: lock.rindex("md5:") + 2])
    done = kgmill("run", cwd=workspace)
    assert done.stderr.count("is corrupt") == 3
    assert ran(done) == {"snapshot", "split"}
    assert artifacts(workspace) == artifacts(undisturbed)


def test_a_full_disk(workspace, undisturbed, tmp_path):
    """A small file system, which only this test's processes see, fills as a release is being made."""
    private = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    if not shutil.which("unshare") or subprocess.run([*private, "true"], capture_output=True).returncode:
        pytest.skip("needs a private mount namespace")
    (disk := tmp_path / "disk").mkdir()
    for published in ("releases", "audits/releases"):
        shutil.rmtree(workspace / published)
    script = """
        mount -t tmpfs -o size=64m tmpfs "$1" && cp -a "$2/." "$1" && cd "$1" || exit
        "$3" -m kgmill run 2>&1
        "$3" -m kgmill run 2>&1; echo "exit $?"
        rm filler; cp -a . "$4"
    """
    after = tmp_path / "after"
    command = [*private, "sh", "-c", script, "sh", disk, workspace, sys.executable, after]
    filling = as_a_release_is_made(tmp_path, "os.system('cat /dev/zero > filler 2> /dev/null')")
    done = subprocess.run(command, env=environment(**filling), capture_output=True, text=True)
    during, _, before = done.stdout.rpartition("error: the disk is full")
    assert "the disk is full" in during, done.stdout + done.stderr
    assert "exit 1" in before
    assert "Traceback" not in done.stdout, done.stdout
    assert releases(after) == ([], None)
    assert_ends_undisturbed(after, undisturbed)
