"""PKGC's false triples: random ones of the right type, and the embedding's best wrong answers."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from kgmill.graph.budgets import fewer_for_entities
from kgmill.graph.queries import Integers, KnownAnswers, Queries, as_triples, both_ways, sample, spans
from kgmill.graph.tables import PARTS, read_table
from kgmill.graph.vocabulary import Triples, Vocabulary
from kgmill.io.files import write_parquet
from kgmill.models.corruption import random_queries, wrong_answers
from kgmill.models.evaluation import Flags
from kgmill.models.pkgc.settings import NegativesSettings
from kgmill.models.scoring import Scorer, batches
from kgmill.runtime.progress import track

SCORES_IN_ALL = 4e9
"""By default, no more positives are used than the embedding can rank with this many scores."""
POSITIVES = (20_000, 100_000)
"""The bounds of that default."""
VALIDATION_POSITIVES = 1000
QUERIES_AT_ONCE = 4096
PAIRS, RIVALS = 5000, 20
"""So many true triples get a rival for an entailment model, from so many of the embedding's best other answers."""
LONGEST_CHAIN, CHAINS_FOLLOWED = 6, 20
TAILS_PER_HEAD = 1.5
"""A relation with more distinct tails for each distinct head, such as "contains", says something about its tails."""


@dataclass(frozen=True)
class Examples:
    """True triples, and false ones that each differ from one of them in its head or its tail."""

    positives: Triples
    negatives: Triples
    positive_of: Integers
    """The row of each negative's positive, ascending."""
    hard: Flags
    """Which negatives came from the embedding."""

    @property
    def per_positive(self) -> float:
        """The mean number of negatives for each positive. It falls short of K if some query has no wrong answer."""
        return max(len(self.negatives), 1) / len(self.positives)

    def labelled(self, chosen: Integers) -> tuple[Triples, Flags]:
        """Return the chosen positives, each followed by its negatives, and which rows are the positives."""
        starts = np.searchsorted(self.positive_of, chosen)
        positive_of, rows = spans(starts, np.searchsorted(self.positive_of, chosen, "right") - starts)
        order = np.argsort(np.concatenate([np.arange(len(chosen)), positive_of]), kind="stable")
        return np.concatenate([self.positives[chosen], self.negatives[rows]])[order], order < len(chosen)

    def save(self, folder: Path, vocabulary: Vocabulary) -> None:
        """Write the examples to a folder, with ids in place of integers."""
        write_parquet(folder / "positives.parquet", vocabulary.decode(self.positives))
        table = vocabulary.decode(self.negatives).append_column("positive", pa.array(self.positive_of))
        table = table.append_column("pool", pa.array(np.where(self.hard, "hard", "random"), pa.string()))
        write_parquet(folder / "negatives.parquet", table)

    @classmethod
    def load(cls, folder: Path, vocabulary: Vocabulary) -> Self:
        """Read the examples that `save` wrote."""
        table = read_table(folder / "negatives.parquet")
        hard = np.asarray(table["pool"].to_numpy() == "hard")
        positives = vocabulary.read(folder / "positives.parquet")
        return cls(positives, vocabulary.encode(table), table["positive"].to_numpy(), hard)


def build_negatives(graph: Path, split: Path, embedding_folder: Path, out: Path, settings: NegativesSettings) -> None:
    """Write PKGC's examples to `train`, `valid` and `pairs` in `out`, and hard held-out sets to `held_out.parquet`."""
    from kgmill.models.embedding.loading import load_embedding  # It imports torch, which `Examples` does not need.

    vocabulary, embedding = Vocabulary.load(graph), load_embedding(embedding_folder)
    train, valid, test = (vocabulary.read(split / f"{part}.parquet") for part in PARTS)

    # Filtering a model's negatives by triples that it is measured on would tell it that those are true.
    known = KnownAnswers(train, *vocabulary.sizes)
    positives = sample(train, _most_positives(settings, vocabulary.n_entities))
    draw_examples(positives, known, embedding, settings).save(out / "train", vocabulary)
    draw_pairs(positives, known, embedding, settings.seed).save(out / "pairs", vocabulary)

    known = KnownAnswers(np.concatenate([train, valid]), *vocabulary.sizes)
    draw_examples(sample(valid, VALIDATION_POSITIVES), known, embedding, settings).save(out / "valid", vocabulary)

    known = KnownAnswers(vocabulary.read(graph / "triples"), *vocabulary.sizes)
    hard_sets = [
        hard_classification_set(part, triples, known, embedding, vocabulary)
        for part, triples in (("hard_valid", valid), ("hard_test", test))
    ]
    write_parquet(out / "held_out.parquet", pa.concat_tables(hard_sets))


def _most_positives(settings: NegativesSettings, n_entities: int) -> int:
    return settings.positives or fewer_for_entities(int(np.clip(SCORES_IN_ALL / n_entities, *POSITIVES)), n_entities)


