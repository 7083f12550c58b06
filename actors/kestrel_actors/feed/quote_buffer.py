"""Where a source puts its rows. Each is stamped as it arrives."""

from collections.abc import Collection, Iterable

from kestrel_actors.feed.market_clock import MarketClock
from kestrel_runtime.base.units import ONE, SECOND, Ns, Usd
from kestrel_runtime.market.batch import ABSENT, INVALID
from kestrel_runtime.market.tick_log import Ticks

TOO_LATE = 30 * SECOND
HIGHEST = 1e9
SHARES, OPTIONS = "shares", "options"


def as_price(price: float) -> Usd:
    return round(price * ONE) if 0 <= price < HIGHEST else INVALID


class QuoteBuffer:
    """A source calls `arrive` before each message's rows."""

    def __init__(self, symbols: Collection[str], clock: MarketClock, after: Ns) -> None:
        self._symbols, self.clock = frozenset(symbols), clock
        self._numbers, self._quotes, self._trades = dict[str, int](), list[int](), list[int]()
        self._stamp = self._after = after
        self.spots: dict[str, Usd] = {}
        self.latest: dict[str, tuple[Ns, float, float]] = {}
        """Today's symbols, each with when its quote was last heard of, and its sides."""
        self.heard = {SHARES: 0, OPTIONS: 0}
        """On the stream."""
        self.polled = {SHARES: 0, OPTIONS: 0}
        self.missed = {SHARES: 0, OPTIONS: 0}
        """When a change first proved to be missing, since the stream was last heard."""
        self.dropped: set[str] = set()

    def arrive(self) -> Ns:
        """Returns the stamp before which a row is too old to be news."""
        self._stamp = max(self.clock(), self._stamp, self._after + 1)
        return self.clock.known - TOO_LATE

    def quote(self, symbol: str, bid: float, ask: float, bid_size: float, ask_size: float) -> None:
        self._add(symbol, bid, ask, bid_size, ask_size)
        self.heard[self._kind(symbol)] = self._stamp

    def snapshot(self, asked: Ns, symbol: str, bid: float, ask: float, bid_size: float, ask_size: float) -> None:
        """What the stream has said since it was `asked` for is newer."""
        kind, (heard, *sides) = self._kind(symbol), self.latest.get(symbol, (0, 0, 0))
        if heard <= asked or not any(sides):
            if any(sides) and sides != [bid, ask] and self.heard[kind] <= asked:
                self._miss(kind)
            self._add(symbol, bid, ask, bid_size, ask_size)
        self.polled[kind] = self._stamp

    def drop(self, symbol: str) -> None:
        """A quote came too late to be believed, so the one that stands is wrong."""
        self.dropped.add(symbol)
        self._miss(self._kind(symbol))

    def _miss(self, kind: str) -> None:
        if self.missed[kind] <= self.heard[kind]:
            self.missed[kind] = self._stamp

    def blank(self, symbols: Iterable[str]) -> None:
        """Empty quotes, which say that these are listed, and that no price is known."""
        self.arrive()
        for symbol in sorted(symbols):
            self._add(symbol, 0, 0, 0, 0)

    def trade(self, symbol: str, price: float, size: float, is_streamed: bool = True) -> None:
        if (last := as_price(price)) > ABSENT:
            number = self._numbers.setdefault(symbol, len(self._numbers))
            self._trades += (number, self._stamp, self._stamp, last, last, last, last, _count(size), last)
            self.spots[symbol] = last
            if is_streamed:
                self.heard[self._kind(symbol)] = self._stamp

    def take(self) -> tuple[Ns, Ticks]:
        now = self._after = max(self.clock(), self._stamp, self._after + 1)
        ticks = Ticks.of(self._numbers, self._quotes, self._trades)
        self._numbers, self._quotes, self._trades = {}, [], []
        return now, ticks

    def _kind(self, symbol: str) -> str:
        return SHARES if symbol in self._symbols else OPTIONS

    def _add(self, symbol: str, bid: float, ask: float, bid_size: float, ask_size: float) -> None:
        number = self._numbers.setdefault(symbol, len(self._numbers))
        self._quotes += (number, self._stamp, as_price(bid), as_price(ask), _count(bid_size), _count(ask_size))
        self.latest[symbol] = self._stamp, bid, ask
        if symbol in self._symbols and 0 < bid < HIGHEST:
            self.spots[symbol] = as_price(bid)


def _count(size: float) -> int:
    return int(size) if 0 < size < HIGHEST else 0
