"""The settings of the large language model."""

from typing import ClassVar
from urllib.parse import urlsplit

from pydantic import Field, ValidationInfo, field_validator

from kgmill.settings import Section

KEY_VARIABLE = "KGMILL_LLM_KEY"
"""No setting can name another variable, so a workspace that someone else wrote cannot ask for your other secrets."""


class LlmSettings(Section):
    """A large language model that judges the best candidates and suspects. Changing these retrains nothing."""

    section: ClassVar[str] = "llm"

    url: str | None = None
    """An OpenAI-compatible address, such as http://127.0.0.1:8080/v1. The graph's names and descriptions are sent
    to it, with the key in the environment variable KGMILL_LLM_KEY. Null leaves the model off."""
    model: str | None = Field(None, validate_default=True)
    """The model's name, as the server knows it. Its answers are kept under this name."""
    budget: int = Field(2000, ge=0)
    """The most requests that this workspace ever sends, in all its runs together, retries included."""
    candidates: int = Field(1000, ge=0)
    """How many of the best candidates it judges."""
    suspects: int = Field(300, ge=0)
    """How many of the most doubtful triples it judges."""
    answer_tokens: int = Field(16, ge=1, le=32_768)
    """The most tokens in one answer. A model that reasons before it answers needs some thousands."""
    parallel: int = Field(4, ge=1, le=64)
    """How many requests may be under way at once."""
    timeout: float = Field(300, gt=0, le=86_400)
    """How many seconds to wait for one answer."""

    @field_validator("url")
    @classmethod
    def _is_plain_address(cls, url: str | None) -> str | None:
        if url is None:
            return None
        if set(url) & set("@?#$"):
            raise ValueError(f"it may hold no login, query or placeholder. Put the key in the variable {KEY_VARIABLE}")
        try:
            parts = urlsplit(url := url.strip())
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid:
            raise ValueError("it must be a web address, such as http://127.0.0.1:8080/v1")
        return url

    @field_validator("model")
    @classmethod
    def _is_named(cls, model: str | None, others: ValidationInfo) -> str | None:
        if others.data.get("url") and not (model or "").strip():
            raise ValueError("llm.url is set, so this must be the model's name, as the server knows it")
        return model and model.strip()
