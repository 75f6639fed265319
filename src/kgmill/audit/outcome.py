"""What an audit writes: one record and three tables, in one folder."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, ValidationError

from kgmill.audit.change_outcome import ChangeCheck
from kgmill.audit.statistics import Step, Verdict
from kgmill.errors import Exit, KgmillError
from kgmill.io.records import Record, RecordFormat
from kgmill.labels.store import Agreement

if TYPE_CHECKING:
    from kgmill.audit.statistics.gate import Decision

OUTCOME = "outcome.json"
OUTCOME_FORMAT = RecordFormat("an audit's outcome")
ADDITIONS = "additions.parquet"
"""What may be released, best first. `origin` is predicted, verified or implied."""
WITHHELD = "withheld.parquet"
"""Every triple that was found wrong, whoever labelled it. None of them is released."""
SAMPLE = "sample.parquet"
"""The labels that the gates consumed, each under the first gate that did. The estimate's further ones are not here."""
COLUMNS = {
    ADDITIONS: ["head", "relation", "tail", "origin", "score", "reason"],
    WITHHELD: ["head", "relation", "tail", "kind", "labelled_by"],
    SAMPLE: ["head", "relation", "tail", "correct", "unsure", "gate", "order"],
}

# The kinds of withheld triple: the source has it, the source had it, or neither.
SOURCE_ERROR = "source error"
DELETED_ERROR = "deleted source error"
REJECTED_PROPOSAL = "rejected proposal"

RoundQueue = Literal["candidates", "implied"]


def percent(share: float) -> str:
    """Return a setting, such as a threshold or a risk, as a percentage with no needless digits."""
    return f"{share * 100:.4g}%"


class EValues(Record):
    """A gate's course, with one entry for each label. It decides when either e-value reaches 1 / risk."""

    correct: list[bool]
    for_pass: list[float]
    """The e-value against "the accuracy is at most the threshold"."""
    for_fail: list[float]
    """The e-value against "the accuracy is at least the threshold"."""


class Gate(Record):
    """One sequential test of one frame."""

    name: str
    """`base`, `triples new since version N`, `relation R`, `source S`, or `round N, top K`."""
    verdict: Verdict
    threshold: float
    risk: float
    """The most that the chance of a false pass can be, in this attempt."""
    frame_size: int
    frame_hash: str
    labels_used: int
    errors: int
    """Labels that counted as wrong, `unsure` among them."""
    unsure: int
    labels_wanted: int
    """A forecast of the labels still needed. 0 once the gate has decided."""
    evidence: EValues

    @classmethod
    def of(cls, decision: "Decision", name: str, frame_hash: str) -> Self:
        """Return the record of a decision. E-values keep four digits, so that every machine stores the same."""
        from kgmill.audit.statistics.gate import CORRECT, UNLABELLED, UNSURE  # Reading an outcome needs no NumPy.

        return cls(
            name=name,
            verdict=decision.verdict,
            threshold=decision.rule.threshold,
            risk=decision.rule.risk,
            frame_size=decision.size,
            frame_hash=frame_hash,
            labels_used=decision.used,
            errors=int((decision.consumed != CORRECT).sum()),
            unsure=int((decision.consumed == UNSURE).sum()),
            labels_wanted=int((decision.labels[: decision.horizon] == UNLABELLED).sum()),
            evidence=EValues(
                correct=(decision.consumed == CORRECT).tolist(),
                for_pass=[float(f"{value:.4g}") for value in decision.pass_e_values],
                for_fail=[float(f"{value:.4g}") for value in decision.fail_e_values],
            ),
        )


class Attempt(Record):
    """One chance for a graph to pass, with the risk that it may take."""

    number: int
    risk: float
    verdict: Verdict
    reason: str | None
    """What the user gave `kgmill labels restart`, or that the labeller was changed. None for the first attempt."""


class Stratum(Record):
    """A part of an estimate's sample. It has no interval, since only the whole has a stopping rule."""

    name: str
    size: int
    share: float
    labels: int
    accuracy: float | None


class Interval(Record):
    """A point estimate and its confidence interval."""

    accuracy: float
    lower: float
    upper: float


class AccuracyRange(Record):
    """What the labels show of the accuracy of some triples: an interval, or a lower bound."""

    lower: float
    upper: float | None
    """None for a lower bound."""
    confidence: float
    triples: int
    """How many triples it is about."""
    labels: int
    covers: str
    """Those triples in words, such as "the source's 12,345 triples, without the additions"."""

    @property
    def text(self) -> str:
        """Return the range in words, rounded outwards, such as "90.0% to 100%" or "at least 92.4%"."""
        # The inner rounding keeps a float's own error from moving an exact figure.
        lower = math.floor(round(self.lower * 1000, 6)) / 1000
        if self.upper is None:
            return f"at least {lower:.1%}"
        upper = math.ceil(round(self.upper * 1000, 6)) / 1000
        return f"{lower:.1%} to {upper:.1%}".replace("100.0%", "100%")


