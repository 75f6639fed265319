"""Downloads, against servers and a SOCKS proxy on loopback."""

import base64
import gzip
import hashlib
import io
import logging
import os
import random
import re
import socket
import socketserver
import threading
import zipfile
import zlib
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from kgmill.errors import KgmillError, TransientError
from kgmill.io import http, streams
from kgmill.io.download import fetch

CONTENT = b"".join(b"a%d\tr\tb%d\n" % (number, random.Random(number).getrandbits(32)) for number in range(1000))
GZIPPED = gzip.compress(CONTENT, mtime=0)
LINE = CONTENT.index(b"\n") + 1


class Handler(BaseHTTPRequestHandler):
    """Serves `content`. `cuts` lists where the next bodies stop, and `refusals` the next statuses with headers."""

    def do_GET(self):
        server, start = self.server, 0
        server.requests.append({"path": self.path, **self.headers})
        tag = f'"{hashlib.sha256(server.content).hexdigest()}"'
        status, headers = server.refusals.pop(0) if server.refusals else (200, server.headers)
        if status == 200 and self.headers["If-None-Match"] == tag:
            status = 304
        elif self.headers["Range"] and server.ranges and (self.headers["If-Range"] == tag or server.ignores_if_range):
            status, start = 206, int(self.headers["Range"][6:-1])
            headers = {"Content-Range": f"bytes {start}-{len(server.content) - 1}/{len(server.content)}", **headers}
        body = server.content[start:] if status in (200, 206) else b""
        server.answers.append(status)
        self.send_response_only(status)
        for name, value in {
            "ETag": tag,
            **headers,
            **({"Content-Length": len(body)} if server.lengths else {}),
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body[: server.cuts.pop(0)] if server.cuts else body)


class SocksHandler(socketserver.BaseRequestHandler):
    """Answers a SOCKS5 handshake, and then relays one request to `upstream`, whichever host was asked for."""

    def handle(self):
        self.request.recv(16)
        self.request.sendall(self.server.greeting)
        if asked := self.request.recv(300):
            self.server.asked = asked
            self.request.sendall(b"\5\0\0\1" + bytes(6))
            with socket.create_connection(self.server.upstream) as upstream:
                upstream.sendall(self.request.recv(65536))
                self.request.sendall(upstream.makefile("rb").read())


