"""A web server on 127.0.0.1, whose address can outlive it."""

import fcntl
import os
import secrets
import socket
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Self

import uvicorn
from starlette.types import ASGIApp

from kgmill.errors import KgmillError
from kgmill.io.hashing import combined
from kgmill.runtime.environment import cache_folder
from kgmill.runtime.progress import warn
from kgmill.serving.guard import Guard

HOST = "127.0.0.1"
SECONDS_TO_FINISH = 3
"""How long the requests that are under way get when the server stops."""


class LocalServer:
    """Serves an application on 127.0.0.1, to those who have its token. The port is taken at once.

    With `folder`, the port and the token are those that the last server of that folder had, so that open tabs and
    bookmarks keep working. They are kept in the user's cache folder, where no commit or copy of `folder` takes them.
    """

    def __init__(self, app: ASGIApp, port: int = 0, folder: Path | None = None, new_token: bool = False) -> None:
        with ExitStack() as resources:
            memory = _address_file(folder, resources) if folder else None
            last_port, _, token = memory.read().strip().partition(" ") if memory else ("", "", "")
            listener = None
            if not port and last_port.isdecimal():
                try:
                    listener = _listen(int(last_port))
                except KgmillError:
                    # Open tabs may have sent the old token to whatever has the port now.
                    warn(f"The port {last_port} is taken, so the address is a new one.")
                    new_token = True
            self._socket = resources.enter_context(listener or _listen(port))
            self.server_port: int = self._socket.getsockname()[1]
            self.token = token if token and not new_token else secrets.token_urlsafe(24)
            if memory:
                memory.seek(0)
                memory.truncate()
                print(self.server_port, self.token, file=memory, flush=True)
            self._resources = resources.pop_all()
        # Nothing logs requests, because they hold the token.
        config = uvicorn.Config(
            Guard(app, self.token),
            log_config=None,
            log_level="error",
            access_log=False,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=SECONDS_TO_FINISH,
        )
        self._server = uvicorn.Server(config)
        self._serving = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.server_close()

    @property
    def address(self) -> str:
        """Return the address to open, with its token."""
        return self.address_of("/")

    def address_of(self, path: str) -> str:
        """Return the address of one page, with the token. `path` may have a query."""
        return f"http://{HOST}:{self.server_port}{path}{'&' if '?' in path else '?'}token={self.token}"

    def serve_forever(self, poll_interval: float = 0.1) -> None:
        """Answer requests until Ctrl-C or `shutdown`. The signature is that of the standard library's servers."""
        with self._serving:
            if not self._server.should_exit:
                self._server.run([self._socket])

    def shutdown(self) -> None:
        """Stop `serve_forever` from another thread, and wait until it has ended."""
        self._server.should_exit = True
        with self._serving:
            pass

    def server_close(self) -> None:
        """Stop serving, and give the port back."""
        self.shutdown()
        self._resources.close()


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        raise KgmillError(f"The port {port} cannot be used: {cause}. Try another with --port.") from None
    # Connections inherit this. Without it, a reply's body waits 40 ms for the acknowledgement of its head.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _address_file(folder: Path, resources: ExitStack) -> IO[str] | None:
    """Open and lock the file that remembers a folder's address. Return None if that fails, or another server has it."""
    path = cache_folder() / "addresses" / combined([ascii(folder.resolve())])[:32]
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        file = resources.enter_context(os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+", errors="ignore"))
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return file
    return None
