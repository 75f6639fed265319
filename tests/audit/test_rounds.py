"""Additions: rounds, what they certify, and what is carried forward."""

import random

import pytest
from auditing import Bench, contents, facts, is_true, read_sheet, triple_of, write_reference
from commands import kgmill, stage

from kgmill.audit.audit import new_round
from kgmill.audit.auditor import auditing
from kgmill.audit.history.ledger import Opening, locked
from kgmill.audit.history.rounds import RANKING as STORED
from kgmill.audit.outcome import Outcome
from kgmill.audit.verify import replay
from kgmill.errors import KgmillError
from kgmill.graph.tables import read_table
from kgmill.io.files import read_json, write_json
from kgmill.labels.store import Label, LabelStore
from kgmill.logic.constraints.settings import ConstraintSettings

GOOD = facts(400, relation="new")
RANKING = GOOD + facts(400, 0, seed=3, relation="new")


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path, facts(3000), RANKING, estimate={"design": None})


def use_reference(bench):
    reference = bench.root / "reference.tsv"
    bench.settings["reference"] = write_reference(reference, bench.triples + RANKING)
    return reference


def test_people_certify_a_prefix_and_what_they_reject_stays_out(bench):
    assert not bench.audit().rounds  # A graph that may yet fail opens none.
    outcome = bench.finish()
    (only,) = outcome.rounds
    assert (only.state, only.taught, only.gates[-1].verdict) == ("closed", 90, "pass")
    additions = bench.additions()
    assert set(additions) == set(GOOD)
    assert set(additions.values()) == {"predicted", "verified"}
    assert {triple_of(row) for row in bench.table("withheld")} == bench.errors_found()
    assert bench.trips <= 6
    assert replay(bench.paths.out, bench.paths.labels, bench.paths.audits, bench.paths.graph / "triples") == []


def test_pending_additions_do_not_block(bench):
    bench.label(bench.triples)
    outcome = bench.audit()
    assert (outcome.verdict, outcome.rounds[0].state, bench.additions()) == ("pass", "open", {})
    assert outcome.labels_wanted > 0
    assert "No addition is certified yet" in outcome.summary


@pytest.mark.parametrize(
    "closed", [True, pytest.param(False, marks=pytest.mark.slow)], ids=["closed round", "open round"]
)
def test_thirty_nights_of_retraining_ask_for_nothing_and_withdraw_nothing(bench, closed):
    bench.label(bench.triples + RANKING[:130])
    first = bench.finish() if closed else bench.audit()
    assert first.verified >= 130 and first.rounds[0].state == ("closed" if closed else "open")
    before = contents(bench.paths.audits, bench.paths.sheets), bench.table("additions")
    for night in range(30):
        bench.set_candidates(random.Random(night).sample(RANKING + facts(200, 0.5, 100 + night, "other"), 700))
        tonight = bench.audit()
        assert (tonight.rounds, tonight.sheet) == (first.rounds, first.sheet)
    assert (contents(bench.paths.audits, bench.paths.sheets), bench.table("additions")) == before


def test_rejecting_or_adopting_an_addition_withdraws_only_that_one(bench):
    bench.finish()
    before = bench.additions()
    sampled = [triple_of(row) for row in bench.table("sample") if row["gate"].startswith("round")][:5]
    bench.label(sampled, "wrong", annotator="bo")
    adopted = next(triple for triple in before if triple not in sampled)
    base = bench.triples
    for source in ([*base, adopted], base):  # It does not come back when the source drops it.
        bench.set_graph(source)
        bench.finish()
        assert set(bench.additions()) == set(before) - {*sampled, adopted}
    assert replay(bench.paths.out, bench.paths.labels, bench.paths.audits) == []


