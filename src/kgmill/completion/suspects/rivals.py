"""Stronger rivals: other answers to a triple's query, which the graph has or to which its rules point.

"Venezuela is named after Venice" is surprising, but nothing competes with it. "Hachette is based in Milan" is no more
surprising, but the graph also says Paris, and a company has one seat.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from kgmill.completion.suspects.conflicts import Conflict, Fact
from kgmill.fusion.extractor import FeatureExtractor
from kgmill.fusion.features import FeatureMatrix
from kgmill.fusion.views import RelationView, VisibleGraph
from kgmill.graph.adjacency import Floats, Ints, query_keys, to_triples

KIND = "rival"
CONFIDENCE = "rule_confidence"
RIVAL_WEIGHT = 2.0
"""The log-odds that a sure rival adds in a relation that always takes one value."""
MOST_COUNTED = 4
"""More rivals than this add nothing."""
PRIOR_TRIPLES = 3
"""How many triples' worth of weight a relation's habit has in the habit of one of its answers."""
MOSTLY_ONE = 0.5
EXCLUSIVE = 0.75
"""An answer takes the place of another if at least this share of such triples are their query's only answer."""
LEAST_CONFIDENCE, LEAST_LEAD = 0.5, 3
"""An answer that the graph lacks is a rival if its best rule is this confident, and so many times as the triple's."""
CLEARLY_WEAKER = 0.4
PROPOSALS = 3
NONE = -1


class KnownRivals(NamedTuple):
    """How each row of a graph stands among the other answers that the graph gives to its query."""

    strongest: Ints
    """The position of the least surprising of them, if it counts against the row, and otherwise NONE."""
    exclusiveness: Floats
    """The share of the relation's queries that have one answer."""
    weights: Floats
    """The log-odds that the rivals add to the suspicion."""


def known_rivals(rows: Ints, surprise: Floats, n_entities: int) -> KnownRivals:
    """Weigh each row against the other answers to its query.

    Where a relation takes one value, the weaker of two conflicts with the stronger. It does so less if its answer
    is usually a second one, as a former country is, or if there are more, which look like a list. In other relations
    a query with more answers than usual is more doubtful, provided that most queries have one. So is an answer
    that has several answers in turn, since in a hierarchy the triple then claims all of those too.
    """
    keys, queries, sizes = np.unique(query_keys(rows, n_entities), return_inverse=True, return_counts=True)
    strongest = np.lexsort((surprise, queries))[np.cumsum(sizes) - sizes][queries]
    relations, others = rows[:, 1], sizes[queries] - 1
    is_alone = others == 0
    exclusiveness = np.bincount(relations, is_alone)[relations] / np.bincount(relations, 1 / sizes[queries])[relations]
    answer_keys = query_keys(rows[:, ::-1], n_entities)
    _, answers, uses = np.unique(answer_keys, return_inverse=True, return_counts=True)
    others_alone = np.bincount(answers, is_alone)[answers] - is_alone
    habit = (others_alone + PRIOR_TRIPLES * exclusiveness) / (uses[answers] - 1 + PRIOR_TRIPLES)

    weaker = np.tanh((surprise - surprise[strongest]) / 2) * expit(-surprise[strongest])
    onward = np.searchsorted(keys, answer_keys).clip(max=len(keys) - 1)
    inherited = sizes[onward] * (keys[onward] == answer_keys) * ~is_alone
    crowded = np.log1p(others.clip(max=MOST_COUNTED)) + np.log1p(inherited.clip(max=MOST_COUNTED)) / 2
    crowded *= exclusiveness >= MOSTLY_ONE
    crowded -= np.bincount(relations, crowded)[relations] / np.bincount(relations)[relations]
    weights = RIVAL_WEIGHT * np.where(exclusiveness >= EXCLUSIVE, habit * weaker / others.clip(1), crowded)
    is_beaten = (weaker > CLEARLY_WEAKER) & (surprise > 0) | (weaker > 0) & (weights > CLEARLY_WEAKER)
    return KnownRivals(np.where(is_beaten, strongest, NONE), exclusiveness, weights.astype(np.float32))


