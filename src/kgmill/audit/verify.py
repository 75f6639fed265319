"""Replaying a passed audit from the stored samples and labels."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgmill.audit.changes.verify import replay_changes
from kgmill.audit.coding import coded_labels
from kgmill.audit.history.frames import whole_graph
from kgmill.audit.history.frozen_rounds import new_sample
from kgmill.audit.history.gated_rounds import hash_order
from kgmill.audit.history.ledger import BASE, DEPARTED, Check, Event, Ledger, Opening
from kgmill.audit.outcome import Gate, Outcome, Round
from kgmill.audit.sampling.ordering import as_triples, first_in_order, positions_in_order
from kgmill.audit.sampling.salt import derive, read_salt
from kgmill.audit.statistics.certificates import Rows
from kgmill.audit.statistics.gate import CORRECT, UNLABELLED, GateRule, Labels, run_gates
from kgmill.audit.statistics.prefixes import prefix_samples
from kgmill.graph.tables import TRIPLE
from kgmill.io.sql import Connection, database, parquet
from kgmill.labels.oracles import Oracle, open_oracle
from kgmill.labels.store import Triple


def replay(
    outcome_folder: Path, labels: Path, audits: Path, audited: Path | None = None, downloads: Path | None = None
) -> list[str]:
    """Return what disagrees with an outcome's passes, which is nothing if every one of them comes out the same.

    Each sample is checked against the salt, each label that counted as correct against the label store and the
    outcome's reference or label file, and each gate is run again. With `audited`, the Parquet triples of the graph
    that was audited, the whole graph's frame is hashed and sampled again too.
    """
    outcome, ledger, master_salt = Outcome.load(outcome_folder), Ledger(audits), read_salt(labels / "salt")
    checks = [event for event in ledger.of(Check) if event.body.gates == outcome.gates]
    # Merged clones can have two rounds of one number, so a round is known by its hash.
    openings = {event.digest: event for event in ledger.of(Opening)}
    rounds = [each for each in (*outcome.rounds, *outcome.implied_rounds) if each.gates]
    if not checks or any(each.gates[0].frame_hash not in openings for each in rounds):
        return [f"{audits} has no record of this audit"]
    salt = derive(master_salt, BASE, outcome.salt_number)
    # Two salts can give the same labels in the same order, and so the same gates.
    check = next((each for each in reversed(checks) if each.body.salt_number == outcome.salt_number), checks[-1])
    table = check.table()

    problems = []
    samples: list[tuple[Gate, list[Triple]]] = []
    redrawn: list[tuple[Gate, list[Triple]]] = []
    with database() as db:
        for gate in outcome.gates:
            drawn = table.filter(pc.field("gate") == gate.name)
            samples.append((gate, as_triples(drawn)))
            if positions_in_order(db, drawn, salt).to_pylist() != list(range(len(drawn))):
                problems.append(f"{gate.name}: the sample is not in the order that {labels / 'salt'} gives")
        if audited:
            problems += _redraw(db, audited, table.filter(pc.field("gate") == DEPARTED), *samples[0], salt)
        for each in rounds:
            if (opening := openings[each.gates[0].frame_hash]).body.bets:
                if each.gates[0].verdict != "pass":
                    continue
                if (drawn_again := _retake(db, each, opening, master_salt)) is None:
                    problems.append(f"{each.gates[0].name}: its steps and labels do not give this pass")
                else:
                    redrawn.append((each.gates[0], drawn_again))
                continue
            ranking = opening.table()
            prefixes = prefix_samples(hash_order(db, ranking, master_salt, each.number), len(ranking))
            for gate, (size, ranks) in zip(each.gates, prefixes, strict=False):
                samples.append((gate, as_triples(ranking.take(ranks[: gate.labels_used]))))
                if size != gate.frame_size:
                    problems.append(f"{gate.name}: the frozen ranking gives a prefix of {size:,}")
    with open_oracle(
        labels,
        reference=outcome.label_source if outcome.labelled_by == "reference" else None,
        label_file=outcome.label_source if outcome.labelled_by == "label file" else None,
        tasks=ledger.handed_out(),
        downloads=downloads,
    ) as oracle:
        oracle.look_up([triple for _, sample in (*samples, *redrawn) for triple in sample])
        for gate, sample in samples:
            problems += _rerun(gate, sample, oracle)
        for gate, sample in redrawn:
            problems += _unbacked(gate, sample, oracle)
        if outcome.changes:
            problems += replay_changes(outcome.changes, ledger, oracle, master_salt, labels / "salt")
    return problems


def _redraw(db: Connection, audited: Path, deleted: pa.Table, gate: Gate, sample: list[Triple], salt: str) -> list[str]:
    """Return what is wrong with the whole graph's frame or with its sample."""
    frame = whole_graph(parquet(db, audited).select(*TRIPLE).union(db.from_arrow(deleted.select(TRIPLE))))
    census = frame.censuses[BASE]
    if (census.size, census.hash) != (gate.frame_size, gate.frame_hash):
        return [f"{gate.name}: these triples are not the frame that was audited"]
    if first_in_order(db, frame.triples, {BASE: census.size}, salt, len(sample))[BASE] != sample:
        return [f"{gate.name}: the frame gives another sample"]
    return []


def _retake(db: Connection, record: Round, opening: Event[Opening], master_salt: str) -> list[Triple] | None:
    """Return the sample behind a round's pass, or None if its steps do not lead to that pass."""
    gate, ranking = record.gates[0], opening.table()
    sample = new_sample(db, opening.body, ranking, master_salt, gate.threshold, gate.risk)
    recorded = np.array([*gate.evidence.correct, *[UNLABELLED] * len(ranking)], np.int8)

    def labels_of(rows: Rows) -> Labels:
        return recorded[len(sample.rows) :][: len(rows)]

    for step in record.steps:
        if not sample.take(step, labels_of):
            break
    certificate = sample.certificate
    if not certificate or (certificate.labels, sample.frame(certificate.step).sum()) != (
        gate.labels_used,
        record.certified,
    ):
        return None
    return as_triples(ranking.take(np.array(sample.rows, np.int64)))


def _unbacked(gate: Gate, sample: list[Triple], oracle: Oracle) -> list[str]:
    """Return a problem if a gate counted a triple as correct that no label calls so."""
    # An answer that was changed after the audit was still its answer then.
    approved = {label.triple for label in oracle.store.history if label.answer == "correct"}
    backed = (coded_labels(oracle, sample) == CORRECT) | np.array([triple in approved for triple in sample], np.bool_)
    if missing := np.flatnonzero(np.array(gate.evidence.correct, np.bool_) & ~backed).tolist():
        return [f"{gate.name}: no label says correct of {len(missing):,} sampled triples, such as {sample[missing[0]]}"]
    return []


def _rerun(gate: Gate, sample: list[Triple], oracle: Oracle) -> list[str]:
    """Return what is wrong with a gate's pass, given its sample."""
    if gate.verdict != "pass":
        return []
    correct, sample = np.array(gate.evidence.correct), sample[: gate.labels_used]
    if len(correct) != len(sample):
        return [f"{gate.name}: the stored sample has {len(sample):,} triples for {len(correct):,} labels"]
    if problems := _unbacked(gate, sample, oracle):
        return problems
    again = run_gates(correct[None], gate.frame_size, GateRule(gate.threshold, gate.risk, len(correct)))
    return [] if again.passed[0] else [f"{gate.name}: its {len(correct):,} labels do not give a pass"]
