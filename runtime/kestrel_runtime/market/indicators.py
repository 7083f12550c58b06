"""The series that a trigger can read from a signal. None of them sees past its own instant."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from heapq import heappop, heappush, heappushpop
from itertools import chain, islice

import numpy as np
from attrs import evolve

from kestrel_runtime.base.units import ONE, Ns
from kestrel_runtime.lang.terms import EXTREMES, USUAL_RANK_DAYS
from kestrel_runtime.lang.triggers import Duration, Term, is_by_the_day, is_past, meaning, present, with_the_instant
from kestrel_runtime.market import bars, moves, studies, volumes
from kestrel_runtime.market.curve import Array, Floats
from kestrel_runtime.market.signal import (
    LONGEST_HOLE,
    MISSING,
    DayRange,
    Reader,
    Signal,
    column,
    previous,
    running,
)


def indicator(signal: Signal, term: Term) -> Reader:
    if term.ago and term.ago.in_days:
        return signal.shared(("was", term), partial(_on_an_earlier_day, signal, present(term), term.ago.count))
    if is_past(term):
        return moves.earlier_today(signal, term, indicator(signal, present(term)))
    if term.name == "spot":
        return column(signal, "spot")
    key = term.name, term.periods, term.window, term.deviations, term.is_forming
    return signal.shared(key, lambda: _build(signal, term))


def is_settled(signal: Signal, term: Term) -> bool:
    """Whether earlier days alone decide it, so that it is known before its symbol has an instant."""
    if is_past(term):
        return bool(term.ago and term.ago.in_days)
    is_daily_ema = term.name == "ema" and bool(term.window and term.window.in_days)
    is_finished = is_by_the_day(term) and not (signal.is_daily or term.is_forming)
    return term.name.startswith("prev-") or is_daily_ema or is_finished


def _on_an_earlier_day(signal: Signal, term: Term, count: int) -> Reader:
    """At its close, which a high or a low takes in."""
    if not (day := signal.earlier(count)) or day.summary(len(day.rows.ts)) is MISSING:
        return _constant(np.nan)
    last = int(np.flatnonzero(day.rows.spot == day.rows.spot)[-1])
    value = float(indicator(day, with_the_instant(term))(last, last + 1)[0])
    day.release()
    return _constant(value)


def of_days(days: Sequence[DayRange], term: Term) -> float:
    """A study of daily bars, passing over the missing ones."""
    return _folded(studies.study(term), _within_reach(days, term))


def _within_reach(days: Sequence[DayRange], term: Term) -> list[DayRange]:
    known = (each for each in reversed(days) if each.close == each.close)
    return list(islice(known, studies.reach(term)))[::-1]


def iv_rank(days: Sequence[DayRange], term: Term) -> float:
    """Where the last day's implied volatility stands between the window's lowest and highest."""
    count = term.window.count if term.window else USUAL_RANK_DAYS
    newest_first = (each.options.volatility if each.options else np.nan for each in reversed(days))
    recent = list(islice(newest_first, LONGEST_HOLE + 1))
    known = list(islice((each for each in chain(recent, newest_first) if each == each), count))
    if len(known) < count or np.isnan(recent).all() or (low := min(known)) == (high := max(known)):
        return np.nan
    return round((known[0] - low) / (high - low) * 100 * ONE, 0)


def _build(signal: Signal, term: Term) -> Reader:
    side = "low" if term.name in ("LOD", "low", "or-low") else "high"
    match term.name, term.window:
        case _ if is_by_the_day(term):
            return _daily_study(signal, term)
        case "hv", Duration() as bar:
            return _realised_today(signal, term, bar.ns)
        case _, Duration() as bar if meaning(term).is_study:
            fold, history = studies.study(term), bars.earlier(signal, bar.ns, studies.reach(term))
            return bars.as_bars_finish(signal, bar.ns, fold, _folded(fold, history))
        case _ if term.is_forming and term.name in EXTREMES:
            return _with_the_instant(signal, side, evolve(term, is_forming=False))
        case "volume", Duration() as window:
            return volumes.volume(signal, window.ns)
        case "open", _:
            return _opening(signal)
        case "prev-close" | "prev-high" | "prev-low", _:
            return _constant(getattr(signal.days[-1], term.name[5:]) if signal.days else np.nan)
        case "HOD" | "LOD", _:
            return previous(_extreme_so_far(signal, side))
        case "VWAP", _:
            return volumes.vwap(signal)
        case "VWAP-sd", _:
            return volumes.about_vwap(signal, indicator(signal, Term("open")))
        case "shock", _:
            return moves.shock(signal)
        case "high" | "low", Duration() as window:
            return (_extreme_of_days if window.in_days else _trailing)(signal, side, window)
        case "or-high" | "or-low", Duration() as window:
            return _opening_range(signal, side, window.ns)
        case "ema", Duration() as window:
            return _ema(signal, studies.study(term), window)
        case "move", Duration() as window:
            return moves.move(signal, window)
        case "velocity", window:
            move = indicator(signal, Term("move", window=window))
            return lambda start, end: np.abs(move(start, end))
    raise ValueError(term)


def _constant(value: float) -> Reader:
    return lambda start, end: np.full(end - start, value)


def _extreme_so_far(signal: Signal, side: str) -> Reader:
    return signal.shared(
        ("so far", side), lambda: running(np.fmax if side == "high" else np.fmin, column(signal, side))
    )


def _with_the_instant(signal: Signal, side: str, term: Term) -> Reader:
    if not term.window:
        return _extreme_so_far(signal, side)
    before, own = indicator(signal, term), column(signal, side)
    combine = np.maximum if side == "high" else np.minimum
    return lambda start, end: combine(before(start, end), own(start, end))


def _opening(signal: Signal) -> Reader:
    def numbered(start: int, end: int) -> Floats:
        return np.where(np.isnan(signal.rows.open[start:end]), np.nan, np.arange(start, end))

    first = running(np.fmin, numbered)

    def compute(start: int, end: int) -> Floats:
        index = first(start, end)
        return np.where(np.isnan(index), np.nan, signal.rows.open[np.nan_to_num(index).astype(np.intp)])

    return compute


def _trailing(signal: Signal, side: str, window: Duration) -> Reader:
    sign = 1 if side == "high" else -1
    leaders: deque[tuple[int, float]] = deque()  # the instants that no later one beats, oldest first

    def compute(start: int, end: int) -> Floats:
        best = []
        values = (sign * getattr(signal.rows, side)[start:end]).tolist()
        for index, oldest in enumerate(signal.first_inside(window.ns, start, end).tolist(), start):
            while leaders and leaders[0][0] < oldest:
                leaders.popleft()
            best.append(leaders[0][1] if leaders else np.nan)
            if (value := values[index - start]) == value:
                while leaders and leaders[-1][1] <= value:
                    leaders.pop()
                leaders.append((index, value))
        unknown = (signal.edge(window.ns, start, end) < 0) | signal.too_short(window.ns, start, end)
        return np.where(unknown, np.nan, sign * np.array(best))

    return compute


def _extreme_of_days(signal: Signal, side: str, window: Duration) -> Reader:
    if len(signal.days) < window.count:
        return _constant(np.nan)
    combine = np.fmax if side == "high" else np.fmin
    if np.isnan(days := [getattr(day, side) for day in signal.days[-window.count :]]).any():
        return _constant(np.nan)
    before = combine.reduce(days)
    today = previous(_extreme_so_far(signal, side))
    return lambda start, end: combine(before, today(start, end))


def _opening_range(signal: Signal, side: str, window: Ns) -> Reader:
    over = signal.session.open + window
    so_far = _extreme_so_far(signal, side)

    def compute(start: int, end: int) -> Floats:
        ts = signal.rows.ts[:end]
        inside = int(ts.searchsorted(over, "right"))
        if inside and ts[inside - 1] == over and not signal.rows.bar[inside - 1]:
            inside -= 1  # a quote at the bell belongs to what follows; a bar that ends on it does not
        # A tape that misses most of the range has not shown it.
        seen = inside and ts[0] - signal.rows.bar[0] <= signal.session.open + window // 2
        return np.where(ts[start:] >= over, so_far(inside - 1, inside)[0] if seen else np.nan, np.nan)

    return compute


def _ema(signal: Signal, fold: bars.Fold, bar: Duration) -> Reader:
    if bar.in_days:
        return _constant(_folded(fold, signal.days))
    history = (each for day in signal.past for each in bars.whole_day(day, bar.ns, len(day.rows.ts)))
    return bars.as_bars_finish(signal, bar.ns, fold, _folded(fold, history))


def _realised_today(signal: Signal, term: Term, bar: Ns) -> Reader:
    """A jump across a night or a hole is no return of one bar."""

    def hole_ends(start: int, end: int) -> Array:
        ts = signal.rows.ts
        return np.where(np.diff(ts[start:end], prepend=ts[max(0, start - 1)]) > 2 * bar, ts[start:end], 0)

    read, since = bars.as_bars_finish(signal, bar, studies.study(term), np.nan), running(np.maximum, hole_ends, 0)
    reach = studies.bars_needed(term) * bar
    return lambda start, end: np.where(signal.rows.ts[start:end] - since(start, end) < reach, np.nan, read(start, end))


def _daily_study(signal: Signal, term: Term) -> Reader:
    """On daily data the instant is the close, so today's bar is finished."""
    if not signal.is_daily:
        return _with_today(signal, term) if term.is_forming else _constant(of_days(signal.days, term))

    def compute(start: int, end: int) -> Floats:
        return np.array([of_days((*signal.days, signal.summary(each + 1)), term) for each in range(start, end)])

    return compute


