"""What an id's namespace, such as `ORPHA:` or `http://example.org/unit/`, says of an entity.

A namespace usually stands for one kind of thing or for one source, and sources differ in what they record.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgmill.fusion.member import Columns, Feature
from kgmill.fusion.views import RelationView
from kgmill.graph.adjacency import Ints, Mask, Pairs
from kgmill.graph.indexed import count_matrix

NAMESPACE_FEATURES = (
    Feature("start_namespace_lift", monotone=True),
    Feature("answer_namespace_lift", monotone=True),
    Feature("namespace_answer_lift", monotone=True),
)
"""How many times more often than by chance: the start's namespace has the relation; the answer's namespace answers it;
the start's namespace has this very answer."""


def namespaces_of(ids: pa.ChunkedArray) -> Ints:
    """Return a number for each id's namespace, which is all of it up to its last colon, slash or hash."""
    prefixes = pc.replace_substring_regex(ids.combine_chunks(), r"[^:/#]+$", "")
    numbers: Ints = prefixes.dictionary_encode().indices.to_numpy().astype(np.int64)
    return numbers


class NamespaceCounts:
    """How the ends of one directed relation's triples are spread over the namespaces."""

    def __init__(self, namespaces: Ints, view: RelationView) -> None:
        self._namespaces, self._counts, self._sizes = namespaces, view.counts, np.bincount(namespaces)
        self._holders = [
            np.bincount(namespaces[view.graph.starts[direction]], minlength=len(self._sizes))
            for direction in view.directions
        ]
        starts, answers = view.graph.answer_matrix(view.relation).nonzero()
        self._uses = count_matrix(namespaces[starts], answers, (len(self._sizes), len(namespaces))).tocsc()
        self._all_uses, self._n_triples = self._uses.sum(axis=1), max(1, len(starts))

    def lifts(self, pairs: Pairs, is_known: Mask) -> Columns:
        """Return the NAMESPACE_FEATURES of some pairs. One imagined case is added to each count and its expectation."""
        namespaces, lifts = self._namespaces, []
        for counts, holders, entities in zip(self._counts, self._holders, pairs, strict=True):
            own, is_alone = namespaces[entities], is_known & (counts[entities] == 1)
            expected = self._sizes[own] * (holders.sum() - is_alone) / len(namespaces)
            lifts.append((holders[own] - is_alone + 1) / (expected + 1))
        own = namespaces[pairs.starts]
        expected = (self._counts[1][pairs.answers] - is_known) * self._all_uses[own] / self._n_triples
        lifts.append((self._uses[own, pairs.answers] - is_known + 1) / (expected + 1))
        return {feature.name: lift for feature, lift in zip(NAMESPACE_FEATURES, lifts, strict=True)}
