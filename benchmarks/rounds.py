"""What rounds release for their labels, what a source's edits teach, and how often a round breaks its guarantee.

python benchmarks/rounds.py labels GRAPH WORKSPACE     true facts released for 300 labels, as a mean over salts
python benchmarks/rounds.py commands GRAPH WORKSPACE   the same for one salt, on sheets and through the real commands
python benchmarks/rounds.py implied WORKSPACE          implied facts released for 100 labels, with errors planted
python benchmarks/rounds.py edits GRAPH WORKSPACE      later additions in one half's top 500, after the other's edits
python benchmarks/rounds.py guarantee                  simulated rounds that release a set below the threshold

WORKSPACE has had a `kgmill run` on the whole graph, and is only read. The judged pool answers. If it lacks a triple
that is asked about or released, the script writes all those to a blind sheet and gives no figure. The new verdicts may
change the order, so this can take a few turns. --depth cuts the candidates short, as the setting complete.limit does.
"""

import argparse
import csv
import hashlib
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pools
import pyarrow as pa
import pyarrow.parquet as pq
from common import command, print_table
from scipy.special import expit

from kgmill.audit.history.frozen_rounds import new_sample
from kgmill.audit.history.ledger import Lesson
from kgmill.audit.opening import LEAST_SUSPICION, NextRound
from kgmill.audit.outcome import Outcome
from kgmill.audit.sampling.ordering import as_table, as_triples
from kgmill.audit.settings import AuditSettings
from kgmill.audit.statistics.certificates import Sample
from kgmill.audit.statistics.gate import UNLABELLED
from kgmill.audit.statistics.steps import Planner
from kgmill.graph.support import resting_on
from kgmill.graph.tables import TRIPLE, read_table
from kgmill.io.sql import database
from kgmill.learning.candidates import candidate_queue, unfit_to_support
from kgmill.learning.edits import learn_from_edits
from kgmill.tasks import paths
from kgmill.tasks.audit import audit_paths

SETTINGS = AuditSettings()
FOUND = paths.DISCOVERY / "candidates.parquet"
REFIT = 10
"""After a round, candidates are checked one by one, and ordered again after this many."""


def doubted_in(workspace, queue):
    file = workspace / paths.DOUBTS
    return unfit_to_support(
        read_table(file, [*TRIPLE, "suspicion"]) if file.exists() else None, {}, LEAST_SUSPICION[queue]
    )


def frozen(queue, proposed, truth, doubted=(), on_sheets=False):
    """Answer a round's lessons. Return their verdicts, and the opening and the ranking that follow them."""
    verdicts = {}
    while True:
        upcoming = NextRound(queue, audit_paths(Path(__file__)), SETTINGS, 1, 1, verdicts, doubted, len(verdicts))
        event, table = upcoming.record(proposed, proposed)
        if not isinstance(event, Lesson):
            return verdicts, event, table
        verdicts = verdicts | {
            triple: truth[triple] for triple in as_triples(table[: None if on_sheets else event.batch])
        }


def certify(db, opening, ranking, is_true, salt, labels, on_sheets=False):
    """Sample a frozen ranking with at most so many labels. Return the sample, the rows labelled and those certified."""
    sample = new_sample(db, opening, ranking, str(salt), SETTINGS.threshold, SETTINGS.risk)
    chances, budget = ranking["chance"].to_numpy(), SETTINGS.round_budget - opening.taught
    known, steps, reaches = np.full(len(ranking), UNLABELLED, np.int8), [], []

    def labels_of(rows):
        if on_sheets:
            return known[rows]
        return np.where(np.arange(len(rows)) < labels - len(sample.rows), is_true[rows], UNLABELLED).astype(np.int8)

    while True:
        planner = Planner(sample := Sample(sample.clocks, sample.groups, sample.rule), chances, reaches=reaches)
        awaited, steps = planner.run(labels_of, budget, steps), sample.steps
        known[sample.rows] = sample.labels
        if not awaited or not (left := labels - np.count_nonzero(known != UNLABELLED)):
            break
        if (reach := planner.next_reach(awaited, budget)) and reach not in reaches:
            steps.append(awaited._replace(draws=len(sample.rows) - sum(step.draws for step in steps)))
            reaches.append(reach)
        else:
            sheet = np.concatenate(planner.wanted(awaited, planner.forecast(), budget - len(sample.rows)))
            sheet = sheet[known[sheet] == UNLABELLED][:left]
            known[sheet] = is_true[sheet]
    certified = sample.frame(sample.certificate.step if sample.certificate else None) & (known != 0)
    return sample, np.flatnonzero(known != UNLABELLED), certified


