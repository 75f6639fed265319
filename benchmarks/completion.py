"""Completion through the real commands, with each graph's test files taken out of its source.

python benchmarks/completion.py quality GRAPH...   discovery, MRR, classification, time and memory
python benchmarks/completion.py members GRAPH      validation MRR with each member turned off
python benchmarks/completion.py latency GRAPH      one query, cold and warm
python benchmarks/completion.py seeds SEED...      what the built-in example releases, by training seed

A GRAPH is a folder of KGMILL_DATA/graphs, or pykeen-umls. Workspaces are kept in --folder and reused.
"""

import argparse
import csv
import importlib.util
import json
import shutil
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from common import DATA, command, print_table, timed

from kgmill.completion.evaluation import found_at

LIGHT = ["pkgc.enabled=false", "dram.enabled=false"]
IMITATE = "complete.imitate_split=true"
COST = ["Seconds", "CPU seconds", "GB"]


def graph_folder(name):
    if name == "pykeen-umls":
        return Path(importlib.util.find_spec("pykeen").origin).parent / "datasets" / "umls"
    return DATA / "graphs" / name


def read(*files):
    return [tuple(line.split("\t")) for file in files if file.exists() for line in file.read_text().splitlines()]


def write(file, rows):
    file.write_text("".join("\t".join(row) + "\n" for row in rows))
    return file


def source_without_test(name, folder):
    if not folder.exists():
        ignored = shutil.ignore_patterns("*test*", "o_valid*", "__*")
        shutil.copytree(graph_folder(name), folder, ignore=ignored, copy_function=shutil.copyfile)
        folder.chmod(0o755)
    return folder


def workspace(name, options, source=None):
    root = options.folder / name
    if not root.exists():
        source = source or source_without_test(name, options.folder / f"{name}-source")
        settings = [f"--set={setting}" for setting in [IMITATE, *options.set, *LIGHT * options.light]]
        command("init", root, "--source", source, *settings)
    return root


def rows_of(file, *columns):
    return list(zip(*pq.read_table(file, columns=list(columns)).to_pydict().values(), strict=True))


def discovered(root, test):
    right = [triple in test for triple in rows_of(root / "data/candidates.parquet", "head", "relation", "tail")]
    return f"{found_at(np.array(right))['found_at_90']} of {len(test)}"


def mrr(root, test):
    """Filtered, with ties averaged. An answer beyond the listed ones counts as 0, so this is a lower bound."""
    answers = defaultdict(set)
    for head, relation, tail in test:
        answers[head, relation, "?"].add(tail)
        answers["?", relation, tail].add(head)
    total = 0.0
    for top, fewest, most in ((100, 1, 20), (2000, 21, len(test))):
        if not (queries := [query for query, own in answers.items() if fewest <= len(own) <= most]):
            continue
        file, out = write(root.parent / "queries.tsv", queries), root.parent / "answers.parquet"
        command("predict", "--queries", file, "--top", top, "--out", out, cwd=root)
        listed = defaultdict(lambda: ([], []))
        for number, head, tail, score in rows_of(out, "query", "head", "tail", "score"):
            query = queries[number]
            listed[number][(head if query[0] == "?" else tail) in answers[query]].append(score)
        for wrong, right in listed.values():
            ahead = np.searchsorted(-np.array(wrong), -np.array(right), "left")
            ahead_or_tied = np.searchsorted(-np.array(wrong), -np.array(right), "right")
            total += np.sum(1 / (1 + (ahead + ahead_or_tied) / 2))
    return total / (2 * len(test))


def accuracy(root, true, false):
    """A score above one half calls a triple true."""
    file, out = write(root.parent / "triples.tsv", true + false), root.parent / "scores.tsv"
    command("score", file, "--out", out, cwd=root)
    with out.open() as lines:
        said = np.array([float(row["score"] or 0) > 0.5 for row in csv.DictReader(lines, delimiter="\t")])
    return np.mean(said == (np.arange(len(said)) < len(true)))


