"""Stronger rivals: other answers to a triple's query, which the graph has or to which its rules point.

"Venezuela is named after Venice" is surprising, but nothing competes with it. "Hachette is based in Milan" is no more
surprising, but the graph also says Paris, and a company has one seat.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import expit

from kgmill.completion.suspects.conflicts import Conflict, Fact
from kgmill.fusion.extractor import FeatureExtractor
from kgmill.fusion.features import FeatureMatrix
from kgmill.fusion.views import RelationView, VisibleGraph
from kgmill.graph.adjacency import Floats, Ints, Mask, query_keys, to_triples, triple_hashes

KIND = "rival"
CONFIDENCE = "rule_confidence"
EXCLUSIVE = 0.75
"""A relation takes one value if at least this share of its queries have one answer."""
RARITY_SHARE = 0.6
"""A second value weighs this share of the log of how rare second values are, since some of them are true."""
RAREST_SECOND = 0.01
PRIOR_CASES = 4
"""How many cases' worth of weight a relation's habit has in the habit of one of its answers, or of a word."""
MOSTLY_ONE = 0.5
PARENTS_WEIGHT, MOST_PARENTS = 2.0, 4
"""The log-odds for each factor of e in the number of an entity's parents, and the most further ones that count."""
CLEARLY_WEAKER = 0.4
MISSING_RIVAL_WEIGHT = 2.0
LEAST_CONFIDENCE, LEAST_LEAD = 0.5, 3
"""An answer that the graph lacks is a rival if its best rule is this confident, and so many times as the triple's."""
PROPOSALS = 3
NONE = -1


class KnownRivals(NamedTuple):
    """How each row of a graph stands among the other answers that the graph gives to its query."""

    strongest: Ints
    """The position of the least surprising of them, if it counts against the row, and otherwise NONE."""
    exclusiveness: Floats
    """The share of the relation's queries that have one answer."""
    is_alone: Mask
    weights: Floats
    """The log-odds that the rivals add to the suspicion."""


def known_rivals(rows: Ints, surprise: Floats, words: sp.csr_array, hierarchies: Ints) -> KnownRivals:
    """Weigh each row against the other answers to its query. `words` has a row for each entity.

    Where a relation takes one value, the weaker of two conflicts with the stronger, by as much as a second value is
    rare. More values look like a list. There is no conflict if the relation leads from one of them to the other, as
    from a district to its province.

    `hierarchies` are the directed relations that lead to a parent. Where most entities have one parent, each parent of
    an entity that has many is doubtful, and more so if it has many in turn, since the triple claims those too.
    """
    keys, queries, sizes = np.unique(query_keys(rows, words.shape[0]), return_inverse=True, return_counts=True)
    strongest = np.lexsort((surprise, queries))[np.cumsum(sizes) - sizes][queries]
    relations, others = rows[:, 1], sizes[queries] - 1
    n_queries = np.bincount(relations, 1 / sizes[queries])
    exclusiveness = (np.bincount(relations, others == 0) / n_queries.clip(1))[relations].astype(np.float32)

    both, hashes = np.column_stack([rows[:, 2], relations, rows[strongest, 2]]), triple_hashes(rows)
    is_nested = np.isin(triple_hashes(both), hashes) | np.isin(triple_hashes(both[:, ::-1]), hashes)
    weaker = np.tanh((surprise - surprise[strongest]) / 2) * expit(-surprise[strongest])
    rarity = -np.log(_second_value_rates(rows, others, exclusiveness, words).clip(RAREST_SECOND))
    competing = RARITY_SHARE * rarity * weaker * ~is_nested / others.clip(1)

    answer_keys = query_keys(rows[:, ::-1], words.shape[0])
    onward = np.searchsorted(keys, answer_keys).clip(max=len(keys) - 1)
    inherited = sizes[onward] * (keys[onward] == answer_keys) * (others > 0)
    crowded = np.log1p(others.clip(max=MOST_PARENTS)) + np.log1p(inherited.clip(max=MOST_PARENTS)) / 2
    crowded *= PARENTS_WEIGHT * (np.isin(relations, hierarchies) & (exclusiveness >= MOSTLY_ONE))
    crowded -= np.bincount(relations, crowded)[relations] / np.bincount(relations)[relations]

    weights = np.where(exclusiveness >= EXCLUSIVE, competing, crowded)
    is_beaten = (weaker > CLEARLY_WEAKER) & (surprise > 0) & ~is_nested | (weaker > 0) & (weights > CLEARLY_WEAKER)
    return KnownRivals(np.where(is_beaten, strongest, NONE), exclusiveness, others == 0, weights.astype(np.float32))


