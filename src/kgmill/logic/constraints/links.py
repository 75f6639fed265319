"""Constraints on the shape of a relation: one value, no self-links, one way, exclusive pairs and no cycles."""

from collections import defaultdict, deque

import numpy as np

from kgmill.logic.constraints.encoded import MIN_CASES, Encoded, Numbered
from kgmill.logic.constraints.settings import Constraint
from kgmill.logic.edges import on_cycles

RIVALS_SHOWN = 3
MAX_TRACED = 2000
"""The rest of the cycle is traced for this many triples of a relation, each time through at most as many entities."""
SAMPLED_ENTITIES = 100_000
MIN_SHARED_HEADS = 100
MAX_SHARED_PAIRS = 0.01
"""Two relations are learnt to be exclusive if that many entities take both, and at most this share to one entity."""


def check_one_value(graph: Encoded, constraints: Numbered) -> None:
    """Find each triple whose head has another tail too, or for `one_head` whose tail has another head."""
    rows = [(c, 2 * graph.number(each.relation) + (each.kind == "one_head")) for c, each in constraints.items()]
    graph.put("rule", "c int, s int", rows)
    graph.db.execute(f"""
        create or replace table crowded as
        select c, s, e as a from role join rule using (s)
        {"where n > 1" if graph.asks_about_graph else "semi join asked_role using (e, s)"};

        insert into found by name
        with rivals as (
            select c, s, a, min(b, {RIVALS_SHOWN + 1}) as ends from step join crowded using (s, a) group by all
        ),
        cases as (
            select c, s, h, p, t, a, t as b, ends from asked join rivals on s = 2 * p and a = h
            union all select c, s, h, p, t, a, h, ends from asked join rivals on s = 2 * p + 1 and a = t
        )
        select c, h, p, t, [stepped(s, a, rival) for rival in ends if rival != b][:{RIVALS_SHOWN}] as support
        from cases where ends != [b]
    """)


def check_self_links(graph: Encoded, constraints: Numbered) -> None:
    """Find the triples that link an entity to itself."""
    graph.put("rule", "c int, p int", [(c, graph.number(each.relation)) for c, each in constraints.items()])
    graph.db.execute("insert into found by name select c, h, p, t from asked join rule using (p) where h = t")
    graph.cases |= {c: graph.ends.get(2 * graph.number(each.relation) + 1, 0) for c, each in constraints.items()}


def check_exclusive(graph: Encoded, constraints: Numbered) -> None:
    """Find both triples of each pair that two exclusive steps join. For `one_way` these are a relation's two ways."""
    rows = set()
    for c, each in constraints.items():
        p = graph.number(each.relation)
        s = 2 * p + 1 if each.other is None else graph.step_number(each.other)
        rows |= {(c, p, s), (c, s // 2, 2 * p + s % 2)}
        graph.cases[c] = min(graph.triples.get(p, 0), graph.triples.get(s // 2, 0))
    graph.put("rule", "c int, p int, s int", sorted(rows))
    _join_pairs(graph)
    graph.db.execute("""
        insert into found by name select c, h, p, t, [stepped(s, h, t)] as support from twice join rule using (p, s)
    """)


def check_cycles(graph: Encoded, constraints: Numbered) -> None:
    """Find the triples that lie on a cycle of their relation, or that would close one."""
    for c, constraint in constraints.items():
        p = graph.number(constraint.relation)
        if graph.asks_about_graph:
            _find_cycles(graph, c, p)
        else:
            graph.db.execute(f"""
                insert into found by name
                with recursive reach(t, h) as (
                    select distinct t, t from asked where p = {p}
                    union select reach.t, edge.t from reach join edge on edge.h = reach.h and p = {p}
                ) select {c} as c, h, p, t from asked semi join reach using (t, h) where p = {p}
            """)


def propose_links(graph: Encoded) -> list[Constraint]:
    """Return constraints on self-links and on pairs of relations, where the graph could breach them."""
    chained = graph.rows("""
        select distinct s // 2 from (from role where s % 2 = 0) as heads
        semi join role as tails on tails.e = heads.e and tails.s = heads.s + 1 order by 1
    """)
    relations = [graph.predicates[p] for (p,) in chained if graph.triples[p] >= MIN_CASES]
    proposals = [Constraint(kind="no_self_links", relation=relation) for relation in relations]

    _join_pairs(graph)
    meetings = graph.rows("select p, s, count(*) from twice where p < s // 2 group by all")
    rare = [(p, s, n) for p, s, n in meetings if n <= MAX_SHARED_PAIRS * min(graph.ends[2 * p], graph.ends[s])]
    graph.put("rule", "p int, other int, meetings int", rare)
    [(entities,)] = graph.rows("select count(*) from entity")
    one_in = 1 + entities // SAMPLED_ENTITIES
    exclusive = graph.rows(f"""
        with sample as (from role where hash(e) % {one_in} = 0)
        select p, other from rule join sample on s = 2 * p
        semi join sample as second on second.e = sample.e and second.s = other
        group by p, other, meetings
        having {one_in} * count(*) >= greatest({MIN_SHARED_HEADS}, meetings / {MAX_SHARED_PAIRS}) order by all
    """)
    return proposals + [
        Constraint(kind="exclusive", relation=graph.predicates[p], other=graph.step(s)) for p, s in exclusive
    ]


def _join_pairs(graph: Encoded) -> None:
    """Make the table `twice`: each asked triple, with each other step `s` that joins its head to its tail."""
    repeated = "from edge group by all having count(*) > 1" if graph.asks_about_graph else "from asked"
    graph.db.execute(f"""
        create table if not exists twice as
        with pairs as (select least(h, t) as low, greatest(h, t) as high {repeated}),
        near as (from edge semi join pairs on low = least(h, t) and high = greatest(h, t) where h != t),
        ways as (select 2 * p as s, h, t from near union all select 2 * p + 1, t, h from near)
        select h, p, t, s from asked join ways using (h, t) where s != 2 * p
    """)


def _find_cycles(graph: Encoded, c: int, p: int) -> None:
    """Add the triples of one relation whose two ends lie in one strongly connected component."""
    inner = graph.db.execute(f"""
        with links as (select h, t from edge where p = {p})
        select h, t from links where h in (select t from links) and t in (select h from links) order by all
    """).fetchnumpy()
    pairs = np.column_stack([inner["h"], inner["t"]])
    cyclic = pairs[on_cycles(pairs)].tolist() if len(pairs) else []
    onward = defaultdict(list)
    for head, tail in cyclic:
        onward[head].append(tail)
    rows = []
    for position, (head, tail) in enumerate(cyclic):
        way_back = _shortest_way(onward, tail, head) if position < MAX_TRACED else []
        rows.append((head, tail, [{"h": h, "p": p, "t": t} for h, t in way_back] or None))
    graph.put("cyclic", "h int, t int, support struct(h int, p int, t int)[]", rows)
    graph.db.execute(f"insert into found by name select {c} as c, {p} as p, * from cyclic")


def _shortest_way(onward: dict[int, list[int]], start: int, goal: int) -> list[tuple[int, int]]:
    """Return the links of a shortest way between two entities of one component, unless it is hard to find."""
    ways: dict[int, list[tuple[int, int]]] = {start: []}
    queue = deque([start])
    while goal not in ways and len(ways) < MAX_TRACED:
        here = queue.popleft()
        for there in onward[here]:
            if there not in ways:
                ways[there] = [*ways[here], (here, there)]
                queue.append(there)
    return ways.get(goal, [])
