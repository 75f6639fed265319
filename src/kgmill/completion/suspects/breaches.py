"""Conflicts of logic: the breaches of constraints, and triples from which a denied statement follows.

Such a conflict shows that one of its triples is probably wrong, but not which. So the chance that it is real is shared
among them, in proportion to the odds that the other evidence gives each.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import expit, logit, softmax

from kgmill.completion.suspects.conflicts import Conflict, Fact
from kgmill.fusion.views import VisibleGraph
from kgmill.graph.adjacency import to_triples
from kgmill.graph.sentences import Edge
from kgmill.graph.tables import TRIPLE
from kgmill.graph.vocabulary import Triples
from kgmill.logic.traits import Traits

FIRMNESS = {
    **dict.fromkeys(("no_self_links", "no_cycles", "one_way", "disjoint", "date_order", "datatype"), 1.0),
    "path": 0.1,
    "exclusive": 0.01,
}
USUAL_FIRMNESS = 0.05
"""A breach multiplies the odds of an error by its kind's firmness, over the share of cases in which its constraint
fails. A cycle can hardly be true, while most learnt constraints are habits that have true exceptions."""
DECLARED_STRENGTH = STRONGEST = 0.9995
DENIAL_WEIGHT = 5.0
SUREST = 0.99
MOST_BREACHES = 200_000
"""Only so many are weighed. The table has the strongest first."""


class Breach(NamedTuple):
    """A triple or a literal value in a conflict of logic, whose `weight` is for the conflict as a whole."""

    fact: Fact
    literal: bool
    conflict: Conflict


def constraint_breaches(table: pa.Table) -> Iterator[Breach]:
    """Yield the rows of a table of breaches, each weighed by how rarely its constraint fails.

    A constraint that many triples break may be at odds with a convention, so each of them weighs less.
    """
    counts = Counter(table["constraint"].to_pylist())
    for batch in table.slice(0, MOST_BREACHES).to_batches(2**14):
        for row in batch.to_pylist():
            strength = DECLARED_STRENGTH if row["declared"] else min(row["strength"], STRONGEST)
            firmness = 1 if row["declared"] else FIRMNESS.get(row["kind"], USUAL_FIRMNESS)
            weight = max(0, np.log(firmness / (1 - strength) / np.sqrt(counts[row["constraint"]])))
            support = [_fact(each) for each in row["support"] or ()]
            conflict = Conflict(weight, row["kind"], row["reason"], row["expected"], support)
            yield Breach(_fact(row), row["literal"], conflict)


def denial_breaches(graph: VisibleGraph, denied: Triples, traits: Mapping[str, Traits]) -> Iterator[Breach]:
    """Yield the triples from which a denied statement follows, by a mirror, an inverse or a hierarchy."""
    ids = graph.vocabulary.relations["id"].to_pylist()
    numbers = {relation: number for number, relation in enumerate(ids)}
    bodies = {
        numbers[relation]: [
            [numbers[step.relation] + step.backwards * graph.n_relations for step in rule.path]
            for rule in own.rules
            if all(step.relation in numbers for step in rule.path)
        ]
        for relation, own in traits.items()
        if relation in numbers
    }
    for head, relation, tail in denied[(denied >= 0).all(axis=1)].tolist():
        for path in (path for body in bodies.get(relation, ()) for path in _paths(graph, head, body, tail)):
            denial, *premises = graph.sentences.of([(head, relation, tail), *path])
            reason = f"A source denies that {denial}, which follows if {' and '.join(premises)}"
            triples = graph.vocabulary.decode(to_triples(np.array(path), graph.n_relations))
            facts = [_fact(each) for each in triples.to_pylist()]
            for fact in facts:
                others = [other for other in facts if other != fact]
                yield Breach(fact, False, Conflict(DENIAL_WEIGHT, "denied", reason, None, others))


def blamed(breach: Breach, log_odds_of: Callable[[Fact], float]) -> Conflict:
    """Return the conflict with the weight that falls on this one of its triples, given the log-odds of each."""
    own = log_odds_of(breach.fact)
    everyone = np.array([own, *(log_odds_of(other) for other in breach.conflict.support if other != breach.fact)])
    chance = min(SUREST, expit(everyone.max() + breach.conflict.weight)) * softmax(everyone)[0]
    repair = breach.conflict.repair
    if breach.conflict.kind == "one_value" and breach.conflict.support:
        repair = min(breach.conflict.support, key=log_odds_of)[2]
    # The other side of the conflict is no repair for the triple that is likelier to be right.
    repair = repair if own > everyone[1:].min(initial=np.inf) or len(everyone) == 1 else None
    return breach.conflict._replace(weight=max(0.0, float(logit(chance)) - own), repair=repair)


def _paths(graph: VisibleGraph, start: int, body: Sequence[int], end: int) -> list[list[Edge]]:
    """Return the paths that follow one or two directed relations from the start to the end."""
    onward = graph.answers_of(start, body[0])
    if len(body) == 1:
        return [[(start, body[0], end)]] if end in onward else []
    middles = np.intersect1d(onward, graph.answers_of(end, graph.inverse(body[1])), assume_unique=True)
    return [[(start, body[0], middle), (middle, body[1], end)] for middle in middles.tolist()]


def _fact(row: Mapping[str, str]) -> Fact:
    head, relation, tail = (row[column] for column in TRIPLE)
    return head, relation, tail
