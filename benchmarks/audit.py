"""The audit's guarantees and costs, by simulation of the product's own gate and estimator.

python benchmarks/audit.py [gate] [releases] [baselines] [coverage]
"""

import sys

import numpy as np
import pyarrow as pa
from common import DATA, print_table
from scipy.special import expit, logit, ndtri
from scipy.stats import binom

from kgmill.audit.comparison import methods, read_labelled
from kgmill.audit.settings import Costs, EstimateSettings
from kgmill.audit.simulation.runs import Labelled, simulate_design, simulate_gate, synthetic
from kgmill.audit.statistics.costs import hours
from kgmill.audit.statistics.deletions import DOUBTFUL, deletion_p_value
from kgmill.audit.statistics.gate import GateRule, run_gates
from kgmill.audit.statistics.intervals import exact_coverage, nominal_level

RULE, COSTS, RUNS = GateRule(0.9, 0.05, 500), Costs(), 4000
GRAPHS = ("yago", "nell", "dbpedia", "factbench")
TRIAL_HOURS = {
    "SRS, Wald": (0.61, 1.93, 3.55, 6.37),
    "TWCS, Wald": (0.42, 1.56, 2.81, 3.09),
    "TWCS, Wilson": (0.47, 1.60, 2.71, 3.11),
    "TWCS, aHPD": (0.41, 1.38, 2.54, 3.12),
    "SRS": (0.88, 2.80, 4.79, 7.17),
}
"""From a separate implementation of the same rules."""


def labelled(name):
    return read_labelled(DATA / "labelled" / f"{name}.tsv")


def fixed_size(accuracy, power):
    """The fewest labels with which an exact binomial test passes a graph of this accuracy so often."""
    sizes = np.arange(1, 5000)
    allowed = binom.ppf(RULE.risk, sizes, 1 - RULE.threshold) - 1
    return int(sizes[binom.cdf(allowed, sizes, 1 - accuracy) >= power][0])


