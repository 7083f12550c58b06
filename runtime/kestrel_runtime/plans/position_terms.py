"""What a trigger can read of a Plan's own position. What makes no sense for it is unknown."""

from collections.abc import Hashable, Sequence

import numpy as np

from kestrel_runtime.base.units import DAY, ONE, SECOND, Ns, Usd
from kestrel_runtime.lang.triggers import Term
from kestrel_runtime.market import calendar, package_prices
from kestrel_runtime.market.batch import Ints
from kestrel_runtime.market.contracts import Option, option
from kestrel_runtime.market.curve import Floats
from kestrel_runtime.market.greeks import SHARES, greek
from kestrel_runtime.market.market import Market
from kestrel_runtime.market.package import Package
from kestrel_runtime.results.ledger import Trade
from kestrel_runtime.state.model import Book, Plan, Position

OF_THE_PLAN = ("total-credit", "total-gain", "cost")
"""A fill in any of the Plan's positions may change these."""
FROM_ITS_PRICE = ("credit", "debit", "gain", "loss", *OF_THE_PLAN)


def standing(name: str, plan: Plan | None, position: Position | None) -> Hashable:
    """What a term reads that is not on the tape."""
    if name == "cost":
        return share_cost(plan)
    if not (position and position.held):
        return None
    if name == "total-gain":
        return tuple((each.paid, each.received, each.left) for each in position.round.trades)
    return _total_credit(position) if name == "total-credit" else (position.package, position.basis)


def share_cost(plan: Plan | None) -> Usd | None:
    held = [each for each in (plan.positions.values() if plan else ()) if each.held and each.package.shares > 0]
    return (
        round(sum(each.cost for each in held) / sum(each.held * each.package.shares for each in held)) if held else None
    )


def named_by(book: Book, terms: Sequence[Term]) -> list[Position]:
    """What the Plan that these terms name holds now, where they all make sense. A superseded one counts."""
    plans = (each for each in book.plans.values() if each.name == terms[0].plan)
    held = (each for plan in plans for each in plan.positions.values() if each.held)
    return [each for each in held if all(makes_sense(each, term.name) for term in terms)]


def makes_sense(position: Position, name: str) -> bool:
    if "." in name:
        return bool(_named(position, name.partition(".")[0]))
    if name in ("credit", "debit"):
        return (position.cost < 0) == (name == "credit")
    return name != "dte" or bool(position.package.options)


def read(market: Market, position: Position | None, term: Term, lean: int, times: Ints) -> Floats:
    """`lean` is 1 where a higher value makes the comparison truer, -1 where a lower one does, and else 0."""
    if not (position and (position.held or position.rolling) and position.opened_at):
        return np.full(len(times), np.nan)
    values = _value(market, position, term.name, lean, times)
    return np.where(times >= position.opened_at, np.nan if values is None else values, np.nan)


def _value(market: Market, position: Position, name: str, lean: int, times: Ints) -> Floats | int | None:
    package = position.package
    basis = position.rolling.basis if position.rolling and not position.held else position.basis
    match name.split("."):
        case [legs, "strike"]:
            return _strike(_named(position, legs), lean)
        case [legs, "delta"]:
            return _most_tested(market, _named(position, legs), times)
        case ["credit"]:
            return -basis if basis < 0 else None
        case ["debit"]:
            return basis if basis >= 0 else None
        case ["total-credit"]:
            return _total_credit(position)
        case ["total-gain"]:
            return _total_gain(market, position, times)
        case ["value"]:
            return (-1 if basis < 0 else 1) * package_prices.mark(market, package, "fair").sample(times)
        case ["gain"]:
            return package_prices.mark(market, package, "fair").sample(times) - basis
        case ["loss"]:
            return basis - package_prices.stop_reading(market, package).sample(times)
        case ["nights"]:
            return ONE * calendar.sessions_between(calendar.session_for(position.trade.entered), market.session)
        case ["age"]:
            return _age(market, package, position.opened_at or 0, times)
    return _net_greek(market, package, name, times)


def _named(position: Position, legs: str) -> list[Option]:
    """`legs` is `short`, `long-put` or the like. An option that covers it counts as a long leg."""
    options = position.package.options + (position.cover.package.options if position.cover else ())
    side, _, right = legs.partition("-")
    own = (contract for contract, ratio in options if (ratio < 0) == (side == "short"))
    return [each for each in own if each.right == right[:1].upper() or not right]


def _strike(contracts: list[Option], lean: int) -> Usd | None:
    """Of several, `spot < short.strike` means the lowest and `spot > short.strike` the highest."""
    strikes = sorted({each.strike for each in contracts})
    return None if not strikes or (len(strikes) > 1 and not lean) else strikes[0 if lean > 0 else -1]


def _most_tested(market: Market, contracts: list[Option], times: Ints) -> Floats | None:
    """A far leg with no quote must not blind an exit, so only the deepest one has to be known."""
    if not contracts:
        return None
    spot = market.ticker(contracts[0].product.underlying).spot.sample(times)
    deltas = np.abs([greek(market, each, "delta").sample(times) for each in contracts])
    deepest = np.argmax([(spot - each.strike) * (1 if each.right == "C" else -1) for each in contracts], axis=0)
    return np.where(np.isnan(deltas[deepest, np.arange(len(times))]), np.nan, np.fmax.reduce(deltas))


def _net_greek(market: Market, package: Package, name: str, times: Ints) -> Floats:
    total = np.zeros(len(times))
    for leg in package.legs:
        if contract := option(leg.symbol):
            total += leg.weight * greek(market, contract, name).sample(times)
        elif name == "delta":
            total += leg.weight * SHARES * ONE
    return total


def _age(market: Market, package: Package, since: Ns, times: Ints) -> Floats:
    """In millionths of a second. Each trading day counts 24 hours, so 5d ends at the same time of day."""
    first, today = calendar.session_for(since), market.session
    days = calendar.sessions_between(first, today) * DAY
    if market.is_daily(package.underlying):
        return np.full(len(times), days // SECOND * float(ONE))
    seconds = (days + times - today.open) // SECOND - (since - first.open) // SECOND
    return seconds.astype(np.float64) * ONE


def _whole_entry(position: Position) -> tuple[dict[int, Trade], int]:
    """Its trades in options, and the quantity of the largest."""
    own = {each.id: each for each in position.round.trades if each.package.options}
    return own, max((each.bought for each in own.values()), default=1)


def _total_credit(position: Position) -> Usd | None:
    own, units = _whole_entry(position)
    credit = -round(sum(each.paid for each in own.values()) / units)
    return credit if credit > 0 else None


def _total_gain(market: Market, position: Position, times: Ints) -> Floats:
    """What is still held counts at fair, and a leg that was left behind as nothing."""
    own, units = _whole_entry(position)
    total = np.full(len(times), sum(each.received - each.paid for each in own.values()), np.float64)
    since = max((each.exited for each in own.values()), default=0)  # before the last fill it was another sum
    for each in position.plan.positions.values():
        if each.held and not each.left_behind and each.trade.id in own:
            total += package_prices.mark(market, each.package, "fair").sample(times) * each.held
            since = max(since, each.added_at)
    return np.where(times >= since, np.rint(total / units), np.nan)
