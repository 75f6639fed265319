"""Reviews of the queues: their sheets, and that they change what is released and never what is measured."""

import pyarrow as pa
import pytest
from auditing import Bench, facts, is_true, read_sheet, triple_of, write_rows
from commands import kgmill

from kgmill.errors import KgmillError
from kgmill.graph.tables import TRIPLE
from kgmill.io.files import write_parquet
from kgmill.labelling.exchange import export_review, import_sheets
from kgmill.labelling.routes import right_value_for
from kgmill.labels.model_verdicts import model_verdicts
from kgmill.labels.repairs import merges, replacements
from kgmill.labels.store import NAME, SAME_AS, Label, LabelStore, Votes

CAPITALS = [("albania", "capital", "007"), ("greece", "capital", "athina"), ("malta", "capital", "valletta")]
NAMES = {"007": "Bond", "tirana": "Tirana", "athina": "Athina", "athens": "Athina", "valletta": "Valletta"}


def review(triple, answer, right_value=None, annotator="ann", queue="suspects"):
    return Label(triple=triple, answer=answer, annotator=annotator, via="page", queue=queue, right_value=right_value)


@pytest.fixture
def bench(tmp_path):
    bench = Bench(tmp_path, CAPITALS)
    ids = sorted({*NAMES, "albania", "greece", "malta"})
    bench.set_graph(CAPITALS, entities=[{"id": each, "label": NAMES.get(each)} for each in ids])
    rows = [dict(zip(TRIPLE, each, strict=True), reason="=It conflicts.", repair="tirana") for each in CAPITALS]
    write_parquet(tmp_path / "data/suspects.parquet", pa.Table.from_pylist(rows))
    pairs = [{"first": "athina", "second": "athens", "score": 0.9, "reason": "They have one name."}]
    write_parquet(tmp_path / "data/duplicates.parquet", pa.Table.from_pylist(pairs))
    return bench


def exported(bench, queue="suspects"):
    written = export_review(bench.paths, queue, bench.root / f"data/{queue}.parquet")
    return written and read_sheet(written[0])


def test_a_suspect_goes_out_with_its_reason_and_comes_back_with_a_right_value(bench):
    out = kgmill("labels", "export", "--queue", "suspects", "--size", "2", "review.csv", cwd=bench.root)
    assert "2 tasks" in out.stdout
    first, second = read_sheet(bench.root / "review.csv")
    assert (first["reason"], first["suggestion"]) == ("'=It conflicts.", "Tirana")
    # A spreadsheet has rewritten the id, and the curator has typed a name in another letter case.
    first |= {"tail": "7", "correct": "No", "right_value": "TIRANA", "note": "from the atlas"}
    write_rows(bench.root / "review.csv", [first, second], delimiter=";")
    assert "1 new label," in kgmill("labels", "import", "review.csv", cwd=bench.root).stdout
    store = LabelStore(bench.paths.labels)
    [label] = store.history
    assert (label.triple, label.queue, label.note) == (CAPITALS[0], "suspects", "from the atlas")
    assert replacements(store) == {("albania", "capital", "tirana"): CAPITALS[0]}
    assert list(map(triple_of, exported(bench))) == CAPITALS[1:]


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ({"correct": "no", "right_value": "Athina"}, "row 2: 'Athina' is ambiguous"),
        ({"correct": "yes", "right_value": "Tirana"}, "row 2: the answer is 'yes', and yet there is a right value"),
        ({"right_value": "Tirana"}, "row 2: there is a right value, but no answer"),
    ],
)
def test_an_unclear_right_value_is_refused(bench, typed, cause):
    sheet = write_rows(bench.root / "filled.csv", [exported(bench)[0] | typed])
    with pytest.raises(KgmillError, match=cause):
        import_sheets([sheet], bench.paths)
    assert not LabelStore(bench.paths.labels).history


def test_a_misspelt_right_value_is_reported_and_can_be_mended_in_the_same_file(bench):
    row = exported(bench)[0] | {"correct": "no"}
    sheet = write_rows(bench.root / "filled.csv", [row | {"right_value": "Tiranna"}])
    [remark] = import_sheets([sheet], bench.paths).remarks
    assert "no entity 'Tiranna'" in remark
    write_rows(sheet, [row | {"right_value": "Tirana"}])
    assert import_sheets([sheet], bench.paths).changed == 1
    assert LabelStore(bench.paths.labels).right_value(CAPITALS[0]) == "tirana"