def draw_examples(positives: Triples, known: KnownAnswers, embedding: Scorer, settings: NegativesSettings) -> Examples:
    """Draw K negatives for each positive, none of them `known`. The hard pool serves where the random one is empty."""
    rng = np.random.default_rng(settings.seed)
    positives = rng.permutation(positives)
    positive_of = np.repeat(np.arange(len(positives)), settings.per_positive)
    queries = random_queries(positives[positive_of], known.n_relations, rng)
    # Counting through all the draws keeps the share exact, whatever K is.
    hard = np.diff(np.floor(np.arange(len(positive_of) + 1) * settings.random_share)) == 0
    answers = np.full(len(positive_of), -1)
    answers[~hard] = wrong_answers(queries[~hard], known, "typed", rng)
    hard = answers < 0
    answers[hard] = _hard_answers(queries[hard], known, embedding, settings.hard_pool, rng)
    found = answers >= 0
    negatives = as_triples(queries[found], answers[found], known.n_relations)
    return Examples(positives, negatives, positive_of[found], hard[found])


def subject_is_tail(triples: Triples, n_relations: int) -> Flags:
    """Return, for each relation, whether its triples say something about their tails rather than their heads."""
    heads, tails = (np.unique(triples[:, [1, end]], axis=0)[:, 0] for end in (0, 2))
    return np.bincount(tails, minlength=n_relations) > TAILS_PER_HEAD * np.bincount(heads, minlength=n_relations)


def draw_pairs(positives: Triples, known: KnownAnswers, embedding: Scorer, seed: int) -> Examples:
    """Give some true triples one rival each: what might be said of the same subject if the true answer were absent.

    Half are among the embedding's best other answers. The rest are drawn by how often they are answers, so that
    being common tells nothing. A rival that a chain of the same relation leads to is dropped, as it may well be true.
    """
    rng, n_relations = np.random.default_rng(seed), known.n_relations
    about_tail = subject_is_tail(positives, n_relations)
    positives = rng.permutation(positives)[:PAIRS]
    rows = np.arange(len(positives))
    queries = both_ways(positives, n_relations)[rows + len(positives) * about_tail[positives[:, 1]], :2]
    answers = wrong_answers(queries, known, "frequent", rng)
    hard = (rows % 2 == 0) | (answers < 0)
    answers[hard] = _hard_answers(queries[hard], known, embedding, RIVALS, rng)
    kept = np.flatnonzero((answers >= 0) & ~_follows(queries, answers, known))
    return Examples(positives, as_triples(queries[kept], answers[kept], n_relations), kept, hard[kept])


def _follows(queries: Queries, answers: Integers, known: KnownAnswers) -> Flags:
    """Return whether a short chain of each query's own relation leads from its entity to the answer."""
    follows = np.zeros(len(queries), np.bool_)
    owners, reached = np.arange(len(queries)), queries[:, 0]
    for _ in range(LONGEST_CHAIN):
        origins, reached = known.of(np.column_stack([reached, queries[owners, 1]]))
        owners = owners[origins]
        follows[owners[reached == answers[owners]]] = True
        # Only a few chains of each query go on, or a dense relation would fill the memory.
        go_on = np.arange(len(owners)) - np.searchsorted(owners, owners) < CHAINS_FOLLOWED
        owners, reached = owners[go_on], reached[go_on]
    return follows


def _hard_answers(
    queries: Queries, known: KnownAnswers, embedding: Scorer, pool: int, rng: np.random.Generator
) -> Integers:
    """Return one of the embedding's `pool` best wrong answers to each query, or -1 if there is none."""
    answers = np.full(len(queries), -1)
    order = np.lexsort(queries.T)
    for batch in track(batches(len(queries), QUERIES_AT_ONCE), "negatives, batches of queries"):
        best, scores = embedding.top_answers(queries[order[batch]], pool, known)
        available = (scores > -np.inf).sum(axis=1)
        drawn = best[np.arange(len(best)), rng.integers(np.maximum(available, 1))]
        answers[order[batch]] = np.where(available, drawn, -1)
    return answers


def hard_classification_set(
    part: str, triples: Triples, known: KnownAnswers, embedding: Scorer, vocabulary: Vocabulary
) -> pa.Table:
    """Return held-out triples, each beside a false one with the embedding's best wrong answer, as in FB15K237-NH."""
    best_only = NegativesSettings(random_share=0, hard_pool=1)
    positives = sample(triples, _most_positives(best_only, known.n_entities) // 5)  # A fifth of what training uses.
    examples = draw_examples(positives, known, embedding, best_only)
    rows, correct = examples.labelled(examples.positive_of)
    table = vocabulary.decode(rows).append_column("correct", pa.array(correct))
    return table.add_column(0, "part", pa.array([part] * len(rows), pa.string()))
