"""A graph folder as RDF, exactly as a release of it with no changes would be exported."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kgmill.graph.tables import GRAPH_MANIFEST, MANIFEST, SCHEMAS
from kgmill.io.sql import database
from kgmill.release.exporters import rdf
from kgmill.release.exporters.base import EMPTY_UNLESS_STORED, ExportJob

UNCHANGED = """
    create view triples as select *, 'source' as origin from stored_triples;
    create view chosen as from triples;
    create view added as from triples limit 0;
    create view removed as from triples limit 0;
"""


@contextmanager
def as_ntriples(graph: Path) -> Iterator[tuple[Path, dict[str, str]]]:
    """Yield a temporary N-Triples file of the graph, and the id for which each term in it stands."""
    names = {name: "stored_triples" if name == "triples" else name for name in SCHEMAS}
    tables = {names[name]: graph / name for name in SCHEMAS if (graph / name).exists()}
    manifest = GRAPH_MANIFEST.read(graph / MANIFEST) if (graph / MANIFEST).exists() else {}
    with tempfile.TemporaryDirectory(prefix="kgmill-") as folder:
        out = Path(folder) / "graph.nt"
        with database(None, **tables) as db:
            for name in SCHEMAS:
                if names[name] not in tables:
                    db.from_arrow(SCHEMAS[name].empty_table()).create(name)
            db.execute(UNCHANGED + EMPTY_UNLESS_STORED)
            rdf.whole(ExportJob(db, "ntriples", manifest, out))[0].write(out)
            ids = dict(
                db.sql("select term, id from node_terms union all select term, id from predicate_terms").fetchall()
            )
        yield out, ids
