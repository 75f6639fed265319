"""Filling up a list of answers with those that no member proposed."""

import numpy as np

from kgmill.fusion.extractor import FeatureExtractor
from kgmill.fusion.self_links import is_stray
from kgmill.graph.adjacency import Floats, Ints, Mask, positions_within, query_keys, triple_hashes
from kgmill.graph.queries import KnownAnswers, Queries
from kgmill.models.scoring import Scorer, Scores

BELOW_PROPOSED = np.float32(0.99)
"""The answers that no member proposed share this fraction of the lowest score of those that were."""


class LimitedScorer(Scorer):
    """A scorer that rules out the rejected triples and, if there is a limit, the answers outside it."""

    def __init__(self, scorer: Scorer, rejected: KnownAnswers, allowed: Mask | None) -> None:
        self.n_entities, self.n_relations = scorer.n_entities, scorer.n_relations
        self._scorer, self._rejected, self.allowed = scorer, rejected, allowed

    def score_answers(self, queries: Queries) -> Scores:
        scores = self._scorer.score_answers(queries)
        scores[self._rejected.of(queries)] = -np.inf
        if self.allowed is not None:
            scores[:, ~self.allowed] = -np.inf
        return scores


def further_answers(
    scorer: LimitedScorer,
    extractor: FeatureExtractor,
    known: KnownAnswers,
    queries: Queries,
    proposed: Ints,
    scores: Floats,
    top: int,
) -> tuple[Ints, Floats]:
    """Return the scorer's next best answers to the sorted queries that have too few, scored below all `proposed`."""
    owners = np.searchsorted(query_keys(queries, scorer.n_entities), query_keys(proposed, scorer.n_entities))
    ceilings = np.ones(len(queries), np.float32)
    np.minimum.at(ceilings, owners, scores * BELOW_PROPOSED)
    listed = owners if scorer.allowed is None else owners[scorer.allowed[proposed[:, 2]]]
    is_short = np.bincount(listed, minlength=len(queries)) < top
    queries, ceilings = queries[is_short], ceilings[is_short]

    # One more is asked for, in case one of them is a stray self-link.
    answers, logits = scorer.top_answers(queries, top + 1, known)
    query, place = np.nonzero(logits > -np.inf)
    further = np.column_stack([queries[query], answers[query, place]])
    is_kept = further[:, 0] != further[:, 2]
    is_kept[~is_kept] = ~is_stray(extractor.describe(further[~is_kept]))
    kept = np.flatnonzero(is_kept)
    kept = kept[positions_within(query[kept]) < top]
    further, query, logits = further[kept], query[kept], logits[query, place][kept]

    weights = np.exp(logits - logits[np.searchsorted(query, query)])
    shares = ceilings[query] * weights / np.bincount(query, weights)[query]
    is_new = ~np.isin(triple_hashes(further), triple_hashes(proposed))
    return further[is_new], shares[is_new].astype(np.float32)
