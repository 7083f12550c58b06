"""Rows of many symbols in flat columns, and how a day of them becomes a batch."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from fractions import Fraction
from itertools import islice, pairwise
from typing import Generic

import numpy as np
from attrs import define, field, frozen
from numpy.typing import NDArray

from kestrel_runtime.base.units import Ns, Usd
from kestrel_runtime.market import calendar
from kestrel_runtime.market.batch import ABSENT, Columns, Ints, Quotes, Trades
from kestrel_runtime.market.contracts import option

Ids = NDArray[np.int32]
WORTH_THREADS = 50_000


class Symbols:
    """A number for each symbol, so that rows need hold no text."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}
        self._are_shares = np.empty(0, np.bool_)

    def are_shares(self) -> NDArray[np.bool_]:
        """Or indexes, by number."""
        new = [option(each) is None for each in islice(self.numbers, len(self._are_shares), None)]
        self._are_shares = np.append(self._are_shares, np.array(new, np.bool_))
        return self._are_shares

    def number(self, symbol: str) -> int:
        return self.numbers.setdefault(symbol, len(self.numbers))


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
        order = np.argsort(index, kind="stable")
        for day, (start, end) in zip(days, pairwise(index[order].searchsorted(np.arange(len(days) + 1))), strict=True):
            if start < end:
                yield day, self.take(order[start:end])


AnyRows = Rows[Quotes] | Rows[Trades]


def single_trades(ts: Ints, last: Ints, volume: Ints) -> Trades:
    return Trades(ts, ts, last, last, last, last, volume, last)


def tracks(pieces: list[Rows[Columns]], names: list[str]) -> dict[str, Columns]:
    """Each symbol's rows in time order. Of those that share a stamp, the last in the file stands."""
    if not pieces:
        return {}
    kind, ids = type(pieces[0].columns), np.concatenate([piece.ids for piece in pieces])
    ts = np.concatenate([piece.columns.ts for piece in pieces])
    order = np.argsort(ids.astype(np.uint16) if len(names) <= 65536 else ids, kind="stable")  # 16 bits sort fastest
    if ((np.diff(ts[order]) < 0) & (np.diff(ids[order]) == 0)).any():
        order = np.lexsort((ts, ids))
    with ThreadPoolExecutor(2) as threads:  # numpy copies without the interpreter's lock
        each = threads.map if len(ids) > WORTH_THREADS else map
        apart = zip(*(piece.columns for piece in pieces), strict=True)
        rows: Rows[Columns] = Rows(ids[order], kind(*each(lambda parts: np.concatenate(parts)[order], apart)))
    stands = np.append((np.diff(rows.ids) != 0) | (np.diff(rows.columns.ts) != 0), True)
    if not stands.all():
        if isinstance(rows.columns, Trades):
            _pool_trades(rows.columns, stands)
        rows = rows.take(stands)
    edges = [0, *(np.flatnonzero(np.diff(rows.ids)) + 1).tolist(), len(rows.ids)]
    found = {names[rows.ids[start]]: rows.take(slice(start, end)).columns for start, end in pairwise(edges)}
    return dict(sorted(found.items()))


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