def test_a_new_round_takes_the_unreleased_candidates_and_barren_rounds_cost_risk(bench):
    bench.finish()
    released, later = set(bench.additions()), facts(600, seed=9, relation="new")
    bench.set_candidates(candidates := list(dict.fromkeys(later + RANKING)))
    assert "A new round (`kgmill labels new-round`) should release" in bench.audit().forecast
    for risk in (0.05, 0.05 / 4):
        assert new_round(bench.paths, bench.parsed) == len(set(candidates) - released - bench.errors_found())
        latest = bench.audit().rounds[-1]
        assert (latest.certified, latest.taught, latest.gates[0].risk) == (0, 0, risk)
        assert released == set(bench.additions())
    assert bench.finish().predicted > len(released)
    bench.set_candidates([])
    with pytest.raises(KgmillError, match="no candidate"):
        new_round(bench.paths, bench.parsed)


def test_a_candidate_approved_outside_any_round_is_kept(bench):
    bench.finish()
    (extra,) = facts(1, seed=77, relation="new")
    bench.set_candidates([extra])
    bench.label([extra])
    bench.audit()
    bench.set_candidates([])
    bench.audit()
    assert bench.additions()[extra] == "verified"


def test_what_a_reference_finds_wrong_is_withheld_and_what_it_is_not_asked_is_not(bench):
    use_reference(bench)
    bench.audit()
    sampled = {triple_of(row): row["gate"] for row in bench.table("sample")}
    source_error = next(triple for triple, gate in sampled.items() if gate == "base")
    proposal = next(triple for triple, gate in sampled.items() if gate == "round 1, sample")
    unasked = next(triple for triple in reversed(RANKING[:240]) if triple not in sampled)

    fresh = Bench(bench.root / "fresh", bench.triples, RANKING, estimate={"design": None})
    trusted = set(bench.triples + RANKING) - {source_error, proposal, unasked}
    fresh.settings["reference"] = write_reference(fresh.root / "reference.tsv", sorted(trusted))
    outcome = fresh.audit()
    found = {triple_of(row) for row in fresh.table("sample") if not row["correct"]}
    assert {source_error, proposal} <= found == set(fresh.withheld())
    assert fresh.withheld()[source_error] == ("source error", "reference")
    assert fresh.withheld()[proposal] == ("rejected proposal", "reference")
    assert (outcome.withheld, outcome.rejected_proposals) == (1, len(found) - 1)
    assert fresh.additions() == {triple: "predicted" for triple in GOOD if triple not in found}
    assert unasked in fresh.additions()
    # The prefix was tested with its errors in it.
    assert outcome.rounds[0].gates[0].errors == 1
    assert "did the labelling, not people" in outcome.summary
    assert [file.name for file in fresh.paths.labels.iterdir()] == ["salt"]
    assert replay(fresh.paths.out, fresh.paths.labels, fresh.paths.audits) == []

    del fresh.settings["reference"]
    assert (fresh.audit().verdict, fresh.additions(), set(fresh.withheld())) == ("needs_labels", {}, found)
    fresh.label([source_error], "correct")
    fresh.audit()
    assert set(fresh.withheld()) == found - {source_error}


def test_a_label_files_rejection_outlives_its_row(bench):
    rejected = bench.triples[0]
    bench.settings["labels"] = str(file := bench.root / "judged.tsv")
    rows = ["\t".join([*triple, str(triple != rejected)]) + "\n" for triple in bench.triples]
    for kept in (rows, rows[1:]):
        file.write_text("".join(kept))
        assert bench.audit().verdict == "pass"
        assert bench.withheld() == {rejected: ("source error", "label file")}
    bench.set_graph(bench.triples[1:])
    assert bench.audit().deleted_errors == 1


@pytest.mark.parametrize("sampled", [True, False], ids=["in the sample", "outside any sample"])
def test_a_source_triple_that_was_approved_and_then_deleted_stays_deleted(tmp_path, sampled):
    bench = Bench(tmp_path, facts(3000), estimate={"design": None}, max_labels=50)
    bench.finish()
    deleted = triple_of(bench.table("sample")[0]) if sampled else bench.triples[0]
    bench.label([deleted])
    assert bench.audit().verdict == "pass"
    bench.set_graph(set(bench.triples) - {deleted})
    bench.set_candidates([deleted, *GOOD[:30]])
    assert bench.finish().rounds[0].labels_used == 30
    assert set(bench.additions()) == set(GOOD[:30])


