"""Moving rounds on: choosing the labels that teach, and freezing the rankings of candidates and of implied facts."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgmill.audit.history.frozen_rounds import FrozenRound, groups_of
from kgmill.audit.history.gated_rounds import GatedRound
from kgmill.audit.history.ledger import Ledger, Lesson, Opening
from kgmill.audit.history.lessons import TeachingRound
from kgmill.audit.history.rounds import RoundState, StoredRound, as_proposals, next_attempt
from kgmill.audit.outcome import RoundQueue
from kgmill.audit.paths import AuditPaths
from kgmill.audit.sampling.ordering import as_triples
from kgmill.audit.settings import AuditSettings
from kgmill.audit.statistics.certificates import RoundRule, Sample
from kgmill.audit.statistics.gate import CORRECT, attempt_risk
from kgmill.audit.statistics.steps import BETS, LEAST_CHANCE, TRUST_IN_GROUP, WORTH, Planner
from kgmill.graph.support import resting_on
from kgmill.graph.tables import TRIPLE, read_table
from kgmill.io.sql import Connection
from kgmill.labels.oracles import Oracle
from kgmill.labels.store import Triple
from kgmill.learning.candidates import MUCH_DOUBTED, candidate_queue, capped_chances, hits, unfit_to_support
from kgmill.learning.queue import Learnt, Queue
from kgmill.learning.regression import Floats, Ints
from kgmill.learning.teaching import BATCH, labels_to_teach, rows_to_teach

IMPLIED_CHANCE = 0.98
"""Before any label, an implied fact is taken to be about as sure as a triple of a graph that has passed."""
SURE_RULE = 0.9
"""Rules that labels have put below this chance are tried after the others."""
LABELS_FOR_EACH_RULE = 5
LEAST_SUSPICION = {"candidates": MUCH_DOUBTED, "implied": 1 - LEAST_CHANCE}
"""Support counts for nothing from here up. An implied fact is as likely to be wrong as its support."""
CHANCE_DECIMALS = 4

Rounds = dict[RoundQueue, list[StoredRound]]


def stored_rounds(db: Connection, ledger: Ledger, salt: str, settings: AuditSettings, oracle: Oracle) -> Rounds:
    """Return the rounds of candidates and of implied facts, oldest first."""
    lessons = ledger.distinct(Lesson)
    teachings = {
        number: TeachingRound([event for event in lessons if event.body.round == number], oracle)
        for number in sorted({event.body.round for event in lessons})
    }
    numbered: dict[RoundQueue, list[tuple[int, StoredRound]]] = {"implied": [], "candidates": []}
    for event in ledger.distinct(Opening):
        queue, number = event.body.queue, event.body.number
        teaching = teachings.pop(number, None) if queue == "candidates" and event.body.bets else None
        if event.body.bets:
            numbered[queue].append((number, FrozenRound(db, ledger, event, salt, settings, oracle, teaching)))
        else:
            numbered[queue].append((number, GatedRound(db, ledger, event, salt, settings, oracle)))
    numbered["candidates"] += teachings.items()
    return {queue: [each for _, each in sorted(own, key=lambda pair: pair[0])] for queue, own in numbered.items()}


@dataclass(frozen=True)
class NextRound:
    """The round that is to open, or to go on after a lesson."""

    queue: RoundQueue
    paths: AuditPaths
    settings: AuditSettings
    number: int
    attempt: int
    verdicts: Mapping[Triple, bool]
    """Every verdict so far. None of these triples is sampled."""
    doubted: Collection[Triple]
    """The triples that were rejected or are much doubted. Nothing that rests on one is certified."""
    taught: int
    """The labels that this round's lessons have had."""

    @classmethod
    def after(
        cls,
        queue: RoundQueue,
        rounds: list[RoundState],
        paths: AuditPaths,
        settings: AuditSettings,
        oracle: Oracle,
        wrong: Collection[Triple],
    ) -> Self:
        """Return a queue's round that is being taught, or else the one after its last."""
        own = [state for state in rounds if state.queue == queue]
        teaching = own[-1].record if own and own[-1].record.teaching else None
        number = teaching.number if teaching else max([len(own), *(state.record.number for state in own)]) + 1
        verdicts = {triple: label == CORRECT for state in rounds for triple, label in state.consumed().items()}
        doubts = None
        if paths.suspects and paths.suspects.exists():
            doubts = read_table(paths.suspects, [*TRIPLE, "suspicion"])
        doubted = unfit_to_support(doubts, oracle.people, LEAST_SUSPICION[queue]).union(wrong)
        taught = teaching.taught if teaching else 0
        return cls(queue, paths, settings, number, next_attempt(own), verdicts | hits(oracle.people), doubted, taught)

    def record(self, proposed: pa.Table, eligible: pa.Table) -> tuple[Lesson | Opening, pa.Table]:
        """Return the round's next event and its table, given the queue's file and the rows that may be released."""
        if self.queue == "implied":
            return self._freeze(self._rank_implied(proposed, eligible))
        learnt, order, ranked = self._rank_candidates(proposed, eligible)
        if not (count := labels_to_teach(learnt, order, self.settings.round_budget, self.taught)):
            return self._freeze(ranked)
        chosen = rows_to_teach(learnt, order, min(count, 2 * BATCH))
        places = np.argsort(order)[np.searchsorted(np.sort(order), chosen)]
        labels, facts = self._first_certificate(ranked.filter(~np.isin(order, chosen)))
        lesson = Lesson(
            round=self.number,
            candidates=len(order),
            batch=min(BATCH, len(chosen)),
            until=self.taught + count,
            chance=round(float(ranked["chance"].to_numpy()[places].mean()), CHANCE_DECIMALS),
            then_labels=labels,
            then_facts=facts,
        )
        return lesson, as_proposals(ranked.take(places))

    def forecast(self, proposed: pa.Table, eligible: pa.Table) -> tuple[int, int, Floats]:
        """Return the labels and the facts to expect of this round's first certificate, and the open rows' chances."""
        if self.queue == "implied":
            teaching, ranked = 0, self._rank_implied(proposed, eligible)
        else:
            learnt, order, ranked = self._rank_candidates(proposed, eligible)
            teaching = labels_to_teach(learnt, order, self.settings.round_budget, self.taught)
        labels, facts = self._first_certificate(ranked)
        return teaching + labels, facts, ranked["chance"].to_numpy()

    def _rank_candidates(self, proposed: pa.Table, eligible: pa.Table) -> tuple[Learnt, Ints, pa.Table]:
        """Return what the verdicts teach, and the open rows, likeliest first: in the queue, and as a ranking."""
        file = self.paths.queue
        queue = Queue.load(file) if file and file.exists() else candidate_queue(proposed)
        learnt, eligible = queue.learn(self.verdicts), eligible.filter(~resting_on(eligible, self.doubted))
        chances, places = capped_chances(learnt), {triple: place for place, triple in enumerate(as_triples(eligible))}
        place_of = np.array([places.get(triple, -1) for triple in queue.triples], np.int64)
        order = learnt.order[place_of[learnt.order] >= 0]
        order = order[np.argsort(-chances[order], kind="stable")]
        return learnt, order, _ranking(eligible.take(place_of[order]), chances[order], "relation")

    def _rank_implied(self, implied: pa.Table, eligible: pa.Table) -> pa.Table:
        """Return the open implied facts as a ranking: rule by rule, the largest first."""
        rules = pc.unique(implied["rule"]).sort()
        rule_of = pc.index_in(implied["rule"], rules).to_numpy()
        answers = np.array([self.verdicts.get(triple, np.nan) for triple in as_triples(implied)], np.float64)
        judged, right = (np.bincount(rule_of[own], minlength=len(rules)) for own in (answers >= 0, answers == 1))
        by_rule = (right + TRUST_IN_GROUP * IMPLIED_CHANCE) / (judged + TRUST_IN_GROUP)

        is_open = np.array([triple not in self.verdicts for triple in as_triples(eligible)], np.bool_)
        eligible = eligible.filter(is_open & ~resting_on(eligible, self.doubted))
        rule_of = pc.index_in(eligible["rule"], rules).to_numpy()
        chances, sizes = by_rule[rule_of], np.bincount(rule_of, minlength=len(rules))[rule_of]
        order = np.lexsort((rule_of, -sizes, chances < SURE_RULE))
        return _ranking(eligible.take(order), chances[order], "rule")

    def _freeze(self, ranked: pa.Table) -> tuple[Opening, pa.Table]:
        """Return the round's opening, and the rows that are likely enough to be certified as a group."""
        opening = Opening(
            number=self.number,
            attempt=self.attempt,
            queue=self.queue,
            bets=BETS[self.queue],
            least=LABELS_FOR_EACH_RULE if self.queue == "implied" else 0,
            taught=self.taught,
        )
        return opening, ranked.filter(pc.field("chance") >= LEAST_CHANCE)

    def _first_certificate(self, ranked: pa.Table) -> tuple[int, int]:
        """Return the labels and the facts to expect of the first prefix to pass, if these rows froze now."""
        opening, ranking = self._freeze(ranked)
        risk = attempt_risk(self.settings.risk, self.attempt)
        rule = RoundRule(self.settings.threshold, risk, opening.bets, opening.least)
        sample = Sample(np.zeros(len(ranking)), groups_of(ranking), rule)
        forecast = Planner(sample, ranking["chance"].to_numpy()).forecast()
        best = forecast.best(self.settings.round_budget, WORTH)
        return (0, 0) if best is None else (round(forecast.labels[best]), round(forecast.facts[best]))


def _ranking(rows: pa.Table, chances: Floats, group: str) -> pa.Table:
    table = as_proposals(rows).append_column("chance", pa.array(chances.round(CHANCE_DECIMALS)))
    return table.append_column("group", rows[group].cast(pa.string()))
