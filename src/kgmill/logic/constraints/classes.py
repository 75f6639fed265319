"""Constraints on classes: domain, range and disjointness.

Many graphs state no types. So an entity has a class in up to three ways, which a constraint chooses with `by`: its
types, the prefix of its id (`HP:`), and the role that it most often takes (`head of born in`).
"""

import re
from collections import defaultdict
from itertools import combinations

from kgmill.graph.words import readable
from kgmill.logic.constraints.encoded import MIN_CASES, Encoded, Numbered
from kgmill.logic.constraints.settings import Constraint

TYPING_NAMES = {"type", "rdftype", "instanceof", "isinstanceof", "hastype", "p31"}
SUBCLASS_NAMES = {"subclassof", "rdfssubclassof", "p279"}
MIN_TRIPLES_FOR_ROLE = 3
"""An entity with fewer triples gets no class from its roles."""
MIN_FOREIGN = 0.9
MAX_CLASSES = 40
"""A domain or range of more classes than this is not learnt."""
USUAL_ENTITIES, USUAL_SHARE = 5, 0.03
"""A class is usual in a role if this many of its entities take the role, or this share of the class or of the role."""
MAX_COVERED = 0.9
"""A domain or range that allows a larger share of all entities says too little to be learnt."""
DISJOINT_CLASSES = 12
"""Disjointness is learnt among this many of the largest classes."""

MEMBERS = {
    "type": """
        select e, class from (select id, unnest(types) as class from entities) join entity using (id)
        union select h, id from edge semi join typing using (p) join entity on e = t""",
    "prefix": r"""
        select e, regexp_extract(id, '^.*[/#:]([A-Z]+_\d)?') as start,
               if(regexp_matches(start, '_\d$'), start[:-2], start) as class
        from entity where start != ''""",
    "role": f"""
        select e, if(s % 2 = 0, 'head of ', 'tail of ') || id as class
        from (
            select e, arg_max(s, (n::hugeint << 64) + (size::hugeint << 32) + s) as s from role join role_size using (s)
            group by e having sum(n) >= {MIN_TRIPLES_FOR_ROLE}
        ) join predicate on p = s // 2""",
}

MISFITS = """
    create or replace table allowed as
    with recursive below(c, class) as (
        select c, class from listed union select c, child from below join subclass on parent = class
    ) select c, k from below join {by}_class using (class);

    -- An entity that is only known to be Water may yet be a River.
    create or replace table vague as
    with recursive above(c, class) as (
        select c, class from listed semi join (from rule where not strict) using (c)
        union select c, parent from above join subclass on child = class
    ) select c, k from above join {by}_class using (class);

    create or replace table misfit as
    with placed as not materialized (
        select c, s, e, strict from (from asked_role union all select distinct h, 2 * p from asked_literal)
        join rule using (s)
    ),
    doubtful as (
        select c, s, e, min(k) as k from placed left join {by}_member using (e)
        anti join allowed using (c, k) anti join vague using (c, k)
        where k is not null or strict group by all
    )
    select c, s, e, class from doubtful
    anti join (select c, e from doubtful join {by}_member as each using (e) semi join allowed
               on allowed.c = doubtful.c and allowed.k = each.k) using (c, e)
    left join {by}_class using (k);
"""

# The role that an entity most often takes is weak evidence, so nearly all of its other triples must be foreign too.
EXCUSED_BY_OTHER_ROLES = f"""
    delete from misfit where (c, e) not in (
        select (misfit.c, e) from misfit join role using (e) join predicate on p = role.s // 2
        left join listed on listed.c = misfit.c and listed.class = if(role.s % 2 = 0, 'head of ', 'tail of ') || id
        where role.s != misfit.s group by misfit.c, e
        having sum(n) >= {MIN_TRIPLES_FOR_ROLE} and avg((listed.c is null)::int) > 0.5
           and weighted_avg((listed.c is null)::int, n) >= {MIN_FOREIGN}
    )
"""

MISFIT_TRIPLES = """
    insert into found by name
    select c, h, p, t, class from asked join misfit on s = 2 * p and e = h
    union all by name select c, h, p, t, class from asked join misfit on s = 2 * p + 1 and e = t
    union all by name select c, h, p, value, class from asked_literal join misfit on s = 2 * p and e = h;
"""

