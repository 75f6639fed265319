"""What reruns, what blocks, and what the two ways of running share."""

import json

from commands import kgmill
from graphs import triples_of
from reports import report_of
from workspaces import change, dvc, false_triples, most_of, ran, releases, world, write_tsv

from kgmill.tasks.snapshot import ON_SNAPSHOT


def status(root):
    return json.loads(kgmill("status", "--json", cwd=root).stdout)


def test_a_changed_setting_reruns_only_what_depends_on_it(workspace):
    assert status(workspace)["stale"] == []
    change(workspace, {"label_free.seed": 1})
    assert status(workspace)["stale"][:2] == ["label_free", "report"]
    assert ran(dvc("repro", cwd=workspace)) == {"label_free"}
    done = kgmill("run", cwd=workspace)
    assert ran(done) == set()
    assert "already holds" in done.stderr
    assert releases(workspace) == (["0001"], "0001")


def test_a_bad_source_is_blocked_and_the_audited_graph_can_be_kept(workspace):
    write_tsv(workspace / "source.tsv", most_of(world()) + false_triples(300))
    assert "extract" in status(workspace)["stale"]
    assert ran(kgmill("run", "--keep-sources", cwd=workspace)) == set()

    blocked = kgmill("run", cwd=workspace, expect=3)
    assert "`knows`: " in blocked.stdout
    assert not ran(blocked) & {"snapshot", "split", "embed"}
    report_of(workspace).says(3, "bad", "a change looks wrong", "Of 3 labelled, 3 are wrong", "--accept-changes")
    assert "--accept-changes" in status(workspace)["next_step"]

    # Accepting a change never overrides the audit.
    assert "labels restart" in kgmill("run", "--accept-changes", cwd=workspace, expect=3).stdout
    assert "Release blocked" in (workspace / "reports/index.html").read_text()
    assert releases(workspace) == (["0001"], "0001")
    assert status(workspace)["verdict"] == "fail"
    assert "labels restart" in dvc("repro", cwd=workspace, expect=255).stderr

    # The models have learnt the errors, so even a small repair retrains them.
    write_tsv(workspace / "source.tsv", most_of(world()) + false_triples(299))
    dvc("repro", "subset", cwd=workspace)
    assert "the last audit failed" in status(workspace)["models"]


def test_a_small_change_is_released_without_retraining_until_that_is_asked_for(workspace):
    write_tsv(workspace / "source.tsv", [*most_of(world()), added := min(set(world()) - set(most_of(world())))])
    assert status(workspace)["retrains"] is None
    dvc("repro", "subset", cwd=workspace)
    state = status(workspace)
    assert state["retrains"] is False and "update" in state["stale"] and "embed" not in state["stale"]
    stages = ran(kgmill("run", cwd=workspace))
    assert {"update", "doubt", "audit"} <= stages and stages.isdisjoint(ON_SNAPSHOT)
    assert added in triples_of(workspace / "releases/latest/triples.parquet")
    assert "those of the snapshot" in (workspace / "reports/index.html").read_text()
    assert added not in triples_of(workspace / "data/snapshot/graph/triples")
    assert ran(kgmill("run", "snapshot", "--retrain", cwd=workspace)) == {"snapshot"}
    assert added in triples_of(workspace / "data/snapshot/graph/triples") and "embed" in status(workspace)["stale"]


def test_a_download_is_retried_and_a_failed_check_shows_its_rows(workspace, site):
    site.answers += [(503, b""), (200, b"a\tr\tb\nb\tr\tb\n")]
    loops = {"summary": "from triples where head = tail", "expect": "expect_table_row_count_to_equal"}
    checks = [{"name": "no loops", **loops, "kwargs": {"value": 0}}]
    change(workspace, {"extract.sources": [f"{site.address}/g.tsv"], "validate.checks": checks})
    change(workspace, {"notify.webhook": site.address})
    done = kgmill("run", cwd=workspace, expect=3)
    assert "503" in done.stderr
    assert "head='b', relation='r', tail='b'" in done.stderr
    assert ran(done) == {"extract", "subset", "validate"}
    assert [(post["state"], post["exit_code"]) for post in site.posts] == [("Blocked", 3)]

    site.answers[:] = [(200, b"a\tr\tb\n")]
    assert ran(dvc("repro", "validate", cwd=workspace)) == {"extract", "subset", "validate"}


def test_a_users_own_stage_runs_in_the_flow(workspace):
    (workspace / "mine").mkdir()
    (workspace / "mine/dvc.yaml").write_text(
        "stages: {list: {cmd: ls ../data/split > list.txt, deps: [../data/split], outs: [list.txt]}}"
    )
    assert ran(kgmill("run", "mine/dvc.yaml:list", cwd=workspace)) == {"mine/dvc.yaml:list"}
    assert "train.parquet" in (workspace / "mine/list.txt").read_text()
