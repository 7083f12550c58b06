"""Every figure in a proposal. A model gives only the target weights."""

from collections.abc import Iterable, Mapping

from attrs import frozen

from kestrel_runtime.base.units import ONE, Micro, Usd
from kestrel_runtime.deck.events import Execution, Holdings

CASH = "cash"
"""In lower case, since CASH is a ticker."""
WHOLE, BASIS_POINT = 100 * ONE, ONE // 100


@frozen
class ProposedTrade(Execution):
    notional: Usd


def worth(qty: Micro, price: Usd) -> Usd:
    return qty * price // ONE


def values(holdings: Holdings, prices: Mapping[str, Usd]) -> dict[str, Usd]:
    return {**{symbol: worth(holdings.shares.get(symbol, 0), prices[symbol]) for symbol in prices}, CASH: holdings.cash}


def weights(amounts: Mapping[str, Usd]) -> dict[str, Micro]:
    """Percentages to two places that add up to 100. The largest remainders are rounded up."""
    total, points = sum(amounts.values()), WHOLE // BASIS_POINT
    parts = {name: divmod(amount * points, total) for name, amount in amounts.items()}
    short = points - sum(whole for whole, _ in parts.values())
    raised = sorted(parts, key=lambda name: -parts[name][1])[:short]
    return {name: (whole + (name in raised)) * BASIS_POINT for name, (whole, _) in parts.items()}


def trades(holdings: Holdings, prices: Mapping[str, Usd], target: Mapping[str, Micro]) -> list[ProposedTrade]:
    """In whole shares, sales first. A weight that is left as it stands trades nothing, and no buy is on credit."""
    amounts = values(holdings, prices)
    total, now = sum(amounts.values()), weights(amounts)
    sales, buys = {}, {}
    for symbol in (each for each in sorted(prices) if target[each] != now[each]):
        held, price = holdings.shares.get(symbol, 0), prices[symbol]
        gap = total * target[symbol] // WHOLE - amounts[symbol]
        if gap > 0:
            buys[symbol] = gap // price
        else:
            sales[symbol] = min(held, (price // 2 - gap) // price * ONE) if target[symbol] else held
    cash = max(0, holdings.cash + sum(worth(qty, prices[symbol]) for symbol, qty in sales.items()))
    cost = sum(count * prices[symbol] for symbol, count in buys.items())
    buys = {symbol: (count * cash // cost if cost > cash else count) * ONE for symbol, count in buys.items()}
    return [
        ProposedTrade(symbol, side, qty, prices[symbol], worth(qty, prices[symbol]))
        for side, own in (("sell", sales), ("buy", buys))
        for symbol, qty in own.items()
        if qty
    ]


def after(holdings: Holdings, executions: Iterable[Execution]) -> Holdings:
    cash, shares = holdings.cash, dict(holdings.shares)
    for each in executions:
        sign = 1 if each.side == "buy" else -1
        cash -= sign * worth(each.qty, each.price)
        shares[each.symbol] = shares.get(each.symbol, 0) + sign * each.qty
    return Holdings(cash, {symbol: shares[symbol] for symbol in sorted(shares) if shares[symbol]})
