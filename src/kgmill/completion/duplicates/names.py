"""How two names differ, and what that says about their being one thing's.

Each weight is in log-odds, and includes the prior: it is the belief in a pair of which nothing else is known.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from rapidfuzz.distance import OSA

Words = tuple[str, ...]

SAME, TURNED, REORDERED = 1.5, 1.2, -2.5
SPELLING, INITIALS, SHORTENED, ACRONYM, UNRELATED = -1.0, -1.5, -0.5, -3.0, -7.0
TWO_REAL_WORDS = -5.0
"""Near spellings that other entities both use, such as Austria and Australia, are two words."""
USUAL_SLIP, FIRST_LETTER = 1.5, -2.0
"""Letters are often swapped or doubled by mistake, and a word's first letter is seldom wrong."""
PER_LOST_SHARE = -5.0
"""A shortened name is charged this for the share of the longer name's information that it lacks."""
PER_SHARED_INFORMATION, MOST_SHARED = 0.15, 1.5
BELONGING = -5.0
"""A name such as "Bob's house" or "mayor of Paris" holds another name, and stands for something else."""
NEGATIONS = frozenset({"non", "not", "no", "without", "anti", "pseudo", "un"})
PREPOSITIONS = frozenset({"of", "in", "on", "at", "to", "for", "about", "from", "with", "by", "de", "du", "von", "der"})
NUMBERED = -4.0
"""Names that differ in a number are those of a series. A negation tells two things apart as surely."""
LONG_WORD, SECOND_SLIP, PER_MISSING_LETTER = 9, -2.0, -0.25
"""A word of this length may have two slips. By chance, a shorter one is one letter away from many others."""

FEWER_WORDS, SHARED_WORDS = "one name is the other with fewer words", "their names share words"

_WORD = re.compile(r"[^\W_]+(?:[+#♯♭]+(?!\w))?|[<>=%°/]")
_NUMBER = re.compile(r".*\d.*|(?=[xvi])x{0,3}(ix|iv|v?i{0,3})[a-h]?|ii[a-z]{1,2}")
_CODE = re.compile(r"[a-z]{1,2}[+#♯♭]*|[b-df-hj-np-tv-z]+")
"""One or two letters, or letters with no vowel."""
_ACCENTS = re.compile("[\u0300-\u036f]|['’](?!s\\b)")


class Likeness(NamedTuple):
    """A weight of evidence, and the words for it."""

    weight: float
    phrase: str

    @property
    def is_one_name(self) -> bool:
        """Return whether the two are ways to write one name, or names of one entity."""
        return self.phrase not in (FEWER_WORDS, SHARED_WORDS, "")


def words_of(text: str) -> Words:
    """Return a text's words, without letter case, accents, punctuation or "and", which may be written as a sign."""
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return tuple(word for word in _WORD.findall(unicodedata.normalize("NFC", plain)) if word != "and")


def is_number(word: str) -> bool:
    """Return whether a word has a digit or is a Roman numeral, perhaps with a letter as in VIIb."""
    return bool(_NUMBER.fullmatch(word))


def may_be_misspelt(word: str) -> bool:
    """Return whether a slip of one letter could leave the word what it was. In Chinese, for one, it could not."""
    return len(word) > 1 and word != word.upper() and not is_number(word)


