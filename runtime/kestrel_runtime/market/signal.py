"""An underlying's instants in regular hours. Triggers are read at these, and every series has one value for each."""

from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
from attrs import field, frozen

from kestrel_runtime.base.units import MINUTE, Ns
from kestrel_runtime.market.batch import Ints
from kestrel_runtime.market.calendar import Session, sessions_later
from kestrel_runtime.market.curve import NO_TIMES, Array, Floats, Growing
from kestrel_runtime.market.iv_history import AtTheMoney
from kestrel_runtime.spec import Action

# How much of the run a percentile or an average reaches back over. Whole days are kept.
PAST_DAYS = 60
PAST_INSTANTS = 250_000
PAST_SUMMARIES = 1000
SHORTEST_WINDOW = 0.9
"""Of the tape's interval."""
LONGEST_HOLE = 5
"""In trading days. Daily averages pass over one that is no longer."""

Reader = Callable[[int, int], Array]
"""A series' values from one instant's index up to another's."""


class Instants(NamedTuple):
    ts: Ints
    bar: Ints
    """The length of the bar that ends here; 0 for a quote or a trade."""
    interval: Floats
    """The tape's usual step so far; 0 until there is one."""
    spot: Floats
    open: Floats
    high: Floats
    low: Floats
    volume: Floats
    price: Floats
    """What the volume traded at."""


@frozen
class DayRange:
    close: float
    high: float
    low: float
    volume: float = 0
    open: float = np.nan
    options: AtTheMoney | None = field(default=None, eq=False)

    def scaled(self, scale: float, shares: float) -> "DayRange":
        close, high, low, first = np.rint(np.array([self.close, self.high, self.low, self.open]) * scale).tolist()
        return DayRange(close, high, low, round(self.volume * shares, 0), first, self.options)


MISSING = DayRange(np.nan, np.nan, np.nan)
NO_INSTANTS = Instants(NO_TIMES, NO_TIMES, *[np.empty(0)] * 7)


class Past(NamedTuple):
    signals: tuple["Signal", ...]
    days: tuple[DayRange, ...]

    @property
    def close(self) -> float | None:
        return next((each.close for each in reversed(self.days) if each.close > 0), None)

    def after(self, action: Action) -> "Past":
        """In the new shares' terms. Across a jump that may be a split, nothing is known."""
        if action.is_doubtful:
            return Past((), ())
        scale, close = action.old / action.new, self.close or np.inf
        scale *= max(0, 1 - action.dividend / (close * scale))
        shares = action.new / action.old
        signals, days = (x.scaled(scale, shares) for x in self.signals), (x.scaled(scale, shares) for x in self.days)
        return Past(tuple(signals), tuple(days))