def _with_today(signal: Signal, term: Term) -> Reader:
    """What the study would be if the day closed at each instant."""
    fold, volume = studies.study(term), running(np.add, column(signal, "volume"), 0)
    _folded(fold, _within_reach(signal.days, term))
    high, low = _extreme_so_far(signal, "high"), _extreme_so_far(signal, "low")
    columns = column(signal, "spot"), high, low, volume, indicator(signal, Term("open"))

    def compute(start: int, end: int) -> Floats:
        so_far = map(bars.Bar, *(each(start, end).tolist() for each in columns))
        return np.array([fold(bar, keeps=False) if bar.close == bar.close else np.nan for bar in so_far])

    return compute


def _folded(fold: bars.Fold, history: Iterable[bars.Bar | DayRange]) -> float:
    return [np.nan, *map(fold, history)][-1]


def percentile(rank: int, source: Reader, history: Callable[[], list[Floats]]) -> Reader:
    """The nearest-rank percentile of a series' values before each instant, to be called over the instants in order."""
    needed = -(-100 // min(rank, 100 - rank))
    past = np.sort(np.concatenate([np.empty(0), *history()]))
    past = past[~np.isnan(past)]
    cut = -(-rank * len(past) // 100)
    below, above = (-past[:cut][::-1]).tolist(), past[cut:].tolist()  # two heaps that meet at the percentile

    def compute(start: int, end: int) -> Floats:
        levels = []
        for value in source(start, end).tolist():
            count = len(below) + len(above)
            levels.append(-below[0] if count >= needed else np.nan)
            if value == value:
                heappush(above, -heappushpop(below, -value))
                if 100 * len(below) < rank * (count + 1):
                    heappush(below, -heappop(above))
        return np.array(levels)

    return compute
