"""A queue's rows as arrays of integers, so that a million of them are filtered, counted and sorted in milliseconds."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgmill.errors import KgmillError
from kgmill.graph.tables import TRIPLE
from kgmill.labels.store import SAME_AS, Triple
from kgmill.serving.graph_view import GraphView, Ints, Mask, Terms, containing, fold, folded, positions_in
from kgmill.workbench.queues.kinds import QueueKind

Sort = Literal["best", "highest", "lowest", "head", "relation", "tail"]
MEMBER_SCORE = "score_"
"""How the column of one member's score begins."""
MOST_WORDS = 8
"""A search looks for no more words than this."""


@dataclass(frozen=True)
class Vocabulary:
    """The graph's entities or relations, and after them the values and lost ids that only the queue has."""

    terms: Terms
    extra: dict[str, int]
    names: pa.Array
    search_texts: pa.Array

    @classmethod
    def of(cls, terms: Terms, ids: pa.ChunkedArray) -> "tuple[Vocabulary, Ints]":
        """Return the vocabulary that covers the ids, and their positions in it."""
        codes = positions_in(ids, terms.ids).astype(np.intp)
        unknown = pc.dictionary_encode(ids.filter(codes < 0).combine_chunks())
        codes[codes < 0] = len(terms) + np.asarray(unknown.indices)
        texts = unknown.dictionary
        extra = {text: len(terms) + position for position, text in enumerate(texts.to_pylist())}
        names = pa.concat_arrays([terms.names, texts])
        return cls(terms, extra, names, pa.concat_arrays([terms.search_texts, folded(texts)])), codes

    def __len__(self) -> int:
        return len(self.names)

    def position(self, identifier: str) -> int:
        """Return an id's position, or -1."""
        return self.terms.positions.get(identifier, self.extra.get(identifier, -1))

    def matching(self, text: str) -> Mask:
        """Return which terms the text means, by id or by name. If it names none, return those that hold it."""
        mask = np.zeros(len(self), np.bool_)
        mask[[self.extra[text]] if text in self.extra else list(map(self.position, self.terms.named(text)))] = True
        return mask if mask.any() else containing(self.search_texts, fold(text))

    @cached_property
    def ranks(self) -> Ints:
        """Return each term's place in the order of the names."""
        return np.asarray(pc.rank(self.search_texts, tiebreaker="first")).astype(np.int64)


