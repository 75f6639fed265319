"""The member that looks for one entity's name in another's text.

Words may come in any order, so "cardiomyopathy, dilated, type 2" names "dilated cardiomyopathy". It also learns which
further words undo such a match: "migraine, susceptibility to" names "migraine" and is none.
"""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from kgmill.fusion.features import FeatureMatrix
from kgmill.fusion.member import Columns, Context, Feature, Member, Proposal, Request
from kgmill.fusion.members.name_index import NameIndex
from kgmill.fusion.settings import FuseSettings
from kgmill.fusion.views import RelationView
from kgmill.graph.adjacency import Floats, Ints, Mask, Pairs, SparseRows, offsets, positions_within
from kgmill.graph.indexed import count_matrix, to_sparse_rows
from kgmill.graph.queries import spans
from kgmill.models.rules.mining import PRIOR_MISSES

ENDS = ("answer", "start")
"""The end of a row whose name is looked for in the text of the other."""
MEASURES = ("in_name", "in_text", "in_context", "confidence", "worst_word")
LEAST_PROPOSED = 0.02
"""A mention is proposed if mentions of its kind are right at least so often."""
N_KINDS = 8
PRIOR_USES = 2
"""How many uses' worth of weight the record of all words has in the record of one."""
MOSTLY = 0.5
"""Further words are weighed only where more than this share of one name stands in the other."""


class Named(NamedTuple):
    """Each entity that the texts of some readers name, as it looks under one directed relation."""

    rows: Ints
    """The reader's position among the readers."""
    owners: Ints
    kinds: Ints
    is_answer: Mask
    is_longest_in_name: Mask


class Mentions(NamedTuple):
    """What the texts of one directed relation's starts say of its answers."""

    confidence: Floats
    """By kind of mention, how often it is an answer."""
    context: SparseRows
    """By start, how many of its answers' names have each word. A word of its own text counts as two.

    A start with no answer has no row, since it would only repeat its text."""
    word_hits: Floats
    word_uses: Floats
    """By word, how often a start had it beside the longest name within its own, and how often that was an answer."""


