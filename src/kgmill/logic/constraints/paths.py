"""Rules that almost never fail: a relation's two ends are also joined by a path of one or two steps.

A graph is incomplete, so a rule applies only where the path leads somewhere from its start, and where its last step
reaches the other end from somewhere. A capital with no `located in` breaches nothing; one located elsewhere does.
"""

from collections import Counter

from kgmill.logic.constraints.encoded import MIN_CASES, Encoded, Numbered
from kgmill.logic.constraints.settings import Constraint

SAMPLED_TRIPLES = 200
MAX_FAN_OUT = 10
"""While learning, a path does not begin with a step that leads to more entities than this."""
RULES_PER_RELATION = 3
MAX_CHANCE = 0.5
"""A path that joins a larger share of a relation's shuffled pairs says nothing about them."""
DECISIVE_FAN_OUT = 1.5
MIN_STRENGTH_IF_MANY_VALUED = 0.99
"""Where a step often has several values, a breach is more likely a gap than an error, so the rule must be stronger."""

SAMPLE = f"""
    create or replace table sample as
    with pairs as (
        select p, h, t, coalesce(lead(t) over shuffled, first(t) over shuffled) as stranger_t,
               coalesce(lead(h) over shuffled, first(h) over shuffled) as stranger_h
        from edge join edge_size using (p) where hash(h, t) % size < {SAMPLED_TRIPLES} and h != t
        window shuffled as (partition by p order by hash(t, h), h, t)
    )
    select row_number() over () as i, * from (
        select 2 * p as own, h as a, t as b, stranger_t as stranger from pairs
        union all select 2 * p + 1, t, h, stranger_h from pairs
    );

    create or replace table walked as
    with leaving as (
        select s, a, b as m from step
        semi join (from role where n <= {MAX_FAN_OUT} and e in (select a from sample)) as few
        on few.s = step.s and e = a
    )
    select i, own, s as first, m, b, stranger from sample join leaving using (a) where s != own and m != a;

    -- A second step of -1 stands for a path of one step.
    create or replace table arrived as
    with goals as (
        select i, own, first, m, b as goal, true as is_real from walked
        union all select i, own, first, m, stranger, false from walked
    )
    select own, first, second, count(distinct i) filter (is_real) as hits,
           count(distinct i) filter (not is_real) as luck
    from (
        select i, own, first, -1 as second, is_real from goals where m = goal
        union all select i, own, first, s, is_real from goals join step on a = m and b = goal where m != goal
    ) group by all having hits >= {MIN_CASES};
"""

SCORED = """
    with near as (from role where e in (select m from walked union select b from sample))
    select own, first, second, hits, luck, count(distinct i) as cases
    from arrived join walked using (own, first)
    semi join near as last on last.e = b and last.s = xor(if(second < 0, first, second), 1)
    left join near as onward on onward.e = m and onward.s = second
    where second < 0 or onward.e is not null
    group by own, first, second, hits, luck order by own // 2, second >= 0, hits desc, own, first, second
"""


def check_paths(graph: Encoded, constraints: Numbered) -> None:
    """Find the triples whose ends a rule's path should join, and does not."""
    for c, constraint in constraints.items():
        own = 2 * graph.number(constraint.relation) + (constraint.start == "tail")
        steps = [graph.step_number(step) for step in constraint.path]
        graph.db.execute(_verdicts_sql(own, steps))
        graph.cases[c], broken = graph.rows("select count(*), count(*) filter (not holds) from verdict")[0]
        if broken:
            graph.db.execute(_breaches_sql(c, own, steps))


