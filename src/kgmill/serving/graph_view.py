"""A graph folder in memory, indexed so that a page's questions take milliseconds on millions of triples."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kgmill.errors import KgmillError
from kgmill.graph.links import web_links
from kgmill.graph.naming import sentence_pieces
from kgmill.graph.tables import TRIPLE, filled_tables, read_table
from kgmill.graph.words import readable
from kgmill.labels.store import SAME_AS, Triple

Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
_NAME_AND_ID = re.compile(r".* \[(.+)\]")
"""How the pages spell an entity whose name is shared: "Paris [Q90]"."""


def folded(texts: pa.Array) -> pa.Array:
    """Return texts in lower case and without accents, as searches compare them."""
    return pc.utf8_lower(pc.replace_substring_regex(pc.utf8_normalize(texts, "NFKD"), r"\p{Mn}", ""))


def fold(text: str) -> str:
    """Return one text as `folded` does, with single spaces between its words."""
    return " ".join(folded(pa.array([text]))[0].as_py().split())


def containing(texts: pa.Array, part: str) -> Mask:
    """Return which of the texts hold `part`."""
    return np.asarray(pc.match_substring(texts, part).fill_null(False).to_numpy(zero_copy_only=False))


def positions_in(ids: pa.Array | pa.ChunkedArray, known: pa.Array) -> Ints:
    """Return the position of each id among the known ones, or -1."""
    return np.asarray(pc.index_in(ids, known).fill_null(-1))


class Terms:
    """A graph's entities or its relations. A position is a row of `table`."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table.combine_chunks()
        self.ids: pa.Array = self.table["id"].combine_chunks()

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def positions(self) -> dict[str, int]:
        """Return each id's position."""
        return dict(zip(self.ids.to_pylist(), range(len(self)), strict=True))

    @cached_property
    def names(self) -> pa.Array:
        """Return each label, or a readable form of the id where there is none."""
        labels = self.table["label"].combine_chunks()
        missing = labels.is_null()
        made = pa.array(map(readable, self.ids.filter(missing).to_pylist()), pa.string())
        return pc.replace_with_mask(labels, missing, made)

    @cached_property
    def folded_names(self) -> pa.Array:
        """Return the names as searches compare them."""
        return folded(self.names)

    @cached_property
    def search_texts(self) -> pa.Array:
        """Return what a search looks at: the name, the aliases, and the id without the start that IRIs share."""
        others = [pc.replace_substring_regex(self.ids, r"^https?://.*[/#](.)", r"\1")]
        if "aliases" in self.table.column_names:
            others.append(pc.binary_join(self.table["aliases"].combine_chunks(), "\n").fill_null(""))
        return pc.binary_join_element_wise(self.folded_names, *map(folded, others), "\n")

    def row(self, identifier: str) -> dict[str, Any]:
        """Return an id's row, which is empty if the graph lacks it."""
        position = self.positions.get(identifier)
        return {} if position is None else dict(self.table.slice(position, 1).to_pylist()[0])

    def name(self, identifier: str) -> str:
        """Return the name of any id, even one that the graph lacks."""
        position = self.positions.get(identifier)
        return readable(identifier) if position is None else str(self.names[position].as_py())

    def search(self, text: str, limit: int = 10) -> list[str]:
        """Return the ids that hold each word of the text: exact names, then names that start so, shortest first."""
        if not (wanted := fold(text)):
            return []
        rows = np.flatnonzero(np.logical_and.reduce([containing(self.search_texts, word) for word in wanted.split()]))
        names = self.folded_names.take(rows)
        order = np.lexsort((np.asarray(pc.utf8_length(names)), ~np.asarray(pc.starts_with(names, wanted))))
        exact = [text.strip()] if text.strip() in self.positions else []
        return list(dict.fromkeys([*exact, *self.ids.take(rows[order[:limit]]).to_pylist()]))[:limit]

    def named(self, text: str) -> list[str]:
        """Return the ids that a text may mean: itself if it is an id, or else those with that name."""
        text = text.strip()
        for identifier in (text, *_NAME_AND_ID.findall(text)):
            if identifier in self.positions:
                return [identifier]
        same = self.ids.filter(pc.equal(self.names, text)).to_pylist()
        return list(same or self.ids.filter(pc.equal(self.folded_names, fold(text))).to_pylist())

    def one_named(self, text: str) -> str:
        """Return the one id that a text means, or raise an error that says why there is none."""
        if len(found := self.named(text)) == 1:
            return found[0]
        if found:
            raise KgmillError(f"{len(found):,} entities are called “{text}”. Pick one from the list, or give its id.")
        raise KgmillError(f"The graph has no entity “{text}”. Pick one from the list, or write it in the note.")


