"""An entity's page, releases and networks, over HTTP and in a browser. tests/fusion has the routes that need models."""

import html
import io
import re
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from auditing import Bench, facts
from reports import plain
from workbenches import MARKUP, Visitor, client_of, serving, small_workspace

from kgmill.graph.tables import GRAPH_MANIFEST, MANIFEST
from kgmill.inference.reasoner import Reasoner
from kgmill.io.files import write_text
from kgmill.release.export import export
from kgmill.tasks import paths, release
from kgmill.tasks.report import LISTS

NETWORK = "infer: {network: 'example:chest-clinic'}"
GRAPH, MORE = facts(300), facts(60, seed=3)


def links_of(page):
    return [html.unescape(link) for link in re.findall(r'<a [^>]*href="(/[^"]*)"', page)]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """A workspace with two releases. The second has more triples, and lacks one."""
    root = tmp_path_factory.mktemp("released")
    with pytest.MonkeyPatch.context() as patch:
        bench = Bench(root, GRAPH)
        patch.chdir(root)
        patch.setenv("KGMILL_ACCEPT_DRIFT", "1")
        write_text(paths.PARAMS, NETWORK)
        write_text(paths.GRAPH.parent / "report-details.html", '<a href="lists/suspects.csv">the suspects</a>')
        write_text(LISTS / "suspects.csv", "head\n")
        paths.FINGERPRINTS.mkdir(parents=True)
        for graph in (GRAPH, GRAPH[1:] + MORE):
            bench.set_graph(graph)
            GRAPH_MANIFEST.write(paths.GRAPH / MANIFEST, {"sources": []})
            assert bench.finish().verdict == "pass"
            patch.setattr(paths, "RELEASED", root / f"copy of {len(graph)}")
            release.run()
    return root


def test_an_entity_has_its_facts_proposals_and_doubts(tmp_path):
    small_workspace(tmp_path)
    client = client_of(tmp_path)
    paris = client.get("/api/entity", params={"id": "paris"}).json()
    groups = [(each["name"], each["is_incoming"], [value["id"] for value in each["values"]]) for each in paris["facts"]]
    assert groups == [("in", False, ["fr"]), ("born in", True, ["ada", "odd"])]
    assert paris["triples"] == 3 and [row["tail"] for row in paris["queues"]["duplicates"]["rows"]] == ["paris_tx"]
    ada = client.get("/api/entity", params={"id": "ada"}).json()
    assert ada["facts"][1]["values"] == [{"id": None, "name": "17", "sources": []}]
    assert [ada["queues"][name]["total"] for name in ("candidates", "implied", "suspects", "breaches")] == [1, 1, 1, 0]

    page = client.get("/entity", params={"id": "odd"}).text
    assert MARKUP not in page and MARKUP in plain(page) and "no vector for it yet" in page
    assert all(client.get(link).status_code == 200 for link in set(links_of(page)) if not link.startswith("/label"))
    assert client.get("/entity", params={"id": "nobody"}).status_code == 404
    assert [each["id"] for each in client.get("/api/search", params={"text": "ZOE"}).json()] == ["zoe"]
    reply = client.get("/api/predict", params={"head": "ada", "relation": "in"})
    assert reply.status_code == 409 and "not been trained" in reply.json()["detail"]


def test_every_fact_of_a_hub_can_be_reached(tmp_path):
    Bench(tmp_path, [(f"e{number:03}", "in", "hub") for number in range(450)])
    client, seen = client_of(tmp_path), []
    [address] = [link for link in links_of(client.get("/entity?id=hub").text) if "relation=" in link]
    while address:
        page = client.get(address).text
        seen += re.findall(r"/entity\?id=(e\d+)", page)
        address = html.unescape(next(iter(re.findall(r'href="([^"]*)">Next', page)), ""))
    assert sorted(seen) == [f"e{number:03}" for number in range(450)]


