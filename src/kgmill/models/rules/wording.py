"""A path rule as text."""

from collections.abc import Sequence


def rule_text(head: int, body: Sequence[int], names: Sequence[str]) -> str:
    """Write a rule such as `uncle(X, Y) ← brother(X, A) ∧ father(A, Y)`, where r(X, Y) is the triple X, r, Y."""
    variables = ["X", *"ABCD"[: len(body) - 1], "Y"]
    atoms = []
    for relation, start, end in zip(body, variables, variables[1:], strict=False):
        first, second = (end, start) if relation >= len(names) else (start, end)
        atoms.append(f"{names[relation % len(names)]}({first}, {second})")
    return f"{names[head]}(X, Y) ← {' ∧ '.join(atoms)}"
