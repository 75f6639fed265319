"""A queue of triples that verdicts reorder: candidates, whose hits are true, or suspects, whose hits are wrong.

A queue is one table. Besides `head`, `relation` and `tail` it has `prior`, the log-odds of a hit before any verdict.
Every other column of numbers or booleans is a feature, in which null means unknown. Every other column of text puts
the rows in groups that share an effect, as the relation, the head and the pair of relation and tail do.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kgmill.graph.tables import TRIPLE, read_table
from kgmill.io.files import write_parquet
from kgmill.labels.store import Triple
from kgmill.learning.regression import Design, Floats, Ints, Posterior

PRIOR = "prior"
LARGEST_PRIOR = 12.0
LEVEL_SPREAD, SLOPE_SPREAD = 2.5, 0.4
"""The prior standard deviations of the intercept and of the weight of `prior`, whose mean is 1."""
FEATURES_SPREAD = 1.5
"""The prior standard deviation of what all the standardised features add to the log-odds together."""
GROUP_SPREADS = {("relation",): 1.0, ("relation", "tail"): 1.0, ("head",): 0.5}
OTHER_GROUP_SPREAD = 0.7
LARGEST_DEVIATION = 3.0
"""Standardised features are clipped here."""
POOL = 1000
"""The labels that teach most are chosen among this many rows."""


def log_odds(chances: Floats) -> Floats:
    """Return the log-odds of chances, finite even at 0 and 1, for the column `prior`."""
    with np.errstate(divide="ignore"):
        chances = np.clip(np.asarray(chances, np.float64), 0, 1)
        return np.asarray(np.clip(np.log(chances) - np.log1p(-chances), -LARGEST_PRIOR, LARGEST_PRIOR))


class Queue:
    """A queue's table, prepared so that learning from a few hundred verdicts takes milliseconds."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table

    def __len__(self) -> int:
        """Return the number of rows."""
        return len(self.table)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a queue that `save` wrote."""
        return cls(read_table(path))

    def save(self, path: Path) -> None:
        """Write the queue as Parquet."""
        write_parquet(path, self.table)

    def with_prior(self, prior: Floats) -> Self:
        """Return the same rows with another prior."""
        return type(self)(self.table.set_column(self.table.column_names.index(PRIOR), PRIOR, pa.array(prior)))

    @cached_property
    def triples(self) -> list[Triple]:
        """Return each row's triple."""
        return list(zip(*(self.table[name].to_pylist() for name in TRIPLE), strict=True))

    @cached_property
    def positions(self) -> dict[Triple, int]:
        """Return each triple's row."""
        return {triple: row for row, triple in enumerate(self.triples)}

    @cached_property
    def design(self) -> Design:
        """Return the regression's inputs."""
        prior = self.table[PRIOR].to_numpy().astype(np.float64).clip(-LARGEST_PRIOR, LARGEST_PRIOR)
        others = [field for field in self.table.schema if field.name not in (*TRIPLE, PRIOR)]
        named = [field.name for field in others if pa.types.is_string(field.type)]
        features = [_standardised(self.table[field.name]) for field in others if field.name not in named]
        features = [values for values in features if values.any()]
        numbers = [np.full(len(prior), LEVEL_SPREAD), SLOPE_SPREAD * prior]
        numbers += [values * FEATURES_SPREAD / np.sqrt(len(features)) for values in features]
        spreads = GROUP_SPREADS | {(name,): OTHER_GROUP_SPREAD for name in named}
        groups, n_codes = [], 0
        for columns in spreads:
            codes = _codes(self.table, columns)
            groups.append(codes + n_codes)
            n_codes += int(codes.max(initial=-1)) + 1
        matrix = np.stack(numbers, axis=1, dtype=np.float32)
        return Design(prior, matrix, np.column_stack(groups), np.array(list(spreads.values())), n_codes)

    def learn(self, verdicts: Mapping[Triple, bool], weights: Mapping[Triple, float] | None = None) -> "Learnt":
        """Return what follows from the verdicts, in which True is a hit. Those on other triples are ignored.

        A verdict counts as one observation, unless `weights` gives it less.
        """
        judged = sorted((self.positions[triple], triple) for triple in verdicts if triple in self.positions)
        rows = np.array([row for row, _ in judged], np.int64)
        hits = np.array([verdicts[triple] for _, triple in judged], np.float64)
        counts = np.array([(weights or {}).get(triple, 1.0) for _, triple in judged], np.float64)
        return Learnt(self, Posterior.fit(self.design.take(rows), hits, counts), rows)


@dataclass(frozen=True)
class Learnt:
    """A queue in the light of some verdicts."""

    queue: Queue
    posterior: Posterior
    judged: Ints
    """The rows that have a verdict."""

    @cached_property
    def chances(self) -> Floats:
        """Return each row's estimated chance of being a hit. A judged row has an estimate like any other."""
        return self.posterior.chances(self.queue.design)

    @cached_property
    def order(self) -> Ints:
        """Return the rows that have no verdict, likeliest hit first."""
        is_open = np.ones(len(self.queue), np.bool_)
        is_open[self.judged] = False
        rows = np.flatnonzero(is_open)
        return rows[np.argsort(-self.chances[rows], kind="stable")]

    def most_telling(self, count: int, among: Ints) -> Ints:
        """Return the rows of `among` whose verdicts would teach most about all of those rows, most telling first.

        Each row in turn is the one that most reduces the variance of the chances (Schein and Ungar 2007).
        """
        pool = among[np.unique(np.linspace(0, len(among) - 1, min(POOL, len(among))).astype(np.int64))]
        covariance = self.posterior.covariance(self.queue.design.take(pool)).astype(np.float32)
        precisions = (self.chances[pool] * (1 - self.chances[pool])).astype(np.float32)
        chosen: list[int] = []
        for _ in range(min(count, len(pool))):
            shares = precisions / (1 + precisions * covariance.diagonal())
            gains = shares * (precisions @ covariance**2)
            gains[chosen] = -np.inf
            chosen.append(best := int(gains.argmax()))
            covariance -= shares[best] * np.outer(covariance[best], covariance[best])
        return pool[chosen]


def _standardised(column: pa.ChunkedArray) -> NDArray[np.float32]:
    """Return a feature with mean 0 and variance 1, in which an unknown value is the mean."""
    values = pc.cast(column, pa.float64(), safe=False).to_numpy()
    known = np.isfinite(values)
    if not known.any() or not (deviation := values[known].std()) > 0:
        return np.zeros(len(values), np.float32)
    scaled = np.where(known, (values - values[known].mean()) / deviation, 0)
    return scaled.clip(-LARGEST_DEVIATION, LARGEST_DEVIATION).astype(np.float32)


def _codes(table: pa.Table, columns: tuple[str, ...]) -> Ints:
    """Return a number from 0 for each row, which is equal for rows that agree in all the columns."""
    codes = np.zeros(len(table), np.int64)
    for name in columns:
        encoded = pc.dictionary_encode(table[name].combine_chunks(), null_encoding="encode")
        codes = codes * len(encoded.dictionary) + encoded.indices.to_numpy()
    return np.unique(codes, return_inverse=True)[1]
