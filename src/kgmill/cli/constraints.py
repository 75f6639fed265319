"""`kgmill constraints`: list the constraints and their breaches, and decide on them."""

import json
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kgmill.cli import Commands, add_command
from kgmill.errors import KgmillError, did_you_mean
from kgmill.tasks import paths

if TYPE_CHECKING:
    import pyarrow as pa

    from kgmill.logic.constraints.results import Checked

ROWS_SHOWN = 20


def register(commands: Commands) -> None:
    """Add the command and its actions."""
    parser = add_command(commands, "constraints", list_constraints)
    parser.add_argument("--all", action="store_true", help=f"list every one, and not only {ROWS_SHOWN} of each sort")
    parser.add_argument("--relation", help="only the constraints whose text or relation's id holds this")
    parser.add_argument("--json", action="store_true", help="print JSON, with every constraint")
    actions = parser.add_subparsers(title="actions", metavar="ACTION")

    for name, action in (("show", show), ("new", new)):
        parser = add_command(actions, name, action)
        if name == "show":
            parser.add_argument("constraint", metavar="ID")
        parser.add_argument("--all", action="store_true", help=f"list every breach, and not only {ROWS_SHOWN}")
    for name, action in (("accept", accept), ("dismiss", dismiss), ("undo", undo)):
        add_command(actions, name, action).add_argument("constraints", metavar="ID", nargs="+")
    add_command(actions, "waive", waive)


def list_constraints(arguments: Namespace) -> None:
    """List the graph's declared and learnt constraints, with the number of breaches of each."""
    from kgmill.workspace.constraints import decisions

    standing, rows = decisions(Path()), _checked().constraints.to_pylist()
    for row in rows:
        row["decision"] = standing.get(row["constraint"])
    if wanted := (arguments.relation or "").casefold():
        rows = [row for row in rows if wanted in f"{row['relation'] or ''} {row['text']}".casefold()]
    if arguments.json:
        print(json.dumps([row | {"definition": json.loads(row["definition"] or "null")} for row in rows], indent=2))
        return

    for title, declared in (
        ("Declared. A new breach blocks the run.", True),
        ("Learnt. Breaches are suspects.", False),
    ):
        own = [row for row in rows if row["declared"] == declared]
        if declared:
            own.sort(key=lambda row: -row["breaches"])
        if own:
            print(f"{title}\n  {'id':<22} {'breaches':>8} {'cases':>10}")
            print(*map(_line, own if arguments.all else own[:ROWS_SHOWN]), sep="\n")
            print(
                f"  and {len(own) - ROWS_SHOWN:,} more, which --all lists\n"
                if own[ROWS_SHOWN:] and not arguments.all
                else ""
            )
    if dismissed := [name for name, decision in standing.items() if decision == "dismissed"]:
        print(f"Dismissed: {', '.join(dismissed)}\n")
    print(
        "`kgmill constraints show ID` lists breaches, and `accept ID` or `dismiss ID` decides."
        if rows
        else "There are none."
    )


def show(arguments: Namespace) -> None:
    """Show one constraint and its breaches."""
    import pyarrow.compute as pc

    checked = _checked()
    rows = {row["constraint"]: row for row in checked.constraints.to_pylist()}
    if not (row := rows.get(arguments.constraint)):
        raise KgmillError(f"There is no constraint {arguments.constraint!r}.{did_you_mean(arguments.constraint, rows)}")
    print(f"{_printable(row['text'])}. It is {'declared' if row['declared'] else 'learnt'}.")
    if row["definition"]:
        print(f"Definition: {row['definition']}")
    print(f"Breaches: {row['breaches']:,}" + (f", in {row['cases']:,} cases" if row["cases"] is not None else ""))
    _print_breaches(checked.breaches.filter(pc.field("constraint") == arguments.constraint), arguments.all)


def new(arguments: Namespace) -> None:
    """List the breaches of declared constraints that are new since the last pass, and so block the run."""
    blocking, _ = _blocking()
    print(f"New breaches that block: {len(blocking):,}")
    _print_breaches(blocking, arguments.all)


def waive(_: Namespace) -> None:
    """Let the new breaches that the last run found through. After the next pass they are listed as old."""
    from kgmill.logic.constraints import gate
    from kgmill.tasks.constraints import WAIVERS

    blocking, last_pass = _blocking()
    if not len(blocking):
        print("No breach blocks the run, so there is nothing to waive.")
        return
    gate.waive(blocking, WAIVERS, last_pass)
    print(f"Waived new breaches: {len(blocking):,}. Any other new one still blocks. Run `kgmill run` to go on.")


def accept(arguments: Namespace) -> None:
    """Declare learnt constraints in params.yaml, so that a new breach of one blocks the run."""
    from kgmill.workspace.constraints import decide

    for name in arguments.constraints:
        print(f"Accepted: {_printable(decide(Path(), name, 'accepted'))}.")


def dismiss(arguments: Namespace) -> None:
    """Stop checking these constraints, whether they are learnt or declared."""
    from kgmill.workspace.constraints import decide

    for name in arguments.constraints:
        print(f"Dismissed: {_printable(decide(Path(), name, 'dismissed'))}.")


def undo(arguments: Namespace) -> None:
    """Take back the dismissal or the acceptance of these constraints."""
    from kgmill.workspace.constraints import decide

    for name in arguments.constraints:
        print(f"Took back the decision on: {_printable(decide(Path(), name, None))}.")


def _checked() -> "Checked":
    from kgmill.logic.constraints.results import Checked
    from kgmill.tasks.stage import read_params

    read_params()
    if not paths.CONSTRAINTS.exists():
        raise KgmillError("The constraints have not been checked yet. Run `kgmill run constraints`.")
    return Checked.read(paths.CONSTRAINTS, paths.BREACHES)


def _blocking() -> "tuple[pa.Table, Path]":
    """Return the breaches that block the run, and the graph of the last pass."""
    from kgmill.labels.store import LabelStore
    from kgmill.logic.constraints.gate import unsettled, waived_since
    from kgmill.tasks.changes import last_pass
    from kgmill.tasks.constraints import WAIVERS, new_since

    none = _checked().breaches.slice(0, 0)
    if not (before := last_pass()):
        return none, Path()
    return unsettled(new_since(before), LabelStore(paths.LABELS).answers, waived_since(WAIVERS, before)), before


def _print_breaches(breaches: "pa.Table", whole: bool) -> None:
    from kgmill.logic.constraints.gate import in_words

    shown = breaches if whole else breaches.slice(0, ROWS_SHOWN)
    for line in in_words(shown, paths.GRAPH):
        print(f"  {line}")
    if len(shown) < len(breaches):
        print(f"  and {len(breaches) - len(shown):,} more, which --all lists")


def _line(row: dict[str, Any]) -> str:
    is_pending = row["decision"] == "dismissed" or (row["decision"] and not row["declared"])
    cases = "" if row["cases"] is None else f"{row['cases']:,}"
    text = _printable(row["text"]) + (f" ({row['decision']}, from the next run)" if is_pending else "")
    return f"  {row['constraint']:<22} {row['breaches']:>8,} {cases:>10}  {text}"


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)
