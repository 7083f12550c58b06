"""The Gate: it hosts the core and writes the Bus, and nothing reaches either but through it."""

from collections.abc import Callable

import trio
from attrs import define, field

from kestrel_actors.messages import Gone, ToGate, Wake
from kestrel_actors.store import BusWriter
from kestrel_runtime.core import Core, Need, Reply
from kestrel_runtime.events import Record, Woke
from kestrel_runtime.market.batch import Batch
from kestrel_runtime.spec import Author, Tier
from kestrel_runtime.units import Ns

Observer = Callable[[list[Record]], None]


@define
class Gate:
    core: Core
    bus: BusWriter | None
    inbox: trio.MemoryReceiveChannel[ToGate]
    tape: trio.MemoryReceiveChannel[Batch | None]
    slots: dict[tuple[str | None, Tier], trio.MemorySendChannel[Wake]]
    observer: Observer
    _unanswered: dict[int, Wake] = field(factory=dict)
    _gone: dict[str | None, str] = field(factory=dict)

    async def run(self, until: Ns | None = None) -> None:
        while (need := self._step(until)) not in (Need.ENDED, Need.PAUSED):
            if need == Need.TAPE:
                self.core.feed(await self.tape.receive())
            elif need == Need.REPLY:
                await self._collect_replies()
            else:
                await trio.lowlevel.checkpoint()

    def _step(self, until: Ns | None) -> Need:
        """Decide, write, and only then tell others."""
        need = self.core.advance(until)
        if records := self.core.take():
            if self.bus:
                self.bus.append(records)
            self.observer(records)
        for record in records:
            if isinstance(record.event, Woke):
                self._wake(Wake(record.book, record.ts, record.event, self.core.calls.get(record.event.wake)))
        return need

    def _wake(self, wake: Wake) -> None:
        number, tier = wake.woke.wake, wake.woke.tier
        if wake.book in self._gone:
            self.core.answer(Reply(number, Author(tier), None, self._gone[wake.book]))
        else:
            self._unanswered[number] = wake
            # Waiting here could deadlock with a Book that waits on us. The core keeps one wake a tier outstanding.
            self.slots[wake.book, tier].send_nowait(wake)

    async def _collect_replies(self) -> None:
        """Wait for the turns that have come due. Taking them together keeps the Bus's commits large."""
        due = self.core.due
        while any(wake.woke.lands <= due for wake in self._unanswered.values()):
            message = await self.inbox.receive()
            if isinstance(message, Gone):
                self._gone[message.book] = message.reason
                for number in [number for number, wake in self._unanswered.items() if wake.book == message.book]:
                    self._wake(self._unanswered.pop(number))
            elif self._unanswered.pop(message.wake, None):
                self.core.answer(message)
