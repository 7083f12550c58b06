"""Rows of many symbols in flat columns, as a file gives them."""

from collections.abc import Iterator
from datetime import date, timedelta
from fractions import Fraction
from itertools import pairwise
from typing import Generic

import numpy as np
from attrs import define, field, frozen
from numpy.typing import NDArray

from kestrel_runtime.base.units import Ns, Usd
from kestrel_runtime.market import calendar
from kestrel_runtime.market.batch import Columns, Ints, Quotes, Trades
from kestrel_runtime.market.contracts import option, underlying
from kestrel_runtime.market.curve import Growing

Ids = NDArray[np.int32]


class Symbols:
    """A number for each symbol, so that rows need hold no text."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}
        self.names: list[str] = []
        self._owners: list[int] = []
        self._known_owners = Growing(np.empty(0, np.int32))

    def number(self, symbol: str, like: int | None = None) -> int:
        """An option may be `like` another of its root, which spares parsing it."""
        if symbol not in self.numbers:
            if like is not None and self._owners[like] != like:
                owner = self._owners[like]
            else:
                owner = self.number(underlying(symbol)) if option(symbol) else len(self.names)
            self.numbers[symbol] = len(self.names)
            self.names.append(symbol)
            self._owners.append(owner)
        return self.numbers[symbol]

    def underlyings(self, ids: Ids) -> Ids:
        self._known_owners.extend(np.array(self._owners[len(self._known_owners.array) :], np.int32))
        return self._known_owners.array.take(ids)

    def are_shares(self, ids: Ids) -> NDArray[np.bool_]:
        """Or indexes."""
        return np.equal(self.underlyings(ids), ids)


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
        ends: Ints = np.array(list(map(calendar.end_of, days)))
        rows = self
        if (ts[1:] < ts[:-1]).any():
            index = ends.searchsorted(ts)
            if (index[1:] < index[:-1]).any():
                rows = self.take(np.argsort(index, kind="stable"))
        lasts: list[int] = rows.columns.ts.searchsorted(ends, "right").tolist()  # only the days need be in order
        for day, (start, end) in zip(days, pairwise([0, *lasts]), strict=True):
            if start < end:
                yield day, rows.take(slice(start, end))


AnyRows = Rows[Quotes] | Rows[Trades]


def single_trades(ts: Ints, last: Ints, volume: Ints) -> Trades:
    return Trades(ts, ts, last, last, last, last, volume, last)
