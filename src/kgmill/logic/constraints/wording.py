"""Constraints and their breaches in words, and the breaches as a table of ids."""

import pyarrow as pa

from kgmill.graph.words import readable
from kgmill.logic.constraints.encoded import Encoded
from kgmill.logic.constraints.results import BREACHES
from kgmill.logic.constraints.settings import Constraint, Inverse, Step

CLASSES_NAMED = 3
TRIPLES_NAMED = 3
TYPE_COLUMN = "type"
"""The `relation` of a breach by a type that is no triple."""
DATATYPES = {"number": "a number", "integer": "a whole number", "date": "a date", "boolean": "true or false"}

MENTIONED = """
    create or replace table kept as select row_number() over () as i, * from found semi join standing using (c);
    create or replace table cited as
    select i, generate_subscripts(support, 1) as place, unnest(support, recursive := true) from kept;
    create or replace table mentioned as
    select e, id, label from entity left join (select id, label from entities) using (id)
    where e in (select unnest([h, t, expected]) from kept union all select unnest([h, t]) from cited);
"""

DESCRIBED = f"""
    with name as (select e, id, coalesce(label, words) as name from mentioned left join unlabelled using (e)),
    evidence as (
        select i, list(struct_pack(head := heads.id, relation := said.id, tail := tails.id) order by place) as support,
               string_agg(heads.name || ' — ' || said.name || ' — ' || tails.name, '; ' order by place)
                   filter (place <= {TRIPLES_NAMED} and is_first)
                   || if(count(*) > {TRIPLES_NAMED}, '; and more', '') as facts
        from (select *, place = min(place) over (partition by i, h, p, t) as is_first from cited)
        join name as heads on heads.e = h join name as tails on tails.e = t join said using (p) group by i
    )
    select heads.id as head, coalesce(said.id, '{TYPE_COLUMN}') as relation, coalesce(tails.id, value) as tail,
           t is null as literal, standing.id as "constraint", kind, declared, strength,
           text || coalesce(', but ' || case
               when kind in ('domain', 'range', 'disjoint') then
                   if(kind = 'range', tails.name, heads.name) || coalesce(' ' || class_words, ' has no class')
               else coalesce(detail, 'the graph has: ' || facts)
           end, '') || '.' as reason,
           evidence.support, wanted.id as expected
    from kept join standing using (c) left join evidence using (i) left join said using (p)
    join name as heads on heads.e = h left join name as tails on tails.e = t
    left join name as wanted on wanted.e = kept.expected left join class_said using (class, system)
    order by declared desc, strength desc, "constraint", head, relation, tail, reason
"""


class Wording:
    """The names of a graph's relations, attributes and classes."""

    def __init__(self, graph: Encoded, constraints: list[Constraint]) -> None:
        self._graph = graph
        graph.put("listed", "class varchar", [(name,) for constraint in constraints for name in constraint.classes])
        self._labels: dict[str, str] = dict(
            graph.rows("""
                select id, label from entities
                where label is not null and id in (from listed union select class from found)
                union all select attribute, min(name) from attributes where name is not null group by all
                union all select id, label from relations where label is not null
            """)
        )

    def name(self, identifier: str | None) -> str:
        """Return the label of a relation, an attribute or a class, or else a readable form of its id."""
        return self._labels.get(identifier or "") or readable(identifier or "")

    def sentence(self, constraint: Constraint) -> str:
        """Return what a constraint demands, with no full stop."""
        relation = f'"{self.name(constraint.relation)}"'
        start, end = ("head", "tail") if constraint.start == "head" else ("tail", "head")
        match constraint.kind:
            case "domain" | "range":
                side = "head" if constraint.kind == "domain" else "tail"
                return f"The {side} of {relation} {self._class_words(constraint.by, constraint.classes)}"
            case "one_value":
                return f"An entity has at most one {relation}"
            case "one_head":
                return f"An entity is the {relation} of at most one other"
            case "disjoint":
                return f"Nothing has more than one of the types {', '.join(map(self.name, constraint.classes))}"
            case "no_cycles":
                return f"{relation} forms no cycle"
            case "no_self_links":
                return f"{relation} links no entity to itself"
            case "one_way":
                return f"{relation} never holds in both directions"
            case "exclusive":
                return f"{relation} and {self._step(constraint.other or '')} never join the same pair"
            case "date_order":
                earlier, later = f'"{self.name(constraint.earlier)}"', f'"{self.name(constraint.later)}"'
                if constraint.relation is None:
                    return f"{earlier} is not after {later}"
                return f"In {relation}, the {start}'s {earlier} is not after the {end}'s {later}"
            case "datatype":
                return f"{relation} must be {DATATYPES[constraint.datatype or 'number']}"
            case "bounds":
                limits = (("at least", constraint.min), ("at most", constraint.max))
                return f"{relation} must be " + " and ".join(f"{w} {x:,.15g}" for w, x in limits if x is not None)
            case "path":
                steps = ", then ".join(map(self._step, constraint.path))
                return f"The {start} of {relation} also reaches its {end} by {steps}"

    def breaches(self) -> pa.Table:
        """Return the rows of `found` with ids and reasons, for the constraints in the table `standing`."""
        graph = self._graph
        graph.db.execute(MENTIONED)
        unlabelled = graph.rows("select e, id from mentioned where label is null")
        graph.put("unlabelled", "e int, words varchar", [(e, readable(identifier)) for e, identifier in unlabelled])
        said = [(p, identifier, self.name(identifier)) for p, identifier in enumerate(graph.predicates)]
        graph.put("said", "p int, id varchar, name varchar", said)
        classes = graph.rows("select distinct system, class from kept join standing using (c) where class is not null")
        words = [(by, name, self._class_words(by, (name,))) for by, name in classes]
        graph.put("class_said", "system varchar, class varchar, class_words varchar", words)
        return graph.db.sql(DESCRIBED).to_arrow_table().cast(BREACHES).combine_chunks()

    def _step(self, step: Step) -> str:
        return f'"{self.name(step.inverse)}" backwards' if isinstance(step, Inverse) else f'"{self.name(step)}"'

    def _class_words(self, by: str, classes: tuple[str, ...]) -> str:
        """Return a predicate such as "has the type City or Town"."""
        if by == "role":
            roles = [name.partition(" of ") for name in classes]
            verb, names = "is mostly", [f'a {side} of "{self.name(relation)}"' for side, _, relation in roles]
        elif by == "prefix":
            verb, names = "has an id that begins with", [f'"{name}"' for name in classes]
        else:
            verb, names = "has the type", [self.name(name) for name in classes]
        if len(names) > CLASSES_NAMED + 1:
            names = [*names[:CLASSES_NAMED], f"one of {len(names) - CLASSES_NAMED} more"]
        return f"{verb} {' or '.join(filter(None, [', '.join(names[:-1]), names[-1]]))}"
