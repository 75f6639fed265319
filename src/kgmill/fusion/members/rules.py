"""The member that mines rules from the graph, and from the edges that other members add to it."""

from collections.abc import Sequence
from copy import copy
from typing import Self

import numpy as np

from kgmill.fusion.features import FeatureMatrix
from kgmill.fusion.member import Columns, Context, Feature, Member, Proposal, Request
from kgmill.fusion.settings import FuseSettings
from kgmill.fusion.views import RelationView, VisibleGraph
from kgmill.graph.adjacency import Floats, Mask, Pairs
from kgmill.models.rules.model import RuleModel
from kgmill.models.rules.objections import LIFTS, least_lifts
from kgmill.models.rules.reasons import Reasons
from kgmill.models.rules.walks import CONFIDENCE, SIGNALS, ConstantRules, RuleSet, Votes

GRAPH_KINDS = ("rule1", "rule2", "rule3", "start_constant", "answer_constant")
TIE_BREAK = 0.001
"""The part of a score that the summed confidence decides. The best rule decides the rest."""
FAVOURED_LEAD = 0.25
"""A row has this lead when its support is a third of its best rival's."""
NEUTRAL_CONFIDENCE, LEAST_ODDS = 0.1, 0.03
"""A triple's best rule multiplies its odds by about confidence / neutral, and by no less than the least odds."""
WEAK_CONFIDENCE = 0.05


class RulesMember(Member):
    """Proposes and describes answers in one pass over the rules, and gives the best rule as the reason."""

    name = "rules"
    features = tuple(Feature(name, monotone=not name.startswith("rival")) for name in SIGNALS + LIFTS)
    _model: RuleModel

    @classmethod
    def is_enabled(cls, context: Context) -> bool:
        return context.settings(FuseSettings).rules

    def prepare(self, graph: VisibleGraph) -> Self:
        ready = copy(self)
        ready._model = RuleModel(graph, graph.seed_rules)
        return ready

    def propose(self, view: RelationView, request: Request) -> Proposal:
        # When no other member has proposed anything, the rules fill its share too.
        wanted = request.wanted if len(request.taken.starts) else 2 * request.wanted
        votes = self._model.apply(view.cached(self._rules), request.starts, request.taken, wanted, view.answer_prior)
        return Proposal(votes.pairs.starts, votes.pairs.answers, self._columns(view, votes))

    def describe(self, view: RelationView, pairs: Pairs) -> Columns:
        return self._columns(view, self._votes(view, pairs))

    def explain(self, view: RelationView, pairs: Pairs) -> Sequence[str | None]:
        votes, reasons = self._votes(view, pairs), view.cached(self._reasons)
        rows = np.column_stack([*pairs, votes.best_rule]).tolist()
        confidences = votes.signals[:, CONFIDENCE]
        return [
            reasons.because(*row) if confidence else None for row, confidence in zip(rows, confidences, strict=True)
        ]

    def doubt(self, view: RelationView, pairs: Pairs) -> Sequence[str | None]:
        doubt = f"No rule that was mined from the graph supports it with a confidence of {WEAK_CONFIDENCE:.0%} or more"
        is_weak = self._votes(view, pairs).signals[:, CONFIDENCE] < WEAK_CONFIDENCE
        return [doubt if weak else None for weak in is_weak]

    def score(self, found: FeatureMatrix) -> Floats:
        return best_confidence(found, GRAPH_KINDS)

    def heuristic_score(self, found: FeatureMatrix) -> Floats:
        return found["rule_support"]

    def favours(self, found: FeatureMatrix) -> Mask:
        return found["rule_support_lead"] > FAVOURED_LEAD

    def vouch(self, found: FeatureMatrix) -> Floats:
        # The trees learn from corruptions, and real errors are not spread as those are.
        confidence = found["rule_confidence"]
        log_odds: Floats = np.log(confidence / NEUTRAL_CONFIDENCE + LEAST_ODDS) * confidence.any()
        return log_odds

    def _columns(self, view: RelationView, votes: Votes) -> Columns:
        is_known = view.graph.contains(votes.pairs.starts, view.relation, votes.pairs.answers)
        on_start = view.cached(self._rules).on_start
        lifts = least_lifts(self._model.atoms.index, on_start, view.counts, votes.pairs, is_known)
        return dict(zip(SIGNALS + LIFTS, [*votes.signals.T, *lifts.T], strict=True))

    def _rules(self, view: RelationView) -> RuleSet:
        return self._model.rules(view.relation, view.cached_both_ways(self._constant_rules))

    def _constant_rules(self, view: RelationView) -> list[ConstantRules]:
        return self._model.constant_rules(view.relation)

    def _reasons(self, view: RelationView) -> Reasons:
        return Reasons(self._model, view.cached(self._rules), view.graph.sentences)

    def _votes(self, view: RelationView, pairs: Pairs) -> Votes:
        starts = np.unique(pairs.starts)
        return self._model.apply(view.cached(self._rules), starts, pairs, np.zeros_like(starts), view.answer_prior)


def best_confidence(found: FeatureMatrix, kinds: Sequence[str]) -> Floats:
    """Return each row's best confidence among some kinds of rule. The other rules of those kinds break ties."""
    best = np.max([found[f"{kind}_best"] for kind in kinds], axis=0)
    total = np.sum([found[f"{kind}_sum"] for kind in kinds], axis=0)
    scores: Floats = best * (1 - TIE_BREAK + TIE_BREAK * total / (1 + total))
    return scores
