"""Write the suspects: what `doubt` found, in the order that the verdicts so far suggest. This takes seconds."""

from kgmill.io.files import write_parquet

from . import paths
from .stage import Stage, is_experiment


def run() -> None:
    """Learn from the source's removals, models' verdicts and people's labels, and order the suspects for review."""
    from kgmill.completion.suspects.files import read_doubts
    from kgmill.labels.model_verdicts import model_verdicts
    from kgmill.labels.store import LabelStore
    from kgmill.learning.edits import learn_from_edits
    from kgmill.learning.suspects import order_suspects, suspect_queue
    from kgmill.learning.weak import with_model_verdicts

    doubts, memory = read_doubts(paths.DOUBT), paths.PAST_QUEUES / "suspects"
    queue = suspect_queue(
        doubts, lambda triples: learn_from_edits(triples, memory, paths.TRIPLES, "removed", not is_experiment())
    )
    verdicts = {
        model: {triple: answer == "wrong" for triple, answer in own.items() if answer != "unsure"}
        for model, own in model_verdicts(paths.LABELS).items()
    }
    queue = with_model_verdicts(queue, verdicts)
    queue.save(paths.SUSPECT_QUEUE)
    write_parquet(paths.SUSPECTS, order_suspects(doubts, queue, LabelStore(paths.LABELS).answers))


STAGE = Stage(
    "suspects",
    run,
    deps=(paths.DOUBT, paths.TRIPLES),
    outs=(paths.SUSPECTS, paths.SUSPECT_QUEUE),
    # DVC hashes dependencies after a run, and would miss a label stored during it.
    external=lambda: [str(paths.LABELS)],
)
