"""The suspicion of each of a graph's triples, and of its odd values, with no label.

The log-odds that a triple is wrong start low. Its surprise raises them a little, and each conflict adds its weight.
The weights are round numbers, the same for every graph. Verdicts correct them later, in `kgmill.learning`.
"""

from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import expit

from kgmill.completion import files
from kgmill.completion.suspects.breaches import Breach, blamed, constraint_breaches, denial_breaches
from kgmill.completion.suspects.conflicts import Conflict, Fact
from kgmill.completion.suspects.files import LITERALS, SCHEMA, SIGNAL, TRIPLES
from kgmill.completion.suspects.reading import MOST_READ, read
from kgmill.completion.suspects.rivals import (
    RARITY_SHARE,
    KnownRivals,
    known_conflicts,
    known_rivals,
    missing_conflicts,
)
from kgmill.completion.suspects.signals import signals, silence_of_text
from kgmill.completion.suspects.surprise import Surprises, measure_surprise
from kgmill.completion.suspects.values import odd_values
from kgmill.fusion.ensemble import Ensemble
from kgmill.fusion.extractor import FeatureExtractor
from kgmill.fusion.folders import Folders
from kgmill.fusion.member import Context
from kgmill.fusion.self_links import is_stray
from kgmill.fusion.settings import FuseSettings
from kgmill.fusion.views import VisibleGraph
from kgmill.graph.adjacency import Floats, Ints, triple_hashes
from kgmill.graph.indexed import count_matrix
from kgmill.graph.tables import TRIPLE
from kgmill.graph.vocabulary import Triples, Vocabulary
from kgmill.io.files import write_parquet
from kgmill.logic.traits import Traits
from kgmill.runtime.workers import LOCAL, Workers

USUAL_LOG_ODDS = -4.5
"""About one in a hundred triples is taken to be wrong, before anything is known of it."""
LITERAL_LOG_ODDS = -2.5
"""The log-odds from which a literal value in a conflict starts."""
SURPRISE_WEIGHT, SILENCE_WEIGHT = 0.3, 0.3
SELF_LINK_WEIGHT = 2.0
WELL_SUPPORTED = 1.5
"""No rival counts against a triple for which the whole graph, unlike its fold, vouches with these log-odds."""
REAL_RIVAL = 0.5
"""A contradiction in the text counts in full beside a rival that weighs more than this."""
SHORTLIST = 3000
"""So many of the most doubtful triples are looked at again on the whole graph, and get a reason."""
UNSUPPORTED, SELF_LINK = "unsupported", "no_self_links"


def doubt(
    folders: Folders,
    settings: FuseSettings,
    breaches: pa.Table,
    traits: Mapping[str, Traits],
    out: Path,
    workers: Workers = LOCAL,
) -> None:
    """Write every triple of the graph and its odd values to `out`, likeliest wrong first. `discover` must have run."""
    members = files.MANIFEST_FORMAT.read(folders.discovery / files.MANIFEST)["members"]
    ensemble = Ensemble.load(folders, [settings], workers, saved=folders.discovery, names=members)
    vocabulary, surprises = ensemble.vocabulary, measure_surprise(ensemble, folders.discovery)
    graph = ensemble.visible_graph(surprises.triples)
    ends = [traits[name].broader_end if name in traits else None for name in vocabulary.relations["id"].to_pylist()]
    hierarchies = np.flatnonzero([end == parent for parent in ("tail", "head") for end in ends])
    holders, _, terms = graph.extra.edges.T
    words = count_matrix(holders, terms, (graph.n_entities, graph.n_nodes)).sign()
    rivals = known_rivals(graph.to_narrow_rows(graph.triples), surprises.log_odds, words, hierarchies)
    measures = signals(surprises.found)
    log_odds = _with_mirrors(SURPRISE_WEIGHT * surprises.telling(), graph, traits)
    log_odds += USUAL_LOG_ODDS + SILENCE_WEIGHT * silence_of_text(measures) + rivals.weights
    shortlist = _most_doubtful(log_odds, SHORTLIST if surprises.has_trees else 0)
    cut = log_odds[shortlist].min(initial=np.inf)
    conflicts = _look_again(ensemble, graph, surprises, rivals, shortlist, log_odds)
    _read_texts(ensemble.context, graph, log_odds, conflicts)

    denials = denial_breaches(graph, vocabulary.read(folders.graph / "denied"), traits)
    values = odd_values(folders.graph / "attributes")
    value_log_odds = {fact: LITERAL_LOG_ODDS + conflict.weight for fact, conflict in values.items()}
    logical = list(chain(constraint_breaches(breaches), denials))
    _blame_values([breach for breach in logical if breach.literal], value_log_odds, values)
    _blame_triples([breach for breach in logical if not breach.literal], graph, log_odds, conflicts)

    # What conflicts with nothing is merely rare. It keeps half of its lead over the triples that were not looked at.
    rare = np.setdiff1d(shortlist, [position for position, own in conflicts.items() if own.kind != UNSUPPORTED])
    log_odds[rare] -= (log_odds[rare] - cut).clip(min=0) / 2

    table = _table(vocabulary.decode(graph.triples), log_odds, conflicts, literal=False)
    for name, own in {"surprise": surprises.log_odds, "rivals": rivals.weights, **measures}.items():
        table = table.append_column(SIGNAL + name, pa.array(own, pa.float32(), from_pandas=True))
    write_parquet(out / TRIPLES, table.take(np.lexsort((*graph.triples.T[::-1], -log_odds))))
    facts = sorted(values, key=lambda fact: (-value_log_odds[fact], fact))
    own = np.array([value_log_odds[fact] for fact in facts], np.float32)
    by_position = {position: values[fact] for position, fact in enumerate(facts)}
    write_parquet(out / LITERALS, _table(_as_table(facts), own, by_position, literal=True))