def test_the_pages_say_what_is_missing_before_any_run(tmp_path):
    write_text(tmp_path / paths.PARAMS, "{}")
    client = client_of(tmp_path)
    for path, words in [("/releases", "No release yet"), ("/models", "not been measured"), ("/networks", "No network")]:
        assert words in client.get(path).raise_for_status().text


def test_releases_are_compared_and_downloaded(released, tmp_path):
    client = client_of(released)
    assert [each["name"] for each in client.get("/api/releases").json()] == ["0001", "0002"]
    new = set(MORE) - set(GRAPH)
    changes = client.get("/api/releases/diff", params={"before": 1, "change": "removed"}).json()
    assert changes["counts"] == {"added": len(new), "removed": 1, "origin changed": 0}
    assert [(row["head"], row["relation"], row["tail"]) for row in changes["rows"]] == GRAPH[:1]
    assert len(client.get("/api/releases/diff/download?before=1").text.splitlines()) == len(new) + 2

    export(released / "releases/0001", "tsv", tmp_path / "graph.tsv")
    reply = client.get("/api/releases/export?release=1")
    assert reply.content == (tmp_path / "graph.tsv").read_bytes() and "0001.tsv" in reply.headers["Content-Disposition"]
    assert zipfile.ZipFile(io.BytesIO(client.get("/api/releases/export?format=neo4j").content)).namelist()
    assert client.get("/releases/export?part=changes").status_code == 200
    assert "only for a patch" in client.get("/releases/export?format=sparql").text
    assert client.get("/api/releases/export", params={"release": str(released / "releases/0001")}).status_code == 422
    assert not (released / paths.EXPORTS).exists()

    [link] = links_of(client.get("/report?release=1").text)
    assert "token=" in link and client.get(link).text == "head\n"


def test_eight_clients_get_the_reasoners_answers(released):
    client, reasoner = client_of(released), Reasoner.open("example:chest-clinic")
    cases = [{node: state} for node in reasoner.network.names for state in ("yes", "no")]
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda case: client.post("/api/infer", json={"evidence": case}).json(), cases))
    for case, reply in zip(cases, replies, strict=True):
        assert reply["posterior"]["cancer"] == pytest.approx(reasoner.query("cancer", case).posterior["cancer"])
    assert "no node" in client.post("/api/infer", json={"evidence": {"smokng": "yes"}}).json()["detail"]


@pytest.mark.slow
@pytest.mark.parametrize("width", [1280, 375])
def test_a_person_clicks_through_the_pages(browser, released, width):
    reasoner = Reasoner.open("example:chest-clinic")
    prior, posterior = (reasoner.query("cancer", case).posterior["cancer"]["yes"] for case in ({}, {"xray": "yes"}))
    with serving(released) as server:
        visitor = Visitor(browser, server.address_of("/networks"), width=width)
        page = visitor.page
        page.click('[data-node="xray"] button.state >> nth=0')
        visitor.sees('[data-node="cancer"] button.state >> nth=0', f"yes{prior:.1%}{posterior:.1%}")
        page.click('[data-node="cancer"] h3 button')
        visitor.sees("#effects", f"+{100 * (posterior - prior):.1f}")
        page.reload()
        visitor.sees("#evidence", ": yes")
        assert visitor.fits

        page.click("nav >> text=Explore")
        page.fill("[name=text]", GRAPH[1][0])
        page.keyboard.press("Enter")
        page.click("#search td a >> nth=0")
        neighbour = page.locator(".box > bdi").first.inner_text()
        assert visitor.fits
        page.click(".box >> nth=0")
        visitor.sees("h1", neighbour)

        page.click("nav >> text=Releases")
        visitor.sees(".chart >> nth=0", "Accuracy of the source")
        assert visitor.fits
        with page.expect_download() as download:
            page.click("#download button")
        assert download.value.suggested_filename == "0002.tsv"
        page.click("td a:text-is('Changes')")
        visitor.sees("#triples", "Removed 1")
        assert visitor.fits and not visitor.errors
