"""A deck's Gate: it hosts the deck and writes its Bus, and nothing reaches either but through it.

The sweep, the page and an agent's server may each be a process with a Gate of its own. They take turns on the file,
and each reads what the others wrote before it decides anything.
"""

import secrets
from collections.abc import Callable
from typing import Any, TypeVar, TypeVarTuple

import trio
from cattrs import BaseValidationError

from kestrel_actors.runfile.bus_file import BusWriter, damaged
from kestrel_actors.support import clock
from kestrel_runtime import ENGINE
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.bus import codec
from kestrel_runtime.deck import decisions
from kestrel_runtime.deck.apply import apply
from kestrel_runtime.deck.events import DeckOpened
from kestrel_runtime.deck.state import Deck, Settings
from kestrel_runtime.deck.transaction import DeckTransaction
from kestrel_runtime.spec import RUNTIME, Author

T = TypeVar("T")
Args = TypeVarTuple("Args")


class DeckGate:
    def __init__(self, writer: BusWriter, settings: Settings) -> None:
        self._bus, self._settings, self._deck = writer, settings, Deck()
        self._one_at_a_time = trio.CapacityLimiter(1)

    async def ask(self, work: Callable[[DeckTransaction, *Args], T], *arguments: *Args, caller: Author = RUNTIME) -> T:
        """What `work` decides is on the disk before it returns, even if it ends in a refusal."""
        return await trio.to_thread.run_sync(self._deal, work, arguments, caller, limiter=self._one_at_a_time)

    async def read(self, view: Callable[[Deck], T]) -> T:
        return await self.ask(lambda transaction: view(transaction.deck))

    async def noted(self, key: str, more: dict[str, Any]) -> dict[str, Any]:
        """Add to one of the notes beside the Bus, and read it."""

        def update() -> dict[str, Any]:
            with self._bus.transaction():
                note: dict[str, Any] = (self._bus.noted(key) or {}) | more
                if more:
                    self._bus.note(key, note)
            return note

        return await trio.to_thread.run_sync(update, limiter=self._one_at_a_time)

    def _deal(self, work: Callable[[DeckTransaction, *Args], T], arguments: tuple[*Args], caller: Author) -> T:
        refusal = None
        try:
            with self._bus.transaction():
                self._catch_up()
                transaction = DeckTransaction(self._deck, self._settings, clock.now(), caller)
                if not self._deck.records:
                    transaction.emit(DeckOpened(secrets.token_hex(16), ENGINE), RUNTIME)
                decisions.expire(transaction, {})
                try:
                    result = work(transaction, *arguments)
                except KestrelError as error:
                    refusal = error
                if transaction.outbox:
                    self._bus.append(transaction.outbox)
        except BaseException:  # the deck may be ahead of the disk, so it is read again
            self._deck, self._bus.seq, self._bus.hash = Deck(), 0, codec.GENESIS
            raise
        if refusal:
            raise refusal
        return result

    def _catch_up(self) -> None:
        for record in self._bus.catch_up():
            try:
                apply(self._deck, record)
            except (ValueError, KeyError, BaseValidationError) as error:
                raise damaged(self._bus.path, f"event {record.seq} cannot stand: {error}") from None
