"""Books that share an account. A broker nets their positions, and would let their orders meet."""

from collections.abc import Iterator

from kestrel_runtime.market.package import Package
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


def missing(pod: Pod) -> list[tuple[Position, int]]:
    """How many units of which positions the broker lacks, newest first. To close them might open something."""
    if not pod.mismatch:
        return []
    short, found = {}, []
    for symbol, (expected, theirs) in pod.mismatch.items():
        ours = expected - pod.others.get(symbol, 0)
        short[symbol] = abs(ours) - max(0, theirs if ours > 0 else -theirs)
    for position in reversed(pod.open_positions.values()):
        legs = position.package.legs
        if (units := min(position.held, max(-(-short.get(leg.symbol, 0) // abs(leg.ratio)) for leg in legs))) > 0:
            short |= {leg.symbol: short.get(leg.symbol, 0) - units * abs(leg.ratio) for leg in legs}
            found.append((position, units))
    return found
