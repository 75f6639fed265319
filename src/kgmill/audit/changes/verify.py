"""Replaying a passed check of the changes from its stored samples and labels."""

from pathlib import Path

import numpy as np

from kgmill.audit.change_outcome import ChangeCheck
from kgmill.audit.changes.attempts import slice_salt
from kgmill.audit.changes.samples import ChangeSamples, SliceSample
from kgmill.audit.history.ledger import Ledger
from kgmill.audit.sampling.ordering import as_table, positions_in_order
from kgmill.audit.statistics.gate import CORRECT
from kgmill.audit.statistics.slices import decide_slice
from kgmill.io.sql import database
from kgmill.labels.oracles import Oracle


def replay_changes(check: ChangeCheck, ledger: Ledger, oracle: Oracle, master_salt: str, salt_file: Path) -> list[str]:
    """Return what disagrees with a check, which is nothing if each slice was accepted or passes again."""
    event = next((each for each in ledger.of(ChangeCheck) if each.body == check), None)
    if not event:
        return [f"{ledger.folder} has no record of this check of the changes"]
    samples = ChangeSamples(SliceSample.recorded(event), oracle)
    # An answer that was changed after the check was still its answer then.
    given = {(label.triple, label.answer) for label in oracle.store.history}
    problems = []
    for sample in samples.samples:
        each = sample.check
        if each.accepted:
            continue
        with database() as db:
            salt = slice_salt(master_salt, check.baseline or "", each.attempt)
            if positions_in_order(db, as_table(sample.order), salt).to_pylist() != list(range(len(sample.order))):
                problems.append(f"{each.name}: the sample is not in the order that {salt_file} gives")
        labels, in_favour = samples.labels(sample), "wrong" if each.kind == "removed" else "correct"
        labels[np.array([(triple, in_favour) in given for triple in sample.order])] = CORRECT
        if decide_slice(labels[: each.labels_used], each.size, each.threshold, each.risk).verdict != "pass":
            problems.append(f"{each.name}: the stored labels do not give a pass")
    return problems
