"""The gate on what changed: seeded faults, real histories replayed night by night, and a large graph.

python benchmarks/changes.py faults [--seeds 100 120] [--graphs mondial wiki27k hpo]
python benchmarks/changes.py replay [--seeds 100 101] [--graphs hpo mondo qudt] [--campaigns]
python benchmarks/changes.py capitals     Mondial's capitals scrambled, through `kgmill audit`
python benchmarks/changes.py scale FOLDER 10 million triples

The first two call the gate as `kgmill audit` does, with a labeller who knows the truth and stops when the page would.
"""

import argparse
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from common import DATA, print_table
from faults import FAULTS, Graph
from pools import HISTORIES, read_rows, write_source

from kgmill.audit.auditor import auditing
from kgmill.audit.change_gate import gate_changes, move_baseline
from kgmill.audit.findings import change_work
from kgmill.audit.paths import AuditPaths
from kgmill.audit.sampling.ordering import as_table, as_triples
from kgmill.audit.settings import AuditSettings
from kgmill.extraction.extract import extract
from kgmill.graph.tables import TRIPLE, read_table
from kgmill.io.files import write_text
from kgmill.io.sql import database
from kgmill.labels.store import Label

NIGHTS = 50
MONDIAL = [DATA / "published/mondial" / name for name in ("mondial-europe.n3.gz", "mondial-meta.n3")]
SETTINGS = AuditSettings.parse({"estimate": {"design": None}}, "the benchmark")


class Nights:
    """An audit's folder, whose graph is a fixed table of triples less some and plus others."""

    def __init__(self, folder, graph, table, is_true, seed, constraints):
        self.folder, self.table, self.is_true, self.labels = folder, table, is_true, 0
        self.breaches = None if constraints else as_table([])
        for name in ("labels", "audits", "sheets", "baseline"):
            shutil.rmtree(folder / name, ignore_errors=True)
        places = {name: folder / name for name in ("labels", "audits", "sheets", "baseline")}
        self.paths = AuditPaths(graph=graph, salt=folder / "labels/salt", out=folder, **places)
        write_text(self.paths.salt, str(seed))

    def set_graph(self, without, added):
        """`added` maps each further triple to its source."""
        kept = self.table.join(as_table(without), TRIPLE, join_type="left anti")
        sources = pa.array([["main"]], pa.list_(pa.string())).take(pa.repeat(0, len(kept)))
        further = as_table(added, sources=pa.array([[name] for name in added.values()], sources.type))
        shutil.rmtree(self.paths.graph / "triples")
        (self.paths.graph / "triples").mkdir()
        rows = pa.concat_tables([kept.append_column("sources", sources), further])
        pq.write_table(rows, self.paths.graph / "triples/0.parquet")

    def run(self, accept="nothing"):
        return gate_changes(self.paths, SETTINGS, self.folder, accept, self.breaches)

    def gate(self):
        """Run the gate, label while it asks, and return whether it held the night at first and its last outcome."""
        outcome = self.run()
        if outcome.verdict != "needs_labels":
            return False, outcome.verdict
        with auditing(self.paths, SETTINGS) as auditor:
            self.labels += self._label(auditor.oracle.store, lambda: change_work(auditor.changes))
            verdict = auditor.changes.verdict()
        return True, self.run().verdict if verdict == "pass" else verdict

    def audit(self):
        """Label for the whole graph's gate until it passes, and return the number of labels."""
        with auditing(self.paths, SETTINGS) as auditor:
            labels = self._label(auditor.oracle.store, auditor.samples.gate_work)
            assert auditor.conclusion().verdict == "pass"
        return labels

    def pass_night(self):
        move_baseline(self.paths, self.folder)

    def _label(self, store, next_work):
        count = 0
        while work := next_work():
            answer = "correct" if self.is_true(work.needed[0]) else "wrong"
            store.add([Label(triple=work.needed[0], answer=answer, annotator="oracle", via="page")])
            count += 1
        return count


