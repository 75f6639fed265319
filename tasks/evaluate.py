"""Measure each member, the fusion and discovery on held-out triples."""

from kgmill.completion.settings import CompleteSettings, EvaluateSettings
from kgmill.io.files import write_json
from kgmill.logic.settings import LogicSettings
from kgmill.runtime.progress import say

from . import paths
from .folders import pinned, training_folders
from .fuse import MEMBER_INPUTS, member_plugins
from .logic import REASONER_INPUTS
from .stage import Plot, Stage, load, workers

METRICS = paths.METRICS / "evaluate.json"
BY_RELATION = paths.METRICS / "relations.json"
CALIBRATION = paths.PLOTS / "calibration.json"
DISCOVERY = paths.PLOTS / "discovery.json"


def run() -> None:
    """Write the metrics and the plots, and say the main figures."""
    from kgmill.completion.evaluation import evaluate

    report = evaluate(
        training_folders(), load(EvaluateSettings), load(CompleteSettings), workers(STAGE.name), load(LogicSettings)
    )
    write_json(METRICS, report.metrics)
    write_json(BY_RELATION, report.by_relation)
    write_json(CALIBRATION, report.calibration)
    write_json(DISCOVERY, report.discovery)
    if ranked := report.metrics.get("link_prediction"):
        say("MRR: " + ", ".join(f"{name} {figures['mrr']:.3f}" for name, figures in ranked.items()))
    for note in report.metrics["notes"]:
        say(note)


STAGE = Stage(
    "evaluate",
    run,
    deps=(
        *MEMBER_INPUTS,
        *(paths.FUSE, paths.DISCOVERY),
        *(paths.TRAIN, paths.VALID, paths.TEST, *pinned(*REASONER_INPUTS, paths.CLASSIFICATION)),
    ),
    params=(EvaluateSettings, CompleteSettings, LogicSettings),
    metrics=(METRICS, BY_RELATION),
    plots=(Plot(CALIBRATION, x="predicted", y="observed"), Plot(DISCOVERY, x="found", y="precision")),
    external=member_plugins,
)
