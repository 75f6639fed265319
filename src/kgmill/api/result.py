"""What `kgmill.complete` returns."""

import os
import shutil
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import pyarrow as pa

from kgmill.api.temporary import TemporaryFolder
from kgmill.errors import KgmillError
from kgmill.graph.tables import read_table
from kgmill.io.records import RecordFormat
from kgmill.logic.tables import SCHEMA as IMPLIED_SCHEMA
from kgmill.tasks import paths
from kgmill.tasks.folders import folders

if TYPE_CHECKING:
    from kgmill.fusion.limits import Texts
    from kgmill.fusion.predictor import Answer, Predictor
    from kgmill.vectors import EntityVectors, Space

MANIFEST = "kgmill-result.json"
RESULT_FORMAT = RecordFormat("a saved result")
SAVED_FOLDERS = ("data", "models")
CANDIDATES_SHOWN = 5


class Completion:
    """A graph's missing facts and likely errors, with the models that answer more questions about it."""

    def __init__(self, folder: Path, temporary: TemporaryFolder | None = None) -> None:
        """Use `kgmill.complete` or `Completion.load`, not this."""
        self._folder, self._temporary = folder, temporary
        self.candidates: pa.Table = read_table(folder / paths.CANDIDATES)
        """The facts that the graph lacks, best first: head, relation, tail, score, each member's score, and reason."""
        self.suspects: pa.Table = read_table(folder / paths.SUSPECTS)
        """The graph's own triples and odd values, likeliest wrong first, with suspicion, reason and repair."""

    @cached_property
    def implied(self) -> pa.Table:
        """The missing facts that follow by logic, which are no candidates: head, relation, tail, rule and reason."""
        # A result that was saved without this file has its implied facts among its candidates.
        path = self._folder / paths.IMPLIED
        return read_table(path) if path.exists() else IMPLIED_SCHEMA.empty_table()

    @cached_property
    def duplicates(self) -> pa.Table:
        """The pairs of entities that may be one thing, best first: first, second, score and reason."""
        from kgmill.completion.duplicates.search import find_duplicates

        path = self._folder / paths.DUPLICATES
        return read_table(path) if path.exists() else find_duplicates(self._folder / paths.GRAPH)

    def predict(
        self,
        head: str | int,
        relation: str | int,
        tail: str | int,
        top: int = 10,
        *,
        types: "Texts" = (),
        among: "Texts | None" = None,
    ) -> list["Answer"]:
        """Return the best new answers to a query of which one part is "?". The other parts are ids or names.

        `types` keeps the answers that have one of those types, and `among` those in a list.
        """
        return self._predictor.predict(str(head), str(relation), str(tail), top, types=types, among=among)

    def score(self, head: str | int, relation: str | int, tail: str | int) -> float:
        """Return how likely a triple is to be true, from 0 to 1, where true and false ones are equally common."""
        return self._predictor.score(str(head), str(relation), str(tail))

    def predictor(self) -> "Predictor":
        """Return the fused model. Its `predict_many` and `score_many` take many rows at once."""
        return self._predictor

    def vectors(self, by: "Space" = "embedding") -> "EntityVectors":
        """Load the entities' vectors, of the embedding or the text. They have the methods `similar` and `table`."""
        from kgmill.vectors import EntityVectors

        vectors = EntityVectors(folders(self._folder), by)
        vars(vectors)["_temporary"] = self._temporary  # The types are read on first use.
        return vectors

    @cached_property
    def _predictor(self) -> "Predictor":
        from kgmill.fusion.predictor import Predictor

        predictor = Predictor(folders(self._folder))
        # Some models are read on first use, so the files must last for as long as the predictor does.
        vars(predictor)["_temporary"] = self._temporary
        return predictor

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Copy the tables, the graph and the models into a new or empty folder, and return its path."""
        target = Path(folder).expanduser().absolute()
        if os.path.lexists(target) and (not target.is_dir() or any(target.iterdir())):
            raise KgmillError(f"{target} already exists, so nothing was saved. Name a new or an empty folder.")
        if target.resolve().is_relative_to(self._folder.resolve()):
            raise KgmillError(f"{target} lies inside the result that is being saved. Name a folder outside it.")
        made: list[Path] = []
        try:
            for name in SAVED_FOLDERS:
                (target / name).mkdir(parents=True)
                made.append(target / name)
                shutil.copytree(self._folder / name, target / name, dirs_exist_ok=True)
            # The manifest comes last, so a folder that has one is whole.
            RESULT_FORMAT.write(target / MANIFEST, {"candidates": len(self.candidates), "triples": self._n_triples})
        except BaseException as error:
            for path in made:
                shutil.rmtree(path, ignore_errors=True)
            if isinstance(error, OSError):
                raise KgmillError(f"The result could not be saved in {target}: {error}") from None
            raise
        return target

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """Open a result that `save` wrote. The models are read from that folder when they are first needed."""
        source = Path(folder).expanduser().absolute()
        if not (source / MANIFEST).is_file():
            hint = " It is a workspace: open it with kgmill.Workspace." if (source / paths.PARAMS).exists() else ""
            raise KgmillError(f"{source} is not a saved result, because it has no {MANIFEST}.{hint}")
        RESULT_FORMAT.read(source / MANIFEST)
        return cls(source)

    @property
    def _n_triples(self) -> int:
        return len(read_table(self._folder / paths.TRIPLES, ["relation"]))

    def __repr__(self) -> str:
        lines = [f"<kgmill.Completion: {len(self.candidates):,} candidates for {self._n_triples:,} triples>"]
        if len(self.implied):
            lines.append(f"  {len(self.implied):,} more missing facts follow by logic, and are in `implied`.")
        for row in self.candidates.slice(0, CANDIDATES_SHOWN).to_pylist():
            lines.append(f"  {row['score']:.2f}  {row['reason'] or '{head} {relation} {tail}'.format(**row)}")
        return "\n".join(lines)
