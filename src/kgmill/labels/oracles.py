"""Who answers an audit's questions: people through the label store, and then a label file or a reference graph."""

import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pyarrow as pa

from kgmill.errors import KgmillError
from kgmill.extraction.extract import extract
from kgmill.extraction.settings import EVERY_ROW_A_TRIPLE
from kgmill.graph.tables import TRIPLE
from kgmill.io.sql import database, parquet
from kgmill.labels.answers import read_answers
from kgmill.labels.model_verdicts import model_of_sheet
from kgmill.labels.renaming import carry_labels_over, renamed_triples
from kgmill.labels.repairs import replacements
from kgmill.labels.store import Answer, LabelStore, Triple, is_fact, settle

Labeller = Literal["people", "label file", "reference"]


@dataclass
class Oracle:
    """The answers that an audit goes by. A stored label always overrules the label file and the reference."""

    store: LabelStore
    """People's blind labels, which are the only ones that a sample counts."""
    kind: Labeller = "people"
    source: str | None = None
    """The label file or the reference, without any secret."""
    file: Mapping[Triple, Answer] = field(default_factory=dict)
    """The label file's answers."""
    reference: Path | None = None
    """The folder of the reference graph's triples."""
    _looked_up: dict[Triple, Answer] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """Return the name of the label file or the reference, which is the same in every clone, or "people"."""
        return Path(self.source or self.kind).name

    @property
    def identity(self) -> str:
        """Return words that tell this oracle from others, such as "reference trusted.nt" or "people"."""
        return f"{self.kind} {self.name}" if self.source else self.kind

    @property
    def people(self) -> dict[Triple, Answer]:
        """Return the verdicts on facts in the store and the label file, reviews included.

        A right value that someone gave approves the triple that it makes. A reference approves no triple one by one.
        """
        approved: dict[Triple, Answer] = dict.fromkeys(self.replacements, "correct")
        answers = {**self.file, **approved, **self.store.with_reviews.answers}
        return {triple: answer for triple, answer in answers.items() if is_fact(triple)}

    @property
    def replacements(self) -> dict[Triple, Triple]:
        """Return each triple that people have put in the place of a wrong one, with that wrong one."""
        return replacements(self.store.with_reviews)

    def answers(self, triples: Sequence[Triple]) -> list[Answer | None]:
        """Return each triple's blind answer, or None where it has none yet."""
        self.look_up(triples)
        stored = self.store.answers
        return [stored.get(triple) or self.file.get(triple) or self._looked_up.get(triple) for triple in triples]

    def verdicts(self, triples: Sequence[Triple]) -> list[Answer | None]:
        """Return the last word on each triple, which may be a review. It says what to release, and tests nothing."""
        people = self.people
        return [people.get(triple) or answer for triple, answer in zip(triples, self.answers(triples), strict=True)]

    def follow_renames(self, graph: Path) -> None:
        """Make people's answers hold for the triples whose ids the graph now spells differently."""
        carry_labels_over(self.store, graph)
        renamed = renamed_triples(self.file, graph)
        self.file = {**{after: self.file[before] for before, after in renamed.items()}, **self.file}

    def look_up(self, triples: Collection[Triple]) -> None:
        """Ask the reference about all of these triples in one pass, and remember its answers."""
        if not self.reference or not (fresh := set(triples) - self._looked_up.keys()):
            return
        asked = pa.table(dict(zip(TRIPLE, zip(*fresh, strict=True), strict=True)))
        with database() as db:
            in_reference = db.from_arrow(asked).join(parquet(db, self.reference), ", ".join(TRIPLE), how="semi")
            found = set(in_reference.fetchall())
        self._looked_up |= {triple: "correct" if triple in found else "wrong" for triple in fresh}


@contextmanager
def open_oracle(
    labels: Path,
    *,
    reference: str | None = None,
    label_file: str | None = None,
    tasks: Collection[Triple] = (),
    downloads: Path | None = None,
) -> Iterator[Oracle]:
    """Yield the oracle made of the label store in `labels` and, if given, a reference or a label file.

    `tasks` are the triples that have been on a sheet, by which a label file's rows are recognised.
    """
    store = LabelStore(labels, blind=True)
    if reference:
        with tempfile.TemporaryDirectory(prefix="kgmill-") as scratch:
            graph = Path(scratch, "reference")
            manifest = extract([reference], graph, EVERY_ROW_A_TRIPLE, downloads=downloads)
            yield Oracle(store, "reference", manifest["sources"][0]["name"], reference=graph / "triples")
    elif label_file:
        path = Path(label_file).expanduser()
        if model := model_of_sheet(labels, path):
            raise KgmillError(f"{path} holds the verdicts of the model {model}, so it cannot be the audit's labels.")
        yield Oracle(store, "label file", label_file, read_label_file(path, tasks))
    else:
        yield Oracle(store)


def read_label_file(path: Path, tasks: Collection[Triple] = ()) -> dict[Triple, Answer]:
    """Return the answer for each triple of a table. Several rows about one triple count as votes."""
    votes = defaultdict(list)
    for row in read_answers(path, tasks):
        if row.queue:
            raise KgmillError(
                f"{path}, {row.place}: this is a review of the {row.queue}, which showed kgmill's reason, so no sample "
                "can count it. Take such rows out of the label file, and store them with `kgmill labels import`."
            )
        votes[row.triple].append(row.answer)
    return {triple: given[0] if len(given) == 1 else settle(given) for triple, given in votes.items()}
