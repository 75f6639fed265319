"""The report's details: the audit's evidence, the triples found wrong, the additions, the queues and the models."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kgmill.audit.outcome import Outcome
from kgmill.graph.naming import Names
from kgmill.graph.split import SPLIT_FORMAT
from kgmill.graph.tables import read_table
from kgmill.graph.validation import VALIDATION_FORMAT
from kgmill.io.files import read_json
from kgmill.io.pages import render
from kgmill.web import RESOURCES
from kgmill.web.charts import evidence_chart
from kgmill.web.model_figures import discovery_chart, learnt_rules, relation_figures
from kgmill.web.report.lists import Listed, save_list, triple_lists

TEMPLATE = Path(__file__).parent / "resources" / "details.html"
RULES_LISTED = 30


@dataclass(frozen=True)
class ReportInputs:
    """The files that the earlier stages wrote."""

    graph: Path
    validation: Path
    split: Path
    audit: Path
    queues: dict[str, Path]
    """The candidates, implied, suspects, breaches and duplicates."""
    rules: Path
    """This file is absent when DRaM is off."""
    evaluation: Path
    by_relation: Path
    discovery: Path
    label_free: Path
    constraints: Path
    notes: Sequence[str] = ()
    """What a reader of the models' figures must know, besides what the evaluation says."""


def report_details(inputs: ReportInputs, lists: Path) -> str:
    """Return the HTML that goes under the report's headline, and fill the folder `lists` with the files it links to.

    Both depend on nothing but the inputs.
    """
    shutil.rmtree(lists, ignore_errors=True)
    lists.mkdir(parents=True)
    outcome, evaluation, rules = Outcome.load(inputs.audit), read_json(inputs.evaluation), learnt_rules(inputs.rules)
    names = Names.of(inputs.graph, [read_table(inputs.graph / "relations", ["id"])["id"].to_pylist()])
    return render(
        TEMPLATE,
        RESOURCES,
        **triple_lists(inputs.graph, inputs.audit, inputs.queues, lists),
        outcome=outcome,
        relation_name=names.relations,
        rules=save_list(lists, "rules", rules, RULES_LISTED, len(rules)) if len(rules) else Listed([], 0),
        validation=VALIDATION_FORMAT.read(inputs.validation),
        constraints=read_table(inputs.constraints).to_pylist() if inputs.constraints.exists() else [],
        split=SPLIT_FORMAT.read(inputs.split),
        evaluation=evaluation | {"notes": [*inputs.notes, *evaluation.get("notes", ())]},
        relations=relation_figures(inputs.by_relation, names.relation, list(evaluation.get("sampled_members", ()))),
        label_free=read_json(inputs.label_free),
        evidence_chart=evidence_chart,
        discovery_chart=discovery_chart(inputs.discovery, outcome.gates[0].threshold),
    )
