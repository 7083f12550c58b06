"""On a live feed, what a day's first price says of the days before it. No feed tells of a split."""

import numpy as np

from kestrel_runtime.bus import events as e
from kestrel_runtime.engine.context import LIMITS, Context
from kestrel_runtime.market import calendar
from kestrel_runtime.market.contracts import INDEXES, underlying
from kestrel_runtime.market.splits import likely_split, shows
from kestrel_runtime.plans.splits_and_dividends import awaits_the_account
from kestrel_runtime.spec import RUNTIME, Action


def restate_series(ctx: Context) -> bool:
    """Returns whether any series has changed."""
    market, changed = ctx.market, False
    for symbol in sorted(market.given.keys() - INDEXES):
        action = _between(ctx, symbol)
        if action != market.restated.get(symbol):
            market.restate(symbol, action)
            changed = True
            if action and action.is_doubtful and not _held_at_a_broker(ctx, symbol):
                ctx.emit(e.Alerted("split", _doubt(action)), None, RUNTIME)
    return changed


def _between(ctx: Context, symbol: str) -> Action | None:
    close = ctx.market.given[symbol].close
    if not close or not (first := _first_price(ctx, symbol)):
        return None
    jump, (when, told) = close / first, ctx.pod.splits.get(symbol, (0, None))
    if told and when > calendar.sessions_later(ctx.market.session.day, -1).close:
        return told if shows(jump, told.ratio) else None
    if held := _held_at_a_broker(ctx, symbol):
        for book in ctx.pod.books:  # the account's next list may show a split
            ctx.agenda.follow((LIMITS, book))
    if not (ratio := likely_split(jump)):
        return None
    is_real = held and not awaits_the_account(ctx) and held.isdisjoint(ctx.pod.differences)
    return None if is_real else Action(symbol, ratio.numerator, ratio.denominator, is_doubtful=True)


def _first_price(ctx: Context, symbol: str) -> float | None:
    market = ctx.market
    rows = market.signal(symbol).rows
    if len(known := np.flatnonzero((rows.spot > 0) & (rows.ts <= ctx.now))):
        return float(rows.spot[known[0]])
    curves = [market.ticker(symbol).spot, market.interval(symbol)]
    ctx.holds(("priced", symbol), curves, lambda _, spot, interval: (spot > 0) & (interval >= 0))
    return None


def _held_at_a_broker(ctx: Context, symbol: str) -> set[str]:
    """Its shares and options, as the day began."""
    held = ctx.pod.tally.history[0].holdings if ctx.spec.account else ()
    return {each for each in held if underlying(each) == symbol}


def _doubt(action: Action) -> str:
    return (
        f"{action.symbol} opened as it would after a {action.new} for {action.old} split. "
        "Its prev-close and averages start afresh. Check the price levels in its Plans"
    )
