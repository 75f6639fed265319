"""Rebuilding the graph that a release audited, for a workspace that has releases and no baseline yet."""

from pathlib import Path

from kgmill.audit.changes.baseline import copy_graph
from kgmill.graph.tables import filled_tables
from kgmill.io.sql import database
from kgmill.release.store import REMOVED, TEXT_TABLES, TRIPLES

SOURCE_TRIPLES = """
    select head, relation, tail, sources from released where origin = 'source'
    union all select head, relation, tail, sources from removed
    order by head, relation, tail
"""


def write_audited_graph(release: Path, out: Path) -> None:
    """Write a graph folder that has the release's tables, with the source's triples in place of the released ones."""
    for name in (*TEXT_TABLES, *filled_tables(release)):
        copy_graph(release / name, out / name)
    (out / "triples").mkdir()
    with database(released=release / TRIPLES, removed=release / REMOVED) as db:
        db.sql(SOURCE_TRIPLES).write_parquet(str(out / "triples" / "0.parquet"), compression="zstd")
