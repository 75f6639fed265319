"""What a release adds to the source's triples, and what it withholds.

Wrong triples are taken out only after their prefix has been tested with them in it. Taking them out can only raise
the accuracy of what is left, so it biases no certificate.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import pyarrow as pa

from kgmill.audit.history.ledger import Check, Ledger, Listing
from kgmill.audit.history.rounds import PROPOSALS, RANKING, RoundState, as_proposals
from kgmill.audit.outcome import DELETED_ERROR, REJECTED_PROPOSAL, SOURCE_ERROR, RoundQueue
from kgmill.audit.sampling.ordering import as_table, as_triples, texts
from kgmill.audit.sampling.relations import Relation, materialised, query
from kgmill.audit.statistics.certificates import Mask
from kgmill.audit.statistics.gate import WRONG
from kgmill.graph.tables import TRIPLE, read_table
from kgmill.io.sql import Connection, parquet, parquet_files
from kgmill.labels.oracles import Oracle
from kgmill.labels.store import Triple
from kgmill.logic.constraints.settings import ConstraintSettings
from kgmill.logic.forbidden import without_stated_breaches

APPROVED: dict[RoundQueue, Literal["approved", "implied"]] = {"candidates": "approved", "implied": "implied"}
"""The listing of each queue's triples that people approved outside any round."""


