"""The far side of the Door: an attached cockpit's or an agent's connection."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import trio
import trio_websocket as ws
from attrs import field, frozen

from kestrel_actors.door import protocol as r

MAX_RESPONSE, CONNECT_WITHIN = 64_000_000, 5.0


@frozen
class DoorClient:
    """The other side of the Door. It is a `Link`."""

    socket: ws.WebSocketConnection
    turns: trio.Lock = field(factory=trio.Lock)

    async def __call__(self, request: r.Request) -> r.Response:
        response = await self.ask(type(request).__name__, **r.converter.unstructure(request))
        return r.converter.structure(response, r.Response)

    async def ask(self, request: str, **fields: object) -> Any:
        try:
            async with self.turns:
                await self.socket.send_message(json.dumps({"request": request, **fields}))
                return json.loads(await self.socket.get_message())
        except ws.ConnectionClosed:
            raise ConnectionError("the Pod has closed its Door") from None


@asynccontextmanager
async def visit(url: str, token: str) -> AsyncIterator[DoorClient]:
    headers = [(b"authorization", f"Bearer {token}".encode())]
    opening = ws.open_websocket_url(
        url, extra_headers=headers, max_message_size=MAX_RESPONSE, connect_timeout=CONNECT_WITHIN, disconnect_timeout=1
    )
    try:
        async with opening as socket:
            yield DoorClient(socket)
    except ws.HandshakeError as error:
        raise ConnectionError(f"the Door did not open: {type(error).__name__}") from None
