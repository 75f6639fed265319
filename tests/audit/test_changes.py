"""The gate on what changed, on small graphs through the functions that the stage and `kgmill audit` call."""

import json
import random
import shutil

import numpy as np
import pytest
from auditing import Bench, read_sheet, triple_of
from commands import kgmill
from graphs import write_graph
from hypothesis import given, settings
from hypothesis import strategies as st
from workspaces import write_tsv

from kgmill.audit.auditor import auditing
from kgmill.audit.change_gate import gate_changes, move_baseline
from kgmill.audit.changes.difference import find_changes
from kgmill.audit.sampling.ordering import as_table
from kgmill.audit.settings import AuditSettings
from kgmill.audit.standalone import audit_sources
from kgmill.audit.statistics.gate import CORRECT, WRONG
from kgmill.audit.statistics.slices import MOST_LABELS, decide_slice
from kgmill.audit.verify import replay
from kgmill.graph.tables import GRAPH_MANIFEST, MANIFEST, SCHEMAS
from kgmill.io.sql import database
from kgmill.labels.store import NAME, SAME_AS, LabelStore

CAPITALS = [(f"country{n}", "capital", f"city{n}") for n in range(40)]
SCRAMBLED = [(f"country{n}", "capital", f"city{(n + 1) % 40}") for n in range(40)]
HOMES = [(f"person{n}", "home", f"city{n % 40}") for n in range(600)]
JOBS = [(f"person{n}", "job", f"job{n % 7}") for n in range(300)]
WORLD = CAPITALS + HOMES + JOBS


class Owner(Bench):
    """The owner of a graph that has passed, and who knows which facts are true."""

    def __init__(self, root, **tables):
        super().__init__(root, WORLD, estimate={"design": None})
        self.true = set(WORLD)
        self.set_graph(WORLD, **tables)
        self.release()

    def release(self):
        move_baseline(self.paths, self.root)

    def gate(self, triples=None, /, accept="nothing", breaches=(), **tables):
        if triples is not None:
            self.set_graph(triples, **tables)
        return gate_changes(
            self.paths, self.parsed, self.root, accept, None if breaches is None else as_table(breaches)
        )

    def answer(self, triples):
        for answer in ("correct", "wrong"):
            self.label([triple for triple in triples if (triple in self.true) == (answer == "correct")], answer)

    def decide(self, triples=None, **tables):
        """Run the gate, and fill in its sheets until it has decided."""
        outcome = self.gate(triples, **tables)
        while outcome.sheet:
            self.answer([*map(triple_of, read_sheet(outcome.sheet))])
            outcome = self.gate()
        return outcome


@pytest.fixture
def owner(tmp_path):
    return Owner(tmp_path)


def names(outcome):
    return [each.name for each in outcome.slices]


