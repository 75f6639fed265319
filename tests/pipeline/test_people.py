"""From exit 4 to a release, with labels from a sheet."""

import json

from auditing import read_sheet, triple_of, write_rows
from commands import kgmill
from graphs import triples_of
from workspaces import change, most_of, ran, releases, world


def test_a_sheet_carries_the_run_on_with_no_retraining(workspace, site):
    change(workspace, {"audit.reference": None, "notify.webhook": site.address, "audit.estimate.design": None})
    for folder, pattern in (("audits", "[!.]*"), ("releases", "*")):
        for path in list((workspace / folder).glob(pattern)):
            path.rename(workspace.parent / path.name)

    assert "labels import" in kgmill("run", cwd=workspace, expect=4).stdout
    assert releases(workspace) == ([], None)
    assert json.loads(kgmill("status", "--json", cwd=workspace).stdout)["next_step"].startswith("To decide it")
    assert "no release in releases/ yet" in kgmill("verify", cwd=workspace, expect=1).stderr
    assert "waiting for labels" in (workspace / "reports/index.html").read_text()
    assert site.posts[-1]["state"] == "AwaitingLabels"
    assert site.posts[-1]["labels_wanted"] > 0
    assert site.posts[-1]["hours_awaiting_labels"] is not None

    rows = read_sheet(workspace / json.loads((workspace / "data/audit/outcome.json").read_text())["sheet"])
    source = set(most_of(world()))
    rejected = next(triple_of(row) for row in rows if triple_of(row) in source)
    answered = [
        row | {"correct": "no" if triple_of(row) == rejected else "yes"} for row in rows if triple_of(row) in source
    ]
    kgmill("labels", "import", write_rows(workspace / "filled.csv", answered), cwd=workspace)

    done = kgmill("run", cwd=workspace)
    assert ran(done) <= {"complete", "suspects", "audit", "report", "link", "infer"}
    assert "existing graph alone" in done.stdout
    assert set(triples_of(workspace / "releases/latest/triples.parquet")) == source - {rejected}
    kgmill("verify", cwd=workspace)

    for file in (workspace / "labels").iterdir():
        if file.name != "salt":
            file.unlink()
    assert "no label says correct" in kgmill("verify", cwd=workspace, expect=1).stderr
