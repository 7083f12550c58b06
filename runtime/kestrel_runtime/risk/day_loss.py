"""A day's result: what was realised, and how what is held has moved since the last close."""

import math

from kestrel_runtime.base.units import Ns, Usd
from kestrel_runtime.market import package_prices
from kestrel_runtime.market.market import Market
from kestrel_runtime.state.model import Envelope


def least_result(envelope: Envelope, market: Market, now: Ns) -> Usd | None:
    """A long holding that cannot be valued counts as nothing. With such a short one, nobody can tell."""
    standing = envelope.tally.now
    result = standing.cash
    for symbol, size in standing.holdings.items():
        price = package_prices.worth(market, symbol, size > 0).at(now)
        if not math.isnan(price):
            result += size * int(price)
        elif size < 0:
            return None
    return result
