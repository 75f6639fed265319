"""The audit as it is now, for a page that stays open while sources, settings and labels change."""

from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from kgmill.audit.auditor import auditing
from kgmill.audit.change_outcome import ChangeCheck
from kgmill.audit.changes.questions import describe_tasks
from kgmill.audit.findings import Work
from kgmill.audit.history.ledger import Ledger
from kgmill.audit.outcome import Outlook
from kgmill.audit.paths import AuditPaths
from kgmill.audit.settings import AuditSettings
from kgmill.audit.statistics import Verdict
from kgmill.errors import KgmillError
from kgmill.labels.second_opinions import second_opinions
from kgmill.labels.statements import Statement
from kgmill.labels.store import Label, LabelStore, Triple
from kgmill.serving.refreshing import stamps_of

Locate = Callable[[], tuple[AuditPaths, AuditSettings]]
"""Returns the audit's paths and its settings as they are on the disk at that moment."""


class LiveAudit:
    """Keeps the audit's samples in memory, and draws them again whenever one of their inputs has changed.

    An answer alone records no verdict, so a slip of the finger that decides the gate can still be undone.
    """

    def __init__(self, locate: Locate, estimate: bool, is_running: Callable[[], bool] = bool) -> None:
        self._locate, self._estimate, self._is_running = locate, estimate, is_running
        self._paths, self._settings = locate()
        self._labels_when_drawn: list[Label] = []
        self._statements: dict[Triple, Statement] = {}
        self._load(self._paths, self._settings)

    @property
    def store(self) -> LabelStore:
        """Return the store that the samples take their labels from."""
        return self._samples.oracle.store

    @property
    def paths(self) -> AuditPaths:
        """Return the audit's files."""
        return self._paths

    def refresh(self) -> bool:
        """Catch up with what other commands and people have done, and return whether the samples were drawn again."""
        paths, settings = self._locate()
        stamps = stamps_of(_inputs(paths, settings)), stamps_of([paths.audits])
        # A run deletes a stage's outputs before it writes them again, and people carry on meanwhile.
        is_rebuilding = bool(self._stamps[0].keys() - stamps[0].keys()) and self._is_running()
        changed = not is_rebuilding and (paths, settings, stamps) != (self._paths, self._settings, self._stamps)
        if changed:
            self._load(paths, settings)
        self.store.refresh()
        return changed

    def double_check(self) -> bool:
        """Draw the samples again if labels have changed, and return whether they had. It records nothing.

        Labels decide which deleted triples stay in a frame, so this comes before any verdict is shown. It reads the
        whole graph, which is too slow to do after every answer.
        """
        if self.store.history == self._labels_when_drawn:
            return False
        with auditing(self._paths, self._settings) as auditor:
            self._samples = auditor.samples
        self._labels_when_drawn = self.store.history
        return True

    def work(self) -> Work | None:
        """Return the triples that the gate, the open round or the estimate still needs."""
        if self._estimate:
            return next(iter(self._samples.estimate_work()), None)
        if self._samples.due():
            self.record()
        return self._samples.gate_work()

    def record(self) -> None:
        """Record what the labels so far decide, which opens the first rounds or moves them on."""
        self._load(self._paths, self._settings)

    def can_open_rounds(self) -> bool:
        """Return whether the graph has passed on labels that are not yet recorded, so that no round has opened."""
        samples, candidates = self._samples, self._paths.candidates
        is_unrecorded = self.store.history != self._labels_when_recorded and not any(samples.rounds_of.values())
        has_candidates = bool(candidates and candidates.exists())
        is_for_gate = not self._estimate and not samples.changes
        return is_for_gate and is_unrecorded and has_candidates and self.verdict() == "pass"

    def outlooks(self) -> list[Outlook]:
        """Return what the next labels should release."""
        return [] if self._estimate else self._samples.outlooks()

    @property
    def is_about_changes(self) -> bool:
        """Return whether a change in the sources is held, so that nothing else is asked."""
        return self._samples.changes is not None

    def second_opinions(self, annotator: str) -> Work:
        """Return the labelled triples to ask this person about, without those whose ids the graph has lost."""
        triples = second_opinions(self.store, annotator, self._settings.double_label, self._salt)
        return Work("second opinion", [each.triple for each in self.statements(triples) if each.in_graph])

    def statements(self, triples: Collection[Triple], soon: Iterable[Triple] = ()) -> list[Statement]:
        """Return the triples in words. If the graph has to be read, those needed `soon` are looked up too."""
        if any(triple not in self._statements for triple in triples):
            missing = {*triples, *soon} - self._statements.keys()
            self._statements |= {each.triple: each for each in describe_tasks(missing, self._paths)}
        return [self._statements[triple] for triple in triples]

    def verdict(self) -> Verdict:
        """Return the gate's verdict on the labels so far."""
        samples = self._samples
        return samples.changes.verdict() if samples.changes else samples.verdict(samples.decisions())

    def closing_message(self) -> str:
        """Return where the audit stands and what to run next, for a person who has nothing left to label."""
        samples, rerun, option = self._samples, self._paths.rerun, self._paths.option
        if samples.changes:
            return samples.changes.closing_message(self._paths)
        verdict = self.verdict()
        restart = f"`kgmill labels restart --reason TEXT{option}`"
        sentences = ["The estimates need no more labels."] if self._estimate else []
        if verdict == "needs_labels":
            return " ".join([*sentences, f"The gate is undecided. Run `kgmill annotate{option}` to label for it."])
        sentences.append(f"The gate has decided: {verdict}.")
        if verdict == "fail":
            sentences.append(f"Run `{rerun}` to list the wrong triples. Repair the source, and then run {restart}.")
        elif verdict == "inconclusive":
            sentences.append(f"Raise audit.max_labels to carry on. Or improve the source, and then run {restart}.")
        else:
            sentences += [each.text for each in samples.outlooks()]
            sentences.append(f"Run `{rerun}` to carry on.")
        if samples.estimate_work():
            sentences.append(f"To finish the accuracy estimate, run `kgmill annotate --estimate{option}`.")
        return " ".join(sentences)

    def _load(self, paths: AuditPaths, settings: AuditSettings) -> None:
        """Draw the samples, and record them before anyone sees them. The ledger is locked only meanwhile."""
        if settings.reference and not _is_change_held(paths):
            raise KgmillError("A reference graph answers this audit. Set audit.reference to null to have people label.")
        # Inputs are stamped before they are read, so that a change during the reading is noticed next time.
        inputs = stamps_of(_inputs(paths, settings))
        with auditing(paths, settings) as auditor:
            auditor.bring_up_to_date()
            self._samples, self._salt = auditor.samples, auditor.master_salt
            self._stamps = inputs, stamps_of([paths.audits])
        self._paths, self._settings = paths, settings
        self._labels_when_drawn = self._labels_when_recorded = self.store.history
        self._statements.clear()


def _is_change_held(paths: AuditPaths) -> bool:
    """Return whether the last run held a change. People are asked about names and values that a reference lacks."""
    checks = Ledger(paths.audits).of(ChangeCheck)
    return bool(checks) and checks[-1].body.verdict == "needs_labels"


def _inputs(paths: AuditPaths, settings: AuditSettings) -> list[Path]:
    """Return the files and folders that the samples depend on, apart from the ledger and the label store."""
    named = [Path(name).expanduser() for name in (settings.labels, settings.estimate.scores) if name]
    of_models = (paths.candidates, paths.queue, paths.implied, paths.suspects, paths.top_answers)
    return [paths.graph, paths.salt, *filter(None, of_models), *named]
