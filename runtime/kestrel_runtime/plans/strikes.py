"""From a ticket's strikes and expiries to contracts."""

from bisect import bisect_left
from collections.abc import Sequence
from datetime import date
from typing import cast

import numpy as np

from kestrel_runtime.base.refusal import Refusal
from kestrel_runtime.base.units import ONE, SECOND, Ns, Usd, decimal
from kestrel_runtime.lang.print_triggers import show_operand
from kestrel_runtime.lang.printer import show_strike
from kestrel_runtime.lang.tickets import LOT, Strike, Ticket, TicketLeg
from kestrel_runtime.lang.triggers import Expiry
from kestrel_runtime.market import fair_value
from kestrel_runtime.market.chain import Chain
from kestrel_runtime.market.market import Market
from kestrel_runtime.market.package import Package
from kestrel_runtime.plans import triggers
from kestrel_runtime.plans.trigger_terms import Scope
from kestrel_runtime.state.model import Plan, Position

WITHOUT_SPOT = ("price", "wing", "same")
LISTED_WITHIN = 15 * SECOND


def choose_as_held(
    ticket: Ticket, plan: Plan, scope: Scope, now: Ns, kept: Sequence[date], rolled: Position | None
) -> Package | Refusal:
    """Its first option has the strike of a like one that is held. A RELOAD that names no expiry keeps that too."""
    leg = cast(TicketLeg, ticket.as_held)
    held = [rolled] if rolled else [x for x in plan.positions.values() if x.round is scope.round and x.held]
    for contract, ratio in (each for position in held for each in position.package.options):
        if contract.right == leg.right and (ratio > 0) == (leg.side == "buy"):
            expiries = kept if rolled or leg.expiry else [contract.expiry_day]
            return choose(ticket, plan, scope, now, expiries, contract.strike)
    like = f"{'long' if leg.side == 'buy' else 'short'} {'call' if leg.right == 'C' else 'put'}"
    return Refusal("no_strike", f"it holds no {like} whose strike `same` could take", "Name another strike.")


def choose(
    ticket: Ticket, plan: Plan, scope: Scope, now: Ns, kept: Sequence[date], before: Usd = 0
) -> Package | Refusal:
    market, wanted = scope.market, ticket.expiries(plan.definition.using.dte)
    # The ticket's first expiry becomes the first that is kept, and so on.
    of_options = dict.fromkeys(own for leg, own in zip(ticket.legs, wanted, strict=True) if leg.right)
    written_in_order = sorted(of_options, key=lambda each: each.days if each else -1)
    same = {own: Expiry((day - market.session.day).days) for own, day in zip(written_in_order, kept, strict=False)}
    options = []
    for leg, ratio, own in zip(ticket.legs, ticket.ratios, wanted, strict=True):
        if leg.strike and leg.right:
            if not (chain := market.chain(plan.root, same.get(own, own), now)):
                return _no_expiry(plan.root, same.get(own, own))
            if own and own not in same and _may_be_unlisted(plan, own, chain, market, now):
                return Refusal("no_expiry", f"the feed is still listing {plan.root}'s expiries", "It will go on.")
            options.append((leg.strike, leg.right, ratio, chain))
    ticker = market.ticker(plan.underlying)
    spot = ticker.spot.known(now)
    if spot is None and any(each.by not in WITHOUT_SPOT for each, *_ in options):
        reason = f"{plan.underlying} is quoted on one side only, or too widely"
        return Refusal("no_spot", reason, "Wait for a sane quote.") if ticker.quote(now) else ticker.fault(now)
    legs = []
    for number, (written, right, ratio, chain) in enumerate(options):
        listed, level = chain.strikes(right, now), None
        for _, other, _, later in (each for each in options[number + 1 : number + 2] if each[0].by == "same"):
            listed = sorted({*listed} & {*later.strikes(other, now)})
        if (
            written.level
            and (level := triggers.latest(written.level.operand, scope._replace(symbol=plan.underlying), now)) is None
        ):
            reason = f"{show_operand(written.level.operand)} is unknown, so no strike can be chosen by it"
            return Refusal("no_strike", reason, "Enter when it is known.")
        strike = _strike(written, right, market, chain, listed, now, spot or 0, before, level or 0)
        if (strike := _bounded(strike, written, listed, level or 0)) is None:
            aim = _wing(written, right, before) if written.by in ("wing", "same") else level
            out = "" if aim is None else f" ({decimal(aim)})"
            reason = f"{plan.root} {chain.expiry} shows no strike for {show_strike(written)} {right}{out}"
            return Refusal("no_strike", reason, "Choose a strike that the tape quotes.")
        legs.append((chain.symbol(right, strike), ratio))
        before = strike
    if len(dict(legs)) < len(legs):
        return Refusal(
            "same_strike", "two legs come to the same contract", "Move their strikes or expiries further apart."
        )
    shares = [
        (plan.underlying, LOT * ratio) for leg, ratio in zip(ticket.legs, ticket.ratios, strict=True) if not leg.right
    ]
    return Package.in_order([*legs, *shares])