def _second_value_rates(rows: Ints, others: Ints, exclusiveness: Floats, words: sp.csr_array) -> Floats:
    """Return how usual a second value is in cases like each row's, by the likeness that makes it most usual.

    Those are the cases with the same answer, such as a former country, or whose start shares a word, such as "race".
    """
    has_second, usual = others > 0, 1 - exclusiveness
    _, answers, uses = np.unique(query_keys(rows[:, ::-1], words.shape[0]), return_inverse=True, return_counts=True)
    seconds = np.bincount(answers, has_second)[answers] - has_second
    rates = np.maximum(usual, (seconds + PRIOR_CASES * usual) / (uses[answers] - 1 + PRIOR_CASES))

    shape, shares = (rows[:, 1].max() + 1, words.shape[0]), (exclusiveness >= EXCLUSIVE) / (others + 1)
    # SciPy may look for a cell along a whole column, and a word's column is short.
    cases, seconds = (
        (sp.csr_array((own, rows.T[1::-1]), shape) @ words).tocsc() for own in (shares, shares * has_second)
    )
    asked = np.flatnonzero(has_second & (exclusiveness >= EXCLUSIVE))
    which, word = words[rows[asked, 0]].nonzero()
    if len(word):
        which, cell = asked[which], (rows[asked[which], 1], word)
        np.maximum.at(rates, which, (seconds[cell] - 1 + PRIOR_CASES * usual[which]) / (cases[cell] - 1 + PRIOR_CASES))
    return np.asarray(rates, np.float32)


def known_conflicts(extractor: FeatureExtractor, rows: Ints, rivals: KnownRivals, chosen: Ints) -> dict[int, Conflict]:
    """Return the conflicts of the chosen rows with stronger answers that the graph has, by position."""
    graph, chosen = extractor.graph, chosen[rivals.strongest[chosen] != NONE]
    found, grounds = extractor.explain(rows[rivals.strongest[chosen]])
    is_sure = found[CONFIDENCE] >= LEAST_CONFIDENCE if CONFIDENCE in found else np.zeros(len(chosen), np.bool_)
    conflicts = {}
    for position, rival, because, sure in zip(chosen.tolist(), found.rows, grounds, is_sure, strict=True):
        row, share = rows[position], rivals.exclusiveness[position]
        if _rests_on(graph, because, row):
            continue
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
    extractor: FeatureExtractor, found: FeatureMatrix, rivals: KnownRivals, chosen: Ints
) -> dict[int, Conflict]:
    """Return the conflicts of only answers with others that the graph lacks, but that its rules prefer, by position.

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
    beaten = np.flatnonzero(is_beaten & rivals.is_alone[chosen] & (rivals.exclusiveness[chosen] >= EXCLUSIVE))

    conflicts = {}
    winners = proposed.rows[places[beaten]]
    for own, rival, because in zip(beaten.tolist(), winners, extractor.explain(winners)[1], strict=True):
        relation, answers = int(rival[1]), np.array([found.rows[own, 2], rival[2]])
        if _rests_on(graph, because, found.rows[own]) or graph.contains(answers, relation, answers[::-1]).any():
            continue
        # Rules are learnt for common answers, so a rare one loses to them whether it is true or not.
        uses, rival_uses = (len(graph.answers_of(answer, graph.inverse(relation))) for answer in answers)
        fairness = min(1, np.sqrt(uses / (rival_uses + 1)))
        weight = MISSING_RIVAL_WEIGHT * confidence[own] * rivals.exclusiveness[chosen[own]] * fairness
        reason = f"Little in the graph supports it, and the graph points to another value: {because}"
        support = _facts(graph, getattr(because, "support", []))
        conflicts[int(chosen[own])] = Conflict(float(weight), KIND, reason, _repair(graph, rival), support)
    return conflicts


def _rests_on(graph: VisibleGraph, because: str | None, row: Ints) -> bool:
    """Return whether a rival's reason needs the row itself. Such an answer follows from the row, and is no rival."""
    start, relation, answer = row.tolist()
    both_ways = {(start, relation, answer), (answer, graph.inverse(relation), start)}
    return not both_ways.isdisjoint(getattr(because, "support", ()))


def _repair(graph: VisibleGraph, rival: Ints) -> str | None:
    """Return the rival's tail, or None if it is the heads that compete."""
    return str(graph.vocabulary.entities["id"][int(rival[2])]) if rival[1] < graph.n_relations else None


def _facts(graph: VisibleGraph, rows: list[list[int]]) -> list[Fact]:
    triples = to_triples(np.array(rows, np.int64).reshape(-1, 3), graph.n_relations)
    return list(zip(*graph.vocabulary.decode(triples).to_pydict().values(), strict=True))
