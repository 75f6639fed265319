"""The traits of a relation, and the file that holds them."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pyarrow as pa

from kgmill.graph.tables import read_table

End = Literal["head", "tail"]
Kind = Literal["mirror", "inverse", "subproperty", "closure", "chain"]


class Step(NamedTuple):
    """A relation, followed from head to tail or, if `backwards`, from tail to head."""

    relation: str
    backwards: bool = False


@dataclass(frozen=True)
class Rule:
    """Where the steps of `path` lead from one entity to another, `relation` between the two adds nothing new."""

    relation: str
    path: tuple[Step, ...]
    stored: bool
    """The owner's habit. If true, a missing conclusion is an implied fact. If false, it is never proposed."""
    declared: bool
    """Whether the schema or the settings give the rule. Otherwise it was learnt."""
    held: int
    cases: int
    """The graph stores the conclusion in `held` of the `cases` that were counted."""

    @property
    def kind(self) -> Kind:
        """Return the usual name for a rule of this shape."""
        if len(self.path) == 2:
            return "closure" if set(self.path) == {Step(self.relation)} else "chain"
        if not self.path[0].backwards:
            return "subproperty"
        return "mirror" if self.path[0].relation == self.relation else "inverse"


@dataclass(frozen=True)
class Traits:
    """What holds for one relation. A trait that is false is not known to hold, and is not known to fail."""

    relation: str
    triples: int = 0
    symmetric: bool = False
    stores_mirror: bool = False
    """Whether the relation is symmetric, and the owner stores each pair in both directions."""
    one_way: bool = False
    """Whether a pair is stored in one direction only, because the relation is asymmetric or is stored once a pair."""
    inverse: tuple[str, ...] = ()
    subproperty_of: tuple[str, ...] = ()
    transitive: bool = False
    stores_closure: bool | None = None
    """True if the owner stores the shortcuts, false if the owner leaves them out, and null if there is no habit."""
    acyclic: bool = False
    broader_end: End | None = None
    """If the relation is a hierarchy, the end at which the parent stands."""
    one_tail: bool = False
    """Whether a head has at most one tail."""
    one_head: bool = False
    declared: tuple[str, ...] = ()
    """The names of the traits above that the schema or the settings give. The others were learnt."""
    overridden: tuple[str, ...] = ()
    """The names of the traits that the settings give, as true or as false."""
    rules: tuple[Rule, ...] = ()
    """The rules that conclude this relation."""


_text, _texts, _flag, _count = pa.string(), pa.list_(pa.string()), pa.bool_(), pa.int64()
_path = pa.list_(pa.struct({"relation": _text, "backwards": _flag}))
_rule = pa.struct({"kind": _text, "path": _path, "stored": _flag, "declared": _flag, "held": _count, "cases": _count})
SCHEMA = pa.schema(
    {
        "relation": _text,
        "triples": _count,
        **dict.fromkeys(("symmetric", "stores_mirror", "one_way"), _flag),
        **dict.fromkeys(("inverse", "subproperty_of"), _texts),
        **dict.fromkeys(("transitive", "stores_closure", "acyclic"), _flag),
        "broader_end": _text,
        **dict.fromkeys(("one_tail", "one_head"), _flag),
        **dict.fromkeys(("declared", "overridden"), _texts),
        "rules": pa.list_(_rule),
    }
)


def traits_table(traits: Iterable[Traits]) -> pa.Table:
    """Return the traits as a table, with one row for each relation."""
    rows = []
    for own in traits:
        rules = [asdict(rule) | {"kind": rule.kind} for rule in own.rules]
        rows.append(asdict(own) | {"rules": rules})
    return pa.Table.from_pylist(rows, SCHEMA)


def read_traits(path: Path) -> dict[str, Traits]:
    """Return the traits in a file that holds a `traits_table`, by relation id."""
    traits = {}
    for row in read_table(path).to_pylist():
        rules = []
        for rule in row["rules"]:
            steps = tuple(Step(**step) for step in rule["path"])
            rules.append(Rule(row["relation"], steps, rule["stored"], rule["declared"], rule["held"], rule["cases"]))
        fields: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in row.items()
        }
        fields["rules"] = tuple(rules)
        traits[row["relation"]] = Traits(**fields)
    return traits
