"""The statistics of the audit, as pure functions of arrays."""

from typing import Literal

Verdict = Literal["pass", "fail", "inconclusive", "needs_labels"]
WORST_FIRST: list[Verdict] = ["fail", "inconclusive", "needs_labels", "pass"]
