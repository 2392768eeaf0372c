"""Serving the page on loopback."""

import os
import secrets
import socket
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.routing import BaseRoute, Mount
from starlette.staticfiles import StaticFiles

from thermart.errors import ThermartError
from thermart.storage.inspection_directory import InspectionDirectory
from thermart.utils.temporary_files import create_temporary_directory
from thermart.web.inspection_store import LocalStore, StationStore
from thermart.web.middleware import AccessMiddleware
from thermart.web.routes import alignment
from thermart.web.routes.live import LiveRoutes
from thermart.web.routes.review import ReviewRoutes
from thermart.web.routing import create_get_route
from thermart.web.station_monitor import StationMonitor
from thermart.wire.client import Client

_STATIC_DIRECTORY = Path(__file__).with_name("static")


@dataclass(frozen=True)
class PageServer:
    """A running server. `url` includes the access token that every request needs."""

    url: str
    _thread: threading.Thread

    def open_browser(self) -> None:
        # Some browsers return only when they are closed.
        threading.Thread(target=webbrowser.open, args=[self.url], daemon=True).start()

    def wait_until_interrupted(self) -> None:
        """Serve until Ctrl-C."""
        with suppress(KeyboardInterrupt):
            self._thread.join()
            raise ThermartError("the page's server has stopped")


@contextmanager
def serve_live_page(
    address: str,
    *,
    key: Path | None = None,
    server_key: Path | None = None,
    port: int = 0,
) -> Iterator[PageServer]:
    """Serve the page of the station at `address`. `port` 0 selects a free port."""
    create_client = partial(Client, address, key=key, server_key=server_key)
    with (
        create_client(kinds=["state"]) as client,
        # A separate connection, so that on a slow link images do not delay the state.
        create_client(kinds=["frame", "defects"]) as image_client,
        StationMonitor(client, image_client) as monitor,
        create_temporary_directory() as cache_directory,
    ):
        store = StationStore(client, monitor, cache_directory)
        routes = [
            *LiveRoutes(client, monitor).create_routes(),
            *ReviewRoutes(store).create_routes(),
        ]
        with _serve_routes(routes, {"live": True}, port) as page:
            yield page


@contextmanager
def serve_review_page(directory: Path, *, port: int = 0) -> Iterator[PageServer]:
    """Serve the review screen of one inspection directory, without a station."""
    InspectionDirectory(directory).read_result()
    about = {"live": False, "inspection": LocalStore.NAME}
    with _serve_routes(ReviewRoutes(LocalStore(directory)).create_routes(), about, port) as page:
        yield page


@contextmanager
def _serve_routes(routes: list[BaseRoute], about: object, port: int) -> Iterator[PageServer]:
    token = secrets.token_urlsafe(16)
    api = Mount(
        f"/{token}/api",
        routes=[create_get_route("/about", lambda: about), *alignment.create_routes(), *routes],
    )
    static = Mount(f"/{token}", StaticFiles(directory=_STATIC_DIRECTORY, html=True))
    config = uvicorn.Config(
        AccessMiddleware(Starlette(routes=[api, static]), token),
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="error",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=5,
    )
    server = uvicorn.Server(config)
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise ThermartError(f"the page cannot use port {port}: {cause}") from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/{token}/"
        thread = threading.Thread(target=server.run, args=[[listener]], name="page", daemon=True)
        thread.start()
        try:
            yield PageServer(url, thread)
        finally:
            server.should_exit = True
            thread.join(10)
