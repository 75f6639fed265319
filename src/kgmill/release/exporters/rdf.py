"""A release as RDF, in any syntax. An RDF source comes back as it was, but for the release's changes."""

import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import pyarrow as pa
import pyoxigraph as ox

from kgmill.errors import KgmillError
from kgmill.extraction.rdf.vocabulary import DEFAULT_GRAPH, OWL, RDF, RDFS, SKOS, TERM_PARTS, TYPE, XSD
from kgmill.release.exporters import rdf_edits, rdf_repairs
from kgmill.release.exporters.base import ExportJob, Lines, OutputFile, text_file
from kgmill.release.exporters.rdf_terms import Row, Terms, create_source_rows, layout_of, triple_terms
from kgmill.runtime.progress import warn

SYNTAXES = {
    "ntriples": ox.RdfFormat.N_TRIPLES,
    "nquads": ox.RdfFormat.N_QUADS,
    "turtle": ox.RdfFormat.TURTLE,
    "trig": ox.RdfFormat.TRIG,
    "rdfxml": ox.RdfFormat.RDF_XML,
    "jsonld": ox.RdfFormat.JSON_LD,
}
_ROW_SCHEMA = pa.schema([*((name, pa.string()) for name in Row._fields[:-1]), ("is_literal", pa.bool_())])
_WKT = "http://www.opengis.net/ont/geosparql#wktLiteral"
_AS_NODES = f"'{DEFAULT_GRAPH}', false"
_AS_LITERAL = f"'{DEFAULT_GRAPH}', true"

_ADDED = f"from inserted union all select head, relation, tail, {_AS_NODES} from added_plainly"
_ADDED_LABELS = f"""
    select id, '{RDFS}label', '"' || label || '"', {_AS_LITERAL} from entities
    where label is not null and id in (select head from added union select tail from added)
"""
_STATEMENTS = f"""
    (from source_rows except from deleted)
    union all select head, relation, tail, {_AS_NODES} from uncovered('triples') where origin = 'source'
    union all select head, relation, tail, {_AS_NODES} from uncovered('disputed')
"""
# What follows is for sources that are not RDF, and for the dumps, whose literals are in no `verbatim` table.
_DENIALS = f"""
    select '_:no' || md5(concat_ws(chr(31), head, relation, tail)), pair[1], pair[2], {_AS_NODES}
    from uncovered('denied'), unnest([
        ['{TYPE}', '{OWL}NegativePropertyAssertion'], ['{OWL}sourceIndividual', head],
        ['{OWL}assertionProperty', relation], ['{OWL}targetIndividual', tail]
    ]) pairs(pair)
"""
_TEXTS = f"""
    with own as (from entities anti join source_rows on subject = id where not id ^@ '_:'),
    texts as (
        select id, '{RDFS}label' as predicate, label as text from own
        union all select id, '{RDFS}comment', description from own
        union all select id, '{SKOS}altLabel', unnest(aliases) from own
    )
    select id, predicate, '"' || text || '"', {_AS_LITERAL} from texts where text is not null
"""
_ATTRIBUTES = rf"""
    with typed as (
        select entity, attribute, value, datatype in ('entity', 'url') as is_node, case
            when datatype = 'monolingualtext' and regexp_full_match(unit, '[a-z]+(-[a-z0-9]+)*') then '@' || unit
            when datatype = 'quantity' and regexp_full_match(value, '[+-]?\d+(\.\d+)?') then '^^{XSD}decimal'
            when datatype = 'time' and value similar to '-?\d{{4,}}(-\d\d){{2}}T[\d:.]+Z?' then '^^{XSD}dateTime'
            when datatype = 'time' and regexp_full_match(value, '-?\d{{4,}}(-\d\d){{2}}') then '^^{XSD}date'
            when datatype = 'time' and regexp_full_match(value, '-?\d{{4,}}-\d\d') then '^^{XSD}gYearMonth'
            when datatype = 'time' and regexp_full_match(value, '-?\d{{4,}}') then '^^{XSD}gYear'
            when datatype = 'globe-coordinate' and value like '%Point(%' then '^^{_WKT}'
            when datatype = 'boolean' and value in ('true', 'false') then '^^{XSD}boolean'
            else '' end as tag
        from attributes anti join source_rows on (subject, predicate) = (entity, attribute)
        anti join inserted on (inserted.subject, inserted.predicate) = (entity, attribute)
        where not attribute ^@ '^<'
    )
    select entity, attribute, if(is_node, value, '"' || value || '"' || tag), '{DEFAULT_GRAPH}', not is_node from typed
"""
# The text of a literal ends at its last quote. A JSON string is also an N-Triples string.
_SPLIT = """
    create view split_rows as
    select *, if(is_literal, regexp_extract(object, '[^"]*$'), '') as tag from rows
"""
_NODES = """
    select subject as id from rows union select object from rows where not is_literal union select graph from rows
"""
_LINES = f"""
    select distinct concat_ws(' ', s.term, p.term,
        if(is_literal, to_json(object[2:-len(tag) - 2])::varchar || t.term, o.term),
        if(graph = '{DEFAULT_GRAPH}' or not getvariable('keeps_graphs'), null, g.term), '.') as line
    from split_rows
    join node_terms s on s.id = subject join predicate_terms p on p.id = predicate join node_terms g on g.id = graph
    left join node_terms o on o.id = if(is_literal, null, object)
    join tag_terms t on t.id = tag
    where predicate not in {TERM_PARTS}
    order by line
"""


