"""Reading a chat completion as the chance that a statement is true."""

import math
import re
from typing import Any, NamedTuple

from pydantic import BaseModel, Field, ValidationError

WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0, "unsure": 0.5}
"""The chance that each answer stands for."""
END_OF_THOUGHT = "</think>"
LEAD_IN = ("the", "this", "statement", "answer", "is")
"""Words that may come before the answer, as in "The statement is true."."""

_ANSWER = re.compile(
    rf"""
    \W* (?: (?:{"|".join(LEAD_IN)}) \W+ )*
    ({"|".join(WORDS)})
    (?= [\ *_"'`]* (?: [.,;:!(}}\n\r—–。] | -\s | because\b | $ ) )
    """,
    re.IGNORECASE | re.VERBOSE,
)
"""An answer is a word that ends the first clause, so "No idea" and "Yes or no?" are none."""


class Reply(NamedTuple):
    """What a model said."""

    text: str
    chance: float | None
    """The chance that it gives the statement, or None if it gave no verdict."""
    tokens: int = 0
    """The tokens that the server counted, in the question and the answer together."""


class _Token(BaseModel):
    token: str
    logprob: float | None = None
    top_logprobs: "list[_Token]" = []


class _Logprobs(BaseModel):
    content: list[_Token]


class _Part(BaseModel):
    text: str = ""


class _Message(BaseModel):
    content: str | list[_Part] | None = None


class _Choice(BaseModel):
    message: _Message
    logprobs: Any = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: Any = None


def read_reply(body: bytes) -> Reply | None:
    """Return what a response's body says, or None if it is not a chat completion."""
    try:
        completion = _Completion.model_validate_json(body)
    except ValidationError:
        return None
    choice = completion.choices[0]
    content = choice.message.content or ""
    text = content if isinstance(content, str) else "".join(part.text for part in content)
    text = text.rpartition(END_OF_THOUGHT)[2].strip()
    counted = completion.usage.get("total_tokens") if isinstance(completion.usage, dict) else None
    answer = _ANSWER.match(text)
    chance = _chance(_word(answer[1]), choice.logprobs) if answer else None
    return Reply(text, chance, counted if isinstance(counted, int) else 0)


def _chance(word: str, logprobs: Any) -> float | None:
    """Return the mean of the answers that the model weighed where it wrote `word`, or else that word's own chance."""
    try:
        tokens = _Logprobs.model_validate(logprobs).content
    except ValidationError:
        return WORDS.get(word)
    start = max((place + 1 for place, token in enumerate(tokens) if END_OF_THOUGHT in token.token), default=0)
    # After reasoning with no marked end, the same word may have come up in passing.
    first = next((token for token in tokens[start:] if _word(token.token) not in ("", *LEAD_IN)), None)
    if first is None or _word(first.token) != word:
        return WORDS.get(word)
    weighed = [
        (math.exp(rival.logprob), WORDS[_word(rival.token)])
        for rival in first.top_logprobs
        if _word(rival.token) in WORDS and rival.logprob is not None and rival.logprob <= 0
    ]
    total = sum(weight for weight, _ in weighed)
    is_whole = total > 0 and any(chance == WORDS[word] for _, chance in weighed)
    return round(sum(weight * chance for weight, chance in weighed) / total, 4) if is_whole else WORDS[word]


def _word(token: str) -> str:
    """Return a token's letters. "Unsure" takes two tokens in most vocabularies."""
    letters = "".join(filter(str.isalpha, token)).casefold()
    return "unsure" if letters in ("un", "uns") else letters
