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


def remarkable_states(states: Sequence[str]) -> list[str]:
    """Return the state that means present, or else all but those such as `absent` and `normal`."""
    present = [state for state in states if state.casefold() in PRESENT_WORDS]
    return present or [state for state in states if state.casefold() not in UNREMARKABLE_WORDS] or list(states)


def state_in_question(changes: Sequence[Mapping[str, float]]) -> str | None:
    """Return the remarkable state that some findings move most, given how each changes a node's posterior.

    Of all the states, `absent` would win: it moves as far as the others together. A tie goes to the first.
    """

    def largest_move(state: str) -> float:
        return round(max(abs(change[state]) for change in changes), TIE_DECIMALS)

    return max(remarkable_states(list(changes[0])), key=largest_move) if changes else None
