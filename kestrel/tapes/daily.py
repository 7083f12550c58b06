"""Daily data: a series with one instant a day, at the close."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from attrs import evolve

from kestrel.tapes.rows import single_trades
from kestrel.tapes.sorting import Mask, only
from kestrel_runtime.base.units import MINUTE, Ns
from kestrel_runtime.market import calendar
from kestrel_runtime.market.batch import Batch, Quotes, Trades
from kestrel_runtime.market.calendar import Session
from kestrel_runtime.market.contracts import option, series
from kestrel_runtime.market.tracks import Tracks, by_root
from kestrel_runtime.spec import EVERY_SERIES

EARLIEST, LATEST = 15 * MINUTE, 17 * 60 + 30
"""Vendors take their snapshots from so long before the close, until that minute of the day."""

INTRADAY, SNAPSHOT, BAR = range(3)
"""A series' cadence on one day."""


def is_daily(stamps: Collection[Ns], today: Session) -> bool:
    """Of a day's distinct stamps."""
    return len(stamps) == 1 and today.close - EARLIEST <= min(stamps) <= calendar.at(today.day, LATEST)


def without_doubles(today: Session, trades: Tracks[Trades], quotes: Iterable[Tracks[Quotes]]) -> Tracks[Trades]:
    """A daily bar gives way to its symbol's rows through the day. A chain's spot at the close gives way to it."""
    is_bar = (trades.columns.start == today.open) & (trades.columns.ts == today.close)
    if not is_bar.any():
        return trades

    def has_finer(tracks: Tracks[Any]) -> Mask:
        return _any_of_each(tracks, (tracks.columns.ts >= today.open) & (tracks.columns.ts < today.close))

    is_whole = _any_of_each(trades, is_bar) & ~has_finer(trades)
    for piece in quotes:
        places = np.minimum(piece.names.searchsorted(trades.names), len(piece) - 1)
        is_whole &= ~((piece.names[places] == trades.names) & has_finer(piece)[places])
    return only(trades, is_bar == is_whole.repeat(np.diff(trades.edges)))


def _any_of_each(tracks: Tracks[Any], rows: Mask) -> Mask:
    found: Mask = np.logical_or.reduceat(rows, tracks.edges[:-1])
    return found


def cadence(stamps: Collection[Ns], own: Trades | None, today: Session) -> int:
    """Of a series, by its distinct stamps and any trades that go by its name."""
    if not is_daily(stamps, today):
        return INTRADAY
    return BAR if own and own.start[0] == today.open else SNAPSHOT


def daily_series(days: Sequence[Mapping[str, int]]) -> Iterator[tuple[str, ...]]:
    """For each day, by its cadences. Among days with many snapshots, a day with one is only a broken day."""
    lead: dict[str, int] = defaultdict(int)
    for name, own in (each for cadences in days for each in cadences.items()):
        lead[name] += -1 if own == INTRADAY else 1
    for cadences in days:
        daily = sorted(name for name, own in cadences.items() if own == BAR or (own == SNAPSHOT and lead[name] >= 0))
        yield (EVERY_SERIES,) if len(daily) == len(cadences) else tuple(daily)


def moved(tracks: Tracks[Any], late: Collection[str], today: Session) -> Tracks[Any]:
    """Those series' one instant, which was stamped after the close, is moved to it."""
    is_late = np.concatenate([np.full(len(rows.ts), series(symbol) in late) for symbol, rows in by_root(tracks)])
    columns = tracks.columns
    times = {x: np.where(is_late, today.close, getattr(columns, x)) for x in ("ts", "start") if x in columns._fields}
    return Tracks(tracks.names, tracks.edges, columns._replace(**times))


def with_opens(batch: Batch) -> Batch:
    """A daily bar's open is known at the open, and is the price that yesterday's orders get."""
    today, (_, trades) = calendar.session_by(batch.day), batch.columns
    firsts, bars = trades.edges[:-1], trades.columns
    if not len(whole_days := ((bars.start[firsts] == today.open) & (bars.ts[firsts] == today.close)).nonzero()[0]):
        return batch
    named = zip(whole_days.tolist(), map(bytes.decode, trades.names[whole_days].tolist()), strict=True)
    if not (opened := [place for place, symbol in named if symbol not in batch.quotes and not option(symbol)]):
        return batch
    rows = firsts[opened]
    opens = single_trades(bars.start[rows], bars.open[rows], np.zeros(len(rows), np.int64))
    columns = Trades._make(np.ascontiguousarray(np.insert(np.array(bars), rows, opens, axis=1)))
    return evolve(batch, trades=Tracks(trades.names, trades.edges + rows.searchsorted(trades.edges), columns))
