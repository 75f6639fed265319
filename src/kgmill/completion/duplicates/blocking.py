"""The pairs that are worth comparing. Each entity has a bounded number of keys, and each key a bounded block."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from kgmill.completion.duplicates.names import Lexicon, Words, acronyms, may_be_misspelt
from kgmill.graph.adjacency import Ints
from kgmill.graph.budgets import fewer_for_entities
from kgmill.io.sql import Connection

LARGEST_NAME_BLOCK, LARGEST_OTHER_BLOCK = 20, 5
"""A name that more entities share, or a word, a description or a value, tells none of them apart."""
MOST_WORDS = 8
"""A longer name is looked up only whole and in its other spellings."""
LONGEST_WORD, MOST_SPELLINGS = 30, 8

_PAIRS = f"""
    with names as (
        select *, count(*) over (partition by key) as bearers from name_keys qualify bearers <= {LARGEST_NAME_BLOCK}
    ),
    others as (
        from (from other_keys union select entity, hash(field, value) from fields where is_attribute)
        qualify count(*) over (partition by key) between 2 and {LARGEST_OTHER_BLOCK}
    ),
    pairs as (
        select probes.entity as a, names.entity as b from probes join names using (key) where bearers <= $most_bearers
        union all select one.entity, other.entity from names one join names other using (key)
        union all select one.entity, other.entity from others one join others other using (key)
    )
    select distinct least(a, b) as a, greatest(a, b) as b from pairs where a != b order by all
"""


def candidate_pairs(
    db: Connection, names: Sequence[list[Words]], descriptions: Sequence[Words], lexicon: Lexicon
) -> Ints:
    """Return pairs of positions whose names are variants, or that share a rare word, a description or a value.

    The connection must have the table `fields`.
    """
    spellings = _commoner_spellings({word for own in names for name in own for word in name}, lexicon)
    db.register("name_keys", _keys({key for name in own for key in _whole(name)} for own in names))
    db.register("probes", _keys({key for name in own for key in _variants(name, spellings)} for own in names))
    rare = (
        {*(word for name in own for word in name), " " + " ".join(text)} - {" "}
        for own, text in zip(names, descriptions, strict=True)
    )
    db.register("other_keys", _keys(rare))
    # In a large graph, most pairs would otherwise join a name to all who bear one of its shorter forms.
    pairs = db.execute(_PAIRS, {"most_bearers": fewer_for_entities(LARGEST_NAME_BLOCK, len(names))})
    return np.column_stack(list(pairs.fetchnumpy().values())).astype(np.int64)


def _keys(keys_of_each: Iterable[set[str]]) -> pa.Table:
    """Return each entity's keys as hashes. They differ between processes, and only their equality is used."""
    entities, keys = array("i"), array("q")
    for entity, own in enumerate(keys_of_each):
        entities.extend([entity] * len(own))
        keys.extend(map(hash, own))
    return pa.table({"entity": np.array(entities, np.int32), "key": np.array(keys, np.int64).view(np.uint64)})


def _whole(name: Words) -> tuple[str, str]:
    return "".join(name), "".join(sorted(name))


def _variants(name: Words, spellings: dict[str, list[str]]) -> Iterator[str]:
    """Yield the keys of a name's other spellings and of its shorter forms."""
    for position, word in enumerate(name):
        yield from ("".join((*name[:position], other, *name[position + 1 :])) for other in spellings.get(word, ()))
    if 1 < len(name) <= MOST_WORDS:
        for cut in range(1, len(name)):
            initials = tuple(word[0] for word in name[:cut])
            forms = (name[:cut], name[cut:], name[:cut] + name[cut + 1 :], initials + name[cut:])
            yield from map("".join, (*forms, name[:1] + name[-1:], initials[:1] + name[-1:]))
        yield from acronyms(name)


def _commoner_spellings(words: set[str], lexicon: Lexicon) -> dict[str, list[str]]:
    """Return, for each word, the words that are a letter away and no rarer, found by deleting a letter of each."""
    by_deletion = defaultdict(list)
    for word in words:
        if may_be_misspelt(word) and len(word) <= LONGEST_WORD:
            for shorter in {word, *(word[:cut] + word[cut + 1 :] for cut in range(len(word)))}:
                by_deletion[shorter].append(word)
    near: defaultdict[str, set[str]] = defaultdict(set)
    for block in by_deletion.values():
        if 1 < len(block) <= LARGEST_NAME_BLOCK:
            for word in block:
                near[word].update(other for other in block if lexicon.counts[other] >= lexicon.counts[word])
    return {
        word: sorted(others - {word}, key=lambda other: (-lexicon.counts[other], other))[:MOST_SPELLINGS]
        for word, others in near.items()
    }
