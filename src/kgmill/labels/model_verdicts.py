"""The verdicts of named models. They order and filter the queues, and no audit reads them.

They lie in a folder of their own under the labels, in the same kind of files, so that they can never be taken for
people's.
"""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from kgmill.io.files import file_hash, write_text
from kgmill.labels.store import Answer, Label, LabelStore, Triple

FOLDER = "models"
CHANCES: dict[Answer, float] = {"correct": 1.0, "unsure": 0.5, "wrong": 0.0}
"""The chance of being true that a plain verdict gives a triple."""


def model_verdicts(labels: Path) -> dict[str, dict[Triple, Answer]]:
    """Return each named model's latest verdict on each triple, given the folder of people's labels."""
    verdicts: defaultdict[str, dict[Triple, Answer]] = defaultdict(dict)
    for triple, votes in LabelStore(labels / FOLDER).votes.items():
        for model, answer in votes.items():
            verdicts[model][triple] = answer
    return dict(verdicts)


def model_chances(labels: Path) -> dict[str, dict[Triple, float]]:
    """Return the same verdicts as chances of being true."""
    return {
        model: {triple: CHANCES[answer] for triple, answer in own.items()}
        for model, own in model_verdicts(labels).items()
    }


def add_model_verdicts(labels: Path, model: str, verdicts: Iterable[tuple[Triple, Answer]]) -> tuple[int, int]:
    """Store the verdicts that a model has not given before, and return how many were new and how many changed."""
    store = LabelStore(labels / FOLDER)
    fresh, changed = [], 0
    for triple, answer in dict(verdicts).items():
        earlier = store.current(triple, model)
        if not earlier or earlier.answer != answer:
            fresh.append(Label(triple=triple, answer=answer, annotator=model, via="sheet"))
            changed += earlier is not None
    if fresh:
        store.add(fresh)
    return len(fresh) - changed, changed


def mark_as_models(labels: Path, sheet: Path, model: str) -> None:
    """Remember that a model filled in this sheet, so that importing a whole folder does not take it for a person's."""
    write_text(_mark(labels, sheet), model)


def model_of_sheet(labels: Path, sheet: Path) -> str | None:
    """Return the name of the model that filled in a sheet with this very content, if one did."""
    mark = _mark(labels, sheet) if sheet.is_file() and (labels / FOLDER).is_dir() else None
    return mark.read_text(encoding="utf-8") if mark and mark.exists() else None


def _mark(labels: Path, sheet: Path) -> Path:
    return labels / FOLDER / f"sheet-{file_hash(sheet)}.txt"
