"""A queue with the verdicts on it: each row's status, and the views that filters make of it."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated, Literal, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, Field, StringConstraints

from kgmill.audit.outcome import ADDITIONS
from kgmill.graph.tables import TRIPLE, read_table
from kgmill.labels.store import Label, Queue, Triple, Votes
from kgmill.learning import queue as learning
from kgmill.serving.graph_view import Ints, Mask
from kgmill.tasks import paths
from kgmill.workbench.queues.constraints import decided
from kgmill.workbench.queues.kinds import KINDS, QueueKind
from kgmill.workbench.queues.ordering import LiveOrder, Ranking
from kgmill.workbench.queues.table import QueueTable, Sort, as_triples
from kgmill.workbench.view import WorkspaceView

Status = Literal["open", "accepted", "rejected", "corrected", "unsure", "skipped", "certified", "dismissed"]
"""A certified row is released on the strength of a sample, and a dismissed one breaks a dismissed constraint."""
STATUSES: tuple[Status, ...] = get_args(Status)
_OF_ANSWER: dict[str, Status] = {"correct": "accepted", "wrong": "rejected", "unsure": "unsure"}
Typed = Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000)]


class Filters(BaseModel):
    """Which of a queue's rows to show, and in what order."""

    search: Typed = Field("", description="Words that must all occur in the names, aliases or ids of a row.")
    relation: Typed = Field("", description="A relation's id or name.")
    entity: Typed = Field("", description="The id or name of the head or the tail.")
    reason: Typed = Field("", description="A kind of reason, a constraint's id, or text that the reason holds.")
    status: Status | Literal["all"] = "open"
    sort: Sort = Field("best", description="`best` follows the verdicts. `highest` and `lowest` go by the score.")


@dataclass(frozen=True)
class Selection:
    """The rows that some filters leave, in order."""

    rows: Ints
    statuses: Ints
    """For every row of the queue, its position in STATUSES."""
    ranking: Ranking
    masks: dict[str, Mask]
    """The rows that each filter lets through."""

    def counts(self, facet: str, codes: Ints, size: int) -> Ints:
        """Count a facet's values among the rows that the other filters leave, as choosing each value would."""
        others = [mask for name, mask in self.masks.items() if name != facet]
        return np.bincount(codes[np.logical_and.reduce(others)] if others else codes, minlength=size)


