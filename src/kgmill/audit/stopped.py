"""The outcome of a `kgmill audit` that a change has held or blocked before the graph's own gates could run."""

import pyarrow as pa
import pyarrow.compute as pc

from kgmill.audit.auditor import auditing
from kgmill.audit.change_outcome import ChangeCheck, ChangeOutcome
from kgmill.audit.history.ledger import Restart
from kgmill.audit.outcome import DELETED_ERROR, REJECTED_PROPOSAL, SAMPLE, SOURCE_ERROR, WITHHELD, Gate, Hours, Outcome
from kgmill.audit.paths import AuditPaths
from kgmill.audit.review import HOUR_DECIMALS
from kgmill.audit.sampling.ordering import as_table, as_triples, texts
from kgmill.audit.settings import AuditSettings
from kgmill.audit.statistics.costs import hours_for
from kgmill.audit.statistics.gate import CORRECT, UNSURE, WRONG
from kgmill.io.files import write_parquet


def save_stopped_audit(paths: AuditPaths, settings: AuditSettings, changes: ChangeOutcome) -> Outcome:
    """Write and return an outcome whose gates are the slices, so that no earlier pass stays in the folder."""
    with auditing(paths, settings) as auditor:
        assert auditor.changes
        samples, oracle, withheld = auditor.changes, auditor.oracle, auditor.withheld_so_far()
        gates = [Gate.of(samples.decision(each), each.check.name, each.check.frame_hash) for each in samples.samples]
        used = samples.table().filter(pc.field("used"))
        salt_number = max((event.body.salt_number for event in auditor.ledger.of(Restart)), default=1)
    removals = {each.name for each in changes.slices if each.kind == "removed"}
    names, labels = used["gate"].to_pylist(), used["label"].to_pylist()
    sample = as_table(
        as_triples(used),
        correct=pa.array(
            [it == (WRONG if name in removals else CORRECT) for name, it in zip(names, labels, strict=True)], pa.bool_()
        ),
        unsure=pa.array([label == UNSURE for label in labels], pa.bool_()),
        gate=texts(names),
        order=pa.array([place - names.index(name) for place, name in enumerate(names)], pa.int64()),
    )
    kinds, spent = withheld["kind"].to_pylist(), round(hours_for(as_triples(used), settings.costs), HOUR_DECIMALS)
    outcome = Outcome(
        verdict=changes.verdict,
        summary=changes.summary,
        next_step=changes.next_step,
        labelled_by=oracle.kind,
        label_source=oracle.source,
        labels_used=len(used),
        labels_wanted=changes.labels_wanted,
        gates=gates,
        changes=ChangeCheck.model_validate(changes.model_dump()),
        held=False,
        departed=0,
        salt_number=salt_number,
        attempts=[],
        estimate=None,
        top_answers=None,
        rounds=[],
        predicted=0,
        verified=0,
        withheld=kinds.count(SOURCE_ERROR),
        deleted_errors=kinds.count(DELETED_ERROR),
        rejected_proposals=kinds.count(REJECTED_PROPOSAL),
        agreement=oracle.store.agreement(),
        hours=Hours(spent=spent, saved_by_stopping=0, saved_by_reuse=0, measured=oracle.store.hours()),
        sheet=changes.sheet,
    )
    write_parquet(paths.out / SAMPLE, sample)
    write_parquet(paths.out / WITHHELD, withheld)
    outcome.save(paths.out)
    return outcome
