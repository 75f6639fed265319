"""The sequential test of "accuracy ≤ threshold": the betting test of risk-limiting election audits.

Each label multiplies a test martingale by a factor whose mean is 1 when the graph is exactly at the threshold. The
mean of several such martingales is an e-value. At or below the threshold it is a non-negative supermartingale, so
by Ville's inequality it reaches 1 / risk with probability at most `risk`, however often anyone looks.
"""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from kgmill.audit.statistics import Verdict
from kgmill.audit.statistics.intervals import Floats

PASS_BETS = (0.6, 0.4, 0.1)
FAIL_BETS = (1.5, 2.0, 4.0)
"""What a wrong triple multiplies each martingale by. A bet k suits a graph with k times the allowed error rate."""
EXPECTED_SHARE_OF_ERRORS = 1 / 3
"""Before any label, a forecast expects this share of the errors that the threshold allows."""
PRIOR_LABELS = 20
"""In a forecast, the expected error rate weighs as much as this many labels."""

Labels = NDArray[np.int8]
"""One of the codes below for each triple, in the order of the sample."""
WRONG, CORRECT, UNSURE, UNLABELLED = 0, 1, 2, -1


@dataclass(frozen=True)
class GateRule:
    """What a gate tests, at what risk of a false pass, and with how many labels at most."""

    threshold: float
    risk: float
    cap: int
    pass_bets: tuple[float, ...] = PASS_BETS
    fail_bets: tuple[float, ...] = FAIL_BETS


@dataclass(frozen=True)
class Decisions:
    """The results of many runs of a gate. Shapes: (runs,), and (runs, labels) for the e-values."""

    passed: NDArray[np.bool_]
    failed: NDArray[np.bool_]
    used: NDArray[np.int64]
    pass_e_values: Floats
    fail_e_values: Floats
    """The e-values mean nothing past `used`."""


def errors_at_threshold(size: int, threshold: float) -> Fraction:
    """Return, exactly, how many of `size` triples are wrong when their accuracy equals the threshold."""
    return (1 - Fraction(str(threshold))) * size


def attempt_risk(risk: float, attempt: int) -> float:
    """Return the risk that an attempt may take. Over any number of attempts these add up to under 1.65 × `risk`."""
    return risk / attempt**2


def run_gates(correct: NDArray[np.bool_], size: int, rule: GateRule) -> Decisions:
    """Test each row of `correct`, a sample without replacement from a frame of `size` triples."""
    correct = correct[:, : rule.cap]
    runs, length = correct.shape
    allowed = errors_at_threshold(size, rule.threshold)
    seen = np.arange(1, length + 1)
    errors = np.cumsum(~correct, axis=1)
    surely_bad = errors >= math.ceil(allowed)
    surely_good = seen - errors > math.floor(size - allowed)
    # The error rate that the unlabelled triples would have at the threshold, before each label.
    theta = (float(allowed) - errors + ~correct) / (size - seen + 1)

    def martingale(bet: float | Floats) -> Floats:
        factors = np.where(correct, (1 - bet * theta) / (1 - theta), bet)
        # Counting comes first: where it decides, the martingale stands still.
        return np.cumprod(np.where(surely_bad | surely_good, 1.0, factors), axis=1, dtype=np.float64)

    with np.errstate(all="ignore"):
        # With a bet no larger than this, a correct triple at most halves the martingale.
        largest_bet = (1 + theta) / (2 * theta)
        pass_e_values = np.mean([martingale(bet) for bet in rule.pass_bets], axis=0)
        fail_e_values = np.mean([martingale(np.minimum(bet, largest_bet)) for bet in rule.fail_bets], axis=0)
    passes = ~surely_bad & (surely_good | (pass_e_values >= 1 / rule.risk))
    fails = ~passes & (surely_bad | (fail_e_values >= 1 / rule.risk))

    # A last column stands for "undecided", so that every row has a first decision.
    passes, fails = (np.pad(side, ((0, 0), (0, 1))) for side in (passes, fails))
    decided = passes | fails
    decided[:, -1] = True
    first = decided.argmax(axis=1)
    rows = np.arange(runs)
    used = np.minimum(first + 1, length)
    return Decisions(passes[rows, first], fails[rows, first], used, pass_e_values, fail_e_values)


@dataclass(frozen=True)
class Decision:
    """The result of one gate on the labels so far."""

    verdict: Verdict
    rule: GateRule
    size: int
    """The size of the frame."""
    labels: Labels
    used: int
    horizon: int
    """How far into the sample the gate is expected to go."""
    pass_e_values: Floats
    fail_e_values: Floats
    """One for each label used."""

    @property
    def consumed(self) -> Labels:
        """Return the labels that the gate has used."""
        return self.labels[: self.used]


def decide(labels: Labels, size: int, rule: GateRule) -> Decision:
    """Run a gate on labels in their order, up to the first gap. `labels` reaches as far as the gate may go."""
    labels = labels[: rule.cap]
    # The test never looks ahead, so guesses in the gaps change nothing before the first one.
    guessed = with_guesses(labels, (1 - rule.threshold) * EXPECTED_SHARE_OF_ERRORS)
    run = run_gates(guessed[None], size, rule)
    used = horizon = int(run.used[0])
    verdict: Verdict = "pass" if run.passed[0] else "fail" if run.failed[0] else "inconclusive"
    if (gaps := np.flatnonzero(labels[:horizon] == UNLABELLED)).size:
        verdict, used = "needs_labels", int(gaps[0])
    return Decision(
        verdict, rule, size, labels, used, horizon, run.pass_e_values[0, :used], run.fail_e_values[0, :used]
    )


def with_guesses(labels: Labels, prior_error_rate: float) -> NDArray[np.bool_]:
    """Return whether each triple is correct, with errors spread evenly over the gaps at the rate seen so far.

    The guesses serve only to forecast how many labels are needed.
    """
    correct, gaps = labels == CORRECT, labels == UNLABELLED
    if gaps.any():
        errors = (~correct & ~gaps).sum()
        rate = (errors + PRIOR_LABELS * prior_error_rate) / ((~gaps).sum() + PRIOR_LABELS)
        errors_so_far = np.floor(0.5 + rate * np.arange(gaps.sum() + 1))
        correct[gaps] = np.diff(errors_so_far) == 0
    return np.asarray(correct)
