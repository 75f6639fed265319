import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from modelling import FixedScores, table

from kgmill.errors import KgmillError
from kgmill.graph.queries import KnownAnswers, as_triples, both_ways
from kgmill.graph.vocabulary import Vocabulary
from kgmill.models import training
from kgmill.models.evaluation import best_threshold, classification_figures, evaluate, rank, unseen
from kgmill.models.scoring import WIDE_ROW, Reranker, top_columns

seeds = st.integers(0, 2**32)


def random_case(seed, entities=12, relations=2):
    """Scores with many ties, and training and test triples."""
    rng = np.random.default_rng(seed)
    triples = np.unique(rng.integers([entities, relations, entities], size=(80, 3)), axis=0)
    return FixedScores(rng.integers(-2, 3, (entities, 2 * relations, entities))), *np.split(
        rng.permutation(triples), [45]
    )


def one_query(*scores):
    return FixedScores(np.tile(scores, (len(scores), 2, 1)))


def test_ties_are_averaged_after_filtering():
    gold, other_true = [1, 0, 0], [1, 0, 5]
    ranks = rank(one_query(0, 0.9, 0, 0, 0, 0.95), np.array([gold]), KnownAnswers(np.array([gold, other_true]), 6, 1))
    assert ranks[0, 0] == 3.5


def test_a_score_that_is_not_a_number_ranks_last():
    triple = np.array([[1, 0, 0]])
    assert rank(one_query(np.nan, 1, 2), triple, KnownAnswers(triple, 3, 1))[0, 0] == 3


@pytest.mark.parametrize("seed", range(3))
def test_it_equals_pykeen_on_the_same_scores(seed):
    from pykeen.evaluation import RankBasedEvaluator
    from pykeen.models import FixedModel
    from pykeen.triples import KGInfo

    scorer, train, test = random_case(seed)
    scores = torch.from_numpy(scorer.scores)
    peer = FixedModel(triples_factory=KGInfo(12, 2, create_inverse_triples=False))
    peer.score_t = lambda hr_batch, **_: scores[hr_batch[:, 0], hr_batch[:, 1]]
    peer.score_h = lambda rt_batch, **_: scores[rt_batch[:, 1], rt_batch[:, 0] + 2]
    result = RankBasedEvaluator().evaluate(
        peer, torch.tensor(test), batch_size=8, additional_filter_triples=[torch.tensor(train)], use_tqdm=False
    )
    figures = evaluate(scorer, test, train)
    assert len(figures) == 5
    assert figures == pytest.approx({name: result.get_metric(f"both.realistic.{name}") for name in figures})


@given(seeds)
@settings(max_examples=25, deadline=None)
def test_the_standard_and_the_harsher_rank_equal_brute_force(seed):
    scorer, train, test = random_case(seed)
    filters = np.concatenate([train, test]), train
    ranks = rank(scorer, test, *(KnownAnswers(triples, 12, 2) for triples in filters))
    for found, triples in zip(ranks, filters, strict=True):
        known = set(map(tuple, both_ways(triples, 2)))
        for value, (entity, relation, answer) in zip(found, both_ways(test, 2), strict=True):
            scores = scorer.scores[entity, relation]
            rivals = np.array([scores[e] for e in range(12) if e != answer and (entity, relation, e) not in known])
            assert value == 1 + (rivals > scores[answer]).sum() + (rivals == scores[answer]).sum() / 2


def test_no_test_triple_is_dropped():
    names = table([("a", "likes", "b"), ("b", "likes", "c"), ("c", "knows", "d"), ("d", "likes", "a")])
    vocabulary = Vocabulary.of(names)
    train = vocabulary.encode(names)
    test = vocabulary.encode(table([("a", "likes", "c"), ("zed", "likes", "a"), ("a", "hates", "b")]))
    scorer = FixedScores(np.tile([0, 0, 1, 0], (4, 4, 1)))
    assert unseen(test, train).tolist() == [False, True, True]
    assert rank(scorer, test, KnownAnswers(train, 4, 2)).tolist() == [[1, 2.5, 2.5, 2.5, 2.5, 2.5]]
    assert evaluate(scorer, test[:0], train) == {}


