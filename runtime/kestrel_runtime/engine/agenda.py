"""What is due next.

Each Plan, position and order is a task. When the core tends one, it asks "has this moment been reached?" and "does this
hold now?". The agenda answers, remembers the questions, and brings the task back at the first moment when an answer
will be yes. So a task that waits costs one vector scan of the tape in hand, and after that nothing until new tape
reaches its level.
"""

from collections.abc import Callable, Hashable, Sequence
from enum import IntEnum
from heapq import heappop, heappush
from itertools import count
from math import inf
from typing import NamedTuple

import numpy as np
from attrs import define, field

from kestrel_runtime.base.units import Ns
from kestrel_runtime.market.batch import Ints
from kestrel_runtime.market.curve import NO_TIMES, Array, Curve, Horizon, align

FIRST_STRIDE, LONGEST_STRIDE = 1024, 65536

Scan = Callable[[Ns, int], tuple[Ns, Ints]]
"""Look at about so many points after a moment. Returns how far it got, and the moments at which the answer is yes."""


class Rank(IntEnum):
    """The order of things within one instant."""

    VENUE = 0
    OPEN = 1
    HALT = 2
    TURN = 3
    POSITION = 4
    PLAN = 5
    WAKE = 6
    CLOSE = 7


Key = tuple[int, int, int]


class Tripwire(NamedTuple):
    """A watch cannot hold on new tape unless a gauge of that tape reaches a level."""

    name: Hashable
    """Watches that give one name share one reading."""
    gauge: Callable[[Ns], float]
    """The highest value from a moment on, or minus infinity where there is none."""
    level: float = 0


def highest(values: Array) -> float:
    return float(np.fmax.reduce(values, initial=-inf))


class Condition:
    """The moments at which something holds, found a stretch at a time."""

    __slots__ = ("_hits", "_horizon", "_scan", "_scanned", "_stride", "held_at", "is_parked", "tripwire")

    def __init__(self, horizon: Horizon, scan: Scan, start: Ns, tripwire: Callable[[], Tripwire]) -> None:
        self._horizon, self._scan, self._scanned, self._stride = horizon, scan, start - 1, FIRST_STRIDE
        self._hits, self.held_at = NO_TIMES, -1
        self.tripwire, self.is_parked = tripwire, False

    @property
    def may_come(self) -> bool:
        """Whether the day has more tape to bring."""
        return self._horizon.through < self._horizon.end

    def trip(self, since: Ns) -> None:
        """Until this moment its tripwire stood, so there is nothing to find before it."""
        self._scanned, self.is_parked = max(self._scanned, since - 1), False

    def first(self, since: Ns) -> Ns | None:
        while not len(self._hits) or self._hits.item(-1) < since:
            if self._scanned >= self._horizon.through:
                return None
            self._scanned, self._hits = self._scan(self._scanned, self._stride)
            self._stride = min(8 * self._stride, LONGEST_STRIDE)
        if self._hits.item(0) < since:
            self._hits = self._hits[self._hits.searchsorted(since) :]
        return self._hits.item(0)


def watch_curves(
    horizon: Horizon, curves: Sequence[Curve], test: Callable[..., Array], start: Ns, now: Ns
) -> Condition:
    """Where `test(times, *values)` holds, from `start` on. It sees each moment once and in order, `now` among them."""

    def moved(since: Ns) -> float:
        return -inf if all(curve.is_still(since - 1) for curve in curves) else inf

    return Condition(horizon, _scan(horizon, curves, test, start, now), start, lambda: Tripwire(tuple(curves), moved))


def watch_fall(horizon: Horizon, curve: Curve, level: float, now: Ns) -> Condition:
    """Where a curve is at or under a level."""

    def depth(since: Ns) -> float:
        return -inf if curve.is_still(since - 1) else highest(-curve.between(since - 1, horizon.through)[1])

    def scan(after: Ns, stride: int) -> tuple[Ns, Ints]:
        times, values = curve.between(after, through := _stride_end(horizon, curve, after, stride))
        hits = times[values <= level]
        return through, np.append(now, hits) if after < now <= through and curve.at(now) <= level else hits

    return Condition(horizon, scan, now, lambda: Tripwire(curve, depth, -level))


def _scan(horizon: Horizon, curves: Sequence[Curve], test: Callable[..., Array], start: Ns, now: Ns) -> Scan:
    def scan(after: Ns, stride: int) -> tuple[Ns, Ints]:
        through = _stride_end(horizon, curves[0], after, stride)
        also = [moment for moment in sorted({start, now}) if after < moment <= through]
        grid, columns = align(curves, after, through, np.array(also) if also else NO_TIMES)
        return through, grid[test(grid, *columns)] if len(grid) else grid

    return scan


