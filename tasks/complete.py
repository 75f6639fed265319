"""Write the candidates: what `discover` found, in the order that the verdicts so far suggest. This takes seconds."""

from kgmill.io.files import write_parquet
from kgmill.llm.settings import LlmSettings
from kgmill.logic.constraints.settings import ConstraintSettings
from kgmill.runtime.progress import say

from . import paths
from .folders import folders
from .opinions import gather_opinions, opinion_sources
from .stage import Stage, is_experiment, load


def run() -> None:
    """Learn from the source's edits, models' verdicts and people's labels, and give each candidate a chance."""
    from kgmill.completion.duplicates.known import new_under_every_id
    from kgmill.completion.files import read_candidates
    from kgmill.graph.support import resting_on
    from kgmill.graph.tables import TRIPLE, denied_triples, read_table
    from kgmill.labels.repairs import judged_pairs
    from kgmill.labels.store import LabelStore
    from kgmill.learning import candidates
    from kgmill.learning.edits import learn_from_edits
    from kgmill.learning.opinions import candidates_with_opinions, with_opinion_columns
    from kgmill.logic.forbidden import without_stated_breaches

    found, store = read_candidates(folders().discovery, denied_triples(paths.GRAPH)), LabelStore(paths.LABELS)
    found = new_under_every_id(found, paths.GRAPH, read_table(paths.DUPLICATES), judged_pairs(store))
    found = without_stated_breaches(found, paths.GRAPH, load(ConstraintSettings))
    queue = candidates.candidate_queue(found)
    memory = paths.PAST_QUEUES / "candidates"
    queue = learn_from_edits(queue, memory, paths.TRIPLES, "added", not is_experiment(), _released_additions())
    opinions = gather_opinions(found, "candidates")
    queue = candidates_with_opinions(queue, opinions)
    doubted = candidates.unfit_to_support(read_table(paths.DOUBTS, [*TRIPLE, "suspicion"]), store.answers)
    queue = candidates.with_support_lost(queue, resting_on(found, doubted))
    queue.save(paths.CANDIDATE_QUEUE)
    ordered = candidates.ordered_candidates(found, queue, store.answers)
    write_parquet(paths.CANDIDATES, with_opinion_columns(ordered, opinions))
    say(f"{len(ordered):,} candidates are in {paths.CANDIDATES}.")


def _released_additions() -> set[tuple[str, str, str]]:
    """Return what the latest release added. A source that takes those over has not judged them."""
    import pyarrow.parquet as pq

    from kgmill.graph.tables import TRIPLE
    from kgmill.release.store import LATEST, TRIPLES

    if not (file := paths.RELEASES / LATEST / TRIPLES).is_file():
        return set()
    added = pq.read_table(file, columns=list(TRIPLE), filters=[("origin", "!=", "source")])
    return set(zip(*added.to_pydict().values(), strict=True))


STAGE = Stage(
    "complete",
    run,
    deps=(paths.DISCOVERY, paths.UPDATE, paths.DOUBTS, paths.DUPLICATES, paths.GRAPH),
    params=(ConstraintSettings, LlmSettings),
    outs=(paths.CANDIDATES, paths.CANDIDATE_QUEUE),
    external=opinion_sources,
)
