"""Each expiry's forward and discount, as put-call parity on the tape implies them.

A call less a put at one strike is worth `discount * (forward - strike)`. Carry that comes to no more than a
tick is taken for the rounding of the quotes.
"""

import math
from bisect import bisect_left
from functools import cache

import numpy as np

from kestrel_runtime.base.units import SECOND, Ns, Usd
from kestrel_runtime.market.batch import Ints
from kestrel_runtime.market.black76 import YEAR
from kestrel_runtime.market.chain import Chain
from kestrel_runtime.market.contracts import Option, product
from kestrel_runtime.market.curve import Curve, Floats
from kestrel_runtime.market.market import Market

RUNGS = np.linspace(0.9, 1.1, 9).tolist()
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
        found = np.full(len(times), np.nan)
        if not (chain := market.chains(contract.root).get(contract.expiry)):
            return found
        strikes = chain.paired()
        places = np.searchsorted(strikes, spot)
        for place in np.unique(places[~np.isnan(spot)]).tolist():
            here = (places == place) & ~np.isnan(spot)
            (low, below), (high, above) = (
                _first_basis(market, chain, side, times[here], discounts[here])
                for side in (strikes[:place][::-1], strikes[place:])
            )
            is_lower = np.isnan(high) | (spot[here] - low <= high - spot[here])
            found[here] = spot[here] + np.where(is_lower, below, above)
        return np.where(found > 0, np.rint(found), np.nan)

    return market.curve(
        ("implied forward", contract.root, contract.expiry),
        value,
        lambda: [market.ticker(contract.product.underlying).spot, discount(market, contract)],
    )


def discount(market: Market, contract: Option) -> Curve:
    """It hardly moves in a day, so it is read afresh only each time that the chain's age doubles."""
    spot = market.ticker(contract.product.underlying).spot

    @cache
    def read(chain: Chain, since: Ns, doublings: int) -> float:
        moment = since + (2**doublings - 1) * SECOND
        found = _discount_at(market, chain, moment, spot.known(moment))
        return found or (read(chain, since, doublings - 1) if doublings else 1.0)

    def value(times: Ints, _: Floats) -> Floats:
        found = np.ones(len(times))
        if chain := market.chains(contract.root).get(contract.expiry):
            since = max(chain.since, market.session.open)
            ages = np.frexp((times - since) // SECOND + 1)[1] - 1
            for doublings in np.unique(ages[times >= since]).tolist():
                found[(ages == doublings) & (times >= since)] = read(chain, since, doublings)
        return found

    return market.curve(("discount", contract.root, contract.expiry), value, lambda: [spot])


def discounts(market: Market, contract: Option, times: Ints) -> Floats | float:
    return discount(market, contract).sample(times) if has_carry(market, contract) else 1.0


def _parity(market: Market, chain: Chain, strike: Usd, times: Ints) -> tuple[Floats, Floats]:
    """What a call less a put can be sold for, and bought for."""
    call, put = (market.ticker(chain.symbol(right, strike)) for right in "CP")
    (call_bid, put_bid), (call_ask, put_ask) = (
        [getattr(each, side).sample(times) for each in (call, put)] for side in ("bid", "ask")
    )
    is_sided = np.minimum.reduce([call_bid, put_bid, call_ask, put_ask]) > 0
    return np.where(is_sided, call_bid - put_ask, np.nan), np.where(is_sided, call_ask - put_bid, np.nan)


def _first_basis(
    market: Market, chain: Chain, strikes: list[Usd], times: Ints, discounts: Floats
) -> tuple[Floats, Floats]:
    """At each moment, the first of these strikes that has both quotes, and how far they put the forward from spot."""
    at, basis, spot = np.full(len(times), np.nan), np.full(len(times), np.nan), market.ticker(chain.underlying).spot
    for strike in strikes:
        if not len(left := np.flatnonzero(np.isnan(basis))):
            break
        low, high = (strike + side / discounts[left] for side in _parity(market, chain, strike, times[left]))
        if not np.isnan(low).all():
            stamps = (market.ticker(chain.symbol(right, strike)).quotes.ts for right in "CP")
            then = [spot.sample(each[each.searchsorted(times[left], "right") - 1]) for each in stamps]
            then = [np.where(np.isnan(each), spot.sample(times[left]), each) for each in then]
            found = (low + high - then[0] - then[1]) / 2
            basis[left] = np.where(abs(found) <= product(chain.root).ticks[0] + abs(then[0] - then[1]) / 2, 0, found)
            at[left] = np.where(np.isnan(basis[left]), np.nan, strike)
    return at, basis


def _discount_at(market: Market, chain: Chain, moment: Ns, spot: Usd | None) -> float | None:
    """The slope of parity across strikes, with the tightest quotes counting most."""
    if spot is None or not (listed := chain.paired(moment)):
        return None
    rungs = sorted({listed[min(bisect_left(listed, spot * each), len(listed) - 1)] for each in RUNGS})
    rows = []
    for strike in rungs:
        call, put = (market.ticker(chain.symbol(right, strike)).quote(moment) for right in "CP")
        if call and put and min(call.bid, put.bid, call.ask, put.ask) > 0:
            rows.append((strike, call.bid - put.ask, call.ask - put.bid))
    if len(rows) < 2:
        return None
    strikes, low, high = np.array(rows, np.float64).T
    weights = 1 / np.maximum(high - low, 1) ** 2
    apart = strikes - (strikes * weights).sum() / weights.sum()
    slope = -(weights * apart * (low + high) / 2).sum() / (weights * apart**2).sum()
    if abs(1 - slope) * (strikes[-1] - strikes[0]) / 2 <= product(chain.root).ticks[0]:
        return 1.0
    most, least = (math.exp(-rate * (chain.option("C", 0).expires - moment) / YEAR) for rate in RATES)
    return round(float(np.clip(slope, least, most)), 6)
