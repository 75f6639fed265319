"""Triples as people read them: sentences with names, descriptions and links, and with no score."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import pyarrow as pa

from kgmill.graph.links import web_links
from kgmill.graph.naming import sentence_pieces
from kgmill.graph.words import last_part, readable
from kgmill.io.sql import database
from kgmill.labels.properties import property_lines
from kgmill.labels.store import SAME_AS, Triple

MOST_TYPES = 3


@dataclass(frozen=True)
class Term:
    """An entity or a relation, with what helps a person to recognise it."""

    id: str
    name: str
    description: str
    link: str
    template: str
    """A relation's sentence, such as "[X] was born in [Y] .", if it has one."""
    in_graph: bool
    types: tuple[str, ...] = ()


@dataclass(frozen=True)
class Statement:
    """A triple in words."""

    head: Term
    relation: Term
    tail: Term
    properties: tuple[str, ...] = ()
    """A line for each of the source's statements of this triple that has properties."""

    @property
    def triple(self) -> Triple:
        """Return the three ids."""
        return self.head.id, self.relation.id, self.tail.id

    @property
    def in_graph(self) -> bool:
        """Return whether the graph still has both entities and the relation."""
        return self.head.in_graph and self.relation.in_graph and self.tail.in_graph

    @property
    def pieces(self) -> list[str]:
        """Return the sentence's text in pieces, with `[X]` and `[Y]` as pieces of their own."""
        return sentence_pieces(self.relation.name, self.relation.template)

    @property
    def sentence(self) -> str:
        """Return the sentence with the entities' names filled in."""
        names = {"[X]": self.head.name, "[Y]": self.tail.name}
        return "".join(names.get(piece, piece) for piece in self.pieces)

    @property
    def wordings(self) -> set[str]:
        """Return the sentence with each term under its name or its bare id, as sheets without checksums have it."""
        terms = [(term, replace(term, name=last_part(term.id))) for term in (self.head, self.relation, self.tail)]
        return {Statement(head, relation, tail).sentence for head, relation, tail in product(*terms)}


def describe(triples: Collection[Triple], graph: Path) -> list[Statement]:
    """Return each triple as a statement, with the names and descriptions that a graph's folder holds."""
    if not triples:
        return []
    heads, relation_ids, tails = map(set, zip(*triples, strict=True))
    entities = _look_up(graph / "entities", heads | tails, "null, types")
    relations = _look_up(graph / "relations", relation_ids, "template, null")
    if SAME_AS in relations:
        relations[SAME_AS] = Term(SAME_AS, "same as", "", "", "[X] and [Y] are one and the same thing .", True)
    lines = property_lines(triples, graph)
    type_ids = {each for term in entities.values() if not term.description for each in term.types}
    types = _look_up(graph / "entities", type_ids, "null, null") if type_ids else {}

    def explained(entity: str, other: str) -> Term:
        """Let types stand in for a missing description, unless the triple may be the one that states a type."""
        term = entities[entity]
        if term.description or other in term.types:
            return term
        return replace(term, description=", ".join(types[each].name for each in term.types[:MOST_TYPES]))

    return [
        Statement(explained(h, t), relations[r], explained(t, h), tuple(lines.get((h, r, t), ())))
        for h, r, t in triples
    ]


def _look_up(table: Path, ids: set[str], template_and_types: str) -> dict[str, Term]:
    """Return the terms of some ids. `template_and_types` is the SQL of those two columns, which a table may lack."""
    link = web_links(table.parent)
    with database(known=table) as db:
        db.register("asked", pa.table({"id": pa.array(ids, pa.string())}))
        rows = db.execute(
            f"select id, label, description, {template_and_types}, known.id is not null "
            "from asked left join known using (id)"
        ).fetchall()
    return {
        key: Term(
            key, label or readable(key), description or "", link(key), template or "", in_graph, tuple(types or ())
        )
        for key, label, description, template, types, in_graph in rows
    }
