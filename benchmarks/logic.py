"""The time and memory that logic takes on a generated graph.

python benchmarks/logic.py TRIPLES

The graph has a hierarchy, links into it, a symmetric relation that lacks a fifth of its mirrors, and 20 other
relations with hubs. The proposed triples are random, a quarter as many as the graph's.
"""

import resource
import sys
import time

import numpy as np
import pyarrow as pa

from kgmill.graph.tables import SCHEMAS
from kgmill.graph.vocabulary import Vocabulary
from kgmill.logic.learning import learn_traits
from kgmill.logic.reasoner import Reasoner
from kgmill.logic.settings import LogicSettings

N_RELATIONS = 23


def generate(size, draw):
    """Return about so many triples, and their vocabulary."""
    n = size // 10
    terms = np.arange(1, n)
    pairs = draw.integers(n, size=(n, 2))
    hubs = (n * draw.random(5 * n) ** 4).astype(np.int64)
    parts = [
        (terms, 0, (terms - 1) // 4),
        (draw.integers(n, size=22 * n // 10), 1, draw.integers(n, size=22 * n // 10)),
        (pairs[:, 0], 2, pairs[:, 1]),
        (pairs[n // 5 :, 1], 2, pairs[n // 5 :, 0]),
        (draw.integers(n, size=5 * n), draw.integers(3, N_RELATIONS, size=5 * n), hubs),
    ]
    triples = np.concatenate([np.column_stack(np.broadcast_arrays(*part)) for part in parts])
    ids = (pa.array([f"{number:09}" for number in range(count)]) for count in (n, N_RELATIONS))
    return triples, Vocabulary(*(pa.table({"id": own, "label": own}) for own in ids))


def main(size):
    """Print the CPU time of each step."""
    draw = np.random.default_rng(0)
    triples, vocabulary = generate(size, draw)
    proposed = draw.integers([vocabulary.n_entities, N_RELATIONS, vocabulary.n_entities], size=(size // 4, 3))
    start = time.process_time()
    traits = learn_traits(triples, vocabulary, SCHEMAS["schema"].empty_table(), LogicSettings())
    print(f"traits of {len(triples):,} triples: {time.process_time() - start:.1f} s")
    start = time.process_time()
    reasoner = Reasoner(triples, vocabulary, traits)
    print(f"{len(reasoner.implied.triples):,} implied facts: {time.process_time() - start:.1f} s")
    start = time.process_time()
    print(f"{reasoner.proposable(proposed).sum():,} of {len(proposed):,} kept: {time.process_time() - start:.1f} s")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB")


if __name__ == "__main__":
    main(int(sys.argv[1]))
