"""The start of a round of candidates: batches of labels that teach the order, and certify nothing."""

import numpy as np
import pyarrow as pa

from kgmill.audit.coding import coded_labels
from kgmill.audit.history.ledger import Event, Ledger, Lesson
from kgmill.audit.history.outlooks import while_teaching
from kgmill.audit.history.rounds import Drawn, RoundState, Wanted, as_proposals
from kgmill.audit.outcome import Round
from kgmill.audit.sampling.ordering import as_triples
from kgmill.audit.statistics.gate import CORRECT, UNLABELLED
from kgmill.labels.oracles import Oracle


class TeachingRound:
    """The lessons of one round, oldest first."""

    def __init__(self, events: list[Event[Lesson]], oracle: Oracle) -> None:
        self._lesson, self._oracle = events[-1].body, oracle
        tables = [as_proposals(event.table()) for event in events]
        self._latest = as_triples(tables[-1])
        # A lesson's further rows only fill a sheet. Those that people answer count like any other label of theirs.
        self._table = pa.concat_tables(table[: event.body.batch] for table, event in zip(tables, events, strict=True))
        self._asked = as_triples(self._table)
        self._offered = list(dict.fromkeys(triple for table in tables for triple in as_triples(table)))
        oracle.look_up(self._asked)

    def state(self, latest: bool) -> RoundState:
        """Return the lessons' labels. What they found correct may be released, whoever labelled it."""
        lesson, people = self._lesson, self._oracle.people
        labels = coded_labels(self._oracle, self._asked)
        answered = {t: label for t, label in zip(self._asked, labels.tolist(), strict=True) if label != UNLABELLED}
        taught = {*answered, *(triple for triple in self._offered if triple in people)}
        needed, spare = (
            [triple for triple in triples if triple not in taught] if latest else []
            for triples in (self._latest[: lesson.batch], self._latest[lesson.batch :])
        )
        record = Round(
            number=lesson.round,
            state="open" if latest else "closed",
            candidates=lesson.candidates,
            certified=0,
            labels_used=len(taught),
            labels_wanted=len(needed),
            gates=[],
            teaching=True,
            taught=len(taught),
        )
        return RoundState(
            record,
            proposals=self._table,
            certified=np.asarray(labels == CORRECT),
            most_errors=0,
            drawn=[Drawn(f"round {lesson.round}, teaching", list(answered), list(answered.values()))],
            wanted=Wanted(needed, spare, done=len(taught)),
            outlook=while_teaching(lesson, len(taught)) if latest else None,
        )

    def settle(self, ledger: Ledger) -> None:
        """Do nothing, since no certificate rests on a lesson."""