def extracted(name, folder, *more):
    sources = MONDIAL if name == "mondial" else [write_source(name, folder / f"{name}-source")]
    extract([str(source) for source in (*sources, *more)], folder / name)
    return folder / name


def try_fault(folder, path, table, graph, fault, seed, constraints):
    """Return whether the fault was held, whether it was blocked, and the labels of the night that blocked it."""
    random_state = random.Random(f"{fault.__name__} {seed}")
    nights = Nights(folder, path, table, graph.triples.__contains__, seed, constraints)
    steps = graph.plan(fault, random_state)
    (folder / "changes.parquet").unlink(missing_ok=True)
    nights.set_graph(*next(steps))
    nights.pass_night()
    was_held = False
    for without, added in steps:
        nights.set_graph(without, added)
        nights.labels = 0
        held, verdict = nights.gate()
        was_held |= held
        if verdict != "pass":
            return True, True, nights.labels
        nights.pass_night()
    return was_held, False, None


def faults(arguments, folder):
    results = defaultdict(lambda: defaultdict(list))
    names = arguments.graphs or ["mondial", "wiki27k", "hpo"]
    for name in names:
        path = extracted(name, folder)
        table = read_table(path / "triples", TRIPLE)
        entities = read_table(path / "entities", ["id", "types"]).to_pydict()
        graph = Graph(as_triples(table), dict(zip(*entities.values(), strict=True)))
        for title, fault in FAULTS.items():
            for seed in range(*arguments.seeds):
                result = try_fault(folder, path, table, graph, fault, seed, arguments.constraints)
                results[title][name].append(result)
                if not result[1]:
                    print(f"not blocked: {title} on {name}, seed {seed}, held: {result[0]}", file=sys.stderr)

    def row(title):
        every = [result for name in names for result in results[title][name]]
        labels = [count for _, blocked, count in every if blocked]
        blocked = [f"{sum(result[1] for result in results[title][name])}/{len(results[title][name])}" for name in names]
        held = f"{sum(result[0] for result in every) / len(every):.1%}"
        return title, *blocked, held, f"{len(labels) / len(every):.1%}", statistics.median(labels), max(labels)

    print_table(["Fault", *names, "Held", "Blocked", "Median labels", "Most"], map(row, FAULTS))


