"""What an entity's own text says of the triples about it, as PKGC reads it."""

from pathlib import Path

import numpy as np

from kgmill.completion.suspects.conflicts import Conflict
from kgmill.fusion.views import VisibleGraph
from kgmill.graph.adjacency import Floats, Ints
from kgmill.models.loading import load_scorer
from kgmill.runtime.workers import Workers

MOST_READ = 2000
"""Reading is slow, so only so many of the most doubtful triples are read."""
READING_WEIGHT, SUREST_READING = 0.3, 10.0
"""The share of PKGC's log-odds that counts, and the most that they count for."""
CONTRADICTED = -3.0
"""Below these log-odds, the text is given as the reason."""
LONGEST_QUOTE = 120


def read(folder: Path, workers: Workers, graph: VisibleGraph, chosen: Ints) -> tuple[Floats, dict[int, Conflict]]:
    """Return the log-odds that the text adds to each chosen triple's suspicion, and the contradictions by position.

    A text that states the triple takes suspicion away. With PKGC turned off, nothing is read.
    """
    scorer = load_scorer(folder, workers) if len(chosen) else None
    logits = scorer.score(graph.triples[chosen]) if scorer else np.zeros(len(chosen), np.float32)
    weights = -READING_WEIGHT * logits.clip(-SUREST_READING, SUREST_READING)
    conflicts = {}
    for own in np.flatnonzero(logits < CONTRADICTED).tolist():
        position = int(chosen[own])
        subject = int(graph.to_narrow_rows(graph.triples[[position]])[0, 0])
        if text := graph.vocabulary.entities["description"][subject].as_py():
            quote = text if len(text) <= LONGEST_QUOTE else text[:LONGEST_QUOTE].rsplit(" ", 1)[0] + " ..."
            name = graph.vocabulary.entity_names[subject]
            reason = f'It seems to be at odds with the description of {name}: "{quote}"'
            conflicts[position] = Conflict(float(weights[own]), "text", reason)
    return weights, conflicts
