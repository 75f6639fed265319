"""Time the built-in example through the real commands, and then the commands that follow a run.

python benchmarks/pipeline.py [WORKSPACE]    with a workspace that has run, only the commands
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from common import ENVIRONMENT, print_table, timed

from kgmill.graph.tables import read_table
from kgmill.tasks import paths

COMMANDS = [
    "kgmill --help",
    "kgmill status",
    "dvc repro",
    "kgmill run",
]
SECONDS_TO_SETTLE = 10
"""A new schedule is left alone this long, so that its own start is not timed."""


def seconds(command: str, root: Path) -> str:
    """Run a command in the workspace, and return the seconds that it took as text."""
    _, took = timed(lambda: subprocess.run(command.split(), cwd=root, env=ENVIRONMENT, capture_output=True, check=True))
    return f"{took:.2f}"


def first_run(root: Path) -> Iterator[list[str]]:
    """Make and run the example, and yield each stage's seconds."""
    seconds("kgmill init .", root)
    name, started = "starting Prefect", time.perf_counter()
    since = started
    with subprocess.Popen(["kgmill", "run"], cwd=root, env=ENVIRONMENT, stderr=subprocess.PIPE, text=True) as run:
        for line in run.stderr:
            if line.startswith("["):
                yield [name, f"{time.perf_counter() - since:.1f}"]
                name, since = line.strip("[]\n"), time.perf_counter()
    yield [f"{name}, and stopping Prefect", f"{time.perf_counter() - since:.1f}"]
    yield ["the first `kgmill run`", f"{time.perf_counter() - started:.1f}"]


def later_commands(root: Path) -> Iterator[list[str]]:
    """Yield the seconds of each command in a workspace where nothing is stale."""
    for command in COMMANDS:
        yield [f"`{command}`", seconds(command, root)]
    schedule = ["kgmill", "schedule", "--cron", "0 0 1 1 *", "--port", "0"]
    with subprocess.Popen(schedule, cwd=root, env=ENVIRONMENT, stderr=subprocess.PIPE, text=True) as server:
        server.stderr.readline()
        time.sleep(SECONDS_TO_SETTLE)
        yield ["`kgmill run`, with a server running", seconds("kgmill run", root)]
        server.terminate()


def after_a_label(root: Path) -> list[str]:
    """Import a verdict on one of the example's triples, and return the seconds of the run that follows."""
    columns = ["head", "relation", "tail"]
    [triple] = read_table(root / paths.TRIPLES, columns).slice(0, 1).to_pylist()
    (root / "verdict.csv").write_text(",".join([*columns, "correct"]) + "\n" + ",".join([*triple.values(), "yes"]))
    seconds("kgmill labels import verdict.csv --annotator benchmark", root)
    return ["`kgmill run`, after importing a label", seconds("kgmill run", root)]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        workspace = Path(sys.argv[1] if sys.argv[1:] else scratch)
        if not sys.argv[1:]:
            print_table(["Step", "Seconds"], first_run(workspace))
        print_table(["Command, with nothing stale", "Seconds"], later_commands(workspace))
        if not sys.argv[1:]:  # A workspace of the user's gets no made-up label.
            print_table(["Command", "Seconds"], [after_a_label(workspace)])
