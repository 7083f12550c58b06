"""What the Gate and the Books' actors send each other."""

import trio
from attrs import frozen

from kestrel_actors.door.protocol import Request, Response
from kestrel_actors.live_messages import AccountChecked
from kestrel_runtime.base.units import Ns
from kestrel_runtime.bus.events import Event, Woke
from kestrel_runtime.core.core import Reply
from kestrel_runtime.wakes.slot import Call


@frozen
class Wake:
    book: str | None
    ts: Ns
    woke: Woke
    call: Call | None
    """None for the owner's standing Plans."""


@frozen
class ActorStopped:
    """A Book's actor, or the PM's, has stopped, so nobody will answer its wakes."""

    book: str | None
    reason: str


@frozen
class OverseerRequest:
    request: Request
    reply: trio.MemorySendChannel[Response]
    """It has room for one, so the Gate never waits on it."""

    def answer(self, response: Response) -> None:
        self.reply.send_nowait(response)


@frozen
class VenueEvent:
    """From the Venue, which waits until it is on the Bus."""

    event: Event
    reply: trio.MemorySendChannel[AccountChecked]


ToGate = Reply | ActorStopped | OverseerRequest | VenueEvent
