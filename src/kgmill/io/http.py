"""Making one polite HTTP request: credentials, proxies, the User-Agent and waiting when the server asks for it."""

import logging
import netrc
import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import UTC
from email.utils import parsedate_to_datetime
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote, unquote

import httpx
from socksio import SOCKSError

from kgmill.errors import KgmillError, TransientError
from kgmill.io.urls import Url, without_secrets
from kgmill.runtime.progress import say, warn

TIMEOUT_SECONDS = 60
LONGEST_WAIT_SECONDS = 300
"""How long one request waits, in all, for a server that sends Retry-After."""
MOST_WAITS = 5
CONTACT_VARIABLE = "KGMILL_CONTACT"
"""The environment variable that holds the user's e-mail address or web page, for the User-Agent."""

RETRIABLE_STATUSES = {408, 425, 429, 500, 502, 503, 504}
_WIKIMEDIA_HOST = re.compile(r"(^|\.)(wikimedia|wikidata|wikipedia|wiktionary)\.org$")
_CONTACT_ADVICE = f"Set the environment variable {CONTACT_VARIABLE} to your e-mail address or web page."


@contextmanager
def get(url: Url, name: str, headers: Mapping[str, str]) -> Iterator[httpx.Response]:
    """Yield the response to a GET request, with its body still unread. Messages call the URL `name`.

    `url` has its placeholders filled in. Its login, or else the host's entry in `.netrc`, goes to its own host
    alone: httpx drops the Authorization header at a redirect to another. A failure that may pass, also while the
    body is being read, raises `TransientError`.
    """
    logging.getLogger("httpx").addFilter(_hide_secrets)
    try:
        address = httpx.URL(str(replace(url, login="", fragment="")))
        with _open_client(name, address.host) as client:
            request = client.build_request("GET", address, headers=headers)
            with closing(_send_patiently(client, request, _credentials(url.login, address.host), name)) as response:
                yield response
    except httpx.TooManyRedirects:
        raise KgmillError(f"{name} cannot be downloaded, because its redirects do not end.") from None
    except (httpx.InvalidURL, httpx.UnsupportedProtocol, UnicodeError):
        raise KgmillError(f"{name} cannot be downloaded: it, or where it redirects, is no valid web address.") from None
    except (httpx.TransportError, SOCKSError) as error:
        cause = without_secrets(str(error)).rstrip(".") or type(error).__name__
        raise TransientError(f"{name} could not be downloaded: {cause}. Run again to resume.") from None


def status_error(response: httpx.Response, name: str) -> KgmillError:
    """Return the error for a response that holds no content. It is a `TransientError` if a retry may succeed."""
    status = response.status_code
    message = f"{name}: the server answered {status} {httpx.codes.get_reason_phrase(status)}".rstrip() + "."
    if status == httpx.codes.UNAUTHORIZED:
        message += " Give a login in ~/.netrc, or as in https://${LOGIN}@host/ with LOGIN set to USER:PASSWORD."
    elif status in (httpx.codes.FORBIDDEN, httpx.codes.TOO_MANY_REQUESTS) and not os.environ.get(CONTACT_VARIABLE):
        message += f" Some servers want to know who is asking. {_CONTACT_ADVICE}"
    return TransientError(message) if status in RETRIABLE_STATUSES else KgmillError(message)


def user_agent(host: str) -> str:
    """Return the User-Agent in the form that Wikimedia asks for: `client/version (contact) library/version`."""
    contact = " ".join(os.environ.get(CONTACT_VARIABLE, "").split())
    if not contact and _WIKIMEDIA_HOST.search(host):
        warn(f"Wikimedia asks programs for contact details, and may refuse those that send none. {_CONTACT_ADVICE}")
    # A header is ASCII, and a bracket would end the comment.
    comment = f" ({quote(contact, safe=' !#$%&*+,/:;<=>?@')})" if contact else ""
    return f"kgmill/{version('kgmill')}{comment} python-httpx/{httpx.__version__}"


def _open_client(name: str, host: str) -> httpx.Client:
    """Return a client that uses the proxies that the environment names."""
    headers = {"User-Agent": user_agent(host)}
    try:
        return httpx.Client(headers=headers, follow_redirects=True, timeout=TIMEOUT_SECONDS)
    except (ValueError, httpx.InvalidURL):
        raise KgmillError(
            f"{name} cannot be downloaded, because http_proxy, https_proxy, all_proxy or no_proxy is not valid. "
            "A proxy's address begins with http://, https://, socks5:// or socks5h://."
        ) from None


def _credentials(login: str, host: str) -> tuple[str, str] | None:
    """Return the user and the password from a URL's login, or else from the host's entry in `.netrc`."""
    user, _, password = map(unquote, login.partition(":"))
    path = Path(os.environ.get("NETRC") or Path.home() / ".netrc")
    if not password and path.is_file():
        try:
            # A `default` entry is not used, since it would give one password to every server.
            entry = netrc.netrc(str(path)).hosts.get(host)
        except (netrc.NetrcParseError, OSError, UnicodeError):  # The parser's own message may quote a password.
            warn(f"{path} cannot be read, so no login is taken from it.")
            entry = None
        if entry and user in ("", entry[0]):
            return entry[0], entry[2] or ""
    return (user, password) if login else None


def _send_patiently(
    client: httpx.Client, request: httpx.Request, credentials: tuple[str, str] | None, name: str
) -> httpx.Response:
    """Send a request, and send it again after each wait that the server asks for, within the limits."""
    waited = 0.0
    for _ in range(MOST_WAITS):
        response = client.send(request, auth=credentials, stream=True)
        wait = retry_after(response) if response.status_code in RETRIABLE_STATUSES else None
        if wait is None:
            return response
        response.close()
        waited += wait
        if waited > LONGEST_WAIT_SECONDS:
            # This is no TransientError, because the flow would try again sooner than the server allows.
            raise KgmillError(
                f"{status_error(response, name)} It asks for a wait of {wait:,.0f} s, and kgmill waits at most "
                f"{LONGEST_WAIT_SECONDS} s in all. Run again later."
            )
        say(f"{name}: the server is busy, and asks for a wait of {wait:.0f} s.")
        time.sleep(wait)
    raise status_error(response, name)


def retry_after(response: httpx.Response) -> float | None:
    """Return the seconds that Retry-After asks for, given as a number or a date, or None if it asks for nothing."""
    asked = response.headers.get("Retry-After", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", asked):
        return float(asked)
    if (then := _timestamp(asked)) is None:
        return None
    # The server's own clock is the one to count from, since this machine's may differ.
    now = _timestamp(response.headers.get("Date", "")) or time.time()
    return max(0.0, then - now)


def _timestamp(http_date: str) -> float | None:
    try:
        moment = parsedate_to_datetime(http_date)
    except (ValueError, OverflowError):
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _hide_secrets(record: logging.LogRecord) -> bool:
    """Take the query out of the line that httpx logs for each request, which a program's log file may keep."""
    record.msg, record.args = without_secrets(record.getMessage()), ()
    return True