def validation_mrr(root):
    return json.loads((root / "models/fuse/manifest.json").read_text())["validation_mrr"]


def quality(options):
    def measure(name):
        root, folder = workspace(name, options), graph_folder(name)
        cost = command("run", *options.until, cwd=root)
        known = set(read(*(folder / f"{part}.txt" for part in ("facts", "train", "valid"))))
        test = set(read(folder / "test.txt"))
        found = discovered(root, test) if (root / "data/candidates.parquet").exists() else ""
        false = read(folder / "test_neg.txt", folder / "test_negatives.txt")
        classified = f"{accuracy(root, read(folder / 'test.txt'), false):.3f}" if false else ""
        members = ", ".join(f"{member} {figure:.3f}" for member, figure in validation_mrr(root).items())
        return name, found, f"{mrr(root, sorted(test - known)):.3f}", classified, *cost, members

    header = ["Graph", "Found at 90%", "Test MRR", "Accuracy", *COST, "Validation MRR"]
    print_table(header, map(measure, options.names))


def members(options):
    root = workspace(options.names[0], options)
    command("run", "fuse", cwd=root)

    def without(member):
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder)
            for path in ("data", "models"):
                shutil.copytree(root / path, copy / path, ignore=shutil.ignore_patterns("fuse", "complete"))
            (copy / "params.yaml").write_text(f"fuse: {{{member}: false}}" if member != "nothing" else "")
            command("fuse", cwd=copy, module="kgmill.tasks")
            return member, f"{validation_mrr(copy)['fusion']:.3f}"

    print_table(["Turned off", "Validation MRR"], map(without, ["nothing", "embedding", "rules", "text"]))


def latency(options):
    from kgmill.workspace.predictor import open_predictor

    root = workspace(options.names[0], options)
    triples = read(graph_folder(options.names[0]) / "valid.txt")[:200]
    queries = [(h, r, "?") if i % 2 else ("?", r, t) for i, (h, r, t) in enumerate(triples)]
    cold = np.median([command("predict", *query, cwd=root)[:2] for query in queries[:3]], axis=0)
    predictor = open_predictor(root)
    predictor.predict(*queries[0])
    warm = [1000 * timed(lambda query=query: predictor.predict(*query))[1] for query in queries[1:]]
    figures = [*cold, *(f"{np.percentile(warm, share):.0f}" for share in (50, 95, 100))]
    print_table(["Cold, seconds", "Cold, CPU seconds", "Warm median, ms", "95th percentile", "Slowest"], [figures])


def released(root):
    """How many additions the example's audit certified, how many are its hidden facts, and their share."""
    hidden = set(read(graph_folder("pykeen-umls") / "test.txt"))
    right = [triple in hidden for triple in rows_of(root / "data/audit/additions.parquet", "head", "relation", "tail")]
    return len(right), sum(right), f"{sum(right) / max(1, len(right)):.3f}", discovered(root, hidden)


def seeds(options):
    def measure(seed):
        root = options.folder / f"example-{seed}"
        settings = [f"{stage}.seed={seed}" for stage in ("embed", "negatives", "pkgc", "dram", "complete")]
        if not root.exists():
            command("init", root, *(f"--set={setting}" for setting in settings + options.set + LIGHT * options.light))
        command("run", "audit", cwd=root)
        return seed, *released(root)

    print_table(["Seed", "Certified", "True", "Precision", "Found at 90%"], map(measure, options.names))


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (quality, members, latency, seeds)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--light", action="store_true", help="without PKGC and DRaM")
    parser.add_argument("--until", nargs=1, default=[], metavar="STAGE", help="stop the pipeline after this stage")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument(
        "--folder", type=lambda text: Path(text).absolute(), default=Path(tempfile.gettempdir()) / "kgmill-completion"
    )
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    tasks[arguments.task](arguments)
