"""The Pod: one nursery, which nothing outlives."""

from collections.abc import Awaitable, Callable, Iterator

import trio

from kestrel_actors.book import run_book
from kestrel_actors.feed import run_feed
from kestrel_actors.gate import Gate, Observer
from kestrel_actors.messages import Gone, ToGate
from kestrel_actors.store import BusWriter
from kestrel_runtime.core import Core
from kestrel_runtime.events import Woke
from kestrel_runtime.market.batch import Batch
from kestrel_runtime.spec import BookSpec

BookActor = Callable[[BookSpec, trio.MemoryReceiveChannel[Woke], trio.MemorySendChannel[ToGate]], Awaitable[None]]


async def run_pod(
    core: Core,
    batches: Iterator[Batch],
    bus: BusWriter,
    observer: Observer,
    mailbox: int = 1,
    book_actor: BookActor = run_book,
) -> None:
    to_gate, inbox = trio.open_memory_channel[ToGate](mailbox)
    to_tape, tape = trio.open_memory_channel[Batch | None](mailbox)

    async def supervise(book: BookSpec, wakes: trio.MemoryReceiveChannel[Woke]) -> None:
        """A Book that fails costs its own turns. Its exits keep firing, and other Books never notice."""
        reason = "the Book's actor stopped"
        try:
            await book_actor(book, wakes, to_gate)
        except Exception as error:
            reason = f"the Book's actor failed: {type(error).__name__}"
        await to_gate.send(Gone(book.name, reason))

    async with trio.open_nursery() as nursery:
        nursery.start_soon(run_feed, batches, to_tape, name="feed")
        books = {}
        for book in core.pod.spec.books:
            books[book.name], wakes = trio.open_memory_channel[Woke](mailbox)
            nursery.start_soon(supervise, book, wakes, name=f"book {book.name}")

        async def gate() -> None:
            await Gate(core, bus, inbox, tape, books, observer).run()
            nursery.cancel_scope.cancel()

        nursery.start_soon(gate, name="gate")
