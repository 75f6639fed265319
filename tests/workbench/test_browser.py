"""The labelling page, the queues and Home in real Chromium."""

from auditing import Bench, facts
from playwright.sync_api import expect
from workbenches import MARKUP, Visitor, running, serving, small_workspace

from kgmill.labelling.desk import open_desk
from kgmill.labelling.server import LabellingServer
from kgmill.labels.store import LabelStore


def answer(visitor, key, given, **timing):
    visitor.press(key, **timing)
    visitor.sees("#progress", f"{given} in this tab")


def accept_name(visitor):
    expect(visitor.page.locator("#name")).to_be_focused()
    answer(visitor, "Enter", 0)


def shown(visitor):
    return visitor.page.locator(".statement").inner_text()


def test_labelling_by_keys_on_a_phone_stores_and_withdraws_nothing_unseen(tmp_path, browser):
    triples = [("Q1", "P2", f"t{i}") for i in range(6)]
    bench = Bench(tmp_path, triples, threshold=0.5)
    about = "עיר גדולה " * 60
    bench.set_graph(triples, entities=[{"id": "Q1", "label": MARKUP, "description": about}])
    with running(LabellingServer(open_desk(bench.paths, bench.parsed), annotator="Ann")) as server:
        ann = Visitor(browser, server.address, width=375)
        page = ann.page
        accept_name(ann)
        ann.sees("#entity", MARKUP)
        ann.sees("#source", "Stated by s")
        assert page.locator("a[href*=wikidata]").count() == 0
        assert page.locator("#about").evaluate("node => getComputedStyle(node).direction") == "rtl"
        assert page.locator("#about").evaluate("node => node.scrollHeight <= node.clientHeight")
        pane, keys = (page.locator(name).bounding_box() for name in ("#scroller", "#keys"))
        assert ann.fits and pane["y"] + pane["height"] <= keys["y"] + 0.5

        answer(ann, "n", 1)
        for part in (".statement", "#question", "#last"):
            expect(page.locator(part)).to_be_in_viewport()
        answer(ann, "y", 1, after=90)
        answer(ann, "c", 2)
        page.click("#undo")
        ann.sees("#progress", "1 in this tab")
        answer(ann, "u", 1, after=90)
        answer(ann, "Space", 1)
        answer(ann, "Enter", 1)
        for given in range(2, 6):
            last = shown(ann)
            answer(ann, "y", given)
        ann.sees("#finished.good", "decided: pass")
        ann.sees("#last", last)
        answer(ann, "u", 4)
        assert shown(ann) == last
        ann.sees("#notice", "withdrawn")

    answer(ann, "y", 4)
    ann.sees("#problem", "Not saved")
    expect(page.locator("#problem")).to_be_in_viewport()
    assert shown(ann) == last
    history = LabelStore(bench.paths.labels).history
    assert [label.answer for label in history] == ["wrong", "unsure", None, *["correct"] * 4, None]
    assert not ann.errors
    assert all(url.startswith(f"http://127.0.0.1:{server.server_port}/") for url in ann.requests)


def test_two_people_pass_on_a_skip_and_their_pages_outlive_the_server(tmp_path, browser):
    bench = Bench(tmp_path, facts(500))
    with serving(tmp_path) as server:
        one = Visitor(browser, server.address_of("/label"))
        accept_name(one)
        skipped = shown(one)
        one.press("m")
        one.page.keyboard.type("you know this one")
        one.press("Enter")
        one.press("s")
        expect(one.page.locator(".statement")).not_to_have_text(skipped)
        other = Visitor(browser, server.address_of("/label"))
        accept_name(other)
        other.sees("#who", "Ann 2")
        other.sees(".current", "Ann skipped this: you know this one")
        assert shown(other) == skipped
    one.sees_after_a_poll("#problem", "kgmill is not answering")

    with serving(tmp_path):
        one.page.close()
        other.page.reload()
        other.sees("#progress", "0 in this tab")
        other.press("e")
        other.page.keyboard.type("e399")
        answer(other, "Enter", 1)
        label = LabelStore(bench.paths.labels).history[-1]
        assert (label.answer, label.right_value, label.queue) == ("wrong", "e399", None)
        bench.label(bench.triples, "wrong", annotator="cy")
        other.sees_after_a_poll("#finished", "decided: fail")
        expect(other.page.locator("#finished.bad h1")).to_have_text("Failed")
    assert not one.errors and not other.errors


def test_two_people_review_a_queue_by_keys_and_home_counts_what_is_left(tmp_path, browser):
    bench = small_workspace(tmp_path)
    with serving(tmp_path) as server:
        ann = Visitor(browser, server.address_of("/queues/candidates"), "Ann")
        ann.sees(".statement", "Ada")
        expect(ann.page.locator(".subgraph .node")).to_have_count(3)
        bo = Visitor(browser, server.address_of("/queues/candidates"), "Bo", width=375)
        bo.sees(".statement", "Zoë")
        assert bo.fits

        ann.press("y")
        ann.sees(".statement", MARKUP)  # Bo has the second row open.
        ann.press("n", after=90)
        ann.press("e")
        ann.page.keyboard.type("nowhere")
        ann.press("Enter")
        ann.sees("#problem", "Not saved. The graph has no entity “nowhere”")
        ann.page.fill("#right-value", "ישראל")
        ann.press("Enter")
        ann.sees("#last", "corrected")
        ann.press("u")
        ann.sees(".statement", MARKUP)
        ann.press("/")
        ann.page.keyboard.type("zoe")
        ann.press("Enter", after=0)
        ann.page.clock.run_for(400)
        ann.sees("#range", "1–1 of 1")

        bo.page.clock.run_for(400)
        bo.page.click("#reject")
        bo.sees("#last", "rejected")
        ann.sees_after_a_poll("#range", "No rows")
        ann.sees(".statement", "Zoë")  # A colleague's verdict never replaces the card on the screen.
        bo.page.goto(server.address)
        expect(bo.page.locator("#waiting tr", has_text="Candidates").locator("td").first).to_have_text("2")
        assert bo.fits
    history = [(each.triple[0], each.answer, each.right_value) for each in LabelStore(bench.paths.labels).history]
    assert history == [("ada", "correct", None), ("odd", "wrong", "il"), ("odd", None, None), ("zoe", "wrong", None)]
    assert not ann.errors and not bo.errors
