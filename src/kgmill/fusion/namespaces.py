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


def namespace_lifts(namespaces: Ints, view: RelationView, pairs: Pairs, is_known: Mask) -> Columns:
    """Return the NAMESPACE_FEATURES of some pairs. One imagined case is added to each count and to its expectation."""
    sizes, lifts = np.bincount(namespaces), []
    for counts, entities in zip(view.counts, pairs, strict=True):
        holders, own = np.bincount(namespaces, counts > 0), namespaces[entities]
        is_alone = is_known & (counts[entities] == 1)
        lifts.append((holders[own] - is_alone + 1) / (sizes[own] * (holders.sum() - is_alone) / len(namespaces) + 1))
    starts, answers = view.graph.answer_matrix(view.relation).nonzero()
    uses = count_matrix(namespaces[starts], answers, (len(sizes), len(namespaces)))
    own = namespaces[pairs.starts]
    expected = (view.counts[1][pairs.answers] - is_known) * uses.sum(axis=1)[own] / max(1, len(starts))
    lifts.append((uses[own, pairs.answers] - is_known + 1) / (expected + 1))
    return {feature.name: lift for feature, lift in zip(NAMESPACE_FEATURES, lifts, strict=True)}
