"""The workbench's questions and reading pages on a made-up workspace of a million triples.

    python benchmarks/exploring.py [--triples N] [--requests N] [--keep FOLDER]

The graph and the queues are those of workbench.py. The stored models have the default sizes and random weights, so
they cost what trained ones do and take seconds to make. PKGC and DRaM are off. A random graph has few rules.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import psutil
import torch
from common import ENVIRONMENT, print_table, timed
from workbench import CLIENTS, SYLLABLES, Person, make_workspace

from kgmill.fusion.classifier import TREES, Classifier
from kgmill.fusion.ensemble import Ensemble
from kgmill.fusion.features import FeatureMatrix
from kgmill.fusion.model import Fusion
from kgmill.fusion.ranker import Ranker
from kgmill.fusion.settings import FuseSettings
from kgmill.fusion.trees import Examples, Trees
from kgmill.graph.tables import TRIPLE, read_table
from kgmill.graph.vocabulary import Vocabulary
from kgmill.models.embedding.hyperparameters import DEFAULTS_BY_SIZE
from kgmill.models.embedding.interactions import ComplEx
from kgmill.models.embedding.model import Embedding
from kgmill.models.store import save_disabled
from kgmill.models.text.vectors import TextVectors
from kgmill.tasks import paths
from kgmill.tasks.folders import folders

TEXT_WIDTH, EXAMPLES = 384, 2000


def make_models(root):
    rng, vocabulary = np.random.default_rng(0), Vocabulary.load(root / paths.GRAPH)
    n_entities, n_relations = vocabulary.sizes
    dimension = next(dimension for most, dimension, _ in DEFAULTS_BY_SIZE if n_entities <= most)
    torch.manual_seed(0)
    manifest = {"encoder": None, "settings": {"model": "ComplEx", "dimension": dimension}}
    embedding = Embedding(ComplEx(2 * n_relations, dimension), torch.randn(n_entities, dimension), manifest)
    embedding.save(root / paths.EMBED, vocabulary)
    text = rng.standard_normal((n_entities, TEXT_WIDTH), np.float32) / TEXT_WIDTH**0.5
    TextVectors(text, np.ones(n_entities, bool)).save(root / paths.TEXT, vocabulary)
    for folder in (paths.PKGC, paths.DRAM):
        save_disabled(root / folder, "It is off.")

    ensemble = Ensemble.load(folders(root), [FuseSettings()])
    values = rng.random((2, EXAMPLES, len(ensemble.features)), np.float32)
    halves = [
        Examples(
            FeatureMatrix(ensemble.features, np.zeros((EXAMPLES, 3), int), own),
            rng.random(EXAMPLES) < 0.5,
            np.ones(EXAMPLES),
        )
        for own in values
    ]
    ranker, classifier = Ranker(FuseSettings(), Trees.fit(halves)), Classifier(Trees.fit(halves, **TREES))
    Fusion(ensemble, ranker, classifier, {}).save(root / paths.FUSE)


def measure(root, requests, server):
    address, process = httpx.URL(server.stdout.readline().split()[-1]), psutil.Process(server.pid)
    one, pick = Person(address, "one", "candidates"), random.Random(0)
    triples = read_table(root / paths.TRIPLES, TRIPLE)

    def triple():
        """Relations and hubs come up as often as they do in the graph."""
        return triples.slice(pick.randrange(len(triples)), 1).to_pylist()[0]

    def query():
        return {**triple(), pick.choice(["head", "tail"]): "?"}

    def cpu():
        return sum(process.cpu_times()[:2])

    def once(what, action):
        before = cpu()
        return what, "", f"{timed(action)[1]:.1f} s", f"{cpu() - before:.1f} s"

    def repeated(what, action, times=requests):
        clock, used = [], []
        for _ in range(times):
            before = cpu()
            clock.append(timed(action)[1])
            used.append(cpu() - before)
        figures = np.median(clock), np.quantile(clock, 0.95), np.quantile(used, 0.95)
        return what, *(f"{1000 * figure:.0f} ms" for figure in figures)

    def wait_for_rest():
        while process.cpu_percent(2) > 2:
            time.sleep(0.1)

    wait_for_rest()
    yield once("the first entity's page", lambda: one.get("/entity", id=triple()["head"]))
    yield repeated("an entity's page", lambda: one.get("/entity", id=triple()[pick.choice(["head", "tail"])]))
    hub = triples["tail"].value_counts().sort("descending", by="counts")[0]["values"].as_py()
    yield repeated("the largest hub's page", lambda: one.get("/entity", id=hub), 10)
    yield repeated("a search", lambda: one.get("/explore", text="".join(pick.sample(SYLLABLES, pick.choice([1, 2])))))
    yield repeated("/api/similar", lambda: one.get("/api/similar", entity=triple()["head"]))
    yield once("the first /api/predict", lambda: one.get("/api/predict", **query()))
    yield once("preparing the other relations", wait_for_rest)
    yield repeated("/api/predict", lambda: one.get("/api/predict", **query()))
    yield repeated("/api/score", lambda: one.get("/api/score", **triple()))
    yield repeated("/api/predict, head ? tail", lambda: one.get("/api/predict", **triple() | {"relation": "?"}), 10)

    queries = [query() for _ in range(4 * CLIENTS)]
    with ThreadPoolExecutor(CLIENTS) as pool:
        together = list(pool.map(lambda each: one.get("/api/predict", **each).json(), queries))
    same = sum(reply == one.get("/api/predict", **each).json() for each, reply in zip(queries, together, strict=True))
    yield f"{CLIENTS} clients: {same} of {len(queries)} replies are those that one client gets", "", "", ""
    yield f"the server's memory: {process.memory_info().rss / 1e9:.1f} GB", "", "", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--triples", type=int, default=1_000_000)
    parser.add_argument("--requests", type=int, default=100)
    parser.add_argument("--keep", type=Path, help="where to keep the workspace for the next time")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = arguments.keep or Path(scratch, "made")
        if not (root / paths.PARAMS).exists():
            make_workspace(root, arguments.triples)
        if not (root / paths.FUSE / "manifest.json").exists():
            make_models(root)
        command = [sys.executable, "-m", "kgmill", "serve", "--no-browser"]
        with subprocess.Popen(command, cwd=root, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True) as server:
            try:
                rows = measure(root, arguments.requests, server)
                print_table(["", "Median", "95th percentile", "The same, of CPU"], rows)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
