"""A series now, against how it stood earlier in the day."""

import numpy as np

from kestrel_runtime.base.units import MINUTE, ONE, Ns
from kestrel_runtime.lang.triggers import Duration, Term
from kestrel_runtime.market import calendar
from kestrel_runtime.market.curve import Array, Floats
from kestrel_runtime.market.signal import (
    Reader,
    Signal,
    nonzero,
    remembered,
    running,
)

FIRST_STEP = 5 * MINUTE // 2  # until the tape has shown its interval
SHOCK_TIMES_USUAL = 5
SHOCK_AT_LEAST = ONE // 10  # 0.1%
SHOCK_WINDOWS = (10, 30)  # the least and the most history that "usual" is taken from


def earlier_today(signal: Signal, term: Term, read: Reader) -> Reader:
    """`was`, given the series as it moves."""

    def compute(start: int, end: int) -> Floats:
        if term.ago:
            places, unknown = _before(signal, term.ago.ns, start, end)
            return np.where(unknown, np.nan, read(0, end)[places])
        rows, moment = signal.rows, calendar.at(signal.session.day, term.as_at or 0)
        first = int(rows.ts[:end].searchsorted(moment))
        step = rows.interval[first - 1] if first > 1 else FIRST_STEP
        if first == end or signal.is_daily or _is_a_hole(rows.ts[first] - moment, step):
            return np.full(end - start, np.nan)
        return np.where(np.arange(start, end) >= first, read(first, first + 1), np.nan)

    return compute


def move(signal: Signal, window: Duration) -> Reader:
    if window.in_days:
        close = signal.days[-window.count].close if len(signal.days) >= window.count else np.nan
        return lambda start, end: _percent(signal.rows.spot[start:end], close)
    return lambda start, end: _change(signal, window.ns, start, end)


def shock(signal: Signal) -> Reader:
    def window(start: int, end: int) -> Array:
        return np.maximum(MINUTE, signal.rows.interval[start:end]).astype(np.int64)

    size = remembered(lambda start, end: np.abs(_change(signal, window(start, end), start, end)))
    total = remembered(running(np.add, lambda start, end: np.nan_to_num(size(start, end)), 0))
    count = remembered(running(np.add, lambda start, end: ~np.isnan(size(start, end)), 0))

    def compute(start: int, end: int) -> Floats:
        least, most = (windows * window(start, end) for windows in SHOCK_WINDOWS)
        newest, oldest = signal.edge(window(start, end), start, end), signal.edge(most, start, end)

        def over_history(sums: Floats) -> Floats:
            return sums[newest] - np.where(oldest < 0, 0, sums[oldest])

        usual = np.rint(over_history(total(0, end)) / nonzero(over_history(count(0, end))))
        latest = size(start, end)
        unknown = (signal.edge(least, start, end) < 0) | np.isnan(latest + usual)
        return np.where(unknown, np.nan, (latest >= SHOCK_AT_LEAST) & (latest > SHOCK_TIMES_USUAL * usual))

    return compute


def _change(signal: Signal, window: Ns | Array, start: int, end: int) -> Floats:
    (edge, unknown), spot = _before(signal, window, start, end), signal.rows.spot
    return _percent(spot[start:end], np.where(unknown, np.nan, spot[edge]))


def _before(signal: Signal, window: Ns | Array, start: int, end: int) -> tuple[Array, Array]:
    """For each instant, the one that is a window before it, and whether the tape lacks one."""
    rows, edge = signal.rows, signal.edge(window, start, end)
    in_a_hole = _is_a_hole(rows.ts[start:end] - window - rows.ts[edge], rows.interval[start:end])
    return edge, (edge < 0) | in_a_hole | signal.too_short(window, start, end)


def _is_a_hole(gap: Array, interval: Floats | int) -> Array:
    return np.greater(gap, np.maximum(2 * MINUTE, 2 * interval))


def _percent(now: Floats, before: Floats | float) -> Floats:
    return np.rint((now - before) / before * (100 * ONE))