def test_the_outcome_leads_with_intervals_and_says_what_each_covers(tmp_path):
    bench = Bench(tmp_path, facts(3000), RANKING)
    bench.label(bench.triples + RANKING[380:])
    outcome = bench.finish()
    source, additions = outcome.source_accuracy, outcome.additions_accuracy
    assert outcome.summary.startswith(
        "Passed: accuracy is 90.1% to 100% (95% interval, from 40 labels) for the source's 3,000 triples, without the "
        "additions."
    )
    assert source.lower == outcome.estimate.interval.lower
    # The 380 unlabelled candidates passed as a group, so at most 37 of them are wrong.
    assert (additions.triples, additions.confidence) == (400, 0.95)
    assert additions.lower == pytest.approx(1 - 37 / 400)
    assert "with an accuracy of at least 90.7% (95% confidence)." in outcome.summary


def test_dropping_rejected_candidates_leaves_an_open_round_as_it_was(bench):
    bench.label(bench.triples + RANKING[:130])
    bench.audit()
    bench.label(RANKING[:130:40], "wrong")
    before = bench.audit()
    rejected = bench.errors_found()
    bench.set_candidates([triple for triple in RANKING if triple not in rejected])
    assert bench.audit() == before
    assert (before.rounds[0].state, before.rounds[0].candidates) == ("open", 670)


def test_the_budget_closes_a_round_and_a_stricter_threshold_reopens_it(bench):
    use_reference(bench)
    bench.settings["round_budget"] = 50
    outcome = bench.audit()
    (spent,) = outcome.rounds
    assert spent.state == "closed" and 40 < spent.labels_used <= 50
    assert "Raising audit.round_budget to" in outcome.forecast
    bench.settings |= {"round_budget": 600, "threshold": 0.98}
    assert {gate.threshold for gate in bench.audit().rounds[0].gates} == {0.98}


def test_replaying_notices_lost_labels_and_another_graph(bench):
    bench.finish()
    paths = bench.paths
    bench.set_graph(bench.triples[1:])
    assert "not the frame" in replay(paths.out, paths.labels, paths.audits, paths.graph / "triples")[0]
    min(paths.labels.glob("*.json")).unlink()
    assert "no label says correct" in replay(paths.out, paths.labels, paths.audits)[0]


def test_the_stage_and_its_commands(bench):
    root = bench.root
    stage("audit", root, env={"DVC_EXP_NAME": "trial"})
    assert not bench.paths.audits.exists()
    assert not bench.paths.sheets.exists()

    (root / "params.yaml").write_text(f"audit: {{reference: {use_reference(bench).name}}}")
    stage("audit", root, env={"DVC_EXP_NAME": "trial"})
    assert Outcome.load(bench.paths.out).rounds == []
    stage("audit", root)
    assert read_json(root / "metrics" / "audit.json")["predicted"] == 400
    unreleased = 400 - Outcome.load(bench.paths.out).rejected_proposals
    assert f"{unreleased} candidates" in kgmill("labels", "new-round", "--dir", root).stdout


def test_labels_teach_first_and_only_a_fresh_sample_certifies(bench):
    bench.label(bench.triples)
    outcome, taught = bench.audit(), set()
    while outcome.rounds[0].teaching:
        assert "will teach the order" in outcome.forecast and not outcome.predicted
        taught.update(map(triple_of, read_sheet(outcome.sheet)))
        bench.label(taught)
        outcome = bench.audit()
    assert outcome.verified == len(taught.intersection(GOOD)) > 0
    sample = [triple_of(row) for row in read_sheet(outcome.sheet)]
    assert taught.isdisjoint(sample)
    assert 100 < outcome.outlooks[0].facts <= 400 - outcome.verified

    reviews = [Label(triple=t, answer="correct", annotator="bo", via="page", queue="candidates") for t in sample]
    LabelStore(bench.paths.labels).add(reviews)
    reviewed = bench.audit()
    assert (reviewed.predicted, reviewed.verified) == (0, outcome.verified + len(sample))
    assert reviewed.rounds == outcome.rounds
    assert bench.finish().predicted > 0


