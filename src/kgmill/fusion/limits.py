"""Limiting answers to the entities of some types, or to those in a list."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgmill.graph.adjacency import Ints, Mask
from kgmill.graph.lookup import EntityLookup
from kgmill.graph.tables import TRIPLE, read_table
from kgmill.graph.vocabulary import Vocabulary
from kgmill.graph.words import readable
from kgmill.logic.constraints.classes import SUBCLASS_NAMES, TYPING_NAMES

Texts = str | Iterable[str]
"""Ids or names. A single one need not be in a list."""


class Limits:
    """Finds the entities that a caller will accept as answers. `graph` is the folder of the vocabulary's graph."""

    def __init__(self, graph: Path, vocabulary: Vocabulary) -> None:
        self._graph, self._vocabulary = graph, vocabulary
        self.entities = EntityLookup(vocabulary.entities, "entity")

    def allowed(self, types: Texts = (), among: Texts | None = None) -> Mask | None:
        """Return which entities have one of the types and are in the list, or None if neither limit is given."""
        types = as_list(types)
        if not types and among is None:
            return None
        allowed = self._types.members(types) if types else np.ones(self._vocabulary.n_entities, np.bool_)
        if among is not None:
            listed = np.zeros_like(allowed)
            listed[self.entities.find_all(as_list(among), "The list of answers")] = True
            allowed &= listed
        return allowed

    @cached_property
    def _types(self) -> "_Types":
        return _Types(self._graph, self._vocabulary)


def as_list(texts: Texts) -> list[str]:
    """Return ids or names as a list of strings."""
    return [texts] if isinstance(texts, str) else list(map(str, texts))


class _Types:
    """Who has which type, by the entities' own column and by the triples of relations such as `rdf:type`."""

    def __init__(self, graph: Path, vocabulary: Vocabulary) -> None:
        entities, triples = vocabulary.entities, read_table(graph / "triples", TRIPLE)
        ids, own = entities["id"].combine_chunks(), entities["types"].combine_chunks()
        typing, subclassing = (_with_relations(triples, vocabulary, names) for names in (TYPING_NAMES, SUBCLASS_NAMES))
        axioms = read_table(graph / "schema").filter(pc.field("axiom") == "subclass")
        children = [*axioms["subject"].to_pylist(), *subclassing["head"].to_pylist()]
        parents = [*axioms["object"].to_pylist(), *subclassing["tail"].to_pylist()]
        self._children: defaultdict[str, list[str]] = defaultdict(list)
        for child, parent in zip(children, parents, strict=True):
            self._children[parent].append(child)

        # As an ontology's answers are its classes, a class counts as one of each class above it.
        holders = pa.concat_arrays([typing["head"].combine_chunks(), subclassing["head"].combine_chunks()])
        held = pa.concat_arrays([own.flatten(), typing["tail"].combine_chunks(), subclassing["tail"].combine_chunks()])
        self._ids = pa.concat_arrays([held, pa.array(parents, pa.string())]).drop_null().unique()
        self._holders: Ints = np.concatenate([pc.list_parent_indices(own), pc.index_in(holders, ids)])
        self._held = np.asarray(pc.index_in(held, self._ids).fill_null(-1))
        text = entities.select(["label", "description", "aliases"]).take(pc.index_in(self._ids, ids))
        self._lookup = EntityLookup(text.append_column("id", self._ids), "type")
        self._n_entities = len(ids)

    def members(self, types: list[str]) -> Mask:
        """Return which entities have one of the types, or a type below one."""
        waiting = self._ids.take(self._lookup.find_all(types, "The types of the answers")).to_pylist()
        below = set(waiting)
        while waiting:
            further = set(self._children.get(waiting.pop(), ())) - below
            below |= further
            waiting += further
        is_wanted = np.asarray(pc.is_in(self._ids, pa.array(below, pa.string())))
        members = np.zeros(self._n_entities, np.bool_)
        members[self._holders[is_wanted[self._held] & (self._held >= 0)]] = True
        return members


def _with_relations(triples: pa.Table, vocabulary: Vocabulary, names: set[str]) -> pa.Table:
    """Return the triples of the relations whose id or label, in lower case and without punctuation, is in `names`."""
    relations = zip(vocabulary.relations["id"].to_pylist(), vocabulary.relation_names, strict=True)
    chosen = [
        identifier
        for identifier, name in relations
        if any(re.sub(r"[\W_]", "", text.lower()) in names for text in (readable(identifier), name))
    ]
    return triples.filter(pc.is_in(triples["relation"], pa.array(chosen, pa.string())))
