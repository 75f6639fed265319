"""The likely duplicates of a graph, best first, each with its reason."""

import math
from collections import Counter, defaultdict
from functools import partial
from itertools import chain, product, starmap
from pathlib import Path

import numpy as np
import pyarrow as pa

from kgmill.completion.duplicates.blocking import candidate_pairs
from kgmill.completion.duplicates.descriptions import PHRASES, WEIGHTS, Descriptions, Outcome
from kgmill.completion.duplicates.fields import DEFINE_FIELDS, FieldEvidence
from kgmill.completion.duplicates.mixture import Comparison, fitted_log_odds
from kgmill.completion.duplicates.names import SAME, Lexicon, Likeness, Words, words_of
from kgmill.graph.adjacency import Floats, Ints
from kgmill.graph.tables import read_table
from kgmill.graph.words import readable
from kgmill.io.sql import Connection, database
from kgmill.runtime.workers import LOCAL, Workers, cores

SCHEMA = pa.schema(
    [
        ("first", pa.string()),
        ("second", pa.string()),
        ("score", pa.float32()),
        ("reason", pa.string()),
        ("one_name", pa.bool_()),
    ]
)
LEAST_SCORE, LEAST_LIKENESS = 0.05, -9.0
MOST_NAMES, MOST_DESCRIPTION = 12, 1000
"""So many of an entity's names are compared, and so many characters of its description."""
BY_ALIAS = -1.0
"""Different things share an alias more often than a label."""
EXPECTED_SHARE, FEWEST_EXPECTED = 0.005, 20
"""No kind of likeness is believed to give more duplicates than this share of the entities, or than the fewest."""
FIELDS_NAMED = 3
MEMORY = "3GB"
PAIRS_PER_SHARD = 2**17
CountedNames = list[tuple[Words, int]]
"""An entity's names, each with the number of entities that bear it."""


def find_duplicates(graph: Path, workers: Workers = LOCAL) -> pa.Table:
    """Return the pairs of a graph folder's entities that may be one thing. The first has the more triples."""
    entities = read_table(graph / "entities", ["id", "label", "description", "aliases"])
    ids, labels, texts, aliases = entities.to_pydict().values()
    names = [_names(*each) for each in zip(ids, labels, aliases, strict=True)]
    descriptions = [words_of(text[:MOST_DESCRIPTION]) if text else () for text in texts]
    lexicon = Lexicon(
        {*text, *(w for name in own for w in name)} for own, text in zip(names, descriptions, strict=True)
    )
    with database(MEMORY, **{name: graph / name for name in ("triples", "entities", "relations", "attributes")}) as db:
        db.register("positions", pa.table({"id": entities["id"], "entity": np.arange(len(ids), dtype=np.int32)}))
        db.execute(DEFINE_FIELDS)
        pairs, likenesses = _compare_names(candidate_pairs(db, names, descriptions, lexicon), names, lexicon, workers)
        if not len(pairs):
            return SCHEMA.empty_table()
        evidence = FieldEvidence.gather(db, pairs, len(ids))
        field_names = _field_names(db)
        ends = db.sql("select unnest([head, tail]) as entity from links").fetchnumpy()["entity"]
    degrees = np.bincount(ends, minlength=len(ids))
    outcomes = list(starmap(Descriptions(descriptions, lexicon).compare, pairs.tolist()))
    fixed = np.array([likeness.weight for likeness in likenesses]) + evidence.weights
    log_odds = fitted_log_odds(
        fixed, [Comparison(np.array(outcomes), WEIGHTS, [Outcome.BOTH_MISSING]), *evidence.comparisons]
    )
    scores = _share_among_rivals(pairs, np.exp(log_odds))
    rows = []
    for pair in np.argsort(-scores, kind="stable")[: np.count_nonzero(scores >= LEAST_SCORE)].tolist():
        first, second = sorted(pairs[pair].tolist(), key=lambda entity: -degrees[entity])
        reason = _reason([likenesses[pair].phrase, PHRASES.get(outcomes[pair], "")], evidence, pair, field_names)
        rows.append(
            {
                "first": ids[first],
                "second": ids[second],
                "score": scores[pair],
                "reason": reason,
                "one_name": likenesses[pair].is_one_name,
            }
        )
    return pa.Table.from_pylist(rows, SCHEMA)


