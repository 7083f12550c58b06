"""A forced close that has no quote to follow. It starts at the last known price, and steps toward its bound."""

import numpy as np

from kestrel_runtime import gate
from kestrel_runtime.desk import Desk
from kestrel_runtime.market import marks
from kestrel_runtime.market.curve import Formula
from kestrel_runtime.market.package import Leg, Package
from kestrel_runtime.plans.wanted import Wanted
from kestrel_runtime.risk import closes
from kestrel_runtime.state.model import Closing, Position
from kestrel_runtime.units import ONE, SECOND, Ns, Usd, premium

STEP = 5 * SECOND
PERCENTS = (0, 2, 5, 10, 20, 35, 50, 70, 100)
"""Of the way, at each step. The market is still there, and fills it on the way at its own price."""


def wanted(desk: Desk, position: Position, quoted: Package, closing: Closing, qty: int) -> Wanted | None:
    """None while `quoted`, the close as the quotes have it, can be priced or lacks only a side."""
    market, cost = desk.market, marks.cost(desk.market, quoted)
    standing = [market.ticker(leg.symbol).standing for leg in quoted.legs]
    lacks_a_quote = Formula([cost, *standing], lambda net, *rows: (np.isnan(net) & np.isnan(sum(rows))) * 1.0)
    if not desk.follow_changes(("unquoted", quoted), lacks_a_quote) or desk.is_warming():
        return None
    whole = position.package.reverse
    legs = tuple(leg for leg in whole.legs if _last_price(desk, leg) != 0)
    if position.left_behind and not legs:  # it still has no bid, as far as anyone knows
        return None
    package = Package(legs or whole.legs)
    grid, began = market.grid(package, desk.now), max(closing.passive_until, _unquoted_since(desk, quoted))
    start = _start(desk, position, package)
    bound = int(grid.down(_bound(desk, position, package, start)))
    start, step = min(start, bound), sum(desk.agenda.reached(began + n * STEP) for n in range(1, len(PERCENTS)))
    span = f"from {premium(abs(start))} toward {premium(abs(bound))}"
    gate.flag(desk, position, "unquoted", f"{position.package} has no quote, so its close is working {span}")
    return Wanted(package, qty, int(grid.up(start + (bound - start) * PERCENTS[step] // 100)), closing=closing)


def _last_price(desk: Desk, leg: Leg) -> Usd | None:
    return marks.side(desk.market, leg.symbol, "ask" if leg.ratio > 0 else "bid").last_known(desk.now)


def _unquoted_since(desk: Desk, package: Package) -> Ns:
    times, costs = marks.cost(desk.market, package).between(-1, desk.now)
    known = np.flatnonzero(costs == costs)
    return max(desk.pod.started_at, desk.market.session.open, int(times[known[-1] + 1]) if len(known) else 0)


def _start(desk: Desk, position: Position, package: Package) -> Usd:
    prices = [(leg.ratio, _last_price(desk, leg)) for leg in package.legs]
    if any(price is None for _, price in prices):
        return -position.basis
    return sum(ratio * (price or 0) for ratio, price in prices)


def _bound(desk: Desk, position: Position, package: Package, start: Usd) -> Usd:
    if (most := closes.most_to_pay(position)) == closes.ANY_PRICE:
        return 2 * max(start, marks.mark(desk.market, package, "intrinsic").last_known(desk.now) or 0, ONE)
    if len(package.legs) > 1 or package.legs[0].ratio > 0:
        return most
    # Nobody has shown that the bid is far under intrinsic, so it is not offered there.
    intrinsic = marks.mark(desk.market, package.reverse, "intrinsic").known(desk.now) if package.contract else None
    return min(most, -1, -int(closes.eased(intrinsic or 0, package, desk.spec.floor_slack)))
