"""An embedding's scores for one directed relation, made comparable across queries.

A score is set against its rivals among the relation's usual answers only, which keeps the cost linear in the graph.
"""

import numpy as np

from kgmill.fusion.members.similarity import row_dots
from kgmill.graph.adjacency import Floats, Ints, Pairs
from kgmill.graph.indexed import IndexedGraph
from kgmill.models.embedding.model import Embedding
from kgmill.models.scoring import FEWEST_QUERIES_AT_ONCE, SCORES_AT_ONCE, Scorer, batches, top_columns

USUAL_ANSWERS = 2048
SCORES_PER_THREAD = SCORES_AT_ONCE // 4
FAR_BELOW = 20
"""A log-share is taken to be at most this far below the best answer's, so that it stays finite."""
SAME_SCORE = 1e-3
"""Two ways to compute one score differ by less than this."""


class RivalScores:
    """Finds an embedding's best answers, and measures any answer against the others to its query."""

    def __init__(self, model: Scorer, graph: IndexedGraph, relation: int) -> None:
        self._model, self._relation = model, relation
        self._known = graph.answer_matrix(relation)
        uses = graph.answer_counts(graph.inverse(relation))
        used = np.flatnonzero(uses) if uses.any() else np.zeros(1, np.int64)
        self._usual = np.sort(used[np.argsort(-uses[used], kind="stable")[:USUAL_ANSWERS]])
        self._rivals = np.full((graph.n_entities, 4), np.nan, np.float32)
        """By start: the log-sums over all answers and over the unknown ones, and the two best unknown scores."""
        self._dot_model = model if isinstance(model, Embedding) and not model.interaction.distance else None
        """The model, if its scores are dot products, so that a few answers can be scored without the rest."""

    def best_answers(self, starts: Ints, wanted: Ints, bonus: Floats, exhaustive: bool) -> Pairs:
        """Return each start's best unknown answers by score plus `bonus`: of all entities, or of the usual answers."""
        columns = np.arange(len(bonus)) if exhaustive else self._usual
        vectors = self._answer_vectors(slice(None) if exhaustive else columns)
        by_wanted = np.argsort(wanted, kind="stable")
        found = []
        for batch in batches(len(starts), max(FEWEST_QUERIES_AT_ONCE, SCORES_PER_THREAD // len(columns))):
            asked, counts = starts[by_wanted[batch]], wanted[by_wanted[batch]]
            scores = self._score(asked, columns, vectors)
            known = self._known[asked][:, columns].nonzero()
            if not exhaustive:
                self._note_rivals(asked, scores.copy(), known)
            scores += bonus[columns]
            scores[known] = -np.inf
            top, values = top_columns(scores, int(np.clip(counts.max(), 1, len(columns))))
            row, place = np.nonzero((np.arange(top.shape[1]) < counts[:, None]) & (values > -np.inf))
            found.append([asked[row], columns[top[row, place]]])
        return Pairs(*np.concatenate(found, axis=1))

    def measure(self, starts: Ints, answers: Ints) -> dict[str, Floats]:
        """Return each pair's score, its log-shares among all and among unknown answers, and its lead on the rest."""
        distinct, which = np.unique(starts, return_inverse=True)
        self._find_rivals(distinct[np.isnan(self._rivals[distinct, 0])])
        if self._dot_model:
            queries = self._dot_model.query_vectors(self._queries(distinct))
            score = row_dots(queries, which, self._dot_model.entity_vectors, answers)
        else:
            score = self._model.score_shortlists(self._queries(starts), answers[:, None])[:, 0]
        total, unknown_total, best, second = self._rivals[starts].T
        best_other = np.where(abs(score - best) < SAME_SCORE, second, best)
        return {"score": score, "share": score - total, "new_share": score - unknown_total, "lead": score - best_other}

    def _queries(self, starts: Ints) -> Ints:
        return np.column_stack([starts, np.full_like(starts, self._relation)])

    def _answer_vectors(self, columns: Ints | slice) -> Floats | None:
        return self._dot_model.entity_vectors[columns] if self._dot_model else None

    def _score(self, starts: Ints, columns: Ints, vectors: Floats | None) -> Floats:
        """Return the scores of some answers to each start, shape (len(starts), len(columns))."""
        if self._dot_model and vectors is not None:
            return self._dot_model.query_vectors(self._queries(starts)) @ vectors.T
        return self._model.score_answers(self._queries(starts))[:, columns]

    def _find_rivals(self, starts: Ints) -> None:
        vectors = self._answer_vectors(self._usual) if len(starts) else None
        for batch in batches(len(starts), SCORES_PER_THREAD // USUAL_ANSWERS):
            asked = starts[batch]
            known = self._known[asked][:, self._usual].nonzero()
            self._note_rivals(asked, self._score(asked, self._usual, vectors), known)

    def _note_rivals(self, starts: Ints, scores: Floats, known: tuple[Ints, Ints]) -> None:
        """Fill in `_rivals` from the usual answers' scores, which are overwritten."""
        rows, peak = np.arange(len(starts)), scores.max(axis=1, keepdims=True)
        scores -= peak
        # Clipping keeps the exponentials clear of subnormal numbers, which are slow.
        shares = np.exp(scores.clip(-2 * FAR_BELOW, out=scores), out=scores)
        total = shares.sum(axis=1)
        shares[known] = 0
        unknown_total, winner = shares.sum(axis=1), shares.argmax(axis=1)
        best = shares[rows, winner]
        shares[rows, winner] = 0
        rivals = np.column_stack([total, unknown_total, best, shares.max(axis=1)])
        self._rivals[starts] = np.log(np.maximum(rivals, np.exp(np.float32(-FAR_BELOW)))) + peak
