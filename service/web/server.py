"""Serves a running node's dashboard from a thread of the same process."""

import socket
import threading
from contextlib import ExitStack, closing
from typing import Self

import uvicorn

from service.errors import HabitusError
from service.logs import describe, log
from service.node.entity import tls_context
from service.node.node import Node
from service.web.access import Logins, load_token
from service.web.app import create_app, url_host
from service.web.site import Site
from service.web.viewer import Viewer

_GRACE_SECONDS = 2


class Dashboard:
    """Runs for the length of a `with` block: `with Node(settings) as node, Dashboard(node): ...`

    `login_url` signs a browser in until the block ends. Keep it out of logs.
    """

    port: int
    url: str
    login_url: str
    token: str

    def __init__(self, node: Node) -> None:
        self._node = node

    def __enter__(self) -> Self:
        settings, token_file = self._node.settings, self._node.folder.token_file
        self.token = load_token(token_file)
        logins = Logins(self.token)
        tls = tls_context(settings.http_tls) if settings.http_tls else None
        with ExitStack() as stack:
            listener = stack.enter_context(self._listen())
            self.port = listener.getsockname()[1]
            viewer = stack.enter_context(closing(Viewer(settings)))
            config = uvicorn.Config(
                create_app(Site(self._node, logins, viewer, f"habitus-{self.port}")),
                lifespan="off",
                ws="none",
                log_config=None,
                # A request's line holds what was searched for.
                access_log=False,
                server_header=False,
                timeout_graceful_shutdown=_GRACE_SECONDS,
                ssl_context_factory=(lambda *_: tls) if tls else None,
            )
            self._server = uvicorn.Server(config)
            self._thread = threading.Thread(
                target=self._server.run, args=[[listener]], name="dashboard", daemon=True
            )
            self._thread.start()
            self._resources = stack.pop_all()
        self.url = f"{'https' if tls else 'http'}://{url_host(settings)}:{self.port}"
        self.login_url = f"{self.url}/login?ticket={logins.ticket}"
        log.info("dashboard", url=self.url, token_in=str(token_file))
        if not tls and not settings.http_host.is_loopback:
            log.warning("dashboard_unencrypted", advice="Set http_tls, or put a TLS proxy in front")
        return self

    def __exit__(self, *_: object) -> None:
        with self._resources:
            self._server.should_exit = True
            self._thread.join()

    def _listen(self) -> socket.socket:
        host, port = self._node.settings.http_host, self._node.settings.http_port
        family = socket.AF_INET6 if host.version == 6 else socket.AF_INET
        try:
            listener = socket.create_server((str(host), port), family=family)
        except OSError as error:
            raise HabitusError(
                f"Cannot serve the dashboard on {host}:{port}: {describe(error)}; "
                "choose another --http-port"
            ) from None
        # Connections inherit this. Without it, an answer's body can wait 40 ms behind its head.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener
