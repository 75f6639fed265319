"""The repairs that people's verdicts ask for: a right value in the place of a wrong one, and two entities made one."""

from collections.abc import Collection

from kgmill.labels.store import SAME_AS, Triple, Votes, is_fact


def replacements(votes: Votes) -> dict[Triple, Triple]:
    """Return each triple that a right value makes, with the wrong triple that it replaces."""
    wrong = sorted({label.triple for label in votes.history if label.right_value and is_fact(label.triple)})
    return {
        (triple[0], triple[1], value): triple
        for triple in wrong
        if votes.answers.get(triple) == "wrong" and (value := votes.right_value(triple)) and value != triple[2]
    }


def judged_pairs(votes: Votes) -> dict[tuple[str, str], bool]:
    """Return whether each judged pair of entities is one thing. A "no" holds in whichever order it was given."""
    pairs = {
        (first, second): answer for (first, relation, second), answer in votes.answers.items() if relation == SAME_AS
    }
    return {
        pair: answer == "correct" and pairs.get((pair[1], pair[0])) != "wrong"
        for pair, answer in sorted(pairs.items())
        if answer != "unsure"
    }


def merges(votes: Votes, present: Collection[str]) -> dict[str, str]:
    """Return each confirmed duplicate among the `present` ids, with the present id that takes its place.

    The id that people named is kept, or else the first of the pair. Pairs that share an id make one group, but a
    pair is left out if it would join two entities that people have told apart.
    """
    pairs = judged_pairs(votes)
    apart = [pair for pair, is_same in pairs.items() if not is_same]
    group_of: dict[str, list[str]] = {}
    for first, second in (pair for pair, is_same in pairs.items() if is_same):
        kept, dropped = (second, first) if votes.right_value((first, SAME_AS, second)) == second else (first, second)
        joined = list(dict.fromkeys([*group_of.get(kept, [kept]), *group_of.get(dropped, [dropped])]))
        if not any(one in joined and other in joined for one, other in apart):
            group_of |= dict.fromkeys(joined, joined)
    kept_for = {
        entity: next(each for each in group if each in present)
        for entity, group in group_of.items()
        if entity in present
    }
    return {entity: kept for entity, kept in sorted(kept_for.items()) if entity != kept}
