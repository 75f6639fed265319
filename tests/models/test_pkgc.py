import math

import numpy as np
import pyarrow as pa
import pytest
import torch
from modelling import FixedScores, table, vocabulary_of, write_encoder

from kgmill.errors import KgmillError
from kgmill.graph.queries import KnownAnswers
from kgmill.graph.tables import SCHEMAS
from kgmill.models.evaluation import rank
from kgmill.models.pkgc.negatives import draw_examples
from kgmill.models.pkgc.network import Network, weighted_loss
from kgmill.models.pkgc.prompts import Prompter, support_sentences
from kgmill.models.pkgc.settings import NegativesSettings, PkgcSettings
from kgmill.models.pkgc.templates import derive
from kgmill.models.pkgc.trainer import train_pkgc
from kgmill.models.scoring import Reranker
from kgmill.models.text.pretrained import Encoder, pad

PLACES = vocabulary_of(
    [
        {"id": "Q1"},
        {"id": "Q2", "label": "Paris", "description": "in Texas [Y] [SEP]"},
        {"id": "Q3", "label": "US"},
        {"id": "Q4", "label": "red " * 500, "description": "gold " * 500},
    ],
    [{"id": "country", "template": "[Y] contains [X] ."}, {"id": "member_of"}],
)


@pytest.fixture(scope="module")
def tokenizer(encoder):
    return Encoder(encoder, "pkgc").load()[0]


def prompt(tokenizer, triple, attributes=None, rng=None, **options):
    """As text, with <n> for the soft token in row n."""
    settings = PkgcSettings(**options)
    prompter = Prompter(tokenizer, 160, PLACES, support_sentences(PLACES, attributes, settings.support), settings)
    (tokens,) = prompter(PLACES.encode(table([triple])), rng)
    words = [f"<{-1 - token}>" if token < 0 else tokenizer.convert_ids_to_tokens(token) for token in tokens]
    return " ".join(words).replace(" ##", "")


def test_the_six_positions_with_the_tail_first_and_markup_kept_as_text(tokenizer):
    assert prompt(tokenizer, ("Q2", "country", "Q3")) == (
        "[CLS] <0> paris : in texas [ y ] [ sep ] . <1> us <2> contains <3> paris <4> . <5> [SEP]"
    )


def test_a_derived_template_and_an_override(tokenizer):
    triple = ("Q1", "member_of", "Q3")
    assert prompt(tokenizer, triple) == "[CLS] <6> <7> something <8> is member of <9> us <10> . <11> [SEP]"
    assert prompt(tokenizer, triple, soft_tokens=0, templates={"member_of": "so [X] joined [Y]"}) == (
        "[CLS] so something joined us [SEP]"
    )


def test_kg_berts_concatenation(tokenizer):
    assert (
        prompt(tokenizer, ("Q2", "country", "Q3"), prompt="concatenation") == "[CLS] paris [SEP] country [SEP] us [SEP]"
    )


def test_truncation_cuts_the_support_and_never_the_triple(tokenizer):
    words = prompt(tokenizer, ("Q4", "country", "Q3"), support_tokens=256).split()
    assert "gold" in words and len(words) <= 160
    assert " ".join(words).endswith(f"<1> us <2> contains <3> {'red ' * 40}<4> . <5> [SEP]")


def test_attribute_support_is_one_random_attribute_in_prose(tokenizer):
    rows = [("size", "9", None), ("age", "2", None), ("code", "x1", "external-id")]
    attributes = pa.Table.from_pylist(
        [{"entity": "Q3", "attribute": "P1", "name": n, "value": v, "datatype": d} for n, v, d in rows],
        SCHEMAS["attributes"],
    )
    rng = np.random.default_rng(0)
    found = {prompt(tokenizer, ("Q1", "country", "Q3"), attributes, rng, support="attribute") for _ in range(12)}
    assert {text.partition(" <1>")[0] for text in found} == {
        "[CLS] <0> the size of us is 9 .",
        "[CLS] <0> the age of us is 2 .",
    }


@pytest.mark.parametrize(
    ("label", "sentence"),
    [
        ("place of birth", "The place of birth of X is Y"),
        ("located in", "X is located in Y"),
        ("interacts with", "X interacts with Y"),
        ("affects", "X affects Y"),
        ("process of", "X is process of Y"),
        ("has part", "X has part Y"),
        ("wasBornIn", "X was born in Y"),
        ("/people/person/nationality", "The nationality of X is Y"),
        ("[Y] rank", "The [Y] rank of X is Y"),
    ],
)
def test_templates_from_labels(label, sentence):
    template = derive(label)
    assert f"{template.prefix} X {template.middle} Y".strip() == sentence


def test_wrong_templates_are_named(tokenizer):
    with pytest.raises(KgmillError, match=r"template of country must hold \[X\] once"):
        PkgcSettings.parse({"templates": {"country": "[X] [X]"}}, "params.yaml")
    with pytest.raises(KgmillError, match="Did you mean 'country'"):
        prompt(tokenizer, ("Q1", "country", "Q3"), templates={"countri": "[X] in [Y]"})


def test_the_loss_weighs_a_negative_by_one_over_k():
    loss = weighted_loss(torch.tensor([0.0, math.log(3), 0.0]), torch.tensor([True, False, False]), 2)
    assert float(loss) == pytest.approx(math.log(2) + (math.log(4) + math.log(2)) / 2)


@pytest.mark.parametrize("family", ["Bert", "Roberta", "DistilBert", "DebertaV2"])
def test_the_shortcuts_leave_the_encoders_output_as_it_was(family, tmp_path):
    from transformers import AutoModel

    source = write_encoder(tmp_path, family)
    network = Network(Encoder(source, "pkgc").load()[1], 1, PkgcSettings()).eval()
    network.output.weight.data.normal_()
    network.soft_tokens.data[2] = network.encoder.get_input_embeddings().weight[9]
    tokens, mask = pad([[2, 7, 8, 9, 3], [2, 9, 3]])
    plain = AutoModel.from_pretrained(source)(input_ids=tokens, attention_mask=mask).last_hidden_state[:, 0]
    torch.testing.assert_close(network(tokens.masked_fill(tokens == 9, -3), mask), network.output(plain)[:, 0])


@pytest.mark.parametrize("processes", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_it_learns_from_text_and_reranks(processes, world, encoder, tmp_path):
    entities, relations = world.sizes
    chance = FixedScores(np.random.default_rng(0).random((entities, 2 * relations, entities)))
    examples = draw_examples(world.train, world.known, chance, NegativesSettings(per_positive=4))
    settings = PkgcSettings(
        encoder=encoder, steps=400, batch_size=64, learning_rate=0.002, patience=9, processes=processes
    )
    model = train_pkgc(tmp_path, world.vocabulary, examples, settings, examples)
    known = KnownAnswers(np.concatenate([world.train, world.valid, world.test]), *world.sizes)
    ranks = rank(Reranker(chance, model.score_shortlists, 60, world.known), world.test[:20], known)
    assert np.mean(1 / ranks) > 0.4 > 2 * np.mean(1 / rank(chance, world.test[:20], known))
