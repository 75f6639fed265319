"""Telling whether a graph's text is English, which decides the default encoders."""

import re
import unicodedata
from collections import Counter

from kgmill.graph.vocabulary import Vocabulary
from kgmill.models.text.vectors import entity_texts

TEXTS_READ, CHARACTERS_READ = 2000, 200
MOST_IN_OTHER_SCRIPTS = 0.1
"""An English encoder serves a graph in which up to this share of the texts are not in the Latin script."""
LEAST_FOREIGN_WORDS = 0.03
"""In prose of another language, far more than this share of the words are in FOREIGN_WORDS."""
ENGLISH_WORDS = "the of and with by from that for to which is in an or on at"
FOREIGN_WORDS = (
    "der die das und von im ist ein eine aus de la le les du des et un une en est el los del y es di della il che "
    "do da em uma het van een och av på af og ja oli w z na się je v ve bir yang dan și és của là ở"
)
"""The commonest words of English, and of the larger languages that share its script."""


def is_in_another_script(text: str) -> bool:
    """Return whether most of a text's letters are not Latin."""
    if text.isascii():
        return False
    letters = [character for character in text[:CHARACTERS_READ] if character.isalpha()]
    others = sum(not letter.isascii() and "LATIN" not in unicodedata.name(letter, "") for letter in letters)
    return 2 * others > len(letters)


def is_english(vocabulary: Vocabulary) -> bool:
    """Return whether an English encoder can read a graph's entities, judging by an even sample of them.

    Only descriptions tell languages of the Latin script apart, since English text is full of foreign names.
    """
    stride = max(1, vocabulary.n_entities // TEXTS_READ)
    sample = Vocabulary(vocabulary.entities[::stride], vocabulary.relations)
    texts = [text for text in entity_texts(sample) if text]
    if sum(map(is_in_another_script, texts)) > MOST_IN_OTHER_SCRIPTS * len(texts):
        return False
    descriptions = filter(None, sample.entities["description"].to_pylist())
    uses = Counter(word for text in descriptions for word in re.findall(r"\w+", text[:CHARACTERS_READ]))
    english, foreign = (sum(uses[word] for word in words.split()) for words in (ENGLISH_WORDS, FOREIGN_WORDS))
    return foreign <= max(english, LEAST_FOREIGN_WORDS * uses.total())
