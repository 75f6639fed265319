"""Which breaches are new since the last pass, and the block on those of declared constraints.

A breach is new if the graph of the last pass does not have it. Today's declared constraints are run on that graph, so
one that was only just declared starts with its old breaches old. Nothing here remembers a run, so waiting changes
nothing.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kgmill.errors import BlockedError
from kgmill.graph.checks import between, run_checks
from kgmill.graph.naming import Names
from kgmill.graph.tables import TRIPLE, read_table
from kgmill.io.files import write_parquet
from kgmill.io.hashing import combined
from kgmill.io.sql import database
from kgmill.logic.constraints.checking import check_graph, check_listed
from kgmill.logic.constraints.results import BREACH_KEY, SHAPE, Checked, listed_in
from kgmill.logic.constraints.settings import ConstraintSettings
from kgmill.runtime.wording import counted

STORED = ("constraints.parquet", "breaches.parquet")
"""If the folder of the last pass has its result in these files, nothing need be learnt from it again."""
CONSTRAINTS_SHOWN = 8
EXAMPLES_SHOWN = 3
NEXT_STEPS = (
    "Repair the source, and run again. `kgmill constraints new` lists these breaches. If they are right, judge them "
    "correct, or let them all through with `kgmill constraints waive`."
)

Triple = tuple[str, str, str]


def new_breaches(
    graph: Path,
    last_pass: Path,
    settings: ConstraintSettings,
    today: Checked | None = None,
    check_shapes: Callable[[Path], Checked] | None = None,
) -> pa.Table:
    """Return the breaches that the last pass lacked, of today's declared constraints and of those learnt from it.

    A fault therefore cannot unlearn the constraint that it breaks. `today` is the graph's own result, if it is at
    hand. `check_shapes` must be given if that has breaches of SHACL shapes.
    """
    if today is None:
        today = check_graph(graph, settings.model_copy(update={"learn": False}))
    if all((last_pass / name).exists() for name in STORED):
        before = Checked.read(last_pass / STORED[0], last_pass / STORED[1])
    else:
        before = check_graph(last_pass, settings.model_copy(update={"declared": []}))

    now = {each.id: each for each in listed_in(today.constraints)}
    given_up = {*settings.dismissed, *(name for name, each in now.items() if each.declared)}
    learnt = [each for each in listed_in(before.constraints) if not each.declared and each.id not in given_up]
    learnt = learnt if settings.learn else []
    unchanged = {each.id for each in learnt if each.id in now and now[each.id].constraint == each.constraint}
    parts = [today.breaches.filter(pc.field("declared") | pc.field("constraint").isin(_texts(unchanged)))]
    if unlearnt := [each for each in learnt if each.id not in unchanged]:
        parts.append(check_listed(graph, unlearnt, settings).breaches)
    new = _without(pa.concat_tables(parts), before.breaches)

    # The last pass may have been checked under other constraints than today's.
    declared = new.filter(pc.field("declared"))
    if doubted := [now[name] for name in declared["constraint"].unique().to_pylist() if name in now]:
        new = _without(new, check_listed(last_pass, doubted, settings).breaches)
    if check_shapes and SHAPE in declared["kind"].unique().to_pylist():
        new = _without(new, check_shapes(last_pass).breaches)
    return new


def unsettled(new: pa.Table, answers: Mapping[Triple, str], waived: pa.Table | None = None) -> pa.Table:
    """Return the new breaches of declared constraints that still block.

    A triple that was judged correct is an exception. One that was judged wrong stays out of the release, and so
    settles the breaches that rest on it too.
    """
    blocking = new.filter(pc.field("declared"))
    blocking = blocking if waived is None else _without(blocking, waived)
    if not answers:
        return blocking

    def is_open(row: dict[str, Any]) -> bool:
        if answers.get(_triple(row)) in ("correct", "wrong"):
            return False
        gone = [answers.get(_triple(other)) == "wrong" for other in row["support"] or ()]
        is_among_rivals = row["kind"] in ("one_value", "one_head")
        return not (gone and all(gone) if is_among_rivals else any(gone))

    rows = blocking.select([*TRIPLE, "kind", "support"]).to_pylist()
    return blocking.filter(pa.array(map(is_open, rows), pa.bool_()))


def require_no_new_breach(
    new: pa.Table, graph: Path, answers: Mapping[Triple, str], waived: pa.Table | None = None, advice: str = NEXT_STEPS
) -> None:
    """Raise an error that shows examples if any new breach of a declared constraint is unsettled."""
    blocking = unsettled(new, answers, waived)
    if not len(blocking):
        return  # Great Expectations takes seconds to import, and has nothing to report.
    with database() as db:
        db.register("blocking", blocking)
        db.execute("""
            create table summary as
            select "constraint", count(*) as new_breaches from blocking group by all order by 2 desc, 1
        """)
        counts = dict(db.execute(f"from summary limit {CONSTRAINTS_SHOWN}").fetchall())
        checks = [
            between(name, f"from summary limit 1 offset {place}", "new_breaches", low=0, high=0)
            for place, name in enumerate(counts)
        ]
        failed = [finding.name for finding in run_checks(db, checks) if finding.blocks]
    lines = [f"The graph has {counted(len(blocking), 'new breach')} of declared constraints since the last pass."]
    for name in failed:
        examples = blocking.filter(pc.field("constraint") == name).slice(0, EXAMPLES_SHOWN)
        lines.append(f"  {name}: {counted(counts[name], 'new breach')}")
        lines += [f"    {line}" for line in in_words(examples, graph)]
    if rest := len(blocking) - sum(counts.values()):
        lines.append(f"  Other constraints have {rest:,} more.")
    raise BlockedError("\n".join([*lines, advice]))


def in_words(breaches: pa.Table, graph: Path) -> list[str]:
    """Return a line for each breach, with its triple and its reason."""
    rows = breaches.to_pylist()
    names = Names.of(graph, map(_triple, rows))
    lines = []
    for row in rows:
        head, relation, tail = names.triple(_triple(row))
        fact = " — ".join(filter(None, [head, relation, row["tail"] if row["literal"] else tail]))
        lines.append("".join(c if c.isprintable() else " " for c in f"{fact}: {row['reason']}"))
    return lines


def waive(breaches: pa.Table, folder: Path, last_pass: Path) -> None:
    """Record that these breaches may pass. The record counts only until the next pass, after which they are old."""
    keys = breaches.select(BREACH_KEY).sort_by([(name, "ascending") for name in BREACH_KEY])
    digest = combined(map(str, keys.to_pylist()))[:12]
    write_parquet(folder / f"{last_pass.name}-{digest}.parquet", keys)


def waived_since(folder: Path, last_pass: Path) -> pa.Table | None:
    """Return the breaches that have been waived since the last pass, if any were."""
    files = sorted(folder.glob(f"{last_pass.name}-*.parquet"))
    return pa.concat_tables(map(read_table, files)) if files else None


def _without(breaches: pa.Table, others: pa.Table) -> pa.Table:
    """Return the breaches that are not among the others, in their order."""
    keys = breaches.select(BREACH_KEY).append_column("row", pa.arange(0, len(breaches)))
    return breaches.take(keys.join(others.select(BREACH_KEY), BREACH_KEY, join_type="left anti")["row"].sort())


def _triple(row: Mapping[str, str]) -> Triple:
    return row["head"], row["relation"], row["tail"]


def _texts(texts: set[str]) -> pa.Array:
    return pa.array(sorted(texts), pa.string())
