"""What two entities' neighbours, attributes and types say about their being one.

A field is a relation in one direction, an attribute, or the types. Its name is its id after a mark.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from scipy import sparse

from kgmill.completion.duplicates.mixture import Comparison
from kgmill.graph.adjacency import Floats, Ints, Mask
from kgmill.io.sql import Connection

OUTWARD, INWARD, ATTRIBUTE, TYPES = "><=:"
ONE_VALUED = 0.85
"""Two values of a field conflict if at least this share of the entities that have the field have one value."""
AGREEMENT_WEIGHTS = (0.0, 0.3, 0.8)
VALUE_WEIGHTS = (0.0, 1.0, 2.0)
CONFLICT_WEIGHTS = (0.0, -2.0, -4.0)
"""These weigh none, one, and several fields that share a neighbour or a value, or conflict."""
COMMON_VALUE = 20
"""Sharing an attribute's value with more entities than this is no evidence."""
TALLY = 0.7
"""An attribute whose ranks correlate so well with the entities' degrees counts mentions, and describes no entity."""
CROSSED_WEIGHTS = (0.0, 1.0)
"""These are for a neighbour that the two have through different fields, as when a link's mirror went to the other."""
LINKED, OTHER_TYPES, NO_TRIPLES = -3.0, -4.0, -2.5
"""A source that links two entities knows of both."""
ROLE_LIMITS = (-3.0, 0.5)
MOST_ROLES = 1000
PAIRS_AT_ONCE = 10_000

DEFINE_FIELDS = f"""
    create table links as
    select h.entity as head, relation, t.entity as tail
    from triples join positions h on h.id = head join positions t on t.id = tail;

    create table tallies as
    with ends as (select unnest([head, tail]) as entity from links),
    degrees as (select entity, count(*) as degree from ends group by entity),
    numbers as (
        select attribute, rank() over (partition by attribute order by try_cast(value as double)) as size,
            rank() over (partition by attribute order by degree) as degree
        from attributes join positions p on p.id = attributes.entity join degrees on degrees.entity = p.entity
        where try_cast(value as double) is not null
    )
    select attribute from numbers group by attribute having corr(size, degree) between {TALLY} and 2;

    create table fields as
    with stated as (
        select head as entity, '{OUTWARD}' || relation as name, hash(tail) as value from links
        union all select tail, '{INWARD}' || relation, hash(head) from links
        union all select p.entity, '{ATTRIBUTE}' || attribute, hash(lower(trim(value)))
        from attributes join positions p on p.id = attributes.entity
        anti join tallies using (attribute) anti join entities on (entities.id, label) = (attributes.entity, value)
        union all select entity, '{TYPES}', hash(unnest(types)) from entities join positions using (id)
    ),
    numbered as (
        select name, (row_number() over (order by count(*) desc, name) - 1)::int as field from stated group by name
    )
    select distinct entity, field, name, value, name ^@ '{ATTRIBUTE}' as is_attribute,
        name[1] in ('{OUTWARD}', '{INWARD}') as is_link
    from stated join numbered using (name);
"""
# An attribute that has no value twice is a record's own key, and would tell every pair apart.
_FIELDS = f"""
    with counts as (select field, name, is_link, entity, count(*) as n from fields group by all),
    repeats as (select field, count(*) > count(distinct value) as has_repeats from fields group by field)
    select name, (has_repeats or is_link) and avg((n = 1)::int) >= {ONE_VALUED} as can_conflict
    from counts join repeats using (field) group by field, name, is_link, has_repeats order by field
"""
_SHARED = f"""
    create table shared as
    with own as (from fields where entity in (select a from pairs union select b from pairs)),
    common as (select (field, value) from fields where is_attribute group by field, value
        having count(*) > {COMMON_VALUE}),
    sizes as (select entity, count(*) as size from own group by entity),
    -- The smaller of the two is looked up in the larger, so that a hub costs no more than its partner.
    turned as (
        select pair, if(x.size <= y.size, a, b) as small, if(x.size <= y.size, b, a) as large
        from pairs join sizes x on x.entity = a join sizes y on y.entity = b
    )
    select distinct pair, one.field, one.field = other.field as is_same_field,
        not one.is_attribute or (one.field, one.value) not in (from common) as is_telling
    from turned join own one on one.entity = small join own other on (other.entity, other.value) = (large, one.value)
    where one.field = other.field or (one.is_link and other.is_link)
"""
_COMPARED = """
    with roles as (select distinct entity, field from fields)
    select pair, one.field, (pair, one.field) in (select (pair, field) from shared where is_same_field) as agrees
    from pairs join roles one on one.entity = a semi join roles other on (other.entity, other.field) = (b, one.field)
    where (pair, one.field) not in (
        select (pair, field) from shared where is_same_field group by pair, field having not bool_or(is_telling)
    )
    order by all
"""
_CROSSED = """
    select pair from shared where not is_same_field
    except select pair from shared where is_same_field and field in (select field from fields where is_link)
"""
_LINKED = "select pair from pairs semi join links on (least(head, tail), greatest(head, tail)) = (a, b)"
_ROLES = f"select distinct entity, field from fields where is_link and field < {MOST_ROLES}"