@dataclass(frozen=True)
class _Index:
    """The rows of a column of positions, grouped by position."""

    codes: Ints
    order: Ints
    starts: Ints

    @classmethod
    def of(cls, ids: pa.ChunkedArray, terms: Terms) -> "_Index":
        codes = positions_in(ids, terms.ids)
        order = np.argsort(codes, kind="stable")
        return cls(codes, order, np.searchsorted(codes[order], np.arange(len(terms) + 1)))

    def rows(self, position: int | None) -> Ints:
        return self.order[:0] if position is None else self.order[self.starts[position] : self.starts[position + 1]]


class GraphView:
    """The tables of a graph folder, read at one moment. Each index is built when it is first needed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.entities = Terms(read_table(folder / "entities"))
        self.relations = Terms(read_table(folder / "relations"))
        self.triples: pa.Table = read_table(folder / "triples", [*TRIPLE, "sources"]).combine_chunks()
        self.attributes: pa.Table = read_table(folder / "attributes").combine_chunks()
        self.has_properties = "properties" in filled_tables(folder)
        self.link = web_links(folder)
        """Returns the web address of an id, or nothing."""

    def prepare(self) -> None:
        """Build the indexes now, so that no request waits for them."""
        _ = self.entities.positions, self.entities.search_texts, self._by_head, self._by_tail, self._by_owner
        _ = self.attribute_names

    def outgoing(self, entity: str, limit: int | None = None) -> pa.Table:
        """Return the triples that have this head, with their `sources`."""
        return self.triples.take(self._by_head.rows(self.entities.positions.get(entity))[:limit])

    def incoming(self, entity: str, limit: int | None = None) -> pa.Table:
        """Return the triples that have this tail, with their `sources`."""
        return self.triples.take(self._by_tail.rows(self.entities.positions.get(entity))[:limit])

    def degree(self, entity: str) -> int:
        """Return the number of triples that the entity is in."""
        position = self.entities.positions.get(entity)
        return len(self._by_head.rows(position)) + len(self._by_tail.rows(position))

    def values(self, entity: str) -> pa.Table:
        """Return the entity's rows of the table `attributes`."""
        return self.attributes.take(self._by_owner.rows(self.entities.positions.get(entity)))

    def sources(self, triple: Triple) -> list[str]:
        """Return the file names of the sources that state a triple."""
        rows = self.outgoing(triple[0]).filter((pc.field("relation") == triple[1]) & (pc.field("tail") == triple[2]))
        return [PurePosixPath(source).name or source for each in rows["sources"].to_pylist() for source in each or ()]

    @cached_property
    def attribute_names(self) -> dict[str, str]:
        """Return the name of each attribute that is not also a relation."""
        named = self.attributes.group_by("attribute").aggregate([("name", "max")])
        names = zip(named["attribute"].to_pylist(), named["name_max"].to_pylist(), strict=True)
        return {key: name or readable(key) for key, name in names if key not in self.relations.positions}

    def predicate_name(self, predicate: str) -> str:
        """Return the name of a relation, of an attribute, or of the link between two duplicates."""
        if predicate == SAME_AS:
            return "is the same as"
        return self.attribute_names.get(predicate) or self.relations.name(predicate)

    def pieces(self, predicate: str) -> list[str]:
        """Return a statement's sentence in pieces, with `[X]` and `[Y]` as pieces of their own."""
        template = "[X] is the same as [Y]" if predicate == SAME_AS else self.relations.row(predicate).get("template")
        return sentence_pieces(self.predicate_name(predicate), template or "")

    def names(self, triples: Iterable[Sequence[str]]) -> dict[str, str]:
        """Return the name of each id in the triples. A literal stands for itself."""
        names = {}
        for head, relation, tail in triples:
            names[relation], names[head] = self.predicate_name(relation), self.entities.name(head)
            names[tail] = tail if relation in self.attribute_names else self.entities.name(tail)
        return names

    @cached_property
    def _by_head(self) -> _Index:
        return _Index.of(self.triples["head"], self.entities)

    @cached_property
    def _by_tail(self) -> _Index:
        return _Index.of(self.triples["tail"], self.entities)

    @cached_property
    def _by_owner(self) -> _Index:
        return _Index.of(self.attributes["entity"], self.entities)
