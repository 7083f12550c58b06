"""Daily data: a series with one instant a day, at the close."""

from collections import Counter
from collections.abc import Collection, Mapping
from datetime import date
from typing import TypeVar

import numpy as np
from attrs import evolve

from kestrel.tapes.rows import Rows, single_trades
from kestrel_runtime.base.units import MINUTE, Ns
from kestrel_runtime.market import calendar
from kestrel_runtime.market.batch import Batch, Quotes, Trades
from kestrel_runtime.market.calendar import Session
from kestrel_runtime.market.contracts import option, series
from kestrel_runtime.market.tracks import Tracks, by_root
from kestrel_runtime.spec import EVERY_SERIES

EARLIEST, LATEST = 15 * MINUTE, 17 * 60 + 30
"""Vendors take their snapshots from so long before the close, until that minute of the day."""

Track = TypeVar("Track", Quotes, Trades)


def is_daily(stamps: Collection[Ns], today: Session) -> bool:
    """Of a day's distinct stamps."""
    return len(stamps) == 1 and today.close - EARLIEST <= min(stamps) <= calendar.at(today.day, LATEST)


def without_doubles(today: Session, trades: list[Rows[Trades]], quotes: list[Rows[Quotes]]) -> list[Rows[Trades]]:
    """A daily bar gives way to its symbol's rows through the day. A chain's spot at the close gives way to it."""
    bars = [(each.columns.start == today.open) & (each.columns.ts == today.close) for each in trades]
    if not any(each.any() for each in bars):
        return trades
    pieces: list[Rows[Trades] | Rows[Quotes]] = [*trades, *quotes]
    finer = np.concatenate([x.ids[(x.columns.ts >= today.open) & (x.columns.ts < today.close)] for x in pieces])
    whole = np.setdiff1d(np.concatenate([each.ids[is_bar] for each, is_bar in zip(trades, bars, strict=True)]), finer)
    return [each.take(is_bar == np.isin(each.ids, whole)) for each, is_bar in zip(trades, bars, strict=True)]


class Cadences:
    """Which series are daily on which days."""

    def __init__(self) -> None:
        self._daily: dict[date, set[str]] = {}
        self._bars: dict[date, set[str]] = {}
        self._counts: dict[date, int] = {}
        self._lead = Counter[str]()
        """By how many each series' daily days outnumber its others."""

    def take(self, batch: Batch) -> Batch:
        """A day's one instant that was stamped after the close is moved to it."""
        today, stamps = calendar.session_by(batch.day), dict[str, set[Ns]]()
        for symbol, track in batch.by_root():
            stamps.setdefault(series(symbol), set()).update((int(track.ts.min()), int(track.ts.max())))
        daily = {name for name, own in stamps.items() if is_daily(own, today)}
        self._daily[batch.day], self._counts[batch.day] = daily, len(stamps)
        self._bars[batch.day] = {x for x in daily if x in batch.trades and batch.trades[x].start[0] == today.open}
        self._lead.update({name: 1 if name in daily else -1 for name in stamps})
        if late := {name for name in daily if min(stamps[name]) > today.close}:
            return evolve(batch, quotes=_moved(batch.quotes, late, today), trades=_moved(batch.trades, late, today))
        return batch

    def on(self, day: date) -> tuple[str, ...]:
        """Among days with many snapshots, a day with one is only a broken day."""
        daily = sorted(name for name in self._daily[day] if self._lead[name] >= 0 or name in self._bars[day])
        return (EVERY_SERIES,) if len(daily) == self._counts[day] else tuple(daily)


def _moved(tracks: Mapping[str, Track], late: Collection[str], today: Session) -> Mapping[str, Track]:
    if not isinstance(tracks, Tracks):  # there are none
        return tracks
    is_late = np.concatenate([np.full(len(rows.ts), series(symbol) in late) for symbol, rows in by_root(tracks)])
    columns = tracks.columns
    times = {x: np.where(is_late, today.close, getattr(columns, x)) for x in ("ts", "start") if x in columns._fields}
    return Tracks(tracks.names, tracks.edges, columns._replace(**times))


def with_opens(batch: Batch) -> Batch:
    """A daily bar's open is known at the open, and is the price that yesterday's orders get."""
    today, opened = calendar.session_by(batch.day), {}
    for symbol, bar in by_root(batch.trades):
        is_whole_day = bar.start[0] == today.open and bar.ts[0] == today.close
        if is_whole_day and symbol not in batch.quotes and not option(symbol):
            first = single_trades(bar.start[:1], bar.open[:1], np.zeros(1, np.int64))
            opened[symbol] = Trades._make(map(np.concatenate, zip(first, bar, strict=True)))
    return evolve(batch, trades={**batch.trades, **opened}) if opened else batch
