"""A result in a sentence, and the user's own Great Expectations checks on it."""

from collections.abc import Sequence

import pyarrow.compute as pc

from kgmill.errors import BlockedError
from kgmill.graph.checks import run_checks
from kgmill.graph.settings import Check
from kgmill.io.sql import database
from kgmill.logic.constraints.results import Checked
from kgmill.runtime.progress import warn


def summary(checked: Checked) -> str:
    """Return how many constraints and breaches there are, declared and learnt."""
    if not len(checked.constraints):
        return "No constraint is declared, and none was learnt."
    counts = []
    for word, condition in (("declared", pc.field("declared")), ("learnt", ~pc.field("declared"))):
        if constraints := len(checked.constraints.filter(condition)):
            breaches = len(checked.breaches.filter(condition))
            counts.append(f"{constraints:,} {word}, with {breaches:,} {'breach' if breaches == 1 else 'breaches'}")
    return f"Constraints: {'; '.join(counts)}. `kgmill constraints` lists them."


def require_own_checks(checked: Checked, checks: Sequence[Check]) -> None:
    """Raise if one of the user's checks on the tables `constraints` and `breaches` blocks. Warn of the others."""
    if not checks:
        return
    with database() as db:
        db.register("constraints", checked.constraints)
        db.register("breaches", checked.breaches)
        failed = [finding for finding in run_checks(db, checks) if not finding.passed]
    if errors := [str(finding) for finding in failed if finding.blocks]:
        raise BlockedError("\n  ".join(["the graph fails a check on its breaches:", *errors]))
    for finding in failed:
        warn(str(finding))
