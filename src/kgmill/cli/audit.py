"""`kgmill audit`."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kgmill.cli import Commands, add_command
from kgmill.errors import KgmillError, UsageError

if TYPE_CHECKING:
    from kgmill.audit.settings import AuditSettings

SETTING_OF_OPTION = {
    "threshold": "threshold",
    "risk": "risk",
    "max_labels": "max_labels",
    "design": "estimate.design",
    "labels": "labels",
    "reference": "reference",
}


def register(commands: Commands) -> None:
    """Add the command."""
    parser = add_command(commands, "audit", audit)
    parser.add_argument(
        "sources", metavar="SRC", nargs="*", help="a file, a folder, a URL or pykeen:NAME (default: as last time)"
    )
    parser.add_argument("--dir", type=Path, required=True, help="keeps the audit's state, labels and sheets")
    labeller = parser.add_mutually_exclusive_group()
    labeller.add_argument("--labels", metavar="FILE", help="a table of head, relation, tail and label")
    labeller.add_argument("--reference", metavar="SRC", help="a trusted graph: what it lacks is wrong")
    parser.add_argument("--design", choices=["srs", "rcs", "wcs", "twcs", "stratified"], help="of the estimate")
    parser.add_argument("--accept-changes", action="store_true", help="what changed since the last pass is meant")
    add_setting_options(parser)


def add_setting_options(parser: ArgumentParser) -> None:
    """Add the options that `audit`, `plan` and `simulate` share."""
    add = parser.add_argument
    add("--threshold", metavar="T", type=float, help="the accuracy to exceed (default: 0.9)")
    add("--risk", metavar="R", type=float, help="of a false pass (default: 0.05)")
    add("--max-labels", metavar="N", type=int, help="before a gate is inconclusive (default: 500)")
    add("--set", metavar="KEY=VALUE", action="append", default=[], help="any audit setting, as in estimate.margin=0.03")
    add("--json", action="store_true", help="print JSON")


def settings_from(arguments: Namespace, base: dict[str, Any] | None = None) -> "AuditSettings":
    """Return the settings that the options give, laid over `base`."""
    from kgmill.audit.settings import AuditSettings
    from kgmill.settings import assignments, laid_over

    chosen = {key.removeprefix("audit."): value for key, value in assignments(arguments.set).items()}
    chosen |= {
        key: value for name, key in SETTING_OF_OPTION.items() if (value := getattr(arguments, name, None)) is not None
    }
    try:
        return AuditSettings.parse(laid_over(base or {}, chosen), "the options")
    except KgmillError as error:
        raise UsageError(str(error)) from None


def audit(arguments: Namespace) -> int:
    """Test any graph's accuracy against a threshold, with no workspace and no models.

    Without --labels or --reference, people label: the audit writes a sheet and exits 4. Run it again with the
    same --dir to carry on. With no SRC, it takes the sources and the settings of the last call.
    """
    from kgmill.audit.messages import estimate_line
    from kgmill.audit.outcome import OUTCOME, SAMPLE
    from kgmill.audit.standalone import audit_sources, last_request
    from kgmill.workspace.outputs import check_output

    sources, earlier = arguments.sources, {}
    if not sources:
        sources, _, last_settings = last_request(arguments.dir)
        names_labeller = arguments.labels or arguments.reference
        earlier = last_settings.model_dump(exclude={"labels", "reference"} if names_labeller else None)
    settings = settings_from(arguments, earlier)
    check_output(arguments.dir / OUTCOME)
    outcome = audit_sources(sources, arguments.dir, settings, accept_changes=arguments.accept_changes)
    if arguments.json:
        print(json.dumps(outcome.model_dump(), indent=1))
    else:
        if outcome.changes and outcome.changes.verdict == "pass":
            print(outcome.changes.summary)
        print(outcome.summary)
        if outcome.estimate and outcome.verdict != "needs_labels":
            print(estimate_line(outcome.estimate))
        if outcome.gates[0].labels_used:
            print(f"The labels used are in {arguments.dir / SAMPLE}.")
        if outcome.next_step:
            print(outcome.next_step)
    return int(outcome.exit_code)
