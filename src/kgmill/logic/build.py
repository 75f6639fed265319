"""The work of the `logic` stage: the traits and the implied facts of a graph folder."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

from kgmill.graph.vocabulary import Vocabulary
from kgmill.io.files import write_parquet
from kgmill.logic.constraints.settings import ConstraintSettings
from kgmill.logic.reasoner import Check, Reasoner
from kgmill.logic.settings import LogicSettings
from kgmill.logic.tables import implied_table
from kgmill.logic.traits import Traits, traits_table
from kgmill.runtime.progress import say, warn

MOST_NAMED = 5


def build_logic(
    graph: Path,
    settings: LogicSettings,
    constraints: ConstraintSettings,
    scope: Callable[[Vocabulary], Check],
    traits: Path,
    implied: Path,
) -> None:
    """Write the files `traits` and `implied`, and say what was found. `scope` tells which facts the owner wants."""
    vocabulary = Vocabulary.load(graph)
    is_wanted = scope(vocabulary)
    reasoner = Reasoner.of(graph, settings, vocabulary, vocabulary.read(graph / "triples"), constraints)
    facts = implied_table(reasoner.implied, vocabulary, graph, is_wanted(reasoner.implied.triples))
    write_parquet(traits, traits_table(reasoner.traits.values()))
    write_parquet(implied, facts)

    names = dict(zip(reasoner.traits, vocabulary.relation_names, strict=True))
    largest_first = sorted(reasoner.traits.values(), key=lambda own: -own.triples)
    for heading, has_trait in HEADINGS.items():
        if found := [names[own.relation] for own in largest_first if has_trait(own)]:
            say(f"{heading}: {_listed(found)}.")
    for own in largest_first:
        if "stores_mirror" in own.overridden and not any(rule.kind in ("mirror", "inverse") for rule in own.rules):
            advice = "Also set `symmetric: true`, or name its `inverse`."
            warn(f"logic.relations: stores_mirror does nothing for {names[own.relation]}. {advice}")
    for rule in reasoner.implied.too_large:
        warn(f"The {rule.kind} of {names[rule.relation]} has too many paths, so not all that it implies is listed.")
    counts = [f"{count:,} of {names[name]}" for name, count in Counter(facts["relation"].to_pylist()).most_common()]
    say(f"Missing facts that follow by logic: {_listed(counts)}." if counts else "No missing fact follows by logic.")


HEADINGS: dict[str, Callable[[Traits], object]] = {
    "Symmetric, stored in both directions": lambda own: own.stores_mirror,
    "Symmetric, stored once a pair": lambda own: own.symmetric and not own.stores_mirror,
    "With an inverse": lambda own: own.inverse,
    "Transitive, stored with shortcuts": lambda own: own.stores_closure,
    "Stored without shortcuts": lambda own: own.stores_closure is False,
}


def _listed(items: list[str]) -> str:
    more = f"; and {len(items) - MOST_NAMED:,} more" if len(items) > MOST_NAMED else ""
    return "; ".join(items[:MOST_NAMED]) + more
