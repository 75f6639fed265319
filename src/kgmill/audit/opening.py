"""Moving rounds on: choosing the labels that teach, and freezing the rankings of candidates and of implied facts."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgmill.audit.history.frozen_rounds import FrozenRound
from kgmill.audit.history.gated_rounds import GatedRound
from kgmill.audit.history.ledger import Ledger, Lesson, Opening
from kgmill.audit.history.lessons import TeachingRound
from kgmill.audit.history.outlooks import AHEAD
from kgmill.audit.history.rounds import RoundState, StoredRound, as_proposals, next_attempt
from kgmill.audit.outcome import RoundQueue
from kgmill.audit.paths import AuditPaths
from kgmill.audit.sampling.ordering import as_triples
from kgmill.audit.settings import AuditSettings
from kgmill.audit.statistics.certificates import RoundRule, Sample
from kgmill.audit.statistics.gate import CORRECT, attempt_risk
from kgmill.audit.statistics.steps import BETS, LEAST_CHANCE, TRUST_IN_GROUP, WORTH, Planner
from kgmill.graph.tables import TRIPLE, read_table
from kgmill.io.sql import Connection
from kgmill.labels.oracles import Oracle
from kgmill.labels.store import Triple
from kgmill.learning.candidates import candidate_queue, capped_chances, hits, resting_on, unfit_to_support
from kgmill.learning.queue import Queue
from kgmill.learning.regression import Floats
from kgmill.learning.teaching import BATCH, labels_to_teach, rows_to_teach

IMPLIED_CHANCE = 0.975
"""Before any label, an implied fact is taken to be about as sure as a triple of a graph that has passed."""
SURE_RULE = 0.9
"""Rules that labels have put below this chance are tried after the others."""
LABELS_FOR_EACH_RULE = 5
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
        doubted = unfit_to_support(doubts, oracle.people).union(wrong)
        taught = teaching.taught if teaching else 0
        return cls(queue, paths, settings, number, next_attempt(own), verdicts | hits(oracle.people), doubted, taught)

    def record(self, proposed: pa.Table, eligible: pa.Table) -> tuple[Lesson | Opening, pa.Table]:
        """Return the round's next event and its table, given the queue's file and the rows that may be released."""
        if self.queue == "implied":
            return self._of_implied(proposed, eligible)
        file = self.paths.queue
        return self._of_candidates(Queue.load(file) if file and file.exists() else candidate_queue(proposed), eligible)

    def _of_candidates(self, queue: Queue, proposals: pa.Table) -> tuple[Lesson | Opening, pa.Table]:
        """Return the next lesson or, once the labels have taught enough, the frozen ranking."""
        learnt = queue.learn(self.verdicts)
        chances = capped_chances(learnt)
        proposal_of = np.full(len(queue), -1)
        for position, triple in enumerate(as_triples(proposals)):
            if triple in queue.positions:
                proposal_of[queue.positions[triple]] = position
        order = learnt.order[proposal_of[learnt.order] >= 0]
        order = order[~resting_on(proposals, self.doubted)[proposal_of[order]]]
        order = order[np.argsort(-chances[order], kind="stable")]
        likely = order[chances[order] >= LEAST_CHANCE]
        if not (count := labels_to_teach(learnt, order, self.settings.round_budget, self.taught)):
            ranking = proposals.take(proposal_of[likely])
            opening = self._opening(0, chances[order[len(likely) :][:AHEAD]].tolist())
            return opening, _frozen(ranking, chances[likely], ranking["relation"])
        rows = rows_to_teach(learnt, order, min(count, 2 * BATCH))
        labels, facts = self._first_certificate(chances[likely[~np.isin(likely, rows)]])
        lesson = Lesson(
            round=self.number,
            candidates=len(order),
            batch=min(BATCH, len(rows)),
            until=self.taught + count,
            chance=round(float(chances[rows].mean()), CHANCE_DECIMALS),
            then_labels=labels,
            then_facts=facts,
        )
        return lesson, as_proposals(proposals.take(proposal_of[rows]))

    def _of_implied(self, implied: pa.Table, proposals: pa.Table) -> tuple[Opening, pa.Table]:
        """Return the frozen ranking of some of the implied facts: rule by rule, the largest first."""
        rules = pc.unique(implied["rule"]).sort()
        rule_of = pc.index_in(implied["rule"], rules).to_numpy()
        answers = np.array([self.verdicts.get(triple, np.nan) for triple in as_triples(implied)], np.float64)
        judged, right = (np.bincount(rule_of[own], minlength=len(rules)) for own in (answers >= 0, answers == 1))
        by_rule = (right + TRUST_IN_GROUP * IMPLIED_CHANCE) / (judged + TRUST_IN_GROUP)

        is_open = np.array([triple not in self.verdicts for triple in as_triples(proposals)], np.bool_)
        proposals = proposals.filter(is_open & ~resting_on(proposals, self.doubted))
        rule_of = pc.index_in(proposals["rule"], rules).to_numpy()
        chances, sizes = by_rule[rule_of], np.bincount(rule_of, minlength=len(rules))[rule_of]
        order = np.lexsort((rule_of, -sizes, chances < SURE_RULE))
        likely, further = order[chances[order] >= LEAST_CHANCE], np.sort(chances[chances < LEAST_CHANCE])[::-1]
        ranking = proposals.take(likely)
        opening = self._opening(LABELS_FOR_EACH_RULE, further[:AHEAD].tolist())
        return opening, _frozen(ranking, chances[likely], ranking["rule"])

    def _opening(self, least: int, further_chances: list[float]) -> Opening:
        return Opening(
            number=self.number,
            attempt=self.attempt,
            queue=self.queue,
            bets=BETS[self.queue],
            least=least,
            taught=self.taught,
            further_chances=tuple(round(chance, CHANCE_DECIMALS) for chance in further_chances),
        )

    def _first_certificate(self, chances: Floats) -> tuple[int, int]:
        """Return the labels and the facts to expect of the first prefix to pass, if a ranking had these chances."""
        risk = attempt_risk(self.settings.risk, self.attempt)
        rule = RoundRule(self.settings.threshold, risk, BETS["candidates"])
        sample = Sample(np.zeros(len(chances)), np.zeros(len(chances), np.int64), rule)
        forecast = Planner(sample, chances).forecast()
        best = forecast.best(self.settings.round_budget, WORTH)
        return (0, 0) if best is None else (round(forecast.labels[best]), round(forecast.facts[best]))


def _frozen(ranking: pa.Table, chances: Floats, groups: pa.ChunkedArray) -> pa.Table:
    table = as_proposals(ranking).append_column("chance", pa.array(chances.round(CHANCE_DECIMALS)))
    return table.append_column("group", groups.cast(pa.string()))
