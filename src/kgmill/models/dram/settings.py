"""Settings of the `dram` stage."""

from typing import ClassVar

from pydantic import Field

from kgmill.settings import Section

MOST_ATOMS = 5
MOST_CHAINS = 16
"""So many float32 numbers fill one vector register and one cache line."""


class DramSettings(Section):
    """DRaM, which learns chain rules. A null follows the graph's size and density."""

    section: ClassVar[str] = "dram"

    enabled: bool = True
    """False skips the model."""
    language_model: bool = True
    """Read the relations' labels with the encoder. False is the paper's first ablation, and needs no download."""
    encoder: str | None = Field(None, min_length=1)
    """A Hugging Face encoder's name, NAME@REVISION, or folder. Null is a small one for the text's language."""
    mlp: bool = True
    """Pass the encoder's states through an MLP. False is the paper's second ablation."""
    length: int | None = Field(None, ge=1, le=MOST_ATOMS)
    """The most atoms in a rule's body."""
    chains: int = Field(MOST_CHAINS, ge=1, le=MOST_CHAINS)
    """Sets of attentions whose scores are added. One chain cannot keep two rules apart."""
    sharpness: int = Field(3, ge=1, le=8)
    """The power to which the loss raises the scores. Above 1 it favours the answer's rank over its mass."""
    steps: int | None = Field(None, ge=1)
    """The most training steps. Validation can stop training sooner."""
    patience: int = Field(3, ge=1)
    """Validation checks in a row without a gain, after which training stops."""
    batch_size: int = Field(64, ge=1, le=65536)
    """Queries per step."""
    learning_rate: float = Field(0.003, gt=0)
    """Adam's highest step size."""
    rules_per_relation: int = Field(20, ge=1, le=1000)
    """How many of each relation's heaviest rules to count and write."""
    seed: int = Field(0, ge=0)
    """The same seed, machine and thread count give the same model."""
