"""The five stages, as the pipeline runs them."""

import importlib
import json
import shutil

import numpy as np
import pytest
from commands import stage
from graphs import triples_of, write_graph

from kgmill.errors import KgmillError
from kgmill.graph.tables import read_table
from kgmill.graph.vocabulary import Vocabulary
from kgmill.io.files import write_parquet
from kgmill.models.loading import load_scorer
from kgmill.models.pkgc import model as pkgc_model
from kgmill.models.store import RULES, read_manifest
from kgmill.models.text.pooling import encode_entities
from kgmill.models.text.settings import EncodeSettings
from kgmill.models.text.vectors import TextVectors, entity_texts
from kgmill.runtime.workers import Workers
from kgmill.tasks import paths
from kgmill.tasks.__main__ import run_stage
from kgmill.tasks.folders import pinned
from kgmill.tasks.stage import workers

STAGES = ["encode", "embed", "negatives", "pkgc", "dram"]
LIKES = [("a", "likes", "b"), ("b", "likes", "c"), ("c", "knows", "d"), ("d", "likes", "a")]


def prepare(root, triples, params, **tables):
    """A workspace in which every triple is for training."""
    vocabulary = Vocabulary.load(write_graph(root / paths.GRAPH, triples, **tables))
    train = vocabulary.decode(vocabulary.read(root / paths.TRIPLES))
    for path, part in ((paths.TRAIN, train), (paths.VALID, train[:0]), (paths.TEST, train[:0])):
        write_parquet(root / path, part)
    (root / paths.PARAMS).write_text(json.dumps(params))
    return vocabulary


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def with_text(root, encoder):
    entities = [{"id": name, "label": f"fan {name}"} for name in "abcd"]
    return prepare(root, LIKES, {name: {"encoder": encoder} for name in ("encode", "pkgc", "dram")}, entities=entities)


def test_a_graph_with_text_and_no_validation_triples(here, encoder):
    vocabulary = with_text(here, encoder)
    for name in STAGES:
        run_stage(name)
    for folder in (paths.EMBED, paths.PKGC, paths.DRAM):
        assert read_manifest(folder)["encoder"]["name"] == encoder
        assert np.isfinite(load_scorer(folder).score(vocabulary.read(paths.TRAIN))).all()
    assert len(triples_of(paths.TRAIN_EXAMPLES / "negatives.parquet")) == 4


def test_pkgc_refuses_an_encoder_that_is_not_the_one_it_tuned(here, encoder):
    vocabulary = with_text(here, encoder)
    for name in STAGES[:4]:
        run_stage(name)
    shutil.copy(f"{encoder}/model.safetensors", paths.PKGC / "encoder")
    with pytest.raises(KgmillError, match="encoder does not hold the weights that this PKGC model was trained with"):
        load_scorer(paths.PKGC).score(vocabulary.read(paths.TRAIN))


def test_pkgc_reads_again_only_the_triples_whose_text_has_changed(here, encoder, monkeypatch):
    read, score = [], pkgc_model.score_prompts
    monkeypatch.setattr(pkgc_model, "score_prompts", lambda *given: read.append(len(given[1])) or score(*given))
    triples = with_text(here, encoder).read(paths.TRAIN)
    for name in STAGES[:4]:
        run_stage(name)
    first = load_scorer(paths.PKGC, workers("test")).score(triples)
    assert np.array_equal(load_scorer(paths.PKGC, workers("test")).score(triples[::-1]), first[::-1]) and read == [4]

    entities = read_table(paths.PKGC / "entities")
    renamed = entities.set_column(1, "label", [["red", *entities["label"].to_pylist()[1:]]])
    write_parquet(paths.PKGC / "entities/0.parquet", renamed)
    load_scorer(paths.PKGC, workers("test")).score(triples)
    assert read == [4, 2]


def test_a_graph_with_no_text_needs_no_encoder(here):
    triples = [(f"Q{i}", "P1", f"Q{i + 1}") for i in range(9)] + [(f"Q{i + 1}", "P2", f"Q{i}") for i in range(9)]
    prepare(here, triples, {name: {"encoder": "no/such"} for name in ("encode", "pkgc", "dram")})
    for name in STAGES:
        run_stage(name)
    assert load_scorer(paths.PKGC) is None and read_manifest(paths.PKGC)["reason"] == "no entity has text"
    assert read_table(paths.DRAM / RULES)["rule"][0].as_py() == "P1(X, Y) ← P2(Y, X)"


def test_a_disabled_stage_writes_only_a_manifest(here):
    prepare(here, LIKES, {"pkgc": {"enabled": False}, "dram": {"enabled": False}})
    for name, folder in (("pkgc", paths.PKGC), ("dram", paths.DRAM)):
        run_stage(name)
        assert [file.name for file in folder.iterdir()] == ["manifest.json"] and load_scorer(folder) is None


def test_no_model_depends_on_a_file_that_knows_the_test_triples():
    triples = (paths.TRIPLES, *pinned(paths.TRIPLES))
    for name in ("encode", "embed", "pkgc", "dram"):
        for dep in importlib.import_module(f"kgmill.tasks.{name}").STAGE.deps:
            assert not any(path.is_relative_to(dep) for path in (paths.TEST, paths.HARD_SETS, *triples))


def test_no_model_reads_the_test_triples(here, encoder):
    """The functions behind the stages are given whole folders, so the declarations alone do not show this."""
    with_text(here, encoder)
    for name in STAGES[:3]:
        run_stage(name)
    shutil.rmtree(paths.TRIPLES)
    paths.TEST.unlink()
    paths.HARD_SETS.unlink()
    for name, folder in (("embed", paths.EMBED), ("pkgc", paths.PKGC), ("dram", paths.DRAM)):
        shutil.rmtree(folder, ignore_errors=True)
        run_stage(name)
        assert read_manifest(folder)["enabled"]


def test_another_process_trains_the_same_embedding(here):
    vocabulary = prepare(here, LIKES, {})
    run_stage("encode")
    run_stage("embed")
    many = load_scorer(paths.EMBED).score(vocabulary.read(paths.TRAIN))
    shutil.rmtree(paths.EMBED)
    stage("embed", here)
    assert load_scorer(paths.EMBED).score(vocabulary.read(paths.TRAIN)[3:]) == many[3]


@pytest.mark.slow
def test_with_no_network_and_no_cache_the_error_says_what_to_do(here):
    prepare(here, [("red_fan", "knows", "gold_fan")], {})
    done = stage("encode", here, expect=1, env={"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(here / "empty")})
    assert "Set encode.encoder to a local folder" in done.stderr and "encode.enabled: false" in done.stderr


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_vectors_and_scores(here, encoder):
    from distributed import LocalCluster

    vocabulary = with_text(here, encoder)
    for name in STAGES[:4]:
        run_stage(name)
    triples = vocabulary.read(paths.TRAIN)
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        on_cluster = Workers(cluster.scheduler_address)
        text = encode_entities(entity_texts(vocabulary), EncodeSettings(encoder=encoder), on_cluster)
        scores = load_scorer(paths.PKGC, on_cluster).score(triples)
    assert np.array_equal(text.vectors, TextVectors.load(paths.TEXT).vectors)
    assert np.array_equal(scores, load_scorer(paths.PKGC).score(triples))
