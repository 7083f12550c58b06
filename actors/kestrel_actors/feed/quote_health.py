"""Which quotes may stand.

A stream sends only changes, so the core lets a quote stand until it is replaced. That is safe only because each starts
from a snapshot, those that go quiet are checked, and any that nobody can vouch for is emptied.
"""

from collections.abc import Collection

from attrs import frozen

from kestrel_actors.feed.quote_buffer import OPTIONS, SHARES, QuoteBuffer
from kestrel_actors.feed.source import Lost, Source
from kestrel_actors.feed.subscriptions import Subscriptions
from kestrel_runtime.base.units import SECOND, Ns
from kestrel_runtime.market.contracts import INDEXES

SILENT_FOR, QUIET_FOR, MISSED_FOR, POLL_EVERY = 60 * SECOND, 10 * SECOND, 3 * SECOND, 2 * SECOND
SAMPLE = 5
SILENCE = f"the feed has sent no {{}} for {SILENT_FOR // SECOND}s"


@frozen
class Outage:
    reason: str
    is_blind: bool = True
    """Not where snapshots show that a silent stream has missed nothing."""
    awaits: str = SHARES
    """The stream that must be heard again."""


class QuoteHealth:
    def __init__(
        self, source: Source, symbols: frozenset[str], buffer: QuoteBuffer, subscriptions: Subscriptions
    ) -> None:
        self._source, self._symbols, self._buffer, self._subscriptions = source, symbols, buffer, subscriptions
        self.outage: Outage | None = None
        self.subscribed = frozenset[str]()
        self._asked: dict[str, Ns] = {}
        """When each symbol was last polled, since it was subscribed to."""

    def start_afresh(self) -> None:
        self._asked = {}

    def subscribe(self, chosen: frozenset[str]) -> None:
        self._empty(self.subscribed - chosen)
        changed, self.subscribed = self.subscribed ^ chosen, chosen
        self._asked = {symbol: when for symbol, when in self._asked.items() if symbol not in changed}

    def check(self, now: Ns, since: Ns) -> Outage | None:
        """What is wrong with a stream that has been open since then."""
        buffer, dropped, self._buffer.dropped = self._buffer, self._buffer.dropped, set()
        for symbol in () if self.outage else dropped:
            self._empty([symbol])
            self._asked.pop(symbol, None)
        is_blind = self.outage and self.outage.is_blind
        for kind in (SHARES, OPTIONS) if self._subscriptions.chosen else (SHARES,):
            is_confirmed = now - buffer.polled[kind] < SILENT_FOR
            if buffer.heard[kind] < buffer.missed[kind] < now - MISSED_FOR and not is_blind:
                return Outage(f"the feed has stopped sending changes to {kind}", awaits=kind)
            if now - max(buffer.heard[kind], since) > SILENT_FOR and (kind == SHARES or not is_confirmed):
                return Outage(SILENCE.format(kind), is_blind=not is_confirmed)
        return None

    def lose(self, outage: Outage) -> None:
        """It may come again before the stream is back. What is being polled by then is as good as its last poll."""
        if outage.is_blind:
            self._empty(self._buffer.latest.keys() - (self._polled() if self.outage else ()))
        if not self.outage or outage.is_blind > self.outage.is_blind:
            self.outage = outage

    def recover(self, since: Ns) -> None:
        """If the stream that was opened then has been heard."""
        buffer = self._buffer
        has_options = not self.subscribed or max(buffer.heard[OPTIONS], buffer.polled[OPTIONS]) > since
        if self.outage and min(buffer.heard[SHARES], buffer.heard[self.outage.awaits]) > since and has_options:
            self.outage, buffer.missed = None, dict.fromkeys(buffer.missed, 0)

    async def poll(self, now: Ns, since: Ns, opened: Ns) -> bool:
        """Returns whether it asked for anything."""
        if due := self._due(now, since):
            asked, subscribed = self._asked, self.subscribed
            try:
                await self._source.poll(due, self._buffer, opened)
                asked |= dict.fromkeys(due, now)
            except Lost:
                self._empty(due & self._polled() if self.outage else ())
            self._empty(subscribed - self.subscribed)  # no change will come for those dropped while it asked
        return bool(due)

    def _polled(self) -> frozenset[str]:
        """In an outage."""
        return self._symbols | self._subscriptions.guarding if self._source.has_snapshots else frozenset()

    def _due(self, now: Ns, since: Ns) -> set[str]:
        buffer, asked, watched = self._buffer, self._asked, self._symbols | self._subscriptions.guarding
        new = {each for each in self._symbols | self.subscribed if self._source.has_snapshots and each not in asked}
        if self.outage:
            return new | {each for each in self._polled() if now - asked.get(each, 0) >= POLL_EVERY}
        if now - max(buffer.heard[OPTIONS], since) > QUIET_FOR:
            watched |= frozenset(self._subscriptions.nearest[:SAMPLE])
        heard = {each: max(buffer.latest.get(each, (0,))[0], asked.get(each, 0), since) for each in watched - INDEXES}
        return new | {symbol for symbol, when in heard.items() if now - when > QUIET_FOR}

    def _empty(self, symbols: Collection[str]) -> None:
        latest = self._buffer.latest
        self._buffer.blank([each for each in symbols if any(latest.get(each, (0,))[1:])])
