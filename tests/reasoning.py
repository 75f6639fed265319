"""Reasoners over a few triples of strings."""

import random

import pyarrow as pa

from kgmill.graph.tables import SCHEMAS, TRIPLE
from kgmill.graph.vocabulary import Vocabulary
from kgmill.logic.learning import learn_traits
from kgmill.logic.reasoner import Reasoner, Refusal
from kgmill.logic.settings import LogicSettings


def as_table(triples):
    return pa.table({name: pa.array([t[i] for t in triples], pa.string()) for i, name in enumerate(TRIPLE)})


class World:
    """`axioms` are rows of the schema, `also` are triples whose ids are wanted, and the keywords are stated traits."""

    def __init__(self, triples, axioms=(), also=(), learn=True, **relations):
        self.vocabulary = vocabulary = Vocabulary.of(as_table([*triples, *also]))
        rows = [dict(zip(("subject", "axiom", "object"), axiom, strict=False)) for axiom in axioms]
        schema, settings = (
            pa.Table.from_pylist(rows, SCHEMAS["schema"]),
            LogicSettings(learn=learn, relations=relations),
        )
        self.traits = learn_traits(self.encode(triples), vocabulary, schema, settings)
        self.reasoner = Reasoner(self.encode(triples), vocabulary, self.traits)

    def encode(self, triples):
        return self.vocabulary.encode(as_table(list(triples)))

    @property
    def implied(self):
        return set(zip(*self.vocabulary.decode(self.reasoner.implied.triples).to_pydict().values(), strict=True))

    def refusals(self, *triples):
        return [Refusal(code) for code in self.reasoner.refusals(self.encode(triples))]

    def proposable(self, *triples):
        return [t for t, kept in zip(triples, self.reasoner.proposable(self.encode(triples)), strict=True) if kept]


def tree(relation="is_a", size=120):
    """Term n has the parent (n - 1) // 3."""
    return {(f"t{n}", relation, f"t{(n - 1) // 3}") for n in range(1, size)}


def pairs(count, relation="r", entities=300, seed=0):
    """Random pairs, each in one direction."""
    draw, found = random.Random(seed), {}
    while len(found) < count:
        ends = draw.sample(range(entities), 2)
        found[frozenset(ends)] = (f"e{ends[0]}", relation, f"e{ends[1]}")
    return list(found.values())
