"""What the labels so far make of a round, whichever way it is certified."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import pyarrow as pa

from kgmill.audit.history.ledger import Ledger
from kgmill.audit.outcome import Outlook, Round, RoundQueue
from kgmill.audit.statistics.certificates import Mask
from kgmill.graph.tables import TRIPLE
from kgmill.labels.store import Triple

RANKING = pa.schema([*((name, pa.string()) for name in TRIPLE), ("score", pa.float64()), ("reason", pa.string())])
SUPPORT = pa.field("support", pa.list_(pa.struct([(name, pa.string()) for name in TRIPLE])))
PROPOSALS = RANKING.append(SUPPORT)
"""What a round keeps of each triple that it may release."""


class Drawn(NamedTuple):
    """The labels that one part of a round has used, in their order."""

    name: str
    triples: list[Triple]
    labels: list[int]


@dataclass(frozen=True)
class Wanted:
    """The unlabelled triples that an open round asks for, the most urgent first."""

    needed: list[Triple] = field(default_factory=list)
    spare: list[Triple] = field(default_factory=list)
    """Those that are likely to be needed next."""
    ahead: list[Triple] = field(default_factory=list)
    """Those that a sheet holds beyond its size, to save a trip."""
    done: int = 0


@dataclass(frozen=True)
class RoundState:
    """A round's record, its triples and its labels."""

    record: Round
    proposals: pa.Table
    certified: Mask
    """Which of the proposals may be released unless someone rejects them."""
    most_errors: int
    """The most errors that the certified proposals can hold, with those that were found."""
    drawn: list[Drawn]
    wanted: Wanted
    outlook: Outlook | None = None
    queue: RoundQueue = "candidates"

    @property
    def has_learnt(self) -> bool:
        """Return whether a lesson's labels are all in, so that the next lesson or the frozen ranking is due."""
        return self.record.teaching and self.record.state == "open" and not self.wanted.needed

    def consumed(self) -> dict[Triple, int]:
        """Return the labels that the round has used."""
        return {triple: label for each in self.drawn for triple, label in zip(each.triples, each.labels, strict=True)}


class StoredRound(Protocol):
    """A round in the ledger."""

    def state(self, latest: bool) -> RoundState:
        """Return what the labels so far make of the round. Only the latest of its kind can ask for more."""

    def settle(self, ledger: Ledger) -> None:
        """Keep the labels behind a certificate, so that rejecting one addition later withdraws only that one."""


def as_proposals(table: pa.Table) -> pa.Table:
    """Return a table's columns that a round keeps. One that it lacks is null."""
    columns = [table[each.name] if each.name in table.column_names else pa.nulls(len(table)) for each in PROPOSALS]
    return pa.table(columns, PROPOSALS.names).cast(PROPOSALS)


def next_attempt(states: list[RoundState]) -> int:
    """Return which attempt the round after these is.

    Opening round after round on the same triples must not be a way to try one's luck, so each round since the last
    that certified anything counts, unless it had nothing to test.
    """
    tested = [state.record for state in states if state.record.candidates and not state.record.teaching]
    return 1 + next((count for count, record in enumerate(reversed(tested)) if record.certified), len(tested))
