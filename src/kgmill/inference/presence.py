"""The state names that say whether something is present, so that `yes` can stand for `present` or `true`."""

from collections.abc import Mapping, Sequence

from kgmill.inference.options import TIE_DECIMALS

PRESENT_WORDS = frozenset({"pos", "positive", "present", "true", "yes"})
ABSENT_WORDS = frozenset({"absent", "false", "neg", "negative", "no"})
UNREMARKABLE_WORDS = ABSENT_WORDS | {"0", "healthy", "none", "normal", "ok"}
"""Nobody asks for the chance of a state with one of these names, but for that of the others."""


def presence_states(states: Sequence[str]) -> tuple[int | None, int | None]:
    """Return the numbers of the states that mean present and absent. Either is None if the names do not say."""
    present = [number for number, state in enumerate(states) if state.casefold() in PRESENT_WORDS]
    absent = [number for number, state in enumerate(states) if state.casefold() in ABSENT_WORDS]
    # Of two states, such as `severe` and `absent`, one settles what the other means.
    if len(states) == 2:
        present, absent = present or [1 - number for number in absent], absent or [1 - number for number in present]
    return present[0] if len(present) == 1 else None, absent[0] if len(absent) == 1 else None


def present_state(states: Sequence[str]) -> int:
    """Return the number of the state that means present, or of the first state if the names do not say."""
    present, _ = presence_states(states)
    return 0 if present is None else present


def state_in_question(changes: Sequence[Mapping[str, float]]) -> str | None:
    """Return the state that one would ask about, given how some findings change a node's posterior.

    It is the state that means present. Failing that, it is the one that is moved most, leaving out those such as
    `absent` and `normal`: they move as far as all the others together, and the other way. A tie goes to the first.
    """
    if not changes:
        return None
    states = list(changes[0])
    present = [state for state in states if state.casefold() in PRESENT_WORDS]
    remarkable = [state for state in states if state.casefold() not in UNREMARKABLE_WORDS]

    def largest_move(state: str) -> float:
        return round(max(abs(change[state]) for change in changes), TIE_DECIMALS)

    return max(present or remarkable or states, key=largest_move)
