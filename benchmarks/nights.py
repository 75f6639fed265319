"""What a night costs, and what is lost by not retraining, through the real commands.

python benchmarks/nights.py cost WORKSPACE   a first run, and then runs after 1 and after --nights nights of change
python benchmarks/nights.py quality GRAPH    test MRR and discovery after --nights nights, against training afresh

WORKSPACE is a new one whose source is a folder with `triples.tsv`, `entity2label.txt` and `entity2definition.txt`.
That folder is changed. GRAPH is a folder of KGMILL_DATA/graphs.

A night's result depends only on the snapshot and on that night's graph. So the nights between are not run.
"""

import argparse
import random
import tempfile
from pathlib import Path

from common import command, print_table
from completion import COST, LIGHT, graph_folder, mrr, read, rows_of, write
from ruamel.yaml import YAML

SHARE = 0.0025
"""Each night, this share of the entities is new and as many get another description. It is also the share of the
triples that are added between old entities, and of those that are removed. New entities bring their triples too."""
TEXTS = ("entity2label.txt", "entity2definition.txt", "entity2type.txt")
TRIPLE = ("head", "relation", "tail")


def drawn(items, nights, seed):
    """So many nights' share of the items. The draws of fewer nights are among those of more."""
    items = sorted(items)
    random.Random(seed).shuffle(items)
    return set(items[: round(SHARE * nights * len(items))])


def entities_of(triples):
    return {end for triple in triples for end in triple[::2]}


def write_source(folder, triples, texts, absent=(), shortened=()):
    folder.mkdir(exist_ok=True)
    write(folder / "triples.tsv", sorted(triples))
    for name, rows in texts.items():
        cut = shortened if "definition" in name else ()
        rows = [(key, text[: 1 + len(text) // 2] if key in cut else text) for key, text in rows if key not in absent]
        write(folder / name, rows)


def read_texts(folder):
    return {name: [row[:2] for row in read(folder / name) if row[1:]] for name in TEXTS if (folder / name).exists()}


def cost(options):
    """The first run has the whole graph. An entity is made new by another id and name, and candidates are added."""
    root = Path(options.name)
    source = root / YAML(typ="safe").load(root / "params.yaml")["extract"]["sources"][0]
    triples, texts = set(read(source / "triples.tsv")), read_texts(source)
    first = command("run", cwd=root)
    candidates = rows_of(root / "data/candidates.parquet", *TRIPLE)[: len(triples) // 10]
    random.Random(0).shuffle(candidates)

    def after(nights):
        new = {key: f"{key}0000000" for key in drawn(entities_of(triples), nights, 1)}
        changed = triples - drawn(triples, nights, 2) | set(candidates[: round(SHARE * nights * len(triples))])
        renamed = {(new.get(head, head), relation, new.get(tail, tail)) for head, relation, tail in changed}
        retold = {
            name: [
                (new[key], f"{text} II" if "label" in name else text) if key in new else (key, text)
                for key, text in rows
            ]
            for name, rows in texts.items()
        }
        write_source(source, renamed, retold, shortened=drawn(entities_of(triples), nights, 3))
        spent = command("run", cwd=root)
        return (
            f"after {nights} nights",
            *spent,
            *(f"{own / whole:.0%}" for own, whole in zip(spent[:2], first[:2], strict=True)),
        )

    rows = [("first", *first, "", ""), *map(after, sorted({1, options.nights}))]
    print_table(["Run", *COST, "Of the first run's seconds", "Of its CPU seconds"], rows)


def quality(options):
    """The first graph lacks what the nights add, and has what they remove. Neither has a test triple."""
    folder, nights = graph_folder(options.name), options.nights
    triples, texts = set(read(folder / "train.txt", folder / "valid.txt")), read_texts(folder)
    new, edited = (drawn(entities_of(triples), nights, seed) for seed in (1, 3))
    first = {triple for triple in triples - drawn(triples, nights, 4) if new.isdisjoint(triple)}
    last = triples - drawn(triples, nights, 2)
    relations = {relation for _, relation, _ in first} & {relation for _, relation, _ in last}
    first, last = ({triple for triple in own if triple[1] in relations} for own in (first, last))
    known = entities_of(last)
    test = {triple for triple in read(folder / "test.txt") if triple[1] in relations and known >= set(triple[::2])}
    test, about_new = sorted(test - triples), sorted(triple for triple in test - triples if new & set(triple))

    def measure(name, root):
        best = rows_of(root / "data/candidates.parquet", *TRIPLE)[: len(test)]
        found = [len(set(best) & set(own)) for own in (test, about_new)]
        return name, f"{mrr(root, test):.4f}", f"{mrr(root, about_new):.4f}", *found

    def rows(base):
        source, root = base / "source", base / "workspace"
        write_source(source, first, texts, absent=new, shortened=edited)
        settings = ["snapshot.retrain_after=1", *options.set, *LIGHT]
        command("init", root, "--source", source, *(f"--set={setting}" for setting in settings))
        command("run", "update", cwd=root)
        write_source(source, last, texts)
        command("run", "complete", cwd=root)
        yield measure("updated", root)
        command("run", "complete", "--retrain", cwd=root)
        yield measure("trained afresh", root)

    with tempfile.TemporaryDirectory() as scratch:
        header = ["Models", f"MRR of {len(test)}", f"MRR of the {len(about_new)} about new entities"]
        header += [f"Test triples in the best {len(test)} candidates", "Those about new entities"]
        print_table(header, rows(options.folder or Path(scratch)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["cost", "quality"])
    parser.add_argument("name")
    parser.add_argument("--nights", type=int, help="3 for the cost, and 20 for the quality")
    parser.add_argument("--folder", type=Path, help="an empty folder in which `quality` leaves its workspace")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    chosen = parser.parse_args()
    chosen.nights = chosen.nights or {"cost": 3, "quality": 20}[chosen.what]
    globals()[chosen.what](chosen)
