"""`kgmill predict`, `score`, `similar` and `vectors`."""

import argparse
import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from kgmill.cli import Commands, add_command
from kgmill.errors import UsageError
from kgmill.runtime.startup import trees_without_pandas

SPACES = ("embedding", "text")
BY_HELP = "embedding knows an entity by its triples (default), and text by its name and description"


def register(commands: Commands) -> None:
    """Add the commands and their options."""
    add = add_command(commands, "predict", predict).add_argument
    add("query", nargs="*", metavar="HEAD RELATION TAIL", help="ids or names, with '?' for the part that you ask for")
    add("--queries", type=Path, metavar="FILE", help="a table of such queries")
    add("--top", type=int, default=10, metavar="K", help="answers to each query (default: 10)")
    add("--out", type=Path, metavar="FILE", help="where the answers to --queries go: TSV, or .csv or .parquet")
    add("--json", action="store_true", help="print one query's answers as JSON")
    _add_limits(add)
    add = add_command(commands, "score", score).add_argument
    add("file", type=Path, metavar="FILE", help="a table of head, relation and tail, by id or name")
    add("--out", type=Path, metavar="FILE", help="TSV, or .csv or .parquet (default: print TSV)")
    add = add_command(commands, "similar", similar).add_argument
    add("entity", metavar="ENTITY", help="an id or a name")
    add("--top", type=int, default=10, metavar="K", help="how many to list (default: 10)")
    add("--by", choices=SPACES, default=SPACES[0], help=BY_HELP)
    add("--json", action="store_true", help="print JSON")
    _add_limits(add)
    add = add_command(commands, "vectors", vectors).add_argument
    add("entities", nargs="*", metavar="ENTITY", help="ids or names (default: every entity)")
    add("--by", choices=SPACES, default=SPACES[0], help=BY_HELP)
    add("--out", type=Path, metavar="FILE", required=True, help=".parquet, .csv or .tsv")


def _add_limits(add: Callable[..., object]) -> None:
    add("--type", action="append", default=[], help="keep the answers of this type, or of one below it; repeatable")
    add("--among", action="append", metavar="NAME", help="keep the answers that are named; repeatable")
    add("--among-file", type=Path, dest="file", metavar="FILE", help="or those in this table's column id")


def _among(arguments: argparse.Namespace) -> list[str] | None:
    """Return the list that the answers are limited to, if there is one."""
    named: list[str] | None = arguments.among
    if not arguments.file:
        return named
    from kgmill.extraction.delimited import Columns, read_rows

    listed = read_rows(arguments.file, Columns(required=["id"])).table["id"].to_pylist()
    return [*(named or ()), *filter(None, listed)]


def predict(arguments: argparse.Namespace) -> None:
    """Rank the answers to a query, with names and reasons.

    Known triples, and those that people have rejected, are left out. Quote the ?, or the shell may expand it.
    """
    if len(arguments.query) != (0 if arguments.queries else 3):
        raise UsageError("Give HEAD RELATION TAIL with '?' for one of them, or else --queries FILE.")
    if (arguments.queries and arguments.json) or (arguments.out and not arguments.queries):
        raise UsageError("--out goes with --queries, and --json with a single query.")
    trees_without_pandas()
    from kgmill.fusion.files import predict_file
    from kgmill.workspace.predictor import open_predictor

    among = _among(arguments)
    if arguments.queries:
        predict_file(open_predictor(), arguments.queries, arguments.out, arguments.top, arguments.type, among)
        return
    head, relation, tail = arguments.query
    answers = open_predictor().predict(head, relation, tail, arguments.top, types=arguments.type, among=among)
    if arguments.json:
        print(json.dumps([asdict(answer) for answer in answers], indent=1, ensure_ascii=False))
        return
    for rank, answer in enumerate(answers, 1):
        identifier = (answer.head, answer.relation, answer.tail)[arguments.query.index("?")]
        _print_line(rank, answer.score, answer.name, identifier)
        if answer.reason:
            print(f"{'':12}{_one_line(answer.reason)}")
    if not answers:
        print("No new answer was found.")


def score(arguments: argparse.Namespace) -> None:
    """Add a score from 0 to 1 to each triple of a table, in the table's order."""
    trees_without_pandas()
    from kgmill.fusion.files import score_file
    from kgmill.workspace.predictor import open_predictor

    score_file(open_predictor(), arguments.file, arguments.out)


def similar(arguments: argparse.Namespace) -> None:
    """List an entity's nearest neighbours, by the cosine of their vectors."""
    from kgmill.workspace.predictor import open_vectors

    space = open_vectors(by=arguments.by)
    neighbours = space.similar(arguments.entity, arguments.top, types=arguments.type, among=_among(arguments))
    if arguments.json:
        print(json.dumps(list(map(asdict, neighbours)), indent=1, ensure_ascii=False))
        return
    for rank, neighbour in enumerate(neighbours, 1):
        _print_line(rank, neighbour.similarity, neighbour.name, neighbour.id)
    if not neighbours:
        print("No similar entity was found.")


def vectors(arguments: argparse.Namespace) -> None:
    """Write entities' vectors, with their ids and names, for use in other tools."""
    from kgmill.vectors import write_vectors
    from kgmill.workspace.predictor import open_vectors

    table = open_vectors(by=arguments.by).table(arguments.entities or None)
    write_vectors(arguments.out, table)
    print(f"Wrote {len(table):,} vectors of {table['vector'].type.list_size:,} numbers to {arguments.out}")


def _print_line(rank: int, score: float, name: str, identifier: str) -> None:
    print(f"{rank:3}  {score:.3f}  {_one_line(name if name == identifier else f'{name} ({identifier})')}")


def _one_line(text: str) -> str:
    """Return a user's text without the line breaks and control characters that would disturb a terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