@dataclass(frozen=True)
class FieldEvidence:
    """The evidence of the fields for some pairs."""

    weights: Floats
    """The log-odds from the evidence that is not fitted."""
    comparisons: list[Comparison]
    names: list[str]
    pairs: Ints
    """This and the next two have an item for each field on which a pair agrees or conflicts, in the pairs' order."""
    fields: Ints
    agrees: Mask

    @classmethod
    def gather(cls, db: Connection, pairs: Ints, n_entities: int) -> Self:
        """Compare the fields of the pairs. `DEFINE_FIELDS` must have run."""
        db.register("pairs", pa.table({"pair": np.arange(len(pairs)), "a": pairs[:, 0], "b": pairs[:, 1]}))
        db.execute(_SHARED)
        names, can_conflict = db.sql(_FIELDS).to_arrow_table().to_pydict().values()
        marks = np.array([name[0] for name in names], str)
        owners, fields, agrees = db.sql(_COMPARED).fetchnumpy().values()
        is_telling = agrees | (np.array(can_conflict, bool) | (marks == TYPES))[fields]
        owners, fields, agrees = owners[is_telling], fields[is_telling], agrees[is_telling]

        def count(chosen: Mask, *kinds: str) -> Ints:
            return np.bincount(owners[chosen & np.isin(marks, kinds)[fields]], minlength=len(pairs))

        def among(query: str) -> Ints:
            return np.bincount(db.sql(query).fetchnumpy()["pair"], minlength=len(pairs))

        comparisons = [Comparison(among(_CROSSED), CROSSED_WEIGHTS)]
        for chosen, weights in ((agrees, AGREEMENT_WEIGHTS), (~agrees, CONFLICT_WEIGHTS)):
            comparisons.append(Comparison(count(chosen, OUTWARD, INWARD).clip(None, len(weights) - 1), weights))
        fixed = _role_weights(db, pairs, n_entities) + LINKED * among(_LINKED) + OTHER_TYPES * count(~agrees, TYPES)
        fixed += np.take(VALUE_WEIGHTS, count(agrees, ATTRIBUTE), mode="clip")
        fixed += np.take(CONFLICT_WEIGHTS, count(~agrees, ATTRIBUTE), mode="clip")
        return cls(fixed, comparisons, names, owners, fields, agrees)

    def of(self, pair: int, *, agreeing: bool) -> list[str]:
        """Return the fields on which a pair agrees, or those on which it conflicts."""
        own = slice(*np.searchsorted(self.pairs, [pair, pair + 1]))
        return [self.names[field] for field in self.fields[own][self.agrees[own] == agreeing]]


def _role_weights(db: Connection, pairs: Ints, n_entities: int) -> Floats:
    """Return how usual it is for one entity to have both entities' relations. A film's and a person's never meet."""
    entities, roles = db.sql(_ROLES).fetchnumpy().values()
    shape = (n_entities, int(roles.max(initial=0)) + 1)
    has = sparse.csr_array((np.ones(len(roles), np.float32), (entities, roles)), shape)
    together = (has.T @ has).toarray()
    sizes = together.diagonal()
    lifts = np.log((together + 1) / (np.outer(sizes, sizes) / max(1, len(np.unique(entities))) + 1)).clip(*ROLE_LIMITS)
    np.fill_diagonal(lifts, 0)
    weights: Floats = NO_TRIPLES * (np.diff(has.indptr)[pairs] == 0).any(axis=1).astype(np.float32)
    for start in range(0, len(pairs), PAIRS_AT_ONCE):
        first, second = (has[ends] for ends in pairs[start : start + PAIRS_AT_ONCE].T)
        count = (first.sum(axis=1) * second.sum(axis=1)).clip(1)
        weights[start : start + PAIRS_AT_ONCE] += (second * (first @ lifts)).sum(axis=1) / count
    return weights