class Estimate(Record):
    """An estimate of accuracy from a random sample."""

    design: str
    """In words, such as "simple random sample"."""
    confidence: float
    frame_size: int
    interval: Interval | None
    """None until the estimate's own stopping rule is met. Show no figure before then."""
    labels_used: int
    labels_wanted: int
    strata: list[Stratum]
    """The design's strata. A design with none is broken down by its most frequent relations."""


class Round(Record):
    """The audit of one frozen ranking, of candidates or of implied facts."""

    number: int
    state: Literal["open", "closed"]
    candidates: int
    """The length of the ranking or, while labels still teach it, the number of candidates."""
    certified: int
    """The size of the longest prefix that passed."""
    labels_used: int
    labels_wanted: int
    gates: list[Gate]
    """The last prefix that passed and the one tried after it. A round without `steps` lists every prefix tried."""
    teaching: bool = False
    """Whether the ranking has yet to freeze."""
    taught: int = 0
    """How many of the labels taught the order. They certify nothing."""
    steps: list[Step] = Field(default_factory=list)
    """How the sample was drawn."""


class Outlook(Record):
    """What the next labels should release. It is a forecast from the estimated chances, and promises nothing."""

    queue: RoundQueue
    labels: int
    facts: int
    one_by_one: bool
    """Whether the round is over because checking triples one by one has become cheaper."""
    text: str


class Hours(Record):
    """Hours of labelling. All but `measured` come from the cost model, whoever labelled."""

    spent: float
    """The labels that this outcome rests on."""
    saved_by_stopping: float
    """Against labelling each gate's sample up to the cap."""
    saved_by_reuse: float
    """The labels that an audit of an earlier version of the graph had already paid for."""
    measured: float | None
    """The time on the labelling page, over all stored labels."""


class Outcome(Record):
    """The result of an audit. A field that has a default is missing from outcomes of the first release."""

    verdict: Verdict
    """Of the existing graph: a pass only if all of `gates` pass. Additions never block."""
    summary: str
    """The verdict in plain sentences, with who labelled and what became of the additions."""
    next_step: str
    """What to do next. Empty if there is nothing to do."""
    source_accuracy: AccuracyRange | None = None
    """The estimate's interval once the gates have decided, or after a pass the gate's bound until there is one."""
    additions_accuracy: AccuracyRange | None = None
    """A bound for the predicted and verified additions. None if a person has verified each of them."""
    implied_accuracy: AccuracyRange | None = None
    """The same for the implied facts, which never count towards the other additions' bound."""
    labelled_by: Literal["people", "label file", "reference"]
    label_source: str | None
    """The reference or the label file."""
    labels_used: int
    """Distinct labels that `gates` consumed."""
    labels_wanted: int
    """A forecast: for `gates` while they are undecided, then for the open rounds."""
    gates: list[Gate]
    """`base` first, then the optional gates. While `kgmill audit` holds or blocks a change, they are its slices."""
    changes: ChangeCheck | None = None
    """What the gate on what changed made of this graph, if there was a pass to compare it with."""
    held: bool
    """The graph has changed since `gates` failed, and the failure holds until a restart."""
    departed: int
    """Triples that stay in the frame though the source has dropped them."""
    salt_number: int
    """1, plus every restart so far."""
    attempts: list[Attempt]
    """Since the last pass, this one last."""
    estimate: Estimate | None
    top_answers: Estimate | None
    """CR@1: the share of the model's first answers that is correct, where that is switched on."""
    rounds: list[Round]
    """Oldest first. Only the last can be open."""
    implied_rounds: list[Round] = Field(default_factory=list)
    outlooks: list[Outlook] = Field(default_factory=list)
    """One for the implied facts and one for the candidates, where a round has been opened on them."""
    predicted: int
    verified: int
    implied: int = 0
    breaching: int = 0
    """The certified additions and implied facts that are held back, because they break a declared constraint."""
    withheld: int
    """The triples found wrong that the source has."""
    deleted_errors: int = 0
    """The triples found wrong that have since been deleted from the source."""
    rejected_proposals: int = 0
    """The triples found wrong that no source is known to have had."""
    agreement: Agreement | None
    hours: Hours
    sheet: str | None
    """The sheet to fill in, if any label is wanted."""

    @property
    def forecast(self) -> str:
        """Return what the next labels should release, in sentences, or nothing."""
        return " ".join(outlook.text for outlook in self.outlooks)

    @property
    def exit_code(self) -> Exit:
        """Return the code that a command ends with on this verdict."""
        return {"pass": Exit.DONE, "needs_labels": Exit.AWAITING_LABELS}.get(self.verdict, Exit.BLOCKED)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read the outcome in a folder."""
        try:
            return cls.model_validate(OUTCOME_FORMAT.read(folder / OUTCOME))
        except ValidationError as error:
            raise KgmillError(f"{folder / OUTCOME} is damaged: {error}") from None

    def save(self, folder: Path) -> None:
        """Write the outcome into a folder."""
        OUTCOME_FORMAT.write(folder / OUTCOME, self.model_dump())
