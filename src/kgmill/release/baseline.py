"""Rebuilding the graph that a release audited, for a workspace that has made releases and has no baseline."""

from pathlib import Path

from kgmill.audit.changes.baseline import copy_graph
from kgmill.graph.tables import filled_tables
from kgmill.io.sql import database, parquet
from kgmill.release.store import REMOVED, TEXT_TABLES, TRIPLES

COLUMNS = "head, relation, tail, sources"


def write_audited_graph(release: Path, out: Path) -> None:
    """Write a graph folder that has a release's tables, with the source's triples in place of the released ones.

    `release` may also be a release's copy as a graph folder. That lacks the withheld triples, which then seem new.
    """
    for name in (*TEXT_TABLES, *filled_tables(release)):
        copy_graph(release / name, out / name)
    (out / "triples").mkdir()
    is_whole = (release / TRIPLES).exists()
    with database(released=release / (TRIPLES if is_whole else "triples")) as db:
        triples = db.sql(f"select {COLUMNS} from released where origin = 'source'")
        if is_whole:
            triples = triples.union(parquet(db, release / REMOVED).select(COLUMNS))
        triples.order("all").write_parquet(str(out / "triples" / "0.parquet"), compression="zstd")
