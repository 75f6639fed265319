"""The order in which to review suspects, given the verdicts so far. A hit is a triple that is wrong."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.special import expit

from kgmill.completion.suspects.files import SCHEMA, SIGNAL
from kgmill.graph.tables import TRIPLE
from kgmill.labels.store import Answer, Triple
from kgmill.learning.campaigns import worth_exploring
from kgmill.learning.queue import PRIOR, Queue, log_odds
from kgmill.learning.regression import Floats, Ints, Posterior

Texts = NDArray[np.object_]

MOST_QUEUED = 500_000
"""Verdicts reorder so many of the most doubtful rows. Any others follow in their own order."""
BOLDNESS = 2.0
"""Every effect may be this many times as large as among candidates, since errors are rare and come in clusters."""
NEXT_REVIEWS = 20
"""The going rate is the mean chance of so many rows at the top."""
EXPLORING_BELOW = 0.2
"""Once the going rate is below this, every second row may explore."""
MOST_EXPLORING = 25
EXPLAINED = 1000
"""A row among the first so many that has no reason of its own is told why the verdicts put it there."""
KINDRED = {"relation and tail": (1, 2), "head": (0,), "relation": (1,)}
"""The parts that triples can share, from the most telling."""


class Review(NamedTuple):
    """A queue of suspects in the light of some verdicts."""

    order: Ints
    """The rows that have no verdict, in the order in which to review them."""
    chances: Floats
    """Each row's estimated chance of being wrong."""
    exploring: Ints
    """The rows that stand higher than their chances would put them, because they may uncover a campaign of errors."""


def suspect_queue(doubts: pa.Table, taught: Callable[[Queue], Queue] = lambda triples: triples) -> Queue:
    """Return the queue for the first rows of `read_doubts`. `taught` may give the triples another prior."""
    n_literals = pc.sum(doubts["literal"], min_count=0).as_py()
    doubts = doubts.slice(0, n_literals + MOST_QUEUED)
    table = doubts.select([*TRIPLE, *(name for name in doubts.column_names if name.startswith(SIGNAL))])
    table = table.append_column("conflict", pc.binary_join_element_wise(doubts["kind"], doubts["relation"], " "))
    table = table.append_column("same tail", doubts["tail"]).append_column("same pair", _shared_pairs(doubts))
    table = table.append_column(PRIOR, pa.array(log_odds(doubts["suspicion"].to_numpy())))
    parts = table.slice(0, n_literals), taught(Queue(table.slice(n_literals))).table
    return Queue(pa.concat_tables(parts, promote_options="default"))


def review_order(queue: Queue, answers: Mapping[Triple, Answer]) -> Review:
    """Learn from people's answers, and return the order in which to review the rest. It takes milliseconds."""
    design = queue.design
    known = sorted((queue.positions[triple], answer) for triple, answer in answers.items() if triple in queue.positions)
    judged = np.array([row for row, answer in known if answer != "unsure"], np.int64)
    wrong = np.array([answer == "wrong" for _, answer in known if answer != "unsure"], np.float64)
    seen = design.take(judged)
    bold = replace(seen, numbers=BOLDNESS * seen.numbers, spreads=BOLDNESS * seen.spreads)
    coefficients = BOLDNESS * Posterior.fit(bold, wrong, np.ones(len(wrong))).coefficients
    chances = expit(design.offset + design.times(coefficients))

    is_open = np.ones(len(queue), np.bool_)
    is_open[[row for row, _ in known]] = False
    order = np.argsort(-chances, kind="stable")
    order, exploring = order[is_open[order]], np.empty(0, np.int64)
    if len(judged) and len(order) and (going_rate := chances[order[:NEXT_REVIEWS]].mean()) < EXPLORING_BELOW:
        open_chances = np.where(is_open, chances, np.nan)
        exploring = worth_exploring(
            design.groups, open_chances, judged, wrong, expit(seen.offset), going_rate, MOST_EXPLORING
        )
        order = order[~np.isin(order, exploring)]
        order = np.insert(order, np.arange(1, len(exploring) + 1).clip(max=len(order)), exploring)
    return Review(order, chances, exploring)


def order_suspects(doubts: pa.Table, queue: Queue, answers: Mapping[Triple, Answer]) -> pa.Table:
    """Return the suspects: those judged wrong, then the open ones in the order of review, then the other judged ones.

    The queue's rows are the first rows of `doubts`.
    """
    review = review_order(queue, answers)
    chances = np.concatenate([review.chances, doubts["suspicion"].to_numpy()[len(queue) :]])
    verdicts = _verdicts(doubts, answers)
    is_wrong, is_correct, is_open = verdicts == "wrong", verdicts == "correct", ~verdicts.astype(np.bool_)
    chances[is_wrong], chances[is_correct] = 1, 0
    beyond = len(queue) + np.flatnonzero(is_open[len(queue) :])
    last = [np.flatnonzero(verdicts == "unsure"), np.flatnonzero(is_correct)]
    order = np.concatenate([np.flatnonzero(is_wrong), review.order, beyond, *last])

    table = doubts.select(SCHEMA.names).append_column("chance", pa.array(chances, pa.float32()))
    table = table.append_column("verdict", pa.array(verdicts, pa.string()))
    if answers:
        reasons = _with_lessons(doubts["reason"].to_numpy(), queue, review, answers)
        table = table.set_column(SCHEMA.get_field_index("reason"), "reason", pa.array(reasons, pa.string()))
    return table.take(order)


def _shared_pairs(doubts: pa.Table) -> pa.ChunkedArray:
    """Return a name for each row's two entities if another row joins them too. A wrong link spoils its mirror."""
    ends = doubts["head"], doubts["tail"]
    pairs = pc.binary_join_element_wise(pc.min_element_wise(*ends), pc.max_element_wise(*ends), " ")
    counts = pc.value_counts(pairs)
    shared = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
    return pc.if_else(pc.is_in(pairs, shared), pairs, None)


def _verdicts(doubts: pa.Table, answers: Mapping[Triple, Answer]) -> Texts:
    """Return each row's answer, or None."""
    verdicts = np.full(len(doubts), None, object)
    heads = pa.array({head for head, _, _ in answers}, pa.string())
    rows = np.flatnonzero(pc.is_in(doubts["head"], heads).to_numpy())
    triples = zip(*doubts.select(TRIPLE).take(rows).to_pydict().values(), strict=True)
    verdicts[rows] = [answers.get(triple) for triple in triples]
    return verdicts


def _with_lessons(reasons: Texts, queue: Queue, review: Review, answers: Mapping[Triple, Answer]) -> Texts:
    """Fill in a reason for the rows near the top that only the verdicts have put there."""
    counts = Counter(
        (name, *(triple[part] for part in parts), answer)
        for triple, answer in answers.items()
        if triple in queue.positions
        for name, parts in KINDRED.items()
    )
    exploring = set(review.exploring.tolist())
    for row in review.order[:EXPLAINED].tolist():
        for name, parts in KINDRED.items():
            key = (name, *(queue.triples[row][part] for part in parts))
            wrong, correct = counts[*key, "wrong"], counts[*key, "correct"]
            if not reasons[row] and wrong and wrong >= EXPLORING_BELOW * (wrong + correct):
                reasons[row] = f"Of the judged triples with the same {name}, {wrong} of {wrong + correct} were wrong"
        if not reasons[row] and row in exploring:
            reasons[row] = "Nothing speaks against it, but it stands for many triples that could be wrong together"
    return reasons
