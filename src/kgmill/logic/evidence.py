"""How much evidence it takes to learn a trait. docs/logic.md gives the reasons."""

from math import sqrt

Z = 1.645
"""Bounds are one-sided, at 95% confidence."""
FEWEST_CASES = 15
"""Nothing is learnt to be rare from fewer cases."""
MOST_EXCEPTIONS = 0.02
"""A relation is one-valued, one-way or acyclic if at most this share of its cases say otherwise."""
MOST_SHORTCUTS = 0.15
"""The owner leaves shortcuts out if, with confidence, at most this share of the triples that could be one are."""
LEAST_MIRRORED = 0.6
"""A relation is learnt to be symmetric, or another's inverse, if with confidence this share has its mirror."""
LEAST_CONFIDENCE = 0.9
"""Any other rule is learnt if, with confidence, the graph stores this share of its conclusions."""
LEAST_HABIT = 0.25
"""The owner stores what a declared rule concludes if the graph has this share of it."""


def lower_bound(share: float, independent_cases: int) -> float:
    """Return the lower end of Wilson's (1927) score interval for a share."""
    if not independent_cases:
        return 0.0
    weight = Z**2 / independent_cases
    spread = sqrt(weight * share * (1 - share) + weight**2 / 4)
    return (share + weight / 2 - spread) / (1 + weight)


def is_rare(exceptions: int, cases: int) -> bool:
    """Return whether there are enough cases, and hardly any is an exception."""
    return cases >= FEWEST_CASES and exceptions <= MOST_EXCEPTIONS * cases


def is_left_out(shortcuts: int, cases: int) -> bool:
    """Return whether so few of the cases are shortcuts that the owner must be leaving them out."""
    return cases >= FEWEST_CASES and 1 - lower_bound(1 - shortcuts / cases, cases) <= MOST_SHORTCUTS


def least_mirrored(both_ways: int, pairs: int) -> float:
    """Return a lower bound on the share of a relation's triples that have their mirror.

    A pair's two triples are one observation, so the bound is found for the share of pairs that are stored both ways.
    """
    share = lower_bound(both_ways / pairs, pairs)
    return 2 * share / (1 + share)


def is_usually_mirrored(share: float, by_chance: float) -> bool:
    """Return whether enough triples have a mirror, of those that would not have one by chance.

    In a dense relation most triples have a mirror, though it is not symmetric (Garlaschelli and Loffredo 2004).
    """
    return share > by_chance and share - by_chance >= LEAST_MIRRORED * (1 - by_chance)


def is_confident(held: int, cases: int, independent_cases: int) -> bool:
    """Return whether a rule holds often enough. Cases that share an entity tend to agree, so fewer are independent."""
    return cases > 0 and lower_bound(held / cases, independent_cases) >= LEAST_CONFIDENCE


def is_habit(held: int, cases: int) -> bool:
    """Return whether the owner stores what a declared rule concludes."""
    return held > 0 and held >= LEAST_HABIT * cases
