"""How much work a large graph gets. Up to these sizes it gets all, and beyond them a share that slowly falls."""

import math

MANY_ENTITIES = 100_000
MANY_TRIPLES = 250_000


def fewer_for_entities(count: int, n_entities: int) -> int:
    """Return the size of a sample whose every triple is scored against all entities."""
    return math.ceil(count * _share(n_entities, MANY_ENTITIES))


def fewer_for_triples(count: int, n_triples: int) -> int:
    """Return an amount of work that would otherwise grow in step with the graph, such as a number of queries."""
    return math.ceil(count * _share(n_triples, MANY_TRIPLES))


def _share(size: int, many: int) -> float:
    """Four times the size gets half the share, so the work doubles."""
    return math.sqrt(many / max(size, many))