def test_a_review_neither_corrects_nor_withdraws_a_blind_label(bench):
    row = exported(bench)[0] | {"correct": "no", "annotator": "ann"}
    bench.label(CAPITALS[:1], "correct")
    import_sheets([write_rows(bench.root / "filled.csv", [row])], bench.paths)
    store = LabelStore(bench.paths.labels, blind=True)
    assert (store.answers[CAPITALS[0]], store.with_reviews.answers[CAPITALS[0]]) == ("correct", "wrong")
    store.add([review(CAPITALS[0], None)])
    assert store.answers[CAPITALS[0]] == store.with_reviews.answers[CAPITALS[0]] == "correct"


def test_a_review_stays_one_without_its_task_column_and_is_no_label_file(bench):
    row = {name: cell for name, cell in exported(bench)[1].items() if name != "task"} | {"correct": "yes"}
    sheet = write_rows(bench.root / "filled.csv", [row])
    import_sheets([sheet], bench.paths)
    assert not LabelStore(bench.paths.labels, blind=True).history
    bench.settings["labels"] = str(sheet)
    with pytest.raises(KgmillError, match="row 2: this is a review of the suspects"):
        bench.audit()


def test_a_label_files_verdict_on_a_name_withholds_nothing(bench):
    row = dict(zip(TRIPLE, ("malta", NAME, "Gozo"), strict=True), correct="no")
    bench.settings["labels"] = str(write_rows(bench.root / "labels.csv", [row]))
    bench.audit()
    assert not bench.withheld()


def test_a_wrong_value_is_an_error_of_the_source(bench):
    bench.set_graph(CAPITALS, attributes=[{"entity": "malta", "attribute": "area", "value": "3"}])
    LabelStore(bench.paths.labels).add([review(("malta", "area", "3"), "wrong", "316")])
    outcome = bench.audit()
    assert (outcome.withheld, outcome.rejected_proposals, outcome.verified) == (1, 0, 0)


def test_duplicates_are_judged_on_a_sheet(bench):
    [row] = exported(bench, "duplicates")
    assert row["statement"] == "Athina and Athina are one and the same thing."
    sheet = write_rows(bench.root / "filled.csv", [row | {"correct": "yes", "right_value": "athens"}])
    import_sheets([sheet], bench.paths)
    assert merges(LabelStore(bench.paths.labels), NAMES) == {"athina": "athens"}
    assert exported(bench, "duplicates") is None


def test_a_sheet_shows_the_values_that_tell_namesakes_apart(bench):
    countries = {"athina": "GR", "athens": "US"}
    values = [{"entity": each, "attribute": "in_country", "value": code} for each, code in countries.items()]
    bench.set_graph(CAPITALS, attributes=values)
    [row] = exported(bench, "duplicates")
    assert (row["head_description"], row["tail_description"]) == ("in country: GR", "in country: US")


def test_an_import_says_so_if_no_row_has_an_answer(bench):
    write_rows(bench.root / "blank.csv", exported(bench))
    assert "No row has an answer" in kgmill("labels", "import", "blank.csv", cwd=bench.root).stdout


def test_merges_join_chains_but_never_two_entities_that_were_told_apart():
    same = [review((a, SAME_AS, b), "correct", queue="duplicates") for a, b in ("ab", "bc")]
    assert merges(Votes(same), "abc") == {"b": "a", "c": "a"}
    assert merges(Votes(same), "bc") == {"c": "b"}
    assert merges(Votes([*same, review(("c", SAME_AS, "a"), "wrong")]), "abc") == {"b": "a"}


def test_people_who_name_different_right_values_replace_nothing():
    votes = [review(CAPITALS[0], "wrong", value, name) for name, value in {"ann": "tirana", "bo": "athina"}.items()]
    assert not replacements(Votes(votes))


