"""`kgmill init`, `run`, `status` and `schedule`."""

import json
import sys
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from kgmill.cli import Commands, add_command
from kgmill.cli.extract import add_source_options, source_options
from kgmill.errors import Exit

if TYPE_CHECKING:
    from kgmill.extraction.settings import ExtractSettings


def register(commands: Commands) -> None:
    """Add the commands that make, run and inspect a workspace."""
    parser = add_command(commands, "init", init)
    parser.add_argument("folder", metavar="DIR", type=Path)
    parser.add_argument(
        "--source", metavar="SRC", action="append", default=[], help="a file, folder, URL or pykeen:NAME; repeatable"
    )
    add_source_options(parser)
    parser.add_argument("--reference", metavar="SRC", help="a trusted graph that answers the audit in place of people")
    parser.add_argument(
        "--set", metavar="KEY=VALUE", action="append", default=[], help="a setting, such as audit.threshold=0.95"
    )

    parser = add_command(commands, "run", run)
    parser.add_argument("stage", metavar="STAGE", nargs="?", help="stop after this stage")
    parser.add_argument("--accept-drift", action="store_true", help="release this once though the graph has drifted")
    parser.add_argument("--accept-changes", action="store_true", help="what changed since the last pass is meant")
    parser.add_argument(
        "--keep-sources", action="store_true", help="carry on with the graph that was audited, not today's sources"
    )
    parser.add_argument("--retrain", action="store_true", help="train on today's graph, however little it has moved")

    parser = add_command(commands, "status", status)
    parser.add_argument("--json", action="store_true", help="print JSON")

    parser = add_command(commands, "schedule", schedule)
    parser.add_argument("--cron", metavar="EXPR", required=True, help="when to run, such as '0 3 * * *'")
    parser.add_argument("--timezone", default="UTC", help="such as Europe/Paris (default: UTC)")
    parser.add_argument("--port", type=int, default=4200, help="the local port of Prefect's page (default: 4200)")


def init(arguments: Namespace) -> None:
    """Make a workspace, and say how its sources are read. With no source, it holds the built-in example."""
    from kgmill.settings import assignments
    from kgmill.workspace.create import init

    def show_reading(settings: "ExtractSettings") -> None:
        from kgmill.extraction.inspection import preview

        if text := preview(settings):
            print(text)

    root = init(
        arguments.folder,
        arguments.source,
        arguments.reference,
        assignments(arguments.set),
        source_options=source_options(arguments),
        check_sources=show_reading,
    )
    print(f"Made the workspace {root}. Its settings are in params.yaml. Next, in that folder: kgmill run")


def run(arguments: Namespace) -> int:
    """Run whatever is stale, from the sources to a gated release."""
    from kgmill.flows.launch import run

    flags = {name: getattr(arguments, name) for name in ("accept_drift", "accept_changes", "keep_sources", "retrain")}
    result = run(".", arguments.stage, **flags)
    if result.verdict or result.exit_code == Exit.DONE:
        print(f"\n{result}")
    else:
        print(f"error: {result}", file=sys.stderr)
    return int(result.exit_code)


def status(arguments: Namespace) -> None:
    """Say what is stale, the last verdict, and what to do next."""
    from dataclasses import asdict

    from kgmill.workspace.status import status

    state = status()
    if arguments.json:
        print(json.dumps(asdict(state), indent=1))
        return
    lines = [
        ("Stale", None if state.running else ", ".join(state.stale) or "nothing"),
        ("Models", state.models),
        ("Verdict", state.summary),
        ("Stopped", None if state.stopped in state.problems else state.stopped),
        ("Release", state.release or "none here yet"),
        *(("Problem", problem) for problem in state.problems),
        ("Next", state.next_step),
    ]
    for name, text in lines:
        if text:
            print(f"{name + ':':8} {text}")


def schedule(arguments: Namespace) -> None:
    """Run on a schedule, on your Prefect server or on one started here."""
    from kgmill.flows.launch import schedule

    schedule(".", arguments.cron, timezone=arguments.timezone, port=arguments.port)
