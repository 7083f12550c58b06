"""Step functions of tape time, computed once for all Books and only as far as the tape has come.

Values are floats that hold whole millionths, so that NaN can mean unknown.
"""

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np
from attrs import define
from numpy.typing import NDArray

from kestrel_runtime.base.units import Ns
from kestrel_runtime.market.batch import Ints

Floats = NDArray[np.float64]
Array = NDArray[Any]
Points = tuple[Ints, Floats]

NO_TIMES: Ints = np.empty(0, np.int64)
NO_POINTS: Points = NO_TIMES, np.empty(0)

ROOM: ContextVar[Callable[[int, Any], Array]] = ContextVar("room", default=np.empty)
"""Makes an array that is to grow. A host whose day may outgrow its memory sets another."""


@define
class Horizon:
    """Every row up to this moment has arrived. It runs ahead of the core, so every read names its own moment."""

    end: Ns
    """Of the day. Once the horizon is there, nothing more will come."""
    through: Ns = -1


class Growing:
    """An array that can be added to in amortised constant time."""

    __slots__ = ("_room", "array")

    def __init__(self, array: Array) -> None:
        self._room = self.array = array

    def extend(self, more: Array) -> None:
        size, total = len(self.array), len(self.array) + len(more)
        if not size:
            self._room = self.array = more
            return
        if total > len(self._room):
            self._room = ROOM.get()(2 * total, self.array.dtype)
            self._room[:size] = self.array
        if total > size:
            self._room[size:total] = more
            self.array = self._room[:total]


class Curve:
    """`grow(after, through)` gives the moments in that span at which the value is set, and the values."""

    __slots__ = ("_grow", "_horizon", "_last", "_lowest", "_points", "_room", "_through")

    def __init__(self, horizon: Horizon, grow: Callable[[Ns, Ns], Points]) -> None:
        self._horizon, self._grow, self._points = horizon, grow, NO_POINTS
        self._through = self._last = -1
        self._room: tuple[Growing, Growing] | None = None
        self._lowest: float | None = None

    @property
    def points(self) -> Points:
        if self._through < (through := self._horizon.through):
            more, self._through = self._grow(self._through, through), through
            if len(more[0]):
                self._points = self._extended(*more) if self._last >= 0 else more
                self._last = more[0].item(-1)
        return self._points

    def _extended(self, more_times: Ints, more_values: Floats) -> Points:
        times, values = self._room = self._room or (Growing(self._points[0]), Growing(self._points[1]))
        times.extend(more_times)
        values.extend(more_values)
        return times.array, values.array

    def is_still(self, after: Ns) -> bool:
        """Whether the tape in hand sets no value after that moment."""
        return not len(self.points[0]) or self._last <= after

    def stays_above(self, level: float) -> bool:
        """Whether the day is all in, and no value of it is at or under that level."""
        if self._lowest is None:
            if self._horizon.through < self._horizon.end:
                return False
            self._lowest = float(np.fmin.reduce(self.points[1], initial=np.inf))
        return self._lowest > level

    def at(self, moment: Ns) -> float:
        times, values = self.points
        count = len(times) if moment >= self._last else int(times.searchsorted(moment, "right"))
        return float(values.item(count - 1)) if count else np.nan

    def known(self, moment: Ns) -> int | None:
        value = self.at(moment)
        return None if value != value else int(value)

    def last_known(self, moment: Ns) -> int | None:
        if (now := self.known(moment)) is not None:
            return now
        values = self.between(-1, moment)[1]
        return int(known[-1]) if len(known := values[values == values]) else None

    def between(self, after: Ns, through: Ns) -> Points:
        times, values = points = self.points
        if after >= self._last:
            return NO_POINTS
        if after < times.item(0) and through >= self._last:
            return points
        start, end = times.searchsorted(after, "right"), times.searchsorted(through, "right")
        return times[start:end], values[start:end]

    def sample(self, moments: Ints) -> Floats:
        """The result may be the curve's own values, so it must not be written to."""
        times, values = self.points
        return values if _are_same(times, moments) else as_of(times, values, moments)


class Formula(NamedTuple):
    """A function of curves that is one Book's own, so nothing is stored. It works on arrays and on single values."""

    curves: Sequence[Curve]
    value: Callable[..., Any]

    def at(self, moment: Ns) -> int | None:
        value = float(self.value(*[curve.at(moment) for curve in self.curves]))
        return None if value != value else int(value)


def as_of(times: Ints, values: Array, moments: Ints) -> Floats:
    """The value standing at each moment; NaN before the first."""
    if not len(times):
        return np.full(len(moments), np.nan)
    index = times.searchsorted(moments, "right") - 1
    return np.where(index >= 0, values[index], np.nan)


def _are_same(one: Ints, other: Ints) -> bool:
    return one is other or (len(one) == len(other) and one.tobytes() == other.tobytes())


def merged(grids: Iterable[Ints]) -> Ints:
    """Every moment in any of the grids. Tapes mostly stamp their symbols alike, and then this copies nothing."""
    distinct: list[Ints] = []
    for grid in grids:
        if len(grid) and not (distinct and _are_same(grid, distinct[-1])):
            distinct.append(grid)
    if len(distinct) < 2:
        return distinct[0] if distinct else NO_TIMES
    moments = np.concatenate([[-1], *distinct])
    moments.sort(kind="stable")
    return moments[1:][moments[1:] > moments[:-1]]


def align(curves: Sequence[Curve], after: Ns, through: Ns, also: Ints = NO_TIMES) -> tuple[Ints, list[Floats]]:
    """The moments in a span at which any curve is set, and every curve's value at each."""
    all_times, all_values = zip(*[curve.between(after, through) for curve in curves], strict=True)
    grid, columns = merged((also, *all_times)), list(all_values)
    for number, values in enumerate(columns):
        if len(values) < len(grid):
            columns[number] = as_of(*curves[number].points, grid)
    return grid, columns


def derive(horizon: Horizon, formula: Callable[..., Array], *curves: Curve) -> Curve:
    """The curve `formula(times, *values)`."""

    def grow(after: Ns, through: Ns) -> Points:
        if len(curves) == 1:
            times, values = curves[0].between(after, through)
            return (times, formula(times, values)) if len(times) else NO_POINTS
        grid, columns = align(curves, after, through)
        return (grid, formula(grid, *columns)) if len(grid) else NO_POINTS

    return Curve(horizon, grow)
