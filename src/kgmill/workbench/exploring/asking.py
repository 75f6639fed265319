"""The API for questions to the graph and its models: search, predict, score, similar entities and vectors."""

import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Literal

import pyarrow as pa
import pyarrow.parquet as pq
from fastapi import APIRouter, Query
from fastapi.responses import Response
from pydantic import BaseModel, Field, StringConstraints

from kgmill.errors import KgmillError
from kgmill.labels.store import is_fact
from kgmill.tasks import paths
from kgmill.workbench.view import Workspace, WorkspaceView

if TYPE_CHECKING:
    from kgmill.fusion.predictor import Predictor
    from kgmill.vectors import EntityVectors

MOST_ANSWERS, MOST_ROWS = 1000, 10_000
FEWEST_ENTITIES_PREPARED = 30_000
"""On a smaller graph even a relation's first query is quick."""
FIRST_PAUSE_SECONDS, PAUSE_SECONDS = 1.0, 0.01
"""The preparations pause, so that a question that is waiting gets its turn."""
MODEL_FILES = (paths.FUSE, paths.TEXT, paths.EMBED, paths.PKGC, paths.DRAM, paths.UPDATE)
GRAPH_FILES = (paths.TRIPLES, paths.ATTRIBUTES, *paths.VOCABULARY, paths.GRAPH / "denied", paths.GRAPH / "schema")
Text = Annotated[str, StringConstraints(max_length=2000)]
Space = Literal["embedding", "text"]

router = APIRouter(tags=["questions"])


class Limited(BaseModel):
    """Which answers are wanted."""

    top: int = Field(10, ge=1, le=MOST_ANSWERS, description="How many answers to return.")
    type: list[Text] = Field([], description="Keep the answers that have one of these types, or a type below one.")
    among: list[Text] | None = Field(None, description="Keep the answers that are in this list of ids or names.")


class Question(Limited):
    """A triple of ids or names, of which one part is `?` or is left out."""

    head: Text = "?"
    relation: Text = "?"
    tail: Text = "?"


class Likeness(Limited):
    """A request for an entity's nearest neighbours."""

    entity: Text = Field(description="An id or a name.")
    by: Space = Field("embedding", description="`embedding` goes by its triples, and `text` by its words.")


class Prediction(BaseModel):
    """A triple that the graph lacks."""

    head: str
    relation: str
    tail: str
    name: str = Field(description="The name of the part that was asked for.")
    score: float
    members: dict[str, float]
    reason: str | None


class Triples(BaseModel):
    """Triples to score."""

    triples: list[tuple[Text, Text, Text]] = Field(max_length=MOST_ROWS, description="Each is [head, relation, tail].")


class Score(BaseModel):
    """A triple's score from 0 to 1, or why it has none."""

    score: float | None
    problem: str | None = None


class Match(BaseModel):
    """An entity or a relation that a search found."""

    id: str
    name: str
    description: str
    types: list[str]
    triples: int | None = Field(description="The number of triples that an entity is in.")


class Similar(BaseModel):
    """An entity, with the cosine of its vector and that of the entity that was asked about."""

    id: str
    name: str
    similarity: float


class Vector(BaseModel):
    """An entity's vector."""

    id: str
    name: str
    vector: list[float]


def predictor_of(view: WorkspaceView) -> "Predictor":
    """Return the workspace's predictor, which knows of every triple that has been rejected so far."""

    def load() -> "Predictor":
        from kgmill.fusion.predictor import Predictor
        from kgmill.tasks.folders import folders

        if not (view.root / paths.FUSE / "manifest.json").exists():
            raise KgmillError("The models have not been trained yet. Run the pipeline from Home.")
        predictor = Predictor(folders(view.root))
        if len(view.graph().entities) >= FEWEST_ENTITIES_PREPARED:
            threading.Thread(target=_prepare, args=(view, predictor)).start()
        return predictor

    predictor = view.cached("predictor", [*MODEL_FILES, *GRAPH_FILES], load)
    with view.labels() as store:
        rejected = [triple for triple, answer in store.answers.items() if answer == "wrong" and is_fact(triple)]
    predictor.set_rejected(rejected)
    return predictor


