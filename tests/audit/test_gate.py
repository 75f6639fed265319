"""The gate against a label-by-label transcription in exact arithmetic, and by counting and simulation."""

from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kgmill.audit.outcome import Gate
from kgmill.audit.settings import Costs
from kgmill.audit.simulation.runs import simulate_gate, synthetic
from kgmill.audit.statistics.gate import UNLABELLED, GateRule, attempt_risk, decide, run_gates
from kgmill.audit.statistics.prefixes import certified, certify, most_errors, prefix_samples

RULE = GateRule(0.9, 0.05, 500)


def by_hand(labels, size, threshold, risk):
    allowed = (1 - Fraction(str(threshold))) * size
    bets = [Fraction(k) for k in ("0.6", "0.4", "0.1", "1.5", "2", "4")]
    stakes, errors = [Fraction(1)] * 6, 0
    for seen, correct in enumerate(labels, 1):
        theta = (allowed - errors) / (size - seen + 1)
        errors += not correct
        if errors >= allowed:
            return "fail", seen
        if seen - errors > size - allowed:
            return "pass", seen
        for i, bet in enumerate(bets):
            k = min(bet, (1 + theta) / (2 * theta)) if i >= 3 else bet
            stakes[i] *= (1 - k * theta) / (1 - theta) if correct else k
        for verdict, side in (("pass", stakes[:3]), ("fail", stakes[3:])):
            if sum(side) / 3 >= 1 / risk:
                return verdict, seen
    return "inconclusive", len(labels)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 90), st.sampled_from([0, 3, 10**6]), st.sampled_from([0.3, 0.7, 0.9]))
def test_it_matches_the_transcription(seed, length, unseen, threshold):
    rng = np.random.default_rng(seed)
    labels = (rng.random(length) < threshold + rng.uniform(-0.2, 0.2)).astype(np.int8)
    decision = decide(labels, length + unseen, GateRule(threshold, 0.05, 500))
    assert (decision.verdict, decision.used) == by_hand(labels, length + unseen, threshold, 0.05)
    assert unseen or decision.verdict != "inconclusive"


@pytest.mark.parametrize(("label", "verdict", "used"), [(1, "pass", 40), (0, "fail", 3)])
def test_the_clearest_cases(label, verdict, used):
    decision = decide(np.full(500, label, np.int8), 1_000_000, RULE)
    assert (decision.verdict, decision.used) == (verdict, used)


def test_it_stops_at_the_first_gap():
    labels = np.ones(500, np.int8)
    labels[[7, 300]] = UNLABELLED
    gate = Gate.of(decide(labels, 10_000, RULE), "base", "")
    assert (gate.verdict, gate.labels_used, gate.labels_wanted) == ("needs_labels", 7, 1)


def test_over_every_order_of_a_frame_at_the_threshold_few_pass():
    places = np.array(list(combinations(range(40), 4)))
    correct = np.ones((len(places), 40), bool)
    np.put_along_axis(correct, places, False, axis=1)
    assert 0.01 < run_gates(correct, 40, RULE).passed.mean() <= 0.05


def test_false_passes_in_40_000_audits_at_the_threshold():
    rng = np.random.default_rng(0)
    runs = simulate_gate(synthetic(np.ones(100_000, int), 0.9, 0, rng), RULE, Costs(), 40_000, rng)
    assert 0.035 < runs.passed.mean() <= 0.05


def test_a_round_seldom_certifies_a_ranking_that_is_at_the_threshold_throughout():
    rng, truth = np.random.default_rng(0), (np.arange(2000) % 10 > 0).astype(np.int8)

    def one_round():
        samples = prefix_samples(rng.permutation(2000), 500)
        return certified(certify(((size, ranks, truth[ranks]) for size, ranks in samples), RULE, 600))

    assert np.mean([one_round() > 0 for _ in range(2000)]) <= 0.05


def test_the_bound_on_additions_holds_once_the_errors_found_are_removed():
    rng, truth = np.random.default_rng(0), (np.arange(300) % 10 > 0).astype(np.int8)

    def bound_is_broken():
        samples = list(prefix_samples(rng.permutation(300), 500))
        decisions = certify(((size, ranks, truth[ranks]) for size, ranks in samples), RULE, 600)
        size = certified(decisions)
        used = {rank for each, (_, ranks) in zip(decisions, samples, strict=False) for rank in ranks[: each.used]}
        removed = sum(rank < size and not truth[rank] for rank in used)
        return (truth[:size] == 0).sum() - removed > max(most_errors(size, 0.9) - removed, 0)

    assert 0 < np.mean([bound_is_broken() for _ in range(1000)]) <= 0.05


def test_ten_attempts_with_independent_samples_stay_within_the_total_risk():
    rng, passed = np.random.default_rng(0), np.zeros(2000, bool)
    for attempt in range(1, 11):
        rule = GateRule(0.9, attempt_risk(0.05, attempt), 300)
        passed |= run_gates(rng.random((2000, 300)) < 0.9, 10**6, rule).passed
    assert 0.03 < passed.mean() <= 1.65 * 0.05
