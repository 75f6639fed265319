"""What two descriptions say about their being of one thing."""

import math
from bisect import bisect
from collections import Counter
from collections.abc import Sequence
from enum import IntEnum

from kgmill.completion.duplicates.names import Lexicon, Words

SHORT = 15
"""A description of up to so many words is written to tell namesakes apart, so any difference in it counts.

In one of up to twice as many, different numbers count so."""
COSINES = (0.12, 0.25)
"""From these cosines of their weighted words, two longer descriptions are related, and alike."""


class Outcome(IntEnum):
    """How two descriptions compare."""

    BOTH_MISSING = 0
    ONE_MISSING = 1
    SAME_AND_COMMON = 2
    SAME_AND_SHORT = 3
    SAME_AND_LONG = 4
    ONE_SAYS_MORE = 5
    CONFLICTING = 6
    LONG_AND_DIFFERENT = 7
    LONG_AND_RELATED = 8
    LONG_AND_ALIKE = 9


WEIGHTS = (0.0, 0.0, 1.0, 2.5, 5.0, 0.0, -4.0, -2.0, 1.0, 3.0)
"""The general weight of each outcome, in log-odds. Different things share a description such as "village in Peru"."""
PHRASES = {
    **dict.fromkeys(
        (Outcome.SAME_AND_COMMON, Outcome.SAME_AND_SHORT, Outcome.SAME_AND_LONG), "they have the same description"
    ),
    Outcome.LONG_AND_ALIKE: "their descriptions are alike",
}


class Descriptions:
    """Each entity's description as words."""

    def __init__(self, texts: Sequence[Words], lexicon: Lexicon) -> None:
        self._texts, self._lexicon = texts, lexicon
        self._counts = Counter(texts)

    def compare(self, a: int, b: int) -> Outcome:
        """Compare the descriptions of the entities at two positions."""
        first, second = self._texts[a], self._texts[b]
        if not first or not second:
            return Outcome.ONE_MISSING if first or second else Outcome.BOTH_MISSING
        is_long = max(len(first), len(second)) > SHORT
        if first == second:
            is_common = self._counts[first] > len((a, b))
            return (
                Outcome.SAME_AND_COMMON if is_common else Outcome.SAME_AND_LONG if is_long else Outcome.SAME_AND_SHORT
            )
        own, other = set(first), set(second)
        if (
            any(map(str.isdecimal, own - other))
            and any(map(str.isdecimal, other - own))
            and max(len(own), len(other)) <= 2 * SHORT
        ):
            return Outcome.CONFLICTING
        if is_long:
            cosine = self._square(own & other) / (math.sqrt(self._square(own) * self._square(other)) or 1)
            return Outcome(Outcome.LONG_AND_DIFFERENT + bisect(COSINES, cosine))
        return Outcome.ONE_SAYS_MORE if own <= other or other <= own else Outcome.CONFLICTING

    def _square(self, words: set[str]) -> float:
        return math.fsum(self._lexicon.information([word]) ** 2 for word in words)
