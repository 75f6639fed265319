"""Rebuilding the graph that a release audited, for a workspace that has made releases and has no baseline."""

from pathlib import Path

from kgmill.audit.changes.baseline import copy_graph
from kgmill.graph.tables import filled_tables
from kgmill.io.sql import database, parquet
from kgmill.release.store import MERGED_ENTITIES, REMOVED, REPAIRS_OF_COPY, TEXT_TABLES, TRIPLES, VALUE_EDITS

COLUMNS = "head, relation, tail, sources"
_BEFORE_REPAIRS = {
    ("entities", MERGED_ENTITIES): "from repaired union all by name select * exclude (kept) from edits order by id",
    ("attributes", VALUE_EDITS): """
        select repaired.* from repaired anti join edits
        on (new_entity, edits.attribute, new_value) = (repaired.entity, repaired.attribute, repaired.value)
        union all by name select * exclude (new_entity, new_value) from edits order by all
    """,
}
"""For a table and the file of its repairs, the query that gives the table as the source had it."""


def write_audited_graph(release: Path, out: Path) -> None:
    """Write a graph folder that has a release's tables without its additions, removals and repairs.

    `release` may also be a release's copy as a graph folder. If that lacks the withheld triples, they seem new.
    """
    is_whole = (release / TRIPLES).exists()
    repairs = release if is_whole else release / REPAIRS_OF_COPY
    for name in (*TEXT_TABLES, *filled_tables(release)):
        copy_graph(release / name, out / name)
    for (name, edits), query in _BEFORE_REPAIRS.items():
        if (repairs / edits).exists():
            with database(repaired=release / name, edits=repairs / edits) as db:
                db.sql(query).write_parquet(str(out / name / "0.parquet"), compression="zstd")
    (out / "triples").mkdir()
    with database(released=release / (TRIPLES if is_whole else "triples")) as db:
        triples = db.sql(f"select {COLUMNS} from released where origin = 'source'")
        if (repairs / REMOVED).exists():
            triples = triples.union(parquet(db, repairs / REMOVED).select(COLUMNS))
        triples.order("all").write_parquet(str(out / "triples" / "0.parquet"), compression="zstd")
