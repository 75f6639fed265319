"""Users' SHACL shapes, run by pySHACL. Its results become breaches.

Nothing is fetched. Shapes are parsed by Oxigraph, which loads no remote context, `owl:imports` is not followed, and
a query that names a service or a graph to load is refused.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyoxigraph as ox
import pyshacl
import rdflib
from pyshacl.errors import ReportableRuntimeError, ValidationFailure
from rdflib.namespace import RDF, SH, XSD
from rdflib.plugins.sparql.parser import parseQuery
from rdflib.plugins.sparql.parserutils import CompValue
from rdflib.term import Node

from kgmill.errors import KgmillError
from kgmill.extraction.rdf.parsing import BASE as RELATIVE_BASE
from kgmill.graph.tables import TRIPLE
from kgmill.graph.words import readable
from kgmill.io.sql import database
from kgmill.logic.constraints.results import BREACH_KEY, BREACHES, CONSTRAINTS, SHAPE, Checked
from kgmill.logic.constraints.settings import short_id
from kgmill.runtime.progress import warn

BASE = "urn:kgmill:"
"""What stands before an id that is no IRI."""
QUERIES: list[Node] = [SH.select, SH.ask, SH.construct]
WHOLE_ENTITY = "shape"
"""The `relation` of a breach that concerns no single relation."""
PLAIN_KEYS = {SH.message, SH.name, SH.description, SH.severity, SH.order, SH.group, SH.property}
"""These do not change what a shape demands, so they are no part of its id."""


def read_shapes(files: Sequence[Path]) -> rdflib.Graph:
    """Return the shapes in some RDF files. An error names the file that cannot be used."""
    shapes = rdflib.Graph(bind_namespaces="core")
    for file in files:
        if not file.is_file():
            raise KgmillError(f"constraints.shapes: there is no file {file}. Name a local file of SHACL shapes.")
        syntax = ox.RdfFormat.from_extension(file.suffix[1:].lower().replace("owl", "rdf")) or ox.RdfFormat.TURTLE
        own = rdflib.Graph()
        try:
            text = file.read_bytes().decode("utf-8-sig")
            parser = ox.parse(text, syntax, base_iri=RELATIVE_BASE, rename_blank_nodes=True)
            own += _statements(parser)
        except (SyntaxError, ValueError) as error:
            raise KgmillError(f"{file} cannot be read as {syntax.name} in UTF-8: {error}") from None
        for prefix, namespace in parser.prefixes.items():
            shapes.bind(prefix, namespace)
        if not any(str(term).startswith(str(SH)) for statement in own for term in statement):
            raise KgmillError(f"{file} holds no SHACL shape.")
        for _, _, query in own.triples_choices((None, QUERIES, None)):
            _refuse_remote_query(file, str(query))
        shapes += own
    return shapes


def check_shapes(
    graph: Path, statements: Path, ids: Mapping[str, str], shapes: rdflib.Graph, dismissed: Collection[str] = ()
) -> Checked:
    """Return each part of a shape that the graph breaches, and those breaches.

    `statements` is the graph as N-Triples, and `ids` gives the id for which each of its terms stands. A result whose
    severity is not `sh:Violation` counts as that of a learnt constraint, so it never blocks.
    """
    data = rdflib.Graph()
    data += _statements(ox.parse(path=statements, format=ox.RdfFormat.N_TRIPLES, lenient=True))
    try:
        report = pyshacl.validate(data, shacl_graph=shapes, inference="none", do_owl_imports=False, js=False)[1]
        has_targets = any(shape.focus_nodes(data) for shape in pyshacl.ShapesGraph(shapes).shapes)
    except ReportableRuntimeError as error:
        raise KgmillError(f"constraints.shapes: {error.message}") from None
    except Exception as error:  # A query's errors come from rdflib as plain exceptions.
        raise KgmillError(f"constraints.shapes: pySHACL could not run the shapes: {error}") from None
    if isinstance(report, ValidationFailure):
        raise KgmillError(f"constraints.shapes: {report.message}")
    if not has_targets:
        example = next((term for term in data.subjects() if isinstance(term, rdflib.URIRef)), BASE)
        warn(f"No SHACL shape has a target in the graph, so they check nothing. Its ids are written as <{example}>.")

    def id_of(term: Node) -> str:
        return str(term) if isinstance(term, rdflib.Literal) else ids.get(term.n3(), str(term))

    constraints: dict[tuple[Node, Node], dict[str, Any]] = {}
    breaches = []
    for result in report.objects(None, SH.result):
        details = dict(report.predicate_objects(result))
        source = details[SH.sourceShape], details[SH.sourceConstraintComponent]
        if source not in constraints:
            constraints[source] = _constraint(shapes, *source, is_violation=details[SH.resultSeverity] == SH.Violation)
        constraint = constraints[source]
        reason = constraint["text"] + "."
        for head, relation, tail in _triples_at_fault(data, shapes, details):
            triple = id_of(head), id_of(relation) if relation else WHOLE_ENTITY, "" if tail is None else id_of(tail)
            if constraint["constraint"] not in dismissed:
                breaches.append(constraint | dict(zip(TRIPLE, triple, strict=True)) | {"reason": reason})
    return _as_tables(graph, breaches)


def _as_tables(graph: Path, rows: list[dict[str, Any]]) -> Checked:
    """Return the breaches in order, each marked as `literal` unless it is a triple of the graph."""
    rows = list({tuple(row[key] for key in BREACH_KEY): row for row in rows}.values())
    with database(triples=graph / "triples") as db:
        db.register("breaches", pa.Table.from_pylist(rows, BREACHES))
        breaches = db.sql("""
            select breaches.* replace (triples.head is null as literal)
            from breaches left join triples using (head, relation, tail)
            order by "constraint", breaches.head, breaches.relation, breaches.tail
        """).to_arrow_table()
    counts = Counter(row["constraint"] for row in rows)
    constraints = {row["constraint"]: row | {"breaches": counts[row["constraint"]], "relation": None} for row in rows}
    return Checked(pa.Table.from_pylist(list(constraints.values()), CONSTRAINTS), breaches.cast(BREACHES))


def _triples_at_fault(
    data: rdflib.Graph, shapes: rdflib.Graph, result: Mapping[Node, Node]
) -> Iterator[tuple[Node, Node | None, Node | None]]:
    """Yield the statements that a result is about. A missing value has no tail, and a long path has no relation."""
    focus, value = result[SH.focusNode], result.get(SH.value)
    path = shapes.value(result[SH.sourceShape], SH.path) or result.get(SH.resultPath)
    inverse = shapes.value(path, SH.inversePath) if isinstance(path, rdflib.BNode) else None
    has_too_many = result[SH.sourceConstraintComponent] == SH.MaxCountConstraintComponent
    if isinstance(inverse, rdflib.URIRef) and (has_too_many or value is not None):
        yield from data.triples((value, inverse, focus))
    elif isinstance(path, rdflib.URIRef) and has_too_many:
        yield from data.triples((focus, path, None))
    else:
        yield focus, path if isinstance(path, rdflib.URIRef) else None, None if value == focus and not path else value


def _constraint(shapes: rdflib.Graph, shape: Node, component: Node, *, is_violation: bool) -> dict[str, Any]:
    """Return the row for one part of a shape. Its id comes from its content, since blank nodes have no stable name."""
    demand = readable(str(component)).removesuffix("ConstraintComponent")
    parameter = SH[demand[0].lower() + demand[1:]] if str(component).startswith(str(SH)) else None
    argument = shapes.value(shape, parameter) if parameter and demand != "SPARQL" else None
    owners = sorted(shapes.subjects(SH.property, shape), key=lambda owner: str(_content(shapes, owner)))
    named = next((each for each in (shape, *owners) if isinstance(each, rdflib.URIRef)), None)
    path = shapes.value(shape, SH.path)
    text = f"The shape {readable(str(named))}" if named else "A shape"
    text += f" demands sh:{demand[0].lower()}{demand[1:]}" if demand != "SPARQL" else " demands its sh:sparql"
    text += f" {readable(str(argument))}" if argument is not None and not isinstance(argument, rdflib.BNode) else ""
    text += f' of "{readable(str(path))}"' if isinstance(path, rdflib.URIRef) else ""
    holders = [shape, *shapes.objects(shape, SH.sparql)] if demand == "SPARQL" else [shape]
    messages = sorted(str(message) for holder in holders for message in shapes.objects(holder, SH.message))
    return {
        "constraint": short_id(SHAPE, [str(component), *(_content(shapes, each) for each in (shape, *owners))]),
        "kind": SHAPE,
        "declared": is_violation,
        "strength": 1.0 if is_violation else 0.9,
        "text": f"{text}: {messages[0].rstrip('. ')}" if messages else text,
    }


def _content(shapes: rdflib.Graph, node: Node, within: frozenset[Node] = frozenset()) -> object:
    """Return a node's name, or for a blank node what is said of it."""
    if not isinstance(node, rdflib.BNode):
        return node.n3()
    if node in within:
        return "itself"
    if (node, RDF.first, None) in shapes:
        return [_content(shapes, item, within | {node}) for item in shapes.items(node)]
    said = [(key, value) for key, value in shapes.predicate_objects(node) if key not in PLAIN_KEYS]
    return sorted(([str(key), _content(shapes, value, within | {node})] for key, value in said), key=str)