def whole(job: ExportJob) -> list[OutputFile]:
    """Write the sources' statements with the release's changes, or only the additions and the labels of their ends."""
    create_source_rows(job)
    db, syntax, terms = job.connection, SYNTAXES[job.format], Terms(job)
    db.execute(rdf_edits.COVERED)
    if not job.additions:
        rdf_repairs.set_renamed_aside(db)
    edits = rdf_edits.additions(db)
    if not job.additions:
        edits += rdf_repairs.removals_and_repairs(db, rdf_edits.Neighbourhood(db))
    db.register("deleted", _table(row for edit in edits for row in edit.deleted))
    db.register("inserted", _table(row for edit in edits for row in edit.inserted))
    parts = [_ADDED, _ADDED_LABELS] if job.additions else [_ADDED, _STATEMENTS]
    if not job.additions and not all(layout_of(file).get("rdf") for file in job.source_files or [{}]):
        parts += [_DENIALS, _TEXTS, _ATTRIBUTES]
    db.execute("create table rows as " + " union all ".join(f"({part})" for part in parts))
    _settle_graphs(job, syntax)
    db.execute(_SPLIT)
    _spell(job, terms)
    lines = text_file(job, Lines(_LINES))

    def write(path: Path) -> int:
        if syntax in (ox.RdfFormat.N_TRIPLES, ox.RdfFormat.N_QUADS):
            lines.write(path)
        else:
            with tempfile.TemporaryDirectory(dir=path.parent, prefix=".kgmill-") as folder:
                lines.write(Path(folder) / "lines")
                _rewrite(job, terms, Path(folder) / "lines", path, syntax)
        return len(db.table("chosen"))

    return [OutputFile(write)]


def _settle_graphs(job: ExportJob, syntax: ox.RdfFormat) -> None:
    """Warn if the syntax has no room for the release's named graphs. Its triples then go in the one graph."""
    db = job.connection
    db.execute("set variable keeps_graphs = ?", [syntax.supports_datasets])
    if syntax.supports_datasets or not len(db.sql(f"from rows where graph <> '{DEFAULT_GRAPH}' limit 1")):
        return
    if any(file.get("format") == "n3" for file in job.source_files):  # A formula's statements must not become facts.
        db.execute("delete from rows where graph ^@ '_:'")
    warn(f"{syntax.name} has no named graphs, so their names are left out. Use --format nquads or trig to keep them.")


def _spell(job: ExportJob, terms: Terms) -> None:
    """Make the tables `node_terms`, `predicate_terms` and `tag_terms`."""
    db = job.connection
    quoted = triple_terms(map(Row._make, db.sql(f"from rows where predicate in {TERM_PARTS}").fetchall()))

    def node(identifier: str) -> str:
        if not (triple := quoted.get(identifier)):
            return terms.node(identifier)
        value = terms.literal(triple.object) if triple.is_literal else node(triple.object)
        return f"<<( {node(triple.subject)} {terms.predicate(triple.predicate)} {value} )>>"

    spellings: dict[str, tuple[str, Callable[[str], str]]] = {
        "node_terms": (_NODES, node),
        "predicate_terms": ("select distinct predicate as id from rows", terms.predicate),
        "tag_terms": ("select distinct tag as id from split_rows", terms.tag),
    }
    for name, (query, term) in spellings.items():
        ids = db.sql(query).to_arrow_table()["id"]
        spelled = [pa.array(map(term, chunk.to_pylist()), pa.string()) for chunk in ids.chunks]
        db.register(name, pa.table({"id": ids, "term": pa.chunked_array(spelled, pa.string())}))


def _rewrite(job: ExportJob, terms: Terms, lines: Path, out: Path, syntax: ox.RdfFormat) -> None:
    """Write N-Quads in another syntax, with the prefixes of the sources."""
    prefixes = {"rdf": RDF, "rdfs": RDFS, "owl": OWL, "xsd": XSD}
    for file in reversed(job.source_files):
        prefixes |= layout_of(file).get("prefixes", {})
    valid = {name: iri for name, iri in prefixes.items() if terms.node(iri) == f"<{iri}>"}
    try:
        ox.serialize(ox.parse(path=lines, format=ox.RdfFormat.N_QUADS, lenient=True), out, syntax, prefixes=valid)
    except (ValueError, OSError) as error:
        raise KgmillError(f"{job.out} cannot be written as {syntax.name}: {error}. Try --format nquads.") from None


def _table(rows: Iterable[Row]) -> pa.Table:
    return pa.Table.from_pylist([row._asdict() for row in rows], _ROW_SCHEMA)