def _with_mirrors(log_odds: Floats, graph: VisibleGraph, traits: Mapping[str, Traits]) -> Floats:
    """Add what the folds cannot see, since they hide a triple together with its mirror.

    Where the owner stores both directions, a mirror vouches for a triple, and its lack counts by how rare that is.
    """
    ids, (heads, relations, tails) = graph.vocabulary.relations["id"].to_pylist(), graph.triples.T
    is_due = np.array([name in traits and traits[name].stores_mirror for name in ids], np.bool_)[relations]
    is_due &= heads != tails
    lacks = ~graph.known.contains(graph.triples[:, ::-1])
    shares = (np.bincount(relations, lacks) + 1)[relations] / (np.bincount(relations) + 1)[relations]
    corrected = np.where(lacks, log_odds - RARITY_SHARE * np.log(shares), log_odds.clip(max=0))
    return np.where(is_due, corrected, log_odds).astype(np.float32)


def _most_doubtful(log_odds: Floats, count: int) -> Ints:
    """Return the positions of up to so many triples, all of which are more doubtful than is usual."""
    chosen = np.argsort(-log_odds, kind="stable")[:count]
    return chosen[log_odds[chosen] > USUAL_LOG_ODDS]


def _look_again(
    ensemble: Ensemble, graph: VisibleGraph, surprises: Surprises, rivals: KnownRivals, chosen: Ints, log_odds: Floats
) -> dict[int, Conflict]:
    """Correct the shortlist's log-odds in place from the whole graph, and return its conflicts by position.

    A fold often hides a triple's evidence together with it. So a reason is true of the graph that the user has.
    """
    speakers = [member for member in ensemble.members.values() if member.can("doubt") or member.can("explain")]
    extractor = FeatureExtractor(graph, speakers, ensemble.features)
    rows = graph.to_narrow_rows(graph.triples)
    found = extractor.describe(rows[chosen])
    vouched = ensemble.vouched(found)
    hidden_evidence = np.fmax(vouched - ensemble.vouched(surprises.found.take(chosen)), 0)
    log_odds[chosen] += np.where(is_stray(found), SELF_LINK_WEIGHT, -SURPRISE_WEIGHT * hidden_evidence)

    conflicts = _members_doubts(extractor, surprises, rows, chosen[surprises.log_odds[chosen] > 0])
    conflicts |= known_conflicts(extractor, rows, rivals, chosen[(hidden_evidence < 1) | (vouched < WELL_SUPPORTED)])
    for position, conflict in missing_conflicts(extractor, found, rivals, chosen).items():
        log_odds[position] += conflict.weight
        conflicts[position] = conflict
    for position in chosen[is_stray(found)].tolist():
        name = graph.vocabulary.relation_names[graph.triples[position, 1]]
        reason = f"'{name}' hardly ever links an entity to itself"
        conflicts[position] = Conflict(SELF_LINK_WEIGHT, SELF_LINK, reason)
    return conflicts


def _members_doubts(extractor: FeatureExtractor, surprises: Surprises, rows: Ints, chosen: Ints) -> dict[int, Conflict]:
    """Return what the members say against triples that conflict with nothing, and how unusual that is."""
    graph, relations = extractor.graph, surprises.triples[:, 1]
    expected, sizes = np.bincount(relations, surprises.log_odds < 0), np.bincount(relations)
    conflicts = {}
    for position, reason in zip(chosen.tolist(), extractor.doubt(rows[chosen]), strict=True):
        _, direction, answer = rows[position].tolist()
        relation, others = relations[position], len(graph.answers_of(answer, graph.inverse(direction))) - 1
        context = (
            f"The rest of the graph predicts {int(expected[relation]):,} of the {sizes[relation]:,} triples of "
            f"'{graph.vocabulary.relation_names[relation]}', and {graph.vocabulary.entity_names[answer]} is the "
            f"{'tail' if direction == relation else 'head'} of {f'{others:,}' if others else 'no'} more"
        )
        conflicts[position] = Conflict(0, UNSUPPORTED, f"{reason or 'The models did not expect it'}. {context}")
    return conflicts


