"""How many of the best candidates on a whole real graph are true, through the real commands and with no labels.

python benchmarks/real_gaps.py wiki27k fb15k237-n mondo hpo qudt

A graph with a judged pool gets the share of its top that is true, by model-labelled verdicts. No share is given while a
triple in the top is unjudged. Those triples go to a blind sheet, which `pools.py add` takes once it is filled in. A
graph with a later release gets the number of curators' later additions among its top 1,000. Workspaces are kept in
--folder and reused.
"""

import argparse
import tempfile
from pathlib import Path

import pools
import pyarrow.parquet as pq
from common import command, print_table

JUDGED_TOP = {"wiki27k": 1000, "fb15k237-n": 1000, "mondo": 100}
ADDITIONS_TOP = 1000


def candidates_of(graph, options):
    """Return the graph's candidates, best first, from a run with the default settings."""
    root = options.folder / graph
    if not root.exists():
        command("init", root, "--source", pools.write_source(graph, options.folder / f"{graph}-source"))
    if not options.as_is:
        command("run", "complete", cwd=root)
    table = pq.read_table(root / "data/candidates.parquet", columns=list(pools.TRIPLE))
    return list(zip(*table.to_pydict().values(), strict=True))


def by_half(triples, halves):
    """Return the triples of each half and then, if both are shown, all of them."""
    parts = [[triple for triple in triples if pools.half_of(triple[0]) == half] for half in halves]
    return [*parts, triples] if len(halves) > 1 else parts


def true_shares(graph, parts, folder):
    """Return the share of each part that is true or, if a triple is unjudged, only where the sheet is."""
    pool, sheet = f"{graph}-candidates", folder / f"{graph}-unjudged.tsv"
    if count := pools.write_blind_sheet(pool, parts[-1], sheet):
        return [f"No figure: judge the {count:,} triples in {sheet}", *[""] * (len(parts) - 1)]
    verdicts = pools.verdicts(pool)
    counts = [sum(verdicts[triple] == "true" for triple in part) for part in parts]
    return [f"{true / max(1, len(part)):.1%} of {len(part):,}" for true, part in zip(counts, parts, strict=True)]


def measure(options, halves):
    """Yield a row for each graph and each of its yardsticks."""
    for graph in options.graphs:
        candidates = candidates_of(graph, options)
        if top := JUDGED_TOP.get(graph):
            parts = by_half(candidates[:top], halves)
            yield graph, f"true among the top {top:,}", *true_shares(graph, parts, options.folder)
        if graph in pools.HISTORIES:
            added = pools.later_additions(graph)
            counts = [len(added.intersection(part)) for part in by_half(candidates[:ADDITIONS_TOP], halves)]
            yield graph, f"later additions among the top {ADDITIONS_TOP:,}", *counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("graphs", nargs="+", choices=sorted({*JUDGED_TOP, *pools.HISTORIES}))
    parser.add_argument("--tuning", action="store_true", help="show nothing of the unseen half")
    parser.add_argument("--as-is", action="store_true", help="read the candidates that each workspace already has")
    parser.add_argument(
        "--folder", type=lambda text: Path(text).absolute(), default=Path(tempfile.gettempdir()) / "kgmill-real-gaps"
    )
    arguments = parser.parse_args()
    shown = pools.HALVES[:1] if arguments.tuning else pools.HALVES
    columns = [f"{half.capitalize()} half" for half in shown] + ["Both"] * (len(shown) > 1)
    print_table(["Graph", "Measure", *columns], measure(arguments, shown))
