"""From a ticket to the contracts, price and quantity that it comes to at one moment."""

from collections.abc import Sequence
from datetime import date

from attrs import frozen

from kestrel_runtime.base.refusal import Refusal
from kestrel_runtime.base.units import Ns, Usd, dollars, premium
from kestrel_runtime.lang.print_values import show_amount
from kestrel_runtime.lang.printer import show_price, show_risk
from kestrel_runtime.lang.tickets import Sized, Ticket, anchors
from kestrel_runtime.lang.triggers import Amount
from kestrel_runtime.market import fair_value, package_prices
from kestrel_runtime.market.market import Market
from kestrel_runtime.market.package import Package
from kestrel_runtime.plans import strikes
from kestrel_runtime.plans.prices import Terms, entry_limit
from kestrel_runtime.plans.trigger_terms import Scope
from kestrel_runtime.risk.entries import unquoted
from kestrel_runtime.risk.entry import MAX_UNITS
from kestrel_runtime.risk.envelopes import in_dollars, with_cover, worst_case
from kestrel_runtime.state.model import Plan, Position, Round


@frozen
class Priced:
    package: Package
    limit: Usd
    receipts: tuple[fair_value.Receipt, ...]


def price(
    ticket: Ticket,
    plan: Plan,
    round: Round | None,
    market: Market,
    now: Ns,
    rolled: Position | None = None,
    expiries: Sequence[date] = (),
) -> Priced | Refusal:
    """A refusal here means "not yet". A ROLL gives the position that it leaves, and may keep its expiries."""
    if ticket.is_shares:
        package: Package | Refusal = Package.of(plan.underlying, ticket.ratios[0])
    elif ticket.as_held:
        package = strikes.choose_as_held(ticket, plan, Scope.of(market, plan, round, rolled), now, expiries, rolled)
    else:
        package = strikes.choose(ticket, plan, Scope.of(market, plan, round, rolled), now, expiries)
    if isinstance(package, Refusal):
        return package
    if refusal := unquoted(market, package, now) or (ticket.spread and _too_wide(ticket.spread, package, market, now)):
        return refusal
    terms = Terms(plan.book.pod.spec.fills, basis(plan, round, package))
    limit = entry_limit(ticket, 0, market, now, package, terms).at(now)
    reads = set(anchors(*filter(None, (ticket.price, ticket.cap, ticket.floor))))
    if limit is None:
        may_lack = (name for name in ("fair", "last") if name in reads)
        missing = [name for name in may_lack if package_prices.mark(market, package, name).known(now) is None]
        reason = f"{missing[0] if missing else show_price(ticket.price)} is unknown for {package}"
        hint = "fair needs sane out-of-the-money quotes near the strike." if "fair" in missing else "Price it from ask."
        return Refusal("price_unknown", reason, hint)
    if ticket.worst is not None and limit > ticket.worst:
        found = f"{'costs' if limit > 0 else 'pays'} {premium(abs(limit))}"
        bound = f"{'most' if ticket.worst > 0 else 'least'} {premium(abs(ticket.worst))}"
        return Refusal(
            "poor_price", f"{package} {found}, and the ticket says {bound}", "Choose other strikes, or wait."
        )
    receipts = (fair_value.receipt(market, contract, now) for contract, _ in package.options if "fair" in reads)
    return Priced(package, limit, tuple(filter(None, receipts)))


def _too_wide(most: Amount, package: Package, market: Market, now: Ns) -> Refusal | None:
    for leg in package.legs:
        bid, ask = (package_prices.side(market, leg.symbol, each).at(now) for each in ("bid", "ask"))
        if not ask - bid <= round(most.beside((bid + ask) / 2), 0):
            reason = f"the quote of {leg.symbol} is wider than the ticket's spread {show_amount(most)}"
            return Refusal("poor_price", reason, "Choose other strikes, or wait.")
    return None


def basis(plan: Plan, round: Round | None, package: Package) -> Usd | None:
    """The average entry price of this package, or else of what the round first bought."""
    held = [each for each in plan.positions.values() if each.round is round and each.held]
    return next((each.basis for each in sorted(held, key=lambda each: each.package != package)), None)


def quantity(ticket: Ticket, plan: Plan, package: Package, limit: Usd, cover: Package | None = None) -> int | Refusal:
    """What the ticket asks for, before the Gate clamps it."""
    spec, written = plan.book.pod.spec, ticket.quantity
    if isinstance(written, Sized):
        least = (with_cover(package, cover) if cover else package).payoff_range[0]
        if written.risk is None or least is None or (limit <= least and not cover):
            return min([MAX_UNITS + 1, *plan.sizes.values()])
        each, allowed = max(1, worst_case(package, limit, spec.fills.fee, cover)), in_dollars(written.risk, plan.book)
        if each > allowed:
            reason = f"each one risks {dollars(each)}, and the ticket's {show_risk(written.risk)} is {dollars(allowed)}"
            return Refusal("over_budget", reason, "Raise the ticket's risk, or trade something cheaper.")
        written = min(allowed // each, MAX_UNITS)
    return min([written, *plan.sizes.values()])
