"""Resting TP orders: one for each tier, kept in step with what is held and what it cost."""

from collections.abc import Iterator

from kestrel_runtime import gate
from kestrel_runtime.desk import Desk
from kestrel_runtime.lang.clauses import TakeProfit
from kestrel_runtime.market import marks
from kestrel_runtime.market.package import Package
from kestrel_runtime.plans.closing import legs_to_close
from kestrel_runtime.risk.closes import floor
from kestrel_runtime.risk.stops import moved
from kestrel_runtime.state import lifecycle
from kestrel_runtime.state.model import Order, Position, Terms
from kestrel_runtime.units import ONE, Usd, share_of


def level(position: Position, target: TakeProfit) -> Usd:
    """The net value at which a tier takes its profit, and never more than the package can be worth."""
    gain, most = target.gain, position.package.payoff_range[1]
    value = int(moved(position.basis, (gain.value - ONE) * 100 if gain.unit == "x" else gain.value))
    return value if most is None else min(value, most)


def rest(desk: Desk, position: Position) -> None:
    orders = {order.clause: order for order in position.orders.values() if not order.is_entry}
    for tier, qty, value in _tiers(position):
        _keep(desk, position, tier, qty, value, orders.pop(tier, None))
    for order in orders.values():
        gate.cancel(desk, order, "nothing is left for it to close")


def _tiers(position: Position) -> Iterator[tuple[int, int, Usd]]:
    """The nearest target takes its share first."""
    resting = [(index, each) for index, each in enumerate(position.plan.definition.every(TakeProfit)) if not each.price]
    left = position.held
    for value, tier, frac in sorted((level(position, each), index, each.frac) for index, each in resting):
        qty = min(left, share_of(position.bought, frac) - position.taken.get(tier, 0)) if frac else left
        if qty > 0:
            left -= qty
            yield tier, qty, value


def _keep(desk: Desk, position: Position, tier: int, qty: int, value: Usd, order: Order | None) -> None:
    package = order.package if order else position.package.reverse
    if len(position.package.legs) > 1:
        # A wing with no bid would trap the rest, so once the rest alone reaches the target, the order leaves it out.
        cost = marks.closing_cost(desk.market, position.package)
        desk.holds(("reaches", value), [cost], lambda _, net: net <= -value)
        package = legs_to_close(desk, position) if cost.at(desk.now) <= -value else package
    limit = int(package.on_tick(-value))
    if order is None:
        if position.closable > 0:
            terms = Terms(min(qty, position.closable), _above_floor(desk, position, package, limit))
            gate.close(desk, position, package, terms, tier)
    elif order.package != package:
        gate.cancel(desk, order, "the legs that have a bid have changed")
    elif lifecycle.allows(order.status, lifecycle.AMEND):
        qty, resting = min(qty, position.closable + order.unfilled), (order.unfilled, order.terms.limit)
        if resting != (qty, limit) and resting != (qty, limit := _above_floor(desk, position, package, limit)):
            gate.amend_close(desk, order, qty, limit)


def _above_floor(desk: Desk, position: Position, package: Package, limit: Usd) -> Usd:
    most = floor(position, package, None, desk.market, desk.now).at(desk.now)
    return limit if most is None else min(limit, int(package.on_tick(most)))
