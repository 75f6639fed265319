"""The annotation queue: who labels what next on the page, and what each of them may undo."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from kgmill.audit.findings import Purpose, Work
from kgmill.audit.outcome import Outlook
from kgmill.audit.statistics import Verdict
from kgmill.errors import KgmillError
from kgmill.labelling.live_audit import LiveAudit
from kgmill.labels.store import Answer, Label, Triple, person_key
from kgmill.labels.task_keys import task_key

LEASE_SECONDS = 180
"""An entity goes to someone else after this long with no answer, or sooner if nothing else is needed."""
LONGEST_SECONDS = 600
"""The most time that one answer is credited with. Any longer was a break."""
CARD_SIZE = 8
"""The most triples that are shown at once."""

View = dict[str, Any]
"""What the page's script needs to draw itself."""


@dataclass(frozen=True)
class Card:
    """The triples of one entity that are shown together."""

    triples: list[Triple]
    purpose: Purpose


@dataclass(frozen=True)
class Standing:
    """Where the audit stood when a page last asked."""

    verdict: Verdict
    purpose: Purpose | None
    labels_wanted: int
    outlooks: list[Outlook]
    moment: float
    """In seconds since 1970."""


@dataclass
class AnnotatorState:
    """One annotator in one browser tab."""

    name: str
    card: Card | None = None
    on_screen: Triple | None = None
    last_active: float = float("-inf")
    skipped: set[Triple] = field(default_factory=set)
    """The triples that are left to colleagues."""
    shown: dict[str, tuple[Card, Triple]] = field(default_factory=dict)
    """The triples that this tab has been asked about, by their keys. Only these can be answered."""
    answered: list[tuple[Card, Label]] = field(default_factory=list)
    """This tab's answers, oldest first. Only these can be undone."""
    undone: list[tuple[Card, Triple]] = field(default_factory=list)
    """Each undone triple is asked about again, even if the audit no longer needs it."""


