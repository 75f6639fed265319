"""Turning what one session of the audit found into its outcome and its tables."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from kgmill.audit.change_outcome import ChangeCheck
from kgmill.audit.findings import ROUND_PURPOSES, Samples, Work
from kgmill.audit.history.attempts import AttemptHistory
from kgmill.audit.history.ledger import DEPARTED, ESTIMATE, Check, Event
from kgmill.audit.history.rounds import RoundState
from kgmill.audit.messages import next_step, summarise
from kgmill.audit.outcome import (
    ADDITIONS,
    DELETED_ERROR,
    REJECTED_PROPOSAL,
    SAMPLE,
    SOURCE_ERROR,
    WITHHELD,
    AccuracyRange,
    Estimate,
    Hours,
    Outcome,
    RoundQueue,
)
from kgmill.audit.paths import AuditPaths
from kgmill.audit.sampling.ordering import as_table, as_triples, texts
from kgmill.audit.statistics.costs import hours_for
from kgmill.audit.statistics.gate import CORRECT, UNSURE
from kgmill.audit.surveys import DECIMALS
from kgmill.io.files import write_parquet
from kgmill.labels.store import Triple
from kgmill.runtime.wording import counted

HOUR_DECIMALS = 4
GATE_PURPOSES = ("release", *ROUND_PURPOSES.values())


@dataclass(frozen=True)
class Review:
    """What the gates, the rounds and the estimates make of the labels so far."""

    paths: AuditPaths
    history: AttemptHistory
    may_restart: bool
    source_size: int
    check: Event[Check]
    """Today's check, or the failure that holds."""
    samples: Samples
    rounds: list[RoundState]
    additions: pa.Table
    breaching: int
    withheld: pa.Table
    changes: ChangeCheck | None

    @cached_property
    def work(self) -> list[Work]:
        """Return the labelling that is due."""
        return self.samples.work()

    def save(self, sheet: Path | None) -> Outcome:
        """Write the outcome and its tables, and return the outcome."""
        outcome = self.outcome(sheet)
        for name, table in ((ADDITIONS, self.additions), (WITHHELD, self.withheld), (SAMPLE, self._sample)):
            write_parquet(self.paths.out / name, table)
        outcome.save(self.paths.out)
        return outcome

    def outcome(self, sheet: Path | None) -> Outcome:
        """Return the outcome. `sheet` holds the work, if one was written."""
        check, oracle = self.check.body, self.samples.oracle
        estimations = self.samples.estimations()
        estimates = {purpose: each.record for purpose, each in estimations.items()}
        estimated = {triple for each in estimations.values() if each.record.interval for triple in each.labels}
        origins, kinds = self.additions["origin"].to_pylist(), self.withheld["kind"].to_pylist()
        outcome = Outcome(
            verdict=check.verdict,
            summary="",
            next_step="",
            source_accuracy=self._source_accuracy(estimates.get("estimate")),
            additions_accuracy=self._certified_accuracy("candidates", "addition"),
            implied_accuracy=self._certified_accuracy("implied", "implied fact"),
            labelled_by=oracle.kind,
            label_source=oracle.source,
            labels_used=len(_used(self._gate_rows)),
            labels_wanted=sum(len(each.needed) for each in self.work if each.purpose in GATE_PURPOSES),
            gates=check.gates,
            changes=self.changes,
            held=check.source != self.history.source,
            departed=check.departed,
            salt_number=self.history.salt_number,
            attempts=self.history.attempts(check.verdict),
            estimate=estimates.get("estimate"),
            top_answers=estimates.get("top answers"),
            rounds=[state.record for state in self.rounds if state.queue == "candidates"],
            implied_rounds=[state.record for state in self.rounds if state.queue == "implied"],
            outlooks=self.samples.outlooks(),
            predicted=origins.count("predicted"),
            verified=origins.count("verified"),
            implied=origins.count("implied"),
            breaching=self.breaching,
            withheld=kinds.count(SOURCE_ERROR),
            deleted_errors=kinds.count(DELETED_ERROR),
            rejected_proposals=kinds.count(REJECTED_PROPOSAL),
            agreement=oracle.store.agreement(),
            hours=self._hours({*as_triples(self._sample), *estimated}),
            sheet=str(sheet) if sheet else None,
        )
        summary = summarise(outcome, self.paths.in_workspace)
        step = next_step(outcome, self.paths, bool(self.work), self.may_restart)
        return outcome.model_copy(update={"summary": summary, "next_step": step})

    def _source_accuracy(self, estimate: Estimate | None) -> AccuracyRange | None:
        """Return the estimate's interval, or else the bound that a pass gives, once the gates have decided."""
        check = self.check.body
        covers = f"the source's {counted(self.source_size, 'triple')}"
        but = ", without the additions" if self.paths.in_workspace else ""
        if estimate and estimate.interval and check.verdict != "needs_labels":
            weighted = " weighted by importance" if self.history.settings.estimate.importance else ""
            return AccuracyRange(
                lower=estimate.interval.lower,
                upper=estimate.interval.upper,
                confidence=estimate.confidence,
                triples=self.source_size,
                labels=estimate.labels_used,
                covers=covers + weighted + but,
            )
        if check.verdict != "pass":
            return None
        base = check.gates[0]
        return AccuracyRange(
            lower=base.threshold,
            upper=None,
            confidence=round(1 - base.risk, DECIMALS),
            triples=self.source_size,
            labels=base.labels_used,
            covers=covers + but,
        )

    def _certified_accuracy(self, queue: RoundQueue, noun: str) -> AccuracyRange | None:
        """Return a bound for what a queue adds, from the most errors that each certified prefix can still hold.

        It fails only if some round's certificate does, so the risks of those rounds add up.
        """
        is_implied = pc.field("origin") == "implied"
        released = set(as_triples(self.additions.filter(is_implied if queue == "implied" else ~is_implied)))
        unverified = len(released.difference(self.samples.oracle.people))
        rounds = [state for state in self.rounds if state.queue == queue and state.record.certified]
        if not unverified or not rounds:
            return None
        most_errors, rejected = 0, set(as_triples(self.withheld))
        for state in rounds:
            errors = rejected.union(triple for triple, label in state.consumed().items() if label != CORRECT)
            removed = (errors - released).intersection(as_triples(state.proposals.filter(state.certified)))
            most_errors += max(state.most_errors - len(removed), 0)
        if not most_errors:
            return None  # Each of them has been checked.
        return AccuracyRange(
            lower=round(1 - min(most_errors, unverified) / len(released), DECIMALS),
            upper=None,
            confidence=round(max(1 - sum(state.record.gates[0].risk for state in rounds), 0), DECIMALS),
            triples=len(released),
            labels=sum(state.record.labels_used for state in rounds),
            covers=f"the {counted(len(released), noun)}",
        )

    @cached_property
    def _gate_rows(self) -> pa.Table:
        """Return the samples of the graph's own gates."""
        return self.check.table().filter(~pc.field("gate").isin([ESTIMATE, DEPARTED]))

    @cached_property
    def _sample(self) -> pa.Table:
        """Return each consumed label once, under the first gate that consumed it."""
        consumed: list[tuple[str, list[Triple], list[int]]] = []
        for gate in self.check.body.gates:
            used = self._gate_rows.filter(pc.field("used") & (pc.field("gate") == gate.name))
            consumed.append((gate.name, as_triples(used), used["label"].to_pylist()))
        consumed += [each for state in self.rounds for each in state.drawn]
        rows: dict[Triple, tuple[str, int, int]] = {}
        for name, sample, labels in consumed:
            for order, label in enumerate(labels):
                rows.setdefault(sample[order], (name, order, label))
        return as_table(
            rows,
            correct=pa.array([label == CORRECT for _, _, label in rows.values()], pa.bool_()),
            unsure=pa.array([label == UNSURE for _, _, label in rows.values()], pa.bool_()),
            gate=texts(name for name, _, _ in rows.values()),
            order=pa.array([order for _, order, _ in rows.values()], pa.int64()),
        )

    def _hours(self, consumed: set[Triple]) -> Hours:
        costs = self.history.settings.costs
        spent = hours_for(consumed, costs)
        is_decided = self.check.body.verdict != "needs_labels"
        to_the_cap = consumed.union(as_triples(self._gate_rows)) if is_decided else consumed
        decided_before = [check for check in self.history.past_checks if check.body.verdict != "needs_labels"]
        unpaid = consumed.difference(*(_used(check.table()) for check in decided_before))
        return Hours(
            spent=round(spent, HOUR_DECIMALS),
            saved_by_stopping=round(hours_for(to_the_cap, costs) - spent, HOUR_DECIMALS),
            saved_by_reuse=round(spent - hours_for(unpaid, costs), HOUR_DECIMALS),
            measured=self.samples.oracle.store.hours(),
        )


def _used(check_rows: pa.Table) -> set[Triple]:
    return set(as_triples(check_rows.filter(pc.field("used"))))
