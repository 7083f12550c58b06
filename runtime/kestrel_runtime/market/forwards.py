"""Each expiry's forward and discount, as put-call parity on the tape implies them.

A call less a put at one strike is worth `discount * (forward - strike)`. Carry that comes to no more than a
tick is taken for the rounding of the quotes.
"""

import math

import numpy as np

from kestrel_runtime.base.units import SECOND, Ns, Usd
from kestrel_runtime.market.batch import Ints
from kestrel_runtime.market.black76 import YEAR
from kestrel_runtime.market.chain import Chain
from kestrel_runtime.market.contracts import Option, product
from kestrel_runtime.market.curve import Curve, Floats
from kestrel_runtime.market.market import Market

RUNGS = np.linspace(0.9, 1.1, 9)
"""The strikes, as shares of spot, whose quotes give the discount."""
RATES = (-0.03, 0.2)


def has_carry(market: Market, contract: Option) -> bool:
    return contract.expiry_day > market.session.day


def forward(market: Market, contract: Option) -> Curve:
    """Spot, where no strike has both quotes. VIX cannot be held, so its spot says nothing of its forward."""
    spot = market.ticker(contract.product.underlying).spot
    if not has_carry(market, contract):
        return spot
    if contract.product.underlying == "VIX":
        return implied_forward(market, contract)

    def value(_: Ints, spot: Floats, implied: Floats) -> Floats:
        return np.where(np.isnan(implied), spot, implied)

    return market.curve(
        ("forward", contract.root, contract.expiry), value, lambda: [spot, implied_forward(market, contract)]
    )


def implied_forward(market: Market, contract: Option) -> Curve:
    """From the strike nearest to spot that has both quotes, and moved with spot since they were made."""

    def value(times: Ints, spot: Floats, discounts: Floats) -> Floats:
        chain, found = market.chains.of(contract), np.full(len(times), np.nan)
        strikes, left = np.concatenate([[-np.inf], chain.paired(), [np.inf]]), np.flatnonzero(spot == spot)
        above = strikes.searchsorted(spot[left])
        below = above - 1
        for _ in range(len(strikes) - 2):  # outward from spot, until every moment has found its strike
            is_lower = spot[left] - strikes[below] <= strikes[above] - spot[left]
            nearest = np.where(is_lower, below, above)
            for place in _distinct(nearest):
                here = left[nearest == place]
                found[here] = _basis(market, chain, int(strikes[place]), times[here], spot[here], discounts[here])
            if not np.count_nonzero(lacking := np.isnan(found[left])):
                break
            left, below, above = left[lacking], (below - is_lower)[lacking], (above + ~is_lower)[lacking]
        found += spot
        return np.where(found > 0, np.rint(found), np.nan)

    return market.curve(
        ("implied forward", contract.root, contract.expiry),
        value,
        lambda: [market.ticker(contract.product.underlying).spot, discount(market, contract)],
    )


def discount(market: Market, contract: Option) -> Curve:
    """It hardly moves in a day, so it is read afresh only each time that the chain's age doubles."""
    spot, known = market.ticker(contract.product.underlying).spot, dict[Ns, float | None]()

    def read(chain: Chain, since: Ns, doublings: int) -> float:
        for moment in (since + (2**each - 1) * SECOND for each in range(doublings, -1, -1)):
            if moment not in known:
                known[moment] = _discount_at(market, chain, moment, spot.known(moment))
            if found := known[moment]:
                return found
        return 1.0

    def value(times: Ints, _: Floats) -> Floats:
        chain, found = market.chains.of(contract), np.ones(len(times))
        start = times.searchsorted(since := max(chain.since, market.session.open))
        ages = np.frexp((times[start:] - since) // SECOND + 1)[1] - 1
        for doublings in _distinct(ages):
            found[start:][ages == doublings] = read(chain, since, doublings)
        return found

    return market.curve(("discount", contract.root, contract.expiry), value, lambda: [spot])


def discounts(market: Market, contract: Option, times: Ints) -> Floats | float:
    return discount(market, contract).sample(times) if has_carry(market, contract) else 1.0


def _distinct(small: Ints) -> list[int]:
    return np.bincount(small).nonzero()[0].tolist()


def _basis(market: Market, chain: Chain, strike: Usd, times: Ints, spot: Floats, discounts: Floats) -> Floats:
    """How far from spot a strike's quotes put the forward. Unknown unless both have a bid and an ask."""
    call, put = (market.ticker(chain.symbol(right, strike)) for right in "CP")
    call_bid, put_bid = call.bid.sample(times), put.bid.sample(times)
    if not np.count_nonzero(are_bid := np.minimum(call_bid, put_bid) > 0):
        return np.full(len(times), np.nan)
    low, high = (call_bid - put.ask.sample(times)) / discounts, (call.ask.sample(times) - put_bid) / discounts
    history = market.ticker(chain.underlying).spot
    then = (history.sample(each.stamps(times)) for each in (call, put))
    at_call, at_put = (np.where(each == each, each, spot) for each in then)
    found = np.where(are_bid, ((strike + low) + (strike + high) - at_call - at_put) / 2, np.nan)
    return np.where(abs(found) <= product(chain.root).ticks[0] + abs(at_call - at_put) / 2, 0, found)


def _discount_at(market: Market, chain: Chain, moment: Ns, spot: Usd | None) -> float | None:
    """The slope of parity across strikes, with the tightest quotes counting most."""
    if spot is None or not len(listed := chain.paired(moment)):
        return None
    rungs = listed[_distinct(np.minimum(listed.searchsorted(spot * RUNGS), len(listed) - 1))]
    _, bid, ask, is_sane = market.quotes(chain, dict.fromkeys("CP", rungs), moment)
    is_sided, count = is_sane & (np.minimum(bid, ask) > 0), len(rungs)
    rows = np.array([rungs, bid[:count] - ask[count:], ask[:count] - bid[count:]], np.float64)
    strikes, low, high = rows.compress(is_sided[:count] & is_sided[count:], axis=1)
    if len(strikes) < 2:
        return None
    weights = 1 / np.maximum(high - low, 1) ** 2
    apart = strikes - (strikes * weights).sum() / weights.sum()
    slope = -(weights * apart * (low + high) / 2).sum() / (weights * apart**2).sum()
    if abs(1 - slope) * (strikes[-1] - strikes[0]) / 2 <= product(chain.root).ticks[0]:
        return 1.0
    most, least = (math.exp(-rate * (chain.option("C", 0).expires - moment) / YEAR) for rate in RATES)
    return round(min(max(float(slope), least), most), 6)
