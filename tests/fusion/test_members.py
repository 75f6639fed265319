"""A member from outside the package takes part in everything. It is the example of docs/own-member.md."""

import random
import re
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from commands import kgmill
from graphs import triples_of
from towns import MODELS, build, known_and_missing, read_json, rerun

import kgmill as package
from kgmill.errors import KgmillError
from kgmill.fusion import registry
from kgmill.fusion.member import Feature, Member
from kgmill.fusion.registry import register, registered_members
from kgmill.graph.adjacency import to_triples
from kgmill.tasks.pipeline import stage
from kgmill.workspace.predictor import open_predictor

GUIDE = Path(__file__).parents[2] / "docs/own-member.md"
PARTS = [(f"m{machine}-{part}", f"m{machine}") for machine in range(200) for part in ("wheel", "door", "seat", "lamp")]
MISSING = {(part, "part_of", machine) for part, machine in PARTS[::7]}
MISPLACED = [("m0-door", "part_of", "m9"), ("m1-seat", "part_of", "m30"), ("m2-wheel", "part_of", "m77")]


def machines():
    """Only its id says which machine a part belongs to."""
    pick = random.Random(0).randrange
    wrong = {part for part, _, _ in MISPLACED}
    triples = {(part, "part_of", machine) for part, machine in PARTS if part not in wrong} - MISSING
    triples |= {(part, "colour", f"c{pick(5)}") for part, _ in PARTS}
    return sorted(triples | {(machine, "made_in", f"t{pick(9)}") for _, machine in PARTS[::4]} | set(MISPLACED))


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    file = tmp_path_factory.mktemp("plugin") / "id_prefix.py"
    file.write_text(re.search(r"```python\n(.*?)```", GUIDE.read_text(), re.S)[1])
    return file


@pytest.fixture
def plugged_in(plugin, monkeypatch, registered):
    monkeypatch.setenv("KGMILL_MEMBERS", str(plugin))
    yield
    sys.modules.pop("id_prefix", None)


@pytest.fixture
def registered(monkeypatch):
    """A `register` whose members leave again after the test."""
    monkeypatch.setattr(registry, "_MEMBERS", dict(registry._MEMBERS))
    return register


def test_a_member_in_one_file_takes_part_in_everything(plugin, plugged_in, tmp_path, monkeypatch):
    root = build(tmp_path, machines(), fuse={"text": False}, complete={"folds": 3})

    part, relation, machine = min(MISSING)
    best = open_predictor(root).predict(part, relation, "?")[0]
    assert (best.tail, best.members["id_prefix"]) == (machine, 1)
    assert best.reason == f"the id {part} starts with {machine}"

    assert len(MISSING & set(triples_of(root / "data/candidates.parquet")[: len(MISSING)])) > 0.9 * len(MISSING)
    assert pq.read_table(root / "data/candidates.parquet")["score_id_prefix"][0].as_py() == 1

    suspects = [triple for triple in triples_of(root / "data/suspects.parquet") if triple[1] == "part_of"]
    assert set(MISPLACED) <= set(suspects[:10])

    ranked = read_json(root, "metrics/relations.json")["part_of"]["link_prediction"]
    assert min(ranked["id_prefix"]["mrr"], ranked["fusion"]["mrr"]) > 0.45 > 0.2 > ranked["embedding"]["mrr"]
    assert read_json(root, "metrics/plots/discovery.json")[-1]["recall"] > 0.25

    assert all(str(plugin) in stage(name).external() for name in ("fuse", "discover", "evaluate", "doubt"))
    monkeypatch.delenv("KGMILL_MEMBERS")
    refusal = kgmill("predict", part, relation, "?", cwd=root, expect=1).stderr
    assert "the member 'id_prefix', which is not registered" in refusal


def test_a_new_member_does_not_change_a_stored_fusion(towns, request):
    before = open_predictor(towns).predict("?", "citizen", "France")
    request.getfixturevalue("plugged_in")
    assert "id_prefix" in registered_members()
    assert open_predictor(towns).predict("?", "citizen", "France") == before


def test_a_reranker_that_knows_more_reorders_the_candidates(towns, tmp_path, registered):
    known, missing = known_and_missing()
    heard_of = set(sorted(missing)[::3])
    believed = {*known, *heard_of}

    @registered
    class Informed(Member):
        name = "informed"

        def __init__(self, context):
            self.vocabulary = context.vocabulary

        def rerank(self, rows):
            triples = self.vocabulary.decode(to_triples(rows, self.vocabulary.n_relations)).to_pylist()
            return np.array([1.0 if tuple(triple.values()) in believed else -1.0 for triple in triples])

    def heard_of_among_best(root):
        return len(heard_of.intersection(triples_of(root / "data/candidates.parquet")[:30]))

    root = rerun(towns, tmp_path, "fuse", "discover", "complete", "evaluate", complete={"folds": 3})
    assert read_json(root, "models/complete/manifest.json")["blends"][-1]["weights"]["informed"] > 0
    assert heard_of_among_best(root) > 25 > 20 > heard_of_among_best(towns)
    found = [read_json(each, "metrics/evaluate.json")["discovery"]["found_at_80"] for each in (towns, root)]
    assert found[1] > found[0]


@pytest.mark.parametrize(
    ("columns", "complaint"), [({"other": 1}, "'other', which is not among"), ({"mine": [[1]]}, r"the shape \(1, 1\)")]
)
def test_a_faulty_member_is_named(tmp_path, registered, columns, complaint):
    faulty = {"name": "faulty", "features": (Feature("mine"),), "describe": lambda *_: columns}
    registered(type("Faulty", (Member,), faulty))
    with pytest.raises(KgmillError, match=f"The member 'faulty' gave .*{complaint}"):
        build(tmp_path, machines()[:200], stages=(*MODELS, "fuse"))


@pytest.mark.parametrize(
    ("attributes", "complaint"),
    [
        ({}, "needs a `name`"),
        ({"name": "fusion"}, "needs a `name`"),
        ({"name": "rules"}, "already called 'rules'"),
        ({"name": "mine", "features": (Feature("linked"),)}, "'linked', whose name is already taken"),
    ],
)
def test_names_must_be_distinct(attributes, complaint):
    with pytest.raises(KgmillError, match=complaint):
        register(type("Mine", (Member,), attributes))


def test_fusion_and_completion_name_no_member():
    root = Path(package.__file__).parent
    files = [*root.glob("fusion/*.py"), *root.glob("completion/*.py")]
    # The migration must describe the members that version 1 had.
    sources = {file.name: file.read_text() for file in files if file.name != "formats.py"}
    named = re.compile(r"""["'](embedding|rules?|text|pkgc|dram)(_\w+)?["']""")
    assert len(sources) > 20 and [name for name, source in sources.items() if named.search(source)] == []
