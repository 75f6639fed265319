"""What changed and what to do about it, in plain sentences with examples by name."""

import shlex
from pathlib import Path, PurePosixPath
from typing import Any

from kgmill.audit.change_outcome import CHANGES, SliceCheck
from kgmill.audit.paths import AuditPaths
from kgmill.audit.sampling.ordering import as_table
from kgmill.audit.statistics import Verdict
from kgmill.graph.naming import Names
from kgmill.graph.words import readable
from kgmill.io.sql import Connection
from kgmill.labels.store import NAME, Triple
from kgmill.runtime.wording import counted

EXAMPLES = 3
SLICES_SHOWN = 8
LONGEST_NAME = 50

_EXAMPLES = """
    with marked as (select *, true as is_error from errors)
    select head, relation, tail, before, literal from changes left join marked using (head, relation, tail)
    where slice = $name order by is_error nulls last, relation, head, tail limit $count
"""


def describe_slice(db: Connection, check: SliceCheck, errors: list[Triple], graph: Path, baseline: Path) -> str:
    """Return what changed in a slice. The examples begin with the changes that were found wrong."""
    db.register("errors", as_table(errors))
    rows = db.sql(_EXAMPLES, params={"name": check.name, "count": EXAMPLES}).to_arrow_table().to_pylist()
    facts = [fact for row in rows for fact in (row, row["before"]) if fact]
    ids = [(fact["head"], fact["relation"], fact["tail"]) for fact in facts]
    relation = (rows[0]["before"] or rows[0])["relation"]
    part = check.part.removesuffix(f" {relation}") if check.scope == "field" else check.part
    ids.append((part, part, part))
    today, before = Names.of(graph, ids), Names.of(baseline, ids)
    names = Names(before.entities | today.entities, before.relations | today.relations)
    examples = "; ".join(_example(row, names, with_relation=check.scope not in ("relation", "field")) for row in rows)
    subject = (
        f"`{names.relation(relation)}` of `{names.entity(part)}`" if check.scope == "field" else _part(check, names)
    )
    return f"{subject}: {_what_happened(check, any(row['literal'] for row in rows))}, such as {examples}"


def summarise(verdict: Verdict, slices: list[SliceCheck], changes: int, unchecked: int) -> str:
    """Return the verdict on the changes, with a line for each slice that it rests on."""
    if verdict == "pass":
        sentences = [f"Compared with the last pass: {counted(changes, 'change')}."]
        if unchecked:
            sentences.append(f"Too few for a check, and kept for a later one: {unchecked:,}.")
        shown = slices
    else:
        heading = "Held: these changes since the last pass need" if verdict == "needs_labels" else ""
        wanted = sum(each.labels_wanted for each in slices if not each.accepted)
        sentences = [f"{heading} about {counted(wanted, 'label')}." if heading else "Blocked: a change looks wrong."]
        uncleared = [each for each in slices if not each.is_cleared]
        shown = [each for each in uncleared if heading or each.verdict != "needs_labels"]
    lines = [f"{each.text}.{_finding(each)}" for each in shown[:SLICES_SHOWN]]
    if len(shown) > SLICES_SHOWN:
        lines.append(f"and {counted(len(shown) - SLICES_SHOWN, 'more slice')}.")
    return "\n  ".join([" ".join(sentences), *lines])


def next_step(verdict: Verdict, paths: AuditPaths, sheet: Path | None, listed_in: Path) -> str:
    """Return what the owner can do about a change that is held or blocked."""
    if verdict == "pass":
        return ""
    accept = paths.rerun.replace("kgmill run", "kgmill run --accept-changes")
    accept = accept if paths.in_workspace else f"{paths.rerun} --accept-changes"
    ending = f"If the change is meant, run `{accept}`. Every change is listed in {listed_in / CHANGES}."
    if verdict != "needs_labels":
        return f"Repair the source, and run `{paths.rerun}` again. {ending}"
    how = f"label with `kgmill annotate{paths.option}`"
    if sheet:
        how += f", or fill in {sheet} and run `kgmill labels import {shlex.quote(str(sheet))}{paths.option}`"
    return f"Repair the source if it is broken. Otherwise {how}. Then run `{paths.rerun}` again. {ending}"


def _finding(check: SliceCheck) -> str:
    """Return what the labels showed, with a space before it, or nothing if there are none."""
    if check.accepted:
        return " You accepted it."
    if not check.labels_used:
        return ""
    found = "still true or uncertain" if check.kind == "removed" else "wrong"
    return f" Of {check.labels_used:,} labelled, {check.errors:,} {'is' if check.errors == 1 else 'are'} {found}."


def _part(check: SliceCheck, names: Names) -> str:
    if check.scope == "relation":
        return "Names" if check.part == NAME else f"`{names.relation(check.part)}`"
    if check.scope == "type":
        return f"The type `{names.entity(check.part)}`"
    if check.scope == "source":
        return f"The {'source' if check.part_size else 'new source'} {PurePosixPath(check.part).name or check.part}"
    return "Across the graph"


def _what_happened(check: SliceCheck, is_literal: bool) -> str:
    noun = "name" if check.part == NAME else "value" if is_literal or check.kind == "replaced" else "triple"
    were = "was" if check.size == 1 else "were"
    over_time = "" if check.recent else " over several runs"
    if check.kind in ("added", "breaching"):
        which = " that break a constraint" if check.kind == "breaching" else ""
        to = f" to {check.part_size:,}" if check.part_size else ""
        return f"{counted(check.size, noun)}{which} {were} added{to}{over_time}"
    verb = "moved to another relation or turned round" if check.kind == "moved" else check.kind
    if check.size > check.part_size:
        return f"{counted(check.size, noun)} {were} {verb}{over_time}"
    return f"{check.size:,} of {counted(check.part_size, noun)} {were} {verb}{over_time}"


def _example(row: dict[str, Any], names: Names, with_relation: bool) -> str:
    """Return one change, such as "Albania, Tirana → Athina"."""

    def head(fact: dict[str, str]) -> str:
        return _short(names.entity(fact["head"]))

    def tail(fact: dict[str, str]) -> str:
        return _short(fact["tail"] if row["literal"] else names.entity(fact["tail"]))

    def whole(fact: dict[str, str]) -> str:
        return f"{head(fact)}, {names.relation(fact['relation'])}, {tail(fact)}"

    before = row["before"]
    if row["relation"] == NAME:
        return f"{readable(row['head'])}, {tail(before)} → {tail(row)}" if before else tail(row)
    if before and (before["head"], before["relation"]) != (row["head"], row["relation"]):
        return f"({whole(before)}) → ({whole(row)})"
    subject = head(row) + (f", {names.relation(row['relation'])}" if with_relation else "")
    return f"{subject}, {tail(before)} → {tail(row)}" if before else f"{subject}, {tail(row)}"


def _short(name: str) -> str:
    """Return the start of a name, on one line and without control characters."""
    text = " ".join("".join(letter if letter.isprintable() else " " for letter in name).split())
    return text if len(text) <= LONGEST_NAME else f"{text[:LONGEST_NAME]}…"
