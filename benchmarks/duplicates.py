"""Duplicate entities: split some of a real graph's entities in two, and see how many `duplicates` joins again.

python benchmarks/duplicates.py split wiki27k medical --seeds 0 1 2    found at 90% precision, for each kind of split
python benchmarks/duplicates.py top graphrag                          the verdicts on the top 20, or a sheet to judge
python benchmarks/duplicates.py scale wiki27k --copies 1 10           time and memory of the stage

Each half of a split entity gets some of its triples, and no triple is in both. Any pair that was not planted counts as
wrong, though real graphs have duplicates of their own.
"""

import argparse
import random
import string
import tempfile
import unicodedata
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa
from common import DATA, command, print_table
from pools import write_source

from kgmill.completion.duplicates.search import find_duplicates
from kgmill.extraction.extract import extract
from kgmill.graph.tables import SCHEMAS, read_table
from kgmill.io.files import write_parquet

SPLIT = 200
JUDGED = Path(__file__).parent / "judged" / "graphrag-duplicates.tsv"
SOURCES = {"medical": DATA / "medical", "graphrag": DATA / "published" / "graphrag"}


def misspelt(name, draw):
    """A letter is dropped, doubled, replaced or swapped with the next. Or the accents or the punctuation go."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", name) if c.isalnum() or c == " ")
    letters = [i for i in range(1, len(name) - 1) if name[i : i + 2].isalpha() and name[i] != name[i + 1]]
    if not letters or (plain != name and draw.random() < 0.5):
        return plain if plain != name else name.swapcase()
    i = draw.choice(letters)
    other = draw.choice([c for c in string.ascii_lowercase if c != name[i]])
    middle = draw.choice([name[i + 1], name[i] * 2 + name[i + 1], other + name[i + 1], name[i + 1] + name[i]])
    return name[:i] + middle + name[i + 2 :]


def shortened(name, draw):
    """An alias as people make them, for a graph that lists none: an initial, a turned name, or a word left out."""
    words = name.split()
    if len(words) == 1:
        return misspelt(name, draw)
    forms = [[f"{words[0][0]}.", *words[1:]], [f"{words[-1]},", *words[:-1]]]
    forms += [[words[0], *words[2:]], words[:-1]] if len(words) > 2 else []
    return " ".join(draw.choice(forms))


def plant(graph, out, seed, rename, keeps_description):
    """Write the graph with some entities split, and return the planted pairs."""
    draw = random.Random(seed)
    triples, entities = (read_table(graph / name).to_pylist() for name in ("triples", "entities"))
    ends = defaultdict(list)
    for triple in triples:
        for end in ("head", "tail"):
            ends[triple[end]].append((triple, end))
    has_aliases = any(entity["aliases"] for entity in entities)
    eligible = [e for e in entities if len(ends[e["id"]]) > 1 and e["label"] and (e["aliases"] or not has_aliases)]
    planted = set()
    for entity in draw.sample(eligible, SPLIT):
        is_real = rename is shortened and has_aliases
        name = draw.choice(entity["aliases"]) if is_real else rename(entity["label"], draw)
        twin = {"id": f"twin{draw.getrandbits(40)}", "label": name, "types": entity["types"]}
        entities.append(twin | {"description": entity["description"] if keeps_description else None})
        own = ends[entity["id"]]
        for triple, end in draw.sample(own, len(own) // 2):
            triple[end] = twin["id"]
        planted.add(frozenset((entity["id"], twin["id"])))
    for name, rows in {"triples": triples, "entities": entities}.items():
        write_parquet(out / name / "0.parquet", pa.Table.from_pylist(rows, SCHEMAS[name]))
    for name in ("relations", "attributes"):
        write_parquet(out / name / "0.parquet", read_table(graph / name))
    return planted


def source_of(name, folder):
    return SOURCES.get(name) or write_source(name, folder / f"{name}-source")


def graph_of(name, folder):
    extract([str(source_of(name, folder))], folder / name)
    return folder / name


def split(options, folder):
    def measure():
        for name in options.names:
            graph = graph_of(name, folder)
            for rename, kind in ((misspelt, "a changed spelling"), (shortened, "an alias")):
                for keeps in (True, False):
                    shares = []
                    for seed in options.seeds:
                        planted = plant(graph, folder / "split", seed, rename, keeps)
                        found = find_duplicates(folder / "split").to_pylist()
                        right = np.cumsum([frozenset((row["first"], row["second"])) in planted for row in found])
                        precise = right >= 0.9 * np.arange(1, len(right) + 1)
                        shares.append((right[precise].max(initial=0) / SPLIT, right.max(initial=0) / SPLIT))
                    yield (
                        name,
                        kind,
                        "kept" if keeps else "lost",
                        *(f"{share:.1%}" for share in np.mean(shares, axis=0)),
                    )

    print_table(["Graph", "Second name", "Description", "Found at 90% precision", "Listed at all"], measure())


def top(options, folder):
    verdicts = {
        frozenset(row[:2]): row[2] for row in (line.split("\t") for line in JUDGED.read_text().splitlines()[1:])
    }
    pairs = [
        frozenset((row["first"], row["second"]))
        for row in find_duplicates(graph_of("graphrag", folder))[:20].to_pylist()
    ]
    if unjudged := sorted(sorted(pair) for pair in pairs if pair not in verdicts):
        raise SystemExit("\n".join([f"Add verdicts on these pairs to {JUDGED}:", *map("\t".join, unjudged)]))
    print(f"{sum(verdicts[pair] == 'true' for pair in pairs)} of the top {len(pairs)} are true duplicates.")


def scale(options, folder):
    """Each copy has its letters shifted, so that it has the graph's own share of near names and no more."""
    graph = graph_of(options.names[0], folder)

    def copied(table, number):
        shift = str.maketrans(string.ascii_lowercase, string.ascii_lowercase[number:] + string.ascii_lowercase[:number])
        rows = table.to_pylist()
        for row in rows:
            row.update({key: f"{row[key]}-{number}" for key in ("id", "head", "tail") if key in row})
            row.update({key: row[key].lower().translate(shift) for key in ("label", "description") if row.get(key)})
        return pa.Table.from_pylist(rows, table.schema)

    def measure(count):
        root = folder / f"copies-{count}"
        for name in ("triples", "entities", "relations", "attributes"):
            table = read_table(graph / name)
            copies = [copied(table, number) for number in range(count)] if name in ("triples", "entities") else [table]
            write_parquet(root / "data/graph" / name / "0.parquet", pa.concat_tables(copies))
        (root / "params.yaml").write_text("")
        return count, *command("duplicates", cwd=root, module="kgmill.tasks")

    print_table(["Copies", "Seconds", "CPU seconds", "GB"], map(measure, options.copies))


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (split, top, scale)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--copies", nargs="+", type=int, default=[1, 10])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        tasks[arguments.task](arguments, Path(scratch))
