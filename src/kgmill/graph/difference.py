"""How a graph differs from an earlier one, in what the models read of it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pyarrow as pa

from kgmill.graph.tables import read_table
from kgmill.io.files import file_hash
from kgmill.io.hashing import combined, files_in
from kgmill.io.sql import database

MODELS_READ = ("triples", "entities", "relations", "attributes", "classification", "schema", "denied", "disputed")

# A triple that its source puts in another part of the split has moved too.
TRIPLES_MOVED = """
    with old as (select head, relation, tail, splits from old_triples),
         new as (select head, relation, tail, splits from new_triples)
    select count(distinct (head, relation, tail)) from ((from old except from new) union all (from new except from old))
"""
ADDED = "select head, relation, tail from new_triples anti join old_triples using (head, relation, tail) order by all"
REMOVED = "select head, relation, tail from old_triples anti join new_triples using (head, relation, tail) order by all"
# An attribute's new value, such as a price, teaches the models nothing. A new attribute may.
ENTITIES = """
    with old as (select id, label, description, types from old_entities),
         new as (select id, label, description, types from new_entities),
         old_held as (select entity, attribute from old_attributes),
         new_held as (select entity, attribute from new_attributes)
    select id from ((from old except from new) union all (from new except from old))
    union select entity from ((from old_held except from new_held) union all (from new_held except from old_held))
    order by id
"""
SIZES = "select (select count(*) from old_triples), (select count(*) from old_entities)"


def content_for_models(graph: Path) -> str:
    """Return a hash of the tables of a graph folder that the models read."""
    return combined(f"{table} {file_hash(file)}" for table in MODELS_READ for file in files_in(graph / table))


@dataclass(frozen=True)
class Difference:
    """What has changed from one graph folder to a later one."""

    added: pa.Table
    removed: pa.Table
    entities: pa.ChunkedArray
    """The ids of those that are new, are gone, or have another label or description, or other types or attributes."""
    share: float
    """The larger of the shares of the earlier graph's triples and of its entities that changed."""
    has_other_relations: bool
    has_other_labelled_sets: bool

    @classmethod
    def between(cls, old: Path, new: Path) -> Self:
        """Compare two graph folders."""
        graphs, compared = {"old": old, "new": new}, ("triples", "entities", "attributes")
        tables = {f"{age}_{name}": graph / name for age, graph in graphs.items() for name in compared}
        with database(None, **tables) as db:
            added, removed, entities = (db.sql(query).to_arrow_table() for query in (ADDED, REMOVED, ENTITIES))
            [(n_moved,)], [(n_triples, n_entities)] = db.sql(TRIPLES_MOVED).fetchall(), db.sql(SIZES).fetchall()
        share = max(n_moved / max(1, n_triples), len(entities) / max(1, n_entities))
        old_relations, new_relations = (read_table(graph / "relations").sort_by("id") for graph in (old, new))
        old_sets, new_sets = (read_table(graph / "classification") for graph in (old, new))
        return cls(added, removed, entities["id"], share, old_relations != new_relations, old_sets != new_sets)

    def __str__(self) -> str:
        return (
            f"{self.share:.1%} of the graph has changed since the snapshot (triples added: {len(self.added):,}, "
            f"removed: {len(self.removed):,}; entities new, gone or edited: {len(self.entities):,})"
        )
