"""The exchange calendar, and New York time."""

from datetime import UTC, date, datetime, time, timedelta
from functools import cache, lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import holidays

from kestrel_runtime.base.units import MINUTE, SECOND, Ns

NEW_YORK = ZoneInfo("America/New_York")


class Session(NamedTuple):
    """One trading day's regular hours."""

    day: date
    open: Ns
    close: Ns

    @property
    def end(self) -> Ns:
        """When cash-settled options settle, and nothing more happens that day."""
        return self.close + 30 * MINUTE


@cache
def _special_days(year: int, category: str) -> frozenset[date]:
    return frozenset(holidays.financial_holidays("NYSE", years=year, categories=category))


@cache
def session(day: date) -> Session | None:
    if day.weekday() > 4 or day in _special_days(day.year, "public"):
        return None
    closing_hour = 13 if day in _special_days(day.year, "half_day") else 16
    return Session(day, at(day, 9 * 60 + 30), at(day, closing_hour * 60))


def session_by(day: date) -> Session:
    """The session on that day, or else the last one before it."""
    return session(day) or session_by(day - timedelta(days=1))


def sessions_later(day: date, count: int) -> Session:
    """The session `count` trading days after `day`, or before it when negative."""
    step = timedelta(days=1 if count > 0 else -1)
    for _ in range(abs(count)):
        day += step
        while not session(day):
            day += step
    return session_by(day)


@lru_cache(maxsize=4096)
def sessions_between(first: Session, last: Session) -> int:
    """How many trading days later the last is."""
    return sum(bool(session(last.day - timedelta(each))) for each in range((last.day - first.day).days))


@lru_cache(maxsize=4096)
def at(day: date, minute: int = 0) -> Ns:
    """That minute of the day on New York's clocks."""
    return int(datetime.combine(day, time(*divmod(minute, 60)), NEW_YORK).timestamp()) * SECOND


def end_of(day: date) -> Ns:
    return at(day + timedelta(days=1)) - 1


def local(ts: Ns) -> datetime:
    return datetime.fromtimestamp(ts // SECOND, NEW_YORK)


def clock(ts: Ns) -> str:
    return f"{local(ts):%H:%M:%S}"


@lru_cache(maxsize=64)
def iso(ts: Ns) -> str:
    """UTC, with milliseconds or as many more digits as the moment needs."""
    seconds, part = divmod(ts, SECOND)
    digits = f"{part:09}".removesuffix("000").removesuffix("000")
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S}.{digits}Z"


def session_for(ts: Ns) -> Session:
    """The session of that date, or else the next one."""
    day = local(ts).date()
    return session(day) or sessions_later(day, 1)