def test_a_models_sheet_is_never_taken_for_a_persons(tmp_path):
    bench = Bench(tmp_path, facts(1000))
    sheet = bench.audit().sheet
    rows = [row | {"correct": "yes"} for row in read_sheet(sheet)]
    write_rows(tmp_path / sheet, rows)
    assert "verdicts of big-7b" in kgmill("labels", "import", sheet, "--model", "big-7b", cwd=tmp_path).stdout
    assert model_verdicts(bench.paths.labels) == {"big-7b": {triple_of(row): "correct" for row in rows}}
    assert "was left out" in kgmill("labels", "import", cwd=tmp_path).stdout
    outcome = bench.audit()
    assert (outcome.verdict, outcome.labels_used) == ("needs_labels", 0)
    bench.settings["labels"] = str(tmp_path / sheet)
    with pytest.raises(KgmillError, match="the verdicts of the model big-7b"):
        bench.audit()


def test_reviews_change_neither_the_sample_nor_the_estimate(tmp_path):
    plain = Bench(tmp_path / "plain", facts(1000, accuracy=0.97))
    reviewed = plain.clone(tmp_path / "reviewed")
    errors = [triple for triple in plain.triples if not is_true(triple)]
    # Every error is found, and the reviewer wrongly follows kgmill's doubt about many true triples too.
    doubted = {*errors, *plain.triples[:300]}
    LabelStore(reviewed.paths.labels).add([review(triple, "wrong") for triple in sorted(doubted)])
    first, second = plain.finish(), reviewed.finish()
    assert (first.gates, first.estimate) == (second.gates, second.estimate)
    assert plain.table("sample") == reviewed.table("sample")
    assert set(errors) <= reviewed.withheld().keys()


def test_a_replacement_is_added_until_the_source_has_it(tmp_path):
    bench = Bench(tmp_path, facts(1000))
    bench.finish()
    sampled = set(map(triple_of, bench.table("sample")))
    head, relation, tail = wrong = next(triple for triple in bench.triples if triple not in sampled)
    right = next(each for _, _, other in bench.triples if (each := (head, relation, other)) not in bench.triples)
    LabelStore(bench.paths.labels).add([review(wrong, "wrong", right[2])])
    assert bench.finish().verdict == "pass"
    assert (bench.additions(), list(bench.withheld())) == ({right: "verified"}, [wrong])
    assert tail in bench.table("additions")[0]["reason"]

    others = [triple for triple in bench.triples if triple != wrong]
    bench.set_graph([*others, right])
    assert (bench.finish().verdict, bench.additions()) == ("pass", {})
    bench.set_graph(others)
    assert (bench.finish().verdict, bench.additions()) == ("pass", {})


@pytest.mark.parametrize(
    ("shown", "queue"), [({"score": 0.9, "reason": "A rule."}, "candidates"), ({"suspicion": 0.01}, "suspects")]
)
def test_answers_added_to_a_queues_own_table_count_for_no_gate(bench, shown, queue):
    rows = [dict(zip(TRIPLE, each, strict=True), **shown, correct="yes") for each in CAPITALS]
    table = write_rows(bench.root / "mine.csv", rows)
    [remark] = import_sheets([table], bench.paths).remarks
    assert "no sample counts them" in remark
    assert {label.queue for label in LabelStore(bench.paths.labels).history} == {queue}
    assert bench.audit().labels_used == 0
    bench.settings["labels"] = str(table)
    with pytest.raises(KgmillError, match=f"this is a review of the {queue}"):
        bench.audit()


def test_another_table_with_scores_counts_with_a_warning(bench):
    rows = [dict(zip(TRIPLE, each, strict=True), model_score=0.9, correct="yes") for each in CAPITALS]
    [remark] = import_sheets([write_rows(bench.root / "mine.csv", rows)], bench.paths).remarks
    assert "`model_score`" in remark
    assert len(LabelStore(bench.paths.labels, blind=True).history) == 3


def test_whoever_gives_a_right_name_is_told_that_no_release_uses_it(bench):
    wrong = ("malta", NAME, "Gozo")
    row = dict(zip(TRIPLE, wrong, strict=True), correct="no", right_value="Malta")
    [remark] = import_sheets([write_rows(bench.root / "names.csv", [row])], bench.paths).remarks
    assert "row 2: the right value is stored, and not used" in remark
    with pytest.raises(KgmillError, match="has to go into the source"):
        right_value_for(None, wrong, "wrong", "Malta", is_literal=True)
