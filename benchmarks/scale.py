"""Time and memory of a whole first run on a large graph, by stage, through the real command.

python benchmarks/scale.py COPIES GRAPH... --folder FOLDER

The graph is so many copies of each GRAPH of KGMILL_DATA/graphs, without its test triples. The copies of a graph share
its best-linked 1% of entities, which become hubs. Each has texts of its own, in which rare words stand for others.
"""

import argparse
import json
import re
import subprocess
import threading
import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

import psutil
from common import ENVIRONMENT, command, print_table
from completion import graph_folder, read, write

TEXTS = ("entity2label.txt", "entity2definition.txt")
WORD = re.compile(r"\w+")
COMMON_WORDS = 300
"""So many words keep their meaning in every copy, and so do those of the hubs' names."""
SECONDS_BETWEEN_LOOKS = 0.5


def copies_of(name, count):
    """Yield a file's name and some of its rows."""
    folder = graph_folder(name)
    triples, texts = read(folder / "train.txt", folder / "valid.txt"), [read(folder / file) for file in TEXTS]
    degrees = Counter(entity for triple in triples for entity in triple[::2])
    hubs = {entity for entity, _ in degrees.most_common(len(degrees) // 100)}
    texts = [[row[:2] for row in rows if row[0] in degrees and row[1:]] for rows in texts]
    uses = Counter(word for rows in texts for _, text in rows for word in WORD.findall(text.lower()))
    fixed = {word for key, text in texts[0] if key in hubs for word in WORD.findall(text.lower())}
    rare = [word for word, _ in uses.most_common()[COMMON_WORDS:] if word not in fixed]

    def copy(number):
        others = dict(zip(rare, rare[number:] + rare[:number], strict=True)) if number else {}

        def own(entity):
            return f"{entity}-{number}" if number else entity

        def shared(entity):
            return entity if entity in hubs else own(entity)

        def retold(text):
            return WORD.sub(lambda word: others.get(word[0].lower(), word[0]), text)

        yield "triples.tsv", [(shared(h), r, shared(t)) for h, r, t in triples if not hubs >= {h, t}]
        # A triple between two hubs gets a head of its own in each copy, or there would be only one of it.
        between_hubs = [triple for triple in triples if hubs >= set(triple[::2])]
        yield "triples.tsv", [(own(head), relation, tail) for head, relation, tail in between_hubs]
        without_copy = hubs - {head for head, _, _ in between_hubs} if number else ()
        for file, rows in zip(TEXTS, texts, strict=True):
            yield file, [(own(key), retold(text)) for key, text in rows if key not in without_copy]

    for number in range(count):
        yield from copy(number)


def write_source(folder, names, count):
    files, labels = defaultdict(list), {}
    for name in names:
        labels |= json.loads((graph_folder(name) / "relation2label.json").read_text())
        for file, rows in copies_of(name, count):
            files[file] += rows
    folder.mkdir(parents=True)
    for file, rows in files.items():
        write(folder / file, rows)
    (folder / "relation2label.json").write_text(json.dumps(labels))


def stages(root):
    """Run the workspace, and yield each stage's seconds and the most memory of all the run's processes together."""
    run = psutil.Popen(["kgmill", "run"], cwd=root, env=ENVIRONMENT, stderr=subprocess.PIPE, text=True)
    name, peaks = "starting", Counter()

    def watch():
        while run.returncode is None:
            with suppress(psutil.Error):
                # The pages of mapped files do not count, since the kernel may drop them.
                sizes = [own.memory_info() for own in (run, *run.children(recursive=True))]
                peaks[name] = max(peaks[name], sum(own.rss - own.shared for own in sizes) / 1e9)
            time.sleep(SECONDS_BETWEEN_LOOKS)

    threading.Thread(target=watch, daemon=True).start()
    started = since = time.perf_counter()
    with (root.parent / "run.log").open("a", buffering=1) as log:
        for line in run.stderr:
            log.write(line)
            if line.startswith("["):
                yield name, f"{time.perf_counter() - since:.0f}", f"{peaks[name]:.1f}"
                name, since = line.strip("[]\n"), time.perf_counter()
    if run.wait() not in (0, 4):
        raise SystemExit(f"The run failed: see {log.name}.")
    yield name, f"{time.perf_counter() - since:.0f}", f"{peaks[name]:.1f}"
    yield "all", f"{time.perf_counter() - started:.0f}", f"{max(peaks.values()):.1f}"


def main(options):
    source, root = options.folder / "source", options.folder / "workspace"
    write_source(source, options.graphs, options.copies)
    command("init", root, "--source", source, *(f"--set={setting}" for setting in options.set))
    if options.prepare_only:
        return
    print_table(["Stage", "Seconds", "GB"], stages(root))
    sizes = json.loads((root / "data/graph/manifest.json").read_text())["counts"]
    labels, definitions = (dict(read(source / file)) for file in TEXTS)
    texts = {(label, definitions.get(key)) for key, label in labels.items()}
    print(f"{sizes['triples']:,} triples, {sizes['entities']:,} entities and {len(texts):,} distinct texts.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("copies", type=int)
    parser.add_argument("graphs", nargs="+")
    parser.add_argument("--folder", type=lambda text: Path(text).absolute(), required=True, help="a new folder")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--prepare-only", action="store_true", help="make the workspace, and do not run it")
    main(parser.parse_args())
