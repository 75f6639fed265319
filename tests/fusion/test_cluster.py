"""A Dask cluster gives the results of one machine, even if it loses a worker in every step."""

import os
import shutil

import pyarrow.parquet as pq
import pytest
from modelling import write_encoder
from towns import FUSION, MODELS, build, known_and_missing, planted, run, texts

from kgmill.tasks import paths

pytestmark = pytest.mark.slow
SHARDED = {"duplicates", "encode", "fuse", "discover"}


@pytest.fixture
def cluster(tmp_path):
    """Two workers. Whichever starts a shard while the file `fuse` exists removes it and dies."""
    from distributed import Client, LocalCluster, WorkerPlugin

    fuse = tmp_path / "fuse"

    class Dying(WorkerPlugin):
        def transition(self, key, start, finish, **kwargs):
            if finish == "executing":
                try:
                    fuse.unlink()
                except FileNotFoundError:
                    return
                os._exit(1)

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as client:
        client.register_plugin(Dying())
        yield client, fuse


def test_two_workers_give_the_same_results_and_survive_a_loss_in_each_step(cluster, tmp_path):
    client, fuse = cluster
    reader = write_encoder(tmp_path / "reader", labels=["contradiction", "entailment"])
    settings = {
        "encode": {"encoder": write_encoder(tmp_path / "encoder"), "static": True},
        "pkgc": {"encoder": reader},
    }
    (tmp_path / "alone").mkdir()
    tables = texts()
    for entity in tables["entities"]:
        if entity["id"] in ("town3", "town11"):
            entity.update(label="Springfield", description="a town on the river")
    alone = build(tmp_path / "alone", known_and_missing()[0] + planted(), tables, **settings)
    shared = tmp_path / "shared"
    shutil.copytree(alone / paths.GRAPH, shared / paths.GRAPH)

    survived = set()
    for stage in MODELS + FUSION:
        client.wait_for_workers(2)
        fuse.touch()
        run(shared, stage, cluster={"scheduler": client.scheduler.address}, **settings)
        survived |= set() if fuse.exists() else {stage}
    assert survived >= SHARDED
    for file in (paths.CANDIDATES, paths.SUSPECTS, paths.DUPLICATES):
        assert len(pq.read_table(alone / file))
        assert (shared / file).read_bytes() == (alone / file).read_bytes()