def _read_texts(context: Context, graph: VisibleGraph, log_odds: Floats, conflicts: dict[int, Conflict]) -> None:
    """Let the entities' text speak for or against the most doubtful triples, in place."""
    chosen = _most_doubtful(log_odds, MOST_READ)
    # An entity's text agrees with any link to the entity itself, which must not clear a stray one.
    chosen = chosen[~np.isin(chosen, [position for position, own in conflicts.items() if own.kind == SELF_LINK])]
    weights, contradictions = read(context.folders.models / "pkgc", context.workers, graph, chosen)
    # The reader calls many a true but unmentioned fact a contradiction, so alone it counts for half.
    has_rival = np.isin(chosen, [position for position, conflict in conflicts.items() if conflict.weight > REAL_RIVAL])
    log_odds[chosen] += np.where(has_rival | (weights < 0), weights, weights / 2)
    for position, conflict in contradictions.items():
        if (other := conflicts.get(position)) and other.kind != UNSUPPORTED:
            conflict = other._replace(reason=f"{other.reason}. {conflict.reason}")
        conflicts[position] = conflict


def _blame_triples(
    breaches: list[Breach], graph: VisibleGraph, log_odds: Floats, conflicts: dict[int, Conflict]
) -> None:
    """Raise the log-odds of the triples that are to blame for breaches, and note their conflicts, in place."""
    facts = sorted({fact for breach in breaches for fact in (breach.fact, *breach.conflict.support)})
    positions = dict(zip(facts, _positions(graph.triples, graph.vocabulary, facts).tolist(), strict=True))
    before = {fact: float(log_odds[position]) for fact, position in positions.items() if position >= 0}
    weighed = [
        (positions[breach.fact], before[breach.fact], blamed(breach, lambda fact: before.get(fact, -np.inf)))
        for breach in breaches
        if breach.fact in before
    ]
    for position, own, conflict in sorted(weighed, key=lambda each: each[2].weight):
        log_odds[position] = own + conflict.weight
        other = conflicts.get(position)
        if other is None or other.kind == UNSUPPORTED or conflict.weight >= other.weight:
            conflicts[position] = conflict._replace(repair=conflict.repair or (other and other.repair))


def _blame_values(breaches: list[Breach], log_odds: dict[Fact, float], conflicts: dict[Fact, Conflict]) -> None:
    """Do the same for literal values, most of which have had no conflict so far."""
    weighed = [(each.fact, blamed(each, lambda fact: log_odds.get(fact, LITERAL_LOG_ODDS))) for each in breaches]
    before = dict(log_odds)
    for fact, conflict in sorted(weighed, key=lambda each: each[1].weight):
        log_odds[fact] = before.get(fact, LITERAL_LOG_ODDS) + conflict.weight
        if not (fact in conflicts and conflicts[fact].repair):
            conflicts[fact] = conflict


def _positions(triples: Triples, vocabulary: Vocabulary, facts: Iterable[Fact]) -> Ints:
    """Return each fact's position among the triples, or -1."""
    wanted = triple_hashes(vocabulary.encode(_as_table(facts)))
    positions: Ints = pc.index_in(wanted, pa.array(triple_hashes(triples))).fill_null(-1).to_numpy()
    return positions


def _as_table(facts: Iterable[Fact]) -> pa.Table:
    rows = [dict(zip(TRIPLE, fact, strict=True)) for fact in facts]
    return pa.Table.from_pylist(rows, pa.schema([SCHEMA.field(column) for column in TRIPLE]))


def _table(facts: pa.Table, log_odds: Floats, conflicts: Mapping[int, Conflict], literal: bool) -> pa.Table:
    """Return facts with the columns of SCHEMA. A row that has no conflict has nulls in its place."""
    places = np.full(len(facts), -1)
    places[list(conflicts)] = np.arange(len(conflicts))
    columns = {"suspicion": pa.array(expit(log_odds), pa.float32()), "literal": pa.repeat(literal, len(facts))}
    for name in ("reason", "kind", "repair", "support"):
        own = [getattr(conflict, name) or None for conflict in conflicts.values()]
        columns[name] = pa.array(own, SCHEMA.field(name).type).take(pa.array(places, mask=places < 0))
    return pa.table({column: facts[column] for column in TRIPLE} | columns).select(SCHEMA.names)
