"""Step functions of tape time, computed once for all Books and only as far as the tape has come.

Values are floats that hold whole millionths, so that NaN can mean unknown.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np
from attrs import define, frozen
from numpy.typing import NDArray

from kestrel_runtime.base.units import Ns
from kestrel_runtime.market.batch import Ints

Floats = NDArray[np.float64]
Array = NDArray[Any]

NO_TIMES: Ints = np.empty(0, np.int64)
NO_POINTS: tuple[Ints, Floats] = NO_TIMES, np.empty(0)

ROOM: ContextVar[Callable[[int, Any], Array]] = ContextVar("room", default=np.empty)
"""Makes an array that is to grow. A host whose day may outgrow its memory sets another."""


@define
class Horizon:
    """Every row up to this moment has arrived. It runs ahead of the core, so every read names its own moment."""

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

    __slots__ = ("_grow", "_horizon", "_last", "_through", "_times", "_values")

    def __init__(self, horizon: Horizon, grow: Callable[[Ns, Ns], tuple[Ints, Floats]]) -> None:
        self._horizon, self._grow, self._through, self._last = horizon, grow, -1, -1
        self._times, self._values = Growing(NO_TIMES), Growing(np.empty(0))

    @property
    def points(self) -> tuple[Ints, Floats]:
        if self._through < self._horizon.through:
            times, values = self._grow(self._through, self._horizon.through)
            self._through = self._horizon.through
            if len(times):
                self._times.extend(times)
                self._values.extend(values)
                self._last = int(times[-1])
        return self._times.array, self._values.array

    def is_still(self, after: Ns) -> bool:
        """Whether the tape in hand sets no value after that moment."""
        return not len(self.points[0]) or self._last <= after

    def at(self, moment: Ns) -> float:
        times, values = self.points
        index = times.searchsorted(moment, "right")
        return float(values[index - 1]) if index else np.nan

    def known(self, moment: Ns) -> int | None:
        value = self.at(moment)
        return None if value != value else int(value)

    def last_known(self, moment: Ns) -> int | None:
        values = self.between(-1, moment)[1]
        return int(known[-1]) if len(known := values[values == values]) else None

    def between(self, after: Ns, through: Ns) -> tuple[Ints, Floats]:
        times, values = self.points
        start, end = times.searchsorted(after, "right"), times.searchsorted(through, "right")
        return times[start:end], values[start:end]

    def sample(self, moments: Ints) -> Floats:
        return as_of(*self.points, moments)


@frozen
class Formula:
    """A function of curves that is one Book's own, so nothing is stored. It works on arrays and on single values."""

    curves: Sequence[Curve]
    value: Callable[..., Any]

    def at(self, moment: Ns) -> int | None:
        value = float(self.value(*(curve.at(moment) for curve in self.curves)))
        return None if value != value else int(value)


def as_of(times: Ints, values: Array, moments: Ints) -> Floats:
    """The value standing at each moment; NaN before the first."""
    if not len(times):
        return np.full(len(moments), np.nan)
    index = times.searchsorted(moments, "right") - 1
    return np.where(index >= 0, values[index], np.nan)


def merged(grids: Sequence[Ints]) -> Ints:
    """Every moment in any of the grids. Tapes mostly stamp their symbols alike, and then this copies nothing."""
    grids = [grid for grid in grids if len(grid)]
    if all(len(grid) == len(grids[0]) and (grid == grids[0]).all() for grid in grids[1:]):
        return grids[0] if grids else NO_TIMES
    moments = np.sort(np.concatenate([[-1], *grids]), kind="stable")
    return moments[1:][moments[1:] > moments[:-1]]


def align(curves: Sequence[Curve], after: Ns, through: Ns, also: Ints = NO_TIMES) -> tuple[Ints, list[Floats]]:
    """The moments in a span at which any curve is set, and every curve's value at each."""
    parts = [curve.between(after, through) for curve in curves]
    grid = merged([also, *(times for times, _ in parts)])
    columns = [
        values if len(values) == len(grid) else curve.sample(grid)
        for curve, (_, values) in zip(curves, parts, strict=True)
    ]
    return grid, columns


def _alone(curve: Curve, after: Ns) -> tuple[Ints, list[Floats]]:
    times, values = curve.points
    start = times.searchsorted(after, "right")
    return times[start:], [values[start:]]


def derive(horizon: Horizon, formula: Callable[..., Array], *curves: Curve) -> Curve:
    """The curve `formula(times, *values)`."""

    def grow(after: Ns, through: Ns) -> tuple[Ints, Floats]:
        if all(curve.is_still(after) for curve in curves):
            return NO_POINTS
        grid, columns = align(curves, after, through) if len(curves) > 1 else _alone(curves[0], after)
        return grid, formula(grid, *columns)

    return Curve(horizon, grow)
