"""The triples that would break a declared constraint, and so are neither implied nor proposed."""

from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from kgmill.graph.adjacency import Mask
from kgmill.graph.tables import TRIPLE, read_table
from kgmill.logic.constraints.settings import ConstraintSettings

ABOUT_CLASSES = frozenset({"domain", "range", "disjoint"})
"""The schema's other axioms are traits, which the reasoner checks against the triples that it was given."""


class Forbidden:
    """The constraints on classes that a graph folder's schema declares, and all those that the settings declare."""

    def __init__(self, graph: Path, settings: ConstraintSettings) -> None:
        self._graph, self._settings = graph, settings

    def contains(self, triples: pa.Table) -> Mask:
        """Return which triples would break a constraint, each if it alone were added."""
        if not len(triples) or self._constraints is None:
            return np.zeros(len(triples), np.bool_)
        from kgmill.logic.constraints.checking import would_breach

        triples = triples.select(TRIPLE)
        breaches = would_breach(self._graph, self._constraints, triples, self._settings).select(TRIPLE)
        numbered = triples.append_column("place", pa.array(np.arange(len(triples))))
        places = numbered.join(breaches, TRIPLE, join_type="left semi")["place"].to_numpy()
        return np.bincount(places, minlength=len(triples)) > 0

    @cached_property
    def _constraints(self) -> pa.Table | None:
        stated = {(constraint.kind, constraint.relation) for constraint in self._settings.declared}
        if not stated and ABOUT_CLASSES.isdisjoint(read_table(self._graph / "schema")["axiom"].to_pylist()):
            return None
        from kgmill.logic.constraints.checking import check_graph

        found = check_graph(self._graph, self._settings.model_copy(update={"learn": False}), {}).constraints
        is_wanted = [
            row["kind"] in ABOUT_CLASSES or (row["kind"], row["relation"]) in stated for row in found.to_pylist()
        ]
        return found.filter(pa.array(is_wanted, pa.bool_())) if any(is_wanted) else None


def without_stated_breaches(candidates: pa.Table, graph: Path, settings: ConstraintSettings) -> pa.Table:
    """Return the candidates that break no constraint of the settings.

    Discovery applies the schema alone, so that accepting a constraint does not repeat the search.
    """
    return candidates.filter(~Forbidden(graph, settings).contains(candidates)) if settings.declared else candidates