class Pool(dict):
    """Whether each judged triple is true. It notes every other triple that is asked for, so that none is counted."""

    def __init__(self, graph, half, found):
        self.name, self.unjudged = f"{graph}-candidates", set()
        self.scores = dict(zip(as_triples(found), found["score"].to_pylist(), strict=True))
        super().__init__({triple: verdict == "true" for triple, verdict in pools.verdicts(self.name, half).items()})

    def __missing__(self, triple):
        self.unjudged.add(triple)
        return (
            self.scores.get(triple, 0) > 0.4
        )  # With this guess the run can go on, and list what else it is likely to need.

    def require_judged(self):
        if self.unjudged:
            count = pools.write_blind_sheet(self.name, self.unjudged, sheet := Path(f"{self.name}-unjudged.tsv"))
            raise SystemExit(f"{count:,} triples need judging. Fill in {sheet}, run `pools.py add`, and start again.")


def judged_candidates(arguments):
    """Return the candidates, and the pool that answers for them."""
    found = read_table(arguments.workspace / FOUND)[: arguments.depth]
    pool = Pool(arguments.graph, arguments.half, found)
    if arguments.half:
        found = found.filter([pools.half_of(head) == arguments.half for head in found["head"].to_pylist()])
    if arguments.judged_only:
        before, found = len(found), found.filter([triple in pool for triple in as_triples(found)])
        print(f"{before - len(found):,} unjudged candidates are left out, so these are not a real run's figures.\n")
    return found, pool


def print_releases(releases, found, truth, labels):
    """Print the mean of some releases, for each half of the heads and for all."""
    rows = []
    for half in (*pools.HALVES, None):
        own = [[truth[t] for t in release if half in (None, pools.half_of(t[0]))] for release in releases]
        read = sum(truth[t] for t in as_triples(found[:labels]) if half in (None, pools.half_of(t[0])))
        if read:
            true = [sum(each) for each in own]
            spread = f"{min(true):,} to {max(true):,}"
            precision = f"{sum(true) / max(1, sum(map(len, own))):.1%}"
            rows.append(
                [half or "all", f"{np.mean(true):,.0f}", spread, precision, read, f"{np.mean(true) / read:.2f}"]
            )
    truth.require_judged()
    print_table(["Heads", "True facts released", "Range", "Precision", "By reading from the top", "Ratio"], rows)


def labels(arguments):
    found, truth = judged_candidates(arguments)
    doubted = doubted_in(arguments.workspace, "candidates")
    taught, opening, ranking = frozen("candidates", found, truth, doubted, arguments.sheets)
    truth.require_judged()  # The ranking depends on the lessons, so they are judged first.
    queue, triples = candidate_queue(found), as_triples(ranking)
    guesses = np.random.default_rng(0).random(len(ranking)) < ranking["chance"].to_numpy()
    is_true, releases, deepest = np.array(list(map(truth.get, triples, guesses)), np.bool_), [], 0
    with database() as db:
        for salt in range(arguments.salts):
            left = arguments.labels - len(taught)
            sample, labelled, certified = certify(db, opening, ranking, is_true, salt, left, arguments.sheets)
            deepest = max([deepest, *(step.prefix for step in sample.steps)])
            released = {triples[row] for row in np.flatnonzero(certified)}
            verdicts = taught | {triples[row]: truth[triples[row]] for row in labelled}
            while (left := arguments.labels - len(verdicts)) > 0:
                order = (queue.triples[row] for row in queue.learn(verdicts).order)
                if not (batch := [triple for triple in order if triple not in released][: min(REFIT, left)]):
                    break
                verdicts |= {triple: truth[triple] for triple in batch}
            releases.append(released | {triple for triple, is_hit in verdicts.items() if is_hit})
    print(
        f"{len(found):,} candidates, {resting_on(found, doubted).sum():,} on doubted support. {len(taught)} labels "
        f"taught, and {len(ranking):,} candidates froze, of which samples reached {deepest:,}.\n"
    )
    print_releases(releases, found, truth, arguments.labels)


