"""ROLL: a close, and once that is done, an entry that carries the same trade on."""

from datetime import timedelta

from attrs import evolve

from kestrel_runtime import gate
from kestrel_runtime.base.refusal import Refusal
from kestrel_runtime.base.units import CENT, Usd, dollars, premium
from kestrel_runtime.bus import events as e
from kestrel_runtime.bus.events import Purpose
from kestrel_runtime.engine.context import FACTS, Context
from kestrel_runtime.lang.clauses import Roll
from kestrel_runtime.lang.printer import show_clause
from kestrel_runtime.market import calendar, package_prices
from kestrel_runtime.market.package import Package
from kestrel_runtime.plans import entry_orders, firing, regroup, roll_sides, tickets, triggers
from kestrel_runtime.plans.start_close import close
from kestrel_runtime.risk import entries, envelopes
from kestrel_runtime.risk.closes import most_to_pay
from kestrel_runtime.risk.entry import Entry
from kestrel_runtime.risk.legs import covers, no_cover
from kestrel_runtime.spec import RUNTIME
from kestrel_runtime.state.model import OrderTerms, Plan, Position, Rolling


def read(ctx: Context, position: Position) -> bool:
    """Nothing is closed for a roll until its entry can be priced, or while that is sure to be refused.

    Returns whether it waits for the position's orders to be cancelled, so as to close only some of its legs.
    """
    plan, round = position.plan, position.round
    if position.clause is None or position.closings or position.is_cover or not position.package.options:
        return False
    for line, roll in enumerate(plan.definition.every(Roll)):
        if round.rolls[line] >= roll.most or not _fires(ctx, position, line, roll):
            continue
        division = roll_sides.division(ctx, position, roll)
        side, more = (division.side, division.more) if division else (position, 0)
        cover, going = _parts(side, roll)
        refusal = roll_sides.no_room(division) if division else None
        if not (refusal := refusal or _cannot(ctx, side, roll, cover, going, more)):
            if (division or cover) and not regroup.withdraw_orders(ctx, position, _taking_apart(roll)):
                return True
            _start(ctx, position, line, division, cover, going)
            break
        if refusal.code not in plan.refusals:
            ctx.refuse(refusal, show_clause(roll), plan)
    return False


def _fires(ctx: Context, position: Position, line: int, roll: Roll) -> bool:
    """One that had to wait for its TP to be cancelled goes on between two instants."""
    if not (scope := roll_sides.scope(ctx, position, roll)):
        return False
    if triggers.holds(ctx, ("roll", line, *(each.id for each in scope.beside)), roll.trigger, scope):
        return True
    is_under_way = position.withdrawn_for is not None and position.withdrawn_for == _taking_apart(roll)
    return is_under_way and triggers.stands(roll.trigger, scope, ctx.now)


def _taking_apart(roll: Roll) -> str:
    return f"`{show_clause(roll)}` is about to close a part of it"


def _clause(position: Position, roll: Roll) -> int:
    """The entry that it sends."""
    if position.clause is None:
        raise ValueError(f"no ticket opened {position.package}, so it cannot be rolled")
    return position.plan.definition.entries.index(roll) if roll.ticket else position.clause


def _price(ctx: Context, position: Position, roll: Roll) -> tickets.Priced | Refusal:
    plan, options = position.plan, position.package.options if roll.out is not None else ()
    expiries = sorted({contract.expiry_day + timedelta(roll.out or 0) for contract, _ in options})
    if expiries and expiries[0] < ctx.market.session.day:
        return Refusal("no_expiry", f"the options of {expiries[0]} have expired", "Roll to a later expiry.")
    ticket = plan.definition.tickets[_clause(position, roll)]
    return tickets.price(ticket, plan, position.round, ctx.market, ctx.now, position, expiries)


def _parts(position: Position, roll: Roll) -> tuple[Package | None, Package]:
    """A covered ticket keeps the shares of a package, or else its later option. Returns that, and what is closed."""
    package = position.package
    if roll.ticket and roll.ticket.covered and not position.cover and (package.shares or len(package.later) == 1):
        kept = package.legs[-1]
        if (going := package.less({kept.symbol: kept.ratio})) and sum(going.bare.values()) == kept.weight == 1:
            return Package((kept,)), going
    return None, package


def _cannot(
    ctx: Context, position: Position, roll: Roll, kept: Package | None, going: Package, more: Usd
) -> Refusal | None:
    """`more` is what taking its side apart from the other would reserve."""
    plan = position.plan
    if isinstance(priced := _price(ctx, position, roll), Refusal):
        return priced
    new, cover = priced.package, kept or position.cover_package
    if new == going:
        return Refusal("same_strike", f"it would only sell {going} again", "Roll to another strike or expiry.")
    is_covered = cover and any(covers(cover, short, new) for short in new.bare)
    ticket = plan.definition.tickets[_clause(position, roll)]
    if ticket.covered and not is_covered:
        return no_cover(new, ticket.covered)
    if (cost := package_prices.closing_cost(ctx.market, going).known(ctx.now)) is None:
        return entries.unquoted(ctx.market, going.reverse, ctx.now)
    if roll.for_credit and cost + priced.limit > -CENT:
        reason = f"rolling {going} to {new} would cost {premium(cost + priced.limit)}, and not pay"
        return Refusal("no_credit", reason, "It rolls as soon as that pays, and until then keeps its other exits.")
    if cover and (lacking := _lacking(position, kept, going, cost) + more) > 0:
        reason = (
            f"buying {going} back at {premium(cost)} while its cover is kept takes {dollars(lacking)} more than is free"
        )
        return Refusal("over_budget", reason, "Raise the Plan's budget well above the cost of its cover.")
    if plan.disarmed:  # it will never enter again, so there is nothing to wait for
        return None
    held = (evolve(position, package=kept) if kept else position.cover) if ticket.covered else None
    twins = frozenset(each.id for each in _twins(position) if each.closings or _is_due(ctx, each, roll))
    entry = Entry(plan, new, ticket, 1, priced.limit, ctx.market, ctx.now, cover=held, rolling=position, twins=twins)
    refusal = entry_orders.held_back(ctx, plan, position.round) or entries.foreseen(entry)
    return refusal or (None if kept else _unaffordable(position, entry, cost, more))


