"""Running one model's stage on a benchmark graph, as the pipeline does, with its CPU seconds and memory."""

import json
import os
import shutil
import subprocess
import sys
from functools import cached_property
from pathlib import Path

from common import DATA
from pools import HISTORIES, write_source

from kgmill.graph.vocabulary import Vocabulary
from kgmill.models.evaluation import evaluate
from kgmill.models.loading import load_scorer
from kgmill.runtime.environment import cache_folder
from kgmill.tasks import paths

WORKSPACES = Path(os.environ.get("KGMILL_WORKSPACES", cache_folder() / "benchmarks"))
RANKS = ["MRR", "Hits@1", "Hits@10"]


class Graph:
    """A workspace that is kept between runs, so that a graph is extracted and encoded once."""

    def __init__(self, name: str) -> None:
        self.name, self.root = name, WORKSPACES / name
        self.root.mkdir(parents=True, exist_ok=True)
        self.source = write_source(name, self.root / "source") if name in HISTORIES else DATA / "graphs" / name
        if not (self.root / paths.TEXT).exists():
            for stage in ("extract", "subset", "validate", "split", "encode"):
                self.run(stage)
        self.vocabulary = Vocabulary.load(self.root / paths.GRAPH)
        self.sizes = self.vocabulary.sizes
        self.train, self.valid, self.test = (
            self.vocabulary.read(self.root / part) for part in (paths.TRAIN, paths.VALID, paths.TEST)
        )

    @cached_property
    def everything(self):
        return self.vocabulary.read(self.root / paths.TRIPLES)

    def run(self, stage: str, **settings) -> tuple[float, float]:
        """The whole process's CPU seconds, and its peak memory in GB."""
        params = {"extract": {"sources": [str(self.source)]}}
        (self.root / paths.PARAMS).write_text(json.dumps({stage: settings} | params))
        shutil.rmtree(self.root / paths.PARTIAL / stage, ignore_errors=True)
        return measured([sys.executable, "-m", "kgmill.tasks", stage], self.root)

    def ranks(self, folder: Path) -> list[str]:
        figures = evaluate(load_scorer(self.root / folder), self.test, self.everything)
        return [f"{figures[name]:.3f}" for name in ("mrr", "hits_at_1", "hits_at_10")]


def measured(command: list[str], folder: Path) -> tuple[float, float]:
    _, status, usage = os.wait4(subprocess.Popen(command, cwd=folder).pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6


def variants(arguments: list[str]) -> list[dict]:
    """Each argument, such as `mlp=false,chains=4`, as settings. `default` is none."""

    def value(text: str):
        return json.loads(text) if text in ("true", "false") or text[0].isdigit() else text

    pairs = ([pair.split("=") for pair in each.split(",") if pair != "default"] for each in arguments)
    return [{key: value(text) for key, text in each} for each in pairs]
