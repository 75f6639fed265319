"""Mining rules with a constant, such as `born in Lyon => citizen of France`.

The body of such a rule is a *constant atom*: a group of the adjacency seen from its members, such as all who were
born in Lyon. Those members *hold* the atom.
"""

import numpy as np
import scipy.sparse as sp

from kgmill.graph.adjacency import Ints, Mask, positions_within, scramble
from kgmill.graph.indexed import IndexedGraph, count_matrix, to_sparse_rows
from kgmill.models.rules.mining import LEAST_CONFIDENCE, PRIOR_MISSES
from kgmill.models.rules.walks import AtomIndex, ConstantRules

MOST_ATOMS_HELD = 256
"""A hub keeps a sample of its atoms, so that counting rules stays linear in the graph."""
PAIRS_AT_ONCE = 2**20
"""Pairs of an atom and an answer that are counted together. A hub makes millions, and most of them occur once."""


class ConstantAtoms:
    """The atoms that several entities of a graph hold. Those that come from text are numbered last."""

    def __init__(self, graph: IndexedGraph) -> None:
        self._graph, adjacency = graph, graph.adjacency
        of_entities = adjacency.targets[adjacency.edges[:-1]] < graph.n_entities
        groups = np.flatnonzero((graph.group_sizes > 1) & of_entities)
        from_text = adjacency.relations[groups] >= 2 * graph.n_relations
        groups = groups[np.argsort(from_text, kind="stable")]
        self.constants, self.relations = adjacency.nodes[groups], adjacency.relations[groups]
        """Each atom's constant, and the directed relation that leads from it to the holders."""

        atoms, holders = graph.edges_of(groups)
        kept = _sample_for_hubs(atoms, holders, graph.n_entities)
        self._holding = count_matrix(holders[kept], atoms[kept], (graph.n_entities, len(groups)))
        by_entity, by_atom = to_sparse_rows(self._holding), to_sparse_rows(self._holding.T)
        self.index = AtomIndex(by_entity, by_atom, first_from_text=int(np.count_nonzero(~from_text)))

    def rules(self, relation: int) -> ConstantRules:
        """Return the rules from a start's atoms to its answers under a directed relation, by atom."""
        graph = self._graph
        starts = graph.starts[relation]
        holding, answers = self._holding[starts].T.tocsr(), graph.answer_matrix(relation)[starts]
        holders_with_answer = np.diff(holding.indptr)
        to_confidence = (1 / (np.diff(self.index.holders.starts) + PRIOR_MISSES)).astype(np.float32)
        to_pca_confidence = 1 / (holders_with_answer.astype(np.float32) + PRIOR_MISSES)

        shared = np.flatnonzero(holders_with_answer > 1)
        batch_numbers = np.cumsum((holding @ np.diff(answers.indptr))[shared]) // PAIRS_AT_ONCE
        parts = []
        for batch in np.split(shared, np.flatnonzero(np.diff(batch_numbers)) + 1):
            together = (holding[batch] @ answers).tocoo()
            repeated = np.flatnonzero(together.data > 1)
            atom, answer, support = batch[together.row[repeated]], together.col[repeated], together.data[repeated]
            circular = (self.relations[atom] == graph.inverse(relation)) & (self.constants[atom] == answer)
            kept = (support * to_confidence[atom] >= LEAST_CONFIDENCE) & ~circular
            parts.append((atom[kept], answer[kept], support[kept]))
        atom, answer, support = map(np.concatenate, zip(*parts, strict=True))
        counts = sp.csr_array((support, (atom, answer)), (len(to_confidence), graph.n_entities))
        return ConstantRules(to_sparse_rows(counts), to_confidence, to_pca_confidence)

    def by_answer(self, rules: ConstantRules) -> ConstantRules:
        """Return the same rules with their counts transposed."""
        starts, answers, counts = rules.counts
        matrix = sp.csr_array((counts, answers, starts), (len(self.constants), self._graph.n_entities))
        return rules._replace(counts=to_sparse_rows(matrix.T))


def _sample_for_hubs(atoms: Ints, holders: Ints, n_entities: int) -> Mask:
    """Return which pairs of an atom and a holder to keep, so that none holds more than MOST_ATOMS_HELD."""
    kept: Mask = np.bincount(holders)[holders] <= MOST_ATOMS_HELD
    of_hubs = np.flatnonzero(~kept)
    shuffle = scramble(atoms[of_hubs] * n_entities + holders[of_hubs])
    of_hubs = of_hubs[np.lexsort((shuffle, holders[of_hubs]))]
    kept[of_hubs] = positions_within(holders[of_hubs]) < MOST_ATOMS_HELD
    return kept
