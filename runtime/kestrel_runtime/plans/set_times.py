"""`at 12:00`: true only then, and only until the Plan has acted on it."""

from functools import lru_cache

import numpy as np
from attrs import evolve

from kestrel_runtime.base.units import MINUTE, SECOND, Ns
from kestrel_runtime.lang import triggers as t
from kestrel_runtime.market import calendar
from kestrel_runtime.market.curve import Array
from kestrel_runtime.market.signal import Signal

LASTS = 15 * SECOND
"""On ticks, a contract may have no price at the very first one."""
WAITS = MINUTE, 5 * MINUTE, 30 * MINUTE
"""For the first instant: the least, the time for a tape that has not yet shown its interval, and the most."""


def is_at(at: t.At, signal: Signal, start: int, end: int) -> Array:
    rows, day = signal.rows, signal.session.day
    moments = np.array([0, *(calendar.at(day, each) for each in at.minutes)])
    times, before = rows.ts[start:end], np.maximum(np.arange(start, end) - 1, 0)
    due = moments[moments.searchsorted(times, "right") - 1]
    is_first = (rows.ts[before] < due) | (times == rows.ts[0])
    wait = longest_wait(rows.interval[before])  # as it was before this instant, since a hole would stretch it
    found: Array = (times - due < LASTS) | (is_first & (times - due <= wait))
    return found


def follow_a_time(trigger: t.Trigger, signal: Signal, start: int, end: int) -> Array:
    """Whether each instant is the first from one of the times that it names."""
    minutes = t.named_minutes(trigger)
    firsts = signal.rows.ts[:end].searchsorted([calendar.at(signal.session.day, each) for each in minutes])
    return np.isin(np.arange(start, end), firsts)


def longest_wait(interval: Array) -> Array:
    least, unknown, most = WAITS
    return np.where(interval > 0, np.clip(1.5 * interval, least, most), unknown)


def unspent(trigger: t.Trigger, today: calendar.Session, acted: Ns) -> t.Trigger:
    """Without the times that had come when the Plan last acted, so that none of them acts twice."""
    if acted < today.open or not has_times(trigger):
        return trigger
    match trigger:
        case t.And(parts) | t.Or(parts):
            return evolve(trigger, parts=tuple(unspent(each, today, acted) for each in parts))
        case t.Not(inner) | t.Held(inner) | t.Within(inner):
            return evolve(trigger, inner=unspent(inner, today, acted))
        case t.At(minutes):
            return t.At(tuple(each for each in minutes if calendar.at(today.day, each) > acted))
    return trigger


@lru_cache(maxsize=16384)
def has_times(trigger: t.Trigger) -> bool:
    return any(isinstance(each, t.At) for each in t.walk(trigger))
