"""The Gate: it hosts the core and writes the Bus, and nothing reaches either but through it."""

import math
from collections.abc import Callable, Mapping

import trio
from attrs import define

from kestrel_actors.gate.overseer_requests import OverseerRequests
from kestrel_actors.gate.wake_router import WakeRouter
from kestrel_actors.messages import OverseerRequest, ToGate, VenueEvent
from kestrel_actors.runfile.bus_file import BusWriter
from kestrel_runtime.base.units import Ns
from kestrel_runtime.bus.events import Record, Woke
from kestrel_runtime.core.core import Core, Need, Reply
from kestrel_runtime.market.batch import Batch

TICK = 0.05
ATTENDED_STRIDE = 50
"""Short enough for a cockpit in this process to answer a key between steps."""

Observer = Callable[[list[Record]], None]


@define
class Gate:
    core: Core
    bus: BusWriter | None
    inbox: trio.MemoryReceiveChannel[ToGate]
    tape: trio.MemoryReceiveChannel[Batch | None]
    wake_router: WakeRouter
    observer: Observer
    overseer_requests: OverseerRequests | None = None
    recorded: Mapping[int, Reply] | None = None
    """In a replay, these answer the wakes."""
    _cut_at: float = math.inf

    async def run(self, until: Ns | None = None) -> None:
        while (need := self._step(until)) != Need.ENDED:
            if need == Need.TAPE:
                self.core.feed(await self.tape.receive())
            elif need == Need.REPLY:
                if self.core.due >= self._cut_at:
                    return  # the recorded run was stopped before this turn landed
                await self._collect_replies()
            elif need == Need.NOTHING:
                await self._listen(0)
            elif not self.overseer_requests:
                return
            elif acted := self.overseer_requests.act():
                self._publish()
                if isinstance(acted, OverseerRequest):
                    self.overseer_requests.done(acted)
            else:
                await self._listen(TICK)

    async def linger(self) -> None:
        """After the run, for those who are still looking."""
        if self.overseer_requests:
            self.overseer_requests.end()
            async for message in self.inbox:
                self._take(message)

    def _step(self, until: Ns | None) -> Need:
        if not self.overseer_requests:
            need = self.core.advance(until)
        else:
            # Stopping just short of a turn that is not in yet lets the owner act while its model thinks.
            now, stop = self.core.ctx.now, self.overseer_requests.stop()
            hold = min(
                (each.woke.lands - 1 for each in self.wake_router.unanswered.values() if each.woke.lands > now),
                default=None,
            )
            self.overseer_requests.held = hold == now
            need = self.core.advance(
                min((each for each in (stop, hold) if each is not None), default=None), ATTENDED_STRIDE
            )
        self._publish()
        return need

    def _publish(self) -> None:
        """Write what the core has decided, and only then tell others."""
        if records := self.core.take():
            if self.bus:
                self.bus.append(records)
            self.observer(records)
        if self.recorded is None:
            self.wake_router.wake(records)
            return
        for woke in (each.event for each in records if isinstance(each.event, Woke)):
            if woke.wake in self.recorded:
                self.core.answer(self.recorded[woke.wake])
            else:
                self._cut_at = min(self._cut_at, woke.lands)

    async def _collect_replies(self) -> None:
        """Wait for the turns that have come due. Taking them together keeps the Bus's commits large."""
        due = self.core.due
        while any(wake.woke.lands <= due for wake in self.wake_router.unanswered.values()):
            self._take(await self.inbox.receive())

    async def _listen(self, seconds: float) -> None:
        await trio.lowlevel.checkpoint()
        try:
            self._take(self.inbox.receive_nowait())
        except trio.WouldBlock:
            with trio.move_on_after(seconds):
                self._take(await self.inbox.receive())

    def _take(self, message: ToGate) -> None:
        if isinstance(message, OverseerRequest):
            if self.overseer_requests:
                self.overseer_requests.attend(message)
        elif not isinstance(message, VenueEvent):
            self.wake_router.take(message)