class Lexicon:
    """How many entities use each word, in a name or a description."""

    def __init__(self, vocabularies: Iterable[set[str]]) -> None:
        self.counts: Counter[str] = Counter()
        self._size = 1
        for words in vocabularies:
            self.counts.update(words)
            self._size += 1

    def information(self, words: Iterable[str]) -> float:
        """Return the sum of the words' inverse document frequencies."""
        return sum([math.log(self._size / self.counts.get(word, 1)) for word in words])

    def compare(self, first: Words, second: Words) -> Likeness:
        """Return how much two names suggest one thing."""
        if "".join(first) == "".join(second):
            has_same_numbers = re.findall(r"\d+", " ".join(first)) == re.findall(r"\d+", " ".join(second))
            return Likeness(SAME, "they have the same name") if has_same_numbers else Likeness(NUMBERED, "")
        first, second = sorted((first, second), key=lambda words: len("".join(words)))
        own, other = _without(first, second), _without(second, first)
        if not own and not other:
            is_turned = any(first[cut:] + first[:cut] == second for cut in range(len(first)))
            return Likeness(TURNED if is_turned else REORDERED, "their names have the same words")
        shared = self.information(set(first) & set(second))
        bonus = min(MOST_SHARED, PER_SHARED_INFORMATION * shared)
        lost = self.information(other) / (self.information(second) or 1)
        if not own and other == ["the"]:
            return Likeness(SAME, "they have the same name")
        if not own:
            weight = (
                SHORTENED
                + PER_LOST_SHARE * lost
                + NUMBERED * any(is_number(word) or word in NEGATIONS for word in other)
            )
            weight += BELONGING * _is_only_mentioned(first, second)
            return Likeness(weight, FEWER_WORDS)
        if shared and len(own) <= len(other) and _are_initials(own, other):
            return Likeness(INITIALS + bonus, "one name has initials in the place of the other's words")
        if all(is_number(word) or _CODE.fullmatch(word) for word in own + other):
            return Likeness(UNRELATED + NUMBERED, "")
        if len(own) == len(other) == 1 and (near := self._near_words(own[0], other[0])):
            return Likeness(near.weight + bonus, near.phrase)
        if len(first) == 1 < len(second) and first[0] in acronyms(second):
            return Likeness(ACRONYM, "one name is the other's acronym")
        is_series = any(map(is_number, own + other))
        overlap = shared / (shared + self.information(own + other)) if shared else 0
        return Likeness(UNRELATED * (1 - overlap / 3) + NUMBERED * is_series, SHARED_WORDS if shared else "")

    def _near_words(self, first: str, second: str) -> Likeness | None:
        shorter, longer = sorted((first, second), key=len)
        if not (may_be_misspelt(shorter) and may_be_misspelt(longer)):
            return None
        if longer in (f"{shorter}s", f"{shorter}es"):
            return Likeness(SPELLING, "one name is the other's plural")
        slips = OSA.distance(shorter, longer)
        if slips > 1 + (len(shorter) >= LONG_WORD):
            return None
        weight = TWO_REAL_WORDS if min(self.counts[first], self.counts[second]) > 1 else SPELLING
        if sorted(first) == sorted(second) or _without_doubles(first) == _without_doubles(second):
            weight += USUAL_SLIP
        elif first[0] != second[0]:
            weight += FIRST_LETTER
        weight += PER_MISSING_LETTER * max(0, LONG_WORD - len(shorter)) + SECOND_SLIP * (slips - 1)
        return Likeness(weight, "their names differ only in spelling")


def acronyms(words: Words) -> set[str]:
    """Return a name's initials, with and without those of its short words."""
    return {"".join(word[0] for word in words if len(word) > shortest) for shortest in (0, 3)} - {
        *(w[0] for w in words),
        "",
    }


def _without(words: Words, others: Words) -> list[str]:
    """Return the words that are left when each of the others has taken away one that equals it."""
    left = list(words)
    for word in others:
        if word in left:
            left.remove(word)
    return left


def _is_only_mentioned(shorter: Words, longer: Words) -> bool:
    """Return whether the shorter name lacks what follows the longer one's possessive or precedes its preposition."""
    for position, word in enumerate(longer[1:-1], 1):
        if word == "s" or word in PREPOSITIONS:
            principal = longer[position + 1 :] if word == "s" else longer[:position]
            if set(principal).isdisjoint(set(shorter) - {"the"}):
                return True
    return False


def _without_doubles(word: str) -> str:
    return re.sub(r"(.)\1+", r"\1", word)


def _are_initials(initials: list[str], words: list[str]) -> bool:
    """Return whether the first words are single letters that begin the leading words of the second."""
    return all(
        len(letter) == 1 < len(word) and word.startswith(letter) and word.isalpha() and not is_number(word)
        for letter, word in zip(initials, words, strict=False)
    )
