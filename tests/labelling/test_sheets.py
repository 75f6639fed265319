"""Sheets as people fill them in."""

import json

import pytest
from auditing import Bench, contents, facts, read_sheet, triple_of, write_rows
from openpyxl import load_workbook

from kgmill.errors import KgmillError
from kgmill.labelling.exchange import Imported, export_sheet, import_sheets
from kgmill.labels.answers import read_answers
from kgmill.labels.store import LabelStore

AWKWARD = [
    ("007", "agent", "1e5"),
    ("=HYPERLINK(1)", "+", "-3"),
    ("NA", "@at", 'say "a,b"'),
    ("Zoë", "1-2", "SEPT2"),
    ("Q42", "P27", "Q145"),
]
TEXT = {
    "entities": [
        {"id": "Q42", "label": "Douglas Adams", "description": "a\nwriter\x07", "sitelinks": ["enwiki"]},
        {"id": "Q145", "label": "the UK"},
    ],
    "relations": [{"id": "P27", "label": "citizenship", "template": "[X] is a citizen of [Y] ."}],
}


@pytest.fixture
def bench(tmp_path):
    bench = Bench(tmp_path, AWKWARD)
    bench.set_graph(AWKWARD, **TEXT)
    return bench


def export(bench, name, **options):
    return export_sheet(bench.paths, bench.parsed, bench.root / name, **options)[0]


def stored(bench):
    return LabelStore(bench.paths.labels).answers


def test_a_sheet_shows_names_and_runs_no_formula(bench):
    rows = read_sheet(bench.audit().sheet)
    (adams,) = (row for row in rows if row["head"] == "Q42")
    assert adams["statement"] == "Douglas Adams is a citizen of the UK."
    assert adams["head_link"].endswith("/Q42")
    assert not any(cell.startswith(("=", "+", "-", "@")) for row in rows for cell in row.values())
    cells = [cell for row in load_workbook(export(bench, "a.xlsx")).active for cell in row if cell.value]
    assert {cell.data_type for cell in cells} == {"s"}
    assert {"007", "=HYPERLINK(1)"} < {cell.value for cell in cells}


def test_a_csv_that_has_been_through_excel(bench):
    rows = sorted(read_sheet(export(bench, "a.csv")), key=lambda row: row["head"])
    rewritten = {"007": "7", "1e5": "1.00E+05", "1-2": "02-Jan", "SEPT2": "Sep-02"}
    for row, answer in zip(rows, ["yes", " Y ", "", "FALSCH", "Cannot tell"], strict=True):
        row |= {name: rewritten.get(text, text) for name, text in row.items()} | {"correct": answer}
    path = write_rows(bench.root / "back.csv", rows, delimiter=";")
    path.write_bytes(b"My labels;;\r\n;;\r\n" + path.read_bytes() + b";;;;\r\n")
    assert import_sheets([path], bench.paths) == Imported(4, 0, 0)
    assert stored(bench) == {AWKWARD[1]: "correct", AWKWARD[0]: "correct", AWKWARD[4]: "wrong", AWKWARD[3]: "unsure"}

    before = contents(bench.root)
    assert import_sheets([path], bench.paths) == Imported(0, 0, 4)
    assert contents(bench.root) == before


def test_a_workbook_with_typed_cells(bench):
    book = load_workbook(path := export(bench, "a.xlsx"))
    for number, answer in enumerate([True, 1, 0.0, "n", None], 2):
        book.active.cell(number, 2, answer)
    book.active.insert_rows(1, 2)
    book.create_sheet("notes", 0)["A1"] = "mine"
    book.save(path)
    import_sheets([path], bench.paths)
    assert list(stored(bench).values()) == ["correct", "correct", "wrong", "wrong"]
    assert set(stored(bench)) < set(AWKWARD)


