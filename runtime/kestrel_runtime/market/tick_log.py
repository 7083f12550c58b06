"""Every tick as it came, in two tables. The core is given, for each symbol and stamp, the last quote and one trade."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import date
from itertools import pairwise
from typing import Any

import numpy as np
from attrs import frozen

from kestrel_runtime.base.units import Ns
from kestrel_runtime.market import calendar
from kestrel_runtime.market.batch import Batch, Ints, Quotes, Trades

WIDTHS = 1 + len(Quotes._fields), 1 + len(Trades._fields)


@frozen(eq=False)
class Ticks:
    """A row is its symbol's place in `symbols`, and then the fields of `Quotes` or `Trades`."""

    symbols: tuple[str, ...]
    quotes: Ints
    trades: Ints

    @classmethod
    def of(cls, symbols: Iterable[str], quotes: Any = (), trades: Any = ()) -> "Ticks":
        tables = (
            np.asarray(rows, np.int64).reshape(-1, width) for rows, width in zip((quotes, trades), WIDTHS, strict=True)
        )
        return cls(tuple(symbols), *tables)

    @classmethod
    def blank(cls, symbols: Collection[str], moment: Ns) -> "Ticks":
        """An empty quote for each."""
        return cls.of(symbols, [(number, moment, 0, 0, 0, 0) for number in range(len(symbols))])

    @classmethod
    def from_batch(cls, batch: Batch) -> "Ticks":
        """In time order."""
        symbols = {symbol: number for number, symbol in enumerate({**batch.quotes, **batch.trades})}

        def table(tracks: Mapping[str, Any], width: int) -> Ints:
            parts = (np.column_stack([np.full(len(rows.ts), symbols[name]), *rows]) for name, rows in tracks.items())
            whole = np.concatenate([np.empty((0, width), np.int64), *parts])
            return whole[np.argsort(whole[:, 1], kind="stable")]

        return cls(tuple(symbols), table(batch.quotes, WIDTHS[0]), table(batch.trades, WIDTHS[1]))

    def __len__(self) -> int:
        return len(self.quotes) + len(self.trades)

    def between(self, after: Ns, through: Ns) -> "Ticks":
        return Ticks(
            self.symbols, *(rows[(rows[:, 1] > after) & (rows[:, 1] <= through)] for rows in (self.quotes, self.trades))
        )

    def thinned(self) -> "Ticks":
        """By symbol and then by time, with one row for each."""
        return Ticks(self.symbols, _standing(self.quotes, pool=False), _standing(self.trades, pool=True))

    def batch(self, day: date, through: Ns) -> Batch:
        thin = self.thinned()
        return Batch(
            day, through, _tracks(self.symbols, thin.quotes, Quotes), _tracks(self.symbols, thin.trades, Trades)
        )

    def days(self) -> Iterator[Batch]:
        stamps = np.unique(np.concatenate([self.quotes[:, 1], self.trades[:, 1]]))
        while len(stamps):
            day = calendar.local(int(stamps[0])).date()
            end = calendar.end_of(day)
            if calendar.session(day):
                yield self.between(calendar.at(day) - 1, end).batch(day, end)
            stamps = stamps[stamps > end]


def joined(parts: Iterable[Ticks]) -> Ticks:
    numbers: dict[str, int] = {}
    tables: list[list[Ints]] = [[np.empty((0, width), np.int64)] for width in WIDTHS]
    for part in parts:
        places = np.array([numbers.setdefault(each, len(numbers)) for each in part.symbols], np.int64)
        for table, rows in zip(tables, (part.quotes, part.trades), strict=True):
            table.append(np.column_stack([places[rows[:, 0]], rows[:, 1:]]))
    return Ticks(tuple(numbers), *map(np.concatenate, tables))


def _standing(rows: Ints, pool: bool) -> Ints:
    if len(rows) < 2:
        return rows
    rows = rows[np.lexsort((rows[:, 1], rows[:, 0]))]
    is_last = np.append((rows[1:, :2] != rows[:-1, :2]).any(axis=1), True)
    kept: Ints = rows[is_last]
    if pool and len(kept) < len(rows):
        every, last = Trades(*rows.T[1:]), Trades(*kept.T[1:])
        starts = np.flatnonzero(np.append(True, is_last[:-1]))
        volume = every.volume * ((every.start == every.ts) | is_last)  # a bar that comes twice counts once
        last.volume[:] = np.add.reduceat(volume, starts)
        turnover = np.add.reduceat(volume * every.average.astype(np.float64), starts)
        last.average[:] = np.where(last.volume > 0, np.rint(turnover / np.maximum(last.volume, 1)), last.average)
        last.high[:], last.low[:] = np.maximum.reduceat(every.high, starts), np.minimum.reduceat(every.low, starts)
    return kept


def _tracks(symbols: Sequence[str], rows: Ints, kind: Any) -> dict[str, Any]:
    if not len(rows):
        return {}
    ids, *columns = np.ascontiguousarray(rows.T)
    edges = [0, *(np.flatnonzero(ids[1:] != ids[:-1]) + 1).tolist(), len(ids)]
    found = {symbols[ids[start]]: kind(*(column[start:end] for column in columns)) for start, end in pairwise(edges)}
    return dict(sorted(found.items()))
