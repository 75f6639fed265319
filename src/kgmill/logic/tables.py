"""The implied facts as a table: in groups that one sample certifies, each with its reason and its support."""

from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa

from kgmill.graph.adjacency import Mask
from kgmill.graph.naming import Names
from kgmill.graph.tables import TRIPLE
from kgmill.graph.vocabulary import Vocabulary
from kgmill.logic.implied import Implied
from kgmill.logic.traits import Rule

FEWEST_IN_OWN_GROUP = 200
"""A sample costs about 30 labels. A learnt rule that gives fewer facts than this shares one with its like."""
DECLARED, OTHER_MIRRORS, OTHER_RULES = "declared rules", "other mirrors and inverses", "other learnt rules"

_triple = dict.fromkeys(TRIPLE, pa.string())
SCHEMA = pa.schema({**_triple, "rule": pa.string(), "reason": pa.string(), "support": pa.list_(pa.struct(_triple))})

Triple = tuple[int, ...]


def implied_table(implied: Implied, vocabulary: Vocabulary, graph: Path, wanted: Mask) -> pa.Table:
    """Return the `wanted` facts, sorted by their group and then by their ids. `graph` is the graph's folder."""
    chosen = np.flatnonzero(wanted)
    rules, all_supports = [implied.rules[position] for position in chosen], _supports(implied)
    supports = [all_supports[position] for position in chosen]
    offsets = np.cumsum([0, *map(len, supports)])
    flat = vocabulary.decode(np.array([triple for own in supports for triple in own], np.int64).reshape(-1, 3))
    premises = list(zip(*flat.to_pydict().values(), strict=True))
    names = Names.of(graph, premises)
    sentences = [names.sentence(premise).strip().removesuffix(".") for premise in premises]
    grounds = {rule: _ground(rule) for rule in set(rules)}
    reasons = [
        f"It follows from: {'; '.join(sentences[start:stop])}. {grounds[rule]}"
        for rule, start, stop in zip(rules, offsets[:-1], offsets[1:], strict=True)
    ]
    structs = pa.StructArray.from_arrays([column.combine_chunks() for column in flat.columns], TRIPLE)
    table = vocabulary.decode(implied.triples[chosen])
    table = table.append_column("rule", pa.array(_groups(rules), pa.string()))
    table = table.append_column("reason", pa.array(reasons, pa.string()))
    table = table.append_column("support", pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), structs))
    return table.sort_by([(column, "ascending") for column in ("rule", *TRIPLE)])


def _supports(implied: Implied) -> list[list[Triple]]:
    """Return the graph's own triples on which each fact rests."""
    found: dict[Triple, list[Triple]] = {}
    for triple, premises in zip(implied.triples.tolist(), implied.premises.tolist(), strict=True):
        rests_on = [each for premise in map(tuple, premises) for each in found.get(premise, [premise])]
        found[tuple(triple)] = list(dict.fromkeys(rests_on))
    return list(found.values())


def _groups(rules: list[Rule]) -> list[str]:
    """Return the name of each fact's group. Names hold ids, so that they outlast a change of label."""
    names = {}
    for rule, size in Counter(rules).items():
        if size >= FEWEST_IN_OWN_GROUP:
            others = ["^" * step.backwards + step.relation for step in rule.path]
            source = "" if rule.kind in ("mirror", "closure") else f" from {'/'.join(others)}"
            names[rule] = f"{rule.kind} of {rule.relation}" if not source else f"{rule.relation}{source}"
        elif rule.declared:
            names[rule] = DECLARED
        else:
            names[rule] = OTHER_MIRRORS if rule.kind in ("mirror", "inverse") else OTHER_RULES
    return [names[rule] for rule in rules]


def _ground(rule: Rule) -> str:
    """Return the sentence that says why a rule is trusted."""
    if rule.declared:
        return {
            "mirror": "The relation is declared symmetric.",
            "inverse": "The two relations are declared inverses.",
            "subproperty": "One relation is declared to imply the other.",
            "closure": "The relation is declared transitive.",
        }[rule.kind]
    what = {"mirror": "the mirror", "inverse": "the inverse", "closure": "the shortcut"}.get(rule.kind, "such a fact")
    return f"The graph stores {what} in {rule.held:,} of {rule.cases:,} cases."
