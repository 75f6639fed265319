"""A release's changes as SPARQL Update, for the store that its sources were loaded into.

A store gives blank nodes labels of its own, so an update finds each one by its statements. The patch may be applied
twice.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kgmill.extraction.rdf.vocabulary import DEFAULT_GRAPH, TERM_PARTS
from kgmill.release.exporters import rdf_edits, rdf_repairs
from kgmill.release.exporters.base import ExportJob, OutputFile
from kgmill.release.exporters.rdf_edits import Edit, Neighbourhood
from kgmill.release.exporters.rdf_terms import Row, Terms, create_source_rows, triple_terms

LINKS_TO_IDENTIFY = 20
"""A blank entity is found by its literals and by at most so many of its links."""
_NOT_IN_COMMENT = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029\\]+")
"""A backslash is among them, because a parser may turn an escape into a line break before it sees comments."""
_BACKSLASH_AND_U = re.compile(r"(?<=\\\\)[uU]")
_PLAIN_ADDITIONS = "from added_plainly where not head ^@ '_:' and not tail ^@ '_:' order by head, relation, tail"


def changes(job: ExportJob) -> list[OutputFile]:
    """Delete the removed triples, and then insert the added ones. A comment gives each one's score and reason."""
    create_source_rows(job)
    db, terms = job.connection, Terms(job)
    db.execute(rdf_edits.COVERED)
    count = len(db.table("added")) + len(db.table("removed")) + len(db.table("value_edits"))
    rdf_repairs.set_renamed_aside(db)
    around = Neighbourhood(db)
    edits = [*rdf_repairs.removals_and_repairs(db, around), *rdf_edits.additions(db)]
    with_blanks = db.sql("from added_plainly where head ^@ '_:' or tail ^@ '_:' order by head, relation, tail")
    edits += [Edit([triple], inserted={_row(triple)}) for triple in with_blanks.to_arrow_table().to_pylist()]
    around.fetch(node for edit in edits for row in edit.deleted | edit.inserted for node in row.blank_nodes)
    around.fetch([other for node in around.entities for row in around.rows[node] for other in row.blank_nodes])
    patch = _Patch(terms, around, {row for edit in edits for row in edit.deleted})

    def write(path: Path) -> int:
        with path.open("w", encoding="utf-8", newline="") as stream:
            stream.write("DELETE DATA {\n")
            for edit in filter(_is_ground, edits):
                stream.writelines([*map(_comment, edit.changes), *patch.lines(edit.deleted)])
            stream.write("} ;\n")
            # A larger structure goes first, since the pattern of a smaller one might match a part of it.
            for edit in sorted((edit for edit in edits if not _is_ground(edit)), key=patch.order):
                stream.writelines([*map(_comment, edit.changes), *patch.update(edit)])
            stream.write("INSERT DATA {\n")
            for edit in filter(_is_ground, edits):
                stream.writelines(patch.lines(edit.inserted))
            for batch in job.batches(_PLAIN_ADDITIONS):
                for triple in batch.to_pylist():
                    stream.writelines([_comment(triple), *patch.lines({_row(triple)})])
            stream.write("}\n")
        return count

    return [OutputFile(write)]


