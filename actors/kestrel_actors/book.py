"""A Book: all of its work that is off the tick path."""

import trio

from kestrel_actors.messages import ToGate
from kestrel_runtime.core import Reply
from kestrel_runtime.events import Woke
from kestrel_runtime.spec import OWNER, BookSpec
from kestrel_runtime.turns.owner import standing_turn


async def run_book(
    book: BookSpec, wakes: trio.MemoryReceiveChannel[Woke], gate: trio.MemorySendChannel[ToGate]
) -> None:
    async for wake in wakes:
        await gate.send(Reply(wake.wake, OWNER, standing_turn(book, wake)))
