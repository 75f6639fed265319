"""Which Prefect server a run reports to: the user's, the workspace's scheduled one, or one of its own.

Run as a module, this is the server. It ends when its parent does, however the parent ends.
"""

import json
import os
import secrets
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from importlib import import_module
from pathlib import Path
from urllib.parse import urlsplit

from kgmill.errors import KgmillError
from kgmill.io.files import write_text
from kgmill.io.urls import without_secrets
from kgmill.runtime.startup import collect_garbage_seldom
from kgmill.tasks import paths

from .proxies import proxies_off

HOST = "127.0.0.1"
LOOPBACK_NAMES = (HOST, "localhost", "::1", "0.0.0.0")
SECONDS_TO_START = 180
"""The first start builds Prefect's database, which takes long on a busy machine."""
SECONDS_TO_ANSWER = 5
"""A schedule's server that takes longer than this is taken to be gone."""
SECONDS_TO_STOP = 10
SERVER_RECORD = paths.PREFECT / "server.json"
"""While a schedule runs, this tells other runs in the workspace where its server is."""
PASSWORD = paths.PREFECT / "password"


@dataclass(frozen=True)
class Server:
    """A Prefect server, known by the URL of its API."""

    api: str
    credentials: str | None = None
    """The `user:password` of a server that kgmill started."""


def prepare_prefect(root: Path) -> None:
    """Put Prefect's files in the workspace, while the user's profile still counts. Call it before importing Prefect."""
    if "PREFECT_HOME" not in os.environ:
        home = root / paths.PREFECT
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.environ["PREFECT_HOME"] = str(home)
        if (profiles := Path.home() / ".prefect" / "profiles.toml").exists():
            os.environ.setdefault("PREFECT_PROFILES_PATH", str(profiles))
    # The flow prints for people itself. Prefect's own log goes to the server only.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")


@contextmanager
def connected(root: Path, scheduling_port: int | None = None, imports: Sequence[str] = ()) -> Iterator[Server]:
    """Point Prefect at a server. One started with `scheduling_port` fires schedules and serves the UI there.

    The modules that `imports` names are imported while a server starts, which takes seconds.
    """
    prepare_prefect(root)
    from prefect.settings import get_current_settings, temporary_settings

    users_api = get_current_settings().api.url
    with ExitStack() as stack:
        if not users_api or urlsplit(users_api).hostname in LOOPBACK_NAMES:
            stack.enter_context(proxies_off())
        if users_api:
            _check_users_server(users_api)
            server = Server(users_api)
        else:
            server = _scheduled_server(root) or stack.enter_context(_started(root, scheduling_port, imports))
            stack.enter_context(temporary_settings({"api.url": server.api, "api.auth_string": server.credentials}))
        stack.callback(_deliver_logs)
        yield server


def _check_users_server(api: str) -> None:
    from prefect.client.orchestration import get_client

    with get_client(sync_client=True) as client:
        if problem := client.api_healthcheck():
            message = f"Your Prefect settings name the server {api} and it does not answer: {problem}"
            raise KgmillError(without_secrets(message))


def _deliver_logs() -> None:
    """Wait for the logs and events that Prefect sends in the background, since the server must outlive them."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    for worker in (APILogWorker, EventsWorker):
        worker.drain_all(timeout=SECONDS_TO_STOP, at_exit=False)


def _scheduled_server(root: Path) -> Server | None:
    """Return the server of a `kgmill schedule` that is running in this workspace, if there is one."""
    with suppress(FileNotFoundError):
        server = Server(**json.loads((root / SERVER_RECORD).read_bytes()))
        if _answers(server, SECONDS_TO_ANSWER):
            return server
    return None


def _answers(server: Server, seconds: float) -> bool:
    """Return whether a server answers in time and accepts its password."""
    import httpx

    user, _, password = (server.credentials or "").partition(":")
    with suppress(httpx.HTTPError):
        answer = httpx.get(f"{server.api}/admin/version", auth=(user, password), timeout=seconds, trust_env=False)
        return answer.is_success
    return False


@contextmanager
def _started(root: Path, scheduling_port: int | None, imports: Sequence[str]) -> Iterator[Server]:
    """Run a server of the workspace's own, on loopback and behind a password, for the length of the block."""
    from prefect.settings import get_current_settings

    home = root / paths.PREFECT
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        listener = socket.create_server((HOST, scheduling_port or 0))
    except OSError as error:
        raise KgmillError(f"Port {scheduling_port} cannot be used: {error.strerror}. Try --port.") from None

    # The password outlives the server, so that a browser's saved one keeps working.
    if not (password := root / PASSWORD).exists():
        write_text(password, f"kgmill:{secrets.token_urlsafe(24)}")
    origin = f"http://{HOST}:{listener.getsockname()[1]}"
    server = Server(f"{origin}/api", password.read_text(encoding="utf-8").strip())
    scheduling = scheduling_port is not None
    settings = {
        **get_current_settings().to_environment_variables(exclude_unset=True),
        "PREFECT_HOME": str(home),
        "PREFECT_SERVER_API_AUTH_STRING": server.credentials or "",
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": origin,
        "PREFECT_SERVER_UI_API_URL": server.api,
        "PREFECT_SERVER_UI_ENABLED": str(scheduling),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),
        # Only the page offers blocks. Prefect would note them as registered even when told not to register them.
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": str(scheduling),
        "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": str(scheduling),
        "PREFECT_API_URL": server.api,
        "PREFECT_API_AUTH_STRING": server.credentials or "",
    }
    log = home / "server.log"
    with listener, log.open("w") as output:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(listener.fileno()), "scheduling" if scheduling else "temporary"],
            env={**os.environ, **settings},
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
    try:
        for module in imports:
            import_module(module)
        # The socket already listens, so this waits for the server and fails at once if it dies.
        if not _answers(server, SECONDS_TO_START):
            raise KgmillError(f"Prefect's server did not start: see {log}. Deleting {home} loses only run history.")
        if scheduling:
            write_text(root / SERVER_RECORD, json.dumps(asdict(server)))
        yield server
    finally:
        if scheduling:
            (root / SERVER_RECORD).unlink(missing_ok=True)
        try:
            process.communicate(timeout=SECONDS_TO_STOP)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def _serve(descriptor: int, scheduling: bool) -> None:
    """Serve Prefect on a listening socket, until the parent process closes this one's standard input."""
    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=not scheduling, final=True)
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2))

    def follow_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        server.should_exit = True

    threading.Thread(target=follow_parent, daemon=True).start()
    server.run([socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    collect_garbage_seldom()
    _serve(int(sys.argv[1]), sys.argv[2] == "scheduling")
