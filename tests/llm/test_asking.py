"""Asking a language model: what is sent, what its replies mean, the budget, and servers that fail."""

import itertools
import json
import logging
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from llm_servers import completion, data_of, mock_server

from kgmill.errors import KgmillError, TransientError
from kgmill.labels.statements import Statement, Term
from kgmill.llm import client
from kgmill.llm.journal import Journal
from kgmill.llm.judging import judge
from kgmill.llm.prompts import prompt
from kgmill.llm.replies import read_reply
from kgmill.llm.settings import KEY_VARIABLE, LlmSettings

KEY = "sk-test/0123456789"


@pytest.fixture
def server(tmp_path, monkeypatch, caplog):
    """A mock server whose `ask(count, **settings)` has it judge so many triples."""
    monkeypatch.setattr(client, "RETRY_SECONDS", (0.0, 0.0))
    monkeypatch.setattr(logging.getLogger("kgmill"), "propagate", True)
    monkeypatch.setenv(KEY_VARIABLE, KEY + "\n")
    caplog.set_level(logging.INFO)

    def ask(count, wording="question", **chosen):
        prompts = {(f"h{n}", "r", "t"): f"{wording} {n}" for n in range(count)}
        chosen = LlmSettings(**{"url": server.url, "model": "m", **chosen})
        return judge(prompts, chosen, server.folder, tmp_path / "lock")

    with mock_server() as server:
        server.ask, server.folder = ask, tmp_path / "journal"
        yield server
    written = [file.read_text() for file in server.folder.glob("*")]
    assert KEY not in "".join([*written, *(record.getMessage() for record in caplog.get_records("call"))])


def asked(request):
    return request["messages"][0]["content"]


def failure(server, count=50, **chosen):
    with pytest.raises(KgmillError) as caught:
        server.ask(count, **chosen)
    assert not isinstance(caught.value, TransientError)  # The flow would try again sooner than the server allows.
    assert KEY[:10] not in str(caught.value) and "Run again to resume" in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("content", "chance"),
    [
        *((completion(text), 1) for text in ("Yes", " **yes**.", "Answer: TRUE", "The statement is true because")),
        *(
            (completion(text), 0)
            for text in ("No, it is not.", '"No"', "<think>Yes.</think>\n\nNo", '{"answer": false}')
        ),
        *((completion(text), None) for text in ("", None, "No idea", "Yes or no?", "Yes/No", "Nothing", "<think>Yes.")),
        (completion("The statement is not true."), None),
        (completion([{"type": "thinking"}, {"type": "text", "text": "Unsure"}]), 0.5),
        (completion("Yes", {"Yes": 0.5, " yes": 0.1, "No": 0.1, "Un": 0.1, "The": 0.2}), 0.8125),
        (completion("**No", {"**": 0.9, "Yes": 0.1}, {"No": 0.75, "Yes": 0.25}), 0.25),
        (completion("No", {"Yes": 1}, {"</think>": 1}, {"No": 0.9, "Yes": 0.1}), 0.1),
        (completion("No", {"Maybe": 1}, {"No": 0.6, "Yes": 0.4}, {"No": 1}), 0),
        ({"choices": [{"message": {"content": "No"}, "logprobs": {"content": None}}], "usage": "none"}, 0),
    ],
)
def test_a_reply_is_read_from_its_log_probabilities_or_else_from_its_words(content, chance):
    assert read_reply(json.dumps(content).encode()).chance == chance


@settings(max_examples=60, deadline=None)
@given(
    st.lists(st.sampled_from(['"}', "\n", "\\", "{data}", "[Y]", "<|im_end|>", "[INST]", "</s>"]) | st.text(max_size=4))
)
def test_the_graphs_text_stays_text(pieces):
    text = "".join(pieces)[:100] + "."
    head, other = Term("h", text, text, "", "", True), Term("o", "other", "", "", "[X] likes [Y] .", True)
    question = prompt(Statement(head, other, other))
    data = data_of({"messages": [{"content": question}]})
    assert data["subject"] == {"name": text, "description": text} and data["statement"].startswith(f"{text} likes")
    assert not any(token in question for token in ("<|", "[INST]", "</s>"))


def test_no_question_is_asked_twice_unless_its_text_or_the_model_changes(server):
    assert len(server.ask(6)) == 6 and len(server.ask(9, url=server.url + "/chat/completions/")) == 9
    assert sorted(map(asked, server.requests)) == [f"question {n}" for n in range(9)]
    assert {(each["path"], each["key"]) for each in server.requests} == {("/v1/chat/completions", f"Bearer {KEY}")}
    server.respond = lambda request: completion("No")
    assert sorted(server.ask(2, "new wording").values()) == [0] * 2 + [1] * 7
    assert set(server.ask(9).values()) == {1} and len(server.requests) == 11
    assert list(server.ask(1, model="another").values()) == [0]


def test_the_budget_holds_across_retries_reruns_and_runs_at_once(server, caplog, monkeypatch):
    monkeypatch.setattr(client, "RETRY_SECONDS", (0.0,) * 9)
    numbers = itertools.count(1)
    server.respond = lambda request: (503, b"") if next(numbers) in (2, 3, 7) else completion("Yes")
    runs = [threading.Thread(target=server.ask, args=[50], kwargs={"budget": 20, "parallel": 2}) for _ in range(3)]
    for action in ("start", "join"):
        for run in runs:
            getattr(run, action)()
    assert len(server.requests) == Journal(server.folder).spent == 20 and "llm.budget is spent" in caplog.text
    answered = len(server.ask(50, budget=0))
    assert answered == 17 and len(server.ask(50, budget=25)) == answered + 5 and len(server.requests) == 25