def _stride_end(horizon: Horizon, curve: Curve, after: Ns, stride: int) -> Ns:
    times = curve.points[0]
    last = stride + int(times.searchsorted(after, "right")) if stride < len(times) else stride
    return times.item(last) if last < len(times) else horizon.through


@define(eq=False)
class Task:
    key: Key
    subject: object
    due: Ns | None = None
    timer: Ns | None = None
    watches: dict[Hashable, Condition] = field(factory=dict)
    asked: dict[Hashable, Condition] = field(factory=dict)


@define
class _Wire:
    """The watches that wait on one gauge, in a heap by level."""

    gauge: Callable[[Ns], float]
    parked: list[tuple[float, int, Task, Condition]] = field(factory=list)


class Agenda:
    def __init__(self, now: Ns) -> None:
        self.now = now
        self._heap: list[tuple[Ns, Key]] = []
        self._tasks: dict[Key, Task] = {}
        self._wires: dict[Hashable, _Wire] = {}
        self._parkings = count()
        self._followers: dict[Hashable, dict[Key, object]] = {}
        self._current = Task((0, 0, 0), None)

    def add(self, key: Key, subject: object, due: Ns | None = None) -> None:
        """Have a task tended now, or at `due`."""
        task = self._tasks.get(key) or self._tasks.setdefault(key, Task(key, subject))
        self._schedule(task, self.now if due is None else due)

    def peek(self) -> Task | None:
        while self._heap:
            due, key = self._heap[0]
            if (task := self._tasks.get(key)) and task.due == due:
                return task
            heappop(self._heap)
        return None

    def run(self, tend: Callable[[object], None]) -> None:
        """Tend the task that `peek` gave."""
        self.now, key = heappop(self._heap)
        task = self._current = self._tasks[key]
        task.due = task.timer = None
        task.asked = {}
        tend(task.subject)
        if task.due is not None:
            return  # it changed something, so it is due again before it may rest
        task.watches = task.asked
        if task.timer is not None:
            self._schedule(task, task.timer)
        for watch in task.watches.values():
            self._look_ahead(task, watch, self.now + 1)
        if task.due is None and not task.watches:
            del self._tasks[key]

    def more_tape(self, since: Ns) -> None:
        tripped = []
        for name, wire in list(self._wires.items()):
            reached = wire.gauge(since)
            while wire.parked and wire.parked[0][0] <= reached:
                tripped.append(heappop(wire.parked))
            if not wire.parked:
                del self._wires[name]
        for _, _, task, watch in tripped:
            watch.trip(since)
            if watch in task.watches.values():
                self._look_ahead(task, watch, since)

    def new_day(self) -> None:
        """Yesterday's watches read yesterday's tape."""
        self._wires = {}
        for task in self._tasks.values():
            task.watches = {}
        self._tasks = {key: task for key, task in self._tasks.items() if task.due is not None}

    # The questions that a task may ask.

    def reached(self, moment: Ns | None) -> bool:
        if moment is None:
            return False
        task = self._current
        if moment > self.now and (task.timer is None or moment < task.timer):
            task.timer = moment
        return moment <= self.now

    def holds(self, key: Hashable, build: Callable[[], Condition]) -> bool:
        """`key` must change whenever the watch that `build` makes would."""
        task = self._current
        watch = task.asked[key] = task.watches.get(key) or task.watches.setdefault(key, build())
        if watch.held_at != self.now and watch.first(self.now) == self.now:
            watch.held_at = self.now
        return watch.held_at == self.now

    def follow(self, topic: Hashable) -> None:
        """Come back at the next news on this topic."""
        self._followers.setdefault(topic, {})[self._current.key] = self._current.subject

    def announce(self, topic: Hashable) -> None:
        for key, subject in self._followers.pop(topic, {}).items():
            self.add(key, subject)

    def _schedule(self, task: Task, due: Ns) -> None:
        if task.due is None or due < task.due:
            task.due = due
            heappush(self._heap, (due, task.key))

    def _look_ahead(self, task: Task, watch: Condition, since: Ns) -> None:
        if (moment := watch.first(since)) is not None:
            self._schedule(task, moment)
        elif watch.may_come and not watch.is_parked:
            watch.is_parked, (name, gauge, level) = True, watch.tripwire()
            wire = self._wires.get(name) or self._wires.setdefault(name, _Wire(gauge))
            heappush(wire.parked, (level, next(self._parkings), task, watch))