def _may_be_unlisted(plan: Plan, wanted: Expiry, chain: Chain, market: Market, now: Ns) -> bool:
    """A feed lists an expiry only once a Plan wants it. Until then, any other would pass for the nearest."""
    is_new = plan.book.pod.tape.is_streamed and now < plan.armed_at + LISTED_WITHIN
    return is_new and wanted.days > 0 and (chain.expiry_day - market.session.day).days != wanted.days


def _no_expiry(root: str, wanted: Expiry | None) -> Refusal:
    which = ""
    if wanted and not wanted.is_nearest:
        which = f" at least {wanted.days} days out" if wanted.days else " that expire today"
    return Refusal("no_expiry", f"the tape shows no {root} options{which}", "Change the Plan's USING line.")


def _wing(wanted: Strike, right: str, before: Usd) -> Usd:
    return before + (wanted.value if right == "C" else -wanted.value)


def _nearest(listed: list[Usd], price: Usd) -> int:
    """Its index. Of two that are as near, the lower."""
    above = bisect_left(listed, price)
    return above - (above == len(listed) or (above > 0 and price - listed[above - 1] <= listed[above] - price))


def _at(listed: list[Usd], price: Usd) -> Usd | None:
    """A chain that stops well short of a price has no strike for it."""
    if len(listed) < 2:
        return price if price in listed else None
    is_inside = 2 * listed[0] - listed[1] < price < 2 * listed[-1] - listed[-2]
    return listed[_nearest(listed, price)] if is_inside else None


def _bounded(strike: Usd | None, wanted: Strike, listed: list[Usd], level: Usd) -> Usd | None:
    if not wanted.level or wanted.level.side == "at" or (strike is None and wanted.by != "level"):
        return strike
    if wanted.level.side == "above":
        return next((each for each in listed if each >= max(level, strike or level)), None)
    return next((each for each in reversed(listed) if each <= min(level, strike or level)), None)


def _strike(
    wanted: Strike,
    right: str,
    market: Market,
    chain: Chain,
    listed: list[Usd],
    now: Ns,
    spot: Usd,
    before: Usd,
    level: Usd,
) -> Usd | None:
    match wanted.by:
        case "price" | "wing" | "same":
            strike = wanted.value if wanted.by == "price" else _wing(wanted, right, before)
            return strike if strike in listed else None
        case "steps":
            index = _nearest(listed, spot) + wanted.value
            return listed[index] if 0 <= index < len(listed) else None
        case "percent":
            return _at(listed, spot + spot * wanted.value // (100 * ONE))
        case "level":
            return _at(listed, level) if wanted.level and wanted.level.side == "at" else None
    return _by_the_smile(wanted, right, market, chain, listed, now)


def _by_the_smile(wanted: Strike, right: str, market: Market, chain: Chain, listed: list[Usd], now: Ns) -> Usd | None:
    strikes, worth, call_delta, forward, _ = fair_value.smile(market, chain, now)
    values = worth[right] if wanted.by != "delta" else call_delta if right == "C" else 100 * ONE - call_delta
    misses, candidates = values - wanted.value, strikes.tolist()
    by_nearness = (each for each in np.abs(misses).argsort(kind="stable").tolist() if candidates[each] in listed)
    if (nearest := next(by_nearness, None)) is None:
        return None
    strike, miss = int(candidates[nearest]), misses.item(nearest)
    # The next strike toward the target may be nearer, and only not quoted yet.
    if miss and 0 <= (index := listed.index(strike) + (1 if (miss > 0) == (right == "C") else -1)) < len(listed):
        beside = chain.symbol("C" if listed[index] >= forward else "P", listed[index])
        if (quote := market.ticker(beside).latest(now)) and quote.is_empty:
            return None
    return strike
