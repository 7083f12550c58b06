"""What the Feed needs of a source of quotes, and where the source puts them."""

from collections.abc import Awaitable, Callable, Collection, Iterable
from datetime import date
from typing import Protocol

import numpy as np

from kestrel_runtime.market.batch import ABSENT, INVALID
from kestrel_runtime.market.contracts import INDEXES
from kestrel_runtime.market.ticks import Ticks
from kestrel_runtime.units import MINUTE, ONE, SECOND, Ns, Usd

TOO_LATE = 30 * SECOND
HIGHEST = 1e9

Bar = tuple[str, Ns, float, float, float, float, float, float]
"""A minute: its symbol, start, open, high, low, close, volume and average."""
Subscribe = Callable[[frozenset[str]], Awaitable[None]]


class Lost(Exception):
    """The source cannot be had just now."""


class Source(Protocol):
    """Any call may raise `Lost`."""

    limit: int
    """Of options at once."""

    async def history(self, symbols: Collection[str], start: Ns, end: Ns) -> list[Bar]: ...

    async def contracts(self, root: str, spot: Usd, first: date, last: date) -> list[str]:
        """At least the first expiry in that span."""

    async def stream(
        self, symbols: Collection[str], sink: "Sink", follow: Callable[[Subscribe], Awaitable[None]]
    ) -> None:
        """Once connected, it runs `follow` with a way to set which options it streams."""

    async def close(self) -> None: ...


def millionths(price: float) -> Usd:
    return round(price * ONE) if 0 <= price < HIGHEST else INVALID


def as_ticks(bars: Iterable[Bar], through: Ns) -> Ticks:
    """Each finished bar also gives a quote of no size, since spot follows quotes wherever a symbol has any."""
    symbols, quotes, trades = dict[str, int](), [], []
    for symbol, start, *prices, volume, average in bars:
        if (end := start + MINUTE) <= through and min(sides := list(map(millionths, prices))) > ABSENT:
            number = symbols.setdefault(symbol, len(symbols))
            trades.append((number, end, start, *sides, max(0, int(volume)), max(0, millionths(average)) or sides[-1]))
            quotes += [(number, end, sides[-1], sides[-1], 0, 0)] * (symbol not in INDEXES)
    return Ticks.of(symbols, quotes, trades)


class Sink:
    """Where a source puts its rows. It calls `arrive` before each message's."""

    def __init__(self, symbols: Collection[str], clock: Callable[[], Ns], after: Ns) -> None:
        self._symbols, self._clock = symbols, clock
        self._numbers, self._quotes, self._trades = dict[str, int](), list[int](), list[int]()
        self._stamp = self._after = after
        self.spots: dict[str, Usd] = {}
        self.heard = {"shares": 0, "options": 0}

    def arrive(self) -> Ns:
        """Returns the moment before which a row is too old to be news."""
        self._stamp = max(self._clock(), self._stamp, self._after + 1)
        return self._stamp - TOO_LATE

    def quote(self, symbol: str, bid: float, ask: float, bid_size: float, ask_size: float) -> None:
        number = self._numbers.setdefault(symbol, len(self._numbers))
        self._quotes += (number, self._stamp, millionths(bid), millionths(ask), _count(bid_size), _count(ask_size))

    def blank(self, symbols: Iterable[str]) -> None:
        """Empty quotes, which say that these are listed. They are no sign of life."""
        self.arrive()
        for symbol in sorted(symbols):
            self.quote(symbol, 0, 0, 0, 0)

    def trade(self, symbol: str, price: float, size: float) -> None:
        if (last := millionths(price)) > ABSENT:
            number = self._numbers.setdefault(symbol, len(self._numbers))
            self._trades += (number, self._stamp, self._stamp, last, last, last, last, _count(size), last)

    def take(self) -> tuple[Ns, Ticks]:
        now = self._after = max(self._clock(), self._stamp, self._after + 1)
        ticks = Ticks.of(self._numbers, self._quotes, self._trades)
        shares = [each for each in self._symbols if each in self._numbers]
        for symbol in shares:
            quotes, trades = (rows[rows[:, 0] == self._numbers[symbol]] for rows in (ticks.quotes, ticks.trades))
            prices = np.concatenate([trades[:, 6], quotes[:, 2]])
            if len(priced := prices[prices > ABSENT]):
                self.spots[symbol] = int(priced[-1])
        self.heard |= {"shares": now} if shares else {}
        sided = np.concatenate([ticks.quotes[ticks.quotes[:, 2:4].any(axis=1), 0], ticks.trades[:, 0]])
        self.heard |= {} if np.isin(sided, [self._numbers[each] for each in shares]).all() else {"options": now}
        self._numbers, self._quotes, self._trades = {}, [], []
        return now, ticks


def _count(size: float) -> int:
    return int(size) if 0 < size < HIGHEST else 0
