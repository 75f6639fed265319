"""The report after every way that a run can end. The audit and the stages are real, and the models are absent."""

import csv
import re
import shutil

import pyarrow as pa
import pytest
from auditing import Bench, facts
from graphs import triples_of
from reports import Report, plain, report_of
from workspaces import write_tsv

from kgmill.errors import BlockedError, KgmillError
from kgmill.graph.settings import SplitSettings
from kgmill.graph.split import split
from kgmill.graph.tables import GRAPH_MANIFEST, MANIFEST, TRIPLE, read_table
from kgmill.graph.validation import VALIDATION_FORMAT
from kgmill.io.files import write_json, write_parquet, write_text
from kgmill.labels.store import SAME_AS, Label, LabelStore
from kgmill.tasks import evaluate, paths
from kgmill.tasks.pipeline import NAMES, stage
from kgmill.tasks.run_report import IN_FLOW, report_failure, reporting
from kgmill.workspace.result import conclude

GRAPH = facts(1000)
CANDIDATES = facts(300, seed=5, relation="new")
NAME = "graph.tsv in drugs"


@pytest.fixture
def bench(tmp_path, monkeypatch):
    """A workspace as the stages before the audit leave it."""
    root = tmp_path / "drugs"
    bench = Bench(root, GRAPH, CANDIDATES)
    monkeypatch.chdir(root)
    write_text(paths.PARAMS, "extract: {sources: ['https://me:secret@example.org/graph.tsv?token=secret']}")
    summary = dict.fromkeys(["triples", "entities", "relations", "label_coverage", "description_coverage"], 0)
    VALIDATION_FORMAT.write(paths.VALIDATED, {"summary": summary, "findings": []})
    split(paths.GRAPH, paths.SPLIT, SplitSettings())
    write_parquet(paths.SUSPECTS, pa.table({**dict(zip(TRIPLE, zip(GRAPH[0]), strict=True)), "suspicion": [0.5]}))
    GRAPH_MANIFEST.write(paths.GRAPH / MANIFEST, {"sources": []})
    write_json(evaluate.METRICS, {"notes": []})
    write_json(evaluate.DISCOVERY, [])
    write_json(paths.LABEL_FREE, {})
    paths.FINGERPRINTS.mkdir(parents=True)
    return bench


@pytest.fixture(params=["kgmill run", "dvc repro"])
def run(request, bench, monkeypatch):
    """Run the stages that follow the audit, as the flow does or as DVC does, and return the report."""
    in_flow = request.param == "kgmill run"
    monkeypatch.setenv(IN_FLOW, "1" if in_flow else "")

    def run_stages(names=("report", "release"), error=None):
        """The last stage raises `error` in place of running, if there is one."""
        failure = None
        shutil.rmtree(paths.RELEASED, ignore_errors=True)
        try:
            for name in names:
                with reporting(name):
                    if error and name == names[-1]:
                        raise error
                    stage(name).run()
        except KgmillError as raised:
            failure = raised
        if in_flow:
            result = conclude(bench.root, NAMES[: NAMES.index(name) + (failure is None)], name, failure)
            assert report_of(bench.root).exit_code == result.exit_code
        assert NAME in report_of(bench.root).headline
        assert "secret" not in report_of(bench.root).page
        return report_of(bench.root)

    return run_stages


@pytest.fixture
def released(bench, run):
    """The report of a first release. Later endings must not keep any of its green."""
    bench.finish()
    return run()


def test_released_and_then_unchanged(bench, run, released):
    released.says(0, "good", "Released as 0001", "Release 0001 of 20", "1,000 of the source's triples")
    run(["release"]).says(0, "good", "Unchanged: release 0001", "Release 0001 of 20")
    copy = Report.read(bench.root / "releases/0001/report.html").says(0, "good", "Released as 0001", NAME)
    assert copy.triples("additions") == released.triples("additions") != set()


def test_awaiting_labels(bench, run):
    bench.audit()
    run().says(4, "warn", "waiting for labels", "kgmill annotate")


