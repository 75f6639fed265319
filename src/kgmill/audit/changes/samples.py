"""The slices' frozen samples, and what the labels so far make of them. Nothing here reads the graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgmill.audit.change_outcome import ChangeCheck, SliceCheck
from kgmill.audit.changes.baseline import Baseline, content_hash
from kgmill.audit.changes.questions import reference_answers
from kgmill.audit.coding import CODES, coded_labels
from kgmill.audit.history.ledger import Event, Ledger
from kgmill.audit.paths import AuditPaths
from kgmill.audit.sampling.ordering import as_table, as_triples, texts
from kgmill.audit.statistics import WORST_FIRST, Verdict
from kgmill.audit.statistics.gate import CORRECT, UNLABELLED, WRONG, Decision, Labels
from kgmill.audit.statistics.slices import decide_slice
from kgmill.labels.oracles import Oracle
from kgmill.labels.store import Triple

SPARE_TASKS = 4
"""A sheet has this many more tasks for each slice than a pass would need, since an error calls for more."""


@dataclass(frozen=True)
class SliceSample:
    """A slice, and the start of its hash order."""

    check: SliceCheck
    order: list[Triple]
    literals: frozenset[Triple]
    """Those of the sample that are names or attributes' values."""

    @classmethod
    def recorded(cls, event: Event[ChangeCheck]) -> list[Self]:
        """Return the samples of a check in the ledger."""
        table = event.table() if event.body.slices else None
        samples = []
        for check in event.body.slices:
            assert table is not None
            rows = table.filter(pc.field("gate") == check.name)
            samples.append(cls(check, as_triples(rows), frozenset(as_triples(rows.filter(pc.field("literal"))))))
        return samples


class ChangeSamples:
    """The samples of some slices. Each method goes by the oracle's answers at the time of the call."""

    def __init__(self, samples: Sequence[SliceSample], oracle: Oracle) -> None:
        self.samples, self.oracle = samples, oracle
        literals = {triple for sample in samples for triple in sample.literals}
        self._of_reference = reference_answers(oracle.reference.parent, literals) if oracle.reference else {}
        oracle.look_up([triple for sample in samples for triple in sample.order])

    def labels(self, sample: SliceSample) -> Labels:
        """Return whether each change of a sample is right. A removal is right if what it removed is wrong."""
        labels = coded_labels(self.oracle, sample.order)
        if self.oracle.reference:
            for place, triple in enumerate(sample.order):
                if triple in sample.literals:
                    answer = self.oracle.store.answers.get(triple) or self._of_reference.get(triple)
                    labels[place] = CODES[answer] if answer else UNLABELLED
        if sample.check.kind != "removed":
            return labels
        return np.select([labels == CORRECT, labels == WRONG], [WRONG, CORRECT], labels).astype(np.int8)

    def decision(self, sample: SliceSample) -> Decision:
        """Return the decision of one slice."""
        check = sample.check
        return decide_slice(self.labels(sample), check.size, check.threshold, check.risk)

    def errors(self, sample: SliceSample) -> list[Triple]:
        """Return the changes that a slice's test has counted against it."""
        return [sample.order[place] for place in np.flatnonzero(self.decision(sample).consumed != CORRECT)]

    def verdict(self) -> Verdict:
        """Return the worst verdict of the slices that the owner has not accepted."""
        verdicts = [self.decision(sample).verdict for sample in self.samples if not sample.check.accepted]
        return min(verdicts, key=WORST_FIRST.index, default="pass")

    def tasks(self) -> tuple[list[Triple], list[Triple], int]:
        """Return the unlabelled triples that a pass needs, the spare ones, and how many are labelled already.

        The slices come one after another, since the first that fails makes the others' labels needless.
        """
        needed: list[Triple] = []
        spare: list[Triple] = []
        done = 0
        for sample in self.samples:
            decision = self.decision(sample)
            done += int((decision.labels[: decision.horizon] != UNLABELLED).sum())
            if decision.verdict == "needs_labels" and not sample.check.accepted:
                for place in np.flatnonzero(decision.labels[: decision.horizon + SPARE_TASKS] == UNLABELLED):
                    (needed if place < decision.horizon else spare).append(sample.order[place])
        return needed, spare, done

    def table(self) -> pa.Table:
        """Return what a check records of the samples."""
        tables = []
        for sample in self.samples:
            decision, places = self.decision(sample), np.arange(len(sample.order))
            asked = decision.horizon + SPARE_TASKS * (decision.verdict == "needs_labels")
            columns = {
                "gate": texts([sample.check.name] * len(places)),
                "literal": pa.array([triple in sample.literals for triple in sample.order], pa.bool_()),
                "label": decision.labels,
                "used": places < decision.used,
                "asked": places < asked,
            }
            tables.append(as_table(sample.order, **columns))
        return pa.concat_tables(tables)

    def closing_message(self, paths: AuditPaths) -> str:
        """Return where the gate stands and what to run next, for a person who has nothing left to label."""
        if (verdict := self.verdict()) == "needs_labels":
            return f"What changed is still undecided. Run `kgmill annotate{paths.option}` to label for it."
        if verdict == "pass":
            return f"The changes have passed. Run `{paths.rerun}` to carry on."
        return f"A change is blocked. Run `{paths.rerun}` to see which, and then repair the source."


def latest_check(ledger: Ledger, paths: AuditPaths) -> Event[ChangeCheck] | None:
    """Return the latest check of today's graph. One that did not pass counts only while its baseline stands."""
    if not (checks := ledger.of(ChangeCheck)):
        return None
    content = content_hash(paths.graph)
    event = next((each for each in reversed(checks) if each.body.content == content), None)
    if not event or event.body.verdict == "pass":
        return event
    baseline = Baseline.load(paths.baseline) if paths.baseline else None
    return event if baseline and baseline.id == event.body.baseline else None


def examined_triples(ledger: Ledger) -> set[Triple]:
    """Return the triples whose labels a slice has used. Names and attributes' values are left out."""
    tables = [event.table() for event in ledger.of(ChangeCheck) if event.body.slices]
    return {triple for table in tables for triple in as_triples(table.filter(pc.field("used") & ~pc.field("literal")))}
