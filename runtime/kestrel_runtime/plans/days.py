"""Opening and closing a day."""

import numpy as np

from kestrel_runtime import events as e
from kestrel_runtime.desk import Desk
from kestrel_runtime.market.market import STALE_AFTER
from kestrel_runtime.plans import actions, expiry

MAX_GAPS = 10


def open_day(desk: Desk) -> None:
    desk.emit(e.DayOpened(desk.market.session.day))
    for action in desk.market.today.actions:
        actions.take(desk, action)
    tend_everything(desk)


def tend_everything(desk: Desk) -> None:
    for position in desk.pod.open_positions.values():
        for each in (position, *position.orders.values()):
            desk.tend(each)  # type: ignore[arg-type]
        desk.tend(position.plan.book)
        desk.tend(desk.pod)
    for book in desk.pod.books.values():
        for plan in book.plans.values():
            desk.tend(plan)


def close_day(desk: Desk) -> None:
    for position in list(desk.pod.open_positions.values()):
        if position.held:
            expiry.mark(desk, position)
    gaps = (gap for symbol in desk.pod.coverage for gap in _gaps(desk, symbol))
    desk.emit(e.DayClosed(desk.market.session.day, tuple(gaps)))


def _gaps(desk: Desk, symbol: str) -> list[e.Gap]:
    """The longest stretches of regular hours with no instant: a late start, a hole or an early end."""
    today, rows = desk.market.session, desk.market.signal(symbol).rows
    if desk.market.today.skipped or (desk.market.is_daily(symbol) and len(rows.ts)):
        return []
    stamps = np.concatenate([[today.open], rows.ts, [today.close]])
    lengths = np.diff(stamps)
    usual = np.median(np.diff(rows.ts)) if len(rows.ts) > 2 else 0
    bars = np.append(rows.bar, 0)
    long = np.flatnonzero(lengths > np.maximum(max(STALE_AFTER, 2 * usual), bars))
    longest = np.sort(long[np.argsort(-lengths[long], kind="stable")[:MAX_GAPS]])
    return [e.Gap(symbol, int(stamps[index]), int(stamps[index + 1])) for index in longest]
