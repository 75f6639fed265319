"""The tutorial's own commands, with kgmill installed outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from auditing import read_sheet, write_rows
from graphs import triples_of
from workspaces import git, most_of, world

from kgmill.io.hashing import files_in

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.slow


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *map(str, arguments)], check=True)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A git repository that holds what a package is built from."""
    folder = tmp_path_factory.mktemp("source")
    ignored = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build")
    for name in ("src", "flows", "tasks"):
        shutil.copytree(ROOT / name, folder / name, ignore=ignored)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    for arguments in (["init"], ["add", "--all"], ["commit", "--message", "All"]):
        git(folder, *arguments)
    return folder


@pytest.fixture(scope="module")
def installed(source, tmp_path_factory):
    """A new environment that has kgmill from `source`, and borrows this one's libraries.

    pip builds a wheel from the repository and installs that, so this covers both ways to install.
    """
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, symlinks=True)
    pip("--python", folder / "bin/python", "install", "--no-deps", f"git+{source.as_uri()}")
    [packages] = folder.glob("lib/*/site-packages")
    libraries = [entry for entry in sys.path if entry.endswith("-packages")]
    (packages / "libraries.pth").write_text("\n".join(libraries))
    return folder


def test_every_module_and_resource_is_installed(source, installed):
    [package] = installed.glob("lib/*/site-packages/kgmill")
    expected = {file.relative_to(source / "src/kgmill") for file in files_in(source / "src/kgmill")}
    expected |= {file.relative_to(source) for name in ("flows", "tasks") for file in files_in(source / name)}
    assert [file for file in sorted(expected) if not (package / file).exists()] == []


def test_the_tutorial(tmp_path, installed):
    scripts = installed / "bin"
    (here := tmp_path / "home").mkdir()
    write_rows(
        here / "my-graph.csv", [dict(zip(["head", "relation", "tail"], t, strict=True)) for t in most_of(world())]
    )
    env = {**os.environ, "PATH": f"{scripts}{os.pathsep}{os.defpath}", "PYTHONPATH": ""}
    env.pop("OMP_NUM_THREADS", None)  # As for a user, the stages' libraries start their threads.
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S)
    for command in "".join(blocks).splitlines():
        if command.startswith("cd "):
            here /= command.removeprefix("cd ")
            continue
        if "labels import" in command:
            rows = read_sheet(here / "sheet.csv")
            true = set(world())
            answers = ["yes" if (row["head"], row["relation"], row["tail"]) in true else "no" for row in rows]
            write_rows(here / "sheet.csv", [row | {"correct": a} for row, a in zip(rows, answers, strict=True)])
        done = subprocess.run(command, shell=True, cwd=here, env=env, capture_output=True, text=True)
        assert done.returncode == int(command.partition("# exits ")[2] or 0), f"{command}\n{done.stdout}\n{done.stderr}"
    assert set(triples_of(here / "releases/latest/triples.parquet")) >= set(most_of(world()))
    assert (here / "release.tsv").read_text().startswith("head\t")
