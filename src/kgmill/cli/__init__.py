"""The `kgmill` command. Each module here adds commands, and imports the library only when one runs."""

import argparse
import importlib
import io
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from kgmill.errors import exit_code_of
from kgmill.runtime.progress import log_to_stderr
from kgmill.runtime.startup import arrow_without_pandas, collect_garbage_seldom

if TYPE_CHECKING:
    Commands: TypeAlias = argparse._SubParsersAction[argparse.ArgumentParser]
else:
    Commands = argparse._SubParsersAction

MODULES = (
    "workspace",
    "serve",
    "labels",
    "constraints",
    "predict",
    "releases",
    "extract",
    "audit",
    "planning",
    "infer",
    "causes",
)
OUTPUT_OPTIONS = ("out", "html", "plot")
"""An option with one of these names is a path that its command writes."""
INPUT_OPTIONS = ("sources", "file", "files", "queries", "cases", "network", "links", "kg")
"""An option with one of these names holds what its command reads."""


def add_command(
    commands: Commands, name: str, action: Callable[[argparse.Namespace], int | None]
) -> argparse.ArgumentParser:
    """Add a command whose help is its action's docstring, and whose exit code is what the action returns."""
    text = action.__doc__ or ""
    parser = commands.add_parser(name, help=text.partition("\n")[0], description=text)
    parser.set_defaults(action=action)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command that the arguments name, and return its exit code."""
    parser = argparse.ArgumentParser(
        prog="kgmill",
        description="Find the facts that a knowledge graph is missing, measure its accuracy, gate its release.",
        epilog="Exit codes: 0 done, 1 error, 2 usage, 3 blocked, 4 awaiting labels.",
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in MODULES:
        importlib.import_module(f"{__name__}.{module}").register(commands)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = parser.parse_args(argv)
    collect_garbage_seldom()
    log_to_stderr()
    return exit_code_of(lambda: _run(arguments))


def _run(arguments: argparse.Namespace) -> int | None:
    arrow_without_pandas()
    for output in _values(arguments, OUTPUT_OPTIONS):
        from kgmill.workspace.outputs import check_output

        check_output(Path(output), _values(arguments, INPUT_OPTIONS))
    exit_code: int | None = arguments.action(arguments)
    return exit_code


def _values(arguments: argparse.Namespace, options: Sequence[str]) -> list[Path | str]:
    """Return what the user gave for these options, in one list."""
    values: list[Path | str] = []
    for option in options:
        if given := getattr(arguments, option, None):
            values += given if isinstance(given, list) else [given]
    return values
