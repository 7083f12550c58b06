"""Books that share an account. A broker nets their positions, and would let their orders meet."""

from collections.abc import Iterator

from kestrel_runtime.market.package import Package
from kestrel_runtime.state.account import MISMATCH
from kestrel_runtime.state.model import Order, Pod, Position
from kestrel_runtime.units import Usd


def opposed(one: Package, other: Package) -> bool:
    return any(a.symbol == b.symbol and a.ratio * b.ratio < 0 for a in one.legs for b in other.legs)


def could_meet(one: Package, limit: Usd, other: Package, other_limit: Usd) -> bool:
    """Only where one is the other's reverse do their prices show that they cannot."""
    return opposed(one, other) and (set(one.legs) != set(other.reverse.legs) or limit + other_limit >= 0)


def in_the_way(pod: Pod, package: Package, limit: Usd) -> Iterator[Order]:
    for order in (each for position in pod.open_positions.values() for each in position.orders.values()):
        if any(could_meet(package, limit, order.package, terms.limit) for terms in order.exposures):
            yield order


def holdings(pod: Pod) -> dict[str, int]:
    held: dict[str, int] = {}
    for position in pod.open_positions.values():
        for leg in position.package.legs:
            held[leg.symbol] = held.get(leg.symbol, 0) + leg.ratio * position.held
    return {symbol: qty for symbol, qty in held.items() if qty}


def is_missing(position: Position) -> bool:
    """Whether the broker lacks part of it, so that a close might open something."""
    pod = position.plan.book.pod
    if MISMATCH not in pod.blocks:
        return False
    ours = holdings(pod)
    found = (
        (ours.get(x.symbol, 0), pod.differences[x.symbol][1])
        for x in position.package.legs
        if x.symbol in pod.differences
    )
    return any(own * theirs < own * own for own, theirs in found)
