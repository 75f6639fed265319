"""A round whose ranking is frozen, and the fresh sample that certifies a prefix of it."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgmill.audit.coding import coded_labels
from kgmill.audit.history.ledger import Event, Ledger, Opening, Steps
from kgmill.audit.history.lessons import TeachingRound
from kgmill.audit.history.outlooks import out_of_budget, while_certifying
from kgmill.audit.history.rounds import Drawn, RoundState, Wanted, as_proposals
from kgmill.audit.outcome import EValues, Gate, Outlook, Round
from kgmill.audit.sampling.ordering import KEY_DIGITS, KEY_SQL, as_table, as_triples
from kgmill.audit.sampling.relations import query
from kgmill.audit.sampling.salt import derive
from kgmill.audit.settings import AuditSettings
from kgmill.audit.statistics import Reach, Step, Verdict
from kgmill.audit.statistics.certificates import RoundRule, Rows, Sample
from kgmill.audit.statistics.gate import CORRECT, UNLABELLED, UNSURE, Labels, attempt_risk
from kgmill.audit.statistics.steps import WORTH, Planner
from kgmill.graph.tables import TRIPLE
from kgmill.io.sql import Connection
from kgmill.labels.oracles import Oracle
from kgmill.labels.store import Triple

LOOKED_UP = 100_000
"""A reference is asked about this many rows in one pass, and about any others as they are drawn."""
WORTH_TO_A_REFERENCE = 0.25
"""Its answers cost nothing and it checks nothing one by one, so its round goes on for longer."""


def new_sample(db: Connection, opening: Opening, ranking: pa.Table, salt: str, threshold: float, risk: float) -> Sample:
    """Return a round's sample before any draw. Each round has a salt of its own, derived from the master `salt`."""
    listed = ranking.select(TRIPLE).append_column("position", pa.arange(0, len(ranking)))
    keys = query(
        db,
        f"select ('0x' || left({KEY_SQL}, {KEY_DIGITS}))::bigint as key from listed order by position",
        {"salt": derive(salt, f"round of {opening.queue}", opening.number)},
        listed=listed,
    )
    clocks = -np.log1p(-keys.to_arrow_table()["key"].to_numpy() / 16**KEY_DIGITS)
    return Sample(clocks, groups_of(ranking), RoundRule(threshold, risk, opening.bets, opening.least))


def groups_of(ranking: pa.Table) -> Rows:
    """Return the number of each row's group. Groups are numbered as they first appear."""
    return np.asarray(pc.dictionary_encode(ranking["group"].combine_chunks()).indices.to_numpy(), np.int64)


