"""Prices: from the cache, then Finnhub, then whatever the deck's files say. Each says where and when it is from."""

from collections.abc import Callable, Iterable

import trio
from attrs import astuple, define

from kestrel_actors.deck.finnhub import Finnhub, Unavailable
from kestrel_actors.deck.gate import DeckGate
from kestrel_actors.support import clock
from kestrel_runtime.base.units import DAY, MINUTE, Ns
from kestrel_runtime.deck.events import Price, Prices
from kestrel_runtime.deck.watches import is_open

CACHED_FOR, LIVE_FOR = MINUTE, 5 * MINUTE
FAULTS_IN_A_ROW = 2


@define
class PriceSource:
    gate: DeckGate
    finnhub: Finnhub | None
    fallback: Callable[[], Prices]
    fault: str | None = None
    """What went wrong with Finnhub the last time."""

    async def prices(self, symbols: Iterable[str], within: float = 900, fresh: bool = False) -> dict[str, Price]:
        """What has not come within `within` seconds falls back."""
        symbols = dict.fromkeys(symbols)
        cache = await self.gate.noted("quotes", {}) if self.finnhub else {}
        due = [each for each in symbols if fresh or not 0 <= clock.now() - cache.get(each, [0])[0] < CACHED_FOR]
        if self.finnhub and due:
            found = await self._fetch(self.finnhub, due, within)
            kept = await self.gate.noted("quotes", found)
            cache = found if fresh else kept
        others, now = self.fallback(), clock.now()
        return {symbol: _best(symbol, cache.get(symbol, []), others.get(symbol), now) for symbol in symbols}

    async def _fetch(self, finnhub: Finnhub, symbols: list[str], within: float) -> dict[str, list[int]]:
        found, faults, self.fault = {}, 0, None
        with trio.move_on_after(within):
            for symbol in symbols:
                try:
                    quote, faults = await finnhub.quote(symbol), 0
                    found[symbol] = [clock.now(), *(astuple(quote) if quote else ())]
                except Unavailable as error:
                    self.fault, faults = str(error), faults + 1
                    if faults >= FAULTS_IN_A_ROW:
                        break
        return found


def _best(symbol: str, cached: list[int], other: Price | None, now: Ns) -> Price:
    if len(cached) > 1 and now - cached[0] < DAY:
        fetched, value, previous_close, ts = cached
        is_current = now - fetched < LIVE_FOR
        if is_current or not other or (other.ts or 0) < ts:
            # An old reply's previous close may be another day's, and a watch must not trip on it.
            live = is_current and is_open(now) and abs(now - ts) < LIVE_FOR
            return Price(symbol, value, previous_close if is_current else None, "finnhub", ts, live)
    return other or Price.missing(symbol)
