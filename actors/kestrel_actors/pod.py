"""The Pod: one nursery, which nothing outlives."""

from collections.abc import Awaitable, Callable, Iterator, Mapping

import trio
from attrs import frozen

from kestrel_actors.book import run_book
from kestrel_actors.door.protocol import Link, Request, Response
from kestrel_actors.feed.tape import run_feed
from kestrel_actors.gate.overseer_requests import OverseerRequests
from kestrel_actors.gate.sim import Gate, Observer
from kestrel_actors.gate.wake_router import Slots, WakeRouter
from kestrel_actors.messages import ActorStopped, OverseerRequest, ToGate, Wake
from kestrel_actors.models.call import REASON_LENGTH, TierModel
from kestrel_actors.runfile.bus_file import BusWriter
from kestrel_actors.support.errors import described
from kestrel_actors.tier import run_tier
from kestrel_runtime.base.units import Ns
from kestrel_runtime.core.core import Core, Reply
from kestrel_runtime.market.batch import Batch
from kestrel_runtime.spec import PodSpec, Tier

Actor = Callable[..., Awaitable[None]]
Seats = Mapping[tuple[str | None, Tier], TierModel]


@frozen
class Overseen:
    """A Pod that someone can look into."""

    overseer_requests: OverseerRequests
    overseer: Callable[[Link, trio.Event], Awaitable[None]]
    """Runs beside the Gate, which answers it until it returns. The event is set when the run ends."""
    recorded: Mapping[int, Reply] | None = None


async def run_pod(
    core: Core,
    batches: Iterator[Batch],
    bus: BusWriter | None,
    observer: Observer,
    seats: Seats,
    mailbox: int = 1,
    until: Ns | None = None,
    book_actor: Actor = run_book,
    watched: Overseen | None = None,
) -> None:
    to_gate, inbox = trio.open_memory_channel[ToGate](mailbox)
    to_tape, tape = trio.open_memory_channel[Batch | None](mailbox)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(run_feed, batches, to_tape, name="feed")
        played = not (watched and watched.recorded is not None)
        wake_router = WakeRouter(
            core, start_books(nursery, core.pod.spec, seats, to_gate, mailbox, book_actor) if played else {}
        )
        if not watched:
            await Gate(core, bus, inbox, tape, wake_router, observer).run(until)
        else:
            gate, ended = (
                Gate(core, bus, inbox, tape, wake_router, observer, watched.overseer_requests, watched.recorded),
                trio.Event(),
            )
            async with trio.open_nursery() as overseeing:
                overseeing.start_soon(watched.overseer, link_to(to_gate), ended, name="overseer")
                await gate.run()
                ended.set()
                nursery.start_soon(gate.linger)
        nursery.cancel_scope.cancel()


def start_books(
    nursery: trio.Nursery,
    spec: PodSpec,
    seats: Seats,
    to_gate: trio.MemorySendChannel[ToGate],
    mailbox: int = 1,
    book_actor: Actor = run_book,
) -> Slots:
    """Start the Books and the PM."""
    slots: Slots = {}

    def slot(book: str | None, tier: Tier) -> trio.MemoryReceiveChannel[Wake]:
        slots[book, tier], wakes = trio.open_memory_channel[Wake](mailbox)
        return wakes

    async def supervise(book: str | None, actor: Actor, *arguments: object) -> None:
        """An actor that fails costs its own turns. Its exits keep firing, and other Books never notice."""
        reason = "its actor stopped"
        try:
            await actor(*arguments, to_gate)
        except Exception as error:
            reason = f"its actor failed: {described(error)}"[:REASON_LENGTH]
        await to_gate.send(ActorStopped(book, reason))

    for book in spec.books:
        tiers = {each.tier: seats[book.name, each.tier] for each in book.tiers if (book.name, each.tier) in seats}
        own = {tier: slot(book.name, tier) for tier in (Tier.OWNER, *tiers)}
        nursery.start_soon(supervise, book.name, book_actor, book, tiers, own, name=f"book {book.name}")
    if spec.pm and (None, Tier.PM) in seats:
        nursery.start_soon(supervise, None, run_tier, seats[None, Tier.PM], slot(None, Tier.PM), name="pm")
    return slots


def link_to(to_gate: trio.MemorySendChannel[ToGate]) -> Link:
    async def link(request: Request) -> Response:
        reply, response = trio.open_memory_channel[Response](1)
        await to_gate.send(OverseerRequest(request, reply))
        return await response.receive()

    return link