@pytest.fixture
def start(monkeypatch, tmp_path):
    """Start servers, in an environment with no proxy, login or contact."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name == http.CONTACT_VARIABLE:
            monkeypatch.delenv(name)
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with ExitStack() as stack:

        def run(kind=HTTPServer, handler=Handler):
            server = stack.enter_context(kind(("127.0.0.1", 0), handler))
            vars(server).update(content=CONTENT, headers={}, cuts=[], refusals=[], answers=[], requests=[])
            vars(server).update(lengths=True, ranges=True, ignores_if_range=False)
            server.url = f"http://127.0.0.1:{server.server_address[1]}/graph.tsv"
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield run


@pytest.fixture
def server(start):
    return start()


@pytest.fixture
def waits(monkeypatch):
    waited = []
    monkeypatch.setattr(http.time, "sleep", waited.append)
    return waited


def checksum(content):
    return f"#sha256={hashlib.sha256(content).hexdigest()}"


def basic(login):
    return f"Basic {base64.b64encode(login.encode()).decode()}"


def test_a_url_may_hold_an_archive_of_nodes_and_edges(server, load):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("nodes.csv", "id,name\na,Ayr\n")
        archive.writestr("edges.csv", "source,target,type\na,b,road\n")
    server.content = content.getvalue()
    graph = load(server.url)
    assert (graph.triples, graph.column("entities", "label")["a"]) == ([("a", "road", "b")], "Ayr")


def test_a_copy_is_revalidated(server, tmp_path):
    assert fetch(server.url, tmp_path).read_bytes() == fetch(server.url, tmp_path).read_bytes() == CONTENT
    server.content = b"new"
    assert fetch(server.url, tmp_path).read_bytes() == b"new"
    assert server.answers == [200, 304, 200]


@pytest.mark.parametrize(
    ("later", "ignores_if_range", "answers"),
    [(CONTENT, False, [200, 206]), (CONTENT[::-1], False, [200, 200]), (CONTENT[::-1], True, [200, 206, 200])],
    ids=["same", "changed", "changed on a careless server"],
)
def test_a_broken_download_resumes_only_the_same_version(server, tmp_path, later, ignores_if_range, answers):
    server.cuts = [3000]
    with pytest.raises(TransientError):
        fetch(server.url, tmp_path)
    server.content, server.ignores_if_range = later, ignores_if_range
    assert fetch(server.url, tmp_path).read_bytes() == later
    assert server.answers == answers


def test_a_failed_replacement_leaves_the_good_copy(server, tmp_path):
    path = fetch(server.url, tmp_path)
    server.content, server.cuts = CONTENT[::-1], [3000]
    with pytest.raises(TransientError):
        fetch(server.url, tmp_path)
    assert path.read_bytes() == CONTENT
    assert fetch(server.url, tmp_path).read_bytes() == CONTENT[::-1]
    assert server.answers == [200, 200, 206]


def test_a_wrong_checksum_leaves_the_good_copy(server, tmp_path):
    path = fetch(server.url + checksum(CONTENT), tmp_path)
    with pytest.raises(KgmillError, match="has the SHA-256 checksum"):
        fetch(server.url + checksum(b""), tmp_path)
    assert fetch(server.url + checksum(CONTENT), tmp_path) == path
    assert server.answers == [200, 200]


@pytest.mark.parametrize(("status", "failure"), [(404, KgmillError), (503, TransientError)])
def test_only_passing_failures_are_worth_a_retry(server, tmp_path, status, failure):
    server.refusals = [(status, {})]
    with pytest.raises(KgmillError, match=f"answered {status}") as error:
        fetch(f"{server.url}?token=secret", tmp_path)
    assert error.type is failure
    assert "secret" not in str(error.value)


def test_retry_after_is_honoured_in_seconds_and_as_a_date(server, tmp_path, waits):
    dates = {"Date": "Sun, 06 Nov 1994 08:49:37 GMT", "Retry-After": "Sun, 06 Nov 1994 08:50:00 GMT"}
    server.refusals = [(429, {"Retry-After": 7}), (503, dates), (503, {"Retry-After": dates["Retry-After"]})]
    assert fetch(server.url, tmp_path).read_bytes() == CONTENT
    assert waits == [7, 23, 0]


@pytest.mark.parametrize(
    ("asked", "failure", "waited"),
    [(86_400, KgmillError, []), (200, KgmillError, [200]), (1, TransientError, [1] * 5), ("soon", TransientError, [])],
)
def test_waiting_is_bounded(server, tmp_path, waits, asked, failure, waited):
    server.refusals = [(429, {"Retry-After": asked})] * 10
    with pytest.raises(KgmillError, match="answered 429") as error:
        fetch(server.url, tmp_path)
    assert (error.type, waits) == (failure, waited)


@pytest.mark.parametrize("cuts", [[], [1000]], ids=["whole", "resumed"])
@pytest.mark.parametrize(
    ("suffix", "coding", "sent", "stored"),
    [
        ("", "gzip", GZIPPED, CONTENT),
        ("", "deflate", zlib.compress(CONTENT), CONTENT),
        ("", "zstd, GZIP", gzip.compress(streams.zstd.compress(CONTENT)), CONTENT),
        ("", "UTF-8", CONTENT, CONTENT),
        (".gz", "identity", GZIPPED, GZIPPED),
        (".gz", "gzip", GZIPPED, GZIPPED),
        (".gz", "gzip", gzip.compress(GZIPPED, mtime=0), GZIPPED),
        (checksum(CONTENT), "gzip", GZIPPED, CONTENT),
        (checksum(GZIPPED), "gzip", GZIPPED, GZIPPED),
    ],
    ids=lambda value: value[:10] if isinstance(value, str) else "",
)
def test_a_content_coding_is_decoded_and_a_files_own_compression_stays(
    server, tmp_path, suffix, coding, sent, stored, cuts
):
    server.content, server.headers, server.cuts = sent, {"Content-Encoding": coding}, list(cuts)
    if cuts:
        with pytest.raises(TransientError):
            fetch(server.url + suffix, tmp_path)
    assert fetch(server.url + suffix, tmp_path).read_bytes() == stored
    assert server.answers == ([200, 206] if cuts else [200])


@pytest.mark.parametrize(
    ("ranges", "cuts", "answers"),
    [(True, [3000], [200, 206]), (True, [], [200, 206]), (False, [3000], [200] * 3), (False, [], [200] * 2)],
)
def test_an_answer_with_no_length_is_confirmed(server, tmp_path, ranges, cuts, answers):
    server.lengths, server.ranges, server.cuts = False, ranges, cuts
    assert fetch(server.url, tmp_path).read_bytes() == CONTENT
    assert server.answers == answers


@pytest.mark.parametrize(
    ("content", "cuts"),
    [(CONTENT, [2 * LINE, LINE, LINE]), (CONTENT, [LINE + 3] * 3), (GZIPPED, [3000] * 3)],
    ids=["at line ends", "always inside one line", "compressed"],
)
def test_cut_answers_with_no_length_leave_the_good_copy(server, tmp_path, content, cuts):
    server.content = b"old"
    path = fetch(server.url, tmp_path)
    server.content, server.lengths, server.ranges, server.cuts = content, False, False, cuts
    with pytest.raises(TransientError):
        fetch(server.url, tmp_path)
    assert path.read_bytes() == b"old"


def test_an_answer_that_nothing_proves_whole_is_not_trusted_next_time(server, tmp_path, caplog):
    server.lengths, server.ranges, server.cuts = False, False, [LINE, LINE]
    fetch(server.url, tmp_path)
    assert "comes with no length" in caplog.text
    assert fetch(server.url, tmp_path).read_bytes() == CONTENT


@pytest.mark.parametrize("url", ["//me:s3cr%2Ft@{}?token=s3cr%2Ft", "//me:${{WORD}}@{}?token=${{WORD}}"])
def test_secrets_reach_the_server_and_no_file_or_log(server, load, tmp_path, monkeypatch, caplog, url):
    monkeypatch.setenv("WORD", "s3cr/t")
    caplog.set_level(logging.INFO)
    graph = load("http:" + url.format(server.url.removeprefix("http://")))
    assert server.requests[0]["Authorization"] == basic("me:s3cr/t")
    assert server.requests[0]["path"] == "/graph.tsv?token=s3cr%2Ft"
    assert graph.rows("triples", "sources")[0] == ([server.url],)
    assert not any(b"s3cr" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert server.url in caplog.text
    assert "s3cr" not in caplog.text


@pytest.mark.parametrize("login", ["", "me@", "me:word@"])
def test_a_login_goes_to_its_own_host_alone(start, tmp_path, login):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password word\ndefault login any password other\n")
    own, other = start(), start()
    own.refusals = [(302, {"Location": "/moved"}), (302, {"Location": other.url.replace("127.0.0.1", "localhost")})]
    assert fetch(own.url.replace("//", f"//{login}"), tmp_path).read_bytes() == CONTENT
    fetch(other.url.replace("127.0.0.1", "localhost"), tmp_path)
    assert [request.get("Authorization") for request in own.requests] == [basic("me:word")] * 2
    assert [request.get("Authorization") for request in other.requests] == [None] * 2


def test_a_socks_proxy(start, tmp_path, monkeypatch):
    server, proxy = start(), start(socketserver.TCPServer, SocksHandler)
    proxy.upstream, proxy.greeting = server.server_address, b"\5\0"
    monkeypatch.setenv("all_proxy", f"socks5h://127.0.0.1:{proxy.server_address[1]}")
    assert fetch(server.url.replace("127.0.0.1", "localhost"), tmp_path).read_bytes() == CONTENT
    assert b"localhost" in proxy.asked
    proxy.greeting = b"HTTP/1.1 400"
    with pytest.raises(TransientError, match="could not be downloaded"):
        fetch(server.url, tmp_path)
    monkeypatch.setenv("all_proxy", f"socks4://127.0.0.1:{proxy.server_address[1]}")
    with pytest.raises(KgmillError, match="socks5://"):
        fetch(server.url, tmp_path)


def test_the_user_agent_names_the_users_contact(server, tmp_path, monkeypatch, caplog):
    assert "(" not in http.user_agent("dumps.wikimedia.org")
    assert http.CONTACT_VARIABLE in caplog.text
    monkeypatch.setenv(http.CONTACT_VARIABLE, "zoë@example.org\n")
    fetch(server.url, tmp_path)
    assert re.fullmatch(r"kgmill/\S+ \(zo%C3%AB@example.org\) python-httpx/\S+", server.requests[0]["User-Agent"])
