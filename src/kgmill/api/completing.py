"""`kgmill.complete`: the pipeline's stages up to the candidates and the suspects, in this process."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

from kgmill.api.graph import Frame, Graph, Location, is_source
from kgmill.api.result import Completion
from kgmill.api.settings import Settings, dotted_keys
from kgmill.api.temporary import TemporaryFolder
from kgmill.completion.candidates import discover
from kgmill.completion.duplicates.known import new_under_every_id
from kgmill.completion.duplicates.search import find_duplicates
from kgmill.completion.files import read_candidates
from kgmill.completion.forecast import forecast
from kgmill.completion.selection import Scope
from kgmill.completion.settings import CompleteSettings
from kgmill.completion.suspects.doubt import doubt
from kgmill.completion.suspects.files import read_doubts
from kgmill.errors import UsageError
from kgmill.extraction.settings import ExtractSettings, SubsetSettings
from kgmill.extraction.subset import subset
from kgmill.fusion.model import fuse
from kgmill.fusion.settings import FuseSettings
from kgmill.graph.settings import SnapshotSettings, SplitSettings, ValidateSettings
from kgmill.graph.split import split
from kgmill.graph.support import resting_on
from kgmill.graph.tables import TRIPLE, denied_triples, read_table
from kgmill.graph.validation import require_valid
from kgmill.io.files import write_parquet
from kgmill.learning.candidates import (
    candidate_queue,
    ordered_candidates,
    unfit_to_support,
    with_support_lost,
)
from kgmill.learning.suspects import order_suspects, suspect_queue
from kgmill.llm.settings import LlmSettings
from kgmill.logic.build import build_logic
from kgmill.logic.constraints.checking import check_graph
from kgmill.logic.constraints.settings import ConstraintSettings
from kgmill.logic.forbidden import without_stated_breaches
from kgmill.logic.settings import LogicSettings
from kgmill.logic.traits import read_traits
from kgmill.models.dram.build import build_dram
from kgmill.models.dram.settings import DramSettings
from kgmill.models.embedding.build import build_embedding
from kgmill.models.embedding.settings import EmbedSettings
from kgmill.models.pkgc.build import build_pkgc, reason_to_skip
from kgmill.models.pkgc.negatives import build_negatives
from kgmill.models.pkgc.settings import NegativesSettings, PkgcSettings
from kgmill.models.text.build import build_text_vectors
from kgmill.models.text.settings import EncodeSettings
from kgmill.runtime.progress import say, with_bar
from kgmill.runtime.workers import Workers
from kgmill.tasks import paths
from kgmill.tasks.folders import folders
from kgmill.tasks.stage import ClusterSettings


def complete(
    graph: Graph | Frame | Location | Sequence[Location], settings: Mapping[str, Any] | None = None, **sections: Any
) -> Completion:
    """Train the models on a graph, and return the facts that it is missing and the triples that look wrong.

    `graph` is a `Graph`, a table of head, relation and tail, or a source such as a file's path. The settings are
    those of `params.yaml`, nested or dotted. These three calls are the same:

        complete(graph, {"pkgc": {"enabled": False}})
        complete(graph, {"pkgc.enabled": False})
        complete(graph, pkgc={"enabled": False})
    """
    chosen = Settings(dotted_keys(settings, sections))
    if chosen[LlmSettings].url:
        raise UsageError("settings: llm.url needs a Workspace, which keeps the model's answers and its budget.")
    workers = Workers(chosen[ClusterSettings].scheduler)
    graph = _as_graph(graph, chosen[ExtractSettings], workers)
    temporary = TemporaryFolder()
    try:
        # Training seeds torch's generator and needs gradients. The caller's own state comes back afterwards.
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            for name, step in with_bar(_steps(graph, temporary.path, chosen, workers).items(), "stages"):
                say(f"Running {name}")
                step()
        for folder in (paths.SPLIT, paths.NEGATIVES, paths.DISCOVERY, paths.DOUBT, paths.STATE):
            shutil.rmtree(temporary.path / folder, ignore_errors=True)
        return Completion(temporary.path, temporary)
    except BaseException:
        temporary.delete()
        raise


def _as_graph(given: Any, settings: ExtractSettings, workers: Workers) -> Graph:
    """Return a graph for the first argument of `complete`, which takes the place of `extract.sources`."""
    options = settings.model_dump(exclude={"sources"}, exclude_defaults=True)
    if isinstance(given, Graph):
        for name, value in options.items():
            if value != getattr(given.settings, name):
                raise UsageError(f"settings: extract.{name} comes too late for a Graph. Give it to Graph.read.")
        return given
    listed = given if isinstance(given, list | tuple) else [given]
    if listed and all(map(is_source, listed)):
        return Graph.read(listed, workers=workers, **options)
    return Graph(given, **options)


def _steps(source: Graph, root: Path, settings: Settings, workers: Workers) -> dict[str, Callable[[], object]]:
    """Return each stage's work by its name, in order. Below `root`, the files lie as they do in a workspace."""
    graph, parts, negatives = root / paths.GRAPH, root / paths.SPLIT, root / paths.NEGATIVES
    text, embedding, members = root / paths.TEXT, root / paths.EMBED, folders(root)

    def logic() -> None:
        scope = partial(Scope.of, settings[CompleteSettings])
        outputs = root / paths.TRAITS, root / paths.IMPLIED
        build_logic(
            graph,
            settings[LogicSettings],
            settings[ConstraintSettings],
            lambda vocabulary: scope(vocabulary).contains,
            *outputs,
        )

    def pkgc() -> None:
        if not reason_to_skip(graph, settings[PkgcSettings]):
            build_negatives(graph, parts, embedding, negatives, settings[NegativesSettings])
        build_pkgc(graph, negatives, root / paths.PKGC, settings[PkgcSettings])

    def search() -> None:
        sections = [settings[FuseSettings], settings[EmbedSettings]]
        discover(members, settings[CompleteSettings], sections, root / paths.PARTIAL, workers, settings[LogicSettings])

    def suspects() -> None:
        traits = read_traits(root / paths.TRAITS)
        breaches = check_graph(graph, settings[ConstraintSettings], traits).breaches
        doubt(members, settings[FuseSettings], breaches, traits, root / paths.DOUBT, workers)
        doubts = read_doubts(root / paths.DOUBT)
        write_parquet(root / paths.SUSPECTS, order_suspects(doubts, suspect_queue(doubts), {}))

    def candidates() -> None:
        found = read_candidates(members.discovery, denied_triples(graph))
        write_parquet(root / paths.DUPLICATES, duplicates := find_duplicates(graph, workers))
        found = new_under_every_id(found, graph, duplicates, {})
        found = without_stated_breaches(found, graph, settings[ConstraintSettings])
        doubted = unfit_to_support(read_table(root / paths.DOUBTS, [*TRIPLE, "suspicion"]), {})
        queue = with_support_lost(candidate_queue(found), resting_on(found, doubted))
        write_parquet(root / paths.CANDIDATES, ordered_candidates(found, queue, {}))

    return {
        "subset": lambda: subset(source.folder, graph, settings[SubsetSettings]),
        "validate": lambda: require_valid(graph, settings[ValidateSettings]),
        "forecast": lambda: forecast(graph, settings[SnapshotSettings].memory_gb),
        "logic": logic,
        "split": lambda: split(graph, parts, settings[SplitSettings]),
        "encode": lambda: build_text_vectors(graph, text, settings[EncodeSettings], workers),
        "embed": lambda: build_embedding(graph, parts, text, embedding, settings[EmbedSettings]),
        "pkgc": pkgc,
        "dram": lambda: build_dram(graph, parts, root / paths.DRAM, settings[DramSettings]),
        "fuse": lambda: fuse(members, settings[FuseSettings], workers),
        "discover": search,
        "doubt": suspects,
        "complete": candidates,
    }
