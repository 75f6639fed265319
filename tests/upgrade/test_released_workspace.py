"""What users stored with a released kgmill opens, whole, in this one. The workspace is made by the released code."""

import csv
import json
import shutil
import subprocess
from pathlib import Path

import pytest
from commands import kgmill
from graphs import triples_of
from modelling import write_encoder
from workspaces import most_of, releases, world, write_tsv

from kgmill.graph.tables import read_table

RELEASED = "39de010"
"""The commit that wrote version 1 of every format."""
ROOT = Path(__file__).parents[2]
TRUE = set(world())
SOURCE = set(most_of(world()))
QUERY = ("predict", "p0-0", "knows", "?", "--json")

pytestmark = pytest.mark.slow


def released_code(folder):
    """Return the environment in which `python -m kgmill` is the released version."""
    archive = subprocess.run(["git", "archive", RELEASED, "src", "flows", "tasks"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout has no commit {RELEASED}")
    folder.mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    for package in ("flows", "tasks"):
        (folder / package).rename(folder / "src/kgmill" / package)
    return {"PYTHONPATH": str(folder / "src")}


def next_sheet(root):
    sheet = root / json.loads((root / "data/audit/outcome.json").read_text())["sheet"]
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def triple_of(row):
    return row["head"], row["relation"], row["tail"]


def answer(root, rows, rejected=(), **options):
    """Answer these rows truthfully, but for the rejected triples, and import them."""
    with (root.parent / "filled.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        for row in rows:
            is_correct = triple_of(row) in TRUE and triple_of(row) not in rejected
            writer.writerow(row | {"correct": "yes" if is_correct else "no"})
    kgmill("labels", "import", file.name, "--annotator", "Ann", cwd=root, **options)


def stored(root):
    """Return what no rerun can bring back."""
    files = [file for folder in ("labels", "audits", "releases") for file in (root / folder).rglob("*")]
    return {file: file.read_bytes() for file in files if file.is_file() and not file.name.startswith(".")}


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """A workspace with every member, two releases, a withheld triple and an open round, and its predictions."""
    base = tmp_path_factory.mktemp("upgrade")
    root, env = base / "workspace", released_code(base / "code")
    (root / "labels").mkdir(parents=True)
    (root / "labels/salt").write_text("fixed")
    encoder = write_encoder(base / "encoder")
    settings = [f"{stage}.encoder={encoder}" for stage in ("encode", "pkgc", "dram")]
    settings += ["pkgc.steps=20", "dram.steps=20", "audit.estimate.design=null"]
    source = write_tsv(root / "source.tsv", sorted(SOURCE))
    kgmill("init", root, "--source", source, *(f"--set={setting}" for setting in settings), env=env)

    kgmill("run", cwd=root, env=env, expect=4)
    rows = [row for row in next_sheet(root) if triple_of(row) in SOURCE]
    rejected = triple_of(rows[0])
    answer(root, rows, [rejected], env=env)
    kgmill("run", cwd=root, env=env)
    answer(root, [row for row in next_sheet(root) if triple_of(row) not in SOURCE][:5], env=env)
    kgmill("run", cwd=root, env=env)
    assert releases(root) == (["0001", "0002"], "0002")
    return root, rejected, json.loads(kgmill(*QUERY, cwd=root, env=env).stdout)


def test_its_releases_and_models_work_before_any_rerun(old, tmp_path):
    made, rejected, predictions = old
    root = shutil.copytree(made, tmp_path / "copy", symlinks=True)
    before = stored(root)

    for release in ("0001", "0002"):
        kgmill("verify", release, cwd=root)
    added = set(triples_of(root / "releases/0002/triples.parquet")) - SOURCE
    assert added
    changes = json.loads(kgmill("diff", "0001", "0002", "--json", cwd=root).stdout)
    assert {triple_of(row): row["change"] for row in changes["triples"]} == dict.fromkeys(added, "added")
    kgmill("export", "--format", "tsv", "--out", "all.tsv", cwd=root)
    exported = {tuple(line.split("\t")[:3]) for line in (root / "all.tsv").read_text().splitlines()[1:]}
    assert exported == SOURCE - {rejected} | added

    now = json.loads(kgmill(*QUERY, cwd=root).stdout)
    assert [each["tail"] for each in now] == [each["tail"] for each in predictions]
    assert [each["score"] for each in now] == pytest.approx([each["score"] for each in predictions], abs=1e-4)
    assert json.loads(kgmill("status", "--json", cwd=root).stdout)["verdict"] == "pass"
    assert stored(root).items() >= before.items()


def test_its_labels_open_round_and_releases_carry_on(old):
    root, rejected, _ = old
    before, wanted = stored(root), [triple_of(row) for row in next_sheet(root)]
    released = set(triples_of(root / "releases/latest/triples.parquet"))

    kgmill("run", cwd=root)
    assert set(triples_of(root / "releases/latest/triples.parquet")) == released
    # The open round asks for what it did. Only the implied facts, which have a round of their own, add to the sheet.
    asked = {triple_of(row): row["needed_for"] for row in next_sheet(root)}
    assert asked.keys() >= set(wanted)
    assert {asked[triple] for triple in asked.keys() - set(wanted)} <= {"implied facts"}
    # The graph is compared with its latest release, whose additions and withheld triple are no changes to the source.
    changes = json.loads((root / ".kgmill/changes/outcome.json").read_text())
    assert changes["baseline"] and changes["verdict"] == "pass"
    assert not len(read_table(root / ".kgmill/changes/changes.parquet"))
    assert {"chance", "support"} <= set(read_table(root / "data/candidates.parquet").column_names)

    answer(root, next_sheet(root))
    kgmill("run", cwd=root)
    latest = read_table(root / "releases/latest/triples.parquet").to_pylist()
    assert {triple_of(row) for row in latest} > released
    assert rejected not in map(triple_of, latest)
    assert "predicted" in {row["origin"] for row in latest}
    assert len(json.loads((root / "data/audit/outcome.json").read_text())["rounds"]) == 1
    assert stored(root).items() >= before.items()
    for release in releases(root)[0]:
        kgmill("verify", release, cwd=root)