def replay_history(name, seed, arguments, folder):
    """Each head's edits arrive together on one night. A blocked night is accepted, as its owner would."""
    old, new = (set(read_rows(DATA / "history" / HISTORIES[name] / f"{part}.tsv.gz")) for part in ("old", "new"))
    heads = sorted({head for head, _, _ in old ^ new})
    if not arguments.campaigns:
        random.Random(seed).shuffle(heads)
    night_of = {head: place * NIGHTS // len(heads) for place, head in enumerate(heads)}
    path = extracted(name, folder, DATA / "history" / HISTORIES[name] / "new.tsv.gz")
    nights = Nights(folder, path, as_table(old | new), (old | new).__contains__, seed, arguments.constraints)
    (folder / "changes.parquet").unlink(missing_ok=True)
    nights.set_graph(new - old, {})
    nights.audit()
    nights.pass_night()
    held = blocked = for_the_graph = 0
    for night in range(NIGHTS):
        nights.set_graph([t for t in old ^ new if (night_of[t[0]] <= night) == (t in old)], {})
        was_held, verdict = nights.gate()
        held += was_held
        if verdict != "pass":
            blocked += 1
            print(name, night, nights.run("everything").summary, file=sys.stderr)
        for_the_graph += nights.audit()
        nights.pass_night()
    percent = 100 * len(old ^ new) / len(old)
    per_percent = [f"{labels / percent:.1f}" for labels in (nights.labels, nights.labels + for_the_graph)]
    return name, seed, f"{percent:.0f}%", held, nights.labels, *per_percent, blocked


def replay(arguments, folder):
    header = ["Graph", "Seed", "Changed", "Nights held", "Labels", "For each 1%", "With the graph's gate", "Blocked"]
    runs = [(name, seed) for name in arguments.graphs or HISTORIES for seed in range(*arguments.seeds)]
    print_table(header, (replay_history(name, seed, arguments, folder) for name, seed in runs))


def capitals(_, folder):
    def audit(expected, *options):
        started = time.perf_counter()
        done = subprocess.run([sys.executable, "-m", "kgmill", "audit", graph, "--dir", folder / "audit", *options])
        print(f"Exit {done.returncode} after {time.perf_counter() - started:.1f} s.\n", flush=True)
        assert done.returncode == expected

    truth = extracted("mondial", folder)
    graph = shutil.copytree(truth, folder / "tonight")
    [file] = (graph / "triples").iterdir()
    table = pq.read_table(file)
    audit(0, "--reference", truth)
    rows = table.to_pylist()
    chosen = [row for row in rows if row["relation"].endswith("#capital") and "/provinces/" not in row["head"]]
    for row, tail in zip(chosen, [row["tail"] for row in chosen[1:] + chosen[:1]], strict=True):
        row["tail"] = tail
    pq.write_table(pa.Table.from_pylist(rows, table.schema), file)
    audit(4)
    audit(3, "--reference", truth)
    pq.write_table(table, file)
    audit(0, "--reference", truth)


LARGE_GRAPH = """
    select 'http://example.org/entity/' || (i // 5) as head, 'relation ' || (hash(i) % 50) as relation,
        'http://example.org/entity/' || ((hash(i, 1) + if($night and hash(i) % 50 = 0, 1, 0)) % 2000000) as tail,
        ['main'] as sources
    from range(10000000 + if($night, 100000, 0)) rows(i)
"""


def scale(arguments, _):
    """Time the gate when 100,000 triples are new and all 200,000 values of one relation are replaced."""
    import resource

    folder, graph = arguments.folder, arguments.folder / "graph"
    places = {name: folder / name for name in ("labels", "audits", "sheets", "baseline")}
    paths = AuditPaths(graph=graph, salt=folder / "labels/salt", out=folder, **places)
    if not paths.salt.exists():
        write_text(folder / "seed.tsv", "a\tr\tb\n")
        extract([str(folder / "seed.tsv")], graph)
        for night in (False, True):
            with database("1GB") as db:
                for name, rows in {
                    "triples": LARGE_GRAPH.replace("$night", str(night)),
                    "relations": "select 'relation ' || i as id, null::text as label, null::text as description, "
                    "null::text as template from range(50) rows(i)",
                    "entities": "select 'http://example.org/entity/' || i as id, 'Entity ' || i as label, "
                    "null::text as description, []::text[] as aliases, ['type ' || i % 20] as types "
                    "from range(2020000) rows(i)",
                }.items():
                    db.sql(rows).write_parquet(str(next((graph / name).iterdir())))
            if not night:
                move_baseline(paths, folder)
        write_text(paths.salt, "salt")
        print("The graph is made. Run this again to measure.")
        return
    started, cpu = time.perf_counter(), time.process_time()
    print(gate_changes(paths, SETTINGS, folder, breaches=None if arguments.constraints else as_table([])).summary)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{time.perf_counter() - started:.1f} s, {time.process_time() - cpu:.1f} s of CPU, {memory:.1f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["faults", "replay", "capitals", "scale"])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--seeds", type=int, nargs=2, default=(100, 101), help="the first, and the one after the last")
    parser.add_argument("--graphs", nargs="+")
    parser.add_argument("--campaigns", action="store_true", help="edit the heads in the order of their ids")
    parser.add_argument(
        "--no-constraints", dest="constraints", action="store_false", help="quicker, with one signal less"
    )
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        globals()[given.what](given, Path(scratch))
