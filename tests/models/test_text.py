import json
import shutil

import numpy as np
import pytest
import torch
from modelling import vocabulary_of
from safetensors.torch import load_file, save_file

from kgmill.errors import KgmillError
from kgmill.models.text import pooling, static
from kgmill.models.text.build import build_text_vectors
from kgmill.models.text.pooling import encode_entities
from kgmill.models.text.pretrained import Encoder
from kgmill.models.text.settings import EncodeSettings
from kgmill.models.text.vectors import TextVectors, entity_texts, words_of_id
from kgmill.runtime.workers import Workers


@pytest.mark.parametrize(
    "identifier",
    ["Q42", "Person7", "Person_7", "007", "/m/0bxl_fs", "HP:0001250", "http://www.wikidata.org/entity/Q42", "_:node"],
)
def test_an_opaque_id_is_no_text(identifier):
    assert words_of_id(identifier) is None


@pytest.mark.parametrize(
    ("identifier", "text"),
    [
        ("acquired_abnormality", "acquired abnormality"),
        ("http://dbpedia.org/resource/2013_German_federal_election", "2013 German federal election"),
        ("wasBornIn", "was Born In"),
        ("北京", "北京"),
    ],
)
def test_a_wordy_id_is_text(identifier, text):
    assert words_of_id(identifier) == text


def test_vectors_are_the_mean_states_of_plain_transformers(encoder, tmp_path):
    from transformers import AutoModel, AutoTokenizer

    entities = [{"id": "Q1", "label": "red", "description": "the fan"}, {"id": "Q2"}, {"id": "gold_fan"}]
    vocabulary = vocabulary_of(entities, [{"id": "r"}])
    encode_entities(entity_texts(vocabulary), EncodeSettings(encoder=encoder)).save(tmp_path, vocabulary)
    text = TextVectors.load(tmp_path)
    assert text.present.tolist() == [True, False, True] and not text.vectors[1].any()
    assert text.encoder["name"] == encoder and len(text.encoder["revision"]) == 64
    tokenizer, model = AutoTokenizer.from_pretrained(encoder), AutoModel.from_pretrained(encoder)
    for row, words in ((0, "red: the fan"), (2, "gold fan")):
        mean = model(**tokenizer(words, return_tensors="pt")).last_hidden_state.mean(dim=1).detach()
        assert text.vectors[row] == pytest.approx(torch.nn.functional.normalize(mean)[0].numpy(), abs=0.01)


