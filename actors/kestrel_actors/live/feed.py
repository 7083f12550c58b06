"""The live Feed. It stamps each row as it arrives, judges a source by the age of its data, and is the Pod's clock."""

from collections.abc import Callable, Collection
from datetime import date, timedelta

import trio

from kestrel_actors.faults import first_cause
from kestrel_actors.live import window
from kestrel_actors.live.messages import TICK, Tick
from kestrel_actors.live.retrying import for_ever
from kestrel_actors.live.source import Lost, Sink, Source, Subscribe, as_ticks
from kestrel_runtime.market import calendar
from kestrel_runtime.market.contracts import Option, option, product
from kestrel_runtime.market.ticks import Ticks
from kestrel_runtime.units import MINUTE, SECOND, Ns, Usd

SILENT_FOR = 60 * SECOND
LOOK_EVERY = 0.25
BEYOND = timedelta(45)


class Feed:
    def __init__(
        self, source: Source, symbols: Collection[str], clock: Callable[[], Ns], after: Ns, history: Ticks | None
    ) -> None:
        """`history` is what the Pod started with, if any could be had."""
        self._source, self._symbols, self._sink = source, symbols, Sink(symbols, clock, after)
        self._now = self._connected_at = after
        self._interest, self._window = window.Interest(), frozenset[str]()
        self._listed: dict[tuple[date, str, int], list[Option]] = {}
        self._chains, self._shown, self._shown_on = set[str](), set[str](), calendar.local(after).date()
        self._connection = trio.CancelScope()
        self._lost = None if history is not None else "the feed's history cannot be read"
        self._owed = calendar.at(calendar.session_for(after).day) if history is None else after - MINUTE
        """History is needed from here, once the feed is back."""
        self._history: Ticks | None = None
        if history is not None:
            self._sink.spots |= {history.symbols[row[0]]: row[6] for row in history.trades.tolist()}

    def want(self, interest: window.Interest) -> None:
        self._interest = interest
        if not self._chains:  # after a restart, an exit may need the quote that was recorded before it
            self._shown |= interest.quoted

    async def run(self, ticks: trio.MemorySendChannel[Tick | None]) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(for_ever, self._connect)
            while True:
                await trio.sleep(TICK)
                history, self._history = self._history, None
                self._show_chains()
                self._now, rows = self._sink.take()
                today = calendar.session_for(self._now)
                rows = rows.between(calendar.at(today.day) - 1, self._now)
                trouble = self._trouble(today) if today.open <= self._now < today.close else None
                await ticks.send(Tick(self._now, rows, trouble, bool(self._sink.heard["shares"]), history))

    def _show_chains(self) -> None:
        """Every strike, once a day and ahead of its quotes, or `atm` would be whichever was quoted first."""
        if (today := calendar.local(self._now).date()) != self._shown_on:
            self._shown, self._shown_on = set(), today
        if new := self._chains - self._shown:
            self._sink.blank(new)
            self._shown |= new

    def _trouble(self, today: calendar.Session) -> str | None:
        for kind, heard in self._sink.heard.items():
            if self._now - max(heard, today.open, self._connected_at) > SILENT_FOR and (
                kind == "shares" or self._window
            ):
                self._lose(f"the feed has sent no {kind} for {SILENT_FOR // SECOND}s")
                self._connected_at = self._now
                self._connection.cancel()
        return self._lost

    def _lose(self, reason: str) -> None:
        if not self._lost:
            self._owed = max(self._sink.heard["shares"] - MINUTE, self._owed)
        self._lost = self._lost or reason

    async def _connect(self) -> None:
        self._connected_at, self._window = self._now, frozenset()
        try:
            with trio.CancelScope() as self._connection:
                await self._source.stream(self._symbols, self._sink, self._follow)
        except* Lost as errors:
            self._lose(f"the feed is down: {first_cause(errors)}")

    async def _follow(self, subscribe: Subscribe) -> None:
        began, chosen_for, bounds = self._now, None, dict[str, tuple[Usd, Usd]]()
        while True:
            spots, today = dict(self._sink.spots), calendar.session_for(self._now).day
            moved = any(each not in bounds or abs(spots[each] - bounds[each][0]) > bounds[each][1] for each in spots)
            if moved or chosen_for != (self._interest, today):
                interest, _ = chosen_for = self._interest, today
                chains = window.chains(interest, await self._list(interest, today), today)
                chosen = window.choose(interest, chains, spots, self._source.limit)
                self._chains = {*chosen, *(each.symbol for chain in chains.values() for each in chain)}
                self._show_chains()
                if chosen != self._window:
                    await subscribe(chosen)
                    self._sink.blank(self._window - chosen)
                self._window = chosen
                bounds = {each: (spot, window.reach(chosen, each, spot)) for each, spot in spots.items()}
            heard = self._sink.heard
            if self._lost and heard["shares"] > began and (heard["options"] > began or not self._window):
                start, end = max(self._owed, calendar.at(today)), self._now
                bars = await self._source.history(self._symbols, start, end) if start < end else []
                self._history, self._lost = as_ticks(bars, end), None
            await trio.sleep(LOOK_EVERY)

    async def _list(self, interest: window.Interest, today: date) -> dict[str, list[Option]]:
        listed: dict[str, set[Option]] = {}
        self._listed = {key: found for key, found in self._listed.items() if key[0] == today}
        for root, dte in sorted(interest.chains):
            if (today, root, dte) not in self._listed and (spot := self._sink.spots.get(product(root).underlying)):
                first = today + timedelta(dte)
                found = map(option, await self._source.contracts(root, spot, first, first + BEYOND))
                self._listed[today, root, dte] = [each for each in found if each and each.root == root]
            listed.setdefault(root, set()).update(self._listed.get((today, root, dte), ()))
        return {root: list(found) for root, found in listed.items()}
