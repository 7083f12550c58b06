"""The live Feed, which is also the Pod's clock.

A stream sends only changes, so the core lets a quote stand until it is replaced. The Feed makes that safe: it starts
each from a snapshot, checks those that go quiet, and empties any that it can no longer vouch for.
"""

from collections.abc import Callable, Collection

import trio
from attrs import frozen

from kestrel_actors.faults import first_cause
from kestrel_actors.live.clock import Clock, Witness
from kestrel_actors.live.messages import TICK, Tick
from kestrel_actors.live.retrying import for_ever
from kestrel_actors.live.sink import OPTIONS, SHARES, Sink
from kestrel_actors.live.source import Lost, Source, Subscribe, as_ticks
from kestrel_actors.live.window import Interest, Window
from kestrel_runtime.market import calendar
from kestrel_runtime.market.contracts import INDEXES
from kestrel_runtime.market.ticks import Ticks
from kestrel_runtime.units import MINUTE, SECOND, Ns

SILENT_FOR, QUIET_FOR, MISSED_FOR = 60 * SECOND, 10 * SECOND, 3 * SECOND
LOOK_EVERY, POLL_EVERY, RETRY, SAMPLE = 0.25, 2.0, 5.0, 5
AFTER_THE_CLOSE = 15 * MINUTE


