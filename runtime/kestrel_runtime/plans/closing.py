"""A close in progress: it goes at the marketable price and follows it until flat."""

from typing import Any

import numpy as np

from kestrel_runtime import gate
from kestrel_runtime.desk import Desk
from kestrel_runtime.market import marks
from kestrel_runtime.market.curve import Array, Formula
from kestrel_runtime.market.package import Package
from kestrel_runtime.plans import prices
from kestrel_runtime.risk.closes import floor
from kestrel_runtime.risk.entries import unquoted
from kestrel_runtime.state import lifecycle
from kestrel_runtime.state.model import Closing, Position, Terms
from kestrel_runtime.units import premium


def follow(desk: Desk, position: Position, closing: Closing) -> None:
    package = legs_to_close(desk, position)
    orders = [order for order in position.orders.values() if not order.is_entry]
    others = [each for each in orders if (each.clause, each.purpose, each.package) != (None, closing.purpose, package)]
    for order in others:
        gate.cancel(desk, order, f"the {closing.purpose} order takes its place", closing.author)
    if others or (orders and not lifecycle.allows(orders[0].status, lifecycle.AMEND)):
        return
    passive, eased = not desk.agenda.reached(closing.passive_until), desk.agenda.reached(closing.slack_from)
    key = ("close", package, closing, passive, eased, position.basis)
    limit = desk.follow_changes(key, _limit(desk, position, package, closing, passive))
    if limit is None:
        if refusal := unquoted(desk.market, package, desk.now):
            gate.flag(desk, position, refusal.code, f"the close is waiting: {refusal.reason}")
        return
    cost = marks.cost(desk.market, package).known(desk.now) or 0
    if limit < cost and not passive:
        reason = f"the floor holds the close at {premium(abs(limit))}, and the market is at {premium(abs(cost))}"
        gate.flag(desk, position, "floor", reason)
    if len(package.legs) == 1 and limit * package.legs[0].ratio <= 0:
        return  # no venue takes a single leg at no price
    qty = min(position.held, closing.remaining or position.held)
    if not orders:
        gate.close(desk, position, package, Terms(qty, limit))
    elif (orders[0].unfilled, orders[0].terms.limit) != (qty, limit):
        gate.amend_close(desk, orders[0], qty, limit)


def legs_to_close(desk: Desk, position: Position) -> Package:
    """The closing order's legs as of now. The task comes back when a long leg loses its bid or regains it."""
    held = position.package
    longs = [marks.sale(desk.market, leg.symbol) for leg in held.legs if leg.ratio > 0 and len(held.legs) > 1]

    def bidless(*bids: Any) -> Array:
        flags: Array = np.sum([np.equal(bid, 0) * 2.0**index for index, bid in enumerate(bids)], axis=0)
        return flags

    if longs:
        desk.follow_changes("bidless", Formula(longs, bidless))
    return marks.closing_legs(desk.market, held, desk.now)


def _limit(desk: Desk, position: Position, package: Package, closing: Closing, passive: bool) -> Formula:
    market, sign, best = desk.market, position.sign, position.package.payoff_range[1]
    most = floor(position, package, closing, market, desk.now)
    named = Formula([], lambda: np.nan)
    if passive and closing.price:
        named = prices.quoted(closing.price, market, position.package, sign, sign < 0, position.basis)
    count = len(most.curves)

    def value(cost: Any, *columns: Any) -> Any:
        wanted = np.maximum(-sign * named.value(*columns[count:]), -np.inf if best is None else -best)
        marketable = -package.on_tick(-cost)
        limit = np.minimum(np.fmin(marketable, package.on_tick(wanted)), package.on_tick(most.value(*columns[:count])))
        return np.where(np.isnan(cost), np.nan, limit)

    return Formula([marks.cost(market, package), *most.curves, *named.curves], value)
