"""Stored rounds whose opening names no bets. Each prefix of their ranking has a gate of its own."""

import numpy as np
import pyarrow as pa

from kgmill.audit.coding import coded_labels
from kgmill.audit.history.ledger import Event, Ledger, Opening, Progress
from kgmill.audit.history.rounds import Drawn, RoundState, Wanted, as_proposals
from kgmill.audit.outcome import Gate, Round
from kgmill.audit.sampling.ordering import as_table, as_triples, positions_in_order
from kgmill.audit.sampling.salt import derive
from kgmill.audit.settings import AuditSettings
from kgmill.audit.statistics.gate import UNLABELLED, Decision, GateRule, Labels, attempt_risk
from kgmill.audit.statistics.prefixes import Ranks, certified, certify, most_errors, prefix_samples
from kgmill.io.sql import Connection
from kgmill.labels.oracles import Oracle
from kgmill.labels.store import Triple

PREFIXES_AHEAD = 5
"""A sheet also holds the likely tasks of this many further prefixes, which saves trips."""
FEWEST_LABELS = 40
"""About what a prefix with no error needs."""


class GatedRound:
    """A ranking as it was when its round opened, with the sample of each of its prefixes."""

    def __init__(
        self, db: Connection, ledger: Ledger, event: Event[Opening], salt: str, settings: AuditSettings, oracle: Oracle
    ) -> None:
        self._event = event
        self._oracle = oracle
        self._budget = settings.round_budget
        self._rule = GateRule(settings.threshold, attempt_risk(settings.risk, event.body.attempt), settings.max_labels)
        self._ranking = as_proposals(event.table())
        self._prefixes: list[tuple[int, Ranks, list[Triple]]] = [
            (size, ranks, as_triples(self._ranking.take(ranks)))
            for size, ranks in prefix_samples(hash_order(db, self._ranking, salt, event.body.number), self._rule.cap)
        ]
        oracle.look_up([triple for _, _, sample in self._prefixes for triple in sample])
        self._progress = Progress(round=event.body.number, labeller=oracle.name)
        self._settled: dict[Triple, int] = {}
        for table in (each.table() for each in ledger.of(Progress) if each.body == self._progress):
            self._settled |= zip(as_triples(table), table["label"].to_pylist(), strict=True)

    def state(self, latest: bool) -> RoundState:
        """Gate the prefixes on the labels so far. Only the latest round can ask for more."""
        decisions = self._decisions()
        is_open = latest and decisions[-1].verdict == "needs_labels"
        number, length = self._event.body.number, certified(decisions)
        gates = [Gate.of(each, f"round {number}, top {each.size}", self._event.digest) for each in decisions]
        drawn = [
            Drawn(gate.name, sample[: decision.used], decision.consumed.tolist())
            for gate, decision, (_, _, sample) in zip(gates, decisions, self._prefixes, strict=False)
        ]
        used = {triple for each in drawn for triple in each.triples}
        record = Round(
            number=number,
            state="open" if is_open else "closed",
            candidates=len(self._ranking),
            certified=length,
            labels_used=len(used),
            labels_wanted=gates[-1].labels_wanted if is_open else 0,
            gates=gates,
        )
        is_certified = np.arange(len(self._ranking)) < length
        wanted = self._wanted(decisions, used) if is_open else Wanted()
        return RoundState(record, self._ranking, is_certified, most_errors(length, self._rule.threshold), drawn, wanted)

    def settle(self, ledger: Ledger) -> None:
        """Freeze the labels that decided a prefix, so that rejecting one addition later withdraws only that one."""
        decided: dict[Triple, int] = {}
        for decision, (_, _, sample) in zip(self._decisions(), self._prefixes, strict=False):
            if decision.verdict != "needs_labels":
                decided |= zip(sample, decision.consumed.tolist(), strict=False)
        if fresh := {triple: label for triple, label in decided.items() if triple not in self._settled}:
            ledger.note(self._progress, as_table(fresh, label=pa.array(fresh.values(), pa.int8())))
            self._settled |= fresh

    def _decisions(self) -> list[Decision]:
        labelled = ((size, ranks, self._labels(sample)) for size, ranks, sample in self._prefixes)
        return certify(labelled, self._rule, self._budget)

    def _wanted(self, decisions: list[Decision], used: set[Triple]) -> Wanted:
        """Return the gaps in the undecided prefix's sample, and at the start of the next few prefixes' samples."""
        last, (_, _, sample) = decisions[-1], self._prefixes[len(decisions) - 1]
        gaps = np.flatnonzero(last.labels == UNLABELLED).tolist()
        needed = [sample[gap] for gap in gaps if gap < last.horizon]
        spare = [sample[gap] for gap in gaps if gap >= last.horizon]
        ahead: dict[Triple, None] = {}
        for _, _, later in self._prefixes[len(decisions) :][:PREFIXES_AHEAD]:
            labels = self._labels(later[: max(FEWEST_LABELS, last.horizon)])
            ahead |= dict.fromkeys(later[gap] for gap in np.flatnonzero(labels == UNLABELLED))
        return Wanted(needed, spare, list(ahead), done=len(used.union(sample[: last.horizon]).difference(needed)))

    def _labels(self, sample: list[Triple]) -> Labels:
        current = coded_labels(self._oracle, sample).tolist()
        return np.array(list(map(self._settled.get, sample, current)), np.int8)


def hash_order(db: Connection, ranking: pa.Table, master_salt: str, number: int) -> Ranks:
    """Return the ranks of a round's candidates, in the order in which they are sampled."""
    return np.asarray(positions_in_order(db, ranking, derive(master_salt, "round", number)).to_numpy())