@pytest.mark.parametrize(("size", "risk"), [(20, 0.01), (10_000, 0.01), (10_000, 0.05)])
def test_a_half_wrong_slice_passes_no_more_often_than_the_risk(size, risk):
    generator, runs = np.random.default_rng(size), 1500
    half = np.repeat(np.int8([CORRECT, WRONG]), size // 2)
    samples = (generator.choice(half, min(size, MOST_LABELS), replace=False) for _ in range(runs))
    decisions = [decide_slice(labels, size, 0.9, risk) for labels in samples]
    assert np.mean([each.verdict == "pass" for each in decisions]) <= risk + 2 * (risk / runs) ** 0.5
    assert np.median([each.used for each in decisions]) <= 10


@pytest.mark.parametrize("size", [10, 10_000])
def test_a_source_at_the_threshold_is_seldom_blocked(size):
    samples = np.random.default_rng(1).random((1500, min(size, MOST_LABELS))) < 0.9
    assert np.mean([decide_slice(np.int8(each), size, 0.9, 0.01).verdict != "pass" for each in samples]) <= 0.02


small_graphs = st.sets(st.tuples(st.sampled_from("abc"), st.sampled_from("rs"), st.sampled_from("abc")), min_size=1)


@settings(max_examples=15, deadline=None)
@given(small_graphs, small_graphs)
def test_every_triple_that_came_or_went_is_in_the_changes(tmp_path_factory, before, after):
    folder = tmp_path_factory.mktemp("graphs")
    with database() as db:
        find_changes(db, write_graph(folder / "after", after), write_graph(folder / "before", before))
        rows = db.sql("from changes").to_arrow_table().to_pylist()
    assert sorted(triple_of(row) for row in rows if row["change"] != "removed") == sorted(after - before)
    gone = {triple_of(row["before"] or row) for row in rows if row["change"] != "added"}
    assert gone == before - after


def test_scrambled_values_are_held_then_blocked_and_a_repair_clears_them(owner):
    held = owner.gate(SCRAMBLED + HOMES + JOBS)
    assert held.verdict == "needs_labels"
    assert "`capital`: 40 of 40 values were replaced, such as country0, city0 → city1" in held.summary
    assert {row["needed_for"] for row in read_sheet(held.sheet)} == {"changes"}

    blocked = owner.decide()
    assert (blocked.verdict, blocked.slices[0].labels_used) == ("fail", 3)
    # Further changes do not reopen the failure.
    assert owner.gate([*SCRAMBLED, *HOMES, *JOBS, ("person1", "job", "job0")]).verdict == "fail"
    assert owner.gate(WORLD).verdict == "pass"
    assert owner.finish().verdict == "pass"
    assert {kind for kind, _ in owner.withheld().values()} == {"deleted source error"}


@pytest.mark.parametrize(
    ("tonight", "expected"),
    [
        ([(t, r, h) for h, r, t in CAPITALS] + HOMES + JOBS, "moved in relation capital"),
        ([(h, "home", t) for h, _, t in CAPITALS] + HOMES + JOBS, "moved in relation capital"),
        (CAPITALS + HOMES + [(h, r, "unknown") for h, r, _ in JOBS[:30]] + JOBS[30:], "replaced in relation job"),
        (CAPITALS + HOMES + JOBS[30:], "removed in relation job"),
        (WORLD + [(f"person{n}", "job", "king") for n in range(300, 330)], "added in relation job"),
    ],
)
def test_each_kind_of_fault_is_blocked_in_its_own_slice(owner, tonight, expected):
    outcome = owner.decide(tonight)
    assert (outcome.verdict, names(outcome)) == ("fail", [expected])


def test_a_new_source_is_a_slice_and_a_renamed_one_is_not(owner):
    def rows(triples, source):
        return [dict(zip(SCHEMAS["triples"].names, (*t, [source]), strict=False)) for t in triples]

    fresh = [(f"visitor{n}", "home", "city0") for n in range(25)]
    assert not owner.gate([], triples=rows(WORLD + fresh, "tuesday.tsv")).slices
    outcome = owner.gate([], triples=rows(WORLD, "s") + rows(fresh, "/in/partner.tsv"))
    assert "The new source partner.tsv: 25 triples were added" in outcome.summary


def test_a_dropped_type_is_named_and_its_lost_entities_keep_their_names(tmp_path):
    people = [{"id": f"person{n}", "label": f"Pat {n}", "types": ["Nurse" if n < 20 else "Other"]} for n in range(600)]
    owner = Owner(tmp_path, entities=people)
    outcome = owner.gate(CAPITALS + HOMES[20:] + JOBS[20:], entities=people[20:])
    assert "The type `Nurse`: 40 of 40 triples were removed, such as Pat 0, home, city0" in outcome.summary
    assert all(row["statement"].startswith("Pat ") for row in read_sheet(outcome.sheet))


def test_one_relation_of_a_small_type_is_a_slice_though_the_relation_has_hardly_changed(tmp_path):
    people = [{"id": f"person{n}", "types": ["Nurse" if n < 14 else "Other"]} for n in range(600)]
    owner = Owner(tmp_path, entities=people)
    outcome = owner.gate(CAPITALS + [(h, r, "ward") for h, r, _ in HOMES[:12]] + HOMES[12:] + JOBS, entities=people)
    assert "`home` of `Nurse`: 12 of 14 values were replaced, such as person0, city0 → ward" in outcome.summary


def test_growth_that_is_spread_evenly_is_checked_as_one_slice(owner):
    grown = WORLD + [(f"new {head}", relation, tail) for head, relation, tail in WORLD[::2]]
    owner.true |= set(grown)
    outcome = owner.decide(grown)
    assert (outcome.verdict, names(outcome)) == ("pass", ["added in graph triples"])


def test_breaches_of_learnt_constraints_add_up_and_are_picked_out_from_sound_additions(owner):
    second_homes = [(f"person{n}", "home", f"city{(n + 1) % 40}") for n in range(32)]
    sound = [(f"visitor{n}", "job", "job0") for n in range(10)]
    assert not owner.gate(WORLD + second_homes[:4], breaches=None).slices
    owner.release()
    outcome = owner.gate(WORLD + second_homes + sound, breaches=None)
    assert "`home`: 32 triples that break a constraint were added to 604 over several runs" in outcome.summary


def test_small_changes_add_up_and_undoing_them_is_no_change(owner):
    def spoilt(count):
        return CAPITALS + HOMES + [(h, r, "spy") for h, r, _ in JOBS[:count]] + JOBS[count:]

    for count in (6, 12):
        outcome = owner.gate(spoilt(count))
        assert (outcome.verdict, outcome.unchecked) == ("pass", count)
        owner.release()
    assert "18 of 300 values were replaced over several runs" in owner.decide(spoilt(18)).summary
    assert owner.gate().verdict == "fail"
    repaired = owner.gate(WORLD)
    assert (repaired.verdict, repaired.slices, repaired.unchecked) == ("pass", [], 0)


def test_deleting_only_the_errors_found_gets_a_new_sample_at_a_smaller_risk(owner):
    delivered = [(f"visitor{n}", "job", "job0") for n in range(32)]
    owner.true |= set(delivered[::4])
    first = owner.decide(WORLD + delivered).slices[0]
    left = sorted(set(delivered) - owner.errors_found())
    assert len(left) < 30, "the slice would not be due if it were new"
    second = owner.decide(WORLD + left).slices[0]
    assert (second.attempt, second.risk, second.verdict) == (2, first.risk / 4, "fail")


def test_an_accepted_removal_stays_accepted_and_is_not_added_back(owner):
    owner.set_candidates(JOBS[:40])
    assert owner.decide(CAPITALS + HOMES + JOBS[40:]).verdict == "fail"
    assert owner.gate(accept="removals").verdict == "pass"
    assert owner.gate().slices[0].accepted
    assert owner.finish().changes.slices[0].accepted
    assert not owner.additions()
    assert not owner.gate(CAPITALS + HOMES + JOBS[80:]).slices[0].accepted
    assert owner.gate(SCRAMBLED + HOMES + JOBS, accept="removals").verdict == "needs_labels"


def test_additions_outlive_an_import_that_held_them_and_was_undone(owner):
    proposed = [(f"person{n}", "job", "job0") for n in range(300, 340)]
    owner.set_candidates(proposed)
    owner.label(proposed)
    owner.finish()
    assert owner.additions().keys() == set(proposed)
    assert names(owner.gate(WORLD + proposed)) == ["added in relation job"]
    owner.gate(WORLD)
    owner.finish()
    assert owner.additions().keys() == set(proposed)


def test_removing_false_triples_passes(owner):
    owner.true -= set(JOBS[:40])
    assert owner.decide(CAPITALS + HOMES + JOBS[40:]).verdict == "pass"


def test_names_and_values_are_asked_about_in_words_and_a_reference_answers_what_it_knows(tmp_path):
    def tables(shift):
        entities = [{"id": f"city{n}", "label": f"Town {n + shift}", "description": f"No. {n}"} for n in range(40)]
        values = [{"entity": f"city{n}", "attribute": "size", "value": f"{n + shift}_000"} for n in range(40)]
        return {"entities": entities, "attributes": values}

    owner = Owner(tmp_path / "owner", **tables(0))
    held = owner.gate(WORLD, **tables(1))
    assert names(held) == [f"replaced in relation {NAME}", "replaced in relation size"]
    assert "Names: 40 of 40 names were replaced, such as city0, Town 0 → Town 1" in held.summary
    for row in read_sheet(held.sheet):
        number = int(row["head"].removeprefix("city"))
        assert row["statement"] in (
            f"The entity city{number} is called “Town {number + 1}”.",
            f"Town {number + 1} — size — {number + 1}_000",
        )

    owner.settings["reference"] = str(write_tsv(tmp_path / "bare.tsv", WORLD))
    assert owner.gate().verdict == "needs_labels"
    owner.settings["reference"] = str(write_graph(tmp_path / "full", WORLD, **tables(0)))
    GRAPH_MANIFEST.write(tmp_path / "full" / MANIFEST, {"sources": []})
    assert [each.verdict for each in owner.gate().slices] == ["fail", "fail"]

    owner.settings = {"changes": {"ignore": ["size"]}, "estimate": {"design": None}}
    assert names(owner.decide()) == [f"replaced in relation {NAME}"]
    owner.gate(accept="everything")
    assert owner.finish().verdict == "pass"
    assert not owner.withheld(), "a wrong name is no verdict on a triple"


def test_the_page_is_asked_only_for_the_change_and_the_graphs_gate_records_nothing(owner):
    owner.gate(SCRAMBLED + HOMES + JOBS)
    with auditing(owner.paths, owner.parsed) as auditor:
        auditor.bring_up_to_date()
        samples = auditor.samples
    [work] = samples.work()
    assert (work.purpose, set(work.needed) <= set(SCRAMBLED)) == ("changes", True)
    owner.answer(work.needed[:3])
    samples.oracle.store.refresh()
    assert samples.gate_work() is None
    assert "blocked" in samples.changes.closing_message(owner.paths)
    assert not list(owner.paths.audits.glob("*-check-*"))


def test_verify_replays_the_slices(owner):
    owner.true = set(SCRAMBLED + HOMES + JOBS)
    assert owner.decide(sorted(owner.true)).verdict == "pass"
    of_the_slice = list(owner.paths.labels.glob("[0-9]*.json"))
    owner.finish()
    assert replay(owner.paths.out, owner.paths.labels, owner.paths.audits) == []
    for file in of_the_slice:
        file.unlink()
    problems = replay(owner.paths.out, owner.paths.labels, owner.paths.audits)
    assert "replaced in relation capital: the stored labels do not give a pass" in problems


def test_ids_that_an_earlier_kgmill_spelt_differently_are_no_change(owner):
    today = [(tail, "capital of", head) for head, _, tail in CAPITALS] + HOMES + JOBS
    outcome = owner.gate(today, renamed=[{"old": "capital", "new": "capital of", "turned": True}])
    assert (outcome.verdict, outcome.unchecked) == ("pass", 0)


def test_a_source_that_takes_over_confirmed_merges_has_not_changed(owner):
    kept = {f"person{n}": f"person{n + 320}" for n in range(150)}
    tonight = sorted({(kept.get(head, head), relation, tail) for head, relation, tail in WORLD})
    pairs = [(other, SAME_AS, duplicate) for duplicate, other in kept.items()]
    with database() as db:
        find_changes(db, write_graph(owner.root / "tonight", tonight), owner.paths.graph)
        assert len(db.table("changes")) == 450
    owner.label(pairs)
    outcome = owner.gate(tonight)
    assert (outcome.verdict, outcome.unchecked) == ("pass", 0)
    # Only the facts that moved are excused.
    assert names(owner.gate([each for each in tonight if each[1] != "job"])) == ["removed in relation job"]


def test_kgmill_audit_gates_a_change_even_in_a_folder_that_has_no_baseline_yet(tmp_path):
    source, folder = write_tsv(tmp_path / "graph.tsv", WORLD), tmp_path / "state"
    truth = write_tsv(tmp_path / "truth.tsv", WORLD)
    assert audit_sources([str(source)], folder, AuditSettings(reference=str(truth))).verdict == "pass"
    shutil.rmtree(folder / ".baseline")

    write_tsv(source, random.Random(0).sample(SCRAMBLED + HOMES + JOBS, len(WORLD)))
    assert "40 of 40 values were replaced" in kgmill("audit", "--dir", folder, expect=3).stdout
    assert json.loads((folder / "outcome.json").read_text())["verdict"] == "fail"
    assert not LabelStore(folder / "labels").history
    # The change is let through, and the graph's own gate still has its say.
    outcome = audit_sources([str(source)], folder, AuditSettings(reference=str(truth)), accept_changes=True)
    assert (outcome.changes.slices[0].accepted, outcome.gates[0].name) == (True, "base")
    assert outcome.withheld >= 3
