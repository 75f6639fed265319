"""How a run ended: its exit code, the lines that the terminal shows, and the report that says the same."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kgmill.errors import Exit, KgmillError
from kgmill.release.history import ADDED
from kgmill.release.store import TRIPLES
from kgmill.runtime.wording import counted
from kgmill.tasks import paths
from kgmill.tasks.run_report import run_end, write_report

FACTS_SHOWN = 5
FACTS_CONSIDERED = 1000
"""The facts shown are chosen among this many of the best additions."""


@dataclass(frozen=True)
class RunResult:
    """What a run came to. As a string, it is the summary that `kgmill run` prints."""

    exit_code: Exit
    lines: list[str]
    verdict: str | None = None
    """The audit's verdict if the run got that far, or that of the gate on what changed if it stopped the run."""
    labels_wanted: int = 0
    release: Path | None = None
    """The release that this run published, or found unchanged."""

    def __str__(self) -> str:
        return "\n".join(self.lines)


def conclude(root: Path, finished: Sequence[str], stage: str | None, error: KgmillError | None) -> RunResult:
    """Write the report of a run and return its result, so that the two have one exit code.

    `finished` names the stages that are up to date. `stage` is the one that `error` stopped, or else the last one.
    """
    end = run_end(root, finished, stage, error)
    outcome = end.outcome
    exit_code = error.exit_code if error else outcome.exit_code if outcome else Exit.DONE
    write_report(root, replace(end, exit_code=exit_code))
    if changes := end.changes:
        lines = [f"Verdict: {changes.summary}", f"Next:    {changes.next_step}", f"Report:  {root / paths.REPORT}"]
        return RunResult(exit_code, [*lines, "Release: none from this run"], changes.verdict, changes.labels_wanted)
    if not outcome:
        return RunResult(exit_code, [str(error) if error else "Done."])

    release = root / paths.RELEASES / end.publication.record.name if end.publication else None
    lines = _describe_additions(release) if release else []
    lines.append(f"Verdict: {outcome.summary}")
    if outcome.forecast:
        lines.append(f"Outlook: {outcome.forecast}")
    if exit_code != outcome.exit_code:
        lines.append(f"Stopped: {error}")
    elif outcome.next_step:
        lines.append(f"Next:    {outcome.next_step}")
    lines.append(f"Report:  {root / paths.REPORT}")
    lines.append(f"Release: {release or 'none from this run'}")
    return RunResult(exit_code, lines, outcome.verdict, outcome.labels_wanted, release)


def _describe_additions(release: Path) -> list[str]:
    """Return lines that count a release's additions and show a few."""
    import pyarrow.compute as pc

    from kgmill.graph.naming import Names
    from kgmill.graph.tables import TRIPLE, read_table

    additions = read_table(release / TRIPLES, [*TRIPLE, "origin", "score"]).filter(pc.field("origin").isin(ADDED))
    if not len(additions):
        return ["No addition is certified, so the release holds the existing graph alone."]
    # The best fact of each of several relations says more than the very best few, which are all alike.
    best_of_relation: dict[str, list[str]] = {}
    for row in additions.sort_by([("score", "descending")]).slice(0, FACTS_CONSIDERED).to_pylist():
        best_of_relation.setdefault(row["relation"], [row[column] for column in TRIPLE])
    shown = list(best_of_relation.values())[:FACTS_SHOWN]
    names = Names.of(release, shown)
    implied = len(additions.filter(pc.field("origin") == "implied"))
    sizes = {"addition": len(additions) - implied, "implied fact": implied}
    added = " and ".join(counted(size, noun) for noun, size in sizes.items() if size)
    return [f"Added to the graph: {added}, such as", *("  " + " | ".join(names.triple(fact)) for fact in shown)]
