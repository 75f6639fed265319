"""Settings of the `negatives` and `pkgc` stages."""

from typing import ClassVar, Literal

from pydantic import Field, ValidationInfo, field_validator

from kgmill.settings import Section

ENGLISH_ENTAILMENT = "cross-encoder/nli-deberta-v3-xsmall"
MULTILINGUAL_ENTAILMENT = "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli"


class NegativesSettings(Section):
    """The false triples that PKGC learns from."""

    section: ClassVar[str] = "negatives"

    per_positive: int = Field(1, ge=1, le=1000)
    """The number of false triples for each true one, which is the paper's K."""
    random_share: float = Field(0.75, ge=0, le=1)
    """The share (α) drawn from the entities seen on that side of the relation. The rest are the embedding's."""
    hard_pool: int = Field(100, ge=1)
    """How many of the embedding's best wrong answers a hard negative is drawn from."""
    positives: int | None = Field(None, ge=1)
    """The most training triples to use. Null takes up to 100,000, and fewer where there are very many entities."""
    seed: int = Field(0, ge=0)
    """The same seed draws the same triples."""


class PkgcSettings(Section):
    """PKGC, a language model that judges triples. It is skipped where no entity has text."""

    section: ClassVar[str] = "pkgc"

    enabled: bool = True
    """False skips the model."""
    encoder: str | None = Field(None, min_length=1)
    """A Hugging Face encoder's name, NAME@REVISION, or folder. Null is an entailment model for the text's language."""
    layers: int | None = Field(None, ge=1)
    """Keep only the first layers of a BERT or RoBERTa encoder. Null keeps them all."""
    frozen_share: float | None = Field(None, ge=0, le=1)
    """The share of the layers, from the first, that training leaves as they are. Null is 0.5 for `entailment`, or 0."""
    prompt: Literal["entailment", "template", "concatenation"] | None = None
    """`entailment` asks an entailment model whether an entity's text implies the triple. `template` is the paper's
    prompt. `concatenation` is the KG-BERT baseline. Null is `entailment` if the encoder can, and else `template`."""
    templates: dict[str, str] = Field(default_factory=dict)
    """Templates by relation id, such as {P108: "[X] works for [Y] ."}. They override the source's and the derived."""
    soft_tokens: int = Field(1, ge=0, le=8)
    """Learned tokens in each of a relation's six positions, in the `template` prompt."""
    support: Literal["definition", "attribute", "none"] = "definition"
    """What a prompt says about each entity before the triple."""
    support_tokens: int = Field(24, ge=1, le=256)
    """The most tokens of each entity's definition or attribute."""
    steps: int | None = Field(None, ge=0)
    """The most training steps. Null is 0 for `entailment`, and otherwise follows the graph's size, up to 1,500."""
    patience: int = Field(2, ge=1)
    """Validation checks in a row without a gain, after which training stops."""
    batch_size: int = Field(32, ge=2, le=65536)
    """Triples per step, true and false, over all processes."""
    learning_rate: float | None = Field(None, gt=0)
    """The encoder's highest step size. Null is 3e-5 for `entailment`, or 2e-4. A large encoder needs far less."""
    prompt_learning_rate: float = Field(2e-3, gt=0)
    """The highest step size of the soft tokens and the output layer."""
    dropout: bool = False
    """Use the encoder's dropout. It pays only when training passes over the same triples many times."""
    processes: int = Field(1, ge=1, le=64)
    """Training processes on this machine, such as one for each GPU."""
    seed: int = Field(0, ge=0)
    """The same seed, machine and thread count give the same model."""

    @field_validator("processes")
    @classmethod
    def _have_a_share_of_the_batch(cls, processes: int, others: ValidationInfo) -> int:
        if processes > others.data.get("batch_size", processes):
            raise ValueError("there cannot be more processes than batch_size")
        return processes

    @field_validator("templates")
    @classmethod
    def _have_both_slots(cls, templates: dict[str, str]) -> dict[str, str]:
        for relation, template in templates.items():
            if not has_both_slots(template):
                raise ValueError(f"the template of {relation} must hold [X] once and [Y] once")
        return templates


def has_both_slots(template: str) -> bool:
    """Return whether a template has one place for the head and one for the tail."""
    return template.count("[X]") == template.count("[Y]") == 1