class QueueTable:
    """The rows of one queue, which never change. A column that the file lacks reads as empty."""

    def __init__(self, kind: QueueKind, table: pa.Table, graph: GraphView) -> None:
        self.kind, self.table, self.graph = kind, table.combine_chunks(), graph
        both = pa.chunked_array([*table["head"].chunks, *table["tail"].chunks], pa.string())
        self.entities, codes = Vocabulary.of(graph.entities, both)
        self.heads, self.tails = codes[: len(table)], codes[len(table) :]
        self.relations, self.relation_codes = Vocabulary.of(graph.relations, table["relation"])
        self.score_column = next((name for name in kind.scores if name in table.column_names), None)
        column = table[self.score_column] if self.score_column else pa.nulls(len(table))
        self.scores = np.asarray(column.cast(pa.float64()).fill_null(np.nan))
        groups = pc.dictionary_encode(self._groups())
        self.group_names: list[str] = groups.dictionary.to_pylist()
        self.group_codes = np.asarray(groups.indices).astype(np.intp)
        keys = self._keys(self.heads, self.relation_codes, self.tails)
        self._by_key = np.argsort(keys)
        self._sorted_keys = keys[self._by_key]
        # A curator keeps one filter for many verdicts.
        self.searched = lru_cache(4)(self._searched)
        self.with_entity = lru_cache(4)(self._with_entity)
        self.with_reason = lru_cache(4)(self._with_reason)
        self.by_name = lru_cache(3)(self._by_name)

    def __len__(self) -> int:
        return len(self.table)

    def rows(self, positions: Ints | Sequence[int]) -> list[dict[str, Any]]:
        """Return some rows, with all of the file's columns."""
        return list(self.table.take(np.asarray(positions, np.int64)).to_pylist())

    def find(self, triples: Collection[Triple]) -> tuple[Ints, Ints]:
        """Return the rows that hold these triples, and for each row the number of its triple. A triple may repeat."""
        places = (self.entities.position, self.relations.position, self.entities.position)
        codes = [np.array([place(triple[part]) for triple in triples], np.int64) for part, place in enumerate(places)]
        keys = np.where(np.minimum.reduce(codes) < 0, -1, self._keys(*codes))
        first, end = (np.searchsorted(self._sorted_keys, keys, side) for side in ("left", "right"))
        numbers = np.repeat(np.arange(len(keys)), end - first)
        offsets = np.arange(len(numbers)) - np.searchsorted(numbers, numbers)
        return self._by_key[first[numbers] + offsets], numbers

    def is_literal(self, row: dict[str, Any]) -> bool:
        """Return whether a row's tail is a value, and not an entity."""
        if row.get("literal") is not None:
            return bool(row["literal"])
        return row["relation"] in self.graph.attribute_names

    def _keys(self, heads: Ints, relations: Ints, tails: Ints) -> Ints:
        return (heads * len(self.relations) + relations) * len(self.entities) + tails

    def _groups(self) -> pa.Array:
        """Return each row's kind of reason.

        Where the file names none, it is the relations of the row's support, or else the member that rates it highest.
        """
        columns = self.table.column_names
        if named := [name for name in self.kind.groups if name in columns]:
            return self.table[named[0]].cast(pa.string()).fill_null("").combine_chunks()
        groups = pa.repeat("", len(self))
        if members := [name for name in columns if name.startswith(MEMBER_SCORE)]:
            scores = np.stack([np.asarray(self.table[name].cast(pa.float32()).fill_null(-1)) for name in members])
            names = ["", *(f"rated by {name.removeprefix(MEMBER_SCORE)}" for name in members)]
            groups = pa.array(names).take(np.where(scores.max(axis=0) < 0, 0, scores.argmax(axis=0) + 1))
        if "support" in columns and self.table["support"].null_count < len(self):
            support = self.table["support"].combine_chunks()
            relations = pc.dictionary_encode(support.values.field("relation"))
            named = pa.array(map(self.graph.predicate_name, relations.dictionary.to_pylist()), pa.string())
            chains = pc.binary_join(pa.ListArray.from_arrays(support.offsets, named.take(relations.indices)), " + ")
            groups = pc.if_else(pc.equal(chains, "").fill_null(True), groups, chains)
        return groups

    def _searched(self, text: str) -> Mask:
        """Return the rows in whose head, relation or tail each word of the text occurs."""
        if any(self.entities.position(part) >= 0 for part in text.split() if "://" in part):
            return self._with_entity(text)
        mask = np.ones(len(self), np.bool_)
        for word in fold(text).split()[:MOST_WORDS]:
            entities, relations = (containing(each.search_texts, word) for each in (self.entities, self.relations))
            mask &= entities[self.heads] | entities[self.tails] | relations[self.relation_codes]
        return mask

    def _with_entity(self, text: str) -> Mask:
        entities = self.entities.matching(text)
        return entities[self.heads] | entities[self.tails]

    def _with_reason(self, text: str) -> Mask:
        """Return the rows with this kind of reason or this constraint, or else those whose reason holds the text."""
        if text in self.group_names:
            return np.asarray(self.group_codes == self.group_names.index(text))
        columns = self.table.column_names
        if "constraint" in columns:
            same: Mask = np.asarray(pc.equal(self.table["constraint"], text).fill_null(False))
            if same.any():
                return same
        if "reason" not in columns:
            return np.zeros(len(self), np.bool_)
        reasons = self.table["reason"].cast(pa.string())
        return np.asarray(pc.match_substring(reasons, text, ignore_case=True).fill_null(False))

    def _by_name(self, part: str) -> Ints:
        """Return the rows in the order of the names of their heads, relations or tails, and then in the file's."""
        vocabulary = self.relations if part == "relation" else self.entities
        codes = {"head": self.heads, "relation": self.relation_codes, "tail": self.tails}[part]
        # Sorting values is several times faster than a stable sort of indices.
        keys: Ints = np.sort(vocabulary.ranks[codes] * len(self) + np.arange(len(self)))
        return keys % max(len(self), 1)


def as_triples(kind: QueueKind, table: pa.Table | None) -> pa.Table:
    """Return a queue's file with the columns head, relation and tail, which a pair of duplicates gets too."""
    if table is None:
        return pa.table(dict.fromkeys(TRIPLE, pa.array([], pa.string())))
    if {"first", "second"} <= set(table.column_names) and "head" not in table.column_names:
        table = table.rename_columns({"first": "head", "second": "tail"})
        table = table.append_column("relation", pa.repeat(SAME_AS, len(table)))
    if missing := [name for name in TRIPLE if name not in table.column_names]:
        raise KgmillError(f"{kind.file} has no column {missing[0]}. Run the pipeline to write it again.")
    for name in TRIPLE:
        table = table.set_column(table.column_names.index(name), name, table[name].cast(pa.string()).fill_null(""))
    return table
