"""A recorded tape, played as if it were today's. Its rows keep their stamps, and its nights are skipped."""

from collections.abc import Iterator

import trio
from attrs import frozen

from kestrel_actors.feed.subscriptions import Interest
from kestrel_actors.messages import TICK, Tick, TickChannel
from kestrel_runtime.base.units import SECOND, Ns
from kestrel_runtime.market import calendar
from kestrel_runtime.market.batch import Batch
from kestrel_runtime.market.tick_log import Ticks


@frozen
class PacedTape:
    batches: Iterator[Batch]
    after: Ns
    speed: int

    def want(self, interest: Interest) -> None:
        """It gives every row that it has."""

    async def run(self, ticks: TickChannel) -> None:
        now = self.after
        while batch := await trio.to_thread.run_sync(next, self.batches, None):
            today, began = calendar.session_by(batch.day), trio.current_time()
            start = later = max(now + 1, today.open)
            while now < today.end:
                await ticks.send(Tick(later, Ticks.from_batch(batch.between(now, later))))
                await trio.sleep(TICK)
                now, later = later, min(start + round((trio.current_time() - began) * self.speed * SECOND), today.end)
        await ticks.send(None)