def propose_paths(graph: Encoded, min_strength: float) -> list[Constraint]:
    """Return the best few rules for each relation, judged on a sample of its triples."""
    sizes = [(p, size) for p, size in graph.triples.items() if size >= MIN_CASES]
    if not sizes:
        return []
    graph.put("edge_size", "p int, size ubigint", sizes)
    graph.db.execute(SAMPLE)
    proposals, taken, count = [], set(), Counter[int]()
    for own, first, second, hits, luck, cases in graph.rows(SCORED):
        steps = (first,) if second < 0 else (first, second)
        backwards = (own ^ 1, *(step ^ 1 for step in reversed(steps)))
        constraint = Constraint(
            kind="path",
            relation=graph.predicates[own // 2],
            path=tuple(map(graph.step, steps)),
            start="tail" if own % 2 else "head",
        )
        is_mirror = steps == (own ^ 1,)
        if is_mirror or backwards in taken or count[own // 2] >= RULES_PER_RELATION or luck > MAX_CHANCE * cases:
            continue
        if hits >= least_strength(graph, constraint, min_strength) * cases:
            proposals.append(constraint)
            taken.add((own, *steps))
            count[own // 2] += 1
    return proposals


def least_strength(graph: Encoded, rule: Constraint, min_strength: float) -> float:
    """Return the share of its cases in which a rule must hold to be learnt."""
    first, *rest = map(graph.step_number, rule.path)
    fan_outs = [graph.fan_out(first), *(min(graph.fan_out(step), graph.fan_out(step ^ 1)) for step in rest)]
    return min_strength if max(fan_outs) <= DECISIVE_FAN_OUT else max(min_strength, MIN_STRENGTH_IF_MANY_VALUED)


def _step_sql(step: int, table: str = "edge") -> str:
    """Return a subquery of the pairs (a, b) that a step joins."""
    return f"(select {'t as a, h as b' if step % 2 else 'h as a, t as b'} from {table} where p = {step // 2})"


def _verdicts_sql(own: int, steps: list[int]) -> str:
    """Return SQL that lists the pairs to which a rule applies, with whether it `holds` and the entity it goes `via`."""
    first, last, cases = _step_sql(steps[0]), _step_sql(steps[-1]), _step_sql(own, "asked")
    if steps[-1] != own:
        cases = f"(from {cases} semi join {last} using (b))"
    if len(steps) == 1:
        return f"""
            create or replace table verdict as
            select a, cases.b, bool_or(first.b = cases.b) as holds, min(first.b) as via
            from {cases} as cases join {first} as first using (a) group by all"""
    return f"""
        create or replace table verdict as
        with onward as (select a, b as via from {first} where b in (select a from {last}))
        select cases.a, cases.b, bool_or(last.a is not null) as holds, min(via) as via
        from {cases} as cases join onward using (a) left join {last} as last on last.a = via and last.b = cases.b
        group by all"""


def _breaches_sql(c: int, own: int, steps: list[int]) -> str:
    """Return SQL that adds a rule's breaches, each with the triples that show where the path leads instead."""
    first, last = _step_sql(steps[0]), _step_sql(steps[-1])
    triple = f"{c} as c, {own // 2} as p, " + ("b as h, a as t" if own % 2 else "a as h, b as t")
    is_sole = f"{own % 2 == 0} and a in (select a from {first} group by a having count(*) = 1)"
    if len(steps) == 1:
        return f"""
            insert into found by name
            select {triple}, [stepped({steps[0]}, a, via)] as support, if({is_sole}, via, null) as expected
            from verdict where not holds"""
    # Where the last step fans out, as from a country to its cities, the way into the other end explains more.
    return f"""
        insert into found by name
        with broken as (from verdict where not holds),
        leaving as (select a as via, min(b) as goal, count(*) as ways_out from {last} group by all),
        entering as (select b, min(a) as source, count(*) as ways_in from {last} group by all)
        select {triple}, if({is_sole} and ways_out = 1, goal, null) as expected,
               [stepped({steps[0]}, a, via),
                if(ways_in < ways_out and {steps[1] != own}, stepped({steps[1]}, source, b),
                   stepped({steps[1]}, via, goal))] as support
        from broken join leaving using (via) left join entering using (b)"""
