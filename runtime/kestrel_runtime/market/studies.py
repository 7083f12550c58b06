"""Averages, RSI, ATR, Bollinger bands and MACD as TA-Lib defines them, and realised volatility, a bar at a time."""

from collections import deque
from collections.abc import Callable
from math import log, nan, sqrt
from operator import attrgetter

from kestrel_runtime.base.units import DAY, ONE
from kestrel_runtime.lang.terms import USUAL_DEVIATIONS
from kestrel_runtime.lang.triggers import Duration, Term
from kestrel_runtime.market.bars import Bar, Fold
from kestrel_runtime.market.signal import DayRange

FORGETS_AFTER = 25
"""After that many times its periods, under a ten-billionth of a smoothed average is left."""

Step = Callable[[float, bool], float]
"""Like a Fold, of one value."""


def bars_needed(term: Term) -> int:
    """Before it is known at all."""
    if term.name.startswith("macd"):
        return sum(term.periods[1:]) - 1
    return max(term.periods, default=1) + (term.name in ("rsi", "atr", "hv"))


def is_smoothed(term: Term) -> bool:
    """Whether bars before those that it needs still count a little."""
    return term.name in ("rsi", "atr") or term.name.startswith("macd")


def reach(term: Term) -> int:
    return bars_needed(term) * (FORGETS_AFTER if is_smoothed(term) else 1)


def study(term: Term) -> Fold:
    """In whole millionths."""
    fold = _unrounded(term)
    return lambda bar, keeps=True: round(fold(bar, keeps), 0)


def _unrounded(term: Term) -> Callable[[Bar | DayRange, bool], float]:
    match term.name, term.periods:
        case "volume", ():
            return lambda bar, _: bar.volume * ONE
        case "avg-volume", (periods,):
            volume = _band(periods, 0)
            return lambda bar, keeps: volume(bar.volume * ONE, keeps)
        case "atr", (periods,):
            return _atr(periods)
        case "close" | "bar-open" | "bar-high" | "bar-low", _:
            part, back = attrgetter(term.name.removeprefix("bar-")), _earlier(max(term.periods, default=1) - 1)
            return lambda bar, keeps: back(part(bar), keeps)
    step = _of_closes(term)
    return lambda bar, keeps: step(bar.close, keeps)


def _of_closes(term: Term) -> Step:
    match term.name, term.periods:
        case "ema", (periods,):
            return _exponential(periods)
        case "sma", (periods,):
            return _band(periods, 0)
        case "bb-upper" | "bb-lower", (periods,):
            deviations = term.deviations / ONE if term.deviations else USUAL_DEVIATIONS
            return _band(periods, deviations if term.name == "bb-upper" else -deviations)
        case "rsi", (periods,):
            return _rsi(periods)
        case "hv", (periods,) if term.window:
            return _realised(periods, term.window)
        case _, (fast, slow, signal):
            return _macd(term.name, fast, slow, signal)
    raise ValueError(term)


def _earlier(bars: int) -> Step:
    window = deque([nan] * bars, bars)

    def step(value: float, keeps: bool) -> float:
        oldest = window[0] if bars else value
        if keeps:
            window.append(value)
        return oldest

    return step


def _smoothed(periods: int, weight: float) -> Step:
    """The first `periods` known values are averaged plainly."""
    kept = 0, 0.0

    def step(value: float, keeps: bool) -> float:
        nonlocal kept
        count, average = kept
        if value == value:
            count += 1
            average += (value - average) * (1 / count if count <= periods else weight)
        if keeps:
            kept = count, average
        return average if count >= periods else nan

    return step


def _exponential(periods: int) -> Step:
    return _smoothed(periods, 2 / (periods + 1))


def _band(periods: int, deviations: float) -> Step:
    """The mean, plus so many standard deviations. Its sums are integers, so they never drift."""
    window, sums = deque[int](maxlen=periods), (0, 0)

    def step(value: float, keeps: bool) -> float:
        nonlocal sums
        new, old, count = int(value), window[0] if len(window) == periods else 0, len(window) + 1
        total, squares = sums[0] + new - old, sums[1] + new * new - old * old
        if keeps:
            window.append(new)
            sums = total, squares
        if count < periods:
            return nan
        return (total + deviations * sqrt(periods * squares - total * total)) / periods

    return step


def _rsi(periods: int) -> Step:
    net, gross, before = _smoothed(periods, 1 / periods), _smoothed(periods, 1 / periods), _earlier(1)

    def step(close: float, keeps: bool) -> float:
        change = close - before(close, keeps)
        return 50 * ONE * (1 + net(change, keeps) / (gross(abs(change), keeps) or nan))

    return step


def _realised(periods: int, bar: Duration) -> Step:
    """A sample deviation of log returns. Parts of a day go by the clock, as the IV of an option's last day does."""
    bars_a_year = 252 if bar.in_days else 365 * DAY / bar.ns
    before, upper, mean = _earlier(1), _band(periods, 1), _band(periods, 0)

    def step(close: float, keeps: bool) -> float:
        ratio = close / (before(close, keeps) or nan)
        if not ratio > 0:
            return nan
        change = round(log(ratio) * ONE * ONE)
        return (upper(change, keeps) - mean(change, keeps)) * sqrt(bars_a_year * periods / (periods - 1)) * 100 / ONE

    return step


def _atr(periods: int) -> Callable[[Bar | DayRange, bool], float]:
    average, last_close = _smoothed(periods, 1 / periods), _earlier(1)

    def fold(bar: Bar | DayRange, keeps: bool) -> float:
        before = last_close(bar.close, keeps)
        return average(max(bar.high, before) - min(bar.low, before) if before == before else nan, keeps)

    return fold


def _macd(name: str, fast: int, slow: int, signal: int) -> Step:
    quick, steady, smooth, count = _exponential(fast), _exponential(slow), _exponential(signal), 0

    def step(close: float, keeps: bool) -> float:
        nonlocal count
        line = quick(close if count >= slow - fast else nan, keeps) - steady(close, keeps)  # both begin on one bar
        count += keeps
        average = smooth(line, keeps)
        return average if name == "macd-signal" or average != average else line if name == "macd" else line - average

    return step
