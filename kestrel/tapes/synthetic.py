"""Seeded days with volume and a full chain. They teach the language and exercise the desk, and prove no edge."""

from collections.abc import Iterator
from datetime import date, timedelta

import numpy as np
from numpy.random import RandomState

from kestrel.tapes.rows import AnyRows, Rows, Symbols, single_trades
from kestrel.tapes.source import Days, SyntheticSource
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.base.units import CENT, MINUTE, ONE, SECOND
from kestrel_runtime.market import black76, calendar
from kestrel_runtime.market.batch import Ints, Quotes
from kestrel_runtime.market.calendar import Session
from kestrel_runtime.market.contracts import INDEXES, USUAL_ROOTS, Option, product
from kestrel_runtime.market.curve import Floats

FIRST_DAY = date(2025, 3, 14)
MAX_DAYS = 2600
STEP = 15 * SECOND
STRIKES_EACH_WAY = 20
NOISE = 0.003  # the standard deviation of a day's wandering
DAILY_MOVE = 0.007  # what the options are priced for

# The drift of the log price through each kind of day, as (fractions of the day, levels), before its direction is drawn.
SHAPES = {
    "trend": ([0, 0.05, 1], [0, 0, 0.012]),
    "range": ([0, 0.15, 0.4, 0.65, 0.85, 1], [0, 0.002, -0.002, 0.002, -0.001, 0]),
    "fakeout": ([0, 0.05, 0.2, 0.5, 1], [0, 0, 0.005, -0.005, -0.008]),
    "shock": ([0, 0.5, 0.502, 0.6, 1], [0, 0, 0.011, 0.008, 0.009]),
    "gap": ([0, 0.3, 1], [0.009, 0.005, 0.006]),
}


def synthetic_rows(source: SyntheticSource, days: Days, symbols: Symbols) -> Iterator[AnyRows]:
    first = days.start or days.end or calendar.session_by(FIRST_DAY).day
    span = ((days.end or first) - first).days + 1
    if span > MAX_DAYS:
        reason = f"a synthetic tape spans at most {MAX_DAYS} days"
        raise KestrelError("too_large", reason, "Bring start and end closer.")
    is_index = source.symbol in INDEXES
    price = 5000.0 if is_index and source.symbol != "XSP" else 500.0
    for today in filter(None, (calendar.session(first + timedelta(days=count)) for count in range(span))):
        # This generator's stream is frozen across numpy's versions, so a seed names the same day for good.
        random = RandomState([source.seed, today.day.toordinal()])
        ts = np.arange(today.open, today.close + 1, STEP)
        spot = np.rint(price * np.exp(_path(source.kind, len(ts), random)) * 100) * CENT
        price = spot[-1] / ONE
        if today.day in days:
            yield from _underlying(source.symbol, ts, spot.astype(np.int64), random, symbols)
            yield from _chain(source.symbol, today, ts, spot, random, symbols)


def _path(kind: str, count: int, random: RandomState) -> Floats:
    elapsed = np.linspace(0, 1, count)
    direction = {"trend": 1 if random.rand() < 0.6 else -1, "shock": -1}.get(kind) or random.choice([1, -1])
    walk = np.cumsum(np.append(0, random.normal(0, NOISE / np.sqrt(count), count - 1)))
    return np.asarray(direction * np.interp(elapsed, *SHAPES[kind]) + walk - elapsed * walk[-1])


def _underlying(symbol: str, ts: Ints, spot: Ints, random: RandomState, symbols: Symbols) -> Iterator[AnyRows]:
    if symbol in INDEXES:  # no quotes and no volume, and an official value just after the close
        ts, spot = np.append(ts, ts[-1] + MINUTE), np.append(spot, spot[-1])
        yield Rows(np.full(len(ts), symbols.number(symbol), np.int32), single_trades(ts, spot, np.zeros_like(ts)))
        return
    ids = np.full(len(ts), symbols.number(symbol), np.int32)
    busy = 1 + 8 * (np.linspace(0, 1, len(ts)) - 0.5) ** 2
    sizes = random.randint(100, 2000, (2, len(ts))).astype(np.int64)
    yield Rows(ids, Quotes(ts, spot - CENT, spot + CENT, sizes[0], sizes[1]))
    yield Rows(ids, single_trades(ts, spot, (busy * random.randint(10_000, 50_000, len(ts))).astype(np.int64)))


def _chain(
    symbol: str, today: Session, ts: Ints, spot: Floats, random: RandomState, symbols: Symbols
) -> Iterator[AnyRows]:
    root, step = USUAL_ROOTS.get(symbol, symbol), 5 * ONE if spot[0] > 2000 * ONE else ONE
    centre = round(spot[0] / step) * step
    friday = calendar.session_by(today.day + timedelta(days=(4 - today.day.weekday()) % 7 + 7)).day
    this_week = calendar.session_by(friday - timedelta(days=friday.weekday() + 3)).day
    for expiry in sorted({today.day, calendar.sessions_later(today.day, 1).day, max(this_week, today.day), friday}):
        later = sum(bool(calendar.session(today.day + timedelta(days=n + 1))) for n in range((expiry - today.day).days))
        days_left = later + (today.close - ts) / (today.close - today.open)
        for strike in range(centre - STRIKES_EACH_WAY * step, centre + (STRIKES_EACH_WAY + 1) * step, step):
            distance = np.log(strike / spot)
            spread = DAILY_MOVE * np.sqrt(days_left) * (1 - 6 * distance + 150 * distance**2)
            time_value = black76.time_value(spot, strike, spread)
            for right, intrinsic in (("C", spot - strike), ("P", strike - spot)):
                bid, ask = _around(time_value + np.maximum(intrinsic, 0), product(root).ticks)
                sizes = random.randint(20, 400, (2, len(ts))).astype(np.int64)
                ids = np.full(len(ts), symbols.number(Option(root, expiry, right, strike).symbol), np.int32)
                yield Rows(ids, Quotes(ts, bid, ask, sizes[0] * (bid > 0), sizes[1]))


def _around(value: Floats, ticks: tuple[int, int]) -> tuple[Ints, Ints]:
    half = CENT / 2 + value * 0.003
    low, high = np.maximum(value - half, 0), value + half
    below, above = (np.where(side < 3 * ONE, *ticks) for side in (low, high))
    return (np.floor(low / below) * below).astype(np.int64), (np.ceil(high / above) * above).astype(np.int64)
