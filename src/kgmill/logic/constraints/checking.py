"""Finding a graph's constraints and their breaches.

Learning proposes constraints from counts and samples. Each proposal is then checked on the whole graph by the same
SQL as a declared constraint, and is kept if it almost never fails.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from kgmill.graph.tables import TRIPLE, read_table
from kgmill.logic.constraints import classes, links, literals, paths
from kgmill.logic.constraints.declared import declared_constraints, of_traits, unknown_names
from kgmill.logic.constraints.encoded import MIN_CASES, Encoded, Numbered, encoded
from kgmill.logic.constraints.results import CONSTRAINTS, Checked, Listed, listed_in
from kgmill.logic.constraints.settings import Constraint, ConstraintSettings
from kgmill.logic.constraints.wording import Wording
from kgmill.logic.settings import LogicSettings
from kgmill.logic.traits import Traits
from kgmill.runtime.progress import warn

DEFAULTS = ConstraintSettings()
CHECKS: list[tuple[set[str], Callable[[Encoded, Numbered], None]]] = [
    ({"disjoint"}, classes.check_disjoint),
    ({"one_value", "one_head"}, links.check_one_value),
    ({"no_self_links"}, links.check_self_links),
    ({"one_way", "exclusive"}, links.check_exclusive),
    ({"no_cycles"}, links.check_cycles),
    ({"one_value"}, literals.check_one_literal),
    ({"datatype"}, literals.check_datatypes),
    ({"bounds"}, literals.check_bounds),
    ({"date_order"}, literals.check_date_order),
    ({"path"}, paths.check_paths),
]
ROWS_PER_CASE = {"one_value": 2, "one_head": 2, "one_way": 2, "exclusive": 2, "disjoint": 2}
"""A conflict of these kinds has a row for each side, of which only one need be wrong."""


def check_graph(
    graph: Path, settings: ConstraintSettings = DEFAULTS, traits: Mapping[str, Traits] | None = None
) -> Checked:
    """Return a graph folder's declared and learnt constraints, and their breaches.

    `traits` are those of the graph's relations. By default they are found with the default settings.
    """
    if traits is None:
        traits = traits_of(graph, LogicSettings(learn=settings.learn))
    with _opened(graph, settings) as opened:
        for note in unknown_names(opened, settings):
            warn(note)
        listed = {each.id: each for each in declared_constraints(opened, traits, settings)}
        for constraint in _proposals(opened, traits, settings) if settings.learn else ():
            listed.setdefault(constraint.id, Listed(constraint.id, constraint, declared=False))
        dismissed = set(settings.dismissed)
        return _check(opened, [each for each in listed.values() if each.id not in dismissed], settings)


def check_listed(graph: Path, listed: Sequence[Listed], settings: ConstraintSettings = DEFAULTS) -> Checked:
    """Return the breaches of just these constraints. A learnt one keeps its strength, however often it fails here."""
    with _opened(graph, settings) as opened:
        return _check(opened, listed, settings)


def would_breach(
    graph: Path, constraints: pa.Table, triples: pa.Table, settings: ConstraintSettings = DEFAULTS
) -> pa.Table:
    """Return a row for each constraint that one of the triples would breach, if it alone were added to the graph.

    `constraints` is the table that `check_graph` gave, or some of its rows. SHACL shapes are left out.
    """
    with _opened(graph, settings, triples) as opened:
        return _check(opened, listed_in(constraints), settings).breaches


@contextmanager
def _opened(graph: Path, settings: ConstraintSettings, given: pa.Table | None = None) -> Iterator[Encoded]:
    with encoded(graph, given) as opened:
        classes.prepare_classes(opened, settings.typing)
        literals.prepare_literals(opened)
        yield opened


def traits_of(graph: Path, settings: LogicSettings) -> dict[str, Traits]:
    """Return the traits of a graph folder's relations."""
    from kgmill.graph.vocabulary import Vocabulary
    from kgmill.logic.learning import learn_traits

    vocabulary = Vocabulary.load(graph)
    triples = vocabulary.encode(read_table(graph / "triples", TRIPLE))
    return learn_traits(triples, vocabulary, read_table(graph / "schema"), settings)


