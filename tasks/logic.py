"""Find the traits of each relation, and the missing facts that follow from them."""

from functools import partial

from kgmill.completion.settings import CompleteSettings
from kgmill.logic.constraints.settings import ConstraintSettings
from kgmill.logic.settings import LogicSettings

from . import paths
from .stage import Stage, load

REASONER_INPUTS = (paths.TRIPLES, *(paths.GRAPH / table for table in ("schema", "denied", "disputed")))
"""What a stage that reasons depends on, besides the vocabulary and the settings."""


def run() -> None:
    """Write the traits, and the implied facts of the relations and entities that the owner wants completed."""
    from kgmill.completion.selection import Scope
    from kgmill.logic.build import build_logic

    scope = partial(Scope.of, load(CompleteSettings))
    build_logic(
        paths.GRAPH,
        load(LogicSettings),
        load(ConstraintSettings),
        lambda vocabulary: scope(vocabulary).contains,
        paths.TRAITS,
        paths.IMPLIED,
    )


STAGE = Stage(
    "logic",
    run,
    deps=(paths.GRAPH, paths.VALIDATED),
    params=(LogicSettings, ConstraintSettings, CompleteSettings),
    outs=(paths.TRAITS, paths.IMPLIED),
)
