"""PKGC as an entailment model."""

import shutil

import numpy as np
import pytest
import torch
from modelling import FixedScores, table, vocabulary_of, write_encoder
from safetensors.torch import load_file, save_file

from kgmill.errors import KgmillError
from kgmill.graph.queries import KnownAnswers
from kgmill.models.pkgc.defaults import chosen_encoder
from kgmill.models.pkgc.negatives import draw_pairs
from kgmill.models.pkgc.pairs import pair_loss
from kgmill.models.pkgc.premises import hypotheses
from kgmill.models.pkgc.settings import ENGLISH_ENTAILMENT, MULTILINGUAL_ENTAILMENT, PkgcSettings
from kgmill.models.pkgc.trainer import train_pkgc
from kgmill.models.text.settings import DEFAULT_ENCODER

LABELS = ["contradiction", "entailment", "neutral"]
PLACES = vocabulary_of(
    [
        {"id": "Q1", "label": "Mannheim", "description": "city in Germany."},
        {"id": "Q2", "label": "Germany", "description": "country in Europe"},
        {"id": "Q3", "label": "Japan"},
        {"id": "Q4", "label": "Nara", "description": "city in Japan"},
        {"id": "Q5"},
        {"id": "Q6", "label": "北京"},
        *({"id": f"Q{number}", "label": "town"} for number in range(10, 20)),
    ],
    [{"id": "contains", "template": "[X] contains [Y] ."}, {"id": "located_in"}],
)
KNOWN = PLACES.encode(table([("Q2", "contains", "Q1"), ("Q2", "contains", "Q10"), ("Q4", "located_in", "Q3")]))


def pairs_of(triples, vocabulary):
    entities, relations = vocabulary.sizes
    chance = FixedScores(np.random.default_rng(0).random((entities, 2 * relations, entities)))
    return draw_pairs(triples, KnownAnswers(triples, entities, relations), chance, seed=0)


def read(folder, triples, **settings):
    model = train_pkgc(folder, PLACES, pairs_of(KNOWN, PLACES), PkgcSettings(**settings))
    return model.score(PLACES.encode(table(triples)))


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    return write_encoder(tmp_path_factory.mktemp("reader"), "DebertaV2", LABELS)


@pytest.mark.parametrize(
    ("family", "labels", "outputs"), [("DebertaV2", LABELS, (1, 0)), ("Bert", ["ENTAILMENT", "not_entailment"], (0, 1))]
)
def test_untuned_it_gives_the_log_odds_of_plain_transformers(family, labels, outputs, tmp_path, monkeypatch):
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    monkeypatch.setattr("kgmill.models.pkgc.model.fast_dtype", lambda: torch.float32)
    source = write_encoder(tmp_path / "encoder", family, labels)
    sentences = {
        ("Q1", "located_in", "Q3"): ("Mannheim: city in Germany.", "It is located in Japan."),
        ("Q2", "contains", "Q4"): ("Nara: city in Japan.", "Germany contains Nara."),
        ("Q3", "located_in", "Q2"): ("Japan.", "It is located in Germany."),
    }
    tokenizer, model = AutoTokenizer.from_pretrained(source), AutoModelForSequenceClassification.from_pretrained(source)
    logs = [
        model(**tokenizer(*pair, return_tensors="pt")).logits[0].log_softmax(0).tolist() for pair in sentences.values()
    ]
    scores = read(tmp_path / "model", sentences, encoder=source)
    assert scores == pytest.approx([log[outputs[0]] - log[outputs[1]] for log in logs], abs=1e-4)


def test_the_default_model_reads_and_is_silent_where_it_cannot(tmp_path):
    claims = [("Q1", "located_in", tail) for tail in ("Q2", "Q3", "Q5", "Q6")]
    true, false, nameless, chinese = read(tmp_path, claims)
    assert true > 2 and false < -2 and nameless == chinese == 0


@pytest.mark.parametrize(
    ("relation", "sentence"),
    [
        ({"id": "is_a"}, "It is a Y."),
        ({"id": "hasDimensionVector"}, "It has dimension vector Y."),
        ({"id": "r", "template": "The film [X] is {about} [Y] ."}, "The film X is {about} Y."),
        ({"id": "r", "template": "[Y] works for [X] ."}, "Y works for it."),
    ],
)
def test_hypotheses_from_relations(relation, sentence):
    (hypothesis,) = hypotheses(vocabulary_of([], [relation]), np.array([[0, 0, 1]]), {}, english=True)
    assert hypothesis.text.format("X", "Y") == sentence


def test_the_default_encoder_follows_the_language_and_the_prompt():
    assert chosen_encoder(PkgcSettings(), english=True) == ENGLISH_ENTAILMENT
    assert chosen_encoder(PkgcSettings(), english=False) == MULTILINGUAL_ENTAILMENT
    assert chosen_encoder(PkgcSettings(prompt="template"), english=True) == DEFAULT_ENCODER


def test_an_encoder_without_the_head_is_refused(encoder, reader, tmp_path):
    with pytest.raises(KgmillError, match="is not an entailment model"):
        read(tmp_path / "model", [("Q1", "contains", "Q2")], encoder=encoder, prompt="entailment")
    weights = shutil.copytree(reader, tmp_path / "headless") / "model.safetensors"
    save_file({name: tensor for name, tensor in load_file(weights).items() if "pooler" not in name}, weights)
    with pytest.raises(KgmillError, match="its weights lack pooler"):
        read(tmp_path / "model", [("Q1", "contains", "Q2")], encoder=str(weights.parent))


def test_a_rival_that_is_far_behind_is_not_pushed_down():
    logits = torch.tensor([40.0, 5.0], requires_grad=True)
    pair_loss(logits, logits.detach()).backward()
    assert logits.grad.abs().max() < 1e-6


@pytest.mark.parametrize("processes", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_tuning_puts_true_triples_above_their_rivals_and_spares_the_lower_layers(processes, world, reader, tmp_path):
    members = world.train[world.train[:, 1] == 1]
    pairs = pairs_of(members, world.vocabulary)
    settings = PkgcSettings(encoder=reader, steps=60, learning_rate=0.01, processes=processes)
    model = train_pkgc(tmp_path, world.vocabulary, pairs, settings)
    assert np.mean(model.score(pairs.positives[pairs.positive_of]) > model.score(pairs.negatives)) > 0.8
    before, after = (load_file(f"{folder}/model.safetensors") for folder in (reader, tmp_path / "encoder"))
    moved = [name for name, tensor in after.items() if not tensor.equal(before[name].to(tensor.dtype))]
    assert any("layer.1" in name for name in moved) and not any("layer.0" in name for name in moved)
