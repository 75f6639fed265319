"""The two tables that a check gives: the constraints, and their breaches."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pyarrow as pa
from pydantic import ValidationError

from kgmill.errors import KgmillError
from kgmill.graph.tables import TRIPLE, read_table
from kgmill.io.files import write_parquet
from kgmill.logic.constraints.settings import Constraint

SHAPE = "shape"
"""The kind of the constraints that come from SHACL. They have no `definition`."""

_text, _flag = pa.string(), pa.bool_()
_triple = dict.fromkeys(TRIPLE, _text)
_constraint = {"constraint": _text, "kind": _text, "declared": _flag, "strength": pa.float64()}
CONSTRAINTS = pa.schema(
    {**_constraint, "relation": _text, "cases": pa.int64(), "breaches": pa.int64(), "text": _text, "definition": _text}
)
BREACHES = pa.schema(
    {
        **_triple,
        "literal": _flag,
        **_constraint,
        "reason": _text,
        "support": pa.list_(pa.struct(_triple)),
        "expected": _text,
    }
)
BREACH_KEY = ["constraint", *TRIPLE]
"""The columns that identify a breach."""


@dataclass(frozen=True)
class Checked:
    """A graph's constraints and their breaches, with the declared first and then the strongest."""

    constraints: pa.Table
    breaches: pa.Table

    @classmethod
    def read(cls, constraints: Path, breaches: Path) -> Self:
        """Return the result that is stored in these two files."""
        return cls(read_table(constraints), read_table(breaches))

    def write(self, constraints: Path, breaches: Path) -> None:
        """Store the result in these two files."""
        write_parquet(constraints, self.constraints)
        write_parquet(breaches, self.breaches)

    def joined(self, other: "Checked") -> "Checked":
        """Return both results as one."""
        order = [("declared", "descending"), ("strength", "descending"), ("constraint", "ascending")]
        return Checked(
            pa.concat_tables([self.constraints, other.constraints]).sort_by(order),
            pa.concat_tables([self.breaches, other.breaches]).sort_by(order),
        )


@dataclass(frozen=True)
class Listed:
    """A constraint with its standing."""

    id: str
    constraint: Constraint
    declared: bool
    strength: float | None = None
    """The share of its cases in which it holds, if that is already known."""


def listed_in(constraints: pa.Table) -> list[Listed]:
    """Return the constraints of a stored table, apart from SHACL's."""
    try:
        return [
            Listed(
                row["constraint"], Constraint.model_validate_json(row["definition"]), row["declared"], row["strength"]
            )
            for row in constraints.to_pylist()
            if row["kind"] != SHAPE
        ]
    except (ValidationError, KeyError):
        raise KgmillError("The table of constraints is damaged. `kgmill run constraints` writes it again.") from None
