"""The member that scores answers with the graph embedding."""

import hashlib
from copy import copy
from typing import TYPE_CHECKING, Self

import numpy as np

from kgmill.fusion.features import FeatureMatrix
from kgmill.fusion.member import Columns, Context, Feature, Proposal, Request
from kgmill.fusion.members.stored import StoredMember
from kgmill.fusion.settings import FuseSettings
from kgmill.fusion.views import RelationView, VisibleGraph
from kgmill.graph.adjacency import Floats, Mask, Pairs
from kgmill.graph.vocabulary import Triples
from kgmill.models.embedding.settings import EmbedSettings
from kgmill.models.scoring import Scorer
from kgmill.models.store import read_manifest

if TYPE_CHECKING:
    from kgmill.fusion.members.rivals import RivalScores

PREFIXES = ("embedding", "inverse_embedding")
"""A triple is measured as the answer to its row's query, and as the answer to the inverse query."""
MOST_FOLD_DIMENSIONS = 256
FAVOURED_LEAD = -1.5
"""A row has this lead when it is about a fifth as probable as its best rival."""


class EmbeddingMember(StoredMember):
    """Proposes the embedding's best answers, and describes an answer by how it stands among its rivals."""

    name, stage = "embedding", "embed"
    features = tuple(
        # A raw score cannot be compared across queries, so only its standing is monotone.
        Feature(f"{prefix}_{measure}", monotone=measure != "score")
        for prefix in PREFIXES
        for measure in ("score", "share", "new_share", "lead")
    )

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._sizes = context.vocabulary.n_entities, context.vocabulary.n_relations
        self._fold_settings = self._cheap_settings(context.settings(EmbedSettings))
        # Only the folds train, and they run only before the members are saved.
        self._text = None if context.saved else context.text_vectors

    @classmethod
    def is_enabled(cls, context: Context) -> bool:
        return context.settings(FuseSettings).embedding

    def fingerprint(self) -> str:
        text = hashlib.sha256(self._text.vectors.data if self._text else b"").hexdigest()
        return super().fingerprint() + self._fold_settings.model_dump_json() + text

    def refit(self, triples: Triples) -> Self | None:
        from kgmill.models.embedding.trainer import train_embedding

        if not len(triples):
            return None
        refitted = copy(self)
        refitted._model = train_embedding(triples, *self._sizes, self._fold_settings, None, self._text)
        return refitted

    def prepare(self, graph: VisibleGraph) -> Self:
        self.scorer()  # Loads the model now, before several threads want it.
        return self

    def propose(self, view: RelationView, request: Request) -> Proposal:
        forward, _ = view.cached_both_ways(self._rival_scores)
        bonus = np.log(view.answer_prior)
        return Proposal(*forward.best_answers(request.starts, request.wanted, bonus, request.exhaustive))

    def describe(self, view: RelationView, pairs: Pairs) -> Columns:
        forward, backward = view.cached_both_ways(self._rival_scores)
        both_ways = forward.measure(pairs.starts, pairs.answers), backward.measure(pairs.answers, pairs.starts)
        return {
            f"{prefix}_{measure}": values
            for prefix, measures in zip(PREFIXES, both_ways, strict=True)
            for measure, values in measures.items()
        }

    def score(self, found: FeatureMatrix) -> Floats:
        probabilities: Floats = np.exp(found["embedding_share"].clip(max=0))
        return probabilities

    def scorer(self) -> Scorer:
        return self.model

    def favours(self, found: FeatureMatrix) -> Mask:
        return found["embedding_lead"] > FAVOURED_LEAD

    def _rival_scores(self, view: RelationView) -> list["RivalScores"]:
        from kgmill.fusion.members.rivals import RivalScores  # It imports torch.

        return [RivalScores(self.model, view.graph, direction) for direction in view.directions]

    def _cheap_settings(self, settings: EmbedSettings) -> EmbedSettings:
        """Return the `embed` stage's settings, made cheap enough to train on every fold.

        Unless it was set, the dimension is capped. The default model stands in for one that trains through PyKEEN.
        """
        manifest = read_manifest(self._folder)
        if manifest["kind"] == "pykeen":
            kept = {"text": settings.text, "seed": settings.seed}
            return EmbedSettings.model_validate({**kept, "dimension": MOST_FOLD_DIMENSIONS})
        dimension = settings.dimension or min(manifest["settings"]["dimension"], MOST_FOLD_DIMENSIONS)
        return settings.model_copy(update={"dimension": dimension})
