"""Answering queries and scoring triples, with everything that the graph knows as evidence."""

import threading
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import expit

from kgmill.errors import KgmillError, UsageError
from kgmill.fusion.folders import Folders
from kgmill.fusion.further_answers import LimitedScorer, further_answers
from kgmill.fusion.joining import RelationShortlist
from kgmill.fusion.limits import Limits, Texts, as_list
from kgmill.fusion.model import Fusion
from kgmill.fusion.ranker import find_runs, places_in_queries
from kgmill.fusion.registry import FUSION
from kgmill.fusion.trees import ALL
from kgmill.graph.adjacency import Floats, Ints, Mask, positions_within, query_keys, to_directed, to_triples
from kgmill.graph.lookup import LONGEST_QUOTE, EntityLookup
from kgmill.graph.queries import Queries
from kgmill.graph.tables import TRIPLE, denied_triples
from kgmill.graph.vocabulary import Triples

BLANK = "?"
RELATIONS_KEPT = 256
"""The most directed relations whose rules and tables stay in memory between queries."""
VIEW_BYTES, VIEW_BYTES_PER_ENTITY = 2**31, 150
"""On a large graph fewer stay: as many as fit in this memory, at about so much for each entity."""
PLAUSIBILITIES_KEPT = 2**27
"""So many numbers, one for each entity and directed relation, take half a gigabyte."""
PROBLEMS_EXPLAINED = 10
"""Suggesting a near match reads every name, so only the first few problems get one."""
RELATIONS_SCORED = 24
"""A query `head ? tail` scores so many of the relations that fit its ends best, or `top` if that is more."""
SIGNIFICANT_DIGITS = 5
"""Rounding hides the last bits of a matrix product, which can depend on the number of rows."""
Row = tuple[str, str, str]


@dataclass(frozen=True)
class Answer:
    """A triple's ids, the name of the part that was asked for, its scores, and why it may be true."""

    head: str
    relation: str
    tail: str
    name: str
    score: float
    members: dict[str, float]
    reason: str | None


class Result(NamedTuple):
    """The results for many rows."""

    table: pa.Table
    problems: dict[int, str]
    """By row number, why a row got no result."""


class BadQuery(UsageError):
    """A query that does not have exactly one blank. `number` is its position among the queries."""

    def __init__(self, number: int, query: Row) -> None:
        super().__init__(f"exactly one of the three parts must be {BLANK}, and the query is {query}")
        self.number = number


