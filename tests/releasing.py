"""Releases of graph folders, made by the release's own code from an audit that is written by hand."""

import pyarrow as pa

from kgmill.audit.outcome import ADDITIONS, WITHHELD
from kgmill.graph.tables import GRAPH_MANIFEST, MANIFEST, TRIPLE
from kgmill.io.files import write_parquet
from kgmill.release.contents import write_contents
from kgmill.release.store import MANIFEST_FORMAT


def table(rows, **more):
    schema = pa.schema([*((name, pa.string()) for name in TRIPLE), *more.items()])
    return pa.Table.from_pylist([dict(zip(schema.names, row, strict=False)) for row in rows], schema)


def write_audit(audit, additions=(), withheld=()):
    """An addition is (head, relation, tail, origin, score, reason), and its last two items may be left out."""
    write_parquet(audit / ADDITIONS, table(additions, origin=pa.string(), score=pa.float64(), reason=pa.string()))
    write_parquet(audit / WITHHELD, table(withheld, labelled_by=pa.string()))


def release_of(graph, folder, additions=(), withheld=(), repairs=None):
    """Release a graph folder as `folder/releases/0001`, with these changes."""
    release = folder / "releases" / "0001"
    release.mkdir(parents=True)
    write_audit(folder / "audit", additions, withheld)
    write_contents(graph, folder / "audit", release, repairs=repairs)
    sources = GRAPH_MANIFEST.read(graph / MANIFEST)["sources"] if (graph / MANIFEST).exists() else []
    MANIFEST_FORMAT.write(release / MANIFEST, {"sources": sources, "settings": {}})
    return release
