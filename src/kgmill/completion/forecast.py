"""What training on a graph will cost. It is said before training starts, and a graph that will not fit is refused."""

from pathlib import Path

from kgmill.errors import KgmillError
from kgmill.extraction.k_core import largest_core
from kgmill.graph.budgets import MANY_TRIPLES
from kgmill.graph.tables import count_rows
from kgmill.runtime.progress import say

FEW_TRIPLES = 20_000
"""A smaller graph takes a minute or two, and gets no forecast."""
# These are fitted to the runs in docs/scale.md.
MINUTES_FOR_MANY, GROWTH = 11, 0.6
"""A graph of MANY_TRIPLES takes so many minutes, and the time grows with this power of the triples."""
LEAST_GB, GB_PER_MILLION_TRIPLES, GB_PER_MILLION_ENTITIES = 3.0, 1.0, 3.5


def minutes(n_triples: int) -> float:
    """Return about how long a first run takes on two cores, with the default settings."""
    return float(MINUTES_FOR_MANY * (n_triples / MANY_TRIPLES) ** GROWTH)


def gigabytes(n_triples: int, n_entities: int) -> float:
    """Return about how much memory that run needs."""
    return LEAST_GB + (GB_PER_MILLION_TRIPLES * n_triples + GB_PER_MILLION_ENTITIES * n_entities) / 1e6


def forecast(graph: Path, memory_gb: float | None) -> None:
    """Say what a graph folder will cost, or raise an error if it needs more than this memory, or than the machine's."""
    n_triples, n_entities = count_rows(graph / "triples"), count_rows(graph / "entities")
    needed = gigabytes(n_triples, n_entities)
    if (memory_gb or n_triples > MANY_TRIPLES) and needed > (available := memory_gb or _memory_gb()):
        core = largest_core(graph, lambda *sizes: gigabytes(*sizes) <= available)
        remedy = (
            f"With subset.k_core: {core.k}, it would keep {core.triples:,} triples and {core.entities:,} entities, "
            "which fit."
            if core
            else "No k-core of it fits, so choose a part with subset.relations, subset.classes or subset.seeds."
        )
        raise KgmillError(
            f"Training on {n_triples:,} triples and {n_entities:,} entities needs about {needed:.1f} GB of memory, and "
            f"there are {available:.1f}. {remedy} To try the whole graph anyway, raise snapshot.memory_gb."
        )
    if n_triples >= FEW_TRIPLES:
        cost = f"{minutes(n_triples):.0f} minutes and {needed:.0f} GB"
        say(f"With the default settings on two cores, training on this graph takes about {cost}.")


def _memory_gb() -> float:
    """Return the machine's memory, or the limit of this process's container if that is lower."""
    from distributed.system import memory_limit  # It takes a second to import.

    return float(memory_limit() / 1e9)
