"""What the stage `evaluate` measured, arranged for the macros of `model-figures.html`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kgmill.graph.tables import read_table
from kgmill.io.files import read_json
from kgmill.web.charts import Chart, precision_chart

FUSION = "fusion"
MIN_RULE_SUPPORT = 10
"""A rule with fewer supporting triples is left out, since its confidence means little."""
MIN_PRECISION_DRAWN = 0.5
"""The discovery curve ends once it has fallen below this for good."""
MRR_DECIMALS = 3
RULE_COLUMNS = ["rule", "head", "support", "confidence", "pca_confidence"]


@dataclass(frozen=True)
class RelationFigures:
    """How well one relation's held-out triples are ranked."""

    id: str
    name: str
    triples: int
    mrr: dict[str, float]
    """By member, ranking alone, and for the fusion."""
    best: list[str]
    """The members that do best alone."""
    gain: float
    """The fusion's MRR less theirs."""


def relation_figures(path: Path, name: Callable[[str], str], partly_measured: list[str]) -> list[RelationFigures]:
    """Return the figures of `relations.json`, for the relation with the most held-out triples first.

    A member that was measured on only some of the triples cannot be compared with the others, and is never the best.
    """
    figures = []
    for relation, measured in (read_json(path) if path.exists() else {}).items():
        mrr = {member: round(own["mrr"], MRR_DECIMALS) for member, own in measured["link_prediction"].items()}
        alone = {member: own for member, own in mrr.items() if member not in (FUSION, *partly_measured)}
        highest = max(alone.values(), default=mrr[FUSION])
        best = [member for member, own in alone.items() if own == highest]
        gain = round(mrr[FUSION] - highest, MRR_DECIMALS)
        figures.append(RelationFigures(relation, name(relation), measured["triples"], mrr, best, gain))
    return sorted(figures, key=lambda each: -each.triples)


def discovery_chart(path: Path, threshold: float) -> Chart | None:
    """Return the chart of `discovery.json`, as far as it is of interest, or None if it has no point."""
    curve = [(point["proposed"], point["precision"]) for point in read_json(path)] if path.exists() else []
    high_enough = [place for place, (_, precision) in enumerate(curve) if precision >= MIN_PRECISION_DRAWN]
    if high_enough:
        first_too_low = high_enough[-1] + 1
        curve = curve[: first_too_low + 1]
    return precision_chart(curve, threshold) if curve else None


def learnt_rules(path: Path) -> pa.Table:
    """Return DRaM's rules that have some support, the most confident first. There are none if DRaM is off."""
    if not path.exists():
        columns: dict[str, Any] = dict.fromkeys(RULE_COLUMNS, pa.array([], pa.string()))
        return pa.table(columns)
    rules = read_table(path, RULE_COLUMNS).filter(pc.field("support") >= MIN_RULE_SUPPORT)
    return rules.sort_by([("confidence", "descending"), ("support", "descending")])
