"""Serve a page or an agent over HTTP: on loopback, or else only under TLS."""

import ipaddress
import logging
import re
import ssl
from collections.abc import Callable
from pathlib import Path
from typing import Any

import trio
from attrs import frozen
from hypercorn.config import Config
from hypercorn.trio import serve as hypercorn

from kestrel_actors.runfile.bus_file import Failure
from kestrel_runtime.base.refusal import KestrelError

LOOPBACK = "127.0.0.1"


@frozen
class Listen:
    port: int
    host: str = LOOPBACK
    origin: str | None = None
    """Where a browser finds it, behind a proxy or under a certificate's name."""
    cert: Path | None = None
    key: Path | None = None

    def __attrs_post_init__(self) -> None:
        try:
            is_local = ipaddress.IPv4Address(self.host).is_loopback
        except ValueError:
            raise KestrelError("bad_value", f"{self.host} is not an IPv4 address", "Write 0.0.0.0 for all.") from None
        if not is_local and not (self.cert and self.origin):
            reason = f"on {self.host}, passphrases and tokens would cross the network"
            hint = "Add --cert, --key and --origin, or put a TLS proxy before loopback."
            raise KestrelError("needs_tls", reason, hint)
        if self.origin and not re.fullmatch(r"https://[A-Za-z0-9.-]+(:\d{1,5})?/?", self.origin):
            raise KestrelError("bad_value", "an origin is https and a host", "Write --origin https://desk.example.")
        try:
            if self.cert:
                ssl.create_default_context(ssl.Purpose.CLIENT_AUTH).load_cert_chain(self.cert, self.key)
        except ssl.SSLError:
            raise KestrelError("bad_value", f"{self.cert} and its key cannot be read", "Both are PEM files.") from None

    def origins(self, port: int) -> list[str]:
        scheme = "https" if self.cert else "http"
        local = [f"{scheme}://{name}:{port}" for name in (self.host, LOOPBACK, "localhost") if name != "0.0.0.0"]
        return list(dict.fromkeys([*([self.origin.rstrip("/").lower()] if self.origin else []), *local]))


async def serve(
    make_app: Callable[[list[str]], Any], listen: Listen, task_status: trio.TaskStatus[str] = trio.TASK_STATUS_IGNORED
) -> None:
    """The app is made for the origins that it may be reached at. The first of them is the status."""
    try:
        (listener,) = await trio.open_tcp_listeners(listen.port, host=listen.host)
    except OSError as error:
        raise Failure("cannot_listen", f"port {listen.port}: {error.strerror}", "Choose another with --port.") from None
    origins, config = listen.origins(listener.socket.getsockname()[1]), Config()
    config.bind, config.include_server_header = [f"fd://{listener.socket.detach()}"], False
    config.certfile, config.keyfile = (str(each) if each else None for each in (listen.cert, listen.key or listen.cert))
    config.errorlog, config.graceful_timeout = logging.getLogger("kestrel.http"), 0
    async with trio.open_nursery() as nursery:
        await nursery.start(hypercorn, make_app(origins), config)
        task_status.started(origins[0])
