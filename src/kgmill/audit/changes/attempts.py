"""Drawing each slice's sample, in the light of the earlier checks against the same baseline.

A repair needs no restart: a change that is undone is no longer a change. So that deleting only the errors found is no
way through, a slice stays due until most of it is gone, and a partly repaired one gets a new sample at a smaller risk.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import pyarrow.compute as pc

from kgmill.audit.change_outcome import ChangeCheck, Slice, SliceCheck
from kgmill.audit.changes.samples import ChangeSamples, SliceSample
from kgmill.audit.changes.slices import Past
from kgmill.audit.history.ledger import Event, Ledger
from kgmill.audit.sampling.ordering import Census, as_table, as_triples, census, first_in_order
from kgmill.audit.sampling.relations import Relation, query
from kgmill.audit.sampling.salt import derive
from kgmill.audit.settings import AuditSettings
from kgmill.audit.statistics.gate import CORRECT, attempt_risk
from kgmill.audit.statistics.slices import MOST_LABELS
from kgmill.io.sql import Connection
from kgmill.labels.oracles import Oracle
from kgmill.labels.store import Triple

UNREPAIRED = 0.2
"""A held or blocked slice stays due while this share of its sample is still among the changes."""
PASSES_OF_AN_ACCEPTANCE = 90
"""For this many passes, the accepted removals of a part stand for more of the same, if they come slowly."""
WARY = 0.2
"""The risk is multiplied by this for a slice that looks wrong, and not merely large."""


@dataclass(frozen=True)
class SliceHistory:
    """The ledger's checks, as they bear on the table `changes` against one baseline."""

    db: Connection
    ledger: Ledger
    baseline: str

    @cached_property
    def past(self) -> Past:
        """Return what the choice of slices needs to know."""
        before = [event.body for event in self.ledger.of(ChangeCheck) if event.body.baseline != self.baseline]
        cleared = {(check.baseline, each.name) for check in before for each in check.slices if each.is_cleared}
        lately = list(dict.fromkeys(check.baseline for check in before))[-PASSES_OF_AN_ACCEPTANCE:]
        accepted = {
            each.name for check in before for each in check.slices if each.accepted and check.baseline in lately
        }
        unresolved = [
            Slice.model_validate(sample.check.model_dump())
            for _, sample in self._latest.values()
            if not sample.check.is_cleared and len(self._among_changes(sample.order)) >= UNREPAIRED * len(sample.order)
        ]
        return Past(Counter(name for _, name in cleared), accepted, unresolved)

    def draw(self, slices: list[Slice], settings: AuditSettings, oracle: Oracle, salt: str) -> list[SliceSample]:
        """Return each slice's sample. Its record has yet to be given the labels' verdict."""
        frames, censuses = self._frames, self.censuses
        earlier = ChangeSamples([sample for _, sample in self._latest.values()], oracle)
        attempts = {each.name: self._attempt(each.name, earlier) for each in slices}
        orders: dict[str, list[Triple]] = {}
        for attempt in {attempt for attempt in attempts.values() if attempt}:
            sizes = {name: censuses[name].size for name in attempts if attempts[name] == attempt}
            orders |= first_in_order(self.db, frames, sizes, slice_salt(salt, self.baseline, attempt), MOST_LABELS)
        literals = self._literals(frames, [triple for order in orders.values() for triple in order])

        samples = []
        for each in slices:
            if number := attempts[each.name]:
                check = self._record(each, censuses[each.name], number, settings)
                samples.append(SliceSample(check, orders[each.name], literals.intersection(orders[each.name])))
            else:
                samples.append(self._latest[each.name][1])
        return samples

    @cached_property
    def censuses(self) -> dict[str, Census]:
        """Return each slice's size and hash, once the slices have been chosen."""
        return census(self._frames)

    @property
    def _frames(self) -> Relation:
        return self.db.sql("select slice as gate, head, relation, tail, literal from changes where slice is not null")

    @cached_property
    def _latest(self) -> dict[str, tuple[Event[ChangeCheck], SliceSample]]:
        """Return the latest sample of each slice that was checked against this baseline."""
        events = [event for event in self.ledger.of(ChangeCheck) if event.body.baseline == self.baseline]
        return {sample.check.name: (event, sample) for event in events for sample in SliceSample.recorded(event)}

    def _attempt(self, name: str, earlier: ChangeSamples) -> int | None:
        """Return the number of a slice's attempt, or None if its failure stands with the sample that gave it."""
        if name not in self._latest:
            return 1
        event, sample = self._latest[name]
        if sample.check.is_cleared:
            return sample.check.attempt
        decision, present = earlier.decision(sample), self._among_changes(sample.order)
        if decision.verdict in ("fail", "inconclusive") and present.issuperset(earlier.errors(sample)):
            return None
        asked = set(as_triples(event.table().filter(pc.field("asked") & (pc.field("gate") == name))))
        asked.update(sample.order[: decision.used])
        doubtful = {triple for triple, label in zip(sample.order, decision.labels, strict=True) if label != CORRECT}
        return sample.check.attempt + (decision.verdict != "pass" and not present.issuperset(doubtful & asked))

    def _record(self, found: Slice, frame: Census, attempt: int, settings: AuditSettings) -> SliceCheck:
        """Return the record of a slice that has no labels yet. An acceptance holds while the slice is the same."""
        is_routine = not found.recent and (found.kind == "added" or found.name in self.past.times_cleared)
        before = self._latest[found.name][1].check if found.name in self._latest else None
        return SliceCheck(
            **found.model_dump(),
            text="",
            size=frame.size,
            frame_hash=frame.hash,
            attempt=attempt,
            threshold=settings.threshold,
            risk=attempt_risk(round(settings.risk * (1 if is_routine else WARY), 12), attempt),
            verdict="needs_labels",
            accepted=bool(before and before.accepted and before.frame_hash == frame.hash),
            labels_used=0,
            errors=0,
            labels_wanted=0,
        )

    def _among_changes(self, triples: list[Triple]) -> set[Triple]:
        sql = "select * from listed semi join changes using (head, relation, tail)"
        return set(query(self.db, sql, listed=as_table(triples)).fetchall())

    def _literals(self, frames: Relation, triples: list[Triple]) -> frozenset[Triple]:
        sql = "select * from listed semi join literals using (head, relation, tail)"
        return frozenset(query(self.db, sql, listed=as_table(triples), literals=frames.filter("literal")).fetchall())


def slice_salt(master_salt: str, baseline: str, attempt: int) -> str:
    """Return the salt of the slices' samples. It is not the whole graph's, so these labels reveal none of its order."""
    return derive(master_salt, f"changes since {baseline}", attempt)