@pytest.mark.parametrize(("accuracy", "title"), [(0.5, "failed its audit"), (0.9, "was inconclusive")])
def test_blocked_by_the_audit(bench, run, released, accuracy, title):
    bench.settings["max_labels"] = 60
    bench.set_graph(facts(1000, accuracy, seed=2))
    bench.finish()
    run().says(3, "bad", title, "latest release is still 0001, of 20")


def test_blocked_by_drift_and_then_by_validation(bench, run, released):
    bench.set_graph(GRAPH + facts(1000, relation="more"))
    assert bench.finish().verdict == "pass"
    run().says(3, "bad", "has drifted", "relation='more'", "still 0001", "Next: If that change is meant")
    report = run(["validate"], BlockedError("<b>no loops</b>: found 2"))
    report.says(3, "bad", "failed validation", "<b>no loops</b>: found 2", "still 0001")
    assert "Audit:" not in report.headline
    assert "findings of an earlier run" in report.page


def test_a_stage_that_fails_before_the_release_or_after_it(run, released):
    error = KgmillError("https://me:secret@example.org/network.bif is gone")
    run(["infer"], error).says(1, "bad", "Release 0001 stands, but the run failed in the stage infer", "is gone")
    run(["extract"], error).says(1, "bad", "No release: the run failed in the stage extract", "still 0001")


def test_a_run_to_one_stage(run, released):
    run(["report"]).says(0, "neutral", "No release: the run ", "still 0001")


def test_a_run_to_the_audit_has_the_audits_exit_code(bench):
    bench.audit()
    assert conclude(bench.root, NAMES[: NAMES.index("audit") + 1], "audit", None).exit_code == 4
    report_of(bench.root).says(4, "warn", "waiting for labels")


def test_a_crash_an_interruption_and_a_kill(bench):
    for error, exit_code, title in [(TypeError("odd"), 1, "failed"), (KeyboardInterrupt(), 130, "was interrupted")]:
        with pytest.raises(type(error)), reporting("embed"):
            report_of(bench.root).says(None, "neutral", "has not finished", "killed")  # What a kill would leave.
            raise error
        report_of(bench.root).says(exit_code, "bad", f"{title} in the stage embed")


def test_a_run_that_fails_at_once_still_knows_the_releases(bench, run, released):
    shutil.rmtree(paths.AUDITS / "releases")
    run(["extract"], KgmillError("gone")).says(1, "bad", "failed", "still 0001")
    assert len(list(paths.AUDITS.glob("releases/0001-*.json"))) == 1


def test_a_page_of_the_users_is_not_replaced(bench):
    write_text(paths.REPORT, "<title>Our reports</title>")
    report_failure(bench.root, KgmillError("broken"))
    assert paths.REPORT.read_text() == "<title>Our reports</title>"


def test_intervals_lead_and_every_wrong_triple_is_in_its_own_list(bench):
    bench.finish()
    errors, proposals = GRAPH[-12:], CANDIDATES[:15]
    sampled = {tuple(row[part] for part in TRIPLE) for row in bench.table("sample")}
    errors = [triple for triple in errors if triple not in sampled]
    bench.label([*errors, *proposals], "wrong")
    outcome = bench.finish()
    for name in ("report", "release"):
        with reporting(name):
            stage(name).run()

    report = report_of(bench.root)
    assert report.triples("errors") == set(errors) != set()
    assert report.triples("rejected") == set(proposals)
    assert not report.triples("additions") & set(proposals)
    for accuracy in (outcome.source_accuracy, outcome.additions_accuracy):
        assert f"{accuracy.text}is the accuracy of {accuracy.covers}" in plain(report.page)
    assert "<b>100.0%</b>" not in report.page