@given(seeds)
@settings(max_examples=25, deadline=None)
def test_top_answers_are_the_best_unknown_ones(seed):
    scorer, train, test = random_case(seed)
    known, queries = KnownAnswers(train, 12, 2), both_ways(test, 2)[:, :2]
    answers, scores = scorer.top_answers(queries, 99, known)
    is_known = (as_triples(queries, answers, 2)[:, None] == train).all(axis=2).any(axis=1).reshape(answers.shape)
    assert (is_known == (scores == -np.inf)).all()
    assert (scores[~is_known] == scorer.score_shortlists(queries, answers)[~is_known]).all()
    assert (scorer.top_answers(queries, 3, known)[1] == -np.sort(-scores)[:, :3]).all()


@pytest.mark.parametrize("finite", [0, 3, WIDE_ROW])
def test_the_top_of_a_wide_row_is_that_of_a_full_sort(finite):
    random = np.random.default_rng(finite)
    scores = np.full((2, WIDE_ROW + 7), -np.inf, np.float32)
    scores[:, random.permutation(scores.shape[1])[:finite]] = random.integers(5000, size=(2, finite))
    columns, values = top_columns(scores, 10)
    assert (values == -np.sort(-scores)[:, :10]).all()
    assert [len(set(own)) for own in columns.tolist()] == [10, 10]


def test_a_reranker_reorders_only_the_unknown_shortlist():
    known = KnownAnswers(np.array([[0, 0, 0]]), 6, 1)
    rescored = np.array([9, 1, 5, 5, 9, 9], np.float32)
    reranker = Reranker(one_query(-1, -2, -3, -4, -5, -6), lambda _, answers: rescored[answers], 3, known)
    tails = np.array([[0, 0, tail] for tail in range(1, 6)])
    assert rank(reranker, tails, known)[0, :5].tolist() == [3, 1.5, 1.5, 4, 5]


@given(st.lists(st.tuples(st.integers(-3, 3), st.booleans()), min_size=1))
def test_no_threshold_beats_the_best(rows):
    scores, correct = np.array([row[0] for row in rows], np.float32), np.array([row[1] for row in rows])
    best = np.mean((scores > best_threshold(scores, correct)) == correct)
    assert best == max(np.mean((scores > cut) == correct) for cut in range(-4, 4))


def test_accuracy_and_f1_of_predictions():
    predicted, correct = np.array([1, 1, 1, 0, 0], bool), np.array([1, 0, 0, 1, 0], bool)
    assert classification_figures(predicted, correct) == pytest.approx({"accuracy": 2 / 5, "f1": 2 / 5})
    assert classification_figures(predicted[:2], correct[:2]) == pytest.approx({"accuracy": 1 / 2, "f1": 2 / 3})


def test_training_stops_early_and_keeps_its_best_round():
    weight, figures = torch.zeros(1), iter([0.1, 0.5, 0.4, 0.3, 0.9])
    schedule = training.Schedule("model", rounds=5, seed=0, patience=2)
    history = schedule.run({"weight": weight}, {}, lambda *_: weight.add_(1), lambda: next(figures))
    assert history == [0.1, 0.5, 0.4, 0.3] and weight == 2


def test_a_checkpoint_of_another_model_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    schedule = training.Schedule("model", rounds=1, seed=0, patience=1, checkpoints=tmp_path)
    schedule.run({"weight": torch.zeros(1)}, {}, lambda *_: None, None)
    with pytest.raises(KgmillError, match=r"checkpoint\.safetensors does not fit.*has the shape 1, .* needs 3"):
        schedule.run({"weight": torch.zeros(3)}, {}, lambda *_: None, None)
    with pytest.raises(KgmillError, match=r"it lacks weights\.bias"):
        schedule.run({"weight": torch.zeros(1), "bias": torch.zeros(1)}, {}, lambda *_: None, None)