def _prepare(view: WorkspaceView, predictor: "Predictor") -> None:
    """Get every relation ready between people's questions. Stop when a run starts or the server ends."""
    time.sleep(FIRST_PAUSE_SECONDS)
    with suppress(KgmillError, OSError):  # The question that needs the relation says what is wrong.
        for _ in predictor.preparations():
            time.sleep(PAUSE_SECONDS)
            if view.is_running() or not threading.main_thread().is_alive():
                return


def vectors_of(view: WorkspaceView, by: Space) -> "EntityVectors":
    """Return the vectors of the embedding or of the text."""
    from kgmill.workspace.predictor import open_vectors

    folder = paths.EMBED if by == "embedding" else paths.TEXT
    return view.cached(("vectors", by), [folder, paths.UPDATE, *GRAPH_FILES], lambda: open_vectors(view.root, by))


@router.get("/api/search")
def search(
    view: Workspace,
    text: Annotated[str, Query(max_length=500, description="Words that must all occur in a name, an alias or an id.")],
    kind: Literal["entity", "relation"] = "entity",
    limit: Annotated[int, Query(ge=1, le=MOST_ANSWERS)] = 20,
) -> list[Match]:
    """Return the entities or the relations that a text may mean: exact names first, and then the shortest."""
    graph = view.graph()
    terms = graph.entities if kind == "entity" else graph.relations
    rows = map(terms.row, terms.search(text, limit))
    return [
        Match(
            id=row["id"],
            name=terms.name(row["id"]),
            description=row["description"] or "",
            types=list(map(graph.entities.name, row.get("types") or ())),
            triples=graph.degree(row["id"]) if kind == "entity" else None,
        )
        for row in rows
    ]


@router.post("/api/predict")
def predict(view: Workspace, asked: Question) -> list[Prediction]:
    """Return the best new answers, as `GET /api/predict` does. A body has room for a long list in `among`."""
    query = asked.head, asked.relation, asked.tail
    answers = predictor_of(view).predict(*query, asked.top, types=asked.type, among=asked.among)
    return [Prediction(**vars(answer)) for answer in answers]


@router.get("/api/predict")
def predict_by_address(view: Workspace, asked: Annotated[Question, Query()]) -> list[Prediction]:
    """Return the best new heads, relations or tails, with reasons. Known and rejected triples are left out."""
    return predict(view, asked)


@router.get("/api/score")
def score(view: Workspace, head: Text, relation: Text, tail: Text) -> Score:
    """Return the probability that a triple is true, if true and false triples were equally common."""
    return Score(score=predictor_of(view).score(head, relation, tail))


@router.post("/api/score")
def score_many(view: Workspace, asked: Triples) -> list[Score]:
    """Return a score for each of up to 10,000 triples. One that has an unknown or ambiguous name gets a `problem`."""
    table, problems = predictor_of(view).score_many(asked.triples)
    return [Score(score=value, problem=problems.get(row)) for row, value in enumerate(table["score"].to_pylist())]


@router.get("/api/similar")
def similar(view: Workspace, asked: Annotated[Likeness, Query()]) -> list[Similar]:
    """Return an entity's nearest neighbours, by the cosine of their vectors."""
    found = vectors_of(view, asked.by).similar(asked.entity, asked.top, types=asked.type, among=asked.among)
    return [Similar(**vars(neighbour)) for neighbour in found]


@router.get("/api/vectors")
def vectors(
    view: Workspace,
    entity: Annotated[list[Text], Query(max_length=MOST_ANSWERS, description="An id or a name. It can be repeated.")],
    by: Space = "embedding",
) -> list[Vector]:
    """Return some entities' vectors."""
    return [Vector(**row) for row in vectors_of(view, by).table(entity).to_pylist()]


@router.get("/api/vectors/download", response_class=Response)
def download_vectors(view: Workspace, by: Space = "embedding") -> Response:
    """Return every entity's id, name and vector as a Parquet file."""
    pq.write_table(vectors_of(view, by).table(), file := pa.BufferOutputStream(), use_dictionary=False)
    headers = {"Content-Disposition": f'attachment; filename="{by}-vectors.parquet"'}
    return Response(memoryview(file.getvalue()), media_type="application/vnd.apache.parquet", headers=headers)
