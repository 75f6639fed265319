"""A small world whose rules are known, and workspaces on it that run their stages in this process."""

import contextlib
import json
import random
import shutil

from graphs import write_graph

from kgmill.tasks.__main__ import run_stage

MODELS = ("logic", "constraints", "duplicates", "snapshot", "split", "encode", "embed", "negatives", "pkgc", "dram")
FUSION = ("fuse", "discover", "evaluate", "update", "doubt", "complete", "suspects")
SETTINGS = {
    **{stage: {"enabled": False} for stage in ("encode", "pkgc", "dram")},
    "embed": {"dimension": 32, "epochs": 10},
}


def facts():
    """People are citizens of the country of their town of birth. They speak its language, and visit at random."""
    pick = random.Random(0).randrange
    triples = {(f"town{t}", "in", f"land{t % 8}") for t in range(40)}
    for person in range(400):
        me, town = f"p{person}", pick(40)
        triples |= {
            (me, "born", f"town{town}"),
            (me, "citizen", f"land{town % 8}"),
            (me, "speaks", f"tongue{town % 4}"),
        }
        triples |= {(me, "spouse", f"p{person ^ 1}"), (me, "visited", f"town{pick(40)}"), (me, "visited", "town0")}
    return sorted(triples)


def known_and_missing():
    triples = facts()
    missing = set(random.Random(1).sample(triples, len(triples) // 10))
    return [triple for triple in triples if triple not in missing], missing


def planted():
    """Second citizenships that nothing supports."""
    citizens = [triple for triple in known_and_missing()[0] if triple[1] == "citizen"]
    return [(person, "citizen", f"land{(int(land[4:]) + 1) % 8}") for person, _, land in citizens[:4]]


def texts():
    """Only some entities have text, and two towns share a name."""
    named = {"town1": ("Paris", "capital"), "town2": ("Paris", "in Texas"), "land1": ("France", None)}
    ids = sorted({end for head, _, tail in facts() for end in (head, tail)})
    entities = [dict(zip(("id", "label", "description"), (id, *named.get(id, ())), strict=False)) for id in ids]
    templates = {"citizen": "[X] is a citizen of [Y] .", "born": "[X] was born in [Y] .", "in": "[Y] contains [X] ."}
    relations = [{"id": id, "template": templates.get(id)} for id in sorted({triple[1] for triple in facts()})]
    return {"entities": entities, "relations": relations}


def run(root, *stages, **settings):
    (root / "params.yaml").write_text(json.dumps(SETTINGS | settings))
    with contextlib.chdir(root):
        for stage in stages:
            run_stage(stage)
    return root


def build(root, triples, tables=None, stages=MODELS + FUSION, **settings):
    write_graph(root / "data" / "graph", triples, **tables or {})
    return run(root, *stages, **settings)


def read_json(root, name):
    return json.loads((root / name).read_text())


def rerun(source, root, *stages, **settings):
    """A copy of a workspace, with some stages run again."""
    return run(shutil.copytree(source, root, dirs_exist_ok=True), *stages, **settings)
