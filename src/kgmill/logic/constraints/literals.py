"""Constraints on attributes: one value, a datatype, bounds, and the order of dates."""

import math
from typing import get_args

from kgmill.logic.constraints.encoded import MIN_CASES, Encoded, Numbered
from kgmill.logic.constraints.settings import Constraint, Datatype

ORDERS_PER_RELATION = 2
SAMPLED_TRIPLES = 1000
"""The order of the dates at a relation's two ends is proposed from about this many of its triples."""
MIN_CASES_FOR_BOUNDS = 50

# A date is the span of days that it may mean, as the number yyyymmdd. Many sources write a bare year as 1 January.
MACROS = r"""
    create macro is_date(value) as
    regexp_full_match(value, '[+-]?\d{1,11}(-(0\d|1[0-2])(-([0-2]\d|3[01]))?)?([T ]\d\d:.*|Z|[+-]\d\d:\d\d)?');
    create macro year_of(value) as try_cast(regexp_extract(value, '^[+-]?\d+') as bigint);
    create macro day_of(value) as
    coalesce(try_cast(rpad(replace(regexp_extract(value, '^[+-]?\d+((-\d\d){0,2})', 1), '-', ''), 4, '0') as int), 0);
    create macro first_day(value) as 10000 * year_of(value) + if(day_of(value) = 101, 0, day_of(value));
    create macro last_day(value) as 10000 * year_of(value) + case
        when day_of(value) in (0, 101) then 1231 when day_of(value) % 100 = 0 then day_of(value) + 31 else day_of(value)
    end;
    create macro number_of(value) as try_cast(value as double);
    create macro is_a(value, datatype) as coalesce(case datatype
        when 'number' then isfinite(number_of(value))
        when 'integer' then isfinite(number_of(value)) and number_of(value) = round(number_of(value))
        when 'date' then is_date(value)
        when 'boolean' then lower(value) in ('true', 'false', '0', '1')
    end, false);
"""


def prepare_literals(graph: Encoded) -> None:
    """Define the SQL macros that read numbers and dates."""
    graph.db.execute(MACROS)


def check_one_literal(graph: Encoded, constraints: Numbered) -> None:
    """Find each value of an entity that has another in the same unit or language. 1.0 and 1 are one value."""
    rows = [(c, p) for c, each in constraints.items() if (p := graph.number(each.relation)) in graph.literals]
    if not rows:
        return
    graph.put("rule", "c int, p int", rows)
    graph.db.execute("""
        insert into found by name
        with crowded as (select c, h, p from asked_literal join rule using (p) group by all having count(*) > 1),
        valued as (
            select c, h, p, value, unit,
                   if(datatype = 'quantity' and value similar to '[+-]?\\d*\\.\\d*',
                      regexp_replace(value, '\\.?0*$', ''), value) as same
            from literal join crowded using (h, p)
        )
        select distinct c, h, p, value,
               'it also has ' || if(same = min(same) over rivals, arg_max(value, same) over rivals,
                                    arg_min(value, same) over rivals) as detail
        from valued window rivals as (partition by c, h, unit) qualify min(same) over rivals != max(same) over rivals
    """)


def check_datatypes(graph: Encoded, constraints: Numbered) -> None:
    """Find the values that cannot be read as their attribute's datatype, and the entities that stand in for one."""
    rows = [(c, graph.number(each.relation), each.datatype) for c, each in constraints.items()]
    graph.put("rule", "c int, p int, wanted varchar", rows)
    graph.db.execute("""
        insert into found by name
        select distinct c, h, p, value from asked_literal join rule using (p) where not is_a(value, wanted)
        union all by name
        select c, h, p, t from asked join rule using (p) join entity on e = t where not is_a(id, wanted)
    """)


def check_bounds(graph: Encoded, constraints: Numbered) -> None:
    """Find the numbers, and the dates' years, that lie outside their attribute's bounds."""
    rows = [(c, graph.number(each.relation), each.min, each.max) for c, each in constraints.items()]
    graph.put("rule", "c int, p int, low double, high double", rows)
    graph.db.execute("""
        insert into found by name
        select distinct c, h, p, value from (
            select *, coalesce(number_of(value), if(is_date(value), year_of(value), null)) as amount
            from asked_literal join rule using (p)
        ) where amount < low or amount > high
    """)


def check_date_order(graph: Encoded, constraints: Numbered) -> None:
    """Find the dates of one entity, or the triples between two, where even the kindest reading is out of order."""
    rows = [
        (
            c,
            each.relation and graph.number(each.relation),
            graph.number(each.earlier),
            graph.number(each.later),
            each.start,
        )
        for c, each in constraints.items()
    ]
    graph.put("rule", "c int, p int, earlier int, later int, start varchar", rows)
    _read_dates(graph, "p in (select earlier from rule union select later from rule)")
    graph.db.execute(f"""
        create or replace table ordered as
        with cases as (
            select c, h, p, t, earlier, later, if(start = 'head', h, t) as a, if(start = 'head', t, h) as b
            from asked join rule using (p)
            union all by name
            select c, h, earlier, later, h as a, h as b from rule join dated on dated.p = earlier
            where rule.p is null and {graph.asks_about_graph}
        )
        select cases.*, before.first <= after.last as holds, before.first_value, after.last_value
        from cases join dated as before on before.h = a and before.p = earlier
        join dated as after on after.h = b and after.p = later;

        insert into found by name
        with broken as (select *, first_value || ' is after ' || last_value as detail from ordered where not holds)
        select c, h, p, t, detail from broken where p is not null
        union all by name select c, h, earlier as p, first_value as value, detail from broken where p is null
        union all by name select c, h, later as p, last_value as value, detail from broken where p is null;
    """)
    graph.cases |= dict.fromkeys(constraints, 0) | dict(graph.rows("select c, count(*) from ordered group by c"))


