"""Resting TP orders: one for each tier, kept in step with what is held and what it cost."""

from collections.abc import Mapping

from kestrel_runtime.desk import FACTS, Desk
from kestrel_runtime.lang.clauses import TakeProfit
from kestrel_runtime.market import marks
from kestrel_runtime.market.package import Package
from kestrel_runtime.plans.wanted import Slot, Wanted, legs_to_close
from kestrel_runtime.risk.closes import floor
from kestrel_runtime.risk.sharing import in_the_way
from kestrel_runtime.risk.stops import moved
from kestrel_runtime.state.lifecycle import Status
from kestrel_runtime.state.model import Order, Position
from kestrel_runtime.units import ONE, Usd, share_of


def level(position: Position, target: TakeProfit) -> Usd:
    """The net value at which a tier takes its profit, and never more than the package can be worth."""
    gain, most = target.gain, position.package.payoff_range[1]
    value = int(moved(position.basis, (gain.value - ONE) * 100 if gain.unit == "x" else gain.value))
    return value if most is None else min(value, most)


def resting(desk: Desk, position: Position, left: int, orders: Mapping[Slot, Order]) -> list[Wanted]:
    """The TP orders for that much of a position. The nearest target takes its share first."""
    tiers = [(index, each) for index, each in enumerate(position.plan.definition.every(TakeProfit)) if not each.price]
    wanted = []
    for value, tier, frac in sorted((level(position, each), index, each.frac) for index, each in tiers) if left else ():
        qty = min(left, share_of(position.bought, frac) - position.taken.get(tier, 0)) if frac else left
        if qty > 0:
            wanted.append(_order(desk, position, tier, qty, value, orders.get((None, tier))))
            left -= qty
    return wanted


def _order(desk: Desk, position: Position, tier: int, qty: int, value: Usd, order: Order | None) -> Wanted:
    package = order.package if order else position.package.reverse
    if len(position.package.legs) > 1:
        # A wing with no bid would trap the rest, so once the rest alone reaches the target, the order leaves it out.
        cost = marks.closing_cost(desk.market, position.package)
        desk.falls(cost, -value)
        package = legs_to_close(desk, position) if cost.at(desk.now) <= -value else package
    if desk.market.in_nickels(package, desk.now):
        desk.falls(desk.market.pennies(position.plan.root), 1)  # come back if finer steps prove to be allowed
    grid = desk.market.grid(package, desk.now)
    limit = int(grid.down(-value))
    if not order or order.terms.limit != limit or qty > order.unfilled:
        most = floor(position, package, None, desk.market, desk.now).at(desk.now)
        limit = limit if most is None else min(limit, int(grid.down(most)))
    return Wanted(package, qty, None if _waits(desk, position, package, limit) else limit, tier=tier)


def _waits(desk: Desk, position: Position, package: Package, limit: Usd) -> bool:
    """Where a broker allows one side only, it stays unsent beside its Book's entry until the market reaches it."""
    book = position.plan.book
    if not (desk.spec.is_one_sided and package.options):
        return False
    others = in_the_way(desk.pod, package, limit)
    if not any(x.is_entry and x.position.plan.book is book and x.status != Status.CANCELLING for x in others):
        return False
    desk.agenda.follow((FACTS, book.name))
    return not desk.falls(marks.cost(desk.market, package), limit)
