"""Frozen samples, and what the labels so far make of them. Nothing here reads the graph, so it is quick."""

from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Literal

import numpy as np
import pyarrow as pa

from kgmill.audit.changes.samples import ChangeSamples
from kgmill.audit.coding import coded_labels
from kgmill.audit.history.frames import Frame
from kgmill.audit.history.ledger import DEPARTED, ESTIMATE
from kgmill.audit.history.rounds import RoundState, StoredRound
from kgmill.audit.outcome import Outlook, RoundQueue
from kgmill.audit.prospects import Prospects
from kgmill.audit.sampling.ordering import as_table, texts
from kgmill.audit.statistics import WORST_FIRST, Verdict
from kgmill.audit.statistics.gate import UNLABELLED, Decision, GateRule, Labels, decide
from kgmill.audit.surveys import Estimation, Survey
from kgmill.labels.oracles import Oracle
from kgmill.labels.store import Triple

SHEET_SIZE = 100
"""How many tasks a sheet has for each purpose."""

Purpose = Literal["changes", "release", "implied facts", "additions", "estimate", "top answers", "second opinion"]
ROUND_PURPOSES: dict[RoundQueue, Purpose] = {"implied": "implied facts", "candidates": "additions"}


@dataclass(frozen=True)
class Work:
    """The unlabelled triples that one purpose needs, the most urgent first."""

    purpose: Purpose
    needed: list[Triple]
    """Those that the forecast says are needed."""
    spare: list[Triple] = field(default_factory=list)
    """Those that are needed if the forecast falls short."""
    ahead: list[Triple] = field(default_factory=list)
    """Those that a round's next prefixes will need."""
    done: int = 0
    """How many of the needed triples are labelled already."""

    def for_sheet(self, size: int = SHEET_SIZE) -> list[Triple]:
        """Return the `size` most urgent triples, and then those for the next prefixes."""
        urgent = [*self.needed, *self.spare][:size]
        return list(dict.fromkeys([*urgent, *self.ahead]))


