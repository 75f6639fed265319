"""`kgmill plan` and `kgmill simulate`."""

import json
import tempfile
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from kgmill.cli import Commands, add_command
from kgmill.cli.audit import add_setting_options, settings_from
from kgmill.errors import UsageError


def register(commands: Commands) -> None:
    """Add the two commands."""
    parser = add_command(commands, "plan", plan)
    add = parser.add_argument
    add("sources", metavar="SRC", nargs="*", help="default: this workspace's graph, or else any large graph")
    add("--size", type=int, metavar="N", help="plan for a graph of N triples instead")
    add("--accuracy", type=float, nargs="+", default=[], metavar="A", help="that the graph might have")
    add("--bunching", type=float, default=0.3, metavar="B", help="of errors by entity, from 0 to 1 (default: 0.3)")
    add_setting_options(parser)

    parser = add_command(commands, "simulate", simulate)
    add = parser.add_argument
    add("file", metavar="FILE", type=Path, help="a table of head, relation, tail and label")
    add("--runs", type=int, default=1000, metavar="N", help="audits for each design (default: 1000)")
    add("--seed", type=int, default=0, metavar="N")
    add("--plot", type=Path, default=Path("kgmill-simulate.png"), metavar="FILE", help="(default: %(default)s)")
    add_setting_options(parser)


def plan(arguments: Namespace) -> None:
    """Say how many labels and hours an audit will take, and what the next labels should release."""
    import numpy as np

    from kgmill.audit.audit import outlooks
    from kgmill.audit.planning import LARGEST, entity_sizes, plan
    from kgmill.audit.settings import AuditSettings
    from kgmill.audit.statistics.costs import hours
    from kgmill.extraction.extract import extract
    from kgmill.tasks import paths
    from kgmill.tasks.audit import audit_paths
    from kgmill.tasks.stage import load

    if not all(0 <= share <= 1 for share in (*arguments.accuracy, arguments.bunching)):
        raise UsageError("--accuracy and --bunching must be between 0 and 1, as in --accuracy 0.95.")
    if arguments.size is not None and (arguments.size < 1 or arguments.sources):
        raise UsageError("--size is a number of triples, 1 or more, in place of a source.")
    settings = settings_from(arguments, load(AuditSettings).model_dump() if paths.PARAMS.exists() else None)
    sizes, subject = None, "a large graph with a new entity in every triple"
    if arguments.sources:
        with tempfile.TemporaryDirectory(prefix="kgmill-") as scratch:
            extract(arguments.sources, Path(scratch, "graph"))
            sizes, subject = entity_sizes(Path(scratch, "graph", "triples")), "this graph"
    elif arguments.size:
        sizes, subject = np.ones(min(arguments.size, LARGEST), np.int64), f"{arguments.size:,} triples"
    elif paths.PARAMS.exists() and paths.TRIPLES.exists():
        sizes, subject = entity_sizes(paths.TRIPLES), "this workspace's graph"
    forecasts = plan(settings, sizes, arguments.accuracy, arguments.bunching)
    if arguments.json:
        print(json.dumps([*map(asdict, forecasts)], indent=1))
        return
    print(f"The gate at {100 * settings.threshold:g}%, on {subject}:\n")
    _print_table(
        {
            "If accuracy is": f"{forecast.accuracy:.1%}",
            "Passes": f"{forecast.passes:.0%}",
            "Fails": f"{forecast.fails:.0%}",
            "Inconclusive": f"{forecast.inconclusive:.0%}",
            "Labels": f"{forecast.labels:.0f}",
            "9 in 10 within": f"{forecast.labels_at_worst}",
            "Hours": f"{forecast.hours:.1f}",
        }
        for forecast in forecasts
    )
    print(f"\nThe optional estimate to ±{100 * settings.estimate.margin:g} points, which reuses the gate's labels:\n")
    _print_table(
        {
            "If accuracy is": f"{forecast.accuracy:.1%}",
            "SRS labels": f"{forecast.estimate_labels:.0f}",
            "SRS hours": f"{forecast.estimate_hours:.1f}",
            "TWCS hours": f"{forecast.twcs_hours:.1f}",
            "Best per_entity": f"{forecast.per_entity}",
        }
        for forecast in forecasts
    )
    most = hours(float(settings.round_budget), float(settings.round_budget), settings.costs)
    print(f"\nA round of additions consumes at most {settings.round_budget:,} labels, or {most:.1f} hours.")
    if (
        not (arguments.sources or arguments.size or settings.reference)
        and paths.CANDIDATES.exists()
        and paths.SALT.exists()
    ):
        for outlook in outlooks(audit_paths(), settings):
            print(outlook.text)


def simulate(arguments: Namespace) -> None:
    """Compare the sampling designs on a fully labelled graph, for cost and real coverage."""
    from kgmill.audit.comparison import compare, plot, read_labelled

    if not 1 <= arguments.runs <= 1_000_000 or arguments.seed < 0:
        raise UsageError("--runs must be between 1 and 1,000,000, and --seed must be 0 or more.")
    if arguments.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise UsageError("--plot must end in .png, .svg or .pdf.")
    settings = settings_from(arguments)
    result = compare(read_labelled(arguments.file), settings, arguments.runs, arguments.seed)
    plot(result, arguments.plot)
    if arguments.json:
        print(json.dumps(asdict(result), indent=1))
        return
    print(f"{result.triples:,} triples, {result.accuracy:.1%} correct. Means of {result.runs:,} runs:\n")
    _print_table(
        {
            "Design": f"{trial.method} (baseline)" if trial.baseline else trial.method,
            "Hours": f"{trial.hours:.2f}",
            "Labels": f"{trial.labels:.0f}",
            "Coverage": f"{trial.coverage:.1%}",
            "Width": f"{trial.width:.3f}",
            "Bias": f"{trial.bias:+.3f}",
        }
        for trial in result.trials
    )
    gate = result.gate
    print(
        f"\nThe gate at {100 * settings.threshold:g}% passes in {gate['passed']:.1%} of runs and fails in "
        f"{gate['failed']:.1%}, after {gate['labels']:.0f} labels or {gate['hours']:.2f} hours.\n"
        f"The best per_entity here is {result.best_per_entity}. The plot is {arguments.plot}."
    )


def _print_table(records: Iterable[dict[str, str]]) -> None:
    """Print rows under their keys, with the first column aligned left and the others right."""
    rows = list(records)
    lines = [list(rows[0]), *(list(row.values()) for row in rows)]
    name_width, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    for name, *cells in lines:
        print(name.ljust(name_width), *map(str.rjust, cells, widths), sep="  ")