def _proposals(graph: Encoded, traits: Mapping[str, Traits], settings: ConstraintSettings) -> list[Constraint]:
    """Return the constraints that may hold."""
    proposals = literals.propose_literals(graph, settings.min_strength)
    if max(graph.triples.values(), default=0) >= MIN_CASES:
        proposals += of_traits(traits, declared=False)
        proposals += links.propose_links(graph)
        proposals += classes.propose_ends(graph) + classes.propose_disjoint(graph)
        proposals += paths.propose_paths(graph, settings.min_strength)
    # An entity often has several types, and that they lie in a hierarchy is no constraint on any one triple.
    typing = classes.typing_relations(graph)
    return [each for each in proposals if each.relation not in typing]


def _check(graph: Encoded, listed: Sequence[Listed], settings: ConstraintSettings) -> Checked:
    """Check the constraints, and drop the proposals that fail too often."""

    def of_kinds(kinds: set[str]) -> Numbered:
        return {c: each.constraint for c, each in enumerate(listed) if each.constraint.kind in kinds}

    strict = {c for c, each in enumerate(listed) if each.declared and settings.require_types}
    classes.check_ends(graph, of_kinds({"domain", "range"}), strict)
    for kinds, check in CHECKS:
        if chosen := of_kinds(kinds):
            check(graph, chosen)

    # Some relations point to themselves by convention, as a country's `country` does, and are acyclic otherwise.
    graph.put("rule", "c int", [(c,) for c in of_kinds({"no_cycles"}) if not listed[c].declared])
    graph.db.execute("delete from found where h = t and c in (from rule)")

    counts = dict(graph.rows("select c, count(*) from found group by c"))
    wording = Wording(graph, [each.constraint for each in listed])
    rows, standing = [], []
    for c, each in enumerate(listed):
        constraint, p = each.constraint, graph.number(each.constraint.relation)
        cases = graph.cases.get(c, graph.triples.get(p, 0) + graph.literals.get(p, 0))
        failures = min(cases, counts.get(c, 0) / _rows_per_case(constraint))
        is_proposal = not each.declared and each.strength is None
        if is_proposal and (cases < MIN_CASES or 1 - failures / cases < _least_strength(graph, constraint, settings)):
            continue
        # Laplace's rule, by which a constraint with few cases is never among the strongest.
        strength = round((cases - failures + 1) / (cases + 2), 6) if each.strength is None else each.strength
        text, definition = wording.sentence(constraint), json.dumps(constraint.model_dump(mode="json"))
        shared = (each.id, constraint.kind, each.declared, strength)
        rows.append((*shared, constraint.relation, cases, counts.get(c, 0), text, definition))
        standing.append((c, *shared, text, constraint.by))

    columns = "c int, id varchar, kind varchar, declared boolean, strength double, text varchar, system varchar"
    graph.put("standing", columns, standing)
    rows.sort(key=lambda row: (not row[2], -row[3], row[0]))
    table = pa.Table.from_pylist([dict(zip(CONSTRAINTS.names, row, strict=True)) for row in rows], CONSTRAINTS)
    return Checked(table, wording.breaches())


def _rows_per_case(constraint: Constraint) -> int:
    is_pair_of_dates = constraint.kind == "date_order" and constraint.relation is None
    return 2 if is_pair_of_dates else ROWS_PER_CASE.get(constraint.kind, 1)


def _least_strength(graph: Encoded, proposal: Constraint, settings: ConstraintSettings) -> float:
    if proposal.kind == "path":
        return paths.least_strength(graph, proposal, settings.min_strength)
    return settings.min_strength
