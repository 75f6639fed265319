"""A small workspace with every queue, and ways to visit its workbench."""

import threading
from contextlib import contextmanager

import pyarrow as pa
from auditing import Bench
from fastapi.testclient import TestClient
from playwright.sync_api import expect

from kgmill.io.files import write_parquet
from kgmill.serving.guard import Guard
from kgmill.serving.server import LocalServer
from kgmill.workbench.app import workbench

TOKEN = "token"
READING_MS, POLL_MS = 400, 3000
MARKUP = "<img src=x onerror=alert(1)>"
NAMES = {
    "ada": "Ada",
    "zoe": "Zoë",
    "paris": "Paris",
    "paris_tx": "Paris",
    "haifa": "חיפה",
    "fr": "France",
    "il": "ישראל",
    "007": "=1+1",
    "odd": MARKUP,
}
TRIPLES = [
    ("ada", "born_in", "paris"),
    ("zoe", "born_in", "haifa"),
    ("007", "born_in", "paris_tx"),
    ("odd", "born_in", "paris"),
    ("paris", "in", "fr"),
    ("paris_tx", "in", "fr"),
    ("haifa", "in", "il"),
    ("odd", "citizen_of", "il"),
]


def row(head, relation, tail, *support, **columns):
    grounds = [dict(zip(("head", "relation", "tail"), each, strict=True)) for each in support]
    return {"head": head, "relation": relation, "tail": tail, "support": grounds or None, **columns}


QUEUES = {
    "candidates": [
        row("ada", "citizen_of", "fr", TRIPLES[0], TRIPLES[4], score=0.9, reason="Ada was born in France"),
        row("zoe", "citizen_of", "il", TRIPLES[1], TRIPLES[6], score=0.8, reason="Zoë was born there"),
        row("odd", "citizen_of", "fr", TRIPLES[3], TRIPLES[4], score=0.7, reason=MARKUP),
        row("007", "born_in", "haifa", score=0.1, reason="@guess"),
    ],
    "implied": [row("ada", "born_in", "fr", TRIPLES[0], TRIPLES[4], rule="chain", reason="Paris is in France")],
    "suspects": [
        row("paris_tx", "in", "fr", suspicion=0.9, reason="Odd", kind="rival", repair="il", literal=False),
        row("ada", "height", "17", suspicion=0.8, reason="Tall", kind="value", repair="1.7", literal=True),
    ],
    "breaches": [
        row("odd", "citizen_of", "il", constraint=name, kind=name[:-2], strength=0.99, reason=name, literal=False)
        for name in ("range-1", "domain-2")
    ],
    "constraints": [{"constraint": "range-1", "text": "A range", "declared": False, "cases": 9, "breaches": 1}],
    "duplicates": [{"first": "paris", "second": "paris_tx", "score": 0.6, "reason": "The same name"}],
}


def write_queue(root, name, rows):
    write_parquet(root / "data" / f"{name}.parquet", pa.Table.from_pylist(rows))


def small_workspace(root):
    bench = Bench(root, TRIPLES)
    bench.set_graph(
        TRIPLES,
        entities=[{"id": key, "label": name} for key, name in NAMES.items()],
        relations=[{"id": name} for name in ("born_in", "citizen_of", "in")],
        attributes=[{"entity": "ada", "attribute": "height", "value": "17", "datatype": "quantity"}],
    )
    for name, rows in QUEUES.items():
        write_queue(root, name, rows)
    return bench


def client_of(root):
    """An HTTP client of the workspace's workbench, which has the token and needs no port."""
    guarded = Guard(workbench(root, "Ann"), TOKEN)
    return TestClient(guarded, "http://127.0.0.1", headers={"Authorization": f"Bearer {TOKEN}"})


@contextmanager
def running(server):
    with server:
        threading.Thread(target=server.serve_forever).start()
        yield server


def serving(root):
    return running(LocalServer(workbench(root, "Ann"), folder=root))


class Visitor:
    """A person with a browser of their own. The page's clock is the test's, so that no result depends on timing."""

    def __init__(self, browser, address, name=None, width=1280):
        self.page, self.requests, self.errors = browser.new_page(viewport={"width": width, "height": 667}), [], []
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.on("pageerror", lambda error: self.errors.append(error))
        self.page.on("console", lambda line: "Content Security" in line.text and self.errors.append(line.text))
        if name:
            self.page.add_init_script(f"localStorage.setItem('annotator', {name!r})")
        self.page.clock.install(time=0)
        self.page.clock.pause_at(3600)
        self.page.goto(address)

    def press(self, key, after=READING_MS):
        self.page.clock.run_for(after)
        self.page.keyboard.press(key)

    def sees(self, selector, text):
        expect(self.page.locator(selector)).to_contain_text(text)

    def sees_after_a_poll(self, selector, text):
        for _ in range(100):  # A poll that is still under way makes the page leave the next one out.
            self.page.clock.run_for(POLL_MS)
            if text in self.page.locator(selector).inner_text():
                return
            self.page.wait_for_timeout(200)
        self.sees(selector, text)

    @property
    def fits(self):
        """Whether nothing is wider than the window."""
        return self.page.evaluate("document.documentElement.scrollWidth <= innerWidth")
