"""Numbers with their nouns."""

import re


def counted(count: int, noun: str) -> str:
    """Return a number with its noun, in the plural where need be. The noun's plural must be a regular one."""
    if count == 1:
        return f"1 {noun}"
    if re.search("[^aeiou]y$", noun):
        return f"{count:,} {noun[:-1]}ies"
    return f"{count:,} {noun}{'es' if noun.endswith(('ch', 's')) else 's'}"