def commands(arguments):
    """The source's own triples and its implied facts are answered as correct, and are not counted."""
    found, truth = judged_candidates(arguments)
    with tempfile.TemporaryDirectory(prefix="kgmill-") as scratch:
        root, left, spent = Path(scratch, "workspace"), arguments.labels, 0
        skipped = shutil.ignore_patterns(".dvc", ".git", "audits", "releases", "sheets", "[0-9]*-*.json")
        shutil.copytree(arguments.workspace, root, ignore=skipped, copy_function=shutil.copyfile)
        pq.write_table(found, root / FOUND)
        command("complete", module="kgmill.tasks", cwd=root)
        for trip in range(100):
            command("audit", module="kgmill.tasks", cwd=root)
            sheet, outcome = Path(scratch, f"{trip}.csv"), Outcome.load(root / paths.AUDIT)
            if outcome.labels_wanted and left:
                shutil.copyfile(root / outcome.sheet, sheet)
            elif left:
                command("complete", module="kgmill.tasks", cwd=root)
                command("labels", "export", "--queue", "candidates", "--size", min(left, 50), "--out", sheet, cwd=root)
            if not sheet.exists():
                break
            with sheet.open(encoding="utf-8-sig", newline="") as file:
                rows = list(csv.DictReader(file))
            for row in rows:
                triple = tuple(row[name] for name in TRIPLE)
                if row["needed_for"] in ("release", "implied facts"):
                    row["correct"] = "yes"
                    spent += row["needed_for"] == "implied facts"
                elif row["needed_for"] in ("additions", "candidates") and left:
                    row["correct"], left = "yes" if truth[triple] else "no", left - 1
            with sheet.open("w", encoding="utf-8", newline="") as file:
                writer = csv.DictWriter(file, list(rows[0]))
                writer.writeheader()
                writer.writerows(rows)
            command("labels", "import", sheet, "--annotator", "pool", cwd=root)
        added = read_table(root / paths.AUDIT / "additions.parquet").to_pylist()
    print(f"{trip} sheets. {outcome.implied:,} implied facts were released for {spent} more labels.\n")
    released = {tuple(row[name] for name in TRIPLE) for row in added if row["origin"] != "implied"}
    print_releases([released], found, truth, arguments.labels)


def implied(arguments):
    """An implied fact is as true as what it follows from, which no pool judges. So errors are planted at random."""
    facts = read_table(arguments.workspace / paths.IMPLIED)
    doubted = doubted_in(arguments.workspace, "implied")
    _, opening, ranking = frozen("implied", facts, {}, doubted)
    print(f"{len(facts):,} implied facts, of which {len(ranking):,} rest on no doubted triple.\n")

    def row(db, accuracy):
        results = []
        for salt in range(arguments.salts):
            is_true = np.random.default_rng(salt).random(len(ranking)) < accuracy
            _, labelled, certified = certify(db, opening, ranking, is_true, salt, 100, arguments.sheets)
            results.append([(certified & is_true).sum(), len(labelled)])
        return [f"{accuracy:.0%}", *(f"{mean:,.0f}" for mean in np.mean(results, axis=0))]

    with database() as db:
        rows = (row(db, accuracy) for accuracy in (1, 0.99, 0.98, 0.97, 0.95))
        print_table(["If accuracy is", "True facts released", "Labels"], rows)


