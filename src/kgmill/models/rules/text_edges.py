"""Entities' text as extra edges, so that rules can use it as they use the graph. Words and types become nodes."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from kgmill.graph.indexed import ExtraEdges
from kgmill.graph.tables import TRIPLE, read_table
from kgmill.graph.vocabulary import Triples, Vocabulary
from kgmill.io.files import write_parquet
from kgmill.models.text.words import Words, as_words, entity_tokens, length_in_words

TEMPLATES = (
    "the text of [X] mentions [Y]",
    "the name of [X] has the word '[Y]'",
    "the description of [X] has the word '[Y]'",
    "[X] has the type [Y]",
)
MENTIONS, NAME_WORD, DESCRIPTION_WORD, TYPE = range(len(TEMPLATES))
LONGEST_MENTION = 5
MOST_NAMESAKES = 4
"""A name that has more words, or that more entities share, is not looked for in text."""
EDGES_FILE, TERMS_FILE = "text_edges.parquet", "terms.parquet"
VERSION_1_EDGES_FILE = "clues.parquet"


def find_text_edges(vocabulary: Vocabulary) -> ExtraEdges:
    """Link each entity to the entities that its text mentions, and to the words and types that it shares."""
    tokens = entity_tokens(vocabulary.entity_names, vocabulary.entities["description"].to_pylist())
    names, descriptions = (list(map(as_words, texts)) for texts in tokens)
    types = [own or () for own in vocabulary.entities["types"].to_pylist()]
    uses: Counter[str] = Counter()
    for name, description, own_types in zip(names, descriptions, types, strict=True):
        uses.update({*name, *description, *own_types})
    shared = sorted(term for term, count in uses.items() if 1 < count < vocabulary.n_entities)
    nodes = {term: node for node, term in enumerate(shared, vocabulary.n_entities)}

    parts = [_edges(MENTIONS, _mentions(*tokens))]
    for kind, terms_by_entity in ((NAME_WORD, names), (DESCRIPTION_WORD, descriptions), (TYPE, types)):
        parts.append(_edges(kind, ({nodes[term] for term in terms if term in nodes} for terms in terms_by_entity)))
    edges = np.concatenate(parts)
    ordered = edges[np.argsort(edges[:, 0], kind="stable")]
    ordered[:, 1] += vocabulary.n_relations
    return ExtraEdges(ordered, shared, TEMPLATES)


def save_text_edges(folder: Path, text_edges: ExtraEdges) -> None:
    """Write the edges and their terms into a model's folder."""
    write_parquet(folder / EDGES_FILE, pa.table(list(text_edges.edges.T.copy()), names=TRIPLE))
    write_parquet(folder / TERMS_FILE, pa.table({"term": pa.array(text_edges.node_names, pa.string())}))


def load_text_edges(folder: Path) -> ExtraEdges:
    """Read what `save_text_edges` wrote."""
    name = VERSION_1_EDGES_FILE if (folder / VERSION_1_EDGES_FILE).exists() else EDGES_FILE
    edges = np.column_stack([column.to_numpy() for column in read_table(folder / name).columns])
    return ExtraEdges(edges, read_table(folder / TERMS_FILE)["term"].to_pylist(), TEMPLATES)


def _edges(kind: int, targets_by_entity: Iterable[set[int]]) -> Triples:
    """Return the edges of one kind, sorted."""
    counts, targets = array("q"), array("q")
    for own in targets_by_entity:
        counts.append(len(own))
        targets.extend(sorted(own))
    return np.column_stack([np.repeat(np.arange(len(counts)), counts), np.full(len(targets), kind), targets])


def _mentions(names: list[Words], descriptions: list[Words]) -> Iterator[set[int]]:
    """Yield, for each entity, the others whose whole names stand in its name or its description."""
    by_name = defaultdict(list)
    for entity, name in enumerate(names):
        if len(name) <= LONGEST_MENTION or length_in_words(name) <= LONGEST_MENTION:
            by_name[name].append(entity)
    openings = {name[:end] for name in by_name for end in range(1, len(name) + 1)}
    for entity, texts in enumerate(zip(names, descriptions, strict=True)):
        found: set[int] = set()
        for text in texts:
            for start in range(len(text)):
                end = start + 1
                while end <= len(text) and (words := text[start:end]) in openings:
                    if len(named := by_name.get(words, ())) <= MOST_NAMESAKES:
                        found.update(named)
                    end += 1
        yield found - {entity}
