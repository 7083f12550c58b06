"""The Pod: one nursery, which nothing outlives."""

from collections.abc import Awaitable, Callable, Iterator, Mapping

import trio

from kestrel_actors.book import run_book
from kestrel_actors.feed import run_feed
from kestrel_actors.gate import Gate, Observer
from kestrel_actors.messages import Gone, ToGate, Wake
from kestrel_actors.store import BusWriter
from kestrel_actors.tier import Seated, run_tier
from kestrel_runtime.core import Core
from kestrel_runtime.market.batch import Batch
from kestrel_runtime.spec import Tier
from kestrel_runtime.units import Ns

Actor = Callable[..., Awaitable[None]]
Seats = Mapping[tuple[str | None, Tier], Seated]


async def run_pod(
    core: Core,
    batches: Iterator[Batch],
    bus: BusWriter | None,
    observer: Observer,
    seats: Seats,
    mailbox: int = 1,
    until: Ns | None = None,
    book_actor: Actor = run_book,
) -> None:
    to_gate, inbox = trio.open_memory_channel[ToGate](mailbox)
    to_tape, tape = trio.open_memory_channel[Batch | None](mailbox)
    slots: dict[tuple[str | None, Tier], trio.MemorySendChannel[Wake]] = {}

    def slot(book: str | None, tier: Tier) -> trio.MemoryReceiveChannel[Wake]:
        slots[book, tier], wakes = trio.open_memory_channel[Wake](mailbox)
        return wakes

    async def supervise(book: str | None, actor: Actor, *arguments: object) -> None:
        """An actor that fails costs its own turns. Its exits keep firing, and other Books never notice."""
        reason = "its actor stopped"
        try:
            await actor(*arguments, to_gate)
        except Exception as error:
            reason = f"its actor failed: {type(error).__name__}"
        await to_gate.send(Gone(book, reason))

    async def gate() -> None:
        await Gate(core, bus, inbox, tape, slots, observer).run(until)
        nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(run_feed, batches, to_tape, name="feed")
        for book in core.pod.spec.books:
            tiers = {each.tier: seats[book.name, each.tier] for each in book.tiers}
            own = {tier: slot(book.name, tier) for tier in (Tier.OWNER, *tiers)}
            nursery.start_soon(supervise, book.name, book_actor, book, tiers, own, name=f"book {book.name}")
        if core.pod.spec.pm:
            nursery.start_soon(supervise, None, run_tier, seats[None, Tier.PM], slot(None, Tier.PM), name="pm")
        nursery.start_soon(gate, name="gate")
