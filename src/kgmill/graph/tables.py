"""The tables of a graph folder. Missing text is null, never empty."""

from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from kgmill.errors import KgmillError
from kgmill.io.records import RecordFormat

if TYPE_CHECKING:
    from kgmill.io.sql import Connection

MANIFEST = "manifest.json"
GRAPH_MANIFEST = RecordFormat("a graph's manifest")

TRIPLE = ["head", "relation", "tail"]
PARTS = ("train", "valid", "test")
"""The splits in which a source can put its triples."""

_text = pa.string()
_texts = pa.list_(pa.string())
_triple = [(column, _text) for column in TRIPLE]
_triples = pa.schema([*_triple, ("sources", _texts), ("splits", _texts), ("statements", _texts)])

SCHEMAS = {
    # One row per distinct triple. `splits` holds the PARTS in which sources put it, and is empty if none did.
    "triples": _triples,
    # Every id of the triples and denials, and any other that has text. `sitelinks` are Wikidata's sites.
    "entities": pa.schema(
        [(name, _text) for name in ("id", "label", "description")]
        + [(name, _texts) for name in ("aliases", "types", "sitelinks")]
    ),
    "relations": pa.schema([("id", _text), ("label", _text), ("description", _text), ("template", _text)]),
    # `unit` is a quantity's unit, a time's calendar or a text's language. `name` is the attribute's label.
    "attributes": pa.schema(
        [(name, _text) for name in ("entity", "attribute", "value", "datatype")]
        + [("precision", pa.int8()), ("unit", _text), ("name", _text)]
    ),
    # Each label, description and alias with its language. Filled only when several languages are chosen.
    "translations": pa.schema([(name, _text) for name in ("id", "language", "kind", "text")]),
    # A source's own triple classification sets. `part` is valid, test, open_valid or open_test.
    "classification": pa.schema([("part", _text), *_triple, ("correct", pa.bool_())]),
    # The triples that a source negates. None of them is in `triples`.
    "denied": _triples,
    # The assertions of triples that are also denied. Such a triple is neither a fact nor known to be false.
    "disputed": _triples,
    # One row for each value of each property of an asserted or denied statement. `label` is the label of `name`.
    "properties": pa.schema(
        [*_triple, *((name, _text) for name in ("statement", "name", "value", "datatype", "unit", "label"))]
    ),
    # `axiom` is one of AXIOMS. `object` is null for those that speak of one relation, such as `functional`.
    "schema": pa.schema([(name, _text) for name in ("subject", "axiom", "object")]),
    # What an exporter needs to give a source back, and no other table holds exactly. Models and audits never read it.
    "verbatim": pa.schema([(name, _text) for name in ("source", "subject", "predicate", "object", "graph")]),
    # Ids that the first release of kgmill gave to the same sources, by which its labels are carried over.
    # `turned` is true for a relation that now runs the other way.
    "renamed": pa.schema([("old", _text), ("new", _text), ("turned", pa.bool_())]),
}
OPTIONAL_TABLES = ("denied", "disputed", "properties", "schema", "verbatim")
"""A release has these only if they hold rows, and older folders lack them. A missing one reads as empty."""
RENAMED = "renamed"
"""This table is in no release, and older graph folders lack it too."""
UNARY_AXIOMS = ("functional", "inverse_functional", "symmetric", "transitive")
AXIOMS = ("domain", "range", "subclass", "subproperty", "inverse", "disjoint", *UNARY_AXIOMS)
MADE_STATEMENT_PREFIX = "_:"
"""How the id of a statement begins if kgmill made it from the content, because the source gave none."""


def read_table(path: Path, columns: list[str] | None = None) -> pa.Table:
    """Return the rows of one Parquet file, or of a folder's shards in name order."""
    if path.name in (*OPTIONAL_TABLES, RENAMED) and not path.exists() and path.parent.is_dir():
        return SCHEMAS[path.name].empty_table().select(columns or SCHEMAS[path.name].names)
    files = sorted(path.glob("*.parquet")) if path.is_dir() else [path]
    if not files or not files[0].exists():
        raise KgmillError(f"{path} is missing. `kgmill run` builds it.")
    try:
        return pa.concat_tables(pq.ParquetFile(file).read(columns) for file in files)
    except pa.ArrowInvalid as error:
        raise KgmillError(f"{path} is damaged: {error}") from None


def count_rows(folder: Path) -> int:
    """Return the number of rows in a table's folder, without reading them."""
    return sum(pq.read_metadata(file).num_rows for file in folder.glob("*.parquet"))


def denied_triples(graph: Path) -> set[tuple[str, str, str]]:
    """Return the triples that a graph's sources deny, which nothing may propose."""
    return set(zip(*read_table(graph / "denied", TRIPLE).to_pydict().values(), strict=True))


def filled_tables(folder: Path) -> list[str]:
    """Return the names of the optional tables that hold rows in a graph folder or a release."""
    return [
        name
        for name in OPTIONAL_TABLES
        if any(pq.read_metadata(shard).num_rows for shard in (folder / name).glob("*.parquet"))
    ]


def attach_optional_tables(connection: "Connection", folder: Path) -> None:
    """Let SQL select from each optional table of a graph folder or a release by its name, even if it is missing."""
    from kgmill.io.sql import parquet

    for name in (*OPTIONAL_TABLES, RENAMED):
        if (folder / name).exists():
            parquet(connection, folder / name).create_view(name)
        else:
            connection.from_arrow(SCHEMAS[name].empty_table()).create(name)
