"""The words of entities' names and descriptions, in any script."""

import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import groupby, pairwise

import regex

Words = tuple[str, ...]
WORDS_READ = 48
"""The most words that are read from a name or a description."""
LETTERS_PER_WORD = 4
"""Towards a limit on words, so many letters of a script without spaces count as one."""
CHARACTERS_READ = 100 * WORDS_READ

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
"""Scripts that put no space between words, or none between a word and its particles, as Korean does."""
_UNSPACED_LETTER = regex.compile(rf"(?=\p{{L}})[{_UNSPACED}]\p{{M}}*")
_TOKEN = regex.compile(rf"{_UNSPACED_LETTER.pattern}|(?:(?:\p{{N}}|(?![{_UNSPACED}])\p{{L}})\p{{M}}*)+")
_ASCII_TOKEN = re.compile(r"[a-z0-9]+")
_OPTIONAL = regex.compile(
    r"(?<=[\p{Hebrew}\p{Arabic}]\p{M}*)\p{M}|[\u0640\u00ad\u200c\u200d]|(?<=\p{Cyrillic})\u0301|(?<=i)\u0307"
)
"""What a writer may leave out: Hebrew's and Arabic's vowels, joiners, soft hyphens, stress, and a dotted I's dot."""
_CLITIC = regex.compile("[\u0648\u0641\u0628\u0643\u0644\u05d5\u05d1\u05db\u05dc\u05de\u05e9\u05d4]")
"""The letters that Arabic and Hebrew join to the front of a word, for "and", "in", "to" and the like."""
_ARTICLE, _TO_THE = "\u0627\u0644", "\u0644\u0644"
_CASE_ENDING = regex.compile(
    r"(?<=\p{Cyrillic}{3})(?:[аеиіїоуыэюяьй]{1,2}(?:[мхв]и?|го|му)?)$|(?<=\p{Greek}{3})(?:σ|υ)$"
)
"""The endings that change with a noun's or an adjective's case."""


def tokens_of(text: str) -> Words:
    """Return a text's first words in lower case. In a script without spaces, such as Thai, each letter is one."""
    text = text[:CHARACTERS_READ]
    if text.isascii():
        return tuple(map(sys.intern, _ASCII_TOKEN.findall(text.lower())[:WORDS_READ]))
    tokens = _TOKEN.findall(_OPTIONAL.sub("", unicodedata.normalize("NFKC", text).casefold()))
    length = 0.0
    for count, token in enumerate(tokens):
        length += length_in_words([token])
        if length > WORDS_READ:
            return tuple(tokens[:count])
    return tuple(tokens)


def length_in_words(tokens: Iterable[str]) -> float:
    """Return about how many words some tokens make."""
    return sum(1 / LETTERS_PER_WORD if _is_unspaced(token) else 1 for token in tokens)


def as_words(tokens: Words) -> Words:
    """Return tokens as words to count. Without spaces, two letters in a row stand for one, as in search engines."""
    if all(map(str.isascii, tokens)):
        return tokens
    words: list[str] = []
    for unspaced, group in groupby(tokens, _is_unspaced):
        run = list(group)
        words += map("".join, pairwise(run)) if unspaced and len(run) > 1 else run
    return tuple(words)


def entity_tokens(names: Sequence[str | None], descriptions: Sequence[str | None]) -> tuple[list[Words], list[Words]]:
    """Return the tokens of each name and of each description. A name's inflected word gets the name's own spelling."""
    in_names = [tokens_of(name or "") for name in names]
    as_named = _speller({token for name in in_names for token in name if not token.isascii()})
    return in_names, [tuple(map(as_named, tokens_of(text or ""))) for text in descriptions]


def _is_unspaced(token: str) -> bool:
    return not token.isascii() and bool(_UNSPACED_LETTER.match(token))


def _speller(named: set[str]) -> Callable[[str], str]:
    """Return a function that gives the word of `named` of which a word is a form, or else the word itself."""
    by_stem = {_CASE_ENDING.sub("", word): word for word in sorted(named, reverse=True)}

    @cache
    def as_named(word: str) -> str:
        if word.isascii():
            return word
        stem = _CASE_ENDING.sub("", word)
        forms = (form for form in (word, *_without_clitics(word), stem) if form in named)
        return next(forms, None) or by_stem.get(stem, word)

    return as_named


def _without_clitics(word: str) -> Iterator[str]:
    """Yield what is left of a word as each of up to three joined letters is taken from its front."""
    for _ in range(3):
        if word.startswith(_TO_THE):  # "To" swallows the first letter of Arabic's article.
            yield _ARTICLE + word.removeprefix(_TO_THE)
        if len(word) < 4 or not _CLITIC.match(word):
            return
        word = word[1:]
        yield word
