"""The member that reads entities' names, descriptions and types."""

import hashlib
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from kgmill.fusion.features import FeatureMatrix
from kgmill.fusion.member import Columns, Context, Feature, Member
from kgmill.fusion.members.rules import best_confidence
from kgmill.fusion.members.similarity import compare_with_peers, row_dots
from kgmill.fusion.settings import FuseSettings
from kgmill.fusion.views import RelationView
from kgmill.graph.adjacency import Floats, Pairs, SparseRows
from kgmill.graph.indexed import ExtraEdges, to_sparse_rows
from kgmill.models.rules.text_edges import find_text_edges, load_text_edges, save_text_edges

TEXT_KINDS = ("text_rule", "start_word", "answer_word")


class TextMember(Member):
    """Compares text vectors, and adds the text edges that rules follow. Its own score is that of those rules."""

    name = "text"
    features = tuple(
        Feature(f"text_{measure}") for measure in ("cosine", "answer_mean", "answer_best", "start_mean", "start_best")
    )
    extra_edges: ExtraEdges
    entity_vectors: Floats

    def __init__(self, context: Context) -> None:
        self.entity_vectors = context.text_vectors.vectors
        self.extra_edges = load_text_edges(context.saved) if context.saved else find_text_edges(context.vocabulary)

    @classmethod
    def is_enabled(cls, context: Context) -> bool:
        return context.settings(FuseSettings).text

    def save(self, folder: Path) -> None:
        save_text_edges(folder, self.extra_edges)

    def fingerprint(self) -> str:
        return super().fingerprint() + hashlib.sha256(self.entity_vectors.data).hexdigest()

    def describe(self, view: RelationView, pairs: Pairs) -> Columns:
        vectors = self.entity_vectors
        if not vectors.shape[1]:
            return {}
        cosines = row_dots(vectors, pairs.starts, vectors, pairs.answers)
        # An entity with no text has a vector of zeros.
        columns: dict[str, ArrayLike] = {"text_cosine": np.where(cosines == 0, np.nan, cosines)}
        answers_by_start, starts_by_answer = view.cached_both_ways(_peers)
        comparisons = {
            "answer": compare_with_peers(answers_by_start, vectors, pairs.starts, pairs.answers),
            "start": compare_with_peers(starts_by_answer, vectors, pairs.answers, pairs.starts),
        }
        for end, (mean, best) in comparisons.items():
            columns |= {f"text_{end}_mean": mean, f"text_{end}_best": best}
        return columns

    def score(self, found: FeatureMatrix) -> Floats | None:
        has_rules = f"{TEXT_KINDS[0]}_best" in found and len(self.extra_edges.edges)
        return best_confidence(found, TEXT_KINDS) if has_rules else None

    def heuristic_score(self, found: FeatureMatrix) -> None:
        """Add nothing, because the rules' support already counts the rules on text."""

    def favours(self, found: FeatureMatrix) -> None:
        """Add nothing, for the same reason."""


def _peers(view: RelationView) -> list[SparseRows]:
    return [to_sparse_rows(view.graph.answer_matrix(direction)) for direction in view.directions]