class NamesMember(Member):
    """Proposes the entities that a start's text names, and describes how far each end's name stands in the other."""

    name = "names"
    features = (
        *(Feature(f"{end}_name_{measure}", monotone=measure != "in_name") for end in ENDS for measure in MEASURES),
        Feature("other_names_confidence"),
    )

    def __init__(self, context: Context) -> None:
        self._index = NameIndex.load(context.saved) if context.saved else NameIndex.build(context.vocabulary)

    @classmethod
    def is_enabled(cls, context: Context) -> bool:
        return context.settings(FuseSettings).text

    def save(self, folder: Path) -> None:
        self._index.save(folder)

    def propose(self, view: RelationView, request: Request) -> Proposal:
        named = self._confidences(view, 0, request.starts).tocoo()
        order = np.lexsort((-named.data, named.row))
        rows, answers = named.row[order], named.col[order]
        kept = (named.data[order] >= LEAST_PROPOSED) & (positions_within(rows) < request.wanted[rows])
        return Proposal(request.starts[rows[kept]], answers[kept])

    def describe(self, view: RelationView, pairs: Pairs) -> Columns:
        index, both_ways = self._index, view.cached_both_ways(self._all_mentions)
        is_known = view.graph.contains(pairs.starts, view.relation, pairs.answers)
        columns: dict[str, ArrayLike] = {}
        for side, (readers, owners) in enumerate((pairs, pairs[::-1])):
            end, mentions, counts = ENDS[side], both_ways[side], view.counts[side]
            distinct, which = np.unique(readers, return_inverse=True)
            confidences = self._confidences(view, side, distinct)
            own = confidences[which, owners]
            if not side:
                columns["other_names_confidence"] = (confidences.sum(axis=1)[which] - own).clip(min=0)
            in_text = index.covered(owners, index.text_rows, readers)
            in_context = index.covered(owners, mentions.context, readers, is_known.astype(np.int64))
            in_name = index.covered(owners, index.name_rows, readers)
            worst_word = np.full(len(owners), np.nan, np.float32)
            close = np.flatnonzero(in_name > MOSTLY)
            worst_word[close] = self._worst_word(mentions, readers[close], owners[close], is_known[close])
            columns |= {
                f"{end}_name_in_name": in_name,
                f"{end}_name_in_text": in_text,
                f"{end}_name_in_context": np.where(counts[readers] > 0, in_context, in_text),
                f"{end}_name_confidence": own,
                f"{end}_name_worst_word": worst_word,
            }
        return columns

    def heuristic_score(self, found: FeatureMatrix) -> Floats:
        scores: Floats = found["answer_name_confidence"] * found["start_expected_missing"].clip(max=1)
        return scores

    def _all_mentions(self, view: RelationView) -> list[Mentions]:
        return list(map(partial(self._mentions, view), (0, 1)))

    def _named(self, view: RelationView, side: int, readers: Ints) -> Named:
        """Sort the mentions in some distinct readers' texts into kinds."""
        index, bounds = self._index, self._index.named.indptr
        rows, entries = spans(bounds[readers], bounds[readers + 1] - bounds[readers])
        owners, in_name = index.named.indices[entries].astype(np.int64), index.is_in_name[entries]
        uses = view.counts[1 - side][owners]
        is_answer = (uses > 0) & (view.counts[side][readers] > 0)[rows]
        is_answer[is_answer] = view.graph.contains(readers[rows[is_answer]], view.directions[side], owners[is_answer])
        # With an entity's own triple left out, a kind's count is true of the triples that the graph lacks.
        is_usual = uses > is_answer
        is_longest = _is_greatest(2 * rows + in_name, index.name_weights[owners], is_usual | in_name)
        return Named(rows, owners, 4 * is_usual + 2 * in_name + is_longest, is_answer, in_name & is_longest)

    def _confidences(self, view: RelationView, side: int, readers: Ints) -> sp.csr_array:
        """Return how often each mention's kind is an answer, shape (len(readers), n_entities)."""
        named = self._named(view, side, readers)
        by_kind = view.cached_both_ways(self._all_mentions)[side].confidence
        shape = len(readers), view.graph.n_entities
        return sp.csr_array((by_kind[named.kinds], named.owners, offsets(named.rows, len(readers))), shape)

    def _mentions(self, view: RelationView, side: int) -> Mentions:
        """Count how often each kind of mention is an answer, among the starts that have some answer."""
        index, graph, relation = self._index, view.graph, view.directions[side]
        answers, starts = graph.answer_matrix(relation), np.sort(graph.starts[relation])
        named = self._named(view, side, starts)
        hits, uses = (np.bincount(named.kinds, counted, N_KINDS) for counted in (named.is_answer, None))
        confidence = (hits / (uses + PRIOR_MISSES)).astype(np.float32)

        tried = named.is_longest_in_name
        readers, owners = starts[named.rows[tried]], named.owners[tried]
        is_above = answers[readers].multiply(answers.T.tocsr()[owners]).sum(axis=1) > 0
        further = self._further_words(readers, owners)
        context = answers @ index.names + 2 * count_matrix(starts, starts, answers.shape) @ index.texts
        context.sort_indices()
        word_hits = (named.is_answer[tried] | is_above).astype(np.float32) @ further
        return Mentions(confidence, to_sparse_rows(context), word_hits, further.sum(axis=0))

    def _further_words(self, readers: Ints, owners: Ints) -> sp.csr_array:
        """Return the words of each reader's name that the owner's lacks, shape (n, n_words)."""
        names = self._index.names
        return (names[readers] > names[owners]).astype(np.float32)

    def _worst_word(self, mentions: Mentions, readers: Ints, owners: Ints, is_known: Mask) -> Floats:
        """Return, for each pair, the worst record among the reader's further words, or 1 if it has none."""
        pairs, words = self._further_words(readers, owners).nonzero()
        usual = mentions.word_hits.sum() / max(1, mentions.word_uses.sum())
        # Each pair is left out of its own words' records, as one use that hit if the pair is known.
        uses = (mentions.word_uses[words] - 1).clip(min=0)
        hits = (mentions.word_hits[words] - is_known[pairs]).clip(0, uses)
        worst = np.ones(len(readers), np.float32)
        np.minimum.at(worst, pairs, ((hits + PRIOR_USES * usual) / (uses + PRIOR_USES)).astype(np.float32))
        return worst


def _is_greatest(groups: Ints, values: Floats, competes: Mask) -> Mask:
    """Return which values are at least as great as all that compete in their group."""
    greatest = np.zeros(groups.max(initial=0) + 1, np.float32)
    np.maximum.at(greatest, groups[competes], values[competes])
    return values >= greatest[groups]
