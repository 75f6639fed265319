"""Learn the graph's constraints, and list the breaches of those and of the declared ones.

The stage reads no label and no earlier graph, so neither a label nor a pass reruns what follows it. `gate` blocks on
new breaches, and the stage `changes` calls it, because that stage is never restored from the cache.
"""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from kgmill.logic.constraints.settings import ConstraintSettings
from kgmill.runtime.progress import say

from . import paths
from .stage import Stage, load

if TYPE_CHECKING:
    import pyarrow as pa

    from kgmill.logic.constraints.results import Checked

WAIVERS = paths.AUDITS / "waivers"


def run() -> None:
    """Write the constraints and their breaches, and run the user's checks on them."""
    from kgmill.logic.constraints.checking import check_graph
    from kgmill.logic.constraints.reporting import require_own_checks, summary
    from kgmill.logic.traits import read_traits

    settings = load(ConstraintSettings)
    checked = check_graph(paths.GRAPH, settings, read_traits(paths.TRAITS))
    if settings.shapes:
        checked = checked.joined(_check_shapes(paths.GRAPH))
    checked.write(paths.CONSTRAINTS, paths.BREACHES)
    say(summary(checked))
    require_own_checks(checked, settings.checks)


def gate(last_pass: Path) -> "pa.Table":
    """Return the breaches that are new since the last pass, unless one of them blocks the run."""
    from kgmill.labels.store import LabelStore
    from kgmill.logic.constraints.gate import require_no_new_breach, waived_since

    new = new_since(last_pass)
    if True in new["declared"].unique().to_pylist():
        require_no_new_breach(new, paths.GRAPH, LabelStore(paths.LABELS).answers, waived_since(WAIVERS, last_pass))
    return new


def new_since(last_pass: Path) -> "pa.Table":
    """Return the breaches of the workspace in the working folder that the last pass lacked."""
    from kgmill.logic.constraints.gate import new_breaches
    from kgmill.logic.constraints.results import Checked

    today = Checked.read(paths.CONSTRAINTS, paths.BREACHES)
    return new_breaches(paths.GRAPH, last_pass, load(ConstraintSettings), today, _check_shapes)


def _check_shapes(graph: Path) -> "Checked":
    """Run the user's SHACL shapes on a graph folder, in the form in which it would be exported as RDF."""
    from kgmill.logic.constraints.shapes import check_shapes, read_shapes
    from kgmill.release.source_rdf import as_ntriples

    settings = load(ConstraintSettings)
    shapes = read_shapes([Path(os.path.expanduser(each)) for each in settings.shapes])  # noqa: PTH111
    with as_ntriples(graph) as (statements, ids):
        return check_shapes(graph, statements, ids, shapes, settings.dismissed)


STAGE = Stage(
    "constraints",
    run,
    deps=(paths.GRAPH, paths.TRAITS),
    params=(ConstraintSettings,),
    outs=(paths.CONSTRAINTS, paths.BREACHES),
    external=lambda: load(ConstraintSettings).shapes,
)
