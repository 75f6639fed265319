"""The memory of past queues, by which a source's own edits become verdicts.

A folder keeps one open snapshot: the queue's rows with the features that they had then. Each run compares it with the
source. Once the source has moved on, the snapshot is cut down to its edited rows and a sample of the others, and
today's queue takes its place. Files are named for their content, so the folders of two clones merge.
"""

import hashlib
from collections.abc import Collection
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from kgmill.graph.tables import TRIPLE, read_table
from kgmill.io.files import replacing
from kgmill.io.records import RecordFormat
from kgmill.io.sql import database
from kgmill.labels.store import Triple
from kgmill.learning.queue import PRIOR, Queue
from kgmill.learning.weak import with_edits

SNAPSHOT = RecordFormat("the record of a past queue")
EDITED, WEIGHT = "row was edited", "row stands for"
"""The further columns of a closed snapshot."""
DEEPEST = 60_000
"""A snapshot holds at most this many rows, from the top."""
STEPS_PER_UNIT = 8
"""Features are rounded to this, which makes a snapshot several times smaller."""
CLOSING_SHARE, FEWEST_TO_CLOSE = 0.01, 30
"""A snapshot closes once this share of its rows, and at least so many, have been edited."""
COMPARED, LEAST_SHARED = 2000, 0.5
"""It also closes once it holds less than this share of today's first rows."""
MOST_EDITED, OTHERS_PER_EDIT = 3000, 4
"""What a closed snapshot keeps."""
MOST_CLOSED = 12
DIGEST_LENGTH = 12

Edit = Literal["added", "removed"]


class Snapshot(NamedTuple):
    """A past queue, with what the source has done to its rows."""

    record: Path
    number: int
    is_open: bool
    rows: pa.Table
    edited: NDArray[np.bool_]
    weights: NDArray[np.float64]
    """How many rows each stands for. It is 0 where an edit is to be ignored."""


def learn_from_edits(
    queue: Queue, folder: Path, triples: Path, hit: Edit, record: bool = True, ignored: Collection[Triple] = ()
) -> Queue:
    """Return the queue reordered by the edits that the source has made since earlier runs, and remember this run.

    `triples` are the source's as it is now. `hit` is the edit that shows a row to be what the queue looks for.
    `ignored` are triples whose edit says nothing new, because kgmill itself proposed it in a release.
    """
    snapshots = [_read(path, triples, hit, ignored) for path in sorted(folder.glob("[0-9]*.json"))]
    reordered = queue
    if edited := [each for each in snapshots if each.edited.any()]:
        past = pa.concat_tables([each.rows for each in edited], promote_options="permissive")
        outcomes = np.concatenate([each.edited for each in edited])
        reordered = with_edits(queue, past, outcomes, np.concatenate([each.weights for each in edited]))
    if record:
        _remember(queue, folder, snapshots)
    return reordered


def _read(record: Path, triples: Path, hit: Edit, ignored: Collection[Triple]) -> Snapshot:
    content, rows = SNAPSHOT.read(record), read_table(record.with_suffix(".parquet"))
    with database(source=triples) as db:
        db.register("past", rows.select(TRIPLE).append_column("position", pa.arange(0, len(rows))))
        kept = db.sql("select position from past semi join source using (head, relation, tail)").fetchnumpy()
    edited = np.isin(np.arange(len(rows)), kept["position"], invert=hit == "removed")
    if content["open"]:
        counts = np.ones(len(rows), np.bool_)
        counts[edited] = [triple not in ignored for triple in Queue(rows.filter(edited)).triples]
        return Snapshot(record, content["number"], True, rows, edited & counts, counts.astype(np.float64))
    # An edit that the source has taken back no longer counts.
    edited &= rows[EDITED].to_numpy()
    weights = rows[WEIGHT].to_numpy()
    return Snapshot(record, content["number"], False, rows.drop_columns([EDITED, WEIGHT]), edited, weights)


def _remember(queue: Queue, folder: Path, snapshots: list[Snapshot]) -> None:
    """Close the open snapshots that are out of date, and open one on today's queue if none is left."""
    today = _rounded(queue.table.take(np.argsort(-queue.table[PRIOR].to_numpy(), kind="stable")[:DEEPEST]))
    current = [each for each in snapshots if each.is_open and _is_current(each, today)][-1:]
    closed = [each for each in snapshots if not each.is_open]
    outdated = [each for each in snapshots if each.is_open and not (current and each is current[0])]
    if not current and len(today):
        _write(folder, today, max((each.number for each in snapshots), default=0) + 1, is_open=True)
    for snapshot in outdated:
        if snapshot.edited.any():
            _write(folder, _cut_down(snapshot), snapshot.number, is_open=False)
    for snapshot in (*outdated, *closed[:-MOST_CLOSED]):
        snapshot.record.unlink()
        snapshot.record.with_suffix(".parquet").unlink()


def _is_current(snapshot: Snapshot, today: pa.Table) -> bool:
    first = Queue(today.slice(0, COMPARED)).triples
    shared = len(set(Queue(snapshot.rows).triples).intersection(first))
    has_few_edits = snapshot.edited.sum() < max(FEWEST_TO_CLOSE, CLOSING_SHARE * len(snapshot.rows))
    # Closing a snapshot is also how an ignored edit stays ignored.
    return bool(snapshot.weights.all() and has_few_edits and shared >= LEAST_SHARED * len(first))


def _cut_down(snapshot: Snapshot) -> pa.Table:
    """Return a snapshot's edited rows and a sample of the others, each with the number of rows that it stands for."""
    rng, weights = np.random.default_rng(0), np.zeros(len(snapshot.rows))
    hits = min(MOST_EDITED, int(snapshot.edited.sum()))
    for is_edited, most in ((True, hits), (False, OTHERS_PER_EDIT * max(hits, FEWEST_TO_CLOSE))):
        rows = np.flatnonzero((snapshot.edited == is_edited) & (snapshot.weights > 0))
        weights[rng.permutation(rows)[:most]] = max(1, len(rows) / most)
    table = snapshot.rows.append_column(EDITED, pa.array(snapshot.edited)).append_column(WEIGHT, pa.array(weights))
    return table.filter(weights > 0)


def _rounded(table: pa.Table) -> pa.Table:
    for position, field in enumerate(table.schema):
        if pa.types.is_floating(field.type):
            values = np.round(table[field.name].to_numpy() * STEPS_PER_UNIT) / STEPS_PER_UNIT
            table = table.set_column(position, field.name, pa.array(values, pa.float32()))
    return table


def _write(folder: Path, rows: pa.Table, number: int, is_open: bool) -> None:
    buffer = pa.BufferOutputStream()
    pq.write_table(rows.combine_chunks(), buffer, compression="zstd")
    content = buffer.getvalue()
    record = folder / f"{number:06}-{hashlib.sha256(content).hexdigest()[:DIGEST_LENGTH]}.json"
    with replacing(record.with_suffix(".parquet")) as scratch:
        scratch.write_bytes(content)
    SNAPSHOT.write(record, {"number": number, "open": is_open})  # A snapshot exists once its record does.
