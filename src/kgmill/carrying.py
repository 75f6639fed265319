"""Carrying trained models over to a later graph that has the same relations. No weight is trained."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from kgmill.fusion.ensemble import Ensemble
from kgmill.fusion.folders import Folders
from kgmill.fusion.model import carry_fusion
from kgmill.graph.queries import KnownAnswers
from kgmill.graph.tables import PARTS, read_table
from kgmill.graph.vocabulary import Triples, Vocabulary
from kgmill.io.files import write_parquet
from kgmill.models.dram.model import Dram
from kgmill.models.dram.operators import Operators
from kgmill.models.embedding.model import Embedding
from kgmill.models.embedding.newcomers import with_newcomers
from kgmill.models.pkgc.model import carry_pkgc
from kgmill.models.store import RULES, read_manifest, save_disabled
from kgmill.models.text.build import build_text_vectors
from kgmill.models.text.settings import EncodeSettings
from kgmill.models.text.vectors import TextVectors
from kgmill.runtime.workers import Workers
from kgmill.settings import Section


def carry_models(
    trained: Folders,
    today: Folders,
    encode: EncodeSettings,
    sections: Sequence[Section],
    encoding: Workers,
    workers: Workers,
) -> Ensemble:
    """Write the models of `trained` into `today`'s folders, for its graph, and return their members.

    Today's split holds what is left of the earlier one, so it still says which triples the models learnt from.
    """
    vocabulary = Vocabulary.load(today.graph)
    triples = vocabulary.read(today.triples)
    known = KnownAnswers(triples, *vocabulary.sizes)
    parts = {name: vocabulary.read(trained.part(name)) for name in PARTS}
    parts = {name: own[(own >= 0).all(axis=1) & known.contains(own)] for name, own in parts.items()}
    for name, own in parts.items():
        write_parquet(today.part(name), vocabulary.decode(own))

    # The trees know one kind of text vector, even if the graph has just grown into the other.
    encode = encode.model_copy(update={"static": read_manifest(trained.models / "encode").get("static", False)})
    build_text_vectors(today.graph, today.models / "encode", encode, encoding)
    _carry_embedding(trained, today, vocabulary, parts["train"], triples)
    for stage in ("pkgc", "dram"):
        source, out = trained.models / stage, today.models / stage
        if not (manifest := read_manifest(source))["enabled"]:
            save_disabled(out, manifest["reason"])
        elif stage == "pkgc":
            carry_pkgc(source, out, today.graph, vocabulary)
        else:
            # DRaM walks the training triples, and new triples join those.
            held_out = KnownAnswers(np.concatenate([parts["valid"], parts["test"]]), *vocabulary.sizes)
            graph = Operators.of(triples[~held_out.contains(triples)], *vocabulary.sizes)
            write_parquet(out / RULES, read_table(source / RULES))
            Dram(Dram.load(source).controller, graph, manifest).save(out, vocabulary)
    ensemble = Ensemble.load(today, sections, workers)
    carry_fusion(trained.fusion, ensemble)
    return ensemble


def _carry_embedding(
    trained: Folders, today: Folders, vocabulary: Vocabulary, train: Triples, triples: Triples
) -> None:
    old_ids = read_table(trained.models / "embed" / "entities", ["id"])["id"].combine_chunks()
    old_rows = pc.index_in(vocabulary.entities["id"], old_ids).fill_null(-1).to_numpy()
    model, text = Embedding.load(trained.models / "embed"), TextVectors.load(today.models / "encode")
    with_newcomers(model, old_rows, text.vectors, train, triples).save(today.models / "embed", vocabulary)
