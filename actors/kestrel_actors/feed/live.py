"""The live Feed, which is also the Pod's clock. It keeps a stream open, and fills its gaps from history."""

from collections.abc import Callable, Collection, Iterator

import trio

from kestrel_actors.feed.market_clock import MarketClock, Witness
from kestrel_actors.feed.quote_buffer import SHARES, QuoteBuffer
from kestrel_actors.feed.quote_health import POLL_EVERY, SILENCE, SILENT_FOR, Outage, QuoteHealth
from kestrel_actors.feed.source import Lost, Source, Subscribe, as_ticks
from kestrel_actors.feed.subscriptions import Interest, Subscriptions
from kestrel_actors.messages import TICK, Tick, TickChannel
from kestrel_actors.support.backoff import for_ever
from kestrel_actors.support.errors import first_cause
from kestrel_runtime.base.units import MINUTE, Ns, span
from kestrel_runtime.bus.events import Alerted
from kestrel_runtime.market import calendar
from kestrel_runtime.market.tick_log import Ticks
from kestrel_runtime.state.apply_account import CLOCK

LOOK_EVERY, BETWEEN_POLLS, RETRY = 0.25, 0.75, 5.0
AFTER_THE_CLOSE = 15 * MINUTE


class Feed:
    def __init__(
        self,
        source: Source,
        symbols: Collection[str],
        machine: Callable[[], Ns],
        after: Ns,
        history: Ticks | None,
        since: Ns | None = None,
        witness: Witness | None = None,
        every: float = TICK,
    ) -> None:
        """`history` is what the Pod started with. If it had none in time, that is fetched from `since`."""
        self.clock = MarketClock(machine, after, witness)
        self._source, self._symbols, self._buffer = source, frozenset(symbols), QuoteBuffer(symbols, self.clock, after)
        self._subscriptions = Subscriptions(source, self._buffer)
        self._health = QuoteHealth(source, self._symbols, self._buffer, self._subscriptions)
        self._every, self._pause = every, max(every, LOOK_EVERY)
        self._now = self._connected_at = self._started_at = after
        self._connection, self._is_told_blind = trio.CancelScope(), False
        self._owed = None if history is not None else since or calendar.at(calendar.session_for(after).day)
        """History is needed from here, once the stream is up."""
        self._gap: str | None = None
        """Why entries wait for that."""
        self._unlisted: str | None = None
        self._history: Ticks | None = None
        if history is not None:
            self._buffer.spots |= {history.symbols[row[0]]: row[6] for row in history.trades.tolist()}

    def want(self, interest: Interest) -> None:
        self._subscriptions.interest = interest

    async def run(self, ticks: TickChannel) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(for_ever, self._connect)
            for task in (self.clock.keep, self._poll, self._fill_gaps):
                nursery.start_soon(task)
            while True:
                await trio.sleep(self._every)
                await ticks.send(self._tick())

    def _tick(self) -> Tick:
        buffer, before, self._now = self._buffer, self._now, self.clock()
        today = calendar.session_for(self._now)
        if self._now - before > SILENT_FOR:  # the machine has slept
            self._lose(Outage(SILENCE.format(SHARES)), before)
        if calendar.local(self._now).date() != calendar.local(before).date():
            buffer.latest.clear()
            self._health.start_afresh()
            self._subscriptions.show()
        if self._is_open() and (outage := self._health.check(self._now, max(today.open, self._connected_at))):
            self._lose(outage, buffer.heard[SHARES])
        history, self._history = self._history, None
        self._now, rows = buffer.take()
        rows = rows.between(calendar.at(calendar.session_for(self._now).day) - 1, self._now)
        is_heard = bool(buffer.heard[SHARES] or buffer.polled[SHARES])
        is_warm = is_heard and self._subscriptions.is_listed and self._owed is None
        trouble = self._gap or self._unlisted if self._is_open() else None
        return Tick(self._now, rows, trouble, is_warm, history, self.clock.trouble, tuple(self._alerts()))

    def _alerts(self) -> Iterator[Alerted]:
        if words := self.clock.alert():
            yield Alerted(CLOCK, words)
        outage, was_told = self._health.outage, self._is_told_blind
        self._is_told_blind = bool(outage and outage.is_blind and self._is_open(AFTER_THE_CLOSE))
        if outage and self._is_told_blind and not was_told:
            polled = (
                f", but for a poll every {span(POLL_EVERY)} while that answers" if self._source.has_snapshots else ""
            )
            yield Alerted("blind", f"stops are blind until the feed is back{polled}")

    def _is_open(self, late: Ns = 0) -> bool:
        today = calendar.session_for(self._now)
        return today.open <= self._now < today.close + late

    def _lose(self, outage: Outage, heard: Ns) -> None:
        self._connected_at = self._now
        self._connection.cancel()
        self._health.lose(outage)
        self._gap, self._owed = outage.reason, self._owed or max(heard, self._started_at) - MINUTE

    async def _connect(self) -> None:
        self._connected_at = self._now
        try:
            with trio.CancelScope() as self._connection:
                await self._source.stream(self._symbols, self._buffer, self._follow)
        except* Lost as errors:
            self._lose(Outage(f"the feed is down: {first_cause(errors)}"), self._buffer.heard[SHARES])

    async def _follow(self, subscribe: Subscribe) -> None:
        """What is held comes first, and does not wait for the chains to be listed."""
        health, began, subscribed = self._health, self._now, frozenset[str]()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._list)
            health.start_afresh()
            while True:
                if (chosen := self._subscriptions.choose(calendar.session_for(self._now).day)) != subscribed:
                    await subscribe(subscribed := chosen)
                    health.subscribe(chosen)
                health.recover(began)
                await trio.sleep(self._pause)

    async def _list(self) -> None:
        while True:
            try:
                await self._subscriptions.read_chains(calendar.session_for(self._now).day)
                self._unlisted = None
            except Lost as error:
                self._unlisted = f"the feed's chains cannot be read: {error}"
            await trio.sleep(RETRY if self._unlisted else self._pause)

    async def _poll(self) -> None:
        while True:
            await trio.sleep(self._pause)
            opened = calendar.session_for(self._now).open
            if self._is_open(AFTER_THE_CLOSE) and await self._health.poll(self._now, self._connected_at, opened):
                await trio.sleep(BETWEEN_POLLS)

    async def _fill_gaps(self) -> None:
        while True:
            await trio.sleep(self._pause)
            is_heard = max(self._buffer.heard[SHARES], self._buffer.polled[SHARES]) > self._connected_at
            if self._owed is not None and is_heard and self._subscriptions.is_listed and not self._health.outage:
                await self._fill_gap(self._owed)

    async def _fill_gap(self, start: Ns) -> None:
        end, connection = self.clock(), self._connection
        try:
            bars = await self._source.history(self._symbols, start, end) if start < end else []
        except Lost as error:
            self._gap = f"the feed's history cannot be read: {error}"
            await trio.sleep(RETRY)
        else:
            if connection is self._connection and not self._health.outage:
                self._history, self._owed, self._gap = as_ticks(bars, end), None, None
