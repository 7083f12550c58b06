"""The Gate: it hosts the core and writes the Bus, and nothing reaches either but through it."""

from collections.abc import Callable

import trio
from attrs import define, field

from kestrel_actors.messages import Gone, ToGate
from kestrel_actors.store import BusWriter
from kestrel_runtime.core import Core, Need, Reply
from kestrel_runtime.events import Record, Woke
from kestrel_runtime.market.batch import Batch
from kestrel_runtime.spec import Author

Observer = Callable[[list[Record]], None]


@define
class Gate:
    core: Core
    bus: BusWriter
    inbox: trio.MemoryReceiveChannel[ToGate]
    tape: trio.MemoryReceiveChannel[Batch | None]
    books: dict[str, trio.MemorySendChannel[Woke]]
    observer: Observer
    _unanswered: dict[int, tuple[str, Woke]] = field(factory=dict)
    _gone: dict[str, str] = field(factory=dict)

    async def run(self) -> None:
        while (need := self._step()) != Need.ENDED:
            if need == Need.TAPE:
                self.core.feed(await self.tape.receive())
            elif need == Need.REPLY:
                await self._collect_replies()
            else:
                await trio.lowlevel.checkpoint()

    def _step(self) -> Need:
        """Decide, write, and only then tell others."""
        need = self.core.advance()
        if records := self.core.take():
            self.bus.append(records)
            self.observer(records)
        for record in records:
            if isinstance(record.event, Woke) and record.book:
                self._wake(record.book, record.event)
        return need

    def _wake(self, book: str, wake: Woke) -> None:
        if book in self._gone:
            self.core.answer(Reply(wake.wake, Author(wake.tier), None, self._gone[book]))
        else:
            self._unanswered[wake.wake] = (book, wake)
            # Waiting here could deadlock with a Book that waits on us. The core keeps one wake a tier outstanding.
            self.books[book].send_nowait(wake)

    async def _collect_replies(self) -> None:
        """Wait for the turns that have come due. Taking them together keeps the Bus's commits large."""
        while any(wake.lands <= self.core.due for _, wake in self._unanswered.values()):
            message = await self.inbox.receive()
            if isinstance(message, Gone):
                self._gone[message.book] = message.reason
                for number in [number for number, (book, _) in self._unanswered.items() if book == message.book]:
                    self._wake(*self._unanswered.pop(number))
            elif self._unanswered.pop(message.wake, None):
                self.core.answer(message)