class Signal:
    def __init__(
        self, session: Session, past: tuple["Signal", ...] = (), days: tuple[DayRange, ...] = (), is_daily: bool = False
    ) -> None:
        self.is_daily = is_daily
        self.user_series: Mapping[tuple[str, str], float] = {}
        """Of an earlier day: each part of each of the user's series, at its `last_read`."""
        self.session = session
        self.past = past
        self.days = days
        """One for each trading day up to yesterday, unknown where the tape lacks its close."""
        self.rows, self._room = NO_INSTANTS, list[Growing]()
        self.through: Ns = -1
        """How far into the tape its rows have been read."""
        self.interval: float | None = None
        """The tape's usual step, once the day has two instants."""
        self._series: dict[Hashable, tuple[int, Reader]] = {}

    def __getstate__(self) -> dict[str, object]:
        """Series are closures, and are worked out again from the rows."""
        return {name: each for name, each in vars(self).items() if name != "yesterday"} | {"_series": {}}

    @property
    def last_read(self) -> int:
        """The index of the last instant at which triggers are read; -1 if there is none."""
        return int(self.rows.ts.searchsorted(self.session.close + self.is_daily)) - 1

    @cached_property
    def yesterday(self) -> "Signal | None":
        """The last day that had an instant, with the past that it had then. None after a long hole."""
        return next(filter(None, map(self.earlier, range(1, LONGEST_HOLE + 2))), None)

    def earlier(self, count: int) -> "Signal | None":
        """The day that many trading days ago, with the past that it had then. None if it had no instant."""
        wanted = sessions_later(self.session.day, -count).day
        for place in range(max(0, len(self.past) - count), len(self.past)):
            if (day := self.past[place]).session.day == wanted and day.last_read >= 0:
                return day._with(day.rows, self.past[:place], self.days[:-count])
        return None

    def _with(self, rows: Instants, past: tuple["Signal", ...] = (), days: tuple[DayRange, ...] = ()) -> "Signal":
        other = Signal(self.session, past, days, self.is_daily)
        other.extend(rows)
        other.user_series = self.user_series
        return other

    def extend(self, more: Instants) -> None:
        if len(self.rows.ts):
            self._room = self._room or [Growing(column) for column in self.rows]
            for column, values in zip(self._room, more, strict=True):
                column.extend(values)
            more = Instants._make(column.array for column in self._room)
        self.rows, self.interval = more, more.interval.item(-1) if len(more.ts) > 1 else None

    def shared(self, key: Hashable, build: Callable[[], Reader], revision: int = 0) -> Reader:
        """One series for all who read it. A new revision takes the old one's place."""
        if key not in self._series or self._series[key][0] != revision:
            self._series[key] = (revision, remembered(build()))
        return self._series[key][1]

    def release(self) -> None:
        """Its series refer back to it, and its rows may be views of the whole day's tape."""
        self._series.clear()
        if day := vars(self).pop("yesterday", None):
            day.release()

    def slack(self, window: Ns | Ints, start: int, end: int) -> Ints:
        """How far a stamp may miss a window's edge: a tenth of the window, but less than reaches another instant."""
        return np.minimum(window / 10, self.rows.interval[start:end] / 2).astype(np.int64)

    def edge(self, window: Ns | Ints, start: int, end: int) -> Ints:
        """For each instant, the index of the last one at least `window` before it; -1 where the day is too young."""
        ts = self.rows.ts
        return ts.searchsorted(ts[start:end] - window + self.slack(window, start, end), "right") - 1

    def first_inside(self, window: Ns, start: int, end: int) -> Ints:
        """For each instant, the index of the first one at most `window` before it."""
        ts = self.rows.ts
        return ts.searchsorted(ts[start:end] - window - self.slack(window, start, end), "left")

    def too_short(self, window: Ns | Ints, start: int, end: int) -> Array:
        return window < SHORTEST_WINDOW * self.rows.interval[start:end]

    def as_past(self, session: Session, options: AtTheMoney | None, series: Mapping[tuple[str, str], float]) -> Past:
        bare = self._with(Instants._make([each.copy() for each in self.rows]))  # a view would pin the whole day's tape
        bare.user_series = series
        past = (*self.past, bare)[-PAST_DAYS:]
        counts = [len(day.rows.ts) for day in past]
        while len(past) > 1 and sum(counts) > PAST_INSTANTS:
            past, counts = past[1:], counts[1:]
        days, day = (*self.days, self.summary(len(self.rows.ts), options)), self.session.day
        for _ in range(LONGEST_HOLE + 1):
            if (day := sessions_later(day, 1).day) >= session.day:
                break
            days += (MISSING,)
        is_broken = not any(each.close > 0 for each in days[-LONGEST_HOLE - 1 :])
        return Past(past, () if is_broken else days[-PAST_SUMMARIES:])

    def scaled(self, scale: float, shares: float) -> "Signal":
        prices = {name: np.rint(getattr(self.rows, name) * scale) for name in ("spot", "open", "high", "low", "price")}
        return self._with(self.rows._replace(volume=np.rint(self.rows.volume * shares), **prices))

    def summary(self, end: int, options: AtTheMoney | None = None) -> DayRange:
        """Of its first instants. A day whose tape stops well before the close has no close to speak of."""
        rows = self.rows
        known = np.flatnonzero(rows.spot[:end] == rows.spot[:end])
        if not len(known) or rows.ts[known[-1]] < self.session.close - 15 * MINUTE:
            return MISSING
        high, low = float(np.fmax.reduce(rows.high[:end])), float(np.fmin.reduce(rows.low[:end]))
        volume, first = float(rows.volume[:end].sum()), float(rows.open[known[0]])
        return DayRange(float(rows.spot[known[-1]]), high, low, volume, first, options)


def remembered(compute: Reader) -> Reader:
    """Run `compute` once over each instant, in order, so that it may carry state; then read from anywhere."""
    done = Growing(np.empty(0))

    def read(start: int, end: int) -> Array:
        if len(done.array) < end:
            done.extend(compute(len(done.array), end))
        return done.array[start:end]

    return read


def running(combine: np.ufunc, source: Reader, first: float = np.nan) -> Reader:
    """A cumulative maximum, minimum or sum, to be called over the instants in order."""
    carried = first

    def compute(start: int, end: int) -> Array:
        nonlocal carried
        values = combine.accumulate(np.append(carried, source(start, end)))
        carried = values[-1]
        return values[1:]

    return compute


def previous(source: Reader) -> Reader:
    """The same series, one instant late."""
    return lambda start, end: source(start - 1, end - 1) if start else np.append(np.nan, source(0, end)[:-1])


def column(signal: Signal, name: str) -> Reader:
    return lambda start, end: getattr(signal.rows, name)[start:end]


def nonzero(values: Floats) -> Floats:
    return np.where(values == 0, np.nan, values)
