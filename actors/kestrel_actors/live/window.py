"""Which options to ask a feed for, since it gives only so many at once."""

from collections.abc import Collection, Mapping
from datetime import date, timedelta

from attrs import field, frozen

from kestrel_runtime.market.contracts import USUAL_ROOTS, Option, option, product
from kestrel_runtime.market.market import Market
from kestrel_runtime.state.model import Pod
from kestrel_runtime.units import Usd

Chains = dict[tuple[str, int], list[Option]]


@frozen
class Interest:
    held: frozenset[str] = frozenset()
    """Or on order."""
    chains: frozenset[tuple[str, int]] = frozenset()
    """A root, and the fewest days to expiry."""
    strikes: frozenset[tuple[str, int, Usd]] = frozenset()
    """Those of a chain that a Plan names outright."""
    quoted: frozenset[str] = field(default=frozenset(), eq=False)
    """Those held that the Pod already has a quote of today."""


def interest_of(pod: Pod, market: Market, also: Collection[int] = ()) -> Interest:
    """Each covered symbol's nearest expiry, those `also` that many days out, and whatever a Plan trades."""
    chains, strikes = {(USUAL_ROOTS.get(each, each), dte) for each in pod.coverage for dte in (0, *also)}, set()
    for plan in (each for book in pod.books.values() for each in book.plans.values()):
        chain = plan.root, plan.definition.using.dte or 0
        for strike in (leg.strike for entry in plan.definition.entries for leg in entry.ticket.legs if leg.strike):
            chains.add(chain)
            strikes.update([(*chain, strike.value)] * (strike.by == "price"))
    held = frozenset(filter(option, (leg.symbol for x in pod.open_positions.values() for leg in x.package.legs)))
    quoted = frozenset(each for each in held if market.ticker(each).quoted_since)
    return Interest(held, frozenset(chains), frozenset(strikes), quoted)


def chains(interest: Interest, listed: Mapping[str, list[Option]], today: date) -> Chains:
    found = {}
    for root, dte in interest.chains:
        offered = listed.get(root, [])
        expiry = min((each.expiry for each in offered if each.expiry >= today + timedelta(dte)), default=None)
        found[root, dte] = [each for each in offered if each.expiry == expiry]
    return found


def choose(interest: Interest, listed: Chains, spots: Mapping[str, Usd], limit: int) -> frozenset[str]:
    """What is held, then what is named, and then each chain's strikes in turn, outward from spot."""
    ranked: dict[str, int] = {}
    for (root, dte), offered in listed.items():
        if spot := spots.get(product(root).underlying):
            distances = sorted((abs(x.strike - spot), x.symbol, x.strike) for x in offered)
            for rank, (_, symbol, strike) in enumerate(distances):
                ranked[symbol] = -1 if (root, dte, strike) in interest.strikes else ranked.get(symbol, rank)
    rest = sorted(ranked.keys() - interest.held, key=lambda each: (ranked[each], each))
    return frozenset([*sorted(interest.held), *rest][:limit])


def reach(window: Collection[str], symbol: str, spot: Usd) -> Usd:
    """How far spot may move before the window is chosen again."""
    contracts = (each for each in map(option, window) if each and each.product.underlying == symbol)
    distances = sorted(abs(each.strike - spot) for each in contracts)
    return max(distances[len(distances) // 2] // 2 if distances else 0, spot // 2000)
