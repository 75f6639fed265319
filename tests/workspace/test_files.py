"""The rendered files, the settings' errors, and a quick start."""

import json
import sys
from pathlib import Path

import pytest
from commands import kgmill, python
from ruamel.yaml import YAML

from kgmill.errors import KgmillError
from kgmill.tasks.fingerprint import current_fingerprints
from kgmill.tasks.locations import EXAMPLE_SALT
from kgmill.tasks.pipeline import load_settings, stages
from kgmill.tasks.snapshot import ON_SNAPSHOT
from kgmill.workspace.create import DVC_CONFIG, EXAMPLE, init, initial_params
from kgmill.workspace.files import dvc_yaml, refresh
from kgmill.workspace.state import read_graph

ROOT = Path(__file__).parents[2]


def test_the_checkouts_own_workspace_is_current():
    """After changing a stage or a setting, copy these files from a new `kgmill init`."""
    assert (ROOT / "dvc.yaml").read_text() == dvc_yaml()
    assert (ROOT / "params.yaml").read_text() == initial_params(EXAMPLE)
    assert (ROOT / "labels/salt").read_text() == EXAMPLE_SALT
    assert (ROOT / ".dvc/config").read_text() == DVC_CONFIG


def test_no_stage_that_trains_or_measures_reads_what_people_or_gates_wrote(tmp_path):
    readers = [
        stage.name for stage in stages() for dep in stage.deps if dep.parts[0] in ("labels", "audits", "releases")
    ]
    assert "audit" in readers
    kgmill("init", tmp_path)
    assert not set(read_graph(tmp_path).downstream(readers)) & set(ON_SNAPSHOT)


def test_the_sheet_does_not_wait_for_the_figures(tmp_path):
    kgmill("init", tmp_path)
    graph = read_graph(tmp_path)
    assert not {"evaluate", "label_free"} & set(graph.upstream("audit"))
    assert graph.upstream(None).index("audit") < min(map(graph.upstream(None).index, ("evaluate", "label_free")))


def test_one_switch_of_the_audit_reruns_the_top_answers_and_its_other_settings_do_not(tmp_path):
    def fingerprint(audit):
        (tmp_path / "params.yaml").write_text(json.dumps({"extract": {"sources": ["pykeen:umls"]}, "audit": audit}))
        return current_fingerprints(tmp_path)["top_answers"]

    assert fingerprint({}) == fingerprint({"threshold": 0.8}) != fingerprint({"top_answers": True})


def test_help_imports_no_heavy_library():
    imports = python("kgmill", "--help", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "argparse" in loaded
    assert not loaded & {"numpy", "pydantic", "duckdb", "pyarrow", "torch", "dvc", "prefect"}


def test_init_keeps_names_as_text_and_makes_paths_absolute(tmp_path):
    (tmp_path / "my: #graph.tsv").write_text("a\tr\tb\n")
    kgmill("init", "w", "--source", "my: #graph.tsv", "--set", "subset.seeds=['007', 'null', 'no']", cwd=tmp_path)
    settings = load_settings(tmp_path / "w")
    assert settings["extract"].sources == [str(tmp_path / "my: #graph.tsv")]
    assert list(settings["subset"].seeds) == ["007", "null", "no"]
    assert settings["audit"].reference is None
    assert (tmp_path / "w/labels/salt").read_text() != EXAMPLE_SALT
    assert "already has" in kgmill("init", "w", cwd=tmp_path, expect=1).stderr


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["--set", "audit.treshold=0.9"], 2, "Did you mean 'threshold'"),
        (["--set", "audit"], 2, "KEY=VALUE"),
        (["--source", "absent.tsv"], 1, "no such file"),
    ],
)
def test_a_refused_init_leaves_nothing(tmp_path, arguments, code, message):
    assert message in kgmill("init", "w", *arguments, cwd=tmp_path, expect=code).stderr
    assert not (tmp_path / "w").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("embd: {}", "unknown section embd. Did you mean 'embed'"),
        ("audit: {estimate: {margn: 0.1}}", "audit.estimate.margn. Did you mean 'margin'"),
        ("audit: {threshold: 90}", "audit.threshold is 90"),
        ("split: {valid: 0.5, test: 0.5}", "leave some"),
        ("split: 3", "split is 3"),
        ("split: {seed: 1, seed: 2}", "duplicate key"),
        ("split:\n\tseed: 1", "line 2"),
        ("- a list", "must hold sections"),
        ("[" * sys.getrecursionlimit(), "not valid YAML"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_settings_are_named(tmp_path, text, message):
    (tmp_path / "params.yaml").write_text(text)
    with pytest.raises(KgmillError, match=message):
        load_settings(tmp_path)


def test_refreshing_adds_missing_sections_and_keeps_the_users_text(tmp_path):
    root = init(tmp_path)
    (root / "params.yaml").write_text("split:\n  seed: 7  # mine")
    (root / "dvc.yaml").write_text("stages: {}")
    refresh(root)
    assert (root / "params.yaml").read_text().startswith("split:\n  seed: 7  # mine\n")
    assert YAML().load(root / "params.yaml").keys() == load_settings(root).keys()
    assert (root / "dvc.yaml").read_text() == dvc_yaml()
