"""The annotation queue follows the audit, and keeps annotators and their tabs apart."""

import pytest
from auditing import Bench, facts, read_sheet, triple_of

from kgmill.errors import KgmillError
from kgmill.labelling.desk import open_desk
from kgmill.labels.store import LabelStore


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path, facts(500), threshold=0.5)


@pytest.fixture
def queue(bench):
    return open_desk(bench.paths, bench.parsed, locate=lambda: (bench.paths, bench.parsed))


def asked(view):
    task = next(task for task in view["tasks"] if task["key"] == view["current"])
    return tuple(task[part]["id"] for part in ("head", "relation", "tail"))


def answer(queue, given, name="ann", tab=""):
    view = queue.view(name, tab)
    queue.answer(name, view["current"], given, 1, tab)
    return asked(view)


def finish(queue, given):
    triples = []
    while "tasks" in queue.view("ann"):
        triples.append(answer(queue, given))
    return triples


def test_a_recorded_failure_is_not_shown_as_a_pass(bench, queue):
    bench.label(bench.triples, "wrong")
    assert bench.audit().verdict == "fail"
    bench.label(bench.triples, "correct")
    assert "decided: fail" in queue.view("ann")["message"]
    assert bench.audit().verdict == "fail"


def test_a_replaced_sources_triples_are_not_served(bench, queue):
    bench.settings["double_label"] = 1
    answer(queue, "correct", "bo")
    answer(queue, "correct")
    answer(queue, "correct")
    queue.undo("ann")
    bench.set_graph(facts(500, seed=9, relation="other"))
    assert {asked(queue.view(name))[1] for name in ("ann", "bo", "cy")} == {"other"}


def test_it_follows_the_settings_and_a_label_file(bench, queue):
    finish(queue, "correct")
    assert "decided: pass" in queue.view("ann")["message"]
    (path := bench.root / "labels.tsv").write_text("a\tr\tb\tyes\n")
    bench.settings |= {"threshold": 0.9, "labels": str(path)}
    assert queue.view("ann")["left"] > 0
    path.write_text("".join("\t".join([*triple, "yes"]) + "\n" for triple in bench.triples))
    assert "decided: pass" in queue.view("ann")["message"]
    bench.settings = {"reference": "graph.tsv"}
    with pytest.raises(KgmillError, match="A reference graph answers"):
        queue.view("ann")


def test_undo_after_the_gate_has_decided_shows_what_it_withdrew(bench, queue):
    *earlier, last = finish(queue, "wrong")
    assert bench.audit().verdict == "fail"
    assert asked(queue.undo("ann")) == last
    assert asked(queue.undo("ann")) == earlier[-1]
    assert finish(queue, "wrong") == [earlier[-1], last]


def test_undo_reaches_only_its_own_tabs_answer_and_not_a_later_correction(bench, queue):
    first, second = answer(queue, "wrong", "Ann", "one"), answer(queue, "correct", "ann", "two")
    assert asked(queue.undo("Ann", "one")) == first
    assert queue.undo("Ann", "one")["notice"] == "Nothing was undone."
    bench.label([second], "wrong")
    assert "changed elsewhere" in queue.undo("ann", "two")["notice"]
    assert LabelStore(bench.paths.labels).votes == {second: {"Ann": "wrong"}}


def test_a_stale_tab_replaces_no_answer(bench, queue):
    view = queue.view("ann")
    bench.label([asked(view)], "wrong", annotator="ANN")
    assert "Not saved" in queue.answer("ann", view["current"], "correct", 1)["notice"]
    assert bench.errors_found() == {asked(view)}


def test_nobody_is_asked_to_second_themselves(bench, queue):
    bench.settings["double_label"] = 1
    triple = answer(queue, "correct", "Zoë")
    assert asked(queue.view("ZOE\u0308")) != triple
    assert asked(queue.view("bo")) == triple


def test_a_late_rejection_of_deleted_triples_is_in_the_verdict(bench):
    sampled = [triple_of(row) for row in read_sheet(bench.audit().sheet)]
    deleted = sampled[:40]
    bench.label(deleted, "correct")
    bench.set_graph(set(bench.triples) - set(deleted))
    queue = open_desk(bench.paths, bench.parsed)
    bench.label(deleted, "wrong")
    bench.label(bench.triples, "correct")
    message = queue.view("ann")["message"]
    assert bench.audit().verdict == "fail"
    assert "decided: fail" in message


def test_someone_who_idles_holds_nobody_up(bench, queue):
    held = asked(queue.view("bo"))
    labelled = finish(queue, "correct")
    assert held in labelled
    assert len(labelled) == bench.audit().labels_used


def test_a_skipped_triple_stays_in_the_sample_and_the_gate_waits_for_it(bench, queue):
    first = queue.view("ann")
    queue.skip("ann", first["current"], note="no idea")
    assert asked(first) not in finish(queue, "correct")
    assert (queue.view("ann")["verdict"], queue.view("ann")["skipped"]) == ("needs_labels", 1)
    assert asked(queue.unskip("ann")) == asked(first)
    assert queue.view("bo")["tasks"][0]["notes"] == [{"annotator": "ann", "note": "no idea"}]
    answer(queue, "correct", "bo")
    assert queue.view("ann")["verdict"] == bench.audit().verdict == "pass"


def test_after_a_pass_it_carries_on_through_the_rounds_lessons(bench, queue):
    bench.set_candidates(facts(300, seed=3, relation="new"))
    finish(queue, "correct")
    assert queue.view("ann")["can_carry_on"]
    assert queue.carry_on("ann")["purpose"] == "additions"
    finish(queue, "correct")
    assert bench.audit().predicted