def propose_literals(graph: Encoded, min_strength: float) -> list[Constraint]:
    """Return the datatype, bounds, single value and order of dates that the attributes seem to keep to."""
    if max(graph.literals.values(), default=0) < MIN_CASES:
        return []
    graph.put("literal_size", "p int, size bigint", [each for each in graph.literals.items() if each[1] >= MIN_CASES])
    datatypes = get_args(Datatype)
    profiles = graph.rows(f"""
        select p, count(*), count(distinct (h, unit)), count(distinct unit), avg((datatype = 'time')::int),
               [{", ".join(f"avg(is_a(value, '{datatype}')::int)" for datatype in datatypes)}],
               quantile_disc(number_of(value), [0.001, 0.5, 0.999]) filter (isfinite(number_of(value)))
        from literal join literal_size using (p) where hash(h) % size::ubigint < {10 * SAMPLED_TRIPLES}
        group by p order by p
    """)
    proposals, dates = [], []
    for p, values, holders, units, time_share, shares, quantiles in profiles:
        attribute = graph.predicates[p]
        fits = {datatype for datatype, share in zip(datatypes, shares, strict=True) if share >= min_strength}
        if holders >= min_strength * values:
            proposals.append(Constraint(kind="one_value", relation=attribute))
        if "date" in fits and (time_share > 0.5 or "number" not in fits):
            proposals.append(Constraint(kind="datatype", relation=attribute, datatype="date"))
            dates.append(p)
        elif "number" in fits:
            proposals.append(Constraint(kind="datatype", relation=attribute, datatype="number"))
            if units <= 1 and values >= MIN_CASES_FOR_BOUNDS and quantiles[0] < quantiles[2]:
                low, high = _bounds(*quantiles)
                proposals.append(Constraint(kind="bounds", relation=attribute, min=low, max=high))
    return proposals + (_propose_date_order(graph, dates, min_strength) if dates else [])


def _bounds(low: float, median: float, high: float) -> tuple[float | None, float | None]:
    """Return round bounds far outside nearly all values. A long tail, as of populations, gets no bound."""
    span = high - low
    unit = 10.0 ** math.floor(math.log10(span)) if math.isfinite(4 * span) else math.inf
    if not 0 < unit < math.inf:
        return None, max(high, 0)
    least = None if median - low > 0.9 * span else round(math.floor((low - 2 * span) / unit) * unit, 12)
    most = None if high - median > 0.8 * span else round(math.ceil((high + 2 * span) / unit) * unit, 12)
    if low >= 0:
        least = max(least or 0, 0)
    return least, most


def _propose_date_order(graph: Encoded, dates: list[int], min_strength: float) -> list[Constraint]:
    """Return the orders that hold between an entity's own dates, and the best few between a relation's two ends."""
    _read_dates(graph, f"p in ({', '.join(map(str, dates))})")
    graph.put("edge_size", "p int, size ubigint", list(graph.triples.items()))
    orders = graph.rows(f"""
        with sample as (from edge join edge_size using (p) where hash(h, t) % size < {SAMPLED_TRIPLES}),
        cases as (
            select p, 'head' as start, h as a, t as b from sample union all select p, 'tail', t, h from sample
            union all select distinct null, 'head', h, h from dated
        )
        select cases.p, start, before.p, after.p
        from cases join dated as before on before.h = a join dated as after on after.h = b
        group by cases.p, start, before.p, after.p
        having count(*) >= {MIN_CASES} and avg((before.first <= after.last)::int) >= {min_strength}
           and avg((before.last < after.first)::int) > 0.5
        qualify cases.p is null or row_number() over (
            partition by cases.p order by count(*) desc, start, before.p, after.p
        ) <= {ORDERS_PER_RELATION}
        order by all
    """)
    names = graph.predicates
    return [
        Constraint(
            kind="date_order", relation=None if p is None else names[p], start=start, earlier=names[a], later=names[b]
        )
        for p, start, a, b in orders
    ]


def _read_dates(graph: Encoded, condition: str) -> None:
    """Make the table `dated`, with the first and last day that each entity's values of an attribute can mean."""
    graph.db.execute(f"""
        create or replace table dated as
        with spelt as (select distinct value from literal where {condition}),
        days as (select value, first_day(value) as first, last_day(value) as last from spelt where is_date(value))
        select h, p, min(first) as first, max(last) as last, min(value) as first_value, max(value) as last_value
        from literal join days using (value) where {condition} group by h, p
    """)