def known_conflicts(extractor: FeatureExtractor, rows: Ints, rivals: KnownRivals, chosen: Ints) -> dict[int, Conflict]:
    """Return the conflicts of the chosen rows with stronger answers that the graph has, by position."""
    graph, chosen = extractor.graph, chosen[rivals.strongest[chosen] != NONE]
    found, grounds = extractor.explain(rows[rivals.strongest[chosen]])
    is_sure = found[CONFIDENCE] >= LEAST_CONFIDENCE if CONFIDENCE in found else np.zeros(len(chosen), np.bool_)
    conflicts = {}
    for position, rival, because, sure in zip(chosen.tolist(), found.rows, grounds, is_sure, strict=True):
        row, share = rows[position], rivals.exclusiveness[position]
        said = because if sure and because else graph.sentences.of([tuple(row.tolist()), tuple(rival.tolist())])[1]
        name = graph.vocabulary.relation_names[row[1] % graph.n_relations]
        end = "tail" if row[1] < graph.n_relations else "head"
        if share >= EXCLUSIVE:
            reason = f"'{name}' has one {end} in {int(100 * share)}% of cases, and the graph also says: {said}"
        else:
            count, start = len(graph.answers_of(row[0], row[1])), graph.vocabulary.entity_names[row[0]]
            reason = (
                f"'{name}' gives {start} {count:,} {end}s, and this one is less well supported than another: {said}"
            )
        repair = _repair(graph, rival) if share >= EXCLUSIVE else None
        support = _facts(graph, [rival.tolist(), *(getattr(because, "support", ()) if sure else ())])
        conflicts[position] = Conflict(float(rivals.weights[position]), KIND, reason, repair, support)
    return conflicts


def missing_conflicts(
    extractor: FeatureExtractor, found: FeatureMatrix, exclusiveness: Floats, chosen: Ints
) -> dict[int, Conflict]:
    """Return the conflicts with answers that the graph lacks, but that its rules prefer, by position.

    `found` describes the chosen rows on the whole graph.
    """
    graph = extractor.graph
    if CONFIDENCE not in found or not len(chosen):
        return {}

    def propose(view: RelationView, own: Ints) -> FeatureMatrix:
        starts = np.unique(found.rows[own, 0])
        return extractor.propose(view, starts, np.full_like(starts, PROPOSALS), exhaustive=False)

    proposed = extractor.concatenate(extractor.by_relation(found.rows, propose))
    proposed = proposed.take((proposed[CONFIDENCE] >= LEAST_CONFIDENCE) & (proposed.rows[:, 0] != proposed.rows[:, 2]))
    proposed = proposed.take(np.argsort(proposed[CONFIDENCE], kind="stable"))
    best = {key: place for place, key in enumerate(query_keys(proposed.rows, graph.n_entities).tolist())}
    places = np.array([best.get(key, NONE) for key in query_keys(found.rows, graph.n_entities).tolist()])
    confidence = np.append(proposed[CONFIDENCE], 0)[places]
    is_beaten = (places != NONE) & (confidence >= LEAST_LEAD * found[CONFIDENCE])
    beaten = np.flatnonzero(is_beaten & (exclusiveness[chosen] >= EXCLUSIVE))

    conflicts = {}
    rivals = proposed.rows[places[beaten]]
    for own, rival, because in zip(beaten.tolist(), rivals, extractor.explain(rivals)[1], strict=True):
        weight = RIVAL_WEIGHT * confidence[own] * exclusiveness[chosen[own]]
        reason = f"Little in the graph supports it, and the graph points to another value: {because}"
        support = _facts(graph, getattr(because, "support", []))
        conflicts[int(chosen[own])] = Conflict(float(weight), KIND, reason, _repair(graph, rival), support)
    return conflicts


def _repair(graph: VisibleGraph, rival: Ints) -> str | None:
    """Return the rival's tail, or None if it is the heads that compete."""
    return str(graph.vocabulary.entities["id"][int(rival[2])]) if rival[1] < graph.n_relations else None


def _facts(graph: VisibleGraph, rows: list[list[int]]) -> list[Fact]:
    triples = to_triples(np.array(rows, np.int64).reshape(-1, 3), graph.n_relations)
    return list(zip(*graph.vocabulary.decode(triples).to_pydict().values(), strict=True))
