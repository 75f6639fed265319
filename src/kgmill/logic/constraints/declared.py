"""The constraints that a graph's schema, its relations' traits and the settings give."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from kgmill.errors import did_you_mean
from kgmill.logic.constraints.classes import members
from kgmill.logic.constraints.encoded import Encoded
from kgmill.logic.constraints.results import Listed
from kgmill.logic.constraints.settings import Constraint, ConstraintSettings, Datatype, Kind, short_id
from kgmill.logic.traits import Traits

XSD = re.compile(r"(?:http://www\.w3\.org/2001/XMLSchema#|xsd:)(\w+)")
XSD_TYPES: dict[str, Datatype] = {
    **dict.fromkeys(("decimal", "double", "float"), "number"),
    **dict.fromkeys(("integer", "int", "long", "short", "byte", "nonNegativeInteger", "positiveInteger"), "integer"),
    **dict.fromkeys(("date", "dateTime", "gYear", "gYearMonth"), "date"),
    "boolean": "boolean",
}
XSD_MINIMA = {"nonNegativeInteger": 0, "positiveInteger": 1}
ANYTHING = {"http://www.w3.org/2002/07/owl#Thing", "http://www.w3.org/2000/01/rdf-schema#Resource", "owl:Thing"}
KINDS_OF_TRAITS: dict[str, Kind] = {
    "one_tail": "one_value",
    "one_head": "one_head",
    "acyclic": "no_cycles",
    "one_way": "one_way",
}
TRAITS_OF_AXIOMS = {"functional": "one_tail", "inverse_functional": "one_head"}


def declared_constraints(graph: Encoded, traits: Mapping[str, Traits], settings: ConstraintSettings) -> list[Listed]:
    """Return the declared constraints. One in the settings replaces the schema's of the same kind and relation."""
    listed: dict[str, Listed] = {}
    for constraint in dict.fromkeys(settings.declared):
        name = constraint.id
        if name in listed:
            name = short_id(constraint.kind, constraint.model_dump(mode="json"))
        listed[name] = Listed(name, constraint, declared=True)
    for constraint in [*_of_schema(graph, traits), *of_traits(traits, declared=True)]:
        listed.setdefault(constraint.id, Listed(constraint.id, constraint, declared=True))
    return list(listed.values())


def of_traits(traits: Mapping[str, Traits], *, declared: bool) -> Iterator[Constraint]:
    """Yield the constraints that the relations' declared traits give, or those that their learnt traits give."""
    for own in traits.values():
        for trait, kind in KINDS_OF_TRAITS.items():
            # A pair that is stored twice is no error if the relation is symmetric, and is a cycle if it is acyclic.
            if trait == "one_way" and (own.symmetric or own.acyclic) and not declared:
                continue
            if own.triples and getattr(own, trait) and (trait in own.declared) == declared:
                yield Constraint(kind=kind, relation=own.relation)


def unknown_names(graph: Encoded, settings: ConstraintSettings) -> list[str]:
    """Return a sentence for each name in the settings that the graph lacks, since its constraint checks nothing."""
    labelled = dict(graph.rows("select label, min(id) from relations where label is not null group by label"))

    def hint(name: str, known: list[str]) -> str:
        meant = next((each for each in known if re.split("[#/:]", each)[-1] == name), labelled.get(name))
        return f" Its id is {meant!r}." if meant else did_you_mean(name, known)

    used = [graph.predicates[p] for p in sorted({*graph.triples, *graph.literals})]
    named = [("typing", name) for name in settings.typing or ()]
    named += [("declared", name) for constraint in settings.declared for name in constraint.predicates]
    notes = [
        f"constraints.{key} names {name!r}, which no triple and no attribute has.{hint(name, used)}"
        for key, name in dict.fromkeys(named)
        if name not in used
    ]
    if classes := [name for each in settings.declared if each.by == "type" for name in each.classes]:
        members(graph, "type")
        known = [name for (name,) in graph.rows("select class from type_class union select parent from subclass")]
        for name in sorted(set(classes) - set(known)):
            notes.append(f"constraints.declared names the class {name!r}, which no entity has.{hint(name, known)}")
    return notes


def _of_schema(graph: Encoded, traits: Mapping[str, Traits]) -> Iterator[Constraint]:
    """Yield the constraints of the schema's axioms, as far as the graph has triples and classes to check them on."""
    axioms: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for subject, axiom, other in graph.rows("select subject, axiom, object from schema order by all"):
        axioms[axiom][subject].append(other)
    if not axioms:
        return
    members(graph, "type")
    rows = graph.rows("""
        with recursive above(class) as (
            select class from type_class union select parent from above join subclass on child = class
        ) from above
    """)
    inhabited = {name for (name,) in rows}

    for p in sorted({*graph.triples, *graph.literals}):
        relation = graph.predicates[p]
        overridden = traits[relation].overridden if relation in traits else ()
        for axiom, trait in TRAITS_OF_AXIOMS.items():
            if relation in axioms[axiom] and trait not in overridden and (p in graph.triples or trait == "one_tail"):
                yield Constraint(kind=KINDS_OF_TRAITS[trait], relation=relation)
        for name in axioms["range"].get(relation, ()):
            if (xsd := XSD.fullmatch(name)) and xsd[1] in XSD_TYPES:
                yield Constraint(kind="datatype", relation=relation, datatype=XSD_TYPES[xsd[1]])
            if xsd and xsd[1] in XSD_MINIMA:
                yield Constraint(kind="bounds", relation=relation, min=XSD_MINIMA[xsd[1]])
        ends: tuple[Kind, ...] = ("domain", "range") if p in graph.triples else ("domain",)
        for end in ends:
            classes = _inherited(relation, axioms[end], axioms["subproperty"])
            # A class that no entity is stated to have is one that the schema leaves to inference.
            if inhabited.intersection(classes) and ANYTHING.isdisjoint(classes):
                yield Constraint(kind=end, relation=relation, classes=tuple(classes))

    for one, others in axioms["disjoint"].items():
        for other in others:
            if one != other and one in inhabited and other in inhabited:
                yield Constraint(kind="disjoint", classes=tuple(sorted((one, other))))


def _inherited(relation: str, classes: Mapping[str, list[str]], parents: Mapping[str, list[str]]) -> list[str]:
    """Return a relation's own domain or range, or else that of the nearest superproperty that has one."""
    lineage = [relation]
    for ancestor in lineage:
        if ancestor in classes:
            return classes[ancestor]
        lineage += [parent for parent in parents.get(ancestor, ()) if parent not in lineage]
    return []
