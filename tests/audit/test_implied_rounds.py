"""Implied facts: their own sample, their own origin, and what they rest on."""

import random

import pyarrow as pa
import pytest
from auditing import Bench, contents, facts, read_sheet, triple_of, write_reference

from kgmill.audit.verify import replay
from kgmill.io.files import write_parquet
from kgmill.labels.store import Label, LabelStore

SOURCE = [triple for triple in facts(4000) if triple[0] < triple[2]]


def mirror(triple, relation="r"):
    return triple[2], relation, triple[0]


def bench_with(root, rules, candidates=()):
    """`rules` gives each rule's name, the source triples that it turns round, and the relation that it concludes."""
    bench = Bench(root, SOURCE, candidates, estimate={"design": None})
    rows = [
        {
            **dict(zip(("head", "relation", "tail"), mirror(triple, relation), strict=True)),
            "rule": name,
            "reason": "why",
            "support": [dict(zip(("head", "relation", "tail"), triple, strict=True))],
        }
        for name, triples, relation in rules
        for triple in triples
    ]
    write_parquet(bench.paths.implied, pa.Table.from_pylist(rows))
    return bench


def test_a_small_sample_releases_them_and_they_never_pad_the_candidates(tmp_path):
    bench = bench_with(tmp_path, [("one", SOURCE[:1000], "r"), ("two", SOURCE[1000:], "r")], facts(300, 0, 3, "new"))
    outcome = bench.finish()
    assert bench.additions() == {mirror(triple): "implied" for triple in SOURCE}
    assert (outcome.implied, outcome.predicted, outcome.verified) == (len(SOURCE), 0, 0)
    assert outcome.implied_rounds[0].labels_used < 70
    assert outcome.additions_accuracy is None and outcome.implied_accuracy.lower >= 0.9
    assert f"{len(SOURCE):,} implied facts can be released, with an accuracy of at least 90" in outcome.summary
    assert replay(bench.paths.out, bench.paths.labels, bench.paths.audits) == []


@pytest.mark.parametrize("salt", ["one", "two"])
def test_a_small_bad_rule_does_not_ride_in_on_a_large_good_one(tmp_path, salt):
    bench = bench_with(tmp_path, [("good", SOURCE[50:], "r"), ("bad", SOURCE[:50], "new!")])
    bench.paths.salt.write_text(salt)
    bench.finish()
    assert set(bench.additions()) == {mirror(triple) for triple in SOURCE[50:]}


def test_one_goes_when_its_support_is_rejected_or_deleted(tmp_path):
    bench = bench_with(tmp_path, [("one", SOURCE, "r")])
    outcome = bench.finish()
    labelled = LabelStore(bench.paths.labels).answers
    rejected, deleted = [each for each in SOURCE if each not in labelled and mirror(each) not in labelled][:2]
    review = Label(triple=rejected, answer="wrong", annotator="bo", via="page", queue="suspects")
    LabelStore(bench.paths.labels).add([review])
    bench.set_graph(set(SOURCE) - {deleted})
    assert bench.audit().implied == outcome.implied - 2
    assert bench.additions().keys().isdisjoint([mirror(rejected), mirror(deleted)])


def test_a_reference_certifies_even_a_handful_and_a_sheet_says_what_its_rows_are_for(tmp_path):
    bench = bench_with(tmp_path, [("one", SOURCE[:200], "r")])
    bench.label(SOURCE)
    rows = read_sheet(bench.audit().sheet)
    assert {row["needed_for"] for row in rows} == {"implied facts"}
    assert {mirror(triple_of(row)) for row in rows} < set(SOURCE)

    bench = bench_with(tmp_path / "few", [("one", SOURCE[:4], "r")])
    bench.settings["reference"] = write_reference(tmp_path / "all.tsv", [*SOURCE, *map(mirror, SOURCE)])
    outcome = bench.audit()
    assert (outcome.implied, outcome.sheet, outcome.next_step) == (4, None, "")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_half_filled_sheets_with_errors_never_stall_and_a_rerun_writes_nothing(tmp_path, seed):
    candidates = facts(1200, seed=3, relation="new")
    bench = bench_with(tmp_path, [("one", SOURCE[150:], "r"), ("two", SOURCE[:150], "r")], candidates)
    bench.paths.salt.write_text(str(seed))
    bench.label(SOURCE)
    rng = random.Random(seed)
    false = {*rng.sample(candidates, 60), *map(mirror, rng.sample(SOURCE, 60) + rng.sample(SOURCE[:150], 25))}
    while (outcome := bench.audit()).sheet:
        before = contents(tmp_path)
        assert bench.audit() == outcome and contents(tmp_path) == before
        asked = [triple_of(row) for row in read_sheet(outcome.sheet)]
        asked = asked[: max(20, 3 * len(asked) // 4)]
        bench.label([triple for triple in asked if triple not in false])
        bench.label([triple for triple in asked if triple in false], "wrong")
    assert all(
        gate.verdict != "needs_labels" for each in outcome.rounds + outcome.implied_rounds for gate in each.gates
    )
    assert outcome.implied > 1500 and outcome.predicted + outcome.verified > 300
    assert replay(bench.paths.out, bench.paths.labels, bench.paths.audits) == []
