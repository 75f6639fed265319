"""Training, validation and test triples, decided for each triple by its source or its own hash."""

from dataclasses import asdict, dataclass
from pathlib import Path

from kgmill.graph.settings import SplitSettings
from kgmill.graph.tables import PARTS
from kgmill.io.files import replacing
from kgmill.io.records import RecordFormat
from kgmill.io.sql import Connection, database
from kgmill.runtime.progress import say

SPLIT_FORMAT = RecordFormat("a split's manifest")
MIN_TRIPLES_TO_CARVE = 100
"""A source that brings no validation triples gives up some training triples for that, if it has this many."""
NAMES_LISTED = 20

# MD5 is the same in every DuckDB version, which `hash` is not. The lengths make the encoding unambiguous.
# A triple that a source lists twice goes to the later part, so no model is measured on what it has seen.
ASSIGN = """
    create table assigned as
    with drawn as (
        select head, relation, tail, splits,
               md5_number_lower(concat_ws(':', $seed, strlen(head), strlen(relation), head, relation, tail))
                   / pow(2, 64) as draw
        from triples
    )
    select head, relation, tail,
           case when list_contains(splits, 'test') then 'test'
                when list_contains(splits, 'valid') then 'valid'
                when list_contains(splits, 'train') then if($carve and draw < $valid, 'valid', 'train')
                when draw < $valid then 'valid'
                when draw < $valid + $test then 'test'
                else 'train' end as part
    from drawn
"""

REMOVE_REVERSED = """
    update assigned set part = 'removed'
    from assigned as held
    where assigned.part = 'train' and held.part in ('valid', 'test')
      and (assigned.head, assigned.relation, assigned.tail) = (held.tail, held.relation, held.head)
"""

SOURCE_SPLIT_COUNTS = """
    select count(*) filter (len(splits) > 0) as assigned,
           count(*) filter (list_contains(splits, 'train')) as train,
           count(*) filter (list_contains(splits, 'valid')) as valid,
           count(*) filter (list_has_all(splits, ['test', 'train'])) as test_in_train,
           count(*) filter (list_has_all(splits, ['valid', 'train'])) as valid_in_train,
           count(*) filter (list_has_all(splits, ['test', 'valid'])) as test_in_valid
    from triples
"""

COUNTS = """
    select count(*) filter (part = 'train') as train,
           count(*) filter (part = 'valid') as valid,
           count(*) filter (part = 'test') as test,
           count(*) filter (part = 'removed') as reversed_removed,
           (select count(*) from unseen where part = 'test') as test_with_unseen,
           (select count(*) from classification semi join triples using (head, relation, tail)
            where not correct and part in ('valid', 'test')) as negatives_known_true
    from assigned
"""

UNSEEN = """
    create table trained_entities as
    select head as id from assigned where part = 'train' union select tail from assigned where part = 'train';
    create table trained_relations as select distinct relation as id from assigned where part = 'train';
    create table unseen as
    select * from assigned
    where part in ('valid', 'test')
      and (head not in (from trained_entities) or tail not in (from trained_entities)
           or relation not in (from trained_relations))
"""

UNSEEN_ENTITIES = "(select head from unseen union select tail from unseen) except from trained_entities"
UNSEEN_RELATIONS = "select relation from unseen except from trained_relations"

# A triple can be held out and still be scored only if both its entities occur in another.
CAN_HOLD_OUT = """
    with shared as (
        select id from (select head as id from triples union all select tail from triples where tail != head)
        group by id having count(*) > 1
    )
    select count(*) as triples from triples where head in (from shared) and tail in (from shared)
"""


@dataclass(frozen=True)
class Split:
    """The sizes of a split's parts, and what is unusual about them."""

    counts: dict[str, int]
    unseen_entities: list[str]
    """The first few that held-out triples have and training lacks."""
    unseen_relations: list[str]
    notes: list[str]
    """What the user should know, in sentences."""


def split(graph: Path, out: Path, settings: SplitSettings) -> Split:
    """Split a graph folder's triples into `train.parquet`, `valid.parquet` and `test.parquet`, with a manifest."""
    with database(triples=graph / "triples", classification=graph / "classification") as connection:
        in_source = _row(connection, SOURCE_SPLIT_COUNTS)
        carve = in_source["valid"] == 0 and in_source["train"] >= MIN_TRIPLES_TO_CARVE
        connection.execute(ASSIGN, {**settings.model_dump(exclude={"remove_reversed"}), "carve": carve})
        notes = ["The source has no validation triples, so some of its training triples validate."] if carve else []
        if settings.remove_reversed:
            connection.execute(REMOVE_REVERSED)
        if not in_source["assigned"] and not _can_split(connection):
            connection.execute("update assigned set part = 'train'")
            notes.append("No split is possible without unseen entities in the held-out triples, so all triples train.")

        for part in PARTS:
            rows = connection.sql(f"select head, relation, tail from assigned where part = '{part}' order by all")
            with replacing(out / f"{part}.parquet") as scratch:
                rows.write_parquet(str(scratch), compression="zstd")

        connection.execute(UNSEEN)
        leaks = {name: in_source[name] for name in ("test_in_train", "valid_in_train", "test_in_valid")}
        counts = {**_row(connection, COUNTS), **leaks}
        notes += [note.format(counts[name]) for name, note in _NOTES.items() if counts[name]]
        result = Split(counts, _first(connection, UNSEEN_ENTITIES), _first(connection, UNSEEN_RELATIONS), notes)

    SPLIT_FORMAT.write(out / "manifest.json", asdict(result))
    for note in notes:
        say(note)
    return result


_NOTES = {
    "test_in_train": "Leak: the source lists {:,} of its test triples in training too. They only test.",
    "valid_in_train": "Leak: the source lists {:,} of its validation triples in training too. They are not trained on.",
    "test_in_valid": "Leak: the source lists {:,} of its test triples in validation too. They only test.",
    "negatives_known_true": "Leak: {:,} of the source's negative examples are triples of the graph.",
    "test_with_unseen": "Training lacks an entity or relation of {:,} of the test triples. All are still measured.",
}


def _can_split(connection: Connection) -> bool:
    """Return whether some triple can be held out and leave both of its entities to training."""
    training = _row(connection, "select count(*) as triples from assigned where part = 'train'")
    return bool(training["triples"] and _row(connection, CAN_HOLD_OUT)["triples"])


def _row(connection: Connection, query: str) -> dict[str, int]:
    """Return a query's only row, by column name."""
    return dict(connection.sql(query).to_arrow_table().to_pylist()[0])


def _first(connection: Connection, query: str) -> list[str]:
    """Return the first few values of a query's only column, in sorted order."""
    return [name for (name,) in connection.sql(query).order("1").limit(NAMES_LISTED).fetchall()]
