"""Where an audit reads and writes."""

from dataclasses import dataclass
from pathlib import Path

from kgmill.audit.outcome import RoundQueue


@dataclass(frozen=True)
class AuditPaths:
    """The files of one audit, in a workspace or in the folder of a `kgmill audit`."""

    graph: Path
    """A graph folder."""
    labels: Path
    salt: Path
    audits: Path
    """The ledger."""
    sheets: Path
    out: Path
    """The folder that gets the outcome and its tables."""
    candidates: Path | None = None
    queue: Path | None = None
    """The candidates' priors and features. Without it, a round learns from the candidates' own columns."""
    implied: Path | None = None
    suspects: Path | None = None
    """The graph's own triples, each with the model's `suspicion`."""
    top_answers: Path | None = None
    downloads: Path | None = None
    baseline: Path | None = None
    """The folder that keeps the graph of the last pass."""
    rerun: str = "kgmill run"
    """The whole command that audits again, for messages."""
    option: str = ""
    """What the labelling commands need to find these files, for messages."""

    @property
    def in_workspace(self) -> bool:
        """Return whether this is a workspace's audit, which also has additions to certify."""
        return self.candidates is not None

    def queues(self) -> dict[RoundQueue, Path]:
        """Return each round's file of proposals that exists. People can label the graph before any model is trained."""
        files: dict[RoundQueue, Path | None] = {"implied": self.implied, "candidates": self.candidates}
        return {queue: file for queue, file in files.items() if file and file.exists()}