def edits(arguments):
    """With --later, a workspace that ran after the edits gives today's candidates. Otherwise they stay as they were."""

    def is_edited(head):
        return hashlib.sha256(head.encode()).digest()[0] % 4 == 0 if arguments.half else pools.half_of(head) == "tuning"

    additions, top = pools.later_additions(arguments.graph, arguments.half), 250 if arguments.half else 500
    arrived = {triple for triple in additions if is_edited(triple[0])}
    before, now = (read_table(each / FOUND) for each in (arguments.workspace, arguments.later or arguments.workspace))
    now = now.filter([triple not in arrived for triple in as_triples(now)])
    with tempfile.TemporaryDirectory(prefix="kgmill-") as scratch:
        memory, source = Path(scratch, "memory"), Path(scratch, "triples.parquet")
        for found, added in ((before, []), (now, arrived)):
            pq.write_table(as_table([*pools.triples_of(arguments.graph), *added]), source)
            queue = learn_from_edits(candidate_queue(found), memory, source, "added")
        megabytes = sum(file.stat().st_size for file in memory.iterdir()) / 1e6

    def hits(triples):
        others = [t for t in triples if not is_edited(t[0]) and arguments.half in (None, pools.half_of(t[0]))]
        return len(additions.intersection(others[:top]))

    row = [hits(as_triples(now)), hits(queue.triples[row] for row in queue.learn({}).order), f"{megabytes:.1f}"]
    print_table([f"Later additions in the others' top {top}, by score", "With the edits", "MB kept"], [row])


def simulated_candidates(rng, size=1500):
    """Return candidates whose relations differ in precision, with scores that know little of it, and the truth."""
    relations = rng.choice(12, size, p=(weights := 1 / np.arange(1, 13)) / weights.sum())
    decline = rng.uniform(0, 0.8) * np.log1p(np.arange(size) / 200)
    log_odds = rng.uniform(2, 3.5) - decline + rng.uniform(0.3, 1.2) * rng.normal(size=12)[relations]
    triples = [(f"h{row}", f"r{relation}", f"t{rng.integers(200)}") for row, relation in enumerate(relations)]
    found = as_table(triples, score=pa.array(expit(rng.uniform(2, 6) - decline - np.arange(size) / size)))
    return found, dict(zip(triples, (rng.random(size) < expit(log_odds)).tolist(), strict=True))


def guarantee(arguments):
    """The second row is the worst case: chances that are far too high, and every prefix just below the threshold.

    Every other round is labelled on sheets.
    """

    def taught(rng):
        found, truth = simulated_candidates(rng)
        _, opening, ranking = frozen("candidates", found, truth)
        return opening, ranking, np.array([truth[triple] for triple in as_triples(ranking)], np.bool_)

    def deceived(rng, size=4000):
        is_true = np.arange(size) % 9 != 0
        groups = np.where(~is_true & (rng.random(size) < 0.2), 0, rng.integers(0, 6, size)).astype(str)
        triples = [(f"h{row}", group, "t") for row, group in enumerate(groups)]
        _, opening, _ = frozen("candidates", as_table([], score=pa.array([], pa.float64())), {})
        return opening, as_table(triples, chance=np.full(size, 0.98), group=groups), is_true

    def row(db, name, world, runs):
        sizes, below = [], 0
        for seed in range(runs // arguments.salts):
            opening, ranking, is_true = world(np.random.default_rng(seed))
            for salt in range(arguments.salts):
                *_, certified = certify(db, opening, ranking, is_true, (seed, salt), SETTINGS.round_budget, salt % 2)
                sizes.append(certified.sum())
                below += bool(certified.any() and is_true[certified].mean() < SETTINGS.threshold)
        return [name, f"{len(sizes):,}", f"{np.mean(np.array(sizes) > 0):.1%}", f"{below / len(sizes):.2%}"]

    with database() as db:
        worlds = [
            ("Relations of unequal precision", taught, arguments.runs),
            ("Every prefix at 88.9%, estimated at 98%", deceived, arguments.runs // 4),
        ]
        print_table(["Candidates", "Rounds", "Certified a set", "Below 90%"], (row(db, *each) for each in worlds))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    tasks = parser.add_subparsers(required=True)
    for task in (labels, commands, implied, edits, guarantee):
        add = (own := tasks.add_parser(task.__name__)).add_argument
        own.set_defaults(task=task)
        if task in (labels, commands, edits):
            add("graph")
        if task is not guarantee:
            add("workspace", type=Path)
        add("--half", choices=["tuning"], help="use the tuning half of the heads alone")
        add("--salts", type=int, default=10 if task is guarantee else 50)
        add("--runs", type=int, default=4000)
        add("--labels", type=int, default=300)
        add("--depth", type=int)
        add("--judged-only", action="store_true")
        add("--sheets", action="store_true", help="label whole sheets, and not on the page")
        add("--later", type=Path, metavar="WORKSPACE")
    parsed = parser.parse_args()
    parsed.task(parsed)
