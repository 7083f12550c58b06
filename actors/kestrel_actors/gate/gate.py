"""The Gate: it hosts the core and writes the Bus, and nothing changes either but through it.

This is what a sim's Gate and a live one share. They differ in what moves time on.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import TYPE_CHECKING, Generic, TypeVar

import trio

from kestrel_actors.gate.wake_router import WakeRouter
from kestrel_actors.messages import ActorStopped, OverseerRequest, ToGate
from kestrel_runtime.bus.events import Record
from kestrel_runtime.core.core import Core, Reply

if TYPE_CHECKING:  # most sims have neither, and start sooner without them
    from kestrel_actors.gate.overseer_requests import OverseerRequests
    from kestrel_actors.venue.venue import Venue

Observer = Callable[[list[Record]], None]
C = TypeVar("C", bound=Core)


class Gate(ABC, Generic[C]):
    venue: "Venue | None" = None

    def __init__(
        self, core: C, observer: Observer | None, requests: "OverseerRequests | None", mailbox: int = 1
    ) -> None:
        self.core, self._observer, self._requests = core, observer, requests
        self.mailbox, self._inbox = trio.open_memory_channel[ToGate](mailbox)
        self.wake_router = WakeRouter(core, mailbox)

    def started(self) -> AbstractAsyncContextManager[None]:
        """Entered before any other actor starts, and left after all have stopped."""
        return nullcontext()

    @abstractmethod
    async def feed(self) -> None:
        """The Feed's actor, which sends on a channel of its own."""

    @abstractmethod
    async def run(self) -> None: ...

    @abstractmethod
    async def linger(self, left: trio.Event) -> None:
        """After the run, for an overseer that has not yet `left`."""

    def _publish(self) -> None:
        """Write what the core has decided, and only then tell others."""
        while records := self.core.take():
            self._write(records)
            self._tell(records)

    @abstractmethod
    def _write(self, records: list[Record]) -> None: ...

    def _tell(self, records: list[Record]) -> None:
        if self._observer:
            self._observer(records)
        self._wake(records)

    def _wake(self, records: list[Record]) -> None:
        self.wake_router.wake(records)

    async def _serve(self) -> None:
        async for message in self._inbox:
            self._take(message)

    def _take(self, message: ToGate) -> None:
        if isinstance(message, Reply | ActorStopped):
            self.wake_router.take(message)
        elif isinstance(message, OverseerRequest) and self._requests:
            self._requests.attend(message)

    def _act(self) -> bool:
        """Carry out an owner's act, if one is waiting. It is answered once it is written."""
        if not (self._requests and (acted := self._requests.act())):
            return False
        self._publish()
        if isinstance(acted, OverseerRequest):
            self._requests.done(acted)
        return True
