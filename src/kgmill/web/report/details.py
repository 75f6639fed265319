"""The report's details: the audit's evidence, the triples found wrong, the additions and the models."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow.compute as pc

from kgmill.audit.outcome import ADDITIONS, REJECTED_PROPOSAL, SAMPLE, WITHHELD, Outcome
from kgmill.graph.naming import Names
from kgmill.graph.split import SPLIT_FORMAT
from kgmill.graph.tables import TRIPLE, read_table
from kgmill.graph.validation import VALIDATION_FORMAT
from kgmill.io.files import read_json
from kgmill.io.pages import render
from kgmill.io.sql import database
from kgmill.web.report.charts import Chart, evidence_chart, precision_chart

TEMPLATE = Path(__file__).parent / "resources" / "details.html"
BEST_LISTED = 200
"""A ranked list shows this many of its best rows."""
WRONG_LISTED = 10_000
"""A list of wrong triples is complete up to this length. Only a label file or a reference gives more."""
MIN_RULE_SUPPORT = 10
"""A rule with fewer supporting triples is left out, since its confidence means little."""
MIN_PRECISION_DRAWN = 0.5
"""The discovery curve ends once it has fallen below this for good."""

# The query of each list of triples, and the most rows that the list shows.
LISTS = {
    "source_errors": (f"from withheld where kind != '{REJECTED_PROPOSAL}'", WRONG_LISTED),
    "rejected_proposals": (f"from withheld where kind = '{REJECTED_PROPOSAL}'", WRONG_LISTED),
    "unsure": ("from sample where unsure", WRONG_LISTED),
    "additions": ("from additions where origin != 'implied'", BEST_LISTED),
    "implied": ("from additions where origin = 'implied'", BEST_LISTED),
    "candidates": (
        """
        from (select *, row_number() over () as place from candidates)
        anti join withheld using (head, relation, tail)
        anti join additions using (head, relation, tail)
        order by place
        """,
        BEST_LISTED,
    ),
    "suspects": ("from suspects", BEST_LISTED),
}

Row = dict[str, Any]


@dataclass(frozen=True)
class ReportInputs:
    """The files that the earlier stages wrote."""

    graph: Path
    validation: Path
    split: Path
    audit: Path
    candidates: Path
    suspects: Path
    rules: Path
    """This file is absent when DRaM is off."""
    evaluation: Path
    discovery: Path
    label_free: Path
    constraints: Path


@dataclass(frozen=True)
class TripleList:
    """The first rows of a list of triples, and the length of the whole list."""

    rows: list[Row]
    total: int


def report_details(inputs: ReportInputs) -> str:
    """Return the HTML that goes under the report's headline. It depends on nothing but the inputs."""
    outcome = Outcome.load(inputs.audit)
    strata = [stratum.name for stratum in outcome.estimate.strata] if outcome.estimate else []
    return render(
        TEMPLATE,
        **_triple_lists(inputs),
        outcome=outcome,
        relation_name=Names.of(inputs.graph, [strata]).relations,
        rules=_best_rules(inputs.rules),
        validation=VALIDATION_FORMAT.read(inputs.validation),
        constraints=read_table(inputs.constraints).to_pylist() if inputs.constraints.exists() else [],
        split=SPLIT_FORMAT.read(inputs.split),
        evaluation=read_json(inputs.evaluation),
        label_free=read_json(inputs.label_free),
        evidence_chart=evidence_chart,
        discovery_chart=_discovery_chart(inputs.discovery, outcome.gates[0].threshold),
    )


def _triple_lists(inputs: ReportInputs) -> dict[str, TripleList]:
    """Return each of the `LISTS`. A row's `parts` hold the id and the name of its head, relation and tail."""
    tables = {"withheld": WITHHELD, "sample": SAMPLE, "additions": ADDITIONS}
    audit_tables = {name: inputs.audit / file for name, file in tables.items()}
    lists = {}
    with database(None, candidates=inputs.candidates, suspects=inputs.suspects, **audit_tables) as connection:
        for name, (query, limit) in LISTS.items():
            relation = connection.sql(query)
            lists[name] = TripleList(relation.limit(limit).to_arrow_table().to_pylist(), len(relation))
    rows = [row for listed in lists.values() for row in listed.rows]
    triples = [[row[column] for column in TRIPLE] for row in rows]
    names = Names.of(inputs.graph, triples)
    for row, triple in zip(rows, triples, strict=True):
        row["parts"] = list(zip(triple, names.triple(triple), strict=True))
    return lists


def _discovery_chart(path: Path, threshold: float) -> Chart | None:
    curve = [(point["proposed"], point["precision"]) for point in read_json(path)]
    high_enough = [place for place, (_, precision) in enumerate(curve) if precision >= MIN_PRECISION_DRAWN]
    if high_enough:
        first_too_low = high_enough[-1] + 1
        curve = curve[: first_too_low + 1]
    return precision_chart(curve, threshold) if curve else None


def _best_rules(path: Path) -> list[Row]:
    if not path.exists():
        return []
    rules = read_table(path).filter(pc.field("support") >= MIN_RULE_SUPPORT)
    best_first = rules.sort_by([("confidence", "descending"), ("support", "descending")])
    return list(best_first[:BEST_LISTED].to_pylist())
