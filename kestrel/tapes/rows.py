"""Rows of many symbols in flat columns, and how a day of them becomes a batch."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from datetime import date, timedelta
from fractions import Fraction
from itertools import pairwise
from typing import Generic

import numpy as np
from attrs import define, field, frozen
from numpy.typing import NDArray

from kestrel_runtime.base.units import Ns, Usd
from kestrel_runtime.market import calendar
from kestrel_runtime.market.batch import ABSENT, Columns, Ints, Quotes, Trades
from kestrel_runtime.market.contracts import is_option, product
from kestrel_runtime.market.curve import Growing
from kestrel_runtime.market.tracks import Tracks

Ids = NDArray[np.int32]
WORTH_THREADS = 50_000


class Symbols:
    """A number for each symbol, so that rows need hold no text."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}
        self.names: list[str] = []
        self._are_shares, self._owners = Growing(np.empty(0, np.bool_)), Growing(np.empty(0, np.int32))

    def number(self, symbol: str) -> int:
        if symbol not in self.numbers:
            self.numbers[symbol] = len(self.names)
            self.names.append(symbol)
        return self.numbers[symbol]

    def are_shares(self) -> NDArray[np.bool_]:
        """Or indexes, by number."""
        new = [not is_option(each) for each in self.names[len(self._are_shares.array) :]]
        self._are_shares.extend(np.array(new, np.bool_))
        return self._are_shares.array

    def underlyings(self) -> Ids:
        """By number, the number of each one's underlying."""
        new = self.names[len(self._owners.array) :]
        owners = [product(each[:-15]).underlying if is_option(each) else each for each in new]
        self._owners.extend(np.array(list(map(self.number, owners)), np.int32))
        return self._owners.array


class Index:
    """Every symbol of a tape, in order."""

    def __init__(self, symbols: Symbols) -> None:
        names = np.array(symbols.names, np.bytes_)
        order = np.argsort(names)
        self.names, self.places = names[order], np.argsort(order).astype(np.uint16 if len(order) <= 65536 else np.int32)


@frozen
class Announced:
    """A split or a dividend, by its ex-date."""

    symbol: str
    day: date
    ratio: Fraction | None = None
    dividend: Usd = 0
    share: float = 0
    """The dividend as a part of the last close, where that is all that is told."""


@define
class Reading:
    """What is learned of one file as it is read."""

    symbols: Symbols = field(factory=Symbols)
    format: str = ""
    notes: tuple[str, ...] = ()
    is_synthetic: bool = False
    named: str = ""
    """The file's name, where that gave its symbol."""
    announced: list[Announced] = field(factory=list)
    looked_at_every: Ns | None = None
    """Where it writes a quote only when that changes: how often it looks, or 0 for always."""


@frozen
class Rows(Generic[Columns]):
    ids: Ids
    columns: Columns

    @property
    def present(self) -> list[int]:
        return np.flatnonzero(np.bincount(self.ids)).tolist()

    def take(self, which: NDArray[np.bool_] | NDArray[np.intp] | slice) -> "Rows[Columns]":
        return Rows(self.ids[which], type(self.columns)(*(column[which] for column in self.columns)))

    def by_day(self) -> Iterator[tuple[date, "Rows[Columns]"]]:
        ts = self.columns.ts
        if not len(ts):
            return
        first, last = calendar.local(int(ts.min())).date(), calendar.local(int(ts.max())).date()
        if first == last:
            yield first, self
            return
        days = [first + timedelta(days=count) for count in range((last - first).days + 1)]
        index = np.searchsorted([calendar.end_of(day) for day in days], ts)
        rows = self
        if (np.diff(index) < 0).any():
            order = np.argsort(index, kind="stable")
            rows, index = self.take(order), index[order]
        for day, (start, end) in zip(days, pairwise(index.searchsorted(np.arange(len(days) + 1))), strict=True):
            if start < end:
                yield day, rows.take(slice(start, end))


AnyRows = Rows[Quotes] | Rows[Trades]


def single_trades(ts: Ints, last: Ints, volume: Ints) -> Trades:
    return Trades(ts, ts, last, last, last, last, volume, last)


def tracks(pieces: list[Rows[Columns]], index: Index) -> Mapping[str, Columns]:
    """Each symbol's rows in time order. Of those that share a stamp, the last in the file stands."""
    if not pieces:
        return {}
    kind, places = type(pieces[0].columns), index.places[np.concatenate([piece.ids for piece in pieces])]
    ts = np.concatenate([piece.columns.ts for piece in pieces])
    order = np.argsort(places, kind="stable")  # which is fastest on 16 bits
    is_same = np.diff(places[order]) == 0
    if ((np.diff(ts[order]) < 0) & is_same).any():
        order = np.lexsort((ts, places))
    stands = np.append(~is_same | (np.diff(ts[order]) != 0), True)
    del ts
    if kind is Quotes:
        order = order[stands]
    with ThreadPoolExecutor(2) if len(order) > WORTH_THREADS else nullcontext() as threads:
        each = threads.map if threads else map  # numpy copies without the interpreter's lock
        apart = zip(*(piece.columns for piece in pieces), strict=True)
        columns: Columns = kind(*each(lambda parts: np.concatenate(parts)[order], apart))
    if isinstance(columns, Trades) and not stands.all():
        _pool_trades(columns, stands)
        order, columns = order[stands], kind(*(column[stands] for column in columns))
    places = places[order]
    edges = np.concatenate([[0], np.flatnonzero(np.diff(places)) + 1, [len(places)]])
    return Tracks(index.names[places[edges[:-1]]], edges, columns)


def _pool_trades(trades: Trades, stands: NDArray[np.bool_]) -> None:
    """Trades that share a stamp all count toward its volume, high and low. A bar that comes twice counts once."""
    groups, priced = np.flatnonzero(np.append(True, stands[:-1])), trades.average > ABSENT
    volume = np.where((trades.start == trades.ts) | stands, trades.volume, 0)
    weight = np.add.reduceat(volume * priced, groups)
    turnover = np.add.reduceat(volume * trades.average.astype(np.float64), groups)
    trades.average[stands] = np.where(weight > 0, np.rint(turnover / np.maximum(weight, 1)), trades.average[stands])
    alone = trades.start == trades.ts
    highest = np.maximum.reduceat(np.where(alone | stands, trades.high, ABSENT), groups)
    lowest = np.minimum.reduceat(np.where((alone | stands) & priced, trades.low, highest.max()), groups)
    trades.high[stands], trades.low[stands] = highest, np.minimum(lowest, highest)
    trades.volume[stands] = np.add.reduceat(volume, groups)
