"""Which of a tape's days are run, and which only warm its series."""

from datetime import date, timedelta
from typing import NamedTuple

from attrs import evolve

from kestrel.tapes.source import WARM_UP, Days
from kestrel_runtime.market import calendar
from kestrel_runtime.market.contracts import options_of
from kestrel_runtime.spec import EVERY_SERIES, TapeDay

DAILY_OF_OTHERS, INTRADAY_OF_OTHERS, DAILY, FULL = range(4)


class Chosen(NamedTuple):
    warm_up: tuple[TapeDay, ...]
    days: tuple[TapeDay, ...]
    notes: list[str]


def choose(pinned: list[TapeDay], present: dict[date, set[str]], days: Days) -> Chosen | None:
    """`present` gives the series of each day from start to end. Daily rows beside finer ones only warm."""
    detail = {each.day: _detail(present[each.day], each.daily, days.covered) for each in pinned if each.day in present}
    best = max(detail.values(), default=0)
    thin = {day for day, own in detail.items() if own < best and own != INTRADAY_OF_OTHERS}
    if not (first := min(detail.keys() - thin - days.skip, default=None)):
        return None
    last = max(detail.keys() - thin)
    marked = [evolve(each, skipped=each.day in thin or each.day in days.skip) for each in pinned]
    run = [each for each in marked if first <= each.day <= last]
    note = f"{len(thin):,} days have only daily rows beside the rest, so they warm the series and nothing enters"
    warm_up = tuple(each for each in marked if first - WARM_UP <= each.day < first)
    return Chosen(warm_up, tuple(run), ([note] if thin else []) + _missing(run, days))


def _detail(names: set[str], once: tuple[str, ...], covered: frozenset[str]) -> int:
    """How much a day has of what the pod covers."""
    intraday = set() if EVERY_SERIES in once else names - set(once)
    if not covered or intraday & covered or names & set(map(options_of, covered)):
        return FULL
    return INTRADAY_OF_OTHERS if intraday else DAILY if names & covered else DAILY_OF_OTHERS


def _missing(run: list[TapeDay], days: Days) -> list[str]:
    """A daily tape has no holes within a day to show what it lacks."""
    first, had = run[0].day, {each.day for each in run} | days.skip
    span = (first + timedelta(each) for each in range((run[-1].day - first).days))
    lacking = [day for day in span if day not in had and calendar.session(day)] if any(x.daily for x in run) else []
    some = ", ".join(map(str, lacking[:5])) + (", ..." if len(lacking) > 5 else "")
    return [f"the tape lacks {len(lacking):,} trading days, on which no exit could fire: {some}"] if lacking else []
