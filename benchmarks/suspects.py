"""How many real errors the suspects of a workspace hold. It reads what `doubt` wrote, and trains nothing.

python benchmarks/suspects.py reviews GRAPH WORKSPACE   errors in 300 reviews, with the data as the oracle
python benchmarks/suspects.py top GRAPH WORKSPACE       false triples among the first 100, with no labels

`reviews` is for nell, hpo and mondo, and `top` for wiki27k and mondo. `benchmarks/pools.py source` writes a graph as a
source, and `kgmill run doubt` makes the workspace. `--half` keeps the triples of one half of the heads, and halves the
number of reviews. `top` writes any unjudged triples to a blind sheet, for `benchmarks/pools.py add`.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
import pools
import pyarrow as pa

from kgmill.completion.suspects.files import read_doubts
from kgmill.learning.queue import PRIOR, Queue
from kgmill.learning.suspects import review_order, suspect_queue
from kgmill.tasks import paths

REVIEWS, TOP = 300, 100
NOISE = 0.3
"""The order has no randomness of its own. So a seed disturbs the first log-odds by this much, as other folds would."""


def oracle(graph, triples, half):
    """Return whether each triple that can be reviewed is an error. Of NELL, only the labelled triples can be."""
    if graph == "nell":
        labels = {row[:3]: row[3] == "0" for row in pools.read_rows(pools.DATA / "labelled" / "nell.tsv")[1:]}
    else:
        retracted = pools.later_retractions(graph, half)
        labels = {triple: triple in retracted for triple in triples}
    return {triple: wrong for triple, wrong in labels.items() if half in (None, pools.half_of(triple[0]))}


def reviews(options):
    """Review from the top, and reorder after each batch."""
    whole = suspect_queue(read_doubts(options.workspace / paths.DOUBT))
    truth = oracle(options.graph, whole.triples, options.half)
    queue = Queue(whole.table.filter(pa.array([triple in truth for triple in whole.triples])))
    budget, prior = options.reviews or REVIEWS // (2 if options.half else 1), queue.table[PRIOR].to_numpy()
    unlearnt = sum(truth[queue.triples[row]] for row in review_order(queue, {}).order[:budget])
    found = []
    for seed in range(options.seeds):
        disturbed = queue.with_prior(prior + np.random.default_rng(seed).normal(0, NOISE, len(queue)))
        disturbed.triples, disturbed.positions, answers = queue.triples, queue.positions, {}
        while len(answers) < min(budget, len(queue)):
            for row in review_order(disturbed, answers).order[: min(options.batch, budget - len(answers))]:
                answers[queue.triples[row]] = "wrong" if truth[queue.triples[row]] else "correct"
        found.append(Counter(answers.values())["wrong"])
    errors = sum(truth[triple] for triple in queue.triples)
    print(f"{options.graph}: {errors:,} errors among {len(queue):,} triples. In {budget} reviews:")
    print(f"  {unlearnt} in the order that has no labels")
    print(f"  {np.mean(found):.1f} reordering after every {options.batch}. By seed: {found}")


def top(options):
    """Count the model-labelled verdicts on the first triples."""
    doubts = read_doubts(options.workspace / paths.DOUBT).sort_by([("suspicion", "descending")]).slice(0, TOP)
    rows = [row for row in doubts.to_pylist() if options.half in (None, pools.half_of(row["head"]))]
    triples, pool = [tuple(row[column] for column in pools.TRIPLE) for row in rows], f"{options.graph}-suspects"
    judged = pools.verdicts(pool, options.half)
    for half in [options.half] if options.half else [*pools.HALVES, None]:
        counts = Counter(judged.get(each, "unjudged") for each in triples if half in (None, pools.half_of(each[0])))
        print(f"{options.graph}, {half or 'both halves'}: {dict(counts.most_common())} of {counts.total()}")
    false = Counter(row["kind"] for row, triple in zip(rows, triples, strict=True) if judged.get(triple) == "false")
    kinds = Counter(row["kind"] for row in rows).most_common()
    print("False, by kind:", ", ".join(f"{kind} {false[kind]} of {count}" for kind, count in kinds))
    sheet = options.sheet or Path(f"{pool}-unjudged.tsv")
    if count := pools.write_blind_sheet(pool, triples, sheet):
        print(f"Judge the {count} triples in {sheet}, and add them with `benchmarks/pools.py add {pool} {sheet}`.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=["reviews", "top"])
    parser.add_argument("graph")
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--half", choices=pools.HALVES)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--reviews", type=int)
    parser.add_argument("--batch", type=int, default=10, help="the reviews between two reorderings")
    parser.add_argument("--sheet", type=Path, help="where to write the unjudged triples")
    arguments = parser.parse_args()
    {"reviews": reviews, "top": top}[arguments.task](arguments)