def test_a_references_rejection_outlives_the_audits_until_the_reference_is_mended(bench):
    def release_with(reference):
        write_tsv(bench.root / "truth.tsv", reference)
        bench.audit()
        shutil.rmtree(paths.RELEASED, ignore_errors=True)
        stage("release").run()
        return set(triples_of(paths.RELEASES / "latest/triples.parquet"))

    write_text(paths.PARAMS, "audit: {reference: truth.tsv}")
    bench.settings["reference"] = "truth.tsv"
    assert CANDIDATES[0] in release_with(GRAPH + CANDIDATES)
    sampled = {tuple(row[part] for part in TRIPLE) for row in bench.table("sample")}
    shutil.rmtree(paths.AUDITS)
    doubted = min(sampled & set(GRAPH))
    others = [triple for triple in GRAPH + CANDIDATES if triple != doubted]
    assert doubted not in release_with(others)
    shutil.rmtree(paths.AUDITS)
    assert doubted not in release_with(GRAPH + CANDIDATES)
    with reporting("release"):
        shutil.rmtree(paths.RELEASED)
        stage("release").run()
    assert "an earlier release withheld them" in report_of(bench.root).headline
    assert doubted in release_with([*GRAPH, *CANDIDATES, ("one", "more", "fact")])


def test_rejected_candidates_are_not_proposed(bench):
    bench.label(CANDIDATES[:5], "wrong")
    bench.audit()
    with reporting("report"):
        stage("report").run()
    assert report_of(bench.root).triples("candidates") == set(CANDIDATES[5:205])


def test_each_list_links_to_a_file_with_all_its_rows_and_the_release_keeps_them(bench):
    bench.finish()
    formula = {"head": "=1+1", "relation": "height", "tail": "1_000", "reason": "<i>tall</i>"}
    queues = {
        paths.IMPLIED: [{"head": f"i{n}", "relation": "r", "tail": "j", "reason": "mirror"} for n in range(250)],
        paths.BREACHES: [{**formula, "constraint": "range", "declared": True, "literal": True}],
        paths.DUPLICATES: [{"first": "a", "second": "b", "score": 0.5, "reason": "The same name"}],
    }
    for file, rows in queues.items():
        write_parquet(file, pa.Table.from_pylist(rows))
    for name in ("report", "release"):
        with reporting(name):
            stage(name).run()

    for page in (bench.root / paths.REPORT, bench.root / "releases/0001/report.html"):
        report = Report.read(page)
        files = {
            link: list(csv.DictReader((page.parent / link).read_text(encoding="utf-8-sig").splitlines()))
            for link in re.findall(r'href="(lists/.*?)"', report.page)
        }
        added = {tuple(row[part] for part in TRIPLE) for row in files["lists/additions.csv"]}
        assert added == {tuple(row[part] for part in TRIPLE) for row in bench.table("additions")} != set()
        assert (len(report.triples("implied-waiting")), len(files["lists/implied-waiting.csv"])) == (200, 250)
        assert report.triples("breaches") == {("=1+1", "height", "1_000")} and "<i>tall" not in report.page
        assert [(row["head"], row["tail_name"]) for row in files["lists/breaches.csv"]] == [("'=1+1", "1_000")]
        assert report.triples("duplicates") == {("a", "kgmill:same_as", "b")}


def test_a_triple_that_a_merge_moves_is_not_counted_as_added(bench, run):
    outcome = bench.finish()
    pair = (GRAPH[0][0], SAME_AS, GRAPH[1][0])
    merge = Label(triple=pair, answer="correct", annotator="ann", via="page", queue="duplicates")
    LabelStore(bench.paths.labels).add([merge])
    bench.audit()
    report = run()
    origins = read_table(bench.root / "releases/latest/triples.parquet")["origin"].to_pylist()
    added = origins.count("predicted") + origins.count("verified")
    assert "merged" in origins and 0 < added <= outcome.predicted + outcome.verified
    assert f"{len(origins) - added:,} of the source's triples and {added} additions" in report.headline
    assert conclude(bench.root, NAMES, "infer", None).lines[0] == f"Added to the graph: {added} additions, such as"