@dataclass(frozen=True)
class Curator:
    """Decides which triples are added and which are withheld, and keeps in the ledger what must outlive today."""

    db: Connection
    ledger: Ledger
    oracle: Oracle
    graph: Path
    """The graph folder."""

    def found_wrong(self, examined: Collection[Triple]) -> dict[Triple, str]:
        """Return every triple that was found wrong and is not now called correct, with who found it.

        A reference has an answer for any triple, so it has found only those that a gate or an estimate has used:
        `examined` today, and those that were wrong in an earlier check.
        """
        remembered = self._remembered_rejections()
        triples = {*self.oracle.people, *remembered}
        if self.oracle.reference:
            earlier = self._drawn.filter("used_as_wrong").to_arrow_table()
            triples |= {*examined, *as_triples(earlier)}
        ordered = sorted(triples)
        found: dict[Triple, str] = {}
        for triple, answer in zip(ordered, self.oracle.verdicts(ordered), strict=True):
            if answer == "wrong":
                found[triple] = "people" if triple in self.oracle.store.with_reviews.answers else self.oracle.kind
            elif answer != "correct" and triple in remembered:
                found[triple] = remembered[triple]
        return found

    def note_rejections(self, wrong: dict[Triple, str]) -> None:
        """Keep what a reference or a label file found wrong, since it may be dropped or may lose rows."""
        remembered = self._remembered_rejections()
        if fresh := {triple: who for triple, who in wrong.items() if who != "people" and triple not in remembered}:
            self.ledger.note(Listing(kind="rejected"), as_table(fresh, labelled_by=texts(fresh.values())))

    def note_approved(self, queue: RoundQueue, file: Path, states: list[RoundState]) -> None:
        """Keep a queue's triples that people approved outside any round, so that retraining does not withdraw them."""
        if not (approved := [triple for triple, answer in self.oracle.people.items() if answer == "correct"]):
            return
        fresh = query(
            self.db,
            """
            from candidates semi join approved using (head, relation, tail)
            anti join offered using (head, relation, tail) anti join once_in_source using (head, relation, tail)
            order by score desc, head, relation, tail
            """,
            candidates=as_proposals(read_table(file)).select(RANKING.names),
            approved=as_table(approved),
            offered=self._offered(states),
            once_in_source=self._once_in_source(),
        ).to_arrow_table()
        if len(fresh):
            self.ledger.note(Listing(kind=APPROVED[queue]), fresh.cast(RANKING))

    def note_adopted(self, states: list[RoundState], passed: bool) -> None:
        """Keep the source's triples that could be added if the source deleted them, so that they never are.

        Those are the proposals that the source has taken over, and the triples that were labelled outside any
        sample. A proposal is given up only to a graph that passed, since a bad import may yet be undone.
        """
        fresh = query(
            self.db,
            """
            with unsampled as (
                from labelled anti join offered using (head, relation, tail)
                anti join drawn using (head, relation, tail)
            ),
            addable as (from unsampled union select head, relation, tail from offered where $passed)
            from addable semi join source using (head, relation, tail) anti join adopted using (head, relation, tail)
            order by all
            """,
            {"passed": passed},
            labelled=as_table(self.oracle.people),
            offered=self._offered(states),
            drawn=self._drawn,
            source=self._table("triples"),
            adopted=self._adopted(),
        ).to_arrow_table()
        if len(fresh):
            self.ledger.note(Listing(kind="adopted"), fresh)

    def releasable(self, states: list[RoundState], wrong: Collection[Triple]) -> pa.Table:
        """Return the certified and the approved additions, best first.

        Left out are those that were found wrong, those that people could not judge, and those that a source has or
        had, or denies. An addition waits while the graph lacks one of its ids. Unless someone approved it, it also
        waits while a triple of its support counts as wrong and, if it is implied, while the source lacks one.
        """
        people = self.oracle.people
        return query(
            self.db,
            """
            with answered as (from offered left join answers using (head, relation, tail)),
            grounds as (select rank, implied, unnest(support, recursive := true) from offered where certified),
            unsupported as (
                select rank from grounds semi join wrong using (head, relation, tail)
                union all select rank from grounds anti join source using (head, relation, tail) where implied
            ),
            accepted as (
                -- A "yes" to a triple that was drawn from the source did not approve it as an addition.
                from answered anti join drawn using (head, relation, tail) where answer = 'correct'
                union all from answered anti join unsupported using (rank) where answer is null and certified
            )
            select head, relation, tail,
                case when implied then 'implied' when answer is null then 'predicted' else 'verified' end as origin,
                score, reason
            from accepted anti join wrong using (head, relation, tail) anti join denied using (head, relation, tail)
            anti join adopted using (head, relation, tail) anti join source using (head, relation, tail)
            where head in (select id from entities) and tail in (select id from entities)
                and relation in (select id from relations)
            qualify row_number() over (partition by head, relation, tail order by rank) = 1
            order by rank
            """,
            offered=self._offered(states),
            answers=as_table(people, answer=texts(people.values())),
            drawn=self._drawn,
            wrong=as_table(wrong),
            denied=read_table(self.graph / "denied", TRIPLE),
            adopted=self._adopted(),
            source=self._table("triples"),
            entities=self._table("entities"),
            relations=self._table("relations"),
        ).to_arrow_table()

    def within(self, constraints: ConstraintSettings, additions: pa.Table) -> pa.Table:
        """Return the additions that break no constraint of the settings. One that people approved is an exception."""
        kept = set(as_triples(without_stated_breaches(additions, self.graph, constraints)))
        kept.update(triple for triple, answer in self.oracle.people.items() if answer == "correct")
        return additions.filter(pa.array([triple in kept for triple in as_triples(additions)], pa.bool_()))

    def withheld(self, wrong: dict[Triple, str]) -> pa.Table:
        """Return the triples and the attributes' values that were found wrong, each with its kind and its labeller."""
        return query(
            self.db,
            f"""
            with stated as (
                select head, relation, tail from source union all select entity, attribute, value from attributes
            ),
            present as (select *, true as is_present from wrong semi join stated using (head, relation, tail)),
            past as (select *, true as was_present from wrong semi join once_in_source using (head, relation, tail))
            select head, relation, tail,
                case when is_present then '{SOURCE_ERROR}' when was_present then '{DELETED_ERROR}'
                    else '{REJECTED_PROPOSAL}' end as kind,
                wrong.labelled_by
            from wrong left join present using (head, relation, tail) left join past using (head, relation, tail)
            order by head, relation, tail
            """,
            wrong=as_table(wrong, labelled_by=texts(wrong.values())),
            source=self._table("triples"),
            attributes=self._table("attributes"),
            once_in_source=self._once_in_source(),
        ).to_arrow_table()

    def eligible(self, proposed: pa.Table, excluded: Collection[Triple]) -> pa.Table:
        """Return the rows that a new round may take: those not excluded or denied, that no source has had."""
        ranks = query(
            self.db,
            """
            select rank from proposed anti join excluded using (head, relation, tail)
            anti join source using (head, relation, tail) anti join once_in_source using (head, relation, tail)
            anti join denied using (head, relation, tail)
            order by rank
            """,
            proposed=proposed.select(TRIPLE).append_column("rank", pa.arange(0, len(proposed))),
            excluded=as_table(excluded),
            denied=read_table(self.graph / "denied", TRIPLE),
            source=self._table("triples"),
            once_in_source=self._once_in_source(),
        )
        return proposed.take(ranks.to_arrow_table()["rank"])

    def _table(self, name: str) -> Relation:
        return parquet(self.db, self.graph / name)

    @cached_property
    def _drawn(self) -> Relation:
        """Return every triple that a check has drawn from a source, and whether one counted it as wrong."""
        if not (checks := self.ledger.of(Check)):
            return self.db.from_arrow(as_table([], used_as_wrong=pa.array([], pa.bool_())))
        rows = parquet_files(self.db, [check.parquet for check in checks])
        columns = f"head, relation, tail, bool_or(used and label = {WRONG}) as used_as_wrong"
        return materialised(self.db, rows.aggregate(columns, "head, relation, tail"))

    def _adopted(self) -> Relation:
        tables = [event.table() for event in self.ledger.listings("adopted")]
        return self.db.from_arrow(pa.concat_tables([as_table([]), *tables]))

    def _once_in_source(self) -> Relation:
        """Return the triples that the ledger knows a source to have had."""
        return self._drawn.select("head, relation, tail").union(self._adopted())

    def _remembered_rejections(self) -> dict[Triple, str]:
        rejections: dict[Triple, str] = {}
        for table in (event.table() for event in self.ledger.listings("rejected")):
            rejections |= zip(as_triples(table), table["labelled_by"].to_pylist(), strict=True)
        return rejections

    def _offered(self, states: list[RoundState]) -> pa.Table:
        """Return the rounds' triples and then the approved ones, with `rank`, `certified` and `implied`."""
        parts: list[tuple[pa.Table, Mask | list[bool], RoundQueue]] = [(PROPOSALS.empty_table(), [], "candidates")]
        parts += [(state.proposals, state.certified, state.queue) for state in states if state.queue == "candidates"]
        parts += [(state.proposals, state.certified, state.queue) for state in states if state.queue == "implied"]
        for queue, kind in APPROVED.items():
            tables = [as_proposals(event.table()) for event in self.ledger.listings(kind)]
            parts += [(table, [False] * len(table), queue) for table in tables]
        offered = pa.concat_tables(
            table.append_column("certified", pa.array(certified, pa.bool_())).append_column(
                "implied", pa.repeat(queue == "implied", len(table))
            )
            for table, certified, queue in parts
        )
        return offered.append_column("rank", pa.arange(0, len(offered)))
