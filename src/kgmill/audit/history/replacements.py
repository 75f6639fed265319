"""Offering the right values that people gave as additions, so that releases hold them until the source does."""

import pyarrow as pa

from kgmill.audit.history.ledger import Ledger, Listing
from kgmill.audit.history.rounds import RANKING
from kgmill.audit.sampling.ordering import as_table, as_triples, texts
from kgmill.labels.oracles import Oracle


def note_replacements(ledger: Ledger, oracle: Oracle) -> None:
    """Keep each new replacement among the approved additions. It is released only while its label stands."""
    if not (replacements := oracle.replacements):
        return
    noted = {triple for event in ledger.listings("approved") for triple in as_triples(event.table())}
    if fresh := {triple: wrong for triple, wrong in replacements.items() if triple not in noted}:
        reasons = texts(f"It replaces {tail}, which was judged wrong." for _, _, tail in fresh.values())
        table = as_table(fresh, score=pa.nulls(len(fresh), pa.float64()), reason=reasons)
        ledger.note(Listing(kind="approved"), table.cast(RANKING))
