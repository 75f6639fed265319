"""What stands in front of every route: the token, the host's name, a limit on size, and the security headers."""

import secrets
from http import HTTPStatus

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LARGEST_REQUEST = 1_000_000
"""In bytes. The pages' own requests take a few hundred."""
LOCAL_HOSTS = ("127.0.0.1", "localhost")
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}
"""A response gets each of these unless it has set its own."""


class Guard:
    """Admits a request that has the token, as `?token=` or as a bearer token, and that names this machine as its host.

    The token is never a cookie, because a browser would send that to every other server on 127.0.0.1. The check on
    the host's name stops a web page that has pointed its own name at this machine.
    """

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answer one request."""
        if scope["type"] != "http":
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        scope["token"] = self._token
        await (self._refusal(HTTPConnection(scope)) or self._app)(scope, receive, send_with_headers)

    def _refusal(self, request: HTTPConnection) -> Response | None:
        headers = request.headers
        given = request.query_params.get("token") or headers.get("Authorization", "").removeprefix("Bearer ")
        is_local = headers.get("Host", "").partition(":")[0] in LOCAL_HOSTS
        length = headers.get("Content-Length", "0")
        if not (is_local and secrets.compare_digest(given.encode(), self._token.encode())):
            status, reason = HTTPStatus.FORBIDDEN, "Open the whole address that kgmill printed, with its token."
        elif "Transfer-Encoding" in headers or not length.isdecimal() or int(length) > LARGEST_REQUEST:
            status = HTTPStatus.REQUEST_ENTITY_TOO_LARGE
            reason = f"A request must state its length, which is at most {LARGEST_REQUEST:,} bytes."
        else:
            return None
        is_api = request.scope["path"].startswith("/api/")
        return JSONResponse({"detail": reason}, status) if is_api else PlainTextResponse(reason, status)
