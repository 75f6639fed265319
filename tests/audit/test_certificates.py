"""The test that certifies a frozen ranking, by seeded simulation against the known truth."""

import math

import numpy as np
import pytest

from kgmill.audit.statistics import Step
from kgmill.audit.statistics.certificates import RoundRule, Sample
from kgmill.audit.statistics.steps import BETS, Planner

RULE = RoundRule(0.9, 0.05, BETS["candidates"])


def run_round(is_true, chances, groups, rng, budget=300):
    """Return the sample and the rows that it releases."""
    sample = Sample(rng.exponential(size=len(is_true)), groups, RULE)
    Planner(sample, chances).run(lambda rows: is_true[rows].astype(np.int8), budget)
    released = sample.frame(sample.certificate and sample.certificate.step)
    released[sample.errors] = False
    return sample, released


def test_a_frame_with_no_error_passes_when_the_formula_says():
    clocks = np.arange(1, 2001) / 2000
    sample = Sample(clocks, np.zeros(2000, np.int64), RoundRule(0.9, 0.05, (0.5,)))
    sample.take(Step(2000, (), 2000), lambda rows: np.ones(len(rows), np.int8), lambda frame: True)
    assert len(sample.rows) == math.ceil(math.log(20) / (0.5 * 200) * 2000)
    assert sample.certificate.most_errors == 199


def test_whoever_picks_the_frames_a_false_pass_is_rarer_than_the_risk():
    """Every prefix is just below the threshold. The sampler hops between them, and stays on one after good luck."""
    rng, false_passes, runs = np.random.default_rng(0), 0, 600
    is_true = np.arange(9000) % 9 != 0
    for _ in range(runs):
        sample = Sample(rng.exponential(size=9000), np.zeros(9000, np.int64), RULE)
        prefix = 3000
        while len(sample.rows) < 200 and not sample.certificate:
            sample.take(Step(prefix, (), 40), lambda rows: is_true[rows].astype(np.int8), lambda frame: True)
            prefix = prefix if sum(sample.labels[-40:]) > 36 else int(rng.choice([2700, 3600, 9000]))
        released = sample.frame(sample.certificate and sample.certificate.step)
        released[sample.errors] = False
        false_passes += released.any() and is_true[released].mean() <= 0.9
    assert 0 < false_passes <= 0.05 * runs


@pytest.mark.slow
def test_rounds_on_relations_of_unequal_precision_keep_the_threshold_though_the_chances_are_too_high():
    rng, below, certified, runs = np.random.default_rng(1), 0, 0, 400
    for _ in range(runs):
        groups = rng.integers(0, 8, 3000)
        is_true = rng.random(3000) > rng.uniform(0.01, 0.2, 8)[groups]
        _, released = run_round(is_true, np.full(3000, 0.97), groups, rng, budget=200)
        certified += released.any()
        below += released.any() and is_true[released].mean() <= 0.9
    assert certified > 0.1 * runs
    assert below <= 0.05 * runs


def test_a_round_finds_a_long_prefix_within_its_budget():
    rng, chances = np.random.default_rng(2), 1 - np.geomspace(0.005, 0.25, 3300)
    sizes = []
    for _ in range(20):
        sample, released = run_round(rng.random(3300) < chances, chances, np.zeros(3300, np.int64), rng)
        assert len(sample.rows) <= 300
        sizes.append(released.sum())
    assert np.mean(sizes) > 2200


def test_a_relation_that_the_sample_shows_to_be_bad_is_left_out():
    rng, groups = np.random.default_rng(3), (np.arange(4000) % 12 == 0).astype(np.int64)
    kept = [run_round(groups == 0, np.full(4000, 0.96), groups, rng)[1] for _ in range(20)]
    assert np.mean([released[groups == 1].any() for released in kept]) <= 0.2
    assert np.mean([released[groups == 0].mean() for released in kept]) > 0.9
