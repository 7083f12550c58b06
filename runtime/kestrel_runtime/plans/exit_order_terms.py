"""A closing order as it ought to be now."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from kestrel_runtime.base.units import SECOND, Usd
from kestrel_runtime.engine.context import Context
from kestrel_runtime.market import package_prices
from kestrel_runtime.market.curve import Formula
from kestrel_runtime.market.package import Package
from kestrel_runtime.state.model import Closing, Position

OrderKey = tuple[int | None, int | None]
"""The number of the close that an order serves, or else of its resting TP."""
STRAGGLE = 5 * SECOND


class WantedClose(NamedTuple):
    package: Package
    qty: int
    limit: Usd | None
    """None leaves the order as it is, or unsent."""
    closing: Closing | None = None
    clause: int | None = None

    @property
    def key(self) -> OrderKey:
        return self.closing.number if self.closing else None, self.clause


def legs_to_close(ctx: Context, position: Position) -> Package:
    """The closing order's legs as of now. The task comes back when a long leg loses its bid or regains it."""
    held = position.package
    longs = [package_prices.sale(ctx.market, leg.symbol) for leg in held.legs if leg.ratio > 0 and len(held.legs) > 1]

    def bidless(*bids: Any) -> Any:
        return _as_bits(bid == 0 for bid in bids)

    if longs:
        ctx.follow_changes("bidless", Formula(longs, bidless))
    legs = package_prices.closing_legs(ctx.market, held, ctx.now)
    return held.reverse if len(legs.legs) < len(held.legs) and _awaits_a_quote(ctx, held) else legs


def _awaits_a_quote(ctx: Context, held: Package) -> bool:
    """A live feed loses and regains a package's quotes one by one. A leg that is only the last to return has a bid."""
    if not ctx.pod.tape.is_streamed:
        return False
    tickers = [ctx.market.ticker(leg.symbol) for leg in held.legs]
    quoted = Formula([each.sided for each in tickers], lambda *sided: _as_bits(each == 1 for each in sided))
    if ctx.follow_changes("quoted", quoted) == 2 ** len(tickers) - 1:
        return False
    return not ctx.agenda.reached(max(each.lost_or_regained(ctx.now) for each in tickers) + STRAGGLE)


def _as_bits(flags: Iterable[Any]) -> Any:
    return sum(flag * 2.0**index for index, flag in enumerate(flags))