OVERLAPS = """
    create or replace table under as
    with recursive below(c, top, class) as (
        select c, class, class from listed union select c, top, child from below join subclass on parent = class
    ) from below;

    create or replace table stated as
    select e as h, class, true as is_known from type_member join type_class using (k)
    union all select h, id, false from asked semi join typing using (p) join entity on e = t;

    -- Most entities have one class, which cannot be in conflict unless it lies under two that are disjoint.
    create or replace table overlap as
    with twice as (select class from under group by c, class having count(*) > 1),
    several as (select h from stated group by h having min(class) != max(class)
                union select h from stated semi join twice using (class)),
    placed as (
        select distinct c, top, h, class, is_known from stated semi join several using (h) join under using (class)
    )
    select mine.c, mine.h, mine.class, min(theirs.class) as rival
    from placed as mine join placed as theirs
      on mine.c = theirs.c and mine.h = theirs.h and mine.top != theirs.top
     and (theirs.is_known or theirs.class = mine.class)
    group by all;

    create or replace view typed as
    select h, p, t, id as class from (from edge union from asked) semi join typing using (p) join entity on e = t;
"""


def prepare_classes(graph: Encoded, typing: list[str] | None) -> None:
    """Make the tables `typing`, of the relations that give types, and `subclass`."""
    names = {
        graph.number(identifier): {re.sub(r"[\W_]", "", text.lower()) for text in (readable(identifier), label or "")}
        for identifier, label in graph.rows("select id, label from relations")
    }
    found = [p for p in names if names[p] & TYPING_NAMES] if typing is None else map(graph.number, typing)
    graph.put("typing", "p int", [(p,) for p in found])
    graph.put("subclassing", "p int", [(p,) for p in names if names[p] & SUBCLASS_NAMES])
    graph.put("role_size", "s int, size int", [(s, size) for s, size in graph.ends.items() if size >= MIN_CASES])
    graph.db.execute("""
        create table subclass as
        select subject as child, object as parent from schema where axiom = 'subclass'
        union select heads.id, tails.id from edge semi join subclassing using (p)
        join entity as heads on heads.e = h join entity as tails on tails.e = t
    """)


def typing_relations(graph: Encoded) -> set[str]:
    """Return the ids of the relations that give types."""
    return {relation for (relation,) in graph.rows("select id from typing join predicate using (p)")}


def members(graph: Encoded, by: str) -> None:
    """Make the tables `BY_member` (e, k) and `BY_class` (k, class, size), unless they are there."""
    if not graph.rows("from duckdb_tables() where table_name = $name", name=f"{by}_class"):
        graph.db.execute(f"""
            create table named as select e, class from ({MEMBERS[by]});
            create table {by}_class as
            select (row_number() over (order by class))::int as k, class, count(*) as size from named group by class;
            create table {by}_member as select e, k from named join {by}_class using (class);
            drop table named;
        """)


def check_ends(graph: Encoded, constraints: Numbered, strict: set[int]) -> None:
    """Find the breaches of domains and ranges. For the `strict` ones, an entity must be known to have a right class."""
    for by in sorted({constraint.by for constraint in constraints.values()}):
        chosen = {c: constraint for c, constraint in constraints.items() if constraint.by == by}
        members(graph, by)
        roles = [
            (c, 2 * graph.number(each.relation) + (each.kind == "range"), c in strict) for c, each in chosen.items()
        ]
        graph.put("rule", "c int, s int, strict boolean", roles)
        _list_classes(graph, chosen)
        graph.db.execute(MISFITS.format(by=by))
        if by == "role":
            graph.db.execute(EXCUSED_BY_OTHER_ROLES)
        graph.db.execute(MISFIT_TRIPLES)