class FrozenRound:
    """A ranking as it was when it froze, with the labels that taught it, if any did."""

    def __init__(
        self,
        db: Connection,
        ledger: Ledger,
        event: Event[Opening],
        salt: str,
        settings: AuditSettings,
        oracle: Oracle,
        teaching: TeachingRound | None,
    ) -> None:
        self._opening, self._digest, self._oracle, self._teaching = event.body, event.digest, oracle, teaching
        self._budget = settings.round_budget - event.body.taught
        ranking, risk = event.table(), attempt_risk(settings.risk, event.body.attempt)
        self._ranking, self._chances = as_proposals(ranking), ranking["chance"].to_numpy()
        self._blank = new_sample(db, event.body, ranking, salt, settings.threshold, risk)
        if oracle.reference:
            oracle.look_up(self._triples(np.argsort(self._blank.clocks)[:LOOKED_UP]))
        own = [
            each for each in ledger.of(Steps) if (each.body.ranking, each.body.labeller) == (event.digest, oracle.name)
        ]
        self._recorded: list[Step] = []
        self._reaches: tuple[Reach, ...] = ()
        self._settled: dict[Triple, int] = {}
        if own:
            # Each record extends the one before it, and after a merge the clone that got further counts.
            furthest = max(reversed(own), key=lambda each: sum(step.draws for step in each.body.steps))
            table = furthest.table()
            self._recorded, self._reaches = furthest.body.steps, furthest.body.reaches
            self._settled = dict(zip(as_triples(table), table["label"].to_pylist(), strict=True))
        self._last = self._blank

    def state(self, latest: bool) -> RoundState:
        """Sample as far as the labels so far allow. Only the latest round of its kind can ask for more."""
        planner, awaited = self._run()
        sample, opening = planner.sample, self._opening
        wanted, outlook = self._prospects(planner, awaited) if latest else (Wanted(), None)
        name = f"{'implied facts, ' * (opening.queue == 'implied')}round {opening.number}"
        certificate, gates = sample.certificate, []
        if certificate:
            gates.append(self._gate(sample, name, certificate.step, certificate.labels, "pass", 0))
        if awaited:
            gates.append(self._gate(sample, name, awaited, len(sample.rows), "needs_labels", len(wanted.needed)))
        elif sample.steps and not sample.steps[-1].passed:
            gates.append(self._gate(sample, name, sample.steps[-1], len(sample.rows), "inconclusive", 0))
        certified = sample.frame(certificate.step if certificate else None)
        record = Round(
            number=opening.number,
            state="open" if wanted.needed else "closed",
            candidates=len(self._ranking),
            certified=int(certified.sum()),
            labels_used=opening.taught + len(sample.rows),
            labels_wanted=len(wanted.needed),
            gates=gates,
            taught=opening.taught,
            steps=sample.steps,
        )
        drawn = [Drawn(f"{name}, sample", self._triples(sample.rows), sample.labels)]
        most_errors = certificate.most_errors if certificate else 0
        state = RoundState(record, self._ranking, certified, most_errors, drawn, wanted, outlook, opening.queue)
        if not self._teaching:
            return state
        taught = self._teaching.state(latest=False)
        return replace(
            state,
            proposals=pa.concat_tables([taught.proposals, self._ranking]),
            certified=np.concatenate([taught.certified, certified]),
            drawn=[*taught.drawn, *drawn],
        )

    def settle(self, ledger: Ledger) -> None:
        """Record the steps so far, so that nothing takes them again, the certificate's labels and the next sheet."""
        before = len(self._recorded), len(self._settled), len(self._reaches)
        while True:
            planner, awaited = self._run()
            sample = planner.sample
            is_at_the_end = len(sample.steps) >= len(self._recorded)
            self._recorded = [*self._recorded, *sample.steps[len(self._recorded) :]]
            reach = planner.next_reach(awaited, self._budget) if awaited and is_at_the_end else None
            if not awaited or not reach or reach in self._reaches:
                break
            # A sheet changes the plan, and must not take back what the unfinished step has drawn.
            if drawn := len(sample.rows) - sum(step.draws for step in sample.steps):
                self._recorded.append(awaited._replace(draws=drawn))
            self._reaches += (reach,)
        count = sample.certificate.labels if sample.certificate else 0
        self._settled |= zip(self._triples(sample.rows[:count]), sample.labels, strict=False)
        if before != (len(self._recorded), len(self._settled), len(self._reaches)):
            body = Steps(ranking=self._digest, labeller=self._oracle.name, steps=self._recorded, reaches=self._reaches)
            ledger.note(body, as_table(self._settled, label=pa.array(self._settled.values(), pa.int8())))

    def _run(self) -> tuple[Planner, Step | None]:
        """Return the sample's planner after all the labels so far, and the step that awaits a label."""
        last, steps = self._last, self._recorded
        if self._labels(np.array(last.rows, np.int64)).tolist() == last.labels:
            steps = [*steps, *last.steps[len(steps) :]]  # The same labels would lead to the same steps again.
        self._last = Sample(last.clocks, last.groups, last.rule)
        worth = WORTH_TO_A_REFERENCE if self._oracle.reference else WORTH
        planner = Planner(self._last, self._chances, worth, self._reaches)
        return planner, planner.run(self._labels, self._budget, steps)

    def _prospects(self, planner: Planner, awaited: Step | None) -> tuple[Wanted, Outlook | None]:
        """Return the triples to label next, and what the next labels should release."""
        sample, forecast, opening = planner.sample, planner.forecast(), self._opening
        if not awaited:
            return Wanted(), out_of_budget(opening.queue, forecast, planner.worth, len(sample.rows) + opening.taught)
        budget = max(awaited.draws, self._budget - len(sample.rows))
        needed, spare = map(self._unlabelled, planner.wanted(awaited, forecast, budget))
        done = opening.taught + len(sample.rows)
        chance = float(self._chances[: awaited.prefix].mean())
        return Wanted(needed, spare, done=done), while_certifying(opening.queue, forecast, budget, chance)

    def _gate(self, sample: Sample, name: str, step: Step, count: int, verdict: Verdict, wanted: int) -> Gate:
        """Return the record of one frame's test, on the sample's first `count` labels."""
        labels, size = sample.labels[:count], int(sample.frame(step).sum())
        return Gate(
            name=f"{name}, top {size}",
            verdict=verdict,
            threshold=sample.rule.threshold,
            risk=sample.rule.risk,
            frame_size=size,
            frame_hash=self._digest,
            labels_used=count,
            errors=count - labels.count(CORRECT),
            unsure=labels.count(UNSURE),
            labels_wanted=wanted,
            evidence=EValues(
                correct=[label == CORRECT for label in labels],
                for_pass=[float(f"{value:.4g}") for value in sample.e_values[:count]],
                for_fail=[],
            ),
        )

    def _triples(self, rows: Rows | list[int]) -> list[Triple]:
        return as_triples(self._ranking.select(TRIPLE).take(np.asarray(rows, np.int64)))

    def _unlabelled(self, rows: Rows) -> list[Triple]:
        return self._triples(rows[self._labels(rows) == UNLABELLED])

    def _labels(self, rows: Rows) -> Labels:
        triples = self._triples(rows)
        return np.array(list(map(self._settled.get, triples, coded_labels(self._oracle, triples).tolist())), np.int8)
