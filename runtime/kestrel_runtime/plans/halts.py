"""The day-loss halt: once a Book or the Pod has lost its limit, it enters nothing more that day."""

from typing import Any

from kestrel_runtime.bus import events as e
from kestrel_runtime.engine.context import Context
from kestrel_runtime.market import package_prices
from kestrel_runtime.market.curve import Formula
from kestrel_runtime.state.model import Envelope


def tend(ctx: Context, envelope: Envelope) -> None:
    limit, standing = envelope.limits.day_loss, envelope.tally.now
    if limit is None or envelope.halted or not ctx.in_session():
        return

    def value(*prices: Any) -> Any:
        return standing.cash + sum(size * price for size, price in zip(standing.holdings.values(), prices, strict=True))

    result = Formula(
        [package_prices.worth(ctx.market, symbol, size > 0) for symbol, size in standing.holdings.items()], value
    )
    key = (limit, len(envelope.tally.history))
    if standing.holdings:
        ctx.holds(key, result.curves, lambda _, *prices: value(*prices) <= -limit)
    if (now := result.at(ctx.now)) is not None and now <= -limit:
        ctx.emit(e.Halted(now, limit), envelope)
