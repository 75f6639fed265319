"""From the right value that someone typed to the id, or the literal, that a label stores."""

from functools import cached_property
from pathlib import Path

import pyarrow as pa

from kgmill.errors import KgmillError
from kgmill.graph.lookup import EntityLookup
from kgmill.graph.tables import read_table
from kgmill.labels.store import SAME_AS, Triple

NAMES_STAY = "No release changes a name, so a right one has to go into the source."


class RightValues:
    """Looks up typed right values in a graph folder, which is read only if there is one to look up."""

    def __init__(self, graph: Path) -> None:
        self._graph = graph

    def resolve(self, triple: Triple, text: str) -> str:
        """Return the id of the entity that the text names, or for an attribute the text itself.

        A text that names no entity is returned as it is, since the graph may yet gain that id. One that is ambiguous
        raises an error.
        """
        head, relation, tail = triple
        if relation != SAME_AS and relation not in self._relations:
            return text
        ids = [self._entities["id"][position].as_py() for position in self._lookup.matches(text)]
        if relation == SAME_AS:
            if len(ids := [each for each in ids if each in (head, tail)]) != 1:
                raise KgmillError(f"the entity to keep must be given as {head} or {tail}, and not as {text!r}.")
        elif len(ids) > 1:
            raise KgmillError(self._lookup.problem(text))
        return str(ids[0]) if ids else text

    def unknown(self, triple: Triple, text: str) -> str | None:
        """Return what to tell the user, if the text should name an entity and the graph has none of that name."""
        is_unknown = triple[1] in self._relations and not self._lookup.matches(text)
        return self._lookup.problem(text) if is_unknown else None

    @cached_property
    def _relations(self) -> set[str]:
        return set(read_table(self._graph / "relations", ["id"])["id"].to_pylist())

    @cached_property
    def _entities(self) -> pa.Table:
        return read_table(self._graph / "entities", ["id", "label", "description", "aliases"])

    @cached_property
    def _lookup(self) -> EntityLookup:
        return EntityLookup(self._entities, "entity")
