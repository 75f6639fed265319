"""A few plain measures of each triple, from which verdicts can learn what this graph's errors look like.

They keep their meaning from run to run, so that the source's past removals can teach too.
"""

import numpy as np

from kgmill.fusion.features import FeatureMatrix
from kgmill.graph.adjacency import Floats

COUNTS = ("linked", "start_count", "answer_count", "start_degree", "answer_degree")
SUPPORTS = {
    "mirror_support": ("rule1_best",),
    "path_support": ("rule2_best", "rule3_best"),
    "constant_support": ("start_constant_best", "answer_constant_best"),
    "mention_support": ("text_rule_best",),
    "word_support": ("start_word_best", "answer_word_best"),
}
"""Each is the confidence of the best rule of some kinds."""
LEAST_CONFIDENCE = 0.01
PLAIN = (
    *("start_plausibility", "answer_plausibility", "embedding_share", "inverse_embedding_share"),
    *("text_cosine", "text_start_best", "text_answer_best"),
)


def signals(found: FeatureMatrix) -> dict[str, Floats]:
    """Return the measures by name, without those whose member is turned off."""
    measures = {name: np.log1p(found[name].clip(min=0)) for name in COUNTS if name in found}
    for name, features in SUPPORTS.items():
        if given := [found[feature] for feature in features if feature in found]:
            measures[name] = np.log(np.max(given, axis=0) + LEAST_CONFIDENCE)
    return measures | {name: found[name] for name in PLAIN if name in found}


def silence_of_text(measures: dict[str, Floats]) -> Floats | float:
    """Return how much less than usual the entities' text supports each triple, as a logarithm.

    Triples that went wrong together vouch for each other, but the text is a separate witness.
    """
    if "word_support" not in measures or not len(measures["word_support"]):
        return 0.0
    support = np.maximum(measures["mention_support"], measures["word_support"])
    silence: Floats = support.mean() - support
    return silence