def gate(rng):
    def runs(accuracy, count=RUNS, size=1_000_000):
        return simulate_gate(synthetic(np.ones(size, int), accuracy, 0, rng), RULE, COSTS, count, rng)

    def rows():
        for size in (1_000_000, 1000, 100):
            yield f"False passes at 0.90, N = {size:,}", f"{runs(0.9, 40_000, size).passed.mean():.2%}"
        for accuracy in (0.99, 0.97, 0.95, 0.93, 0.8):
            result = runs(accuracy, 40_000 if accuracy == 0.97 else RUNS)
            yield f"Hours at {accuracy}; passes", f"{result.hours.mean():.2f}; {result.passed.mean():.2%}"
            if accuracy == 0.97:
                for power in (result.passed.mean(), 0.95):
                    size = fixed_size(accuracy, power)
                    ratio = hours(size, size, COSTS) / result.hours.mean()
                    yield f"A fixed-size exact test of power {power:.3%}", f"{size} labels, {ratio:.2f}× the hours"
        yield "Labels if all are correct / all wrong", f"{runs(1, 1).labels[0]} / {runs(0, 1).labels[0]}"
        for size in (100, 200, 500, 1000, 2000, 10_000, np.inf):
            steps = min(size, 1000)
            worst = exact_coverage(np.arange(steps // 2, steps + 1) / steps, 0.05, nominal_level(0.05, 0.95), size)
            yield f"Least exact coverage, N = {size}", f"{worst.min():.2%}"
        for name in GRAPHS:
            result = simulate_gate(labelled(name), RULE, COSTS, RUNS, rng)
            yield f"{name}: passes, fails", f"{result.passed.mean():.2%}, {result.failed.mean():.2%}"

    print_table(["Check", "Figure"], rows())


def history(rng, first, later, fixed):
    """Twelve releases of a million triples, each adding 10% and deleting 5%. Only the order's start is held.

    The graph starts at accuracy `first`, and additions have `later`. Users also delete a share, `fixed`, of the
    errors that each audit finds. Yields the new labels that each audit needs, and whether it passes.
    """
    sizes = 900 * 1.05 ** np.arange(11)
    births = rng.choice(12, (RUNS, 2180), p=np.r_[900, sizes / 10] / (900 + sizes.sum() / 10))
    deaths = births + rng.geometric(0.05, births.shape)
    correct = rng.random(births.shape) < np.where(births, later, first)
    drawn, known, passed_with = np.zeros((3, *births.shape), bool)
    for release in range(12):
        gone, errors = deaths <= release, known & ~correct
        others = drawn & ~errors
        blind = deletion_p_value(*(group.sum(axis=1) for group in (errors & gone, errors, others & gone, others)))
        kept = errors & gone & ~(passed_with & (blind >= DOUBTFUL)[:, None])
        frame = (births <= release) & ~gone | kept
        order = np.argsort(~frame, axis=1, kind="stable")[:, : RULE.cap]
        result = run_gates(np.take_along_axis(correct, order, axis=1), round(1e6 * 1.05**release), RULE)
        position = np.where(frame, np.cumsum(frame, axis=1), np.inf)
        fresh = (position <= result.used[:, None]) & ~known
        yield fresh.sum(axis=1).mean(), result.passed.mean()
        known |= fresh
        drawn |= position <= RULE.cap
        passed_with |= kept & result.passed[:, None]
        deaths[fresh & ~correct & (rng.random(births.shape) < fixed)] = release + 1


def releases(rng):
    def row(accuracy, fixed):
        labels, passed = np.array(list(history(rng, accuracy, accuracy, fixed))).T
        fresh = run_gates(rng.random((RUNS, RULE.cap)) < accuracy, 1_000_000, RULE).used.mean()
        later = hours(labels[1:].mean(), labels[1:].mean(), COSTS)
        return accuracy, f"{fixed:.0%}", f"{later:.2f}", f"{fresh / labels.mean():.2f}×", f"{passed[-1]:.1%}"

    header = ["Accuracy", "Errors found deleted", "Hours per later release", "Fresh samples cost", "Twelfth passes"]
    print_table(header, (row(*case) for case in ((0.99, 0), (0.97, 0), (0.95, 0), (0.97, 1), (0.95, 1))))
    print()
    # A third of the first graph is left by the twelfth release, which makes its accuracy 0.90.
    decay = ([f"{fixed:.0%}", f"{list(history(rng, 0.97, 0.8651, fixed))[-1][1]:.1%}"] for fixed in (0, 0.1, 0.3, 1))
    print_table(["Errors found deleted", "False passes of a graph that decays from 0.97 to 0.90"], decay)


def baselines(rng):
    graphs = [labelled(name) for name in GRAPHS]

    def cell(graph, method, trial):
        result = simulate_design(graph, method.settings, COSTS, RUNS, rng, method.baseline)
        return f"{result.hours.mean():.2f} ({result.hours.mean() / trial - 1:+.1%}) / {result.covered.mean():.1%}"

    chosen = [method for method in methods(EstimateSettings()) if method.name in TRIAL_HOURS]
    rows = ([m.name, *(cell(g, m, h) for g, h in zip(graphs, TRIAL_HOURS[m.name], strict=True))] for m in chosen)
    print_table(["Hours (against the trial) / coverage", *GRAPHS], rows)


def with_extras(graph, rng):
    """Scores, weights and versions, for the designs that need them. Later versions hold more of the errors."""
    size, correct = len(graph.correct), graph.correct
    gap = 2**0.5 * ndtri(0.9)
    calibrated = expit(logit(correct.mean()) + gap * (rng.normal(size=size) + gap * (correct - 0.5)))
    columns = {
        "score": calibrated,
        "blind": np.where(correct | (rng.random(size) < 0.5), 0.99, 0.01),
        "heft": rng.lognormal(0, 1.5, size),
        "version": np.searchsorted([0.55, 0.7, 0.8, 0.9], rng.random(size) ** np.where(correct, 1, 0.5)) + 1,
    }
    return Labelled(pa.table({**dict(zip(graph.table.column_names, graph.table.columns, strict=True)), **columns}))


def coverage(rng):
    offered = {method.name: method.settings for method in methods(EstimateSettings()) if not method.baseline}
    offered |= {
        "TWCS by score, neyman": EstimateSettings(design="stratified", strata="score", allocation="neyman"),
        "TWCS, reservoir": EstimateSettings(design="twcs", update="reservoir"),
        "TWCS, a stratum per update": EstimateSettings(design="twcs", update="stratified"),
        "SRS, weighted by importance": EstimateSettings(importance="heft"),
        "SRS, scores of AUC 0.9": EstimateSettings(score_assisted=True),
        "SRS, sure scores blind to half the errors": EstimateSettings(score_assisted=True),
    }
    real = [with_extras(labelled(name), rng) for name in GRAPHS]
    made = [
        with_extras(synthetic(np.minimum(rng.zipf(1.9, 3000), 300), accuracy, bunching, rng), rng)
        for accuracy in (0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
        for bunching in (0.3, 0.95)
    ]

    def run(graph, name):
        if "blind" in name:
            graph = Labelled(graph.table.drop_columns("score").rename_columns({"blind": "score"}))
        return simulate_design(graph, offered[name], COSTS, 2000, rng)

    def row(name):
        cells = [f"{(result := run(graph, name)).hours.mean():.2f} / {result.covered.mean():.1%}" for graph in real]
        return name, *cells, f"{min(run(graph, name).covered.mean() for graph in made):.1%}"

    print_table(["Hours / coverage", *GRAPHS, "Worst of 12 synthetic"], map(row, offered))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (gate, releases, baselines, coverage)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen](np.random.default_rng(0))
        print()
