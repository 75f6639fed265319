"""What the members that have a stage of their own share."""

from typing import Any, ClassVar

from kgmill.fusion.member import Context, Member
from kgmill.models.loading import load_scorer
from kgmill.models.scoring import Scorer
from kgmill.models.store import read_manifest


class StoredMember(Member):
    """A member whose model a stage has trained. Loading one imports torch, and so waits until it is needed."""

    stage: ClassVar[str]

    def __init__(self, context: Context) -> None:
        self._folder, self._workers = (context.folders.models / self.stage).absolute(), context.workers
        self._model: Scorer | None = None
        context.check_ids(self._folder)

    @classmethod
    def is_enabled(cls, context: Context) -> bool:
        return bool(read_manifest(context.folders.models / cls.stage)["enabled"])

    @property
    def model(self) -> Scorer:
        """Return the trained model."""
        self._model = self._model or load_scorer(self._folder, self._workers)
        assert self._model, "An enabled member has a model."
        return self._model

    def __getstate__(self) -> dict[str, Any]:
        """Leave the model behind when the member is copied or sent to a worker."""
        return {**vars(self), "_model": None}
