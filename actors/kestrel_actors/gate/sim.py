"""The Gate in a sim. It runs the core as far as its tape goes, and waits at each landing for that turn."""

import math
from collections import deque
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import trio

from kestrel_actors.gate.gate import Gate, Observer
from kestrel_actors.messages import TICK
from kestrel_actors.runfile.bus_file import BusWriter
from kestrel_runtime.base.units import Ns
from kestrel_runtime.bus.events import Record, Woke
from kestrel_runtime.core.core import Core, Need, Reply
from kestrel_runtime.market.batch import Batch

if TYPE_CHECKING:
    from kestrel_actors.gate.overseer_requests import OverseerRequests

ROWS_AT_ONCE, BATCHES_AT_ONCE = 100_000, 32
"""A message and a commit each cost as much as a small batch does."""
ATTENDED_STRIDE = 50
"""Short enough for a cockpit in this process to answer a key between steps."""


class SimGate(Gate[Core]):
    def __init__(
        self,
        core: Core,
        batches: Iterator[Batch],
        bus: BusWriter | None = None,
        observer: Observer | None = None,
        *,
        requests: "OverseerRequests | None" = None,
        recorded: Mapping[int, Reply] | None = None,
        until: Ns | None = None,
        mailbox: int = 1,
    ) -> None:
        """An overseer needs `requests`. In a replay, `recorded` turns answer the wakes."""
        super().__init__(core, observer, requests, mailbox)
        self._to_tape, self._tape = trio.open_memory_channel[list[Batch | None]](mailbox)
        self._in_hand: deque[Batch | None] = deque()
        self._batches, self._bus, self._recorded, self._until = batches, bus, recorded, until
        self._cut_at, self.ended = math.inf, trio.Event()

    async def feed(self) -> None:
        """The tape's days lie ready in its store, and a thread to fetch them would only fight the core for the lock."""
        while (batches := self._read())[-1]:
            await self._to_tape.send(batches)
        await self._to_tape.send(batches)

    def _read(self) -> list[Batch | None]:
        """None ends the tape."""
        batches, rows = list[Batch | None](), 0
        for batch in self._batches:
            batches.append(batch)
            if (rows := rows + batch.rows) >= ROWS_AT_ONCE or len(batches) == BATCHES_AT_ONCE:
                return batches
        return [*batches, None]

    async def run(self) -> None:
        while (need := self._step()) != Need.ENDED:
            if need == Need.TAPE:
                self._in_hand = self._in_hand or deque(await self._tape.receive())
                self.core.feed(self._in_hand.popleft())
            elif need == Need.REPLY:
                if self.core.due >= self._cut_at:
                    return  # the recorded run was stopped before this turn landed
                await self._collect_replies()
            elif need == Need.NOTHING:
                await self._listen(0)
            elif not self._requests:
                return
            elif not self._act():
                await self._listen(TICK)

    async def linger(self, left: trio.Event) -> None:
        self.ended.set()
        if self._requests:
            self._requests.end()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._serve)
            await left.wait()
            nursery.cancel_scope.cancel()

    def _step(self) -> Need:
        if not self._requests:
            need = self.core.advance(self._until)
            if need == Need.TAPE and self._in_hand:
                return need
        else:
            # Stopping just short of a turn that is not in yet lets the owner act while its model thinks.
            now = self.core.now
            landings = (each.woke.lands for each in self.wake_router.unanswered.values())
            hold = min((lands - 1 for lands in landings if lands > now), default=None)
            self._requests.held = hold == now
            need = self.core.advance(self._requests.stop(hold), ATTENDED_STRIDE)
        self._publish()
        return need

    def _write(self, records: list[Record]) -> None:
        if self._bus:
            self._bus.append(records)

    def _wake(self, records: list[Record]) -> None:
        if self._recorded is None:
            super()._wake(records)
            return
        for woke in (each.event for each in records if isinstance(each.event, Woke)):
            if woke.wake in self._recorded:
                self.core.answer(self._recorded[woke.wake])
            else:
                self._cut_at = min(self._cut_at, woke.lands)

    async def _collect_replies(self) -> None:
        """Wait for the turns that have come due. Taking them together keeps the Bus's commits large."""
        due = self.core.due
        while any(wake.woke.lands <= due for wake in self.wake_router.unanswered.values()):
            self._take(await self._inbox.receive())

    async def _listen(self, seconds: float) -> None:
        await trio.lowlevel.checkpoint()
        try:
            self._take(self._inbox.receive_nowait())
        except trio.WouldBlock:
            with trio.move_on_after(seconds):
                self._take(await self._inbox.receive())