def _refuse_remote_query(file: Path, query: str) -> None:
    """Raise if a query has a SERVICE or FROM clause, for which rdflib would open an address."""
    try:
        waiting = [parseQuery(query)]
    except Exception as error:  # The parser's own exceptions are no part of rdflib's interface.
        raise KgmillError(f"{file} has a SPARQL query that cannot be read: {error}") from None
    while waiting:
        part = waiting.pop()
        if isinstance(part, CompValue):
            if part.name in ("ServiceGraphPattern", "DatasetClause"):
                raise KgmillError(f"{file} has a query with SERVICE or FROM. Shapes can read only the graph itself.")
            waiting.extend(part.values())
        elif hasattr(part, "__iter__") and not isinstance(part, str):
            waiting.extend(part)


def _statements(quads: Iterator[ox.Quad]) -> Iterator[tuple[Node, Node, Node]]:
    """Yield statements as rdflib's terms. pySHACL knows no triple terms, so statements with one are left out."""
    for quad in quads:
        if not isinstance(quad.object, ox.Triple):
            yield _term(quad.subject), _term(quad.predicate), _term(quad.object)


def _term(term: Any) -> Node:
    if isinstance(term, ox.NamedNode):
        return rdflib.URIRef(term.value)
    if isinstance(term, ox.BlankNode):
        return rdflib.BNode(term.value)
    datatype = None if term.language or term.datatype.value == str(XSD.string) else term.datatype.value
    return rdflib.Literal(term.value, term.language, datatype, normalize=False)
