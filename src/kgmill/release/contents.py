"""A release's tables: the source graph and the audit's additions, less every withheld triple, with repairs."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from kgmill.audit import outcome
from kgmill.graph.tables import TRIPLE, attach_optional_tables, filled_tables
from kgmill.io.sql import database
from kgmill.release.repairs import Repairs
from kgmill.release.store import AUDIT, MERGED_ENTITIES, REMOVED, TEXT_TABLES, TRIPLES, VALUE_EDITS, WITHHELD

VIEWS = """
    create view withheld as
    from rejected_today union all by name from rejected_earlier;

    create view settled as
    with added as (
        select head, relation, tail, origin, score, reason
        from additions anti join source using (head, relation, tail) anti join denied using (head, relation, tail)
    ),
    everything as (
        select head, relation, tail, 'source' as origin, sources, statements from source
        union all by name from added
    )
    from everything anti join withheld using (head, relation, tail);
"""

QUERY_OF_FILE = {
    TRIPLES: "from released order by head, relation, tail",
    "entities/0.parquet": "from released_entities order by id",
    "relations/0.parquet": "from relations order by id",
    "attributes/0.parquet": "from released_attributes order by all",
    REMOVED: "from removed order by head, relation, tail",
    WITHHELD: "from withheld order by head, relation, tail",
}
REMOVED_PROPERTIES = f"{AUDIT}/removed_properties.parquet"
"""The properties of the source's triples that were withheld. It exists if the graph has any properties."""


@dataclass(frozen=True)
class Counts:
    """The sizes that a release's manifest records."""

    origins: dict[str, int]
    """The number of released triples of each origin. Source, predicted and verified are always listed."""
    relations: dict[str, int]
    """The number of source triples of each relation, for the next release's drift check."""


def write_contents(
    graph: Path,
    audit: Path,
    out: Path,
    also_withheld: Collection[tuple[str, str, str]] = (),
    repairs: Repairs | None = None,
) -> Counts:
    """Write a release's tables into `out`, from a graph folder and an audit's folder, and count their triples."""
    tables = {name: graph / name for name in TEXT_TABLES}
    tables |= {"additions": audit / outcome.ADDITIONS, "rejected_today": audit / outcome.WITHHELD}
    columns = [pa.array([triple[part] for triple in also_withheld], pa.string()) for part in range(len(TRIPLE))]
    with database(None, source=graph / "triples", **tables) as connection:
        connection.register("rejected_earlier", pa.table(columns, TRIPLE))
        attach_optional_tables(connection, graph)
        connection.execute(VIEWS)
        (repairs or Repairs()).define_views(connection)
        edits = {MERGED_ENTITIES: "from merged_entities order by id", VALUE_EDITS: "from value_edits order by all"}
        edits = {name: query for name, query in edits.items() if len(connection.sql(query))}
        for name, query in (QUERY_OF_FILE | _optional_queries(graph) | edits).items():
            (out / name).parent.mkdir(exist_ok=True)
            connection.sql(query).write_parquet(str(out / name), compression="zstd")
        origins = connection.sql("select origin, count(*) from released group by origin").fetchall()
        relations = connection.sql("select relation, count(*) from source group by relation order by relation")
        return Counts({"source": 0, "predicted": 0, "verified": 0, **dict(origins)}, dict(relations.fetchall()))


def _optional_queries(graph: Path) -> dict[str, str]:
    """Return the query of each optional file. Empty tables are left out, so they never make a release differ."""
    queries = {f"{name}/0.parquet": f"from {name} order by all" for name in filled_tables(graph)}
    for name in ("denied", "disputed"):
        if f"{name}/0.parquet" in queries:
            queries[f"{name}/0.parquet"] = f"from rekeyed('{name}') order by all"
    if "properties/0.parquet" in queries:
        queries["properties/0.parquet"] = "from released_properties order by all"
        queries[REMOVED_PROPERTIES] = "from properties semi join removed using (head, relation, tail) order by all"
    return queries
