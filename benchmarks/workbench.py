"""The workbench on a made-up workspace of a million triples: its start, its replies, and eight clients at once.

    python benchmarks/workbench.py [--triples N] [--requests N] [--keep FOLDER]

The graph has a fifth as many entities as triples, with IRIs for ids. Every triple is a suspect and a fifth as many are
candidates, both with reasons and support. 3,000 verdicts are stored already. The server is the real command, and
times on the clock are those that a client sees. The CPU time is the whole server's, from request to reply.
"""

import argparse
import random
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
from common import ENVIRONMENT, print_table, timed

from kgmill.graph.tables import SCHEMAS, TRIPLE
from kgmill.io.files import write_parquet, write_text
from kgmill.labels.store import LABEL_FILE, LabelStore
from kgmill.learning.queue import Queue, log_odds
from kgmill.learning.suspects import MOST_QUEUED
from kgmill.tasks import paths
from kgmill.workspace.create import initial_params

RELATIONS, STORED_VERDICTS, CLIENTS = 200, 3000, 8
FEATURES = {"candidates": 30, "suspects": 10}
SYLLABLES = [first + second for first in "bdgklmnprstv" for second in "aeiou"]
QUEUES = ("candidates", "suspects")


def make_workspace(root, size):
    rng = np.random.default_rng(0)
    count = size // 5

    def texts(prefix, number):
        return pc.binary_join_element_wise(prefix, pa.arange(0, number).cast(pa.string()), "")

    def words(number):
        return pc.binary_join_element_wise(
            *(pa.array(SYLLABLES).take(rng.integers(60, size=number)) for _ in "abc"), ""
        )

    ids, relations = texts("https://example.org/entity/E", count), texts("https://example.org/relation/R", RELATIONS)
    names = pc.utf8_title(pc.binary_join_element_wise(words(count), words(count), " "))

    def triples(number):
        """Tails and relations are skewed, so that some entities are hubs."""
        skewed = [(limit * rng.random(number) ** 3).astype(int) for limit in (RELATIONS, count)]
        codes = np.unique(np.column_stack([rng.integers(count, size=number), *skewed]), axis=0)
        return pa.table([ids.take(codes[:, 0]), relations.take(codes[:, 1]), ids.take(codes[:, 2])], TRIPLE)

    graph = triples(size)
    tables = {
        "triples": graph.append_column("sources", pa.repeat(["graph.nt"], len(graph))),
        "entities": pa.table({"id": ids, "label": names, "description": texts("A thing with the number ", count)}),
        "relations": pa.table({"id": relations, "label": words(RELATIONS)}),
    }
    for name, schema in SCHEMAS.items():
        table = tables.get(name, schema.empty_table())
        columns = [table[f.name] if f.name in table.column_names else pa.nulls(len(table), f.type) for f in schema]
        write_parquet(root / paths.GRAPH / name / "0.parquet", pa.table(columns, schema=schema))

    labels = []
    for name, rows in zip(QUEUES, (triples(count), graph), strict=True):
        rows, chances = rows.take(rng.permutation(len(rows))), np.sort(rng.random(len(rows)))[::-1]
        grounds = graph.take(rng.integers(len(graph), size=2 * len(rows))).to_struct_array().combine_chunks()
        columns = {
            "chance": pa.array(chances),
            "kind": pa.array(["rival", "type", "rule", "value"]).take(rng.integers(4, size=len(rows))),
            "reason": pc.binary_join_element_wise(
                "It follows from the facts about", words(len(rows)), "and others", " "
            ),
            "support": pa.ListArray.from_arrays(np.arange(len(rows) + 1, dtype=np.int32) * 2, grounds),
        }
        write_parquet(root / "data" / f"{name}.parquet", pa.table({part: rows[part] for part in TRIPLE} | columns))
        first = rows.slice(0, MOST_QUEUED)
        features = {f"feature {i}": rng.normal(size=len(first)).astype(np.float32) for i in range(FEATURES[name])}
        learner = {part: first[part] for part in TRIPLE} | {"prior": log_odds(chances[: len(first)])} | features
        Queue(pa.table(learner)).save(root / "data/queues" / f"{name}.parquet")
        for row in rows.slice(0, STORED_VERDICTS // 2).to_pylist():
            answer = "correct" if rng.random() < 0.6 else "wrong"
            labels.append({"triple": [*row.values()], "answer": answer, "annotator": "a", "via": "page", "queue": name})
    for number, label in enumerate(labels):
        LABEL_FILE.write(root / paths.LABELS / f"{number + 1:016}-made.json", {"labels": [label]})
    write_text(root / paths.SALT, "salt")
    write_text(root / paths.PARAMS, initial_params({"audit.threshold": 0.99}))


def random_filters(pick, sample):
    choices = {
        "search": "".join(pick.sample(SYLLABLES, pick.choice([1, 2]))),
        "relation": sample["relation"],
        "entity": sample["tail_name"],
        "reason": pick.choice(["rival", "type", "".join(pick.sample(SYLLABLES, 2))]),
        "status": pick.choice(["all", "rejected"]),
        "sort": pick.choice(["highest", "lowest", "head", "relation", "tail"]),
    }
    return {name: choices[name] for name in pick.sample(sorted(choices), pick.choice([1, 2]))}


class Person:
    def __init__(self, address, name, queue):
        self.client = httpx.Client(base_url=address.copy_with(query=None), params=address.params, trust_env=False)
        self.client.timeout = 600
        self.name, self.path, self.judged = name, f"/api/queues/{queue}", []
        self.card = self.view = None

    def get(self, path, **query):
        return self.client.get(path, params=query).raise_for_status()

    def post(self, path, **fields):
        return self.client.post(path, json={"annotator": self.name, **fields}).raise_for_status().json()

    def open_card(self):
        row = next(row for row in self.get(self.path).json()["rows"] if not row["open_for"])
        self.card = self.get(f"{self.path}/card", annotator=self.name, **{part: row[part] for part in TRIPLE}).json()

    def judge(self):
        ids = {part: self.card[part] for part in TRIPLE}
        self.card = self.post(f"{self.path}/verdicts", **ids, action=("accept", "reject")[len(self.judged) % 2])["card"]
        self.judged.append(tuple(ids.values()))

    def label(self):
        self.view = self.post("/api/label/answer", task=self.view["current"], answer="correct", seconds=1)


def measure(root, requests):
    started = time.perf_counter()
    environment = {**ENVIRONMENT, "KGMILL_CACHE": str(root / "cache")}
    command = [sys.executable, "-m", "kgmill", "serve", "--no-browser"]
    with subprocess.Popen(command, cwd=root, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield from _measure(root, requests, server, started)
        finally:
            server.terminate()


def _measure(root, requests, server, started):
    address, process, pick = (
        httpx.URL(server.stdout.readline().split()[-1]),
        psutil.Process(server.pid),
        random.Random(0),
    )

    def cpu():
        return sum(process.cpu_times()[:2])

    def since_start(what):
        return what, "", f"{time.perf_counter() - started:.1f} s", f"{cpu():.1f} s"

    def repeated(what, action, pause=0.0):
        clock, used = [], []
        for _ in range(requests):
            before = cpu()
            clock.append(timed(action)[1])
            used.append(cpu() - before)
            time.sleep(pause)
        figures = np.median(clock), np.quantile(clock, 0.95), np.quantile(used, 0.95)
        return what, *(f"{1000 * figure:.0f} ms" for figure in figures)

    people = {queue: Person(address, queue, queue) for queue in QUEUES}
    one = people["suspects"]
    one.get("/"), one.get("/api/status")
    yield since_start("start, until Home is shown")
    while any(work["count"] is None for work in one.get("/api/status").json()["waiting"]):
        time.sleep(0.5)
    yield since_start("start, until every queue is read")
    yield repeated("Home", lambda: (one.get("/"), one.get("/api/status")))
    for queue, person in people.items():
        rows = person.get(person.path, limit=1000).json()["rows"]
        yield repeated(f"{queue}: a page", lambda p=person: p.get(p.path, offset=50 * pick.randrange(1000)))
        yield repeated(
            f"{queue}: a filter", lambda p=person, r=rows: p.get(p.path, **random_filters(pick, pick.choice(r)))
        )
        person.open_card()
        # The page takes no verdict sooner after the last.
        yield repeated(f"{queue}: a verdict and the next card", person.judge, pause=0.35)
    (root / paths.CANDIDATES).rename(aside := root / "aside.parquet")  # No round is to open on made-up candidates.
    one.view = one.post("/api/label/next")
    yield repeated("the gate: a label and the next card", one.label)
    aside.rename(root / paths.CANDIDATES)

    team = [Person(address, f"client {number}", QUEUES[number % 2]) for number in range(CLIENTS)]
    for person in team:
        person.open_card()
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(lambda person: [person.judge() for _ in range(requests // 4)], team))
    store = LabelStore(root / paths.LABELS)
    sent = [(triple, person.name) for person in team for triple in person.judged]
    kept = sum(store.current(*each) is not None for each in sent)
    yield f"{CLIENTS} clients: {kept} of {len(sent)} verdicts stored, on {len(dict(sent))} rows", "", "", ""
    yield f"the server's memory: {process.memory_info().rss / 1e9:.1f} GB", "", "", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--triples", type=int, default=1_000_000)
    parser.add_argument("--requests", type=int, default=100)
    parser.add_argument("--keep", type=Path, help="where to keep the workspace for the next time")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        made = arguments.keep or Path(scratch, "made")
        if not (made / paths.PARAMS).exists():
            make_workspace(made, arguments.triples)
        root = shutil.copytree(made, Path(scratch, "workspace"))
        print_table(["", "Median", "95th percentile", "The same, of CPU"], measure(root, arguments.requests))


if __name__ == "__main__":
    main()
