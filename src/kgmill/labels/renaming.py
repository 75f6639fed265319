"""Carrying labels over to triples whose ids kgmill now spells differently. The first labels stay as they are."""

from collections.abc import Collection
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from kgmill.graph.tables import RENAMED, read_table
from kgmill.labels.store import LabelStore, Triple, current_labels
from kgmill.runtime.progress import say


def renamed_triples(triples: Collection[Triple], graph: Path) -> dict[Triple, Triple]:
    """Return today's spelling of each of these triples that has an id which the graph has renamed."""
    ids = pa.array({part for triple in triples for part in triple}, pa.string())
    table = read_table(graph / RENAMED)
    pairs = table.filter(pc.is_in(table["old"], ids)).to_pylist()
    new = {pair["old"]: pair["new"] for pair in pairs}
    turned = {pair["old"] for pair in pairs if pair["turned"]}

    def as_spelt_today(triple: Triple) -> Triple:
        head, relation, tail = (new.get(part, part) for part in triple)
        return (tail, relation, head) if triple[1] in turned else (head, relation, tail)

    return {before: after for before in triples if (after := as_spelt_today(before)) != before}


def carry_labels_over(store: LabelStore, graph: Path) -> None:
    """Store a copy of each person's answer about a renamed triple, unless they have answered it since."""
    labels = store.with_reviews
    carried_to = {label.former: label.triple for label in labels.history if label.former}
    copies = []
    for before, after in renamed_triples(labels.by_triple, graph).items():
        # A blank node's old id may mean another node once the file is written again, so its first target is kept.
        if carried_to.get(before, after) != after:
            continue
        standing = current_labels(labels.by_triple[before])
        answered_at = {label.person: label.moment for label in labels.by_triple.get(after, ())}
        for person, latest in {label.person: label for label in labels.by_triple[before]}.items():
            label = standing.get(person, latest)
            if latest.moment > answered_at.get(person, -1) and (label.answer or person in answered_at):
                copies.append(label.model_copy(update={"triple": after, "former": before, "seconds": None}))
    if copies:
        store.add(sorted(copies, key=lambda copy: copy.moment))
        say(f"Labels on triples whose ids are now spelt differently were carried over ({len(copies):,} in all).")
