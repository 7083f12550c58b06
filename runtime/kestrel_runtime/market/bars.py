"""A signal's instants gathered into bars, and a series that changes as each bar is finished."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from kestrel_runtime.base.units import Ns
from kestrel_runtime.market.batch import Ints
from kestrel_runtime.market.curve import Floats
from kestrel_runtime.market.signal import DayRange, Reader, Signal


class Bar(NamedTuple):
    close: float
    high: float
    low: float
    volume: float
    open: float


class Fold(Protocol):
    def __call__(self, bar: Bar | DayRange, keeps: bool = True) -> float:
        """The series' value after the next bar. One that it does not keep leaves no trace."""


def bar_numbers(signal: Signal, length: Ns, start: int, end: int) -> Ints:
    rows = signal.rows
    return (rows.ts[start:end] - (rows.bar[start:end] > 0) - signal.session.open) // length


def whole_day(day: Signal, length: Ns, end: int) -> list[Bar]:
    """The bars of an earlier day's first instants."""
    ends = np.flatnonzero(np.diff(bar_numbers(day, length, 0, end), append=-1)) + 1
    return [bar for bar in _between(day, 0, ends) if bar.close == bar.close]


def earlier(signal: Signal, length: Ns, count: int) -> list[Bar]:
    """The last bars before today, from days whose tape is fine enough to show them."""
    found: list[Bar] = []
    for day in reversed(signal.past):
        end = len(day.rows.ts)
        if len(found) < count and end and not day.is_daily and not day.too_short(length, end - 1, end)[0]:
            is_late = day.rows.ts[-1] == day.session.close and not day.rows.bar[-1]  # a quote at the bell is no bar
            found[:0] = whole_day(day, length, end - int(is_late))
    return found[-count:]


def as_bars_finish(signal: Signal, length: Ns, fold: Fold, level: float) -> Reader:
    """From `level` at the open. A bar is finished by a row that ends with it, or else by the first instant after."""
    taken = 0

    def compute(start: int, end: int) -> Floats:
        nonlocal level, taken
        first = max(taken, start - 1)
        number = bar_numbers(signal, length, first, end)
        ends_here = signal.rows.ts[first:end] >= signal.session.open + (number + 1) * length
        last = np.flatnonzero(ends_here | (np.diff(number, append=number[-1]) != 0))
        levels, ends = [level], first + last + 1
        for bar in _between(signal, taken, ends):
            levels.append(fold(bar) if bar.close == bar.close else levels[-1])
        level, taken = levels[-1], int(ends.max(initial=taken))
        values = np.array(levels)[(ends - ends_here[last]).searchsorted(np.arange(start, end), "right")]
        return np.where(signal.too_short(length, start, end), np.nan, values)

    return compute


def _between(signal: Signal, start: int, ends: Ints) -> Iterator[Bar]:
    if not len(ends):
        return iter(())
    rows, span, starts = signal.rows, slice(start, ends[-1]), np.append(start, ends[:-1]) - start
    high, low = np.fmax.reduceat(rows.high[span], starts), np.fmin.reduceat(rows.low[span], starts)
    columns = rows.spot[ends - 1], high, low, np.add.reduceat(rows.volume[span], starts), rows.open[span][starts]
    return map(Bar, *(each.tolist() for each in columns))
