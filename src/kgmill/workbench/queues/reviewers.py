"""Who has which row open, and what each person has skipped. It lasts as long as the server."""

import threading
import time
from collections import defaultdict

from kgmill.labelling.queue import LEASE_SECONDS
from kgmill.labels.store import Queue, Triple, person_key


class Reviewers:
    """Keeps people who work on one queue at once from getting the same next card."""

    def __init__(self) -> None:
        self._open: dict[str, tuple[str, Triple, float]] = {}
        self._skipped: defaultdict[tuple[Queue, str], set[Triple]] = defaultdict(set)
        self.lock = threading.RLock()
        """Hold it from choosing a row until that row is opened."""

    def open(self, annotator: str, triple: Triple) -> None:
        """Note that a person is looking at a row."""
        with self.lock:
            self._open[person_key(annotator)] = annotator, triple, time.monotonic()

    def held_by_others(self, annotator: str | None) -> dict[Triple, str]:
        """Return the rows that other people have opened in the last few minutes, each with the person's name."""
        since, asker = time.monotonic() - LEASE_SECONDS, person_key(annotator or "")
        with self.lock:
            return {triple: name for key, (name, triple, at) in self._open.items() if key != asker and at > since}

    def skipped(self, queue: Queue, annotator: str | None) -> list[Triple]:
        """Return the rows that a person has skipped."""
        with self.lock:
            return list(self._skipped.get((queue, person_key(annotator or "")), ()))

    def set_skipped(self, queue: Queue, annotator: str, triple: Triple, is_skipped: bool) -> bool:
        """Skip a row for one person, or bring it back. Return whether it was skipped before."""
        with self.lock:
            skipped = self._skipped[queue, person_key(annotator)]
            was_skipped = triple in skipped
            (skipped.add if is_skipped else skipped.discard)(triple)
            return was_skipped
