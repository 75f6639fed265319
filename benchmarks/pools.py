"""Real graphs as sources, and what is known of their real gaps and errors.

python benchmarks/pools.py source GRAPH FOLDER   write a whole graph as a source
python benchmarks/pools.py add POOL SHEET        add a filled-in sheet's verdicts to benchmarks/judged/POOL.tsv

A pool, such as wiki27k-candidates or mondo-suspects, holds model-labelled verdicts: those of KGMILL_DATA/judged, and
those that were added in benchmarks/judged. KGMILL_DATA/SOURCES.md gives the rules for judging. Work on kgmill is
steered by the tuning half of the head entities alone, so the other half shows what a new graph would get.
"""

import argparse
import csv
import gzip
import hashlib
import json
import random
import shutil
from pathlib import Path

from common import DATA

ADDED_VERDICTS = Path(__file__).parent / "judged"
HISTORIES = {"hpo": "hpo-2020-2025", "mondo": "mondo-2024-2026", "qudt": "qudt-2023-2026"}
HALVES = ("tuning", "unseen")
VERDICTS = ("true", "false", "unsure")
TRIPLE = ("head", "relation", "tail")
UNQUOTED = {"delimiter": "\t", "quoting": csv.QUOTE_NONE, "quotechar": None}


def half_of(head):
    """Return the name of the half that a head entity is in."""
    return HALVES[hashlib.sha256(head.encode()).digest()[0] % 2]


def read_rows(file):
    """Return the lines of a tab-separated file, which may be gzipped, as tuples."""
    with (gzip.open if file.suffix == ".gz" else open)(file, "rt", encoding="utf-8", newline="") as lines:
        return [tuple(row) for row in csv.reader(lines, **UNQUOTED) if row]


def write_rows(file, rows):
    """Write rows as a tab-separated file."""
    file.write_text("".join("\t".join(row) + "\n" for row in rows), encoding="utf-8")


def triples_of(graph):
    """Return a whole graph: all of a benchmark's splits, a history's old release, or the graph around NELL's labels."""
    if graph in HISTORIES:
        return read_rows(DATA / "history" / HISTORIES[graph] / "old.tsv.gz")
    if graph == "nell":
        return read_rows(DATA / "labelled" / "nell-graph.tsv.gz")
    files = [DATA / "graphs" / graph / f"{part}.txt" for part in ("facts", "train", "valid", "test")]
    return [triple for file in files if file.exists() for triple in read_rows(file)]


def texts_of(graph):
    """Return each entity's name and description, by id."""
    if graph in HISTORIES:
        return {row[0]: row[1:3] for row in read_rows(DATA / "history" / HISTORIES[graph] / "entities.tsv.gz")}
    if graph == "nell":
        return {row[0]: row[1:3] for row in read_rows(DATA / "labelled" / "nell-entities.tsv.gz")}
    files = (DATA / "graphs" / graph / f"entity2{part}.txt" for part in ("label", "definition"))
    names, descriptions = ({row[0]: row[-1] for row in read_rows(file)} for file in files)
    return {entity: (name, descriptions.get(entity, "")) for entity, name in names.items()}


def write_source(graph, folder):
    """Write a whole graph and its text into a folder that `kgmill init --source` reads, and return the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    write_rows(folder / "triples.tsv", triples_of(graph))
    if graph in HISTORIES or graph == "nell":
        entities = [(entity, *text) for entity, text in texts_of(graph).items()]
        write_rows(folder / "entities.tsv", [("id", "label", "description"), *entities])
    else:
        for pattern in ("entity2*", "relation2*"):
            for file in (DATA / "graphs" / graph).glob(pattern):
                shutil.copyfile(file, folder / file.name)
    return folder


def verdicts(pool, half=None):
    """Return a pool's verdicts by triple: true, false or unsure. Unsure counts as wrong. `half` keeps one half."""
    files = [folder / f"{pool}.tsv" for folder in (ADDED_VERDICTS, DATA / "judged")]
    rows = [row for file in files if file.exists() for row in read_rows(file)[1:]]
    return {row[:3]: row[3] for row in rows if half in (None, half_of(row[0]))}


def later_additions(graph, half=None):
    """Return the triples that curators added after the old release, without those that followed from it."""
    return _edits(graph, "added", {"novel"}, half)


def later_retractions(graph, half=None):
    """Return the triples of the old release that curators later retracted or denied."""
    return _edits(graph, "removed", {"retracted", "negated"}, half)


def _edits(graph, name, kinds, half):
    rows = read_rows(DATA / "history" / HISTORIES[graph] / f"{name}.tsv.gz")
    return {row[:3] for row in rows if row[3] in kinds and half in (None, half_of(row[0]))}


def write_blind_sheet(pool, triples, file):
    """Write those of the triples that the pool has not judged, shuffled and with no score, and return how many."""
    graph = pool.rsplit("-", 1)[0]
    unjudged = sorted(set(triples) - set(verdicts(pool)))
    if not unjudged:
        return 0
    random.Random(0).shuffle(unjudged)
    texts, labels = texts_of(graph), DATA / "graphs" / graph / "relation2label.json"
    relation_names = json.loads(labels.read_text(encoding="utf-8")) if labels.exists() else {}
    rows = [(*TRIPLE, "verdict", "head_name", "head_text", "relation_name", "tail_name", "tail_text")]
    for head, relation, tail in unjudged:
        head_text, tail_text = (texts.get(entity, (entity, "")) for entity in (head, tail))
        rows.append((head, relation, tail, "", *head_text, relation_names.get(relation, relation), *tail_text))
    write_rows(file, rows)
    return len(unjudged)


def add_verdicts(pool, new):
    """Add verdicts, given by triple, to a pool, and return how many were new. A triple is judged only once."""
    if unknown := set(new.values()) - set(VERDICTS):
        raise SystemExit(f"A verdict is true, false or unsure, and not {min(unknown)!r}.")
    file, judged = ADDED_VERDICTS / f"{pool}.tsv", verdicts(pool)
    fresh = [(*triple, verdict) for triple, verdict in new.items() if triple not in judged]
    earlier = read_rows(file)[1:] if file.exists() else []
    ADDED_VERDICTS.mkdir(exist_ok=True)
    write_rows(file, [(*TRIPLE, "verdict"), *sorted(earlier + fresh)])
    return len(fresh)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=["source", "add"])
    parser.add_argument("name", help="a graph, or a pool")
    parser.add_argument("path", type=Path)
    arguments = parser.parse_args()
    if arguments.task == "source":
        write_source(arguments.name, arguments.path)
    else:
        filled = {row[:3]: row[3] for row in read_rows(arguments.path)[1:] if row[3]}
        print(f"Added {add_verdicts(arguments.name, filled):,} verdicts.")
