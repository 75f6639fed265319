"""A graph as tables of integers in DuckDB, on which constraints are learnt and checked.

| Table | Columns |
|---|---|
| `entity`, `predicate` | a number (`e`, `p`) and its `id`. A predicate is a relation or an attribute. |
| `edge` | `h`, `p`, `t`, in the order of `p`, so that a query on one relation reads only its rows |
| `step` | `s`, `a`, `b`: each edge forwards as the step `2p`, and backwards as `2p + 1` |
| `role` | `e`, `s`, and the number `n` of such steps that leave the entity |
| `literal` | `h`, `p`, `value`, `datatype`, `unit` |
| `asked`, `asked_role`, `asked_literal` | what is being checked: the graph itself, or some given triples |
| `found` | the breaches so far, each with its constraint's number `c` |
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from kgmill.graph.tables import SCHEMAS, TRIPLE
from kgmill.io.sql import Connection, database, parquet
from kgmill.logic.constraints.settings import Constraint, Inverse, Step

MEMORY_LIMIT = "2500MB"
"""DuckDB spills to disk beyond this."""
MIN_CASES = 20
"""No constraint is learnt from fewer cases."""

Numbered = dict[int, Constraint]
"""Constraints by the number that their rows in `found` have."""

ENCODE = """
    create table entity as select (row_number() over ())::int - 1 as e, id from entities;
    insert into entity
    select (select count(*) from entity) + row_number() over (order by id) - 1, id
    from (select entity as id from attributes union select head from given union select tail from given)
    anti join entity using (id);

    create table predicate as
    select (row_number() over (order by id))::int - 1 as p, id
    from (select id from relations union select attribute from attributes union select relation from given);

    create macro encoded(source) as table
    select heads.e as h, p, tails.e as t from query_table(source) as each
    join predicate on predicate.id = each.relation
    join entity as heads on heads.id = each.head join entity as tails on tails.id = each.tail;

    create table edge as from encoded('triples') order by p;
    create view step as select 2 * p as s, h as a, t as b from edge union all select 2 * p + 1, t, h from edge;
    create table role as select h as e, 2 * p as s, count(*)::int as n from edge group by h, p;
    insert into role select t, 2 * p + 1, count(*) from edge group by t, p;

    create table literal as
    select e as h, p, value, datatype, unit
    from attributes join entity on entity.id = attributes.entity join predicate on predicate.id = attribute;

    create macro fact(h, p, t) as struct_pack(h := h::int, p := p::int, t := t::int);
    create macro stepped(s, a, b) as if(s % 2 = 0, fact(a, s // 2, b), fact(b, s // 2, a));
    create table found (
        c int, h int, p int, t int, value varchar, support struct(h int, p int, t int)[], expected int,
        class varchar, detail varchar
    );
"""

ASK_ABOUT_GRAPH = """
    create view asked as from edge;
    create view asked_role as select e, s from role;
    create view asked_literal as from literal;
"""

ASK_ABOUT_GIVEN = """
    create table asked as select distinct * from encoded('given');
    create view asked_role as select h as e, 2 * p as s from asked union select t, 2 * p + 1 from asked;
    create view asked_literal as from literal limit 0;
"""


@dataclass
class Encoded:
    """A database with the tables above, and what Python needs to know of it."""

    db: Connection
    asks_about_graph: bool
    predicates: list[str]
    """The ids, by number."""
    numbers: dict[str, int]
    triples: dict[int, int]
    """The number of triples of each relation."""
    literals: dict[int, int]
    """The number of values of each attribute."""
    ends: dict[int, int]
    """The number of entities that each step leaves."""
    cases: dict[int, int] = field(default_factory=dict)
    """For a constraint that applies to only some triples of its relation, their number."""

    def number(self, predicate: str | None) -> int:
        """Return a predicate's number, or one that no row has if the graph lacks it."""
        return self.numbers.get(predicate or "", len(self.predicates))

    def step_number(self, step: Step) -> int:
        """Return the number of a step of a path."""
        return 2 * self.number(step.inverse) + 1 if isinstance(step, Inverse) else 2 * self.number(step)

    def step(self, number: int) -> Step:
        """Return the step that has this number."""
        return Inverse(inverse=self.predicates[number // 2]) if number % 2 else self.predicates[number // 2]

    def fan_out(self, step: int) -> float:
        """Return the mean number of entities that a step leads to."""
        return self.triples[step // 2] / self.ends[step]

    def put(self, name: str, columns: str, rows: list[tuple[Any, ...]]) -> None:
        """Replace a table by these rows. `columns` is its definition in SQL."""
        self.db.execute(f"create or replace table {name} ({columns})")
        if rows:
            columnar = {str(index): list(column) for index, column in enumerate(zip(*rows, strict=True))}
            self.db.from_arrow(pa.table(columnar)).insert_into(name)

    def rows(self, query: str, **parameters: object) -> list[Any]:
        """Return a query's rows."""
        return self.db.execute(query, parameters).fetchall()


@contextmanager
def encoded(graph: Path, given: pa.Table | None = None) -> Iterator[Encoded]:
    """Load a graph folder, to check either the graph itself or the given triples."""
    with database(MEMORY_LIMIT) as db:
        for name in ("triples", "entities", "relations", "attributes", "schema"):
            if name == "schema" and not (graph / name).exists():
                db.from_arrow(SCHEMAS[name].empty_table()).create(name)
            else:
                parquet(db, graph / name).create_view(name)
        db.register("given", (SCHEMAS["triples"].empty_table() if given is None else given).select(TRIPLE))
        db.execute(ENCODE + (ASK_ABOUT_GRAPH if given is None else ASK_ABOUT_GIVEN))
        predicates = [identifier for (identifier,) in db.execute("select id from predicate order by p").fetchall()]

        def counts(table: str, column: str) -> dict[int, int]:
            return dict(db.execute(f"select {column}, count(*) from {table} group by all order by 1").fetchall())

        yield Encoded(
            db,
            asks_about_graph=given is None,
            predicates=predicates,
            numbers={identifier: number for number, identifier in enumerate(predicates)},
            triples=counts("edge", "p"),
            literals=counts("literal", "p"),
            ends=counts("role", "s"),
        )