class Predictor:
    """A stored fusion, ready for questions. It never proposes the `rejected` triples, or those a source denies.

    Threads may share it. They take turns, because the members fill their caches and scratch arrays as they answer.
    """

    def __init__(self, folders: Folders, rejected: Collection[Row] = ()) -> None:
        self._lock = threading.RLock()
        self._fusion = Fusion.load(folders)
        self._ensemble = ensemble = self._fusion.ensemble
        self._vocabulary = vocabulary = ensemble.vocabulary
        triples = vocabulary.read(folders.triples)
        n_entities = max(1, vocabulary.n_entities)
        self._views_kept = int(np.clip(VIEW_BYTES // (VIEW_BYTES_PER_ENTITY * n_entities), 2, RELATIONS_KEPT))
        self._extractor = ensemble.extractor(triples, self._views_kept)
        self._extractor.graph.missing_answers.keep(PLAUSIBILITIES_KEPT // n_entities)
        self._limits = Limits(folders.graph, vocabulary)
        self._lookups = self._limits.entities, EntityLookup(vocabulary.relations, "relation"), self._limits.entities
        denied = vocabulary.encode(_table([*denied_triples(folders.graph)]))
        self._settled = ensemble.known(np.concatenate([triples, denied]))
        self._rejected_rows: set[Row] = set()
        self._rejected = ensemble.known(triples[:0])
        self.set_rejected(rejected)

    def set_rejected(self, rejected: Collection[Row]) -> None:
        """From now on leave these triples out of the answers, in place of those that were rejected before."""
        with self._lock:
            if (rows := set(rejected)) != self._rejected_rows:
                self._rejected = self._ensemble.known(self._vocabulary.encode(_table([*rows])))
                self._rejected_rows = rows

    def preparations(self) -> Iterator[None]:
        """Do now what a relation's first query would have to, such as mining its rules. Each step does one relation.

        The commonest come first, and once more at the end, so that theirs are the tables that stay in memory.
        """
        graph, ranker = self._extractor.graph, self._fusion.ranker
        sizes = np.tile(np.bincount(graph.triples[:, 1], minlength=graph.n_relations), 2)
        relations = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), 2 * RELATIONS_KEPT)].tolist()
        for relation in relations + (relations[: self._views_kept][::-1] if len(relations) > self._views_kept else []):
            with self._lock:
                ranker.answer(self._ensemble, self._extractor, np.array([[graph.starts[relation][0], relation]]), ())
            yield

    def predict(
        self, head: str, relation: str, tail: str, top: int = 10, *, types: Texts = (), among: Texts | None = None
    ) -> list[Answer]:
        """Return the best new answers, where one part is `?`. Each other part is an id or a name.

        `types` keeps the answers that have one of those types, and `among` those in a list. Neither changes their
        order. A relation that is asked for gets the triple's `score`.
        """
        with self._lock:
            encoded, problems = self._encode_queries([(head, relation, tail)], top)
            if problems:
                raise KgmillError(problems[0])
            reranker_scores: dict[str, Floats] = {}
            if relation == BLANK:
                rows, scores = self._best_relations(encoded[0], top, types, among)
                names = [self._vocabulary.relation_names[each] for each in rows[:, 1]]
            else:
                queries = self._directed(encoded, [head])
                rows, scores, reranker_scores = self._best_answers(queries, top, self._limits.allowed(types, among))
                names = [self._vocabulary.entity_names[each] for each in rows[:, 2]]
            found, reasons = self._extractor.explain(rows)
            members = self._ensemble.scores(found) | reranker_scores
            return [
                Answer(
                    **triple,
                    name=names[i],
                    score=float(scores[i]),
                    members={name: float(values[i]) for name, values in members.items() if not np.isnan(values[i])},
                    reason=reasons[i],
                )
                for i, triple in enumerate(self._decode(rows).to_pylist())
            ]

    def predict_many(
        self, queries: Sequence[Row], top: int = 10, *, types: Texts = (), among: Texts | None = None
    ) -> Result:
        """Return a table of query (from 0), rank (from 1), head, relation, tail and score."""
        with self._lock:
            encoded, problems = self._encode_queries(queries, top)
            is_usable, asks_for_relation = encoded[:, 0] >= 0, np.array([row[1] == BLANK for row in queries], np.bool_)
            numbers = np.flatnonzero(is_usable & ~asks_for_relation)
            directed = self._directed(encoded[numbers], [queries[number][0] for number in numbers.tolist()])
            rows, scores, _ = self._best_answers(np.unique(directed, axis=0), top, self._limits.allowed(types, among))
            n_entities = self._vocabulary.n_entities
            query, listed = find_runs(query_keys(rows, n_entities), query_keys(directed, n_entities))
            parts = [(numbers[query], rows[listed], scores[listed])]
            for number in np.flatnonzero(is_usable & asks_for_relation):
                rows, scores = self._best_relations(encoded[number], top, types, among)
                parts.append((np.full(len(rows), number), rows, scores))
        numbers, rows, scores = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(numbers, kind="stable")
        table = self._decode(rows[order]).append_column("score", pa.array(scores[order]))
        table = table.add_column(0, "rank", pa.array(positions_within(numbers[order]) + 1))
        return Result(table.add_column(0, "query", pa.array(numbers[order])), problems)

    def score(self, head: str, relation: str, tail: str) -> float:
        """Return the probability that the triple is true, if true and false triples were equally common."""
        table, problems = self.score_many([(head, relation, tail)])
        if problems:
            raise KgmillError(problems[0])
        return float(table["score"][0].as_py())

    def score_many(self, triples: Sequence[Row]) -> Result:
        """Return the rows in their own order, with a `score` that is null where a name is unknown or ambiguous."""
        scores = np.zeros(len(triples))
        with self._lock:
            encoded, problems = self._encode(triples, allow_blanks=False)
            usable = (encoded >= 0).all(axis=1)
            scores[usable] = self._classify(encoded[usable])
        rounded = [float(f"{score:.{SIGNIFICANT_DIGITS}g}") for score in scores]
        return Result(_table(triples).append_column("score", pa.array(rounded, pa.float64(), mask=~usable)), problems)

    def _classify(self, triples: Triples) -> Floats:
        classifier = self._fusion.classifier
        return classifier.scores(self._ensemble, self._extractor, triples, classifier.blends[ALL].weights)[FUSION]

    def _is_new(self, rows: Ints) -> Mask:
        return ~self._settled.contains(rows) & ~self._rejected.contains(rows)

    def _decode(self, rows: Ints) -> pa.Table:
        return self._vocabulary.decode(to_triples(rows, self._vocabulary.n_relations))

    def _encode(self, rows: Sequence[Row], allow_blanks: bool) -> tuple[Triples, dict[int, str]]:
        """Return the rows as integers, and their problems. A blank becomes 0, and a row with a problem -1."""
        encoded = np.zeros((len(rows), 3), np.int64)
        problems: dict[int, str] = {}
        for number, row in enumerate(rows):
            for column, (lookup, text) in enumerate(zip(self._lookups, row, strict=True)):
                matches = [0] if allow_blanks and text == BLANK else lookup.matches(text)
                if len(matches) != 1:
                    brief = f"{text[:LONGEST_QUOTE]!r} is {'ambiguous' if matches else 'unknown'}"
                    problems[number] = lookup.problem(text) if len(problems) < PROBLEMS_EXPLAINED else brief
                    encoded[number] = -1
                    break
                encoded[number, column] = matches[0]
        return encoded, problems

    def _encode_queries(self, queries: Sequence[Row], top: int) -> tuple[Triples, dict[int, str]]:
        if top < 1:
            raise UsageError(f"top is {top}, and must be at least 1.")
        for number, query in enumerate(queries):
            if query.count(BLANK) != 1:
                raise BadQuery(number, query)
        return self._encode(queries, allow_blanks=True)

    def _directed(self, encoded: Triples, heads: Sequence[str]) -> Queries:
        asks_for_head = np.array([head == BLANK for head in heads], np.bool_)
        return to_directed(encoded, asks_for_head, self._vocabulary.n_relations)[:, :2]

    @cached_property
    def _shortlist(self) -> RelationShortlist:
        return RelationShortlist(self._extractor.graph.triples, *self._vocabulary.sizes)

    def _best_relations(self, query: Ints, top: int, types: Texts, among: Texts | None) -> tuple[Triples, Floats]:
        """Return the likeliest new triples from a query's head to its tail, best first, and their scores."""
        if types:
            raise UsageError("A relation has no type. To limit the answers to `head ? tail`, list the relations.")
        head, _, tail = query.tolist()
        if among is None:
            relations, most = self._shortlist.best_first(head, tail), max(top, RELATIONS_SCORED)
        else:
            relations, most = np.unique(self._lookups[1].find_all(as_list(among), "The list of answers")), None
        triples = np.column_stack([np.full_like(relations, head), relations, np.full_like(relations, tail)])
        triples = triples[self._is_new(triples)][:most]
        scores = self._classify(triples).astype(np.float32)
        order = np.argsort(-scores, kind="stable")[:top]
        return triples[order], scores[order]

    def _best_answers(self, queries: Queries, top: int, allowed: Mask | None) -> tuple[Ints, Floats, dict[str, Floats]]:
        """Return rows that are sorted by query and then best first, their scores, and the rerankers' own scores."""
        ensemble, ranker = self._ensemble, self._fusion.ranker
        queries = queries[np.lexsort(queries.T)]
        rerankers = [*ranker.blends[ALL].weights]
        if ranker.used in ensemble.rerankers and ranker.used not in rerankers:
            rerankers.append(ranker.used)
        # A member that ranks in the fusion's place, and can score every answer, needs no proposals.
        sole_scorer = ensemble.scorer(ranker.used)
        answers = ranker.answer(ensemble, self._extractor, queries[:0] if sole_scorer else queries, rerankers)
        is_new = self._is_new(answers.rows)
        kept = is_new if allowed is None else is_new & allowed[answers.rows[:, 2]]
        all_scores = ranker.orders(answers)[ranker.used]
        rows, scores = answers.rows[kept], all_scores[kept]
        if scorer := sole_scorer or ensemble.fallback_scorer():
            limited = LimitedScorer(scorer, self._rejected, allowed)
            more_rows, lower_scores = further_answers(
                limited, self._extractor, self._settled, queries, answers.rows[is_new], all_scores[is_new], top
            )
            rows, scores = np.concatenate([rows, more_rows]), np.concatenate([scores, lower_scores])

        order = np.lexsort((rows[:, 2], -scores, rows[:, 0], rows[:, 1]))
        order = order[places_in_queries(rows[order], scores[order]) < top]
        padding = np.full(len(rows) - np.count_nonzero(kept), np.nan)
        reranker_scores = {
            name: np.append(expit(logits[kept]), padding)[order] for name, logits in answers.reranker_logits.items()
        }
        return rows[order], scores[order], reranker_scores


def _table(rows: Sequence[Row]) -> pa.Table:
    return pa.table({name: pa.array([row[i] for row in rows], pa.string()) for i, name in enumerate(TRIPLE)})
