"""Asking an OpenAI-compatible server one question, within the budget, and again where a failure may pass."""

import ipaddress
import os
import threading
import time
from typing import Any

import httpx
from socksio import SOCKSError

from kgmill.errors import KgmillError
from kgmill.io.http import LONGEST_WAIT_SECONDS, RETRIABLE_STATUSES, retry_after
from kgmill.io.urls import without_secrets
from kgmill.llm.journal import Journal
from kgmill.llm.replies import Reply, read_reply
from kgmill.llm.settings import KEY_VARIABLE, LlmSettings
from kgmill.runtime.progress import say, warn

RETRY_SECONDS = (1.0, 3.0, 9.0, 27.0)
"""The waits between a question's attempts, unless the server asks for others."""
CONNECT_SECONDS = 20
LARGEST_RESPONSE = 64 << 20
QUOTED_CHARACTERS = 200
ROUTE = "/chat/completions"

_OVERLOADED = 529
_REFUSING_STATUSES = {400, 413, 422}
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError, SOCKSError)

Options = dict[str, Any]


class RefusedError(KgmillError):
    """The server will not take this question, though it may take others."""


class Client:
    """A connection to the model, which threads may share. The key goes to the one address, and into no message."""

    def __init__(self, settings: LlmSettings, journal: Journal) -> None:
        self._settings, self._journal = settings, journal
        self._address = str(settings.url).rstrip("/").removesuffix(ROUTE) + ROUTE
        self._options: Options = {"max_tokens": settings.answer_tokens, "temperature": 0}
        self._options |= {"logprobs": True, "top_logprobs": 5}
        self._quiet_until = 0.0
        self.stopped = threading.Event()
        """Once this is set, no further request is sent."""
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not all("!" <= letter <= "~" for letter in self._key):
            raise KgmillError(f"{KEY_VARIABLE} holds a space or a character that no key has. Set it to the key alone.")
        try:
            address = httpx.URL(self._address)
            is_local = _is_loopback(address.host)
            self.http = httpx.Client(
                headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
                timeout=httpx.Timeout(settings.timeout, connect=CONNECT_SECONDS),
                follow_redirects=False,
                # With a transport of its own it uses no proxy, which would take a local model's data off the machine.
                transport=httpx.HTTPTransport() if is_local else None,
            )
        except (ValueError, httpx.InvalidURL):
            raise KgmillError("llm.url, or a proxy that the environment names, is not a valid address.") from None
        if address.scheme == "http" and not is_local:
            warn("llm.url begins with http://, so the questions and any key cross the network unencrypted.")

    def ask(self, prompt: str) -> Reply | None:
        """Return the model's reply, or None if the budget ran out or the client was stopped first."""
        options, waits = self._options, iter(RETRY_SECONDS)
        while self._may_send():
            asked_wait = None
            try:
                response, body = self._post(prompt, options)
            except (httpx.RequestError, SOCKSError, UnicodeError) as error:
                problem = self._failure(error)
            else:
                if response.is_success and (reply := read_reply(body)):
                    self._options = options
                    return reply._replace(text=self._without_key(reply.text)[:QUOTED_CHARACTERS])
                status, said = response.status_code, body.decode(errors="replace")
                if plainer := _plainer(options, status, said):
                    options = plainer
                    continue
                problem = self._problem(response, said)
                if status in _REFUSING_STATUSES:
                    raise RefusedError(problem)
                if status not in (*RETRIABLE_STATUSES, _OVERLOADED):
                    raise KgmillError(problem)
                asked_wait = retry_after(response)
            if asked_wait and asked_wait > LONGEST_WAIT_SECONDS:
                raise KgmillError(f"{problem} It asks for a wait of {asked_wait:,.0f} s, which is too long for a run.")
            if (wait := next(waits, None)) is None or self._journal.spent >= self._settings.budget:
                raise KgmillError(problem)
            wait = wait if asked_wait is None else asked_wait
            say(f"{problem} Trying again in {wait:.0f} s.")
            self._quiet_until = max(self._quiet_until, time.monotonic() + wait)
        return None

    def _may_send(self) -> bool:
        """Sit out any wait, which holds for every thread, and then count the request against the budget."""
        while (wait := self._quiet_until - time.monotonic()) > 0 and not self.stopped.wait(wait):
            pass
        return not self.stopped.is_set() and self._journal.spend(self._settings.budget)

    def _post(self, prompt: str, options: Options) -> tuple[httpx.Response, bytes]:
        request = {"model": self._settings.model, "messages": [{"role": "user", "content": prompt}], **options}
        body, deadline = bytearray(), time.monotonic() + self._settings.timeout
        with self.http.stream("POST", self._address, json=request) as response:
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > LARGEST_RESPONSE:
                    raise KgmillError(f"{self._address} sent over {LARGEST_RESPONSE >> 20} MiB, which is no answer.")
                if time.monotonic() > deadline:
                    raise httpx.ReadTimeout("The response does not end.")
        return response, bytes(body)

    def _failure(self, error: Exception) -> str:
        """Return the sentence for a request that got no response. One that was never sent costs nothing."""
        cause = self._quote(str(error) or type(error).__name__)
        if isinstance(error, _NEVER_SENT):
            self._journal.refund()
            return f"{self._address} cannot be reached: {cause}."
        if isinstance(error, httpx.TimeoutException):
            return f"{self._address} gave no answer within llm.timeout, {self._settings.timeout:g} s."
        return f"{self._address} broke off its answer: {cause}."

    def _problem(self, response: httpx.Response, said: str) -> str:
        """Return the sentences for a response that holds no reply."""
        status = response.status_code
        opening = f"{self._address} answered {status} {httpx.codes.get_reason_phrase(status)}".rstrip()
        if response.is_success:
            return f"{opening}, but not with a chat completion: {self._quote(said)}. Check llm.url."
        if response.is_redirect:
            target = self._quote(response.headers.get("Location", "").partition("?")[0])
            return f"{opening}. kgmill follows no redirect here. If you trust {target}, put it in llm.url."
        if status in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):  # These bodies may quote a part of the key.
            advice = f"Check the key in {KEY_VARIABLE}, and that it may use llm.model"
            return f"{opening}. {advice if self._key else f'Set the environment variable {KEY_VARIABLE} to your key'}."
        advice = " Check llm.model, and llm.url, which usually ends in /v1." if status == httpx.codes.NOT_FOUND else ""
        return f"{opening}{f': {self._quote(said)}' if said.strip() else ''}.{advice}"

    def _quote(self, text: str) -> str:
        """Return the start of another program's words on one line, with no secret and no control character."""
        line = " ".join(self._without_key(text)[: 10 * QUOTED_CHARACTERS].split())
        return repr(without_secrets(line)[:QUOTED_CHARACTERS])

    def _without_key(self, text: str) -> str:
        if not self._key:
            return text
        return text.replace(self._key, "[key]").replace(self._key.replace("/", r"\/"), "[key]")


def _plainer(options: Options, status: int, complaint: str) -> Options | None:
    """Return the options without those that a server objects to, or None if there is nothing left to try.

    Servers differ in what they take, and reasoning models take least. Some limit on the answer's length always stays.
    """
    complaint = complaint.lower()
    is_refusal = status in _REFUSING_STATUSES
    if is_refusal and "max_tokens" in options and "max_completion_tokens" in complaint:
        return {"max_completion_tokens" if name == "max_tokens" else name: value for name, value in options.items()}
    unwanted = [name for name in options if not name.startswith("max_")]
    if named := [name for name in unwanted if name.removeprefix("top_").rstrip("s") in complaint]:
        unwanted, is_refusal = named, is_refusal or status in (403, 500, 501)
    if not is_refusal or not unwanted:
        return None
    return {name: value for name, value in options.items() if name not in unwanted}


def _is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified
