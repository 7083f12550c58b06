"""A written price as a formula of the market."""

from collections.abc import Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from kestrel_runtime.base.units import ONE, Ns, Usd
from kestrel_runtime.lang import tickets as k
from kestrel_runtime.market import package_prices
from kestrel_runtime.market.curve import Curve, Formula
from kestrel_runtime.market.market import Market
from kestrel_runtime.market.package import Package
from kestrel_runtime.market.price_steps import Grid
from kestrel_runtime.spec import FillSpec

ABSURD = 1e15
"""Offsets can compound without end. No price this far out is admitted, so none need be exact."""

READS = {"basis": (), "mid": ("bid", "ask"), "join": ("bid", "ask"), "improve": ("bid", "ask")}


def quoted(
    price: k.Price,
    market: Market,
    now: Ns,
    held: Package,
    sign: int,
    buying: bool,
    basis: Usd | None,
    mid: Curve | None = None,
    is_net: bool = False,
) -> Formula:
    """The price as a trader would say it: positive, with `sign` -1 for a credit, whose bid is the net ask.

    `mid` stands in for the middle of the quotes. A price that `is_net` may be below zero.
    """
    names = list(dict.fromkeys(name for anchor in k.anchors(price) for name in READS.get(anchor, (anchor,))))
    flipped, grid = {"bid": "ask", "ask": "bid"} if sign < 0 else {}, market.grid(held, now)

    curves = [package_prices.mark(market, held, flipped.get(name, name)) for name in names]
    if mid:
        names, curves = [*names, "mid"], [*curves, mid]

    def value(*columns: Any) -> Any:
        known = {name: sign * column for name, column in zip(names, columns, strict=True)}
        if "bid" in known and len(held.legs) == 1:
            known["bid"] = np.where(known["bid"] == 0, np.nan, known["bid"])
        known["basis"] = np.nan if basis is None else sign * basis
        if mid:
            known["mid"] = sign * grid.up(sign * known["mid"])
        return _evaluate(price, known, grid, buying, is_net)

    return Formula(curves, value)


class Terms(NamedTuple):
    """What an entry's price depends on, besides its ticket and the market."""

    fills: FillSpec
    basis: Usd | None
    worst: Usd | None = None


def entry_limit(ticket: k.Ticket, stage: int, market: Market, now: Ns, package: Package, terms: Terms) -> Formula:
    """The net limit of an entry that has taken `stage` of its moves. Only `terms.worst` holds a `step` back."""
    price = ticket.price
    if stage:
        price = k.Anchor("ask" if ticket.sign > 0 else "bid") if ticket.step else ticket.escalations[stage - 1].price
    for pick, bound in (("max", ticket.floor), ("min", ticket.cap)):
        price = k.Extreme(pick, (price, bound)) if bound else price
    sign, grid, worst = ticket.sign, market.grid(package, now), np.inf if terms.worst is None else terms.worst
    # Where fills are at the mid, an order at `mid` is to fill, slippage and all.
    mid = package_prices.cost_at_mid(market, package, terms.fills.slippage) if terms.fills.model == "mid" else None
    formula = quoted(price, market, now, package, sign, sign > 0, terms.basis, mid, ticket.net == "net")
    return Formula(formula.curves, lambda *columns: grid.down(np.minimum(sign * formula.value(*columns), worst)))


def _evaluate(price: k.Price, known: Mapping[str, Any], grid: Grid, buying: bool, is_net: bool) -> Any:
    match price:
        case k.Anchor("mid"):
            return known["mid"] if "mid" in known else (known["bid"] + known["ask"]) / 2
        case k.Anchor("join"):
            return known["bid" if buying else "ask"]
        case k.Anchor("improve"):
            bid, ask = known["bid"], known["ask"]
            return np.minimum(bid + grid.tick(bid), ask) if buying else np.maximum(ask - grid.tick(ask - 1), bid)
        case k.Anchor(name):
            return known[name]
        case k.Fixed(value):
            return float(value)
        case k.Lean(start, end, weight):
            first, last = (_evaluate(each, known, grid, buying, is_net) for each in (start, end))
            return first + (last - first) * weight / ONE
        case k.Extreme(pick, prices):
            pair = np.minimum if pick == "min" else np.maximum
            return reduce(pair, (_evaluate(each, known, grid, buying, is_net) for each in prices))
        case k.Shifted(inner, offsets):
            result = _evaluate(inner, known, grid, buying, is_net)
            for offset in offsets:
                result = np.clip(result + offset.beside(abs(result) if is_net else result), -ABSURD, ABSURD)
            return result
