"""Ordering a queue from labels, models' verdicts and a source's edits."""

import numpy as np
import pyarrow as pa
import pytest
from scipy.optimize import minimize
from scipy.special import expit

from kgmill.audit.sampling.ordering import as_table, as_triples
from kgmill.errors import KgmillError
from kgmill.graph.support import resting_on
from kgmill.io.files import write_json, write_parquet
from kgmill.learning import candidates
from kgmill.learning.edits import learn_from_edits
from kgmill.learning.queue import Queue
from kgmill.learning.weak import with_model_verdicts

SIZE = 3000


def world(seed=0):
    """A queue whose truth depends on its prior, its relation and a feature, and that truth."""
    rng = np.random.default_rng(seed)
    relations, (prior, signal, noise) = rng.integers(0, 10, SIZE), rng.normal(size=(3, SIZE))
    is_hit = rng.random(SIZE) < expit(0.5 * prior + signal + np.linspace(-2, 2, 10)[relations])
    triples = [(f"h{row}", f"r{relation}", f"t{row % 97}") for row, relation in enumerate(relations)]
    return Queue(as_table(triples, prior=prior, signal=signal, noise=noise)), is_hit


def precision(queue, is_hit, verdicts=None):
    return is_hit[queue.learn(verdicts or {}).order[:500]].mean()


def verdicts_on(queue, is_hit, rows):
    return {queue.triples[row]: bool(is_hit[row]) for row in rows}


def test_the_fit_is_the_one_that_a_general_optimiser_finds():
    queue, is_hit = world()
    queue = Queue(queue.table[:40])
    learnt, design = queue.learn(verdicts_on(queue, is_hit, range(40))), queue.design
    inputs = np.zeros((40, design.n_codes))
    inputs[np.arange(40)[:, None], design.groups] = design.spreads
    inputs = np.hstack([design.numbers, inputs])

    def loss(weights):
        logits = design.offset + inputs @ weights
        return np.logaddexp(0, np.where(is_hit[:40], -logits, logits)).sum() + weights @ weights / 2

    best = minimize(loss, np.zeros(inputs.shape[1])).x
    assert learnt.posterior.logits(design) == pytest.approx(design.offset + inputs @ best, abs=0.03)
    curvature = np.eye(len(best)) + inputs.T * learnt.posterior.precisions @ inputs
    assert learnt.posterior.covariance(design) == pytest.approx(inputs @ np.linalg.solve(curvature, inputs.T), abs=1e-3)


def test_without_verdicts_the_order_is_the_priors_and_with_them_the_chances_come_true():
    queue, is_hit = world()
    assert queue.learn({}).order.tolist() == np.argsort(-queue.table["prior"].to_numpy()).tolist()
    learnt = queue.learn(verdicts_on(queue, is_hit, range(300)) | {("not", "a", "row"): True})
    assert precision(queue, is_hit) + 0.2 < is_hit[learnt.order[:500]].mean()
    for rows in np.array_split(learnt.order, 4):
        assert learnt.chances[rows].mean() == pytest.approx(is_hit[rows].mean(), abs=0.1)


def test_the_most_telling_rows_cover_what_is_unknown():
    queue, is_hit = world()
    known = [row for row, triple in enumerate(queue.triples) if triple[1] < "r7"][:300]
    learnt = queue.learn(verdicts_on(queue, is_hit, known))
    chosen = learnt.most_telling(6, learnt.order)
    assert len(set(chosen)) == 6
    assert {queue.triples[row][1] for row in chosen} == {"r7", "r8", "r9"}


def test_a_models_verdicts_order_the_queue_and_labels_overrule_a_bad_model():
    queue, is_hit = world()
    good, bad = (with_model_verdicts(queue, {"m": verdicts_on(queue, said, range(SIZE))}) for said in (is_hit, ~is_hit))
    assert precision(good, is_hit) > 0.95 and precision(bad, is_hit) < 0.1
    assert precision(bad, is_hit, verdicts_on(queue, is_hit, range(100))) > precision(queue, is_hit)


class TestEdits:
    @pytest.fixture(autouse=True)
    def remember_a_first_run(self, tmp_path):
        self.folder, self.source = tmp_path / "memory", tmp_path / "triples.parquet"
        self.queue, self.is_hit = world()
        # The source adds a few of the true rows, wherever they stand in the queue.
        self.added = [self.queue.triples[row] for row in np.flatnonzero(self.is_hit)[::8]]
        assert self.run(self.queue, []) is self.queue

    def run(self, queue, added, **options):
        write_parquet(self.source, as_table([("a", "b", "c"), *added]))
        return learn_from_edits(queue, self.folder, self.source, "added", **options)

    def files(self):
        return {file.name: file.stat().st_size for file in self.folder.iterdir()}

    def test_they_teach_by_the_features_from_before_and_go_on_teaching(self):
        later, is_hit = world(seed=1)
        later = Queue(later.table.set_column(0, "head", pa.array([f"other{row}" for row in range(SIZE)])))
        for _ in range(2):
            reordered = self.run(later, self.added)
            assert precision(reordered, is_hit) > precision(later, is_hit) + 0.15
        assert sorted(reordered.table["prior"].to_pylist()) == sorted(later.table["prior"].to_pylist())
        assert len(self.files()) == 4
        assert self.run(later, []) is later  # The source has taken its edits back.

    def test_a_run_with_few_edits_or_none_writes_nothing(self):
        before = self.files()
        assert self.run(self.queue, self.added[:5]) is not self.queue
        self.run(self.queue, self.added, record=False)
        assert self.files() == before

    def test_what_a_source_takes_over_from_a_release_never_counts(self):
        rest = Queue(self.queue.table.filter([triple not in self.added for triple in self.queue.triples]))
        assert self.run(rest, self.added[:5], ignored=set(self.added)) is rest
        assert self.run(rest, self.added[:5]) is rest

    def test_a_record_from_a_later_version_is_refused_by_name(self):
        write_json(record := next(self.folder.glob("*.json")), {"format": 99})
        with pytest.raises(KgmillError, match=record.name):
            self.run(self.queue, [])


def test_a_candidate_loses_support_that_was_rejected_or_is_much_doubted():
    grounds = [("a", "r", name) for name in ("rejected", "doubted", "cleared", "sound")]
    support = [as_table([each]).to_pylist() for each in grounds] + [None]
    found = as_table([(f"h{row}", "r", "t") for row in range(5)], score=[0.99, 0.98, 0.9, 0.89, 0.88], support=support)
    answers = {grounds[0]: "wrong", grounds[2]: "correct"}
    unfit = candidates.unfit_to_support(as_table(grounds, suspicion=[0.01, 0.9, 0.9, 0.01]), answers)
    queue = candidates.with_support_lost(candidates.candidate_queue(found), resting_on(found, unfit))
    ordered = candidates.ordered_candidates(found, queue, answers)
    assert [head for head, _, _ in as_triples(ordered)] == ["h2", "h3", "h4", "h0", "h1"]
    assert max(ordered["chance"].to_pylist()[3:]) <= 0.5
