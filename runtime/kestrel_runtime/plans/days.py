"""Opening and closing a day."""

from functools import partial

import numpy as np

from kestrel_runtime.bus import events as e
from kestrel_runtime.engine.context import Context
from kestrel_runtime.market.market import STALE_AFTER, Market
from kestrel_runtime.plans import expiry, splits_and_dividends

MAX_GAPS = 10


def open_day(ctx: Context) -> None:
    ctx.emit(e.DayOpened(ctx.market.session.day))
    for action in ctx.market.today.actions:
        splits_and_dividends.take(ctx, action)
    tend_everything(ctx)


def tend_everything(ctx: Context) -> None:
    for position in ctx.pod.open_positions.values():
        for each in (position, *position.orders.values()):
            ctx.tend(each)  # type: ignore[arg-type]
        ctx.watch_losses([position.plan.book])
    for plan in ctx.pod.live_plans:
        ctx.tend(plan)


def close_day(ctx: Context) -> None:
    for position in list(ctx.pod.open_positions.values()):
        if position.held:
            expiry.mark(ctx, position)
    market = ctx.market
    gaps = (
        gap for symbol in ctx.pod.coverage for gap in market.shared(("gaps", symbol), partial(_gaps, market, symbol))
    )
    ctx.emit(e.DayClosed(market.day, tuple(gaps)))


def _gaps(market: Market, symbol: str) -> list[e.Gap]:
    """The longest stretches of regular hours with no instant: a late start, a hole or an early end."""
    today, rows = market.session, market.signal(symbol).rows
    if market.today.skipped or (market.is_daily(symbol) and len(rows.ts)):
        return []
    stamps = np.concatenate([[today.open], rows.ts, [today.close]])
    lengths = np.diff(stamps)
    steps = np.sort(lengths[1:-1]) if len(rows.ts) > 2 else [0]
    usual = (steps[len(steps) // 2] + steps[(len(steps) - 1) // 2]) / 2  # np.median would import numpy.ma
    bars = np.append(rows.bar, 0)
    long = np.flatnonzero(lengths > np.maximum(max(STALE_AFTER, 2 * usual), bars))
    longest = np.sort(long[np.argsort(-lengths[long], kind="stable")[:MAX_GAPS]])
    return [e.Gap(symbol, int(stamps[index]), int(stamps[index + 1])) for index in longest]