def _twins(position: Position) -> list[Position]:
    """Where the new package sells what these hold, none could roll if each waited for the others to go."""
    return [x for x in position.plan.positions.values() if x is not position and x.package == position.package]


def _is_due(ctx: Context, position: Position, roll: Roll) -> bool:
    plan, round = position.plan, position.round
    is_left = position.clause is not None and round.rolls[plan.definition.every(Roll).index(roll)] < roll.most
    scope = roll_sides.scope(ctx, position, roll) if is_left else None
    return scope is not None and triggers.stands(roll.trigger, scope, ctx.now)


def _unaffordable(position: Position, entry: Entry, cost: int, more: Usd) -> Refusal | None:
    package, fee = position.package, entry.book.pod.spec.fills.fee
    paid = position.cost + position.entry_fees + (cost * package.multiplier + fee * package.contracts) * position.held
    free = envelopes.plan_free(position.plan, -paid) + envelopes.committed(position) - more
    if (each := envelopes.worst_case(entry.package, entry.limit, fee, entry.cover_package)) <= free:
        return None
    reason = f"each {entry.package} risks {dollars(each)}, and closing {package} would leave {dollars(free)} free"
    return Refusal("over_budget", reason, "Raise the Plan's budget well above one position's worst case.")


def _lacking(position: Position, kept: Package | None, going: Package, cost: int) -> int:
    size, plan = position.held * going.multiplier, position.plan
    if not kept:
        return (cost - most_to_pay(position)) * size
    fees = plan.book.pod.spec.fills.fee * position.package.contracts * position.held
    buying_back = envelopes.worst_case(going, 0, 0, Package.of(kept.legs[0].symbol)) * position.held
    after = max(0, position.cost + position.entry_fees) + fees + max(cost * size, buying_back)
    return after - envelopes.committed(position) - envelopes.plan_free(plan)


def _start(
    ctx: Context,
    position: Position,
    line: int,
    division: roll_sides.Division | None,
    kept: Package | None,
    going: Package,
) -> None:
    roll = position.plan.definition.every(Roll)[line]
    if division:
        position = regroup.go_on_as(ctx, position, division.event)[1]
    if kept:
        position = regroup.separate(ctx, position, position.held, [kept, going])[1]
    close(ctx, position, Purpose.ROLL, show_clause(roll), clause=line)


def enter_when_due(ctx: Context, plan: Plan, is_open: bool) -> None:
    """It is tried until the close of the next trading day."""
    for rolling in list(plan.rolled.values()):
        last = calendar.sessions_later(calendar.session_for(rolling.position.trade.exited).day, 1)
        if plan.disarmed or ctx.agenda.reached(last.end):
            why = plan.disarmed or "it could not be sent by the close of the next day"
            refusal = Refusal("not_rolled", f"the position is closed, with no new entry: {why}", "The trade ends here.")
            ctx.refuse(refusal, show_clause(rolling.roll), plan)
        elif not (is_open and _enter(ctx, rolling)):
            continue
        ctx.emit(e.RollEnded(plan.id, rolling.position.id), plan, RUNTIME)


def _enter(ctx: Context, rolling: Rolling) -> bool:
    """Returns whether it has been put to the Gate."""
    position, roll = rolling.position, rolling.roll
    plan, clause = position.plan, _clause(position, roll)
    if firing.is_held_up(ctx, plan) or not firing.at_the_next_chance(ctx, plan, position.round, clause):
        return False
    if isinstance(priced := _price(ctx, position, roll), Refusal):
        firing.wait_if(priced, ctx, plan, clause)
        return False
    entry = gate.entry(ctx, plan, clause, priced.package, OrderTerms(1, priced.limit))
    if any(each.closings for each in _twins(position)) and entries.not_against_its_own(entry):
        ctx.agenda.follow((FACTS, plan.book.name))
        return False
    if refusal := entries.for_now(entry):
        firing.wait_if(refusal, ctx, plan, clause)  # the close itself may have halted the Book
        return False
    if (worst := rolling.worst) is not None:
        priced = evolve(priced, limit=min(priced.limit, int(ctx.market.grid(priced.package, ctx.now).down(worst))))
    qty = None if roll.ticket else min([rolling.qty, *plan.sizes.values()])
    firing.send(ctx, plan, position.round, clause, priced, plan.author, position, qty)
    return True
