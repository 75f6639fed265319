"""What is worth doing once a round has closed: opening another, or checking triples one by one."""

from dataclasses import dataclass, field

import pyarrow as pa

from kgmill.audit.history.outlooks import between_rounds
from kgmill.audit.history.rounds import RoundState
from kgmill.audit.opening import NextRound
from kgmill.audit.outcome import Outlook, RoundQueue
from kgmill.audit.paths import AuditPaths
from kgmill.audit.sampling.ordering import as_triples
from kgmill.audit.settings import AuditSettings
from kgmill.graph.tables import read_table
from kgmill.labels.oracles import Oracle


@dataclass
class Prospects:
    """Forecasts from today's queues. Each is made again only when a label has arrived."""

    paths: AuditPaths
    settings: AuditSettings
    oracle: Oracle
    _known: dict[RoundQueue, tuple[int, Outlook | None]] = field(default_factory=dict)

    def outlook(self, queue: RoundQueue, rounds: list[RoundState]) -> Outlook | None:
        """Return the outlook of a queue whose rounds are all closed, or None if it has nothing to offer."""
        labels = len(self.oracle.store.with_reviews.history)
        if queue not in self._known or self._known[queue][0] != labels:
            self._known[queue] = labels, self._forecast(queue, rounds)
        return self._known[queue][1]

    def _forecast(self, queue: RoundQueue, rounds: list[RoundState]) -> Outlook | None:
        if not (file := self.paths.queues().get(queue)):
            return None
        certified = {triple for state in rounds for triple in as_triples(state.proposals.filter(state.certified))}
        proposed = read_table(file)
        rest = proposed.filter(pa.array([triple not in certified for triple in as_triples(proposed)], pa.bool_()))
        upcoming = NextRound.after(queue, rounds, self.paths, self.settings, self.oracle, wrong=())
        outlook = between_rounds(queue, *upcoming.forecast(proposed, rest))
        return None if outlook and outlook.one_by_one and self.oracle.reference else outlook
