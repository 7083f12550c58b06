"""Books that share an account. A broker nets their positions, and would let their orders meet."""

from collections import Counter

from kestrel_runtime.base.units import Usd
from kestrel_runtime.market.package import Package
from kestrel_runtime.state.model import Book, Order, Pod, Position


def opposed(one: Package, other: Package) -> bool:
    return any(a.symbol == b.symbol and a.ratio * b.ratio < 0 for a in one.legs for b in other.legs)


def could_meet(one: Package, limit: Usd, other: Package, other_limit: Usd, one_sided: bool) -> bool:
    """Only where one is the other's reverse do their prices show that they cannot, and not every broker cares."""
    by_price = set(one.legs) == set(other.reverse.legs) and not (one_sided and one.options)
    return opposed(one, other) and (not by_price or limit + other_limit >= 0)


def in_the_way(pod: Pod, package: Package, limit: Usd) -> list[Order]:
    orders = (each for position in pod.open_positions.values() for each in position.orders.values())
    return [
        order
        for order in (orders if pod.spec.shares_an_account else ())
        if any(could_meet(package, limit, order.package, x.limit, pod.spec.is_one_sided) for x in order.exposures)
    ]


def gives_way(order: Order, book: Book) -> bool:
    """Where a broker allows one side only, a TP waits in Kestrel while its own Book enters, until it is due."""
    is_an_option = bool(order.package.options)
    return book.pod.spec.is_one_sided and is_an_option and order.is_resting_tp and order.position.plan.book is book


def holdings(pod: Pod) -> dict[str, int]:
    held = Counter[str]()
    for position in pod.open_positions.values():
        held.update({leg.symbol: leg.ratio * position.held for leg in position.package.legs})
        for order in (each for each in position.orders.values() if each.odd):
            held.update({leg.symbol: leg.ratio * order.odd for leg in order.package.reduced.legs})
    return {symbol: qty for symbol, qty in held.items() if qty}


def covers_a_short(position: Position) -> bool:
    """Whether it is a long option on its own, beside a short one that a broker has also left on its own."""
    own = position.package.contract
    if not (own and position.left_behind and position.package.legs[0].ratio > 0):
        return False
    strays = (each for each in position.plan.book.pod.open_positions.values() if each.left_behind and each.held)
    legs = (leg for each in strays if each.plan is position.plan for leg in each.package.options)
    return any(ratio < 0 and other.right == own.right for other, ratio in legs)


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
