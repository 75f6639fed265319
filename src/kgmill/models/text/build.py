"""From a graph folder to a folder of text vectors."""

from pathlib import Path

from kgmill.graph.vocabulary import Vocabulary
from kgmill.models.text.language import is_english
from kgmill.models.text.settings import EncodeSettings, default_encoder
from kgmill.models.text.vectors import TextVectors, entity_texts
from kgmill.runtime.workers import LOCAL, Workers


def build_text_vectors(graph: Path, out: Path, settings: EncodeSettings, workers: Workers = LOCAL) -> None:
    """Encode the text of a graph's entities, and save the vectors in `out`. A graph with no text loads no encoder."""
    vocabulary = Vocabulary.load(graph)
    vectors = TextVectors.none(vocabulary.n_entities)
    if settings.enabled and any(texts := entity_texts(vocabulary)):
        from kgmill.models.text.pooling import encode_entities

        encoder = settings.encoder or default_encoder(is_english(vocabulary))
        vectors = encode_entities(texts, settings.model_copy(update={"encoder": encoder}), workers)
    vectors.save(out, vocabulary)
