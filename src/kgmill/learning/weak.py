"""Verdicts that are plentiful but not people's: the source's own edits, and language models' answers.

They change a queue's `prior`, once, in a stage. People's labels then correct it, and decide how far to trust them.
"""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kgmill.labels.store import Triple
from kgmill.learning.queue import Queue
from kgmill.learning.regression import Floats, Posterior

MODEL_WEIGHT = 0.25
"""A model's verdict teaches as much about other rows as this share of a person's."""
MODEL_LOG_ODDS = 1.5
"""Until labels say otherwise, the models' verdict on a row moves its log-odds by this much."""


def with_edits(queue: Queue, past: pa.Table, edited: NDArray[np.bool_], weights: Floats | None = None) -> Queue:
    """Return the queue reordered by what the source did to the rows of earlier queues.

    `past` has those rows as they were before the edit, and `edited` says which the source has since made hits. The
    others are weak evidence, since a source makes few of the edits that it should. So the edits decide only the
    order, and the priors keep their values. `weights` undoes any sampling of the past rows.
    """
    if not edited.any() or edited.all() or not len(queue):
        return queue
    shared = [field.name for field in queue.table.schema if field.name in past.column_names]
    now = queue.table.select(shared)
    both = Queue(pa.concat_tables([past.select(shared).cast(now.schema), now])).design
    before, after = both.take(np.arange(len(past))), both.take(np.arange(len(past), len(past) + len(now)))
    posterior = Posterior.fit(before, edited.astype(np.float64), np.ones(len(past)) if weights is None else weights)
    merit, prior = posterior.logits(after), np.empty(len(queue))
    prior[np.argsort(-merit, kind="stable")] = np.sort(after.offset)[::-1]
    return _with_prior(queue, prior, "prior before edits", after.offset)


def with_model_verdicts(queue: Queue, verdicts: Mapping[str, Mapping[Triple, float]]) -> Queue:
    """Return the queue reordered by each named model's verdicts, each of which is the chance of a hit."""
    votes = {
        name: np.array([2 * own[triple] - 1 if triple in own else 0 for triple in queue.triples], np.float64)
        for name, own in sorted(verdicts.items())
    }
    if not (votes := {name: own for name, own in votes.items() if own.any()}):
        return queue
    voters = np.count_nonzero(list(votes.values()), axis=0)
    mean_vote, rows = sum(votes.values()) / np.maximum(voters, 1), np.flatnonzero(voters)
    posterior = Posterior.fit(queue.design.take(rows), (mean_vote[rows] + 1) / 2, np.full(len(rows), MODEL_WEIGHT))
    prior = posterior.logits(queue.design) + MODEL_LOG_ODDS * mean_vote
    table = _with_prior(queue, prior, "prior before models", queue.design.offset).table
    for name, own in votes.items():
        table = table.append_column(f"verdict of {name}", pa.array(own, pa.float32()))
    return Queue(table)


def _with_prior(queue: Queue, prior: Floats, name: str, former: Floats) -> Queue:
    """Return the queue with a new prior. The former one becomes a feature, so that labels can bring it back."""
    return Queue(queue.with_prior(prior).table.append_column(name, pa.array(former, pa.float32())))