class Review:
    """One queue as a run left it, and the verdicts since. `catch_up` needs the labels' lock, and nothing else does."""

    def __init__(self, view: WorkspaceView, kind: QueueKind) -> None:
        file, graph = view.root / kind.file, view.graph()
        self.is_written = file.exists()
        rows = as_triples(kind, read_table(file) if self.is_written else None)
        with view.labels() as store:
            reviewed = {label.triple for label in store.history if label.queue == kind.name}
            reviewed.intersection_update(store.answers)
        self.table = QueueTable(kind, _with_triples(rows, reviewed), graph)
        learner = view.root / kind.learner_file
        can_learn = learner.exists() and "chance" in kind.scores
        self.order = LiveOrder(self.table, learning.Queue.load(learner) if can_learn else None)
        self._unjudged = np.zeros(len(self.table), np.int8)
        if kind.name in ("candidates", "implied") and (additions := view.root / paths.AUDIT / ADDITIONS).exists():
            released = read_table(additions, [*TRIPLE, "origin"]).to_pydict().values()
            certified = [(h, r, t) for h, r, t, origin in zip(*released, strict=True) if origin != "verified"]
            self._unjudged[self.table.find(certified)[0]] = STATUSES.index("certified")
        if kind.name == "breaches" and "constraint" in rows.column_names:
            dismissed = pa.array(
                [key for key, decision in decided(view).items() if decision == "dismissed"], pa.string()
            )
            self._unjudged[np.asarray(pc.is_in(self.table.table["constraint"], dismissed))] = STATUSES.index(
                "dismissed"
            )
        self._statuses = self._unjudged
        self._counted: list[Label] | None = None
        with view.labels() as store:
            self.catch_up(store)
        self.order.latest(patience=None)

    def catch_up(self, votes: Votes) -> None:
        """Take in the labels that have been stored since the last call, by anyone."""
        history, counted = votes.history, self._counted or []
        only_added = len(history) >= len(counted) and (not counted or history[len(counted) - 1] is counted[-1])
        if only_added and len(history) == len(counted) and self._counted is not None:
            return
        triples = list({label.triple for label in history[len(counted) if only_added else 0 :]})
        rows, numbers = self.table.find(triples)
        statuses = (self._statuses if only_added else self._unjudged).copy()
        for row, number in zip(rows.tolist(), numbers.tolist(), strict=True):
            status = status_of(votes, triples[number])
            statuses[row] = STATUSES.index(status) if status else self._unjudged[row]
        if len(rows) or not only_added or self._counted is None:
            self.order.follow(votes.answers)
        self._statuses, self._counted = statuses, list(history)

    def is_judged_since(self, selection: Selection, row: int) -> bool:
        """Return whether a verdict has changed a row's status since the selection was made."""
        return bool(selection.statuses[row] not in (self._statuses[row], STATUSES.index("skipped")))

    def select(self, filters: Filters, skipped: Collection[Triple] = (), patience: float | None = 0) -> Selection:
        """Return the rows that the filters leave. `patience` is how many seconds to wait for the newest order."""
        table, statuses = self.table, self._statuses
        if skipped:
            rows, statuses = table.find(skipped)[0], statuses.copy()
            statuses[rows[statuses[rows] == self._unjudged[rows]]] = STATUSES.index("skipped")
        masks = {}
        if filters.search:
            masks["search"] = table.searched(filters.search)
        if filters.relation:
            masks["relation"] = table.relations.matching(filters.relation)[table.relation_codes]
        if filters.entity:
            masks["entity"] = table.with_entity(filters.entity)
        if filters.reason:
            masks["reason"] = table.with_reason(filters.reason)
        if filters.status != "all":
            masks["status"] = statuses == STATUSES.index(filters.status)
        ranking = self.order.latest(patience)
        match filters.sort:
            case "best":
                order = ranking.order
            case "highest":
                order = ranking.by_score
            case "lowest":
                known = int(np.isfinite(ranking.scores).sum())
                order = np.concatenate([ranking.by_score[:known][::-1], ranking.by_score[known:]])
            case _:
                order = table.by_name(filters.sort)
        rows = order[np.logical_and.reduce(list(masks.values()))[order]] if masks else order
        return Selection(rows, statuses, ranking, masks)


def review_of(view: WorkspaceView, name: Queue) -> Review:
    """Return a queue as it is now, with every verdict so far."""
    kind = KINDS[name]
    inputs = [kind.file, kind.learner_file, paths.TRIPLES, *paths.VOCABULARY]
    if name in ("candidates", "implied"):
        inputs.append(paths.AUDIT / ADDITIONS)
    if name == "breaches":
        inputs.append(paths.PARAMS)
    review = view.cached(("queue", name), inputs, lambda: Review(view, kind))
    with view.labels() as store:
        review.catch_up(store)
    return review


def status_of(votes: Votes, triple: Triple) -> Status | None:
    """Return what people's verdicts on a triple come to, if it has any."""
    if (answer := votes.answers.get(triple)) == "wrong" and votes.right_value(triple):
        return "corrected"
    return _OF_ANSWER[answer] if answer else None


def _with_triples(table: pa.Table, triples: Collection[Triple]) -> pa.Table:
    """Add the triples that the table lacks. A run drops what was rejected, and its verdict must stay within reach."""
    if not triples:
        return table
    wanted = pa.table(dict(zip(TRIPLE, zip(*sorted(triples), strict=True), strict=True)))
    near = table.select(TRIPLE).filter(pc.is_in(table["head"], wanted["head"].combine_chunks()))
    lost = wanted.join(near, TRIPLE, join_type="left anti", use_threads=False)
    return pa.concat_tables([table, lost], promote_options="default")
