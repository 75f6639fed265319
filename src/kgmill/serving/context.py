"""What helps a person to judge a statement: its entities' types and other facts, and its source. It holds no score."""

from collections import defaultdict
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request
from pydantic import BaseModel

from kgmill.graph.words import readable
from kgmill.labels.properties import property_lines
from kgmill.labels.store import Triple
from kgmill.serving.graph_view import GraphView

MOST_ROWS = 300
"""The most rows that are read of an entity's outgoing triples, of its incoming ones, and of its values."""
MOST_GROUPS, MOST_VALUES, LONGEST_VALUE = 14, 8, 200

router = APIRouter()


class Facts(BaseModel):
    """What an entity has for one relation or attribute."""

    name: str
    is_incoming: bool
    """Whether the entity is the tail of these triples."""
    values: list[str]
    has_more: bool


class Profile(BaseModel):
    """An entity, as far as a person needs it to recognise it."""

    id: str
    name: str
    description: str
    link: str
    aliases: list[str]
    types: list[str]
    facts: list[Facts]
    triples: int
    """The number of triples that it is in."""


class Context(BaseModel):
    """What the graph says around a statement."""

    entities: list[Profile]
    """The head, and the tail if it is an entity."""
    sources: list[str]


class Suggestion(BaseModel):
    """An entity that matches what someone has typed."""

    id: str
    name: str
    about: str


def context_of(graph: GraphView, triple: Triple) -> Context:
    """Return the context of a statement, from which the statement itself is left out."""
    ids = [each for each in dict.fromkeys((triple[0], triple[2])) if each in graph.entities.positions]
    return Context(entities=[_profile(graph, each, triple) for each in ids], sources=graph.sources(triple))


def _profile(graph: GraphView, entity: str, asked: Triple) -> Profile:
    groups: defaultdict[tuple[str, bool], list[str]] = defaultdict(list)
    outgoing, incoming = graph.outgoing(entity, MOST_ROWS), graph.incoming(entity, MOST_ROWS)
    # What the entity has for the very relation in question helps most, so it comes first.
    groups[graph.relations.name(asked[1]), entity != asked[0]] = []
    for table, other, is_incoming in ((outgoing, "tail", False), (incoming, "head", True)):
        names = {relation: graph.relations.name(relation) for relation in table["relation"].unique().to_pylist()}
        for row in table.drop_columns("sources").to_pylist():
            if (row["head"], row["relation"], row["tail"]) != asked:
                values = groups[names[row["relation"]], is_incoming]
                if len(values) <= MOST_VALUES:
                    values.append(graph.entities.name(row[other]))
    for row in graph.values(entity).slice(0, MOST_ROWS).to_pylist():
        if (entity, row["attribute"], row["value"]) != asked:
            groups[row["name"] or readable(row["attribute"]), False].append((row["value"] or "")[:LONGEST_VALUE])
    facts = [
        Facts(name=name, is_incoming=is_incoming, values=values[:MOST_VALUES], has_more=len(values) > MOST_VALUES)
        for (name, is_incoming), values in groups.items()
        if values
    ]
    row = graph.entities.row(entity)
    # A type that the statement may be asserting must not vouch for it.
    types = [each for each in row["types"] or () if each not in asked]
    return Profile(
        id=entity,
        name=graph.entities.name(entity),
        description=row["description"] or "",
        link=graph.link(entity),
        aliases=(row["aliases"] or [])[:MOST_VALUES],
        types=[graph.entities.name(each) for each in types[:MOST_VALUES]],
        facts=facts[:MOST_GROUPS],
        triples=graph.degree(entity),
    )


def _graph(request: Request) -> GraphView:
    graph: GraphView = request.app.state.graph()
    return graph


Graph = Annotated[GraphView, Depends(_graph)]


@router.get("/api/context", tags=["labels"])
def context(graph: Graph, head: str, relation: str, tail: str) -> Context:
    """Return the types and other facts of a statement's entities, and the sources that state it."""
    return context_of(graph, (head, relation, tail))


@router.get("/api/properties", tags=["labels"])
def properties(graph: Graph, head: str, relation: str, tail: str) -> list[str]:
    """Return a line of qualifiers and evidence for each of the source's statements of a triple."""
    return property_lines([(head, relation, tail)], graph.folder).get((head, relation, tail), [])


@router.get("/api/suggestions", tags=["labels"])
def suggestions(graph: Graph, text: Annotated[str, Query(max_length=500)]) -> list[Suggestion]:
    """Return ten entities whose names, aliases or ids hold the words of a text."""
    found = []
    for entity in graph.entities.search(text):
        row = graph.entities.row(entity)
        about = row["description"] or ", ".join(map(graph.entities.name, (row["types"] or [])[:MOST_VALUES]))
        found.append(Suggestion(id=entity, name=graph.entities.name(entity), about=about[:LONGEST_VALUE]))
    return found