@pytest.mark.parametrize(
    ("folder_name", "files", "settings", "read", "pool"),
    [
        ("own", {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, {}, "red fan", "cls"),
        ("own", {"pooling_mode": "max", "prompts": {"query": "is ", "document": "the "}}, {}, "the red fan", "max"),
        ("own", {"pooling_mode_lasttoken": True, "prompts": {"query": "is "}}, {}, "red fan", "mean"),
        ("e5-small", {}, {}, "query: red fan", "mean"),
        ("e5-small", {"pooling_mode": "cls"}, {"pooling": "mean", "prefix": ""}, "red fan", "mean"),
    ],
)
def test_an_encoder_gets_its_own_pooling_and_prefix(folder_name, files, settings, read, pool, encoder, tmp_path):
    from transformers import AutoModel, AutoTokenizer

    folder = shutil.copytree(encoder, tmp_path / folder_name)
    (folder / "1_Pooling").mkdir()
    for file in ("1_Pooling/config.json", "config_sentence_transformers.json"):
        (folder / file).write_text(json.dumps(files))
    (vector,) = encode_entities(["red fan"], EncodeSettings(encoder=str(folder), **settings)).vectors
    inputs = AutoTokenizer.from_pretrained(encoder)(read, return_tensors="pt")
    states = AutoModel.from_pretrained(encoder)(**inputs).last_hidden_state[0].detach().numpy()
    expected = {"cls": states[0], "max": states.max(axis=0), "mean": states.mean(axis=0)}[pool]
    assert vector == pytest.approx(expected / np.linalg.norm(expected), abs=0.01)


def test_a_graph_with_no_text_loads_no_encoder(tmp_path):
    vocabulary_of([{"id": "Q1"}], [{"id": "P1"}]).save(tmp_path / "graph")
    build_text_vectors(tmp_path / "graph", tmp_path / "text", EncodeSettings(encoder="no/such"))
    text = TextVectors.load(tmp_path / "text")
    assert text.vectors.shape == (1, 0) and text.encoder is None


def test_vectors_of_another_vocabulary_are_refused(world, tmp_path):
    TextVectors.none(3).save(tmp_path, world.vocabulary)
    with pytest.raises(KgmillError, match=r"has the shape 3.*needs 66"):
        TextVectors.load(tmp_path)


def test_a_text_is_encoded_once_for_each_way_of_encoding_it(encoder, tmp_path, monkeypatch):
    encoded, encode, folder = [], pooling.encode_texts, shutil.copytree(encoder, tmp_path / "encoder")
    monkeypatch.setattr(pooling, "encode_texts", lambda *given: encoded.extend(given[-1]) or encode(*given))

    def newly_encoded(texts, **settings):
        chosen = EncodeSettings(encoder=str(folder), **settings)
        expected = encode_entities(texts, chosen).vectors
        encoded.clear()
        kept = encode_entities(texts, chosen, Workers(memo=tmp_path / "memo")).vectors
        assert kept == pytest.approx(expected, abs=0.01)
        return list(encoded)

    assert newly_encoded(["red fan", None, "blue"]) == ["red fan", "blue"]
    assert newly_encoded(["blue", "gold fan", "red fan"]) == ["gold fan"]
    for other in ({"pooling": "cls"}, {"prefix": "the "}, {"max_tokens": 8}):
        assert len(newly_encoded(["red fan"], **other)) == 1
    (folder / "config.json").write_text((folder / "config.json").read_text().replace('"gelu"', '"relu"'))
    assert newly_encoded(["red fan"]) == ["red fan"]


@pytest.mark.parametrize(
    ("damage", "cause"), [("pickled", "model.safetensors"), ("no tokenizer", "tokenizer"), ("other weights", "lack")]
)
def test_a_damaged_encoder_folder_is_refused(damage, cause, encoder, tmp_path):
    folder = shutil.copytree(encoder, tmp_path / "encoder")
    weights = folder / "model.safetensors"
    if damage == "pickled":
        torch.save(load_file(weights), folder / "pytorch_model.bin")
        weights.unlink()
    elif damage == "other weights":
        save_file({"other": torch.zeros(1)}, weights)
    else:
        (folder / "tokenizer.json").unlink()
    with pytest.raises(KgmillError, match=f"encode.encoder: cannot load .*': .*{cause}"):
        Encoder(str(folder), "encode").load()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"num_hidden_layers": 3}, r"lack encoder\.layer\.2"),
        ({"num_hidden_layers": 1}, r"hold encoder\.layer\.1"),
        ({"intermediate_size": 8}, r"intermediate\.dense\.bias does not have the shape"),
    ],
)
def test_weights_that_do_not_fit_the_configuration_are_refused(change, cause, encoder, tmp_path):
    config = shutil.copytree(encoder, tmp_path / "encoder") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(KgmillError, match=cause):
        Encoder(str(config.parent), "encode").load()


def test_a_tokenizer_with_more_tokens_than_the_weights_is_refused(encoder, tmp_path):
    folder = shutil.copytree(encoder, tmp_path / "encoder")
    tokenizer, _ = Encoder(encoder, "encode").load()
    tokenizer.add_tokens(["zebra"])
    tokenizer.save_pretrained(folder)
    with pytest.raises(KgmillError, match=f"its tokenizer has {len(tokenizer)} tokens"):
        Encoder(str(folder), "encode").load()


def test_an_encoder_that_was_saved_with_a_task_head_loads(encoder, tmp_path):
    from transformers import AutoModelForMaskedLM

    folder = shutil.copytree(encoder, tmp_path / "encoder")
    with_head = AutoModelForMaskedLM.from_pretrained(encoder)
    with_head.save_pretrained(folder)
    _, model = Encoder(str(folder), "encode").load()
    assert torch.equal(model.encoder.layer[1].output.dense.weight, with_head.bert.encoder.layer[1].output.dense.weight)


def test_static_vectors_keep_the_cosines_of_texts_that_the_encoder_never_read(monkeypatch):
    kinds = ["village", "river", "film", "football club", "painter", "novel", "airport", "physicist", "song", "castle"]
    places = ["France", "Peru", "Japan", "Kenya", "Norway", "India", "Texas", "Poland", "Egypt", "Chile"]
    texts = [f"{age} {kind} from {place}" for age in ("old", "small", "famous") for kind in kinds for place in places]
    exact = encode_entities(texts, EncodeSettings()).vectors
    read, encode = [], pooling.encode_texts
    monkeypatch.setattr(pooling, "encode_texts", lambda *given: read.extend(given[-1]) or encode(*given))
    monkeypatch.setattr(pooling, "MOST_TEXTS_READ", 200)
    monkeypatch.setattr(static, "TEXTS_READ", (100, 100))
    found = encode_entities([None, *texts], EncodeSettings())

    assert found.is_static and len(read) == 100 and not found.vectors[0].any()
    unread = [text not in read for text in texts]
    pairs = np.triu_indices(sum(unread), 1)
    cosines = [(vectors[unread] @ vectors[unread].T)[pairs] for vectors in (exact, found.vectors[1:])]
    assert np.corrcoef(cosines)[0, 1] > 0.9
    assert np.linalg.norm(found.vectors[1:], axis=1) == pytest.approx(1, abs=1e-3)
