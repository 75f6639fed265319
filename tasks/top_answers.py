"""List the fusion's first answers to the held-out queries, if the audit is to estimate their accuracy."""

from kgmill.audit.settings import AuditSettings
from kgmill.completion.settings import EvaluateSettings
from kgmill.io.files import write_parquet

from . import paths
from .folders import pinned, training_folders
from .fuse import MEMBER_INPUTS, member_plugins
from .stage import Stage, load, workers


def run() -> None:
    """Write the answers, or an empty table. It is a stage of its own, so the audit need not wait for `evaluate`."""
    import pyarrow as pa

    from kgmill.graph.tables import TRIPLE

    answers = pa.schema([(column, pa.string()) for column in TRIPLE]).empty_table()
    if load(AuditSettings).top_answers:
        from kgmill.completion.evaluation import top_answers

        answers = top_answers(training_folders(), load(EvaluateSettings), workers(STAGE.name))
    write_parquet(paths.TOP_ANSWERS, answers)


STAGE = Stage(
    "top_answers",
    run,
    deps=(
        *MEMBER_INPUTS,
        *(paths.FUSE, paths.TRAIN, paths.VALID, paths.TEST),
        *pinned(paths.TRIPLES, paths.GRAPH / "denied"),
    ),
    params=(EvaluateSettings,),
    switches=((AuditSettings, "top_answers"),),
    outs=(paths.TOP_ANSWERS,),
    external=member_plugins,
)
