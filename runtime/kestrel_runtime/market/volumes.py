"""The series that go by what was traded."""

import numpy as np

from kestrel_runtime.base.units import ONE, Ns
from kestrel_runtime.market.curve import Floats
from kestrel_runtime.market.signal import (
    Reader,
    Signal,
    column,
    nonzero,
    remembered,
    running,
)


def volume(signal: Signal, window: Ns) -> Reader:
    total = remembered(running(np.add, column(signal, "volume"), 0))

    def compute(start: int, end: int) -> Floats:
        rows, edge, sums = signal.rows, signal.edge(window, start, end), total(0, end)
        seen = rows.ts[start:end] - (rows.ts[0] - rows.bar[0]) + signal.slack(window, start, end)
        unknown = (seen < window) | signal.too_short(window, start, end)
        return np.where(unknown, np.nan, (sums[start:] - np.where(edge < 0, 0, sums[edge])) * ONE)

    return compute


def vwap(signal: Signal) -> Reader:
    mean = _by_volume(signal, column(signal, "price"))
    return lambda start, end: np.rint(mean(start, end))


def about_vwap(signal: Signal, opening: Reader) -> Reader:
    def away(start: int, end: int) -> Floats:  # squares of whole prices would lose its digits
        return signal.rows.price[start:end] - opening(start, end)

    mean, squares = _by_volume(signal, away), _by_volume(signal, lambda start, end: away(start, end) ** 2)
    return lambda start, end: np.rint(np.sqrt(np.maximum(squares(start, end) - mean(start, end) ** 2, 0)))


def _by_volume(signal: Signal, read: Reader) -> Reader:
    """The day's average so far."""

    def weight(start: int, end: int) -> Floats:
        return np.where(np.isnan(signal.rows.price[start:end]), 0, signal.rows.volume[start:end])

    traded = running(np.add, weight, 0)
    turnover = running(np.add, lambda start, end: weight(start, end) * np.nan_to_num(read(start, end)), 0)
    return lambda start, end: turnover(start, end) / nonzero(traded(start, end))
