"""The five queues, and the words in which each asks its question."""

from dataclasses import dataclass
from pathlib import Path

from kgmill.labels.store import Queue


@dataclass(frozen=True)
class QueueKind:
    """What sets one queue apart from the others."""

    name: Queue
    title: str
    about: str
    question: str
    accept: str
    reject: str
    """The words on the two buttons. Accepting always says that the statement is true."""
    scores: dict[str, str]
    """The columns that may hold the score, the preferred one first, each with its title."""
    groups: tuple[str, ...]
    """The columns that may name the kind of reason."""
    when_empty: str

    @property
    def file(self) -> Path:
        """Return the queue's table, relative to the workspace."""
        return Path("data") / f"{self.name}.parquet"

    @property
    def learner_file(self) -> Path:
        """Return the table from which verdicts reorder the queue. Only some queues have one."""
        return Path("data/queues") / f"{self.name}.parquet"


KINDS: dict[Queue, QueueKind] = {
    kind.name: kind
    for kind in (
        QueueKind(
            name="candidates",
            title="Candidates",
            about="Facts that the graph seems to lack. One that you accept is in the next release.",
            question="Is this true?",
            accept="Accept",
            reject="Reject",
            scores={"chance": "Chance that it is true", "score": "Score"},
            groups=("kind",),
            when_empty="The models have proposed no fact.",
        ),
        QueueKind(
            name="implied",
            title="Implied facts",
            about="Facts that follow from the graph by logic. One that you accept is in the next release.",
            question="Is this true?",
            accept="Accept",
            reject="Reject",
            scores={},
            groups=("rule",),
            when_empty="The graph lacks nothing that its own logic implies.",
        ),
        QueueKind(
            name="suspects",
            title="Suspects",
            about="The source's doubtful statements, and some that test a large group. A rejected one is withheld.",
            question="Is this true?",
            accept="True, keep",
            reject="Wrong",
            scores={"chance": "Chance that it is wrong", "suspicion": "Suspicion"},
            groups=("kind",),
            when_empty="No statement is in doubt.",
        ),
        QueueKind(
            name="breaches",
            title="Breaches",
            about="The source's statements that break a constraint. One that you reject is withheld from releases.",
            question="Is this true all the same?",
            accept="True, keep",
            reject="Wrong",
            scores={"strength": "Strength of the constraint"},
            groups=("kind",),
            when_empty="No statement breaks a constraint.",
        ),
        QueueKind(
            name="duplicates",
            title="Duplicates",
            about="Pairs of entities that may be one. A pair that you confirm is merged in the next release.",
            question="Are they the same?",
            accept="Same",
            reject="Different",
            scores={"chance": "Chance that they are one", "score": "Score"},
            groups=("kind",),
            when_empty="No two entities look like one.",
        ),
    )
}
