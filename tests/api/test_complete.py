import gc
import json
import re
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from modelling import clubs, write_encoder

import kgmill
from kgmill.graph.tables import read_table
from kgmill.tasks import paths
from kgmill.tasks.__main__ import run_stage
from kgmill.tasks.pipeline import NAMES

EXAMPLE = Path(__file__).parents[2] / "examples" / "find_missing_facts.py"
QUICK = {"encode.enabled": False, "pkgc.enabled": False, "dram.enabled": False, "embed.dimension": 8, "embed.epochs": 2}
WORLD = clubs()
KNOWN = WORLD.vocabulary.decode(np.concatenate([WORLD.train, WORLD.valid]))
MISSING = WORLD.vocabulary.decode(WORLD.test).to_pylist()
ENTITIES = WORLD.vocabulary.entities.select(["id", "label", "description"])


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    """Every member takes part."""
    encoder = write_encoder(tmp_path_factory.mktemp("encoder"))
    return {
        "encode": {"encoder": encoder},
        "embed": {"dimension": 32, "epochs": 10},
        "pkgc": {"encoder": encoder, "steps": 8},
        "dram": {"encoder": encoder, "steps": 30},
        "complete": {"folds": 3},
    }


@pytest.fixture(scope="module")
def result(settings):
    return kgmill.complete(kgmill.Graph(KNOWN.to_pandas(), entities=ENTITIES.to_pandas()), settings)


def test_the_best_candidates_are_the_missing_facts(result):
    assert {"head", "relation", "tail", "score", "reason"} <= set(result.candidates.column_names)
    best = result.candidates.select(["head", "relation", "tail"]).slice(0, 10).to_pylist()
    implied = result.implied.select(["head", "relation", "tail"]).to_pylist()
    assert len(implied) == 51 and all(triple in MISSING for triple in implied)
    # The other nine missing triples are three memberships and three pairs, each of which is proposed once.
    assert sum(triple in MISSING for triple in best) >= 5
    assert len(result.suspects) == len(KNOWN)
    assert result.candidates["reason"][0].as_py() in repr(result)


def test_the_stages_give_the_same_results(result, settings, tmp_path):
    (tmp_path / "source").mkdir()
    pq.write_table(KNOWN, tmp_path / "source" / "triples.parquet")
    pq.write_table(ENTITIES, tmp_path / "source" / "entities.parquet")
    (tmp_path / paths.PARAMS).write_text(json.dumps(settings | {"extract": {"sources": ["source"]}}))
    with chdir(tmp_path):
        for stage in NAMES[NAMES.index("extract") : NAMES.index("audit")]:
            run_stage(stage)
    assert read_table(tmp_path / paths.CANDIDATES).equals(result.candidates)
    assert read_table(tmp_path / paths.IMPLIED).equals(result.implied)
    assert read_table(tmp_path / paths.SUSPECTS).equals(result.suspects)
    assert kgmill.Workspace(tmp_path).predictor().predict("P0", "knows", "?") == result.predict("P0", "knows", "?")


def test_it_predicts_and_scores(result):
    fact = next(triple for triple in MISSING if triple["relation"] == "member_of")
    assert result.predict(fact["head"], "member of", "?")[0].tail == fact["tail"]
    other_club = "red" if fact["tail"] != "red" else "blue"
    assert result.score(**fact) > 0.5 > result.score(fact["head"], "member_of", other_club)
    with pytest.raises(kgmill.KgmillError, match="knows"):
        result.predict("P0", "knoes", "?")


def test_a_saved_result_gives_the_same_answers_wherever_it_is_moved(result, tmp_path):
    loaded = kgmill.Completion.load(result.save(tmp_path / "new" / "saved").rename(tmp_path / "moved"))
    assert loaded.candidates.equals(result.candidates) and loaded.suspects.equals(result.suspects)
    assert loaded.predict("?", "knows", "P1") == result.predict("?", "knows", "P1")
    with pytest.raises(kgmill.KgmillError, match="lies inside"):
        loaded.save(tmp_path / "moved" / "data" / "again")
    with pytest.raises(kgmill.KgmillError, match="not a saved result"):
        kgmill.Completion.load(tmp_path)


@pytest.mark.parametrize("target", [".", "notes.txt", "notes.txt/below"])
def test_saving_touches_no_file_of_the_users(target, result, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(kgmill.KgmillError, match=re.escape(str(tmp_path))):
        result.save(tmp_path / target)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("notes.txt", "mine")]


@pytest.mark.parametrize(
    "rows", [[("a", "r", "b")], [("a", "r", "a")], [("a", "r", "b"), ("b", "r", "a"), ("b", "r", "c"), ("c", "s", "d")]]
)
def test_a_tiny_graph_gives_a_result_and_a_note(rows, caplog):
    caplog.set_level("INFO", "kgmill")
    result = kgmill.complete(rows, QUICK)
    assert len(result.suspects) == len(rows) and "too small" in caplog.text
    assert not {tuple(row.values())[:3] for row in result.candidates.to_pylist()} & set(rows)
    assert 0 <= result.score(*rows[0]) <= 1


def test_the_callers_state_is_left_alone_and_the_files_go(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    generator = torch.get_rng_state()
    with torch.no_grad():
        result = kgmill.complete([(1, "r", 2), (2, "r", 3)], QUICK)
        assert not torch.is_grad_enabled()
    assert torch.equal(torch.get_rng_state(), generator)
    assert 0 <= result.score(1, "r", 3) <= 1
    predictor = result.predictor()
    del result
    gc.collect()
    assert len(list(tmp_path.glob("kgmill-*"))) == 1  # The predictor outlives its result.
    with pytest.raises(kgmill.KgmillError, match="Rescall"):
        kgmill.complete([(1, "r", 2)], QUICK, embed={"model": "Rescall"})
    del predictor
    gc.collect()
    assert not list(tmp_path.glob("kgmill-*"))


def test_the_example_runs_with_no_orchestrator_and_leaves_no_file(tmp_path, monkeypatch):
    for name in ("work", "temporary"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    command = [sys.executable, "-X", "importtime", EXAMPLE]
    done = subprocess.run(command, cwd=tmp_path / "work", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert int(re.search(r"(\d+) of the best 100 candidates", done.stdout)[1]) >= 90
    imported = set(re.findall(r"^import time:.*\| +(\w+)$", done.stderr, re.MULTILINE))
    assert "torch" in imported and not imported & {"prefect", "dvc"}
    assert not list((tmp_path / "work").iterdir()) and not list((tmp_path / "temporary").glob("kgmill*"))


@pytest.mark.slow
def test_it_works_in_a_notebook(tmp_path):
    from jupyter_client.manager import start_new_kernel

    messages = []
    cell = f"import kgmill; kgmill.complete([('a', 'r', 'b'), ('b', 'r', 'c')], {QUICK})"
    manager, client = start_new_kernel(startup_timeout=300, cwd=tmp_path)
    try:
        reply = client.execute_interactive(cell, output_hook=messages.append, timeout=600)
    finally:
        client.stop_channels()
        manager.shutdown_kernel()
    assert reply["content"]["status"] == "ok", reply["content"]
    shown = [message["content"]["data"]["text/plain"] for message in messages if "data" in message["content"]]
    assert "candidates for 2 triples" in shown[0]
    assert any("stages:" in message["content"].get("text", "") for message in messages)
    assert not list(tmp_path.iterdir())