def check_disjoint(graph: Encoded, constraints: Numbered) -> None:
    """Find each type of an entity that also has a type disjoint from it."""
    members(graph, "type")
    _list_classes(graph, constraints)
    graph.db.execute(OVERLAPS)
    graph.cases |= dict(graph.rows("select c, sum(size)::bigint from under join type_class using (class) group by c"))
    graph.db.execute("""
        insert into found by name
        select c, overlap.h, mine.p, mine.t, rival as class,
               list(fact(theirs.h, theirs.p, theirs.t) order by theirs.p) filter (theirs.t != mine.t) as support
        from overlap join typed as mine using (h, class)
        semi join asked on (asked.h, asked.p, asked.t) = (mine.h, mine.p, mine.t)
        left join typed as theirs on theirs.h = overlap.h and theirs.class = rival group by all
    """)
    if graph.asks_about_graph:
        # A type from a column of the nodes is no triple, so it is reported as a value.
        graph.db.execute("""
            insert into found by name
            select c, h, class as value, rival as class from overlap anti join typed using (h, class)
        """)


def propose_ends(graph: Encoded) -> list[Constraint]:
    """Return a domain and a range for each relation whose heads or tails keep to a few classes."""
    members(graph, "type")
    typed = dict(graph.rows("select s, count(*) from role semi join type_member using (e) group by s"))
    large = [s for s, size in graph.ends.items() if size >= MIN_CASES or graph.triples[s // 2] >= 5 * MIN_CASES]
    with_types = {s for s in large if 2 * typed.get(s, 0) > graph.ends[s]}
    others = set(large) - with_types
    ways = {"type": with_types, "prefix": others, "role": others}
    proposals = []
    for by, roles in ways.items():
        for s, classes in _usual_classes(graph, by, roles).items() if roles else ():
            kind, relation = "range" if s % 2 else "domain", graph.predicates[s // 2]
            proposals.append(
                Constraint.model_validate({"kind": kind, "relation": relation, "classes": classes, "by": by})
            )
    return proposals


def propose_disjoint(graph: Encoded) -> list[Constraint]:
    """Return each pair of the largest classes that share next to no entities, if entities can have several types."""
    members(graph, "type")
    graph.db.execute(f"""
        create or replace table large as
        from type_class where size >= {5 * MIN_CASES} order by size desc, k limit {DISJOINT_CLASSES}
    """)
    sizes = dict(graph.rows("select class, size from large order by class"))
    shared = graph.rows("""
        with member as (select e, class from type_member join large using (k))
        select one.class, other.class, count(*) from member as one join member as other using (e)
        where one.class < other.class group by all
    """)
    counts = {(one, other): count for one, other, count in shared}
    related = set(
        graph.rows("""
            with recursive above(class, top) as (
                select class, class from large union select class, parent from above join subclass on child = top
            ) from above
        """)
    )
    return [
        Constraint(kind="disjoint", classes=pair)
        for pair in (combinations(sizes, 2) if counts else ())
        if 100 * counts.get(pair, 0) <= min(map(sizes.__getitem__, pair)) and not related & {pair, pair[::-1]}
    ]


def _usual_classes(graph: Encoded, by: str, roles: set[int]) -> dict[int, list[str]]:
    """Return the usual classes of each role that has only a few, with the commonest first."""
    members(graph, by)
    usual = graph.rows(
        f"""
        select s, class, size from (
            select s, k, count(*) as takers from role join {by}_member using (e) where s in (select unnest($roles))
            group by all
        ) join {by}_class using (k)
        qualify takers >= {USUAL_ENTITIES} or takers >= {USUAL_SHARE} * size
             or takers > 1 and takers >= {USUAL_SHARE} * sum(takers) over (partition by s)
        order by s, takers desc, class
        """,
        roles=sorted(roles),
    )
    [(everyone,)] = graph.rows(f"select count(*) from {by}_member")
    sizes: dict[int, dict[str, int]] = defaultdict(dict)
    for s, name, size in usual:
        sizes[s][name] = size
    return {
        s: list(classes)
        for s, classes in sizes.items()
        if len(classes) <= MAX_CLASSES and sum(classes.values()) <= MAX_COVERED * everyone
    }


def _list_classes(graph: Encoded, constraints: Numbered) -> None:
    rows = [(c, name) for c, constraint in constraints.items() for name in constraint.classes]
    graph.put("listed", "c int, class varchar", rows)
