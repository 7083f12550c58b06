"""What the Feed needs of a source of quotes."""

from collections.abc import Awaitable, Callable, Collection, Iterable
from datetime import date
from typing import Protocol

from kestrel_actors.feed.quote_buffer import QuoteBuffer, as_price
from kestrel_runtime.base.units import MINUTE, Ns, Usd
from kestrel_runtime.market.batch import ABSENT
from kestrel_runtime.market.contracts import INDEXES
from kestrel_runtime.market.tick_log import Ticks

Bar = tuple[str, Ns, float, float, float, float, float, float]
"""A minute: its symbol, start, open, high, low, close, volume and average."""
Subscribe = Callable[[frozenset[str]], Awaitable[None]]
Follow = Callable[[Subscribe], Awaitable[None]]


class Lost(Exception):
    """The source cannot be had just now."""


class Source(Protocol):
    """Any call may raise `Lost`."""

    limit: int
    """Of options at once."""
    has_snapshots: bool
    """If not, each subscription begins with the quote that stands, and nothing can be had without the stream."""

    async def history(self, symbols: Collection[str], start: Ns, end: Ns) -> list[Bar]: ...

    async def contracts(self, root: str, spot: Usd, first: date, last: date) -> list[str]:
        """At least the first expiry in that span."""

    async def stream(self, symbols: Collection[str], buffer: QuoteBuffer, follow: Follow) -> None:
        """Once connected, it runs `follow` with a way to set which options it streams."""

    async def poll(self, symbols: Collection[str], buffer: QuoteBuffer, since: Ns) -> None:
        """Have the standing quote of each sent to the buffer again, unless it was made before `since`."""

    async def time(self, symbols: Collection[str] = ()) -> Ns | None:
        """By the service's clock, or else by these symbols' stamps if they are ticking."""

    async def close(self) -> None: ...


def as_ticks(bars: Iterable[Bar], through: Ns) -> Ticks:
    """Each finished bar also gives a quote of no size, since spot follows quotes wherever a symbol has any."""
    symbols, quotes, trades = dict[str, int](), [], []
    for symbol, start, *prices, volume, average in bars:
        if (end := start + MINUTE) <= through and min(sides := list(map(as_price, prices))) > ABSENT:
            number = symbols.setdefault(symbol, len(symbols))
            trades.append((number, end, start, *sides, max(0, int(volume)), max(0, as_price(average)) or sides[-1]))
            if symbol not in INDEXES:
                quotes.append((number, end, sides[-1], sides[-1], 0, 0))
    return Ticks.of(symbols, quotes, trades)