def test_label_studio_in_both_of_its_exports(bench):
    tasks = json.loads((path := export(bench, "a.json")).read_text())
    assert 'name="correct"' in path.with_suffix(".xml").read_text()

    def vote(who, choice, **more):
        return {"completed_by": who, "lead_time": 7.2, "result": [{"value": {"choices": [choice]}}], **more}

    tasks[0]["annotations"] = [vote(1, "correct"), vote({"id": 2, "email": "bo@example.org"}, "wrong")]
    tasks[1]["annotations"] = [vote(1, "correct", was_cancelled=True)]
    tasks[2] = {**tasks[2]["data"], "correct": "cannot tell", "annotator": 1}
    path.write_text(json.dumps(tasks))
    import_sheets([path], bench.paths)
    store = LabelStore(bench.paths.labels)
    assert store.votes == {
        triple_of(tasks[0]["data"]): {"Label Studio user 1": "correct", "bo@example.org": "wrong"},
        triple_of(tasks[2]): {"Label Studio user 1": "unsure"},
    }
    assert store.hours() == pytest.approx(14.4 / 3600)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"correct": "x"}, "row 4: the answer 'x' is unclear"),
        ({"task": "task-00"}, "row 4: task-00 was not handed out"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_stored(bench, change, cause):
    rows = [row | {"correct": "yes"} for row in read_sheet(export(bench, "a.csv"))]
    rows[2] |= change
    with pytest.raises(KgmillError, match=cause):
        import_sheets([write_rows(bench.root / "a.csv", rows)], bench.paths)
    assert not stored(bench)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "head,relation,tail,comment\na,b,c,yes\n", "no column of answers"),
        ("a.csv", "head,relation,tail,label\na,b,c,yes\na,b,c,no\n", "row 3: .* of the same triple in .*row 2"),
        ("a.csv", "head,relation,tail,label\n,,c,yes\n", "row 2: there is an answer, but no head"),
        ("a.json", '{"a": 1}', "list of tasks"),
        ("a.json", '[{"data": 3}]', "task 1"),
        ("a.json", "[" * 100_000, "JSON"),
        ("a.xlsx", "PK\x05\x06" + "\0" * 18, "not a readable"),
    ],
    ids=range(7),
)
def test_files_that_are_not_sheets(bench, name, content, cause):
    (bench.root / name).write_text(content)
    with pytest.raises(KgmillError, match=cause):
        import_sheets([bench.root / name], bench.paths)


def test_a_label_file_needs_no_header(tmp_path):
    (tmp_path / "a.tsv").write_text("007\tr\tNA\t1.0\nb\tr\tc\t0\n")
    rows = read_answers(tmp_path / "a.tsv")
    assert [(row.triple, row.answer) for row in rows] == [(("007", "r", "NA"), "correct"), (("b", "r", "c"), "wrong")]


def test_a_sheet_with_answers_that_are_not_imported_is_not_replaced(bench):
    path = write_rows(bench.root / "a.csv", [row | {"correct": "yes"} for row in read_sheet(export(bench, "a.csv"))])
    with pytest.raises(KgmillError, match="not imported yet"):
        export(bench, path)


def test_an_old_sheet_does_not_undo_a_correction(bench):
    path = write_rows(bench.root / "a.csv", [row | {"correct": "yes"} for row in read_sheet(export(bench, "a.csv"))])
    import_sheets([path], bench.paths, "ann")
    bench.label(AWKWARD[:1], "wrong")
    import_sheets([path], bench.paths, "ann")
    assert stored(bench)[AWKWARD[0]] == "wrong"


def test_a_share_goes_to_a_second_person(tmp_path):
    bench = Bench(tmp_path, facts(1000), double_label=0.25)
    bench.finish()
    assert export_sheet(bench.paths, bench.parsed, annotator="ann") is None
    rows = read_sheet(export(bench, "bo.csv", annotator="bo"))
    assert 12 < len(rows) < 40
    answered = [row | {"correct": "no" if i < 2 else "yes"} for i, row in enumerate(rows)]
    import_sheets([write_rows(tmp_path / "bo.csv", answered)], bench.paths)
    agreement = bench.audit().agreement
    assert (agreement.labelled_twice, agreement.agreed, agreement.disputes) == (len(rows), len(rows) - 2, 2)
    ties = [row for row in read_sheet(export(bench, "cy.csv", annotator="cy")) if row["needed_for"] == "second opinion"]
    assert set(map(triple_of, ties)) == set(map(triple_of, rows[:2]))