@dataclass
class _Patch:
    terms: Terms
    around: Neighbourhood
    deleted: set[Row]
    """What any edit deletes. No other edit may find its nodes by these statements."""

    def __post_init__(self) -> None:
        self._quoted = triple_terms(row for rows in self.around.rows.values() for row in rows)

    def order(self, edit: Edit) -> tuple[bool, int]:
        """Return a key that sorts deletions before additions, and larger structures first."""
        return not edit.deleted, -len(self._context(edit))

    def update(self, edit: Edit) -> Iterator[str]:
        """Yield the lines of one operation, which changes nothing unless its blank nodes are found."""
        context = self._context(edit)
        known = {node for row in context for node in (*row.blank_nodes, row.graph)}
        new = {node for row in edit.inserted for node in row.blank_nodes} - known
        if edit.deleted:
            yield from ["DELETE {\n", *self.lines(edit.deleted), "}\n"]
        if edit.inserted:
            yield from ["INSERT {\n", *self.lines(edit.inserted, new), "}\n"]
        yield from ["WHERE {\n", *self.lines(context)]
        for node in sorted(known & self.around.rows.keys() - self._quoted.keys()):
            yield from self._filters(node, context)
        if not edit.deleted:
            yield from ["  FILTER NOT EXISTS {\n", *(f"  {line}" for line in self.lines(edit.inserted)), "  }\n"]
        yield "} ;\n"

    def lines(self, rows: set[Row], new: frozenset[str] | set[str] = frozenset()) -> Iterator[str]:
        """Yield a line for each statement. A blank node is a variable, unless it is `new`."""
        for row in sorted(rows):
            if row.predicate not in TERM_PARTS:
                triple = self._triple(row, new)
                is_default = row.graph == DEFAULT_GRAPH
                yield f"  {triple} .\n" if is_default else f"  GRAPH {self._node(row.graph, new)} {{ {triple} }}\n"

    def _context(self, edit: Edit) -> set[Row]:
        """Return the statements that identify the blank nodes which an edit touches."""
        touched = [node for row in edit.deleted | edit.inserted for node in row.blank_nodes]
        context = edit.deleted | {row for node in self.around.structure(touched) for row in self.around.rows[node]}
        for entity in self.around.entities.intersection([*touched, *(n for row in context for n in row.blank_nodes)]):
            links = [row for row in sorted(self.around.rows[entity] - self.deleted) if not row.is_literal]
            links = [row for row in links if self.around.entities.issuperset(row.blank_nodes)][:LINKS_TO_IDENTIFY]
            context.update(links)
            for node in {entity, *(node for row in links for node in row.blank_nodes)}:
                context.update(row for row in self.around.rows[node] if row.is_literal)
        return context

    def _filters(self, node: str, context: set[Row]) -> Iterator[str]:
        """Yield the conditions that keep a variable from an IRI, or from a node that says more than this one."""
        variable = self._node(node, set())
        yield f"  FILTER isBlank({variable})\n"
        own = [row for row in context if row.subject == node]
        predicates = ", ".join(sorted({self.terms.predicate(row.predicate) for row in own}))
        only = "isLiteral(?o) && " if node in self.around.entities else ""
        if all(row.graph == DEFAULT_GRAPH for row in self.around.rows[node]):
            yield f"  FILTER NOT EXISTS {{ {variable} ?p ?o FILTER ({only}?p NOT IN ({predicates})) }}\n"

    def _triple(self, row: Row, new: frozenset[str] | set[str]) -> str:
        if row.is_literal:
            value = _BACKSLASH_AND_U.sub(lambda letter: f"\\u{ord(letter[0]):04X}", self.terms.literal(row.object))
        else:
            value = self._node(row.object, new)
        return f"{self._node(row.subject, new)} {self.terms.predicate(row.predicate)} {value}"

    def _node(self, node: str, new: frozenset[str] | set[str]) -> str:
        if node in self._quoted:
            return f"<<( {self._triple(self._quoted[node], new)} )>>"
        term = self.terms.node(node)
        return term if node in new or not term.startswith("_:") else f"?{term[2:]}"


def _is_ground(edit: Edit) -> bool:
    return not any(row.blank_nodes or row.graph.startswith("_:") for row in edit.deleted | edit.inserted)


def _row(triple: dict[str, Any]) -> Row:
    return Row(triple["head"], triple["relation"], triple["tail"])


def _comment(triple: dict[str, Any]) -> str:
    """Return a comment that says why a triple is added or removed."""
    score = "" if triple.get("score") is None else f", score {triple['score']:.3f}"
    reason = f": {triple['reason']}" if triple.get("reason") else ""
    text = f"{triple['origin']}{score}{reason}" if "origin" in triple else triple["why"]
    return f"  # {_NOT_IN_COMMENT.sub(' ', text)}\n"
