"""What is due next.

Each Plan, position and order is a task. When the core tends one, it asks "has this moment been reached?" and "does this
hold now?". The agenda answers, remembers the questions, and brings the task back at the first moment when an answer
will be yes. So a task that waits costs nothing but a vector scan.
"""

from collections.abc import Callable, Hashable, Sequence
from enum import IntEnum
from heapq import heappop, heappush

import numpy as np
from attrs import define, field

from kestrel_runtime.market.batch import Ints
from kestrel_runtime.market.curve import NO_TIMES, Array, Curve, Horizon, align
from kestrel_runtime.units import Ns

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


class Watch:
    """The moments at which something holds, found a stretch at a time."""

    __slots__ = ("_hits", "_horizon", "_scan", "_scanned", "_stride", "held_at")

    def __init__(self, horizon: Horizon, scan: Scan, start: Ns) -> None:
        self._horizon, self._scan, self._scanned, self._stride = horizon, scan, start - 1, FIRST_STRIDE
        self._hits, self.held_at = NO_TIMES, -1

    def first(self, since: Ns) -> Ns | None:
        while not len(self._hits) or self._hits[-1] < since:
            if self._scanned >= self._horizon.through:
                return None
            self._scanned, self._hits = self._scan(self._scanned, self._stride)
            self._stride = min(8 * self._stride, LONGEST_STRIDE)
        return int(self._hits[self._hits.searchsorted(since)])


def watch_curves(horizon: Horizon, curves: Sequence[Curve], test: Callable[..., Array], start: Ns, now: Ns) -> Watch:
    """Where `test(times, *values)` holds, from `start` on. It sees each moment once and in order, `now` among them."""

    def scan(after: Ns, stride: int) -> tuple[Ns, Ints]:
        times = curves[0].points[0]
        last = times.searchsorted(after, "right") + stride
        through = int(times[last]) if last < len(times) else horizon.through
        also = [moment for moment in sorted({start, now}) if after < moment <= through]
        grid, columns = align(curves, after, through, np.array(also) if also else NO_TIMES)
        return through, grid[test(grid, *columns)] if len(grid) else grid

    return Watch(horizon, scan, start)


@define(eq=False)
class Task:
    key: Key
    subject: object
    due: Ns | None = None
    timer: Ns | None = None
    watches: dict[Hashable, Watch] = field(factory=dict)
    asked: dict[Hashable, Watch] = field(factory=dict)


class Agenda:
    def __init__(self, now: Ns) -> None:
        self.now = now
        self._heap: list[tuple[Ns, Key]] = []
        self._tasks: dict[Key, Task] = {}
        self._starved: dict[Task, list[Watch]] = {}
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
        self._starved.pop(task, None)
        tend(task.subject)
        if task.due is not None:
            return  # it changed something, so it is due again before it may rest
        task.watches = task.asked
        if task.timer is not None:
            self._schedule(task, task.timer)
        self._look_ahead(task, list(task.watches.values()), self.now + 1)
        if task.due is None and not task.watches:
            del self._tasks[key]

    def more_tape(self, since: Ns) -> None:
        starved, self._starved = self._starved, {}
        for task, watches in starved.items():
            self._look_ahead(task, watches, since)

    def new_day(self) -> None:
        """Yesterday's watches read yesterday's tape."""
        self._starved = {}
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

    def holds(self, key: Hashable, build: Callable[[], Watch]) -> bool:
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

    def _look_ahead(self, task: Task, watches: list[Watch], since: Ns) -> None:
        for watch in watches:
            if (moment := watch.first(since)) is None:
                self._starved.setdefault(task, []).append(watch)
            else:
                self._schedule(task, moment)
