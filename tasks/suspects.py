"""Write the suspects: what `doubt` found, in the order that the verdicts so far suggest. This takes seconds."""

from kgmill.io.files import write_parquet
from kgmill.llm.settings import LlmSettings

from . import paths
from .opinions import gather_opinions, opinion_sources
from .stage import Stage, is_experiment


def run() -> None:
    """Learn from the source's removals, models' verdicts and people's labels, and order the suspects for review."""
    from kgmill.completion.suspects.files import read_doubts
    from kgmill.labels.store import LabelStore
    from kgmill.learning.edits import learn_from_edits
    from kgmill.learning.opinions import suspects_with_opinions, with_opinion_columns
    from kgmill.learning.suspects import order_suspects, suspect_queue

    doubts, memory = read_doubts(paths.DOUBT), paths.PAST_QUEUES / "suspects"
    queue = suspect_queue(
        doubts, lambda triples: learn_from_edits(triples, memory, paths.TRIPLES, "removed", not is_experiment())
    )
    opinions = gather_opinions(doubts, "suspects")
    queue = suspects_with_opinions(queue, opinions)
    queue.save(paths.SUSPECT_QUEUE)
    ordered = order_suspects(doubts, queue, LabelStore(paths.LABELS).answers)
    write_parquet(paths.SUSPECTS, with_opinion_columns(ordered, opinions))


STAGE = Stage(
    "suspects",
    run,
    deps=(paths.DOUBT, paths.GRAPH),
    params=(LlmSettings,),
    outs=(paths.SUSPECTS, paths.SUSPECT_QUEUE),
    external=opinion_sources,
)
