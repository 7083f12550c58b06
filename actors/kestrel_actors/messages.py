"""What the Gate and the Books' actors send each other."""

import trio
from attrs import frozen

from kestrel_actors.live.messages import Checked
from kestrel_actors.requests import Request, Response
from kestrel_runtime.attention.seat import Call
from kestrel_runtime.core import Reply
from kestrel_runtime.events import Event, Woke
from kestrel_runtime.units import Ns


@frozen
class Wake:
    book: str | None
    ts: Ns
    woke: Woke
    call: Call | None
    """None for the owner's standing Plans."""


@frozen
class Gone:
    """A Book's actor, or the PM's, has stopped, so nobody will answer its wakes."""

    book: str | None
    reason: str


@frozen
class Asked:
    request: Request
    reply: trio.MemorySendChannel[Response]
    """It has room for one, so the Gate never waits on it."""

    def answer(self, response: Response) -> None:
        self.reply.send_nowait(response)


@frozen
class Heard:
    """From the Venue, which waits until it is on the Bus."""

    event: Event
    reply: trio.MemorySendChannel[Checked]


ToGate = Reply | Gone | Asked | Heard