@dataclass
class Samples:
    """Every sample of an audit. Each method goes by the oracle's answers at the time of the call."""

    oracle: Oracle
    rule: GateRule
    frames: list[Frame]
    remembered: dict[Triple, int]
    """The labels of the deleted triples that stay in a frame."""
    failed: bool
    """Whether a failure is on record, which no label can change."""
    surveys: dict[Purpose, Survey]
    rounds_of: dict[RoundQueue, list[StoredRound]]
    """Oldest first. The implied facts come before the candidates, since a label releases more of them."""
    prospects: Prospects
    changes: ChangeSamples | None = None
    """The slices of a change that the last run held or blocked. Until a run lets it through, nothing else is asked."""
    examined_changes: frozenset[Triple] = frozenset()
    """The triples whose labels the gate on what changed has ever used."""

    def decisions(self) -> list[Decision]:
        """Return the decision of each of the graph's own gates."""
        return [decide(self._labels(frame.order), frame.census.size, self.rule) for frame in self.frames]

    def verdict(self, decisions: list[Decision]) -> Verdict:
        """Return the graph's verdict, which is the worst of its gates'."""
        return "fail" if self.failed else min((decision.verdict for decision in decisions), key=WORST_FIRST.index)

    def round_states(self) -> list[RoundState]:
        """Return the state of each round."""
        return [each.state(latest=each is own[-1]) for own in self.rounds_of.values() for each in own]

    def due(self) -> bool:
        """Return whether a round waits for an auditor to record its next lesson or to freeze its ranking."""
        return any(state.has_learnt for state in self._latest_states())

    def outlooks(self, before_pass: bool = False) -> list[Outlook]:
        """Return what the next labels should release of the implied facts and of the candidates."""
        outlooks = []
        for state in self._latest_states(before_pass):
            if state.outlook or state.record.state == "open":
                outlooks.append(state.outlook)
            else:
                outlooks.append(self.prospects.outlook(state.queue, self.round_states()))
        return [outlook for outlook in outlooks if outlook]

    def estimations(self) -> dict[Purpose, Estimation]:
        """Return each estimate that the settings ask for."""
        return {purpose: survey.estimation(self.oracle, self.remembered) for purpose, survey in self.surveys.items()}

    def examined(self) -> set[Triple]:
        """Return the triples whose labels a gate, a round or an estimate uses."""
        triples = set(self.examined_changes)
        for frame, decision in zip(self.frames, self.decisions(), strict=True):
            triples.update(frame.order[: decision.used])
        return triples.union(
            *(state.consumed() for state in self.round_states()),
            *(estimation.labels for estimation in self.estimations().values()),
        )

    def gate_work(self) -> Work | None:
        """Return the work for the graph's gates while they are undecided, and for the open round once they pass."""
        if self.changes:
            return change_work(self.changes)
        decisions = self.decisions()
        verdict = self.verdict(decisions)
        if verdict == "needs_labels":
            orders = [frame.order for frame in self.frames]
            done = set[Triple]().union(*map(_labelled, decisions, orders))
            return Work("release", *_gaps(decisions, orders), done=len(done))
        return next(iter(self.round_work()), None)

    def round_work(self) -> list[Work]:
        """Return the work for each open round."""
        return [
            Work(ROUND_PURPOSES[state.queue], wanted.needed, wanted.spare, wanted.ahead, wanted.done)
            for state in self._latest_states()
            if (wanted := state.wanted).needed
        ]

    def estimate_work(self) -> list[Work]:
        """Return the work for each estimate that is unfinished."""
        return [
            Work(purpose, each.tasks, done=each.record.labels_used)
            for purpose, each in self.estimations().items()
            if each.tasks
        ]

    def work(self) -> list[Work]:
        """Return all the work that is due. Estimates wait until the graph's own gates have decided."""
        if self.changes:
            return [work] if (work := change_work(self.changes)) else []
        if not (gate_work := self.gate_work()):
            return self.estimate_work()
        return [gate_work] if gate_work.purpose == "release" else [*self.round_work(), *self.estimate_work()]

    def check_table(self, deleted: list[Triple]) -> pa.Table:
        """Return what a check records: the gates' samples, the estimate's, and the deleted triples in the frame."""
        work = self.gate_work()
        handed = set(work.for_sheet()) if work and work.purpose == "release" else set()

        def rows(name: str, order: list[Triple], used: int) -> pa.Table:
            return as_table(
                order,
                gate=texts([name] * len(order)),
                label=self._labels(order),
                used=np.arange(len(order)) < used,
                handed=pa.array([triple in handed for triple in order], pa.bool_()),
            )

        tables = [
            rows(frame.name, frame.order[: len(decision.labels)], decision.used)
            for frame, decision in zip(self.frames, self.decisions(), strict=True)
        ]
        if estimation := self.estimations().get("estimate"):
            tables.append(rows(ESTIMATE, list(estimation.labels), 0 if estimation.tasks else len(estimation.labels)))
        return pa.concat_tables([*tables, rows(DEPARTED, deleted, 0)])

    def _latest_states(self, before_pass: bool = False) -> list[RoundState]:
        """Return the latest round of each queue. Rounds wait until the graph has passed."""
        if not before_pass and (self.changes or self.verdict(self.decisions()) != "pass"):
            return []
        return [own[-1].state(latest=True) for own in self.rounds_of.values() if own]

    def _labels(self, triples: list[Triple]) -> Labels:
        return coded_labels(self.oracle, triples, self.remembered)


def change_work(changes: ChangeSamples) -> Work | None:
    """Return the work for the slices of a change, while they are undecided."""
    if changes.verdict() != "needs_labels":
        return None
    needed, spare, done = changes.tasks()
    return Work("changes", needed, spare, done=done)


def _labelled(decision: Decision, order: list[Triple]) -> list[Triple]:
    """Return the triples before a gate's horizon that have a label."""
    return [order[i] for i in np.flatnonzero(decision.labels[: decision.horizon] != UNLABELLED)]


def _gaps(decisions: list[Decision], orders: list[list[Triple]]) -> tuple[list[Triple], list[Triple]]:
    """Return the undecided gates' unlabelled triples: those before their horizons, and those after."""
    before, after = [], []
    for decision, order in zip(decisions, orders, strict=True):
        if decision.verdict == "needs_labels":
            gaps = np.flatnonzero(decision.labels == UNLABELLED).tolist()
            before.append([order[gap] for gap in gaps if gap < decision.horizon])
            after.append([order[gap] for gap in gaps if gap >= decision.horizon])
    needed = _in_turns(before)
    return list(needed), [triple for triple in _in_turns(after) if triple not in needed]


def _in_turns(queues: list[list[Triple]]) -> dict[Triple, None]:
    """Return the distinct triples of several queues, which take turns."""
    return dict.fromkeys(triple for turn in zip_longest(*queues) for triple in turn if triple)
