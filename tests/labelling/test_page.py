"""`kgmill annotate`, as a real command and over HTTP."""

import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest
from auditing import Bench, facts
from commands import kgmill

from kgmill.audit.standalone import audit_sources
from kgmill.labels.store import LabelStore


@contextmanager
def annotating(folder, *options):
    command = [sys.executable, "-m", "kgmill", "annotate", "--no-browser", *options]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server, httpx.URL(server.stdout.readline().split()[-1])
        finally:
            server.kill()


@pytest.fixture(scope="module")
def client():
    with httpx.Client(trust_env=False, timeout=60) as client:
        yield client


class Person:
    def __init__(self, client, address, name):
        self.client, self.address, self.name, self.answered = client, address, name, []
        self.post("next")

    def post(self, action, **fields):
        reply = self.client.post(
            self.address.copy_with(path=f"/api/label/{action}"), json={"annotator": self.name, **fields}
        )
        self.view = reply.raise_for_status().json()

    def answer(self, answer="correct"):
        task = next(task for task in self.view["tasks"] if not task["answer"])
        self.post("answer", task=task["key"], answer=answer, seconds=2.5)
        self.answered.append(tuple(task[part]["id"] for part in ("head", "relation", "tail")))

    def finish(self, answer="correct"):
        while "tasks" in self.view:
            self.answer(answer)


def test_two_people_share_the_work_until_the_gate_decides_and_a_kill_loses_nothing(tmp_path, client):
    bench = Bench(tmp_path, facts(3000))
    with annotating(tmp_path) as (_, address):
        people = [Person(client, address, name) for name in ("ann", "bo")]
        with ThreadPoolExecutor() as pool:
            list(pool.map(Person.finish, people))
    ann, bo = (set(person.answered) for person in people)
    assert ann and bo and len(ann & bo) <= 3  # Only the last statements go to both.
    assert len(ann | bo) < 60
    assert "decided: pass" in people[0].view["message"]
    store = LabelStore(bench.paths.labels)
    assert store.votes == {t: {each.name: "correct" for each in people if t in each.answered} for t in ann | bo}
    assert {label.seconds for label in store.history} == {2.5}
    assert bench.audit().verdict == "pass"
    assert "decided: pass" in kgmill("annotate", "--no-browser", cwd=tmp_path).stdout


def test_a_second_person_checks_a_share_and_a_third_breaks_a_tie(tmp_path, client):
    bench = Bench(tmp_path, facts(3000))
    with annotating(tmp_path) as (_, address):
        (tmp_path / "params.yaml").write_text("audit: {double_label: 1}")  # The open page follows the settings.
        for name, answer in (("ann", "correct"), ("bo", "wrong"), ("cy", "correct")):
            Person(client, address, name).answer(answer)
    store = LabelStore(bench.paths.labels)
    assert list(store.votes.values()) == [{"ann": "correct", "bo": "wrong", "cy": "correct"}]
    assert list(store.answers.values()) == ["correct"]


def test_it_needs_its_token_and_its_own_host_name(tmp_path, client):
    Bench(tmp_path, facts(50))
    with annotating(tmp_path) as (_, address):
        assert address.host == "127.0.0.1"
        assert client.get(address).status_code == 200
        assert client.get(address.copy_with(query=b"token=%C3%A9")).status_code == 403
        assert client.post(address.copy_with(path="/api/label/next", query=None), json={}).status_code == 403
        assert client.get(address, headers={"Host": "elsewhere.example"}).status_code == 403
        answer = address.copy_with(path="/api/label/answer")
        assert client.post(answer, content="{").status_code == 422
        unseen = {"annotator": "a", "task": "task-0", "answer": "correct", "seconds": 1}
        assert client.post(answer, json=unseen).status_code == 409
    assert not LabelStore(tmp_path / "labels").history


def test_after_a_failure_the_pages_commands_work_and_it_carries_on_with_the_repaired_source(tmp_path, client):
    def write_source(triples):
        (tmp_path / "graph.tsv").write_text("".join("\t".join(triple) + "\n" for triple in triples))

    write_source(facts(300, accuracy=0))
    audit_sources([str(tmp_path / "graph.tsv")], tmp_path / "my audit")
    with annotating(tmp_path, "--dir", "my audit") as (_, address):
        ann = Person(client, address, "ann")
        ann.finish("wrong")
        rerun, restart = (shlex.split(command) for command in re.findall("`kgmill (.*?)`", ann.view["message"])[:2])
        assert "Failed" in kgmill(*rerun, cwd=tmp_path, expect=3).stdout
        write_source(repaired := facts(300, seed=5))
        kgmill(*restart, cwd=tmp_path)
        ann.post("next")
        ann.answer()
    assert ann.answered[-1] in repaired
