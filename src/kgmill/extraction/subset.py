"""Part of an extracted graph, chosen by queries over its Parquet tables."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kgmill.errors import KgmillError, did_you_mean
from kgmill.extraction import folders
from kgmill.extraction.k_core import Cores
from kgmill.extraction.merge import distinct_shards
from kgmill.extraction.settings import SubsetSettings
from kgmill.graph.tables import (
    GRAPH_MANIFEST,
    MANIFEST,
    OPTIONAL_TABLES,
    RENAMED,
    SCHEMAS,
    TRIPLE,
    attach_optional_tables,
)
from kgmill.io.sql import Connection, database

WIKI27K_RELATIONS = """
    P17 P19 P20 P26 P27 P30 P31 P36 P37 P39 P40 P47 P50 P54 P57 P69 P101 P102 P103 P106 P108 P112 P113 P119
    P127 P131 P135 P136 P138 P140 P159 P161 P166 P172 P176 P178 P190 P264 P276 P279 P361 P364 P407 P413 P449
    P451 P452 P463 P495 P509 P527 P530 P551 P641 P737 P740 P749 P780 P840 P937 P1001 P1050 P1056 P1303 P1376
    P1412 P1923 P2283 P2348 P3095 P3373
"""
"""The relations for which Wiki27K's authors wrote templates (Lv et al. 2022)."""

_INSTANCES = """
    with recursive hierarchy as (
        select head, tail from triples semi join subclass_of on id = relation
        union all select subject, object from schema where axiom = 'subclass'
    ),
    subclasses(id) as (from classes union select head from hierarchy join subclasses on tail = subclasses.id)
    select head as id from triples semi join instance_of on id = relation where tail in (from subclasses)
    union select id from (select id, unnest(types) as type from entities) where type in (from subclasses)
"""
_KNOWN_CLASSES = "(select unnest([id] || types) as id from entities union select object from schema)"
_NEIGHBOURS = """
    insert into near
    select tail from allowed semi join near on id = head
    union select head from allowed semi join near on id = tail
    except from near
"""
# The recipe draws 27,122 of the best 30,000 entities, and another size keeps that ratio. P646 is a Freebase id.
_WIKI27K_ENTITIES = """
    with frequencies as (select id, count(*) as n from (select unnest([head, tail]) as id from chosen) group by id),
    scores as (
        select id, n / (select max(n) from frequencies)
            + list_contains(sitelinks, 'enwiki')::int
            + (len([site for site in sitelinks if site like '%wiki' and not list_contains($excluded, site)]) > 0)::int
            + (id in (select entity from attributes where attribute = 'P646'))::int as score
        from frequencies join entities using (id)
    )
    select id from (from scores order by score desc, id limit $size * 30000 // 27122)
    order by md5($seed || ':' || id) limit $size
"""
_NOT_OTHER_WIKIPEDIAS = """
    enwiki commonswiki specieswiki metawiki mediawikiwiki wikidatawiki sourceswiki outreachwiki wikimaniawiki
    wikifunctionswiki foundationwiki
"""
"""The sites whose names end in "wiki" but that do not count as a Wikipedia in another language."""
_WIKI27K_RELATION_COUNT = 200
_FREQUENT_RELATIONS = f"""
    select relation as id from chosen group by all order by count(*) desc, relation limit {_WIKI27K_RELATION_COUNT}
"""
_SORT_KEYS = {"triples": TRIPLE, "denied": TRIPLE, "disputed": TRIPLE, "entities": ["id"], "relations": ["id"]}
"""The other tables are sorted by all their columns."""
_AMONG_KEPT = "relation in (from kept_relations) and head in (from kept_entities) and tail in (from kept_entities)"
_TABLES = {
    "triples": "from allowed",
    "entities": "from entities semi join kept_entities using (id)",
    "relations": "from relations semi join kept_relations using (id)",
    "attributes": "from attributes semi join kept_entities on id = entity",
    "translations": "from translations where id in (from kept_entities union from kept_relations)",
    "classification": f"from classification where {_AMONG_KEPT}",
    "denied": f"from denied where {_AMONG_KEPT}",
    "disputed": f"from disputed where {_AMONG_KEPT}",
    "properties": f"""
        from properties
        semi join (from allowed union all from denied where {_AMONG_KEPT}) using (head, relation, tail)
    """,
    "schema": "from schema",
    RENAMED: "from renamed",
    "verbatim": """
        from verbatim anti join (select id from entities except from kept_entities) on id = subject
        anti join (from triples anti join allowed using (head, relation, tail))
        on head = subject and relation = predicate and tail = object
    """,
}


