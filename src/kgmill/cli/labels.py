"""`kgmill labels`. It works in a workspace, or in the folder of a `kgmill audit`."""

import shlex
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from kgmill.cli import Commands, add_command
from kgmill.errors import KgmillError, UsageError
from kgmill.runtime.wording import counted

if TYPE_CHECKING:
    from kgmill.audit.paths import AuditPaths
    from kgmill.audit.settings import AuditSettings


QUEUES = ("candidates", "implied", "suspects", "breaches", "duplicates")


def register(commands: Commands) -> None:
    """Add `labels` with its four actions."""

    def add(group: Commands, name: str, action: Callable[[Namespace], None]) -> ArgumentParser:
        parser = add_command(group, name, action)
        parser.add_argument("--dir", type=Path, default=Path(), help="a workspace or an audit's folder (default: here)")
        return parser

    summary = "Hand out sheets, take their answers, open a round, or restart an audit."
    labels = commands.add_parser("labels", help=summary, description=summary)
    actions = labels.add_subparsers(metavar="ACTION", required=True)
    parser = add(actions, "export", export)
    parser.add_argument("file", metavar="FILE", type=Path, nargs="?", help="default: a new file in sheets/")
    parser.add_argument("--out", metavar="FILE", type=Path, help="the same as FILE")
    parser.add_argument("--format", choices=["csv", "xlsx", "json", "label-studio"], help="default: as FILE ends")
    parser.add_argument("--size", type=int, default=100, metavar="N", help="tasks for each purpose (default: 100)")
    parser.add_argument("--annotator", metavar="NAME", help="who will fill it in; adds second opinions for them")
    parser.add_argument("--queue", choices=QUEUES, help="review the top of this queue, with kgmill's reasons in view")
    parser = add(actions, "import", import_)
    parser.add_argument("--model", metavar="NAME", help="a model filled them in, so they only order the queues")
    parser.add_argument("files", metavar="FILE", type=Path, nargs="*", help="default: every sheet in sheets/")
    parser.add_argument("--annotator", metavar="NAME", help="default: the sheet's annotator column, or your login")
    parser.add_argument(
        "--prefer", choices=["sheet", "stored"], help="which one counts where a row and its annotator's label differ"
    )
    add(actions, "new-round", new_round)
    parser = add(actions, "restart", restart)
    parser.add_argument("--reason", metavar="TEXT", required=True, help="what was repaired; the report shows it")


def export(arguments: Namespace) -> None:
    """Write the next tasks as CSV, as an Excel workbook, or for Label Studio."""
    from kgmill.labelling.exchange import export_review, export_sheet
    from kgmill.workspace.outputs import check_output

    if arguments.size < 1:
        raise UsageError("--size must be 1 or more.")
    if arguments.file:
        check_output(arguments.file)
    paths, settings = _locate(arguments.dir)
    form = "json" if arguments.format == "label-studio" else arguments.format
    choices = (arguments.out or arguments.file, form, arguments.size, arguments.annotator)
    if queue := arguments.queue:
        if not paths.in_workspace:
            raise UsageError("--queue needs a workspace, because `kgmill audit` makes no review queues.")
        written = export_review(paths, queue, arguments.dir / "data" / f"{queue}.parquet", *choices)
    else:
        written = export_sheet(paths, settings, *choices)
    if not written:
        print(f"No {queue} are left to review." if queue else f"No label is wanted. `{paths.rerun}` gives the verdict.")
        return
    path, count = written
    print(f"{path}: {counted(count, 'task')}. Answer yes, no or cannot tell, as far down as you like.")
    if queue == "duplicates":
        print("After a yes, the first entity is kept, unless you put the other's id in the column `right_value`.")
    elif queue:
        print("After a no, you may put the name or the id of the right tail in the column `right_value`.")
    print(f"Then: kgmill labels import {shlex.quote(str(path))}{paths.option}")


def import_(arguments: Namespace) -> None:
    """Store the answers of filled sheets. Rows left empty stay unlabelled."""
    from kgmill.labelling.exchange import import_model_sheets, import_sheets, sheets_in

    if arguments.prefer == "sheet" and not arguments.files:
        raise UsageError("--prefer sheet needs the name of the file that holds the corrections.")
    paths, _ = _locate(arguments.dir)
    if arguments.model is None:
        counts = import_sheets(arguments.files or sheets_in(paths.sheets), paths, arguments.annotator, arguments.prefer)
    elif arguments.annotator or arguments.prefer or not arguments.files:
        raise UsageError("--model needs the names of the model's sheets, and takes neither --annotator nor --prefer.")
    else:
        counts = import_model_sheets(arguments.files, paths, arguments.model)
    new = counted(counts.new, "new label")
    if arguments.model is not None:
        new = f"{counted(counts.new, 'new verdict')} of {arguments.model}"
    print(f"{new}, {counts.changed:,} changed, {counts.unchanged:,} already stored.")
    for remark in counts.remarks:
        print(remark)
    if counts.new or counts.changed:
        print(f"Next: {paths.rerun}")
    elif not counts.unchanged and not counts.remarks:
        print("No row has an answer. Fill in the column `correct`, and save the file first.")


def new_round(arguments: Namespace) -> None:
    """Audit more additions: freeze today's ranking of the candidates not yet released."""
    from kgmill.audit.audit import new_round

    paths, settings = _locate(arguments.dir)
    print(f"Opened a round on {counted(new_round(paths, settings), 'candidate')}. Next: {paths.rerun}")


def restart(arguments: Namespace) -> None:
    """Audit a repaired graph afresh, with a new sample and a smaller risk."""
    from kgmill.audit.audit import restart
    from kgmill.audit.history.attempts import UnchangedError

    paths, settings = _locate(arguments.dir)
    try:
        risk = restart(paths, settings, arguments.reason)
    except UnchangedError:
        # The repair may be in sources that nothing has read yet.
        _read_sources(arguments.dir)
        risk = restart(paths, settings, arguments.reason)
    print(f"The audit starts afresh, at a risk of {risk:.2%}. Stored labels still count. Next: {paths.rerun}")


def _locate(folder: Path) -> "tuple[AuditPaths, AuditSettings]":
    from kgmill.workspace.audits import locate

    return locate(folder)


def _read_sources(folder: Path) -> None:
    """Bring the graph of a workspace or an audit's folder up to date with its sources."""
    from kgmill.audit.standalone import REQUEST, read_sources_again

    if (folder / REQUEST).exists():
        read_sources_again(folder)
    else:
        from kgmill.flows.launch import run

        if (result := run(folder, "subset")).exit_code:
            raise KgmillError(str(result))
