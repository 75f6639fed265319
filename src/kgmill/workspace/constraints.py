"""Accepting and dismissing constraints. The decisions are lines of `params.yaml`, whose other text stays as it is."""

import shutil
from pathlib import Path
from typing import Literal

from filelock import FileLock

from kgmill.errors import KgmillError, did_you_mean
from kgmill.graph.tables import read_table
from kgmill.io.files import replacing
from kgmill.io.yaml_lists import with_item, without_items
from kgmill.logic.constraints.results import SHAPE
from kgmill.logic.constraints.settings import Constraint, ConstraintSettings
from kgmill.tasks import paths
from kgmill.tasks.stage import load, params_text

Decision = Literal["accepted", "dismissed"]
SECTION = ConstraintSettings.section


def decisions(root: Path) -> dict[str, Decision]:
    """Return the constraints that `params.yaml` declares or dismisses, by id."""
    settings = load(ConstraintSettings, root)
    standing: dict[str, Decision] = {constraint.id: "accepted" for constraint in settings.declared}
    return standing | dict.fromkeys(settings.dismissed, "dismissed")


def decide(root: Path, constraint: str, decision: Decision | None) -> str:
    """Accept or dismiss a constraint, or with None take the decision back. Return what the constraint demands.

    The next run follows the decision.
    """
    (root / paths.STATE).mkdir(exist_ok=True)
    with FileLock(root / paths.STATE / "params.lock"):
        settings, standing = load(ConstraintSettings, root), decisions(root)
        is_listed = (root / paths.CONSTRAINTS).exists()
        rows = {row["constraint"]: row for row in read_table(root / paths.CONSTRAINTS).to_pylist()} if is_listed else {}
        if constraint not in rows and constraint not in standing:
            hint = did_you_mean(constraint, [*rows, *standing]) or " `kgmill constraints` lists them."
            raise KgmillError(f"There is no constraint {constraint!r}.{hint}")
        row = rows.get(constraint, {"text": constraint})
        declared = [place for place, each in enumerate(settings.declared) if each.id == constraint]
        dismissed = [place for place, each in enumerate(settings.dismissed) if each == constraint]

        text = params_text(root)
        try:
            if decision != "dismissed":
                text = without_items(text, SECTION, "dismissed", dismissed)
            elif not dismissed:
                text = with_item(text, SECTION, "dismissed", constraint, row["text"])
            if decision is None and not dismissed:
                text = without_items(text, SECTION, "declared", declared)
            elif decision == "accepted" and not declared:
                text = with_item(text, SECTION, "declared", _definition(constraint, row), row["text"])
        except ValueError as error:
            raise KgmillError(f"{root / paths.PARAMS} was not changed: {error}") from None
        params = (root / paths.PARAMS).resolve()
        with replacing(params) as scratch:
            scratch.write_bytes(text.encode())
            shutil.copymode(params, scratch)
    return str(row["text"])


def _definition(constraint: str, row: dict[str, str]) -> object:
    """Return a listed constraint as `params.yaml` declares it."""
    if row.get("kind") == SHAPE:
        raise KgmillError(f"{constraint} comes from a SHACL shape. It blocks if its severity is sh:Violation.")
    if "definition" not in row:
        raise KgmillError(
            f"{constraint} was dismissed, so the last run did not keep it. Take that back with `kgmill constraints "
            f"undo {constraint}`, and run `kgmill run constraints` before you accept it."
        )
    return Constraint.model_validate_json(row["definition"]).model_dump(mode="json")
