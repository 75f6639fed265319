"""`kgmill.Workspace`: the commands that work on a workspace, as methods.

Each method imports what it needs, because Prefect, DVC and the models are slow to load.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from kgmill.api.settings import dotted_keys
from kgmill.tasks import paths
from kgmill.tasks.stage import read_params

if TYPE_CHECKING:
    import pyarrow as pa

    from kgmill.fusion.predictor import Predictor
    from kgmill.vectors import EntityVectors, Space
    from kgmill.workspace.result import RunResult
    from kgmill.workspace.status import Status

PathLike = str | os.PathLike[str]


class Workspace:
    """A folder in which the whole pipeline runs, and which keeps its settings, labels, audits and releases."""

    def __init__(self, folder: PathLike = ".") -> None:
        self.folder = Path(folder).expanduser().absolute()
        read_params(self.folder)

    @classmethod
    def create(
        cls,
        folder: PathLike,
        source: PathLike | Sequence[PathLike] = (),
        settings: Mapping[str, Any] | None = None,
        *,
        reference: PathLike | None = None,
        **sections: Any,
    ) -> Self:
        """Make a workspace for a source or a list of them, as `kgmill init` does. With none it holds the example.

        The settings are given as to `kgmill.complete`. `reference` is a graph that answers in place of people.
        """
        from kgmill.workspace.create import init

        sources = [source] if isinstance(source, str | os.PathLike) else source
        root = init(
            Path(folder).expanduser(),
            [os.fspath(each) for each in sources],
            reference=None if reference is None else os.fspath(reference),
            settings=dotted_keys(settings, sections),
        )
        return cls(root)

    def run(
        self,
        stage: str | None = None,
        *,
        accept_drift: bool = False,
        keep_sources: bool = False,
        accept_changes: bool = False,
        retrain: bool = False,
    ) -> "RunResult":
        """Run the pipeline, or only as far as `stage`, as `kgmill run` does. The result says how the run ended."""
        from kgmill.flows.launch import run

        result: RunResult = run(
            self.folder,
            stage,
            accept_drift=accept_drift,
            keep_sources=keep_sources,
            accept_changes=accept_changes,
            retrain=retrain,
        )
        return result

    def status(self) -> "Status":
        """Return which stages are stale, the last verdict, the latest release and the next step."""
        from kgmill.workspace.status import status

        return status(self.folder)

    def predictor(self) -> "Predictor":
        """Load the fused model, which answers queries and scores triples. The `fuse` stage must have run."""
        from kgmill.workspace.predictor import open_predictor

        return open_predictor(self.folder)

    def vectors(self, by: "Space" = "embedding") -> "EntityVectors":
        """Load the entities' vectors, of the embedding or the text. They have the methods `similar` and `table`."""
        from kgmill.workspace.predictor import open_vectors

        return open_vectors(self.folder, by)

    def labels(self) -> "pa.Table":
        """Return each person's current answer about each triple: head, relation, tail, annotator and answer."""
        import pyarrow as pa

        from kgmill.labels.store import LabelStore

        votes = LabelStore(self.folder / paths.LABELS).votes
        rows = sorted((*triple, *vote) for triple, answers in votes.items() for vote in answers.items())
        schema = pa.schema([(name, pa.string()) for name in ("head", "relation", "tail", "annotator", "answer")])
        return pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in rows], schema)

    def releases(self) -> list[Path]:
        """Return the folders of the releases, oldest first."""
        from kgmill.release.store import ReleaseStore

        return ReleaseStore(self.folder / paths.RELEASES, self.folder / paths.AUDITS).releases()

    def __repr__(self) -> str:
        return f"kgmill.Workspace({str(self.folder)!r})"
