"""The Feed: batches of tape, read off the event loop's thread."""

from collections.abc import Iterator

import trio

from kestrel_runtime.market.batch import Batch


async def run_feed(batches: Iterator[Batch], tape: trio.MemorySendChannel[Batch | None]) -> None:
    while batch := await trio.to_thread.run_sync(next, batches, None):
        await tape.send(batch)
    await tape.send(None)