def _names(identifier: str, label: str | None, aliases: list[str] | None) -> list[Words]:
    """Return an entity's distinct names as words, with its label first."""
    names = map(words_of, [label or readable(identifier), *(aliases or ())[: MOST_NAMES - 1]])
    return list(filter(None, dict.fromkeys(names)))


def _compare_names(
    pairs: Ints, names: list[list[Words]], lexicon: Lexicon, workers: Workers
) -> tuple[Ints, list[Likeness]]:
    """Return the pairs that the other evidence could still make likely, with the likeness of their nearest names."""
    bearers = Counter(name for own in names for name in own)
    counted = [[(name, bearers[name]) for name in own] for own in names]
    parts = np.array_split(pairs, 1 + len(pairs) // PAIRS_PER_SHARD)
    shards = ([(counted[a], counted[b]) for a, b in part.tolist()] for part in parts)
    compared = list(
        chain.from_iterable(workers.map(partial(_nearest_names, lexicon), shards, min(cores(), len(parts))))
    )
    # Where many pairs have names that are alike in one way, as in an ontology, that likeness says little.
    expected: defaultdict[str, float] = defaultdict(float)
    for weight, phrase in compared:
        expected[phrase] += math.exp(weight)
    most = max(FEWEST_EXPECTED, EXPECTED_SHARE * len(names))
    discounts = {phrase: math.log(max(1, count / most)) for phrase, count in expected.items()}

    compared = [Likeness(weight - discounts[phrase], phrase) for weight, phrase in compared]
    kept = [position for position, likeness in enumerate(compared) if likeness.weight >= LEAST_LIKENESS]
    return pairs[kept], [compared[position] for position in kept]


def _nearest_names(lexicon: Lexicon, pairs: list[tuple[CountedNames, CountedNames]]) -> list[Likeness]:
    """Return the likeness of each pair's nearest names. A name that many entities bear says less."""

    def nearest(own: CountedNames, other: CountedNames) -> Likeness:
        best = Likeness(-math.inf, "")
        for (i, (first, n_first)), (j, (second, n_second)) in product(enumerate(own), enumerate(other)):
            weight, phrase = lexicon.compare(first, second)
            if (i or j) and weight == SAME:
                phrase = "an alias of one is a name of the other"
            namesakes = max(1, n_first + n_second - 1 - 2 * (first == second) * (n_first > 1))
            best = max(best, Likeness(weight + BY_ALIAS * (bool(i) + bool(j)) - math.log(namesakes), phrase))
        return best

    return list(starmap(nearest, pairs))


def _share_among_rivals(pairs: Ints, odds: Floats) -> Floats:
    """Return each pair's probability, given that an entity cannot be two things that are not each other."""
    partners: defaultdict[int, dict[int, float]] = defaultdict(dict)
    contending = np.flatnonzero(odds >= LEAST_SCORE).tolist()
    for pair in contending:
        a, b = pairs[pair].tolist()
        partners[a][b] = partners[b][a] = float(odds[pair])

    def rival_odds(entity: int, partner: int) -> float:
        others = partners[entity].items()
        return sum(own / (1 + partners[partner].get(other, 0)) for other, own in others if other != partner)

    scores = np.zeros(len(pairs), np.float32)
    for pair in contending:
        a, b = pairs[pair].tolist()
        scores[pair] = odds[pair] / (1 + odds[pair] + max(rival_odds(a, b), rival_odds(b, a)))
    return scores


def _field_names(db: Connection) -> dict[str, str]:
    """Return the label of each relation and attribute that has one."""
    query = "select id, label from relations union all select attribute, min(name) from attributes group by attribute"
    return {identifier: label for identifier, label in db.sql(query).fetchall() if label}


def _reason(phrases: list[str], evidence: FieldEvidence, pair: int, labels: dict[str, str]) -> str:
    """Return sentences on what a pair has in common, and on the fields in which it differs."""

    def listed(agreeing: bool) -> str:
        fields = (field[1:] for field in evidence.of(pair, agreeing=agreeing))
        names = dict.fromkeys(labels.get(field) or readable(field) or "type" for field in fields)
        return ", ".join(list(names)[:FIELDS_NAMED])

    said = ", and ".join(filter(None, phrases))
    shared, different = listed(True), listed(False)
    sentences = [
        said and f"{said.capitalize()}.",
        shared and f"They agree on: {shared}.",
        different and f"They differ in: {different}.",
    ]
    return " ".join(filter(None, sentences))
