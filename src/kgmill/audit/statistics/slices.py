"""The sequential test of a slice of changes. It tells a sound slice from a broken one in a handful of labels.

It is two of the gate's betting tests on the same labels. A pass is evidence against "at least half is wrong", and a
failure is evidence against "the accuracy is at least the threshold". Between the two, either verdict may come.
"""

from dataclasses import replace

import numpy as np

from kgmill.audit.statistics import Verdict
from kgmill.audit.statistics.gate import CORRECT, UNLABELLED, Decision, GateRule, Labels, run_gates

MOST_LABELS = 60
"""A slice that is still undecided after this many labels has too many errors to pass."""
BROKEN_ACCURACY = 0.5
BROKEN_SHARE_OF_THRESHOLD = 0.6
"""Under a low threshold, a broken slice is one whose accuracy is this share of the threshold."""
PASS_BET = 0.1
FAIL_BET = 5.0
"""Three wrong labels in a row fail a slice, at a threshold of 0.9."""
BLOCKING_RISK = 0.01
"""The most that the chance of a failure can be for a source whose changes are as accurate as the threshold."""
UNLIMITED = 10**12
"""A failure is a finding about the source, which could make more changes. One error among ten is then no proof."""


def decide_slice(labels: Labels, size: int, threshold: float, risk: float) -> Decision:
    """Test a slice of `size` changes on its labels in their order, up to the first gap."""
    labels = labels[:MOST_LABELS]
    # The tests never look ahead, so hoping for the best in the gaps changes nothing before the first one.
    hoped = np.isin(labels, (CORRECT, UNLABELLED))[None]
    rule = GateRule(threshold, risk, MOST_LABELS, (PASS_BET,), (FAIL_BET,))
    broken = min(BROKEN_ACCURACY, round(BROKEN_SHARE_OF_THRESHOLD * threshold, 6))
    against_broken = run_gates(hoped, size, replace(rule, threshold=broken))
    against_sound = run_gates(hoped, UNLIMITED, replace(rule, risk=BLOCKING_RISK))

    used = int(against_broken.used[0])
    verdict: Verdict = "pass" if against_broken.passed[0] else "fail" if against_broken.failed[0] else "inconclusive"
    if against_sound.failed[0] and against_sound.used[0] <= used:
        verdict, used = "fail", int(against_sound.used[0])
    horizon = used
    if (gaps := np.flatnonzero(labels[:horizon] == UNLABELLED)).size:
        verdict, used = "needs_labels", int(gaps[0])
    for_pass, for_fail = against_broken.pass_e_values[0, :used], against_sound.fail_e_values[0, :used]
    return Decision(verdict, rule, size, labels, used, horizon, for_pass, for_fail)
