"""The candidates as a queue, and the table in which they are handed on, likeliest first."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kgmill.graph.tables import TRIPLE
from kgmill.labels.store import Answer, Triple
from kgmill.learning.opinions import REJECTED_BY_MODEL
from kgmill.learning.queue import PRIOR, Learnt, Queue, log_odds
from kgmill.learning.regression import Floats

FEATURE = "feature_"
"""Discovery's columns that start with this are for learning only."""
MUCH_DOUBTED = 0.1
"""A triple supports nothing from this suspicion up, which about one triple in a hundred reaches."""
SUPPORT_LOST = "support lost"
LOG_ODDS_OF_SUPPORT = 2.0
"""What a candidate's prior loses with its support."""
CHANCE_WITHOUT_SUPPORT = 0.5
"""No verdict on other candidates can make it likelier than this."""


def candidate_queue(found: pa.Table) -> Queue:
    """Return the queue of what discovery found. The score is the prior, and the members' scores are features."""
    table = found.select(TRIPLE).append_column(PRIOR, pa.array(log_odds(found["score"].to_numpy())))
    for name in found.column_names:
        if name.startswith("score_"):
            values = found[name].to_numpy().astype(np.float64)
            is_chance = not (values < 0).any() and not (values > 1).any()
            table = table.append_column(name, pa.array(log_odds(values) if is_chance else values, pa.float32()))
        elif name.startswith(FEATURE) and name != f"{FEATURE}relation":
            values = found[name].to_numpy()  # Counts have long tails, which this draws in.
            table = table.append_column(name, pa.array(np.arcsinh(values), pa.float32()))
    return Queue(table)


def unfit_to_support(
    doubts: pa.Table | None, answers: Mapping[Triple, Answer], least: float = MUCH_DOUBTED
) -> set[Triple]:
    """Return the triples that were judged wrong, and those with a high `suspicion` that nobody has called correct."""
    unfit = {triple for triple, answer in answers.items() if answer == "wrong"}
    if doubts is not None:
        doubted = Queue(doubts.filter(pc.field("suspicion") >= least)).triples
        unfit.update(triple for triple in doubted if answers.get(triple) != "correct")
    return unfit


def with_support_lost(queue: Queue, is_lost: NDArray[np.bool_]) -> Queue:
    """Return the queue with a lower prior for the rows whose support was rejected or is much doubted."""
    prior = queue.table[PRIOR].to_numpy()
    table = queue.with_prior(np.where(is_lost, np.minimum(prior - LOG_ODDS_OF_SUPPORT, 0), prior)).table
    return Queue(table.append_column(SUPPORT_LOST, pa.array(is_lost)))


def capped_chances(learnt: Learnt) -> Floats:
    """Return the candidates' chances, of which none is high that lost its support or that a model rejects."""
    chances, table = learnt.chances, learnt.queue.table
    for mark in {SUPPORT_LOST, REJECTED_BY_MODEL}.intersection(table.column_names):
        chances = np.where(table[mark].to_numpy(), chances.clip(0, CHANCE_WITHOUT_SUPPORT), chances)
    return chances


def hits(answers: Mapping[Triple, Answer]) -> dict[Triple, bool]:
    """Return whether each candidate is a hit. "Cannot tell" is not, as in the audit."""
    return {triple: answer == "correct" for triple, answer in answers.items()}


def ordered_candidates(found: pa.Table, queue: Queue, answers: Mapping[Triple, Answer]) -> pa.Table:
    """Return what discovery found with a `chance`, likeliest first, without what people rejected.

    `queue` has the same rows. A candidate that people approved has the chance 1.
    """
    learnt = queue.learn(hits(answers))
    chances, is_kept = capped_chances(learnt).copy(), np.ones(len(found), np.bool_)
    for row in learnt.judged:
        answer = answers[queue.triples[row]]
        is_kept[row] = answer != "wrong"
        chances[row] = 1 if answer == "correct" else chances[row]
    table = found.drop_columns([name for name in found.column_names if name.startswith(FEATURE)])
    table = table.append_column("chance", pa.array(chances, pa.float32()))
    order = np.argsort(-chances, kind="stable")
    return table.take(order[is_kept[order]])