@frozen
class Outage:
    reason: str
    awaits: str = SHARES
    """The stream that must be heard again."""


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
        self.clock = Clock(machine, after, witness)
        self._source, self._symbols, self._sink = source, frozenset(symbols), Sink(symbols, self.clock, after)
        self._window, self._every = Window(source, self._sink), every
        self._now = self._connected_at = self._started_at = after
        self._connection = trio.CancelScope()
        self._outage: Outage | None = None
        self._owed = None if history is not None else since or calendar.at(calendar.session_for(after).day)
        """History is needed from here, once the stream is up."""
        self._gap: str | None = None
        """Why entries wait for that."""
        self._unlisted: str | None = None
        self._history: Ticks | None = None
        self._subscribed = frozenset[str]()
        self._asked: dict[str, Ns] = {}
        """When each symbol was last polled, since it was subscribed to."""
        if history is not None:
            self._sink.spots |= {history.symbols[row[0]]: row[6] for row in history.trades.tolist()}

    def want(self, interest: Interest) -> None:
        self._window.interest = interest

    async def run(self, ticks: trio.MemorySendChannel[Tick | None]) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(for_ever, self._connect)
            for task in (self.clock.keep, self._poll, self._fill_gaps):
                nursery.start_soon(task)
            while True:
                await trio.sleep(self._every)
                await ticks.send(self._tick())

    def _tick(self) -> Tick:
        sink, before, self._now = self._sink, self._now, self.clock()
        if self._now - before > SILENT_FOR:  # the machine has slept
            self._connected_at, self._asked, self._owed = self._now, {}, self._owed or before - MINUTE
        if calendar.local(self._now).date() != calendar.local(before).date():
            sink.standing.clear()
            self._asked.clear()
            self._window.show()
        if is_open := self._is_open():
            self._check_stream()
        history, self._history = self._history, None
        self._now, rows = sink.take()
        rows = rows.between(calendar.at(calendar.session_for(self._now).day) - 1, self._now)
        is_warm = bool(sink.heard[SHARES] or sink.polled[SHARES]) and self._window.is_listed and self._owed is None
        trouble = self._outage.reason if self._outage else self._gap or self._unlisted
        return Tick(
            self._now, rows, trouble if is_open else None, is_warm, history, self.clock.trouble, self.clock.alert()
        )

    def _is_open(self, late: Ns = 0) -> bool:
        today = calendar.session_for(self._now)
        return today.open <= self._now < today.close + late

    def _check_stream(self) -> None:
        sink, since = self._sink, max(calendar.session_for(self._now).open, self._connected_at)
        for kind in (SHARES, OPTIONS) if self._window.chosen else (SHARES,):
            is_silent = self._now - max(sink.heard[kind], since) > SILENT_FOR
            is_confirmed = self._now - sink.polled[kind] < SILENT_FOR
            if sink.heard[kind] < sink.missed[kind] < self._now - MISSED_FOR and not self._outage:
                self._lose(f"the feed has stopped sending changes to {kind}", kind)
            elif is_silent and (kind == SHARES or not is_confirmed):
                self._lose(f"the feed has sent no {kind} for {SILENT_FOR // SECOND}s", is_blind=not is_confirmed)

    def _lose(self, reason: str, awaits: str = SHARES, is_blind: bool = True) -> None:
        self._connected_at = self._now
        self._connection.cancel()
        if self._outage:
            return
        if is_blind:
            self._empty(self._symbols | self._window.chosen | self._window.interest.held)
            polled = f", but for a poll every {POLL_EVERY:g}s" * self._source.has_snapshots
            reason = f"{reason}. Stops are blind until it is back{polled}"
        self._outage, self._gap = Outage(reason, awaits), reason
        self._owed = self._owed or max(self._sink.heard[SHARES], self._started_at) - MINUTE

    def _empty(self, symbols: Collection[str]) -> None:
        standing = self._sink.standing
        self._sink.blank(each for each in symbols if each not in INDEXES and any(standing.get(each, (0,))[1:]))

    async def _connect(self) -> None:
        self._connected_at = self._now
        try:
            with trio.CancelScope() as self._connection:
                await self._source.stream(self._symbols, self._sink, self._follow)
        except* Lost as errors:
            self._lose(f"the feed is down: {first_cause(errors)}")

    async def _follow(self, subscribe: Subscribe) -> None:
        """What is held comes first, and does not wait for the chains to be listed."""
        sink, window, began = self._sink, self._window, self._now
        self._subscribed, self._asked = frozenset(), {}
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._list)
            while True:
                if (chosen := window.choose(calendar.session_for(self._now).day)) != self._subscribed:
                    await subscribe(chosen)
                    self._empty(self._subscribed - chosen)
                    changed, self._subscribed = self._subscribed ^ chosen, chosen
                    self._asked = {symbol: when for symbol, when in self._asked.items() if symbol not in changed}
                has_options = not chosen or max(sink.heard[OPTIONS], sink.polled[OPTIONS]) > began
                if self._outage and min(sink.heard[SHARES], sink.heard[self._outage.awaits]) > began and has_options:
                    self._outage, sink.missed = None, dict.fromkeys(sink.missed, 0)
                await trio.sleep(max(LOOK_EVERY, self._every))

    async def _list(self) -> None:
        while True:
            try:
                await self._window.read_chains(calendar.session_for(self._now).day)
                self._unlisted = None
            except Lost as error:
                self._unlisted = f"the feed's chains cannot be read: {error}"
            await trio.sleep(RETRY if self._unlisted else max(LOOK_EVERY, self._every))

    async def _poll(self) -> None:
        while True:
            await trio.sleep(max(LOOK_EVERY, self._every))
            if not (self._is_open(AFTER_THE_CLOSE) and (due := self._due())):
                continue
            asked = self._now
            try:
                await self._source.poll(due, self._sink, calendar.session_for(asked).open)
                self._asked |= dict.fromkeys(due, asked)
            except Lost:
                self._empty(due if self._outage else ())
                await trio.sleep(POLL_EVERY)

    def _due(self) -> set[str]:
        sink, now, has_snapshots = self._sink, self._now, self._source.has_snapshots
        watched, dropped, sink.dropped = self._symbols | self._window.guarding, sink.dropped, set()
        new = (self._symbols | self._subscribed) - (self._asked.keys() - dropped) if has_snapshots else frozenset()
        if self._outage:
            return {*new, *(x for x in watched if has_snapshots and now - self._asked.get(x, 0) >= POLL_EVERY * SECOND)}
        if now - max(sink.heard[OPTIONS], self._connected_at) > QUIET_FOR:
            watched |= frozenset(self._window.nearest[:SAMPLE])

        def is_quiet(symbol: str) -> bool:
            heard = sink.standing.get(symbol, (0,))[0]
            return now - max(heard, self._asked.get(symbol, 0), self._connected_at) > QUIET_FOR

        return {*new, *filter(is_quiet, watched - INDEXES)}

    async def _fill_gaps(self) -> None:
        while True:
            await trio.sleep(max(LOOK_EVERY, self._every))
            is_up = not self._outage and max(self._sink.heard[SHARES], self._sink.polled[SHARES]) > self._connected_at
            if self._owed is not None and is_up and self._window.is_listed:
                await self._fill_gap(self._owed)

    async def _fill_gap(self, start: Ns) -> None:
        end, connection = self.clock(), self._connection
        try:
            bars = await self._source.history(self._symbols, start, end) if start < end else []
        except Lost as error:
            self._gap = f"the feed's history cannot be read: {error}"
            await trio.sleep(RETRY)
        else:
            if connection is self._connection and not self._outage and self.clock() - end < 3 * SILENT_FOR:
                self._history, self._owed, self._gap = as_ticks(bars, end), None, None
