"""What named models think of a queue's rows: which they reject, and the columns that show it."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgmill.graph.tables import TRIPLE
from kgmill.labels.store import Triple
from kgmill.learning.queue import Queue
from kgmill.learning.weak import with_model_verdicts

Opinions = Mapping[str, Mapping[Triple, float]]
"""For each model's name, the chance of being true that it gives each triple that it has judged."""

UNDECIDED = 0.5
REJECTED_BY_MODEL = "rejected by a model"
"""The column of a queue of candidates that marks those that any model holds likelier false than true."""


def candidates_with_opinions(queue: Queue, opinions: Opinions) -> Queue:
    """Return the queue of candidates reordered by the models, with those that a model rejects marked."""
    queue = with_model_verdicts(queue, opinions)
    rejected = {triple for own in opinions.values() for triple, chance in own.items() if chance < UNDECIDED}
    if not rejected:
        return queue
    marks = pa.array([triple in rejected for triple in queue.triples], pa.bool_())
    return Queue(queue.table.append_column(REJECTED_BY_MODEL, marks))


def suspects_with_opinions(queue: Queue, opinions: Opinions) -> Queue:
    """Return the queue of suspects reordered by the models. Here a hit is a triple that is false."""
    doubts = {model: {triple: 1 - chance for triple, chance in own.items()} for model, own in opinions.items()}
    return with_model_verdicts(queue, doubts)


def with_opinion_columns(table: pa.Table, opinions: Opinions) -> pa.Table:
    """Return a table of triples with `model`, `model_verdict` and `model_chance`, if any model has judged anything.

    Where several models have judged a row, these show the one that believes it least.
    """
    by_triple: defaultdict[Triple, list[tuple[float, str]]] = defaultdict(list)
    for model, own in opinions.items():
        for triple, chance in own.items():
            by_triple[triple].append((chance, model))
    if not by_triple:
        return table
    heads = pa.array({head for head, _, _ in by_triple}, pa.string())
    rows = np.flatnonzero(pc.is_in(table["head"], heads).to_numpy())
    places, judged = np.full(len(table), -1), list[tuple[float, str]]()
    for row, triple in zip(rows, Queue(table.select(TRIPLE).take(rows)).triples, strict=True):
        if triple in by_triple:
            places[row] = len(judged)
            judged.append(min(by_triple[triple]))
    columns = {
        "model": pa.array([model for _, model in judged], pa.string()),
        "model_verdict": pa.array([_verdict(chance) for chance, _ in judged], pa.string()),
        "model_chance": pa.array([chance for chance, _ in judged], pa.float32()),
    }
    for name, values in columns.items():
        table = table.append_column(name, values.take(pa.array(places, mask=places < 0)))
    return table


def _verdict(chance: float) -> str:
    return "wrong" if chance < UNDECIDED else "correct" if chance > UNDECIDED else "unsure"