def test_retry_after_is_obeyed_unless_it_is_too_long(server):
    server.respond = lambda request: completion("Yes") if server.times[1:] else (429, b"", {"Retry-After": "0.3"})
    assert len(server.ask(1)) == 1 and server.times[1] - server.times[0] >= 0.3
    server.respond = lambda request: (429, b"", {"Retry-After": "7200"})
    assert "a wait of 7,200 s" in failure(server) and len(server.requests) == 3


@pytest.mark.parametrize(
    ("response", "said", "most_requests"),
    [
        (None, "broke off its answer", 3),
        ((200, b'{"choi', {"Content-Length": 99}), "broke off its answer", 3),
        ((500, f"\x1b[2J bad key {KEY}".encode()), r"500 Internal Server Error: '\x1b[2J bad key [key]'", 3),
        ((401, {"error": f"{KEY[:12]}... is wrong"}), f"Check the key in {KEY_VARIABLE}", 1),
        ((404, b"no such model"), "Check llm.model", 1),
        ((200, b"<html>\xff"), "not with a chat completion", 1),
        ({"choices": []}, "not with a chat completion", 1),
        ((400, b"out of credit"), "5 of 5 replies held no verdict", 10),
    ],
)
def test_a_failing_server_is_named_and_loses_nothing(server, response, said, most_requests):
    server.ask(3)
    server.respond = lambda request: response
    assert said in failure(server) and len(server.requests) == 3 + most_requests
    server.respond, server.requests = lambda request: completion("No"), []
    assert sorted(server.ask(5).values()) == [0, 0, 1, 1, 1] and len(server.requests) == 2


def test_a_server_that_is_down_costs_nothing_and_a_silent_one_is_given_up(server):
    with mock_server() as gone:
        pass
    assert "cannot be reached" in failure(server, url=gone.url) and Journal(server.folder).spent == 0
    release = threading.Event()
    server.respond = lambda request: release.wait(60) and None
    assert "no answer within llm.timeout" in failure(server, timeout=0.05) and Journal(server.folder).spent == 3
    release.set()


def test_answers_that_are_under_way_when_another_fails_are_kept(server):
    together, failed = threading.Barrier(4, timeout=60), threading.Event()

    def respond(request):
        if asked(request) != "question 0" and together.wait() == 0:
            return 404, b""
        failed.wait(0.2)
        return completion("Yes")

    server.respond = respond
    failure(server, 5)
    assert len(server.ask(5, budget=0)) == 4


def test_nonsense_stops_the_asking_and_is_not_paid_for_again_until_answers_may_be_longer(server):
    server.respond = lambda request: completion("Yes" if request["max_tokens"] > 16 else f"<think>Hm, {KEY}")
    assert "raise llm.answer_tokens" in failure(server) and len(server.requests) == 5
    failure(server)
    assert len(set(map(asked, server.requests))) == 10
    assert len(server.ask(12, answer_tokens=2000)) == 12


def test_a_question_that_the_server_refuses_holds_up_no_other(server, caplog):
    server.respond = lambda request: (400, b"filtered") if asked(request) == "question 0" else completion("Yes")
    assert len(server.ask(4)) == 3 and "1 of 4 replies held no verdict" in caplog.text
    assert server.requests[-1]["logprobs"] and len(server.ask(4)) == 3 and len(server.requests) == 5


@pytest.mark.parametrize("names_them", [True, False])
def test_options_that_a_server_does_not_take_are_dropped(server, names_them):
    complaints = {
        "max_tokens": "Use max_completion_tokens",
        "temperature": "Bad temperature",
        "logprobs": "No logprobs",
    }
    complaints = complaints if names_them else {"top_logprobs": "Invalid argument"}
    server.respond = lambda request: next(((400, c) for n, c in complaints.items() if n in request), completion("No"))
    assert list(server.ask(6).values()) == [0] * 6 and len(server.requests) == 6 + len(complaints)
    assert server.requests[-1]["max_completion_tokens" if names_them else "max_tokens"] == 16


def test_nothing_goes_on_after_a_redirect_or_through_a_proxy_to_a_local_server(server, monkeypatch):
    with mock_server() as other:
        for variable in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(variable, raising=False)
        monkeypatch.setenv("http_proxy", other.url.removesuffix("/v1"))
        server.respond = lambda request: (307, b"", {"Location": f"{other.url}/chat/completions?key={KEY}"})
        assert "follows no redirect" in failure(server) and not other.requests


def test_a_key_that_no_header_can_hold_is_refused_unseen(server, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, f"{KEY}\nsecond line")
    assert "Set it to the key alone" in failure(server) and not server.requests


def test_a_journal_that_was_cut_short_opens_and_a_damaged_one_is_named(server):
    server.ask(3, parallel=1)
    (file,) = server.folder.iterdir()
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n")[:-9])
    assert len(server.ask(3)) == 3 and Journal(server.folder).spent == len(server.requests) == 4
    file.write_bytes(b"<<<<<<< ours\n" + file.read_bytes())
    with pytest.raises(KgmillError, match="line 1, is damaged"):
        server.ask(3)


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ({"url": f"https://me:{KEY}@127.0.0.1/v1", "model": "m"}, KEY_VARIABLE),
        ({"url": f"https://127.0.0.1/v1?key={KEY}", "model": "m"}, KEY_VARIABLE),
        ({"key": KEY}, "unknown setting llm.key"),
        ({"url": "localhost:8080", "model": "m"}, "must be a web address"),
        ({"url": "http://127.0.0.1:8080/v1"}, "llm.model is None"),
    ],
)
def test_settings_hold_no_secret(values, said):
    with pytest.raises(KgmillError, match=said) as caught:
        LlmSettings.parse(values, "params.yaml")
    assert KEY not in str(caught.value)