def test_a_round_goes_from_teaching_to_a_certificate_with_no_audit_between(bench):
    bench.label(bench.triples)
    answered, samples = 0, None
    while not samples or samples.due():
        with auditing(bench.paths, bench.parsed) as auditor:
            auditor.bring_up_to_date()
            samples = auditor.samples
        while work := samples.gate_work():
            bench.label(work.needed[:7])
            answered += len(work.needed[:7])
            samples.oracle.store.refresh()
    assert answered < 160
    assert (bench.audit().sheet, set(bench.additions())) == (None, set(GOOD))


def test_poor_candidates_end_the_round_early_and_are_offered_one_by_one(tmp_path):
    poor = facts(600, 0.55, seed=5)
    bench = Bench(tmp_path, facts(3000), [(head, "new", tail) for head, _, tail in poor], estimate={"design": None})
    bench.label(bench.triples)
    truth = {(triple[0], "new", triple[2]): is_true(triple) for triple in poor}
    while (outcome := bench.audit()).sheet:
        asked = [triple_of(row) for row in read_sheet(outcome.sheet)]
        bench.label([triple for triple in asked if truth[triple]])
        bench.label([triple for triple in asked if not truth[triple]], "wrong")
    assert (outcome.predicted, outcome.outlooks[0].one_by_one) == (0, True)
    assert 0 < outcome.verified < outcome.rounds[0].labels_used <= 90
    assert "kgmill labels export --queue candidates" in outcome.next_step


def test_plan_says_what_the_next_labels_buy_and_records_nothing(bench):
    bench.label(RANKING[::8])
    assert "labels should release about" in kgmill("plan", "--accuracy", "0.99", cwd=bench.root).stdout
    assert not bench.paths.audits.exists()


def test_a_round_that_was_stored_without_bets_carries_on_with_a_gate_for_each_prefix(bench):
    bench.label(bench.triples)
    with locked(bench.paths.audits) as ledger:
        event = ledger.note(Opening(number=1, attempt=1), read_table(bench.paths.candidates).select(STORED.names))
    write_json(event.path, {"format": 1, "kind": "round", "number": 1, "attempt": 1})
    ranks = [RANKING.index(triple_of(row)) for row in read_sheet(bench.audit().sheet)]
    assert set(range(100)) < set(ranks) and 247 <= max(ranks) < 309
    (only,) = bench.finish().rounds
    assert (only.state, only.certified, only.gates[-1].verdict) == ("closed", 387, "fail")
    assert set(RANKING[:387]) <= set(bench.additions()) <= set(GOOD)

    bench.set_candidates(facts(600, seed=9, relation="new") + RANKING)
    new_round(bench.paths, bench.parsed)
    first, second = bench.finish().rounds
    assert first == only and second.certified > 400
    assert replay(bench.paths.out, bench.paths.labels, bench.paths.audits) == []


def test_replaying_notices_a_prefix_that_the_labels_did_not_pass(bench):
    bench.finish()
    stored = read_json(file := bench.paths.out / "outcome.json")
    stored["rounds"][0]["gates"][0]["evidence"]["correct"][:9] = [False] * 9
    write_json(file, stored)
    assert "do not give this pass" in replay(bench.paths.out, bench.paths.labels, bench.paths.audits)[0]


def test_a_constraint_declared_later_holds_back_the_certified_additions_that_break_it(tmp_path):
    loops = [(f"e{number}", "new", f"e{number}") for number in range(60)]
    bench = Bench(tmp_path, facts(3000), [*loops, *(each for each in GOOD if each[0] != each[2])])
    before = bench.finish()
    certified = bench.additions()
    breaching = {each for each in loops if certified[each] == "predicted"}
    assert breaching and len(breaching) < len(loops)
    declared = ConstraintSettings(declared=[{"kind": "no_self_links", "relation": "new"}])
    after = bench.audit(constraints=declared)
    assert bench.additions().keys() == certified.keys() - breaching
    assert f"hold back {len(breaching)} certified facts" in after.summary
    assert after.additions_accuracy.lower <= before.additions_accuracy.lower
    assert replay(bench.paths.out, bench.paths.labels, bench.paths.audits) == []
    bench.audit()
    assert bench.additions() == certified
