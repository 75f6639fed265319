"""The entities' numbers and dates, as a matrix with a column for each attribute."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kgmill.graph.tables import read_table
from kgmill.graph.vocabulary import Vocabulary
from kgmill.graph.words import readable
from kgmill.io.files import write_parquet

FILE = "numbers.parquet"
FEWEST_VALUES, MOST_ATTRIBUTES = 20, 32
"""The commonest attributes are kept, if so many entities have them. Each unit of an attribute counts as its own."""
NUMBER = r"^\s*\+?(?P<number>-?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*$"
DATE = r"^\s*\+?(?P<year>-?\d{4,})-(?P<month>\d\d)(?:-(?P<day>\d\d)(?:[T Z+-].*)?)?\s*$"
MONTHS, DAYS = 12, 31


@dataclass(frozen=True)
class NumberTable:
    """Numbers by entity and attribute. A date is a year with a fraction, and several values give their mean."""

    names: list[str]
    values: NDArray[np.float64]
    """Shape (n_entities, len(names)), with NaN where an entity has no value."""

    @classmethod
    def build(cls, graph: Path, vocabulary: Vocabulary) -> Self:
        """Read the attributes of a graph folder."""
        table = read_table(graph / "attributes", ["entity", "attribute", "unit", "name", "value"])
        entities = pc.index_in(table["entity"], value_set=vocabulary.entities["id"].combine_chunks())
        table = table.append_column("number", pa.array(to_numbers(table["value"]))).append_column("row", entities)
        table = table.filter(pc.is_finite(table["number"])).filter(pc.field("row").is_valid())
        table = table.set_column(2, "unit", table["unit"].fill_null(""))
        counts = table.group_by(["attribute", "unit"]).aggregate([("row", "count_distinct"), ("name", "min")])
        counts = counts.sort_by(
            [("row_count_distinct", "descending"), ("attribute", "ascending"), ("unit", "ascending")]
        )
        kept = [row for row in counts[:MOST_ATTRIBUTES].to_pylist() if row["row_count_distinct"] >= FEWEST_VALUES]
        values = np.full((vocabulary.n_entities, len(kept)), np.nan)
        for column, row in enumerate(kept):
            own = table.filter((pc.field("attribute") == row["attribute"]) & (pc.field("unit") == row["unit"]))
            holders, which = np.unique(own["row"].to_numpy(), return_inverse=True)
            values[holders, column] = np.bincount(which, own["number"].to_numpy()) / np.bincount(which)
        return cls([row["name_min"] or readable(row["attribute"]) for row in kept], values)

    def save(self, folder: Path) -> None:
        """Write the table into a model's folder."""
        write_parquet(folder / FILE, pa.table({"name": self.names, "values": list(self.values.T.copy())}))

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read what `save` wrote."""
        table = read_table(folder / FILE)
        return cls(table["name"].to_pylist(), np.column_stack(table["values"].to_numpy()))

    @cached_property
    def ranks(self) -> NDArray[np.float64]:
        """Return each value as the share of its attribute's values that are lower, so that all have one scale."""
        ranks = np.full_like(self.values, np.nan)
        for column, values in enumerate(self.values.T):
            present = ~np.isnan(values)
            ranks[present, column] = np.sort(values[present]).searchsorted(values[present]) / present.sum()
        return ranks


def to_numbers(texts: pa.ChunkedArray) -> NDArray[np.float64]:
    """Return each text as a number or, if it is an ISO date, as a year with a fraction. Any other gives NaN."""

    def part(matches: pa.ChunkedArray, name: str) -> NDArray[np.float64]:
        digits = pc.replace_substring_regex(pc.struct_field(matches, name), "^$", "1")
        numbers: NDArray[np.float64] = digits.cast(pa.float64()).to_numpy()
        return numbers

    numbers, dates = part(pc.extract_regex(texts, NUMBER), "number"), pc.extract_regex(texts, DATE)
    months = (part(dates, "month") - 1).clip(min=0) + (part(dates, "day") - 1).clip(min=0) / DAYS
    return np.where(np.isnan(numbers), part(dates, "year") + months / MONTHS, numbers)
