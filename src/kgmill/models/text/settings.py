"""Settings of the `encode` stage, and the default encoder of every stage that reads text."""

from pathlib import Path
from typing import ClassVar, Literal

from pydantic import Field

from kgmill.settings import Section

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def default_encoder(english: bool) -> str:
    """Return the encoder that a null setting stands for."""
    return DEFAULT_ENCODER if english else MULTILINGUAL_ENCODER


def encoder_folder(source: str | None) -> list[str]:
    """Return the encoder's folder, if the setting names one, so that a change in its files can be noticed."""
    return [source] if source and Path(source).is_dir() else []


class EncodeSettings(Section):
    """Each entity's label and description as one vector, from a frozen text encoder."""

    section: ClassVar[str] = "encode"

    enabled: bool = True
    """False leaves every entity without a text vector."""
    encoder: str | None = Field(None, min_length=1)
    """A Hugging Face encoder's name, NAME@REVISION, or folder. Null is a small one for the text's language."""
    pooling: Literal["mean", "cls", "max"] | None = None
    """How the tokens' states become one vector. Null follows the encoder's own files, or else is `mean`."""
    prefix: str | None = None
    """What is put before each text, such as "query: ". Null follows the encoder's own files."""
    max_tokens: int = Field(64, ge=8, le=512)
    """Longer text is cut."""
    static: bool | None = None
    """Encode only a sample, and learn a vector for each token from it. Null does so above 200,000 texts."""
