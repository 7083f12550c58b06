"""Bars. One is only known once it ends, so its length and what its stamp means must be settled first."""

from datetime import date

import numpy as np
import polars as pl

from kestrel.tapes.cells import Cells
from kestrel.tapes.rows import Ids, Rows
from kestrel.tapes.source import FileSource, NeedsSetting
from kestrel.tapes.times import TimeReader, are_dates
from kestrel_runtime.base.units import DAY, HOUR, MINUTE, Ns, span
from kestrel_runtime.market import calendar
from kestrel_runtime.market.batch import ABSENT, Ints, Trades

LONG_WEEKEND = 4 * DAY + HOUR
EPOCH = date(1970, 1, 1).toordinal()


class Bars:
    def __init__(self, settings: FileSource, clock: TimeReader, regular_hours: bool) -> None:
        self._regular_hours = regular_hours
        self._length, self._stamp, self._clock = settings.bar, settings.stamp, clock
        self._priceless, self._is_measured = 0, False

    def rows(self, cells: Cells, ids: Ids, start: Ints, end: Ints) -> Rows[Trades]:
        opening, high, low, close = (cells.prices(name) for name in ("open", "high", "low", "close"))
        volume = cells.sizes("volume") if "volume" in cells else np.zeros_like(end)
        whole = np.minimum.reduce([opening, high, low, close]) > ABSENT
        partial = ~whole & (np.maximum.reduce([opening, high, low, close]) > ABSENT)
        for name, prices in (("open", opening), ("high", high), ("low", low), ("close", close)):
            lacking = partial & (prices <= ABSENT)
            cells.reject(lacking, name, " in a bar that has other prices", "Mend or delete the row.")
        for name, prices in (("open", opening), ("close", close)):
            outside = whole & ((prices > high) | (prices < low))
            cells.reject(outside, name, ", outside the bar's high and low", "Check the columns.", is_alone=True)
        self._priceless += int((~whole).sum())
        average = (high + low + close + 1) // 3
        return Rows(ids, Trades(end, start, opening, high, low, close, volume, average)).take(whole)

    def notes(self) -> tuple[str, ...]:
        length = "a day" if self._length == DAY else span(self._length or 0)
        spaced = (f"by their spacing, its bars are {length} long",) if self._is_measured else ()
        return spaced + ((f"{self._priceless:,} bars with no prices are left out",) if self._priceless else ())

    def spans(self, cells: Cells, ids: Ids) -> tuple[Ints, Ints]:
        if "bar" in cells:
            self._length = cells.frame["bar"][0]
        if not self._length:
            dated = are_dates(cells.frame["ts"])
            ts = (cells.days("ts", self._clock) - EPOCH) * DAY if dated else cells.stamps("ts", self._clock)
            is_one_day = (ts == ts[0]).all() and (dated or calendar.at(calendar.local(int(ts[0])).date()) == ts[0])
            self._length, self._is_measured = DAY if is_one_day else _spacing(cells.file, ts, ids, dated), True
        if self._length == DAY:
            return sessions(self._days(cells, ids))
        if not self._stamp:
            hint = (
                'Add stamp = "start" or stamp = "end" to its [[tape]]. A first bar at 09:30 means start, and 09:31 end.'
            )
            reason = f"{cells.file} holds bars, which are only known once they end"
            raise NeedsSetting("bar_stamp", reason, hint, "stamp")
        end = cells.stamps("ts", self._clock) + (self._length if self._stamp == "start" else 0)
        return self._within_hours(end - self._length, end)

    def _within_hours(self, start: Ints, end: Ints) -> tuple[Ints, Ints]:
        """The last of a day's long bars is cut short by the close, and some vendors' first by the open."""
        if not self._length or 30 * MINUTE % self._length == 0:
            return start, end
        opens, closes = sessions((start - 4 * HOUR) // DAY + EPOCH)
        is_first = (start < opens) & (end > opens) & self._regular_hours
        return np.where(is_first, opens, start), np.where((start < closes) & (end > closes), closes, end)

    def _days(self, cells: Cells, ids: Ids) -> Ints:
        days, text = cells.days("ts", self._clock), cells.frame["ts"].cast(pl.String)
        evening = text.str.contains(r"(20:00(:00(\.0+)?)? ?(-04|EDT)|19:00(:00(\.0+)?)? ?(-05|EST))").fill_null(False)
        problem = ", which is midnight in UTC, so the bar may be of that day or the next"
        cells.reject(evening.to_numpy(), "ts", problem, "Give daily bars their dates alone.")
        rows = pl.DataFrame({"id": ids, "day": days, "text": text})
        several = rows.select(pl.col("text").n_unique().over("id", "day") > 1).to_series().to_numpy()
        hint = 'Say how long they are, as in bar = "1m".'
        cells.reject(several, "ts", ", one of several daily bars on its day", hint, needs=("bar",))
        return days


def _spacing(file: str, ts: Ints, ids: Ids, dated: bool) -> Ns:
    """The length of a bar, where the shortest gap between two is also the usual one."""
    order = np.lexsort((ts, ids))
    gaps = pl.DataFrame({"id": ids[order], "ts": ts[order]}).select("id", gap=pl.col("ts").diff().over("id"))
    gaps, gap = gaps.filter(pl.col("gap") > 0), pl.col("gap")
    lengths, counts = np.unique(gaps["gap"], return_counts=True)
    usual = DAY + HOUR if len(gaps) > 3 and not dated else LONG_WEEKEND
    if len(lengths) and DAY - HOUR <= lengths[0] <= np.median(gaps["gap"]) <= usual:
        return DAY
    if len(lengths) and lengths[0] < DAY and counts[0] > 1 and counts[0] == counts.max():
        steady = gaps.group_by("id").agg(gap.min(), is_steady=((gap == gap.min()).mean() > 0.8) & (gap.len() > 3))
        if not steady.filter("is_steady", gap > lengths[0]).is_empty():
            reason = f"{file} has bars of one length for some symbols, and of another for others"
            hint = 'Split it by symbol, or add bar = "1m" if they are all alike.'
            raise NeedsSetting("bar_stamp", reason, hint, "bar")
        return int(lengths[0])
    hint = 'If they are a day or less, add bar = "1m" or whatever it is, and stamp = "start" or "end", to its [[tape]].'
    raise NeedsSetting("bar_stamp", f"the stamps in {file} do not show how long its bars are", hint, "bar", "stamp")


def sessions(ordinals: Ints) -> tuple[Ints, Ints]:
    """The open and the close of each day. One on which the exchange was shut is reported later, with all such rows."""

    def hours(day: date) -> tuple[Ns, Ns]:
        session = calendar.session(day)
        return (session.open, session.close) if session else (calendar.at(day), calendar.end_of(day))

    days, which = np.unique(ordinals, return_inverse=True)
    spans = np.array([hours(date.fromordinal(each)) for each in days.tolist()], np.int64)[which]
    return spans[:, 0], spans[:, 1]
