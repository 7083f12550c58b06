"""The Gate's side of a wake: out to a tier's slot, and back as a reply."""

from collections.abc import Iterable

import trio
from attrs import define, field

from kestrel_actors.messages import ActorStopped, Wake, WakeChannel
from kestrel_runtime.bus.events import Record, Woke
from kestrel_runtime.core.core import Core, Reply
from kestrel_runtime.spec import Author, Place, Tier


@define
class WakeRouter:
    core: Core
    mailbox: int
    unanswered: dict[int, Wake] = field(factory=dict)
    _slots: dict[Place, trio.MemorySendChannel[Wake]] = field(factory=dict)
    _gone: dict[str | None, str] = field(factory=dict)

    def open_slot(self, book: str | None, tier: Tier) -> WakeChannel:
        self._slots[book, tier], wakes = trio.open_memory_channel[Wake](self.mailbox)
        return wakes

    def wake(self, records: Iterable[Record]) -> None:
        for record in records:
            if isinstance(record.event, Woke):
                self._send(Wake(record.book, record.ts, record.event, self.core.calls.get(record.event.wake)))

    def take(self, message: Reply | ActorStopped) -> None:
        if isinstance(message, ActorStopped):
            self._gone[message.book] = message.reason
            for number in [number for number, wake in self.unanswered.items() if wake.book == message.book]:
                self._send(self.unanswered.pop(number))
        elif self.unanswered.pop(message.wake, None):
            self.core.answer(message)

    def _send(self, wake: Wake) -> None:
        number, tier = wake.woke.wake, wake.woke.tier
        if wake.book in self._gone or (wake.book, tier) not in self._slots:
            reason = self._gone.get(wake.book, "its model is not seated")
            self.core.answer(Reply(number, Author(tier), None, reason, is_fault=wake.book in self._gone))
        else:
            self.unanswered[number] = wake
            # Waiting here could deadlock with a Book that waits on us. The core keeps one wake a tier outstanding.
            self._slots[wake.book, tier].send_nowait(wake)
