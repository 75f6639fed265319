"""The order of review, by simulation on queues whose errors are known."""

import numpy as np
import pyarrow as pa
import pytest

from kgmill.learning import suspects
from kgmill.learning.queue import Queue
from kgmill.learning.suspects import review_order

ROWS = 5000


def world(seed):
    """One tail of one small relation is mostly wrong, and its triples look the least doubtful of all."""
    rng = np.random.default_rng(seed)
    relations = rng.choice(5, ROWS, p=[0.6, 0.2, 0.1, 0.07, 0.03])
    tails = np.where((relations == 4) & (rng.random(ROWS) < 0.7), 0, rng.integers(1, 300, ROWS))
    wrong = rng.random(ROWS) < np.where(tails == 0, 0.8, 0.01)
    columns = {"head": np.arange(ROWS), "relation": relations, "tail": tails}
    table = {name: values.astype(str) for name, values in columns.items()}
    return Queue(pa.table(table | {"prior": np.where(tails == 0, -7, rng.normal(-4.5, 1, ROWS))})), wrong


def errors_found(queue, wrong, reviews=120):
    answers = {}
    while len(answers) < reviews:
        for row in review_order(queue, answers).order[:10]:
            answers[queue.triples[row]] = "wrong" if wrong[row] else "correct"
    return list(answers.values()).count("wrong")


@pytest.mark.parametrize("seed", range(3))
def test_exploring_finds_a_campaign_that_the_likeliest_errors_never_reach(seed, monkeypatch):
    assert errors_found(*world(seed)) >= 40
    monkeypatch.setattr(suspects, "MOST_EXPLORING", 0)
    assert errors_found(*world(seed)) <= 10


def test_nothing_is_explored_without_verdicts_or_while_the_top_yields_errors():
    queue, _ = world(0)
    prior = queue.table["prior"].to_numpy()
    assert review_order(queue, {}).order.tolist() == np.argsort(-prior, kind="stable").tolist()
    assert not len(review_order(queue.with_prior(prior + 4), {queue.triples[0]: "wrong"}).exploring)


@pytest.mark.parametrize("judged", [1, 50, ROWS - 2, ROWS])
def test_the_order_holds_each_open_row_once(judged):
    queue, _ = world(0)
    answers = {triple: "unsure" if row % 3 == 1 else "correct" for row, triple in enumerate(queue.triples[:judged])}
    assert sorted(review_order(queue, answers).order.tolist()) == list(range(judged, ROWS))