class AnnotationQueue:
    """Deals an audit's triples out to annotators. Many threads may call it, while other processes write labels.

    `tab` is any text that tells an annotator's browser tabs apart.
    """

    def __init__(self, audit: LiveAudit) -> None:
        self._audit = audit
        self._states: dict[tuple[str, str], AnnotatorState] = {}
        self._lock = threading.Lock()
        self.standing: Standing | None = None

    @property
    def graph(self) -> Path:
        """Return the folder of the graph that is audited."""
        return self._audit.paths.graph

    @property
    def finished(self) -> bool:
        """Return whether nothing is left to label, even for someone new."""
        with self._lock:
            self._refresh()
            self._audit.double_check()
            return not self._audit.work() and not self._audit.second_opinions("").needed

    def closing_message(self) -> str:
        """Return where the audit stands and what to run next."""
        with self._lock:
            self._refresh()
            self._audit.double_check()
            return self._audit.closing_message()

    def view(self, annotator: str, tab: str = "", idle: bool = False) -> View:
        """Return what the annotator should see now. A tab that asks while it is `idle` does not renew its lease."""
        with self._serving(annotator, tab, idle) as state:
            return self._view(state)

    def triple_of(self, annotator: str, task: str, tab: str = "") -> Triple:
        """Return the triple that this tab was shown under the key `task`."""
        with self._serving(annotator, tab) as state:
            return self._shown(state, task)[1]

    def answer(
        self,
        annotator: str,
        task: str,
        answer: Answer,
        seconds: float,
        tab: str = "",
        note: str | None = None,
        right_value: str | None = None,
    ) -> View:
        """Store an answer about the triple whose key is `task`. It is on the disk when this returns."""
        with self._serving(annotator, tab) as state:
            card, triple = self._shown(state, task)
            if self._audit.store.current(triple, annotator):
                return self._view(state, f"Not saved: {annotator} has answered that one elsewhere in the meantime.")
            label = Label(
                triple=triple,
                answer=answer,
                annotator=annotator,
                via="page",
                seconds=round(min(seconds, LONGEST_SECONDS), 1),
                note=note or None,
                right_value=right_value,
            )
            self._audit.store.add([label])
            if stored := self._audit.store.current(triple, annotator):
                state.answered.append((card, stored))
            return self._view(state)

    def skip(self, annotator: str, task: str, tab: str = "", note: str | None = None) -> View:
        """Leave a triple to a colleague, who will see the note. It stays in the sample, unlabelled."""
        with self._serving(annotator, tab) as state:
            _, triple = self._shown(state, task)
            if note and not self._has_answered(state, triple):
                self._audit.store.add([Label(triple=triple, answer=None, annotator=annotator, via="page", note=note)])
            state.skipped.add(triple)
            state.undone = [each for each in state.undone if each[1] != triple]
            return self._view(state)

    def unskip(self, annotator: str, tab: str = "") -> View:
        """Ask this tab again about the triples that it skipped."""
        with self._serving(annotator, tab) as state:
            state.skipped.clear()
            return self._view(state)

    def carry_on(self, annotator: str, tab: str = "") -> View:
        """Record that the graph has passed, and go on to the additions."""
        with self._serving(annotator, tab) as state:
            if self._audit.can_open_rounds():
                self._audit.record()
            return self._view(state)

    def undo(self, annotator: str, tab: str = "", task: str | None = None) -> View:
        """Withdraw this tab's last answer and ask again. If `task` is given, it must be that answer's key."""
        with self._serving(annotator, tab) as state:
            if not state.answered or task not in (None, task_key(state.answered[-1][1].triple)):
                return self._view(state, "Nothing was undone.")
            card, label = state.answered[-1]
            notice = "Nothing was undone: that answer has been changed elsewhere since."
            if self._audit.store.current(label.triple, annotator) == label:
                self._audit.store.add([Label(triple=label.triple, answer=None, annotator=label.annotator, via="page")])
                state.undone.append((card, label.triple))
                notice = "Your answer to this statement is withdrawn. Please answer it again."
            state.answered.pop()
            return self._view(state, notice)

    def _refresh(self) -> None:
        if self._audit.refresh():
            for state in self._states.values():
                state.undone.clear()  # These may be triples of a source that has been replaced.

    @contextmanager
    def _serving(self, annotator: str, tab: str, idle: bool = False) -> Iterator[AnnotatorState]:
        """Hold the lock, bring the audit up to date, and yield the tab's state."""
        if not person_key(annotator):
            raise KgmillError("Your name is blank. Type it again.")
        with self._lock:
            self._refresh()
            state = self._states.setdefault((person_key(annotator), tab), AnnotatorState(annotator))
            if not idle:
                state.last_active = time.monotonic()
            yield state

    def _view(self, state: AnnotatorState, notice: str = "") -> View:
        work = self._audit.work()
        asked = self._choose_card(state, [self._audit.second_opinions(state.name), *([work] if work else [])])
        if not state.card and self._audit.double_check():
            return self._view(state, notice)
        verdict, left, outlooks = self._audit.verdict(), len(work.needed) if work else 0, self._audit.outlooks()
        purpose: Purpose | None = "changes" if self._audit.is_about_changes else work.purpose if work else None
        self.standing = Standing(verdict, purpose, left, outlooks, time.time())
        view: View = {
            "done": work.done if work else None,
            "left": left,
            "yours": len(state.answered),
            "notice": notice,
            "outlooks": [each.model_dump() for each in outlooks],
            "last": self._task(state.answered[-1][1].triple, state) if state.answered else None,
        }
        state.on_screen = asked[0] if asked else None
        if not state.card:
            return view | {
                "verdict": verdict,
                "purpose": purpose,
                "skipped": len(state.skipped.intersection(work.needed)) if work else 0,
                "can_carry_on": self._audit.can_open_rounds(),
                "message": self._audit.closing_message(),
            }
        state.shown |= {task_key(triple): (state.card, triple) for triple in asked}
        tasks = [self._task(t, state) for t in state.card.triples if t in asked or self._has_answered(state, t)]
        return {**view, "purpose": state.card.purpose, "current": task_key(asked[0]), "tasks": tasks}

    def _task(self, triple: Triple, state: AnnotatorState) -> View:
        (statement,) = self._audit.statements([triple])
        label = self._audit.store.current(triple, state.name)
        # A note that came with an answer would give the answer away, so only those left with a skip are shown.
        skips = [each for each in self._audit.store.by_triple.get(triple, ()) if each.note and not each.answer]
        return {
            "key": task_key(triple),
            "answer": label.answer if label else None,
            "pieces": statement.pieces,
            "notes": [{"annotator": each.annotator, "note": each.note} for each in skips],
            **asdict(statement),
        }

    def _has_answered(self, state: AnnotatorState, triple: Triple) -> bool:
        return self._audit.store.current(triple, state.name) is not None

    def _shown(self, state: AnnotatorState, task: str) -> tuple[Card, Triple]:
        if task not in state.shown:
            self._view(state)  # The page may have been drawn by the server that ran before this one.
        if task not in state.shown:
            raise KgmillError("That triple is no longer on your page. Reload it.")
        return state.shown[task]

    def _choose_card(self, state: AnnotatorState, works: list[Work]) -> list[Triple]:
        """Keep the annotator's card or deal another, and return those of its triples that await their answer."""
        state.undone = [(card, triple) for card, triple in state.undone if not self._has_answered(state, triple)]
        wanted = {triple for work in works for triple in (*work.needed, *work.spare)} - state.skipped
        if state.undone:
            state.card, undone = state.undone[-1]
            return [undone, *(triple for triple in state.card.triples if triple in wanted and triple != undone)]
        open_elsewhere = {other.on_screen for other in self._colleagues(state)} - {state.on_screen}
        asked = [t for t in state.card.triples if t in wanted and t not in open_elsewhere] if state.card else []
        if not asked:
            state.card = self._deal(state, works)
            return list(state.card.triples) if state.card else []
        return sorted(asked, key=lambda triple: triple != state.on_screen)

    def _deal(self, state: AnnotatorState, works: list[Work]) -> Card | None:
        """Return the most urgent entity that nobody else has open, with the triples of it that are needed.

        If others hold all that is needed, their triples are shared out, and last of all those on their screens. The
        gate stops at the first gap in its sample, so any other answer would not bring it nearer to a verdict.
        """
        colleagues = self._colleagues(state)
        held = {triple for other in colleagues if other.card for triple in other.card.triples}
        on_screens = {other.on_screen for other in colleagues if other.on_screen}
        for taken in (held, on_screens, set()):
            for work in works:
                if triples := [t for t in work.needed or work.spare if t not in taken and t not in state.skipped]:
                    head = triples[0][0]
                    card = Card([triple for triple in triples if triple[0] == head][:CARD_SIZE], work.purpose)
                    self._audit.statements(card.triples, soon=work.for_sheet())
                    return card
        return None

    def _colleagues(self, state: AnnotatorState) -> list[AnnotatorState]:
        """Return the other tabs whose leases still run."""
        since = time.monotonic() - LEASE_SECONDS
        return [other for other in self._states.values() if other is not state and other.last_active > since]