def subset(graph: Path, out: Path, settings: SubsetSettings) -> dict[str, Any]:
    """Write the chosen part of the folder `graph` to the folder `out`, and return its manifest."""
    manifest = GRAPH_MANIFEST.read(graph / MANIFEST)
    folders.check_not_inside(graph, str(graph), out)
    folders.check_replaceable(out)
    with folders.publishing(out) as draft:
        if not settings.selects():
            shutil.copytree(graph, draft, copy_function=_link, dirs_exist_ok=True)
            return manifest
        with database(None, **{name: graph / name for name in SCHEMAS.keys() - {*OPTIONAL_TABLES, RENAMED}}) as db:
            attach_optional_tables(db, graph)
            _Selection(db).apply(settings)
            for name, rows in _TABLES.items():
                key = _SORT_KEYS.get(name, SCHEMAS[name].names)
                order = ", ".join(f'"{column}"' for column in key)
                shards = distinct_shards(db, f"{rows} order by {order}", key)
                manifest["counts"][name] = folders.write_shards(draft / name, SCHEMAS[name], shards)
        if not manifest["counts"]["triples"]:
            raise KgmillError(f"The subset settings leave no triple: {settings.model_dump(exclude_defaults=True)}")
        shutil.copytree(graph / "rejected", draft / "rejected", copy_function=_link)
        manifest["subset"] = settings.model_dump(exclude_defaults=True)
        return folders.write_manifest(draft, manifest)


class _Selection:
    """A choice of triples, kept as two views that each filter narrows.

    `chosen` holds the triples of the chosen entities, and `allowed` those among them that have a kept relation.
    """

    def __init__(self, db: Connection) -> None:
        self.db = db
        self.conditions = ["true"]
        self._narrow()
        db.execute("create table kept_relations as select id from relations")
        db.execute("create view allowed as from chosen semi join kept_relations on id = relation")

    def apply(self, settings: SubsetSettings) -> None:
        """Apply each filter in turn, and make the tables `kept_relations` and `kept_entities`."""
        db = self.db
        if settings.relations:
            self._make_id_table("wanted", settings.relations, "relations", "relations")
            self._keep_relations("from wanted")
        elif settings.recipe == "wiki27k":
            self._make_id_table("wanted", WIKI27K_RELATIONS.split())
            self._keep_relations("from wanted")
        self._make_id_table("unwanted", settings.exclude_relations, "exclude_relations", "relations")
        db.execute("delete from kept_relations where id in (from unwanted)")
        if settings.recipe == "fb15k237-n":
            self._keep_relations("select id from relations where not contains(id, './')")
        if settings.classes:
            self._make_id_table("classes", settings.classes, "classes", _KNOWN_CLASSES)
            self._make_id_table("instance_of", settings.instance_of)
            self._make_id_table("subclass_of", settings.subclass_of)
            db.execute(f"create table instances as {_INSTANCES}")
            self._narrow("instances", ("head", "tail") if settings.class_ends == "both" else ("head",))
        if settings.seeds:
            self._make_id_table("near", settings.seeds, "seeds", "entities")
            for _ in range(settings.hops):
                if db.execute(_NEIGHBOURS).fetchall() == [(0,)]:
                    break
            self._narrow("near")
        if settings.recipe == "wiki27k":
            excluded = _NOT_OTHER_WIKIPEDIAS.split()
            values = {"size": settings.recipe_entities, "seed": str(settings.seed), "excluded": excluded}
            db.execute(f"create table drawn as {_WIKI27K_ENTITIES}", values)
            self._narrow("drawn")
            self._keep_relations(_FREQUENT_RELATIONS)
        if settings.k_core:
            Cores(db, "allowed").make_table(settings.k_core)
            self._narrow("core")
        self._keep_relations("select distinct relation from allowed")
        db.execute("create table kept_entities as select head as id from allowed union select tail from allowed")

    def _make_id_table(self, table: str, ids: Sequence[str], setting: str = "", known: str = "") -> None:
        """Make a table of ids. With `known`, each must be in that table, or the error names `setting`."""
        self.db.execute(f"create table {table} as select distinct unnest($1::varchar[]) as id", [list(ids)])
        if known and ids:
            for (unknown,) in self.db.execute(f"from {table} anti join {known} using (id) order by id").fetchall():
                near = f"select id from {known} order by jaro_similarity(id, $1) desc, id limit 20"
                hint = did_you_mean(unknown, {row[0] for row in self.db.execute(near, [unknown]).fetchall()})
                raise KgmillError(f"subset.{setting}: the graph has no id {unknown!r}.{hint}")

    def _keep_relations(self, query: str) -> None:
        self.db.execute(f"delete from kept_relations where id not in ({query})")

    def _narrow(self, table: str = "", ends: Sequence[str] = ("head", "tail")) -> None:
        """Keep only the triples whose `ends` are among the ids in `table`."""
        self.conditions += [f"{end} in (from {table})" for end in ends if table]
        self.db.execute(f"create or replace view chosen as from triples where {' and '.join(self.conditions)}")


def _link(source: str, target: str) -> None:
    """Make a hard link, or a copy where the file system has none."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)
