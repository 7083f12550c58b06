"""A position's life: what makes it close."""

from collections.abc import Callable

import numpy as np

from kestrel_runtime import gate
from kestrel_runtime.base.units import SECOND, Ns
from kestrel_runtime.bus import events as e
from kestrel_runtime.bus.events import Purpose
from kestrel_runtime.engine.agenda import highest
from kestrel_runtime.engine.context import Context
from kestrel_runtime.lang import clauses as c
from kestrel_runtime.lang.exit_reach import is_of_the_whole_entry, spares_cover
from kestrel_runtime.lang.printer import show_clause, show_ttl
from kestrel_runtime.lang.tickets import Price
from kestrel_runtime.market import package_prices
from kestrel_runtime.market.batch import Ints
from kestrel_runtime.market.curve import Array, Floats
from kestrel_runtime.market.package import Package
from kestrel_runtime.plans import (
    assignment,
    cover,
    entry_levels,
    exit_orders,
    expiry,
    prices,
    rolls,
    splits_and_dividends,
    take_profits,
    triggers,
)
from kestrel_runtime.plans.regroup import separate, withdraw_orders
from kestrel_runtime.plans.start_close import close
from kestrel_runtime.plans.trigger_terms import Scope
from kestrel_runtime.risk import hours
from kestrel_runtime.risk.closes import most_to_pay
from kestrel_runtime.risk.stop_levels import moved, stop_level
from kestrel_runtime.spec import RUNTIME
from kestrel_runtime.state.model import OrderTerms, Position
from kestrel_runtime.venue import bar_stops

PEAKS_EVERY = SECOND


def tend(ctx: Context, position: Position) -> None:
    if not position.held or expiry.settle_when_due(ctx, position):
        return
    entry_levels.keep(ctx, position)
    if splits_and_dividends.follow_the_broker(ctx, position) or _stop_inside_a_bar(ctx, position):
        return
    market, symbol = ctx.market, position.package.legs[0].symbol
    trading = ctx.trades(position.package)
    if position.plan.family and position.is_cover and position.plan.due_cues:
        return  # it may be about to pass to another Plan
    is_coming_apart = _close_at_cutoff(ctx, position, trading)
    if not position.held:
        return
    assignment.warn_of_assignment(ctx, position)
    if not position.left_behind and not _is_going(ctx, position):
        if ctx.agenda.reached(position.plan.deadline) and (Purpose.TTL, None) not in position.fired:
            close(ctx, position, Purpose.TTL, f"ttl {show_ttl(position.plan.definition.ttl)}")
        else:
            if trading or ctx.in_session(symbol):
                _read_stops(ctx, position)
                if ctx.spec.mode != "sim" and not _is_going(ctx, position):
                    _note_peak(ctx, position)
            if trading or ctx.in_session(position.plan.signal):
                _read_exits(ctx, position)
                is_coming_apart |= bool(position.plan.definition.every(c.Roll)) and rolls.read(ctx, position)
            if trading and position.held:
                cover.sell_if_spare(ctx, position)
    is_linked = position.closings and (position.cover or position.covering)
    if not position.held or (is_linked and cover.keep_in_step(ctx, position, trading)):
        return
    if is_coming_apart and not position.closings:
        return  # a TP that was sent again while another is being cancelled would hold that up for ever
    if trading:
        exit_orders.keep_orders(ctx, position)
    elif position.closings and ctx.now >= market.session.close and not position.left_behind:
        waits_for_the_open = market.is_daily(position.plan.signal) and not market.is_a_snapshot(symbol)
        if not waits_for_the_open:
            gate.flag(ctx, position, "overnight", f"the close of {position.package} was not done when the market shut")


def _stop_inside_a_bar(ctx: Context, position: Position) -> bool:
    """It has already happened by the time that the bar is known, so it is booked in one step."""
    if not (found := bar_stops.touched(ctx, position)):
        return False
    (clause, price), sale = found, position.package.reverse
    close(ctx, position, Purpose.STOP, show_clause(position.plan.definition.every(c.Stop)[clause]), clause=clause)
    for order in list(position.orders.values()):
        gate.cancel(ctx, order, "the STOP was reached first")
        gate.report(ctx, order, e.Report.CANCELLED)
    gate.close(ctx, position, sale, OrderTerms(position.held, -price), position.closings[max(position.closings)], None)
    for order in list(position.orders.values()):
        gate.report(ctx, order, e.Report.ACCEPTED)
        gate.fill(ctx, order, "sim-1", order.unfilled, -price, (price,), None)
    return not position.held


def _is_going(ctx: Context, position: Position) -> bool:
    """Whether all of it is being closed as firmly as any of its own exits could."""
    if not position.closings:
        return False
    closings = (each for each in position.closings.values() if each.purpose != Purpose.ROLL)
    return any(each.remaining is None and each.slack_from and each.passive_until <= ctx.now for each in closings)


def _close_at_cutoff(ctx: Context, position: Position, trading: bool) -> bool:
    """Returns whether it waits for its orders to be cancelled, so as to close only some of its legs."""
    forced = any(each.is_forced for each in position.closings.values())
    package = position.package
    if forced or not ctx.agenda.reached(hours.cutoff(package, ctx.spec, position.cover_package)):
        return False
    if provided := assignment.provided_for(position):
        others = package.less({package.underlying: package.shares} | {x.symbol: -n for x, n in provided.items()})
        if not others:
            return False  # it is left to expire or be assigned
        if not package.shares and not position.closings and provided == package.bare:
            if not withdraw_orders(ctx, position, "the expiry cut-off has come"):
                return True
            staying = Package.in_order((x.symbol, -n) for x, n in provided.items())
            separate(ctx, position, position.held, [others, staying])
            return False
    if position.left_behind and position.package.legs[0].ratio > 0:
        sale, most = package_prices.cost(ctx.market, position.package.reverse), most_to_pay(position)
        if not (trading and ctx.falls(sale, most)):
            return False
    close(ctx, position, Purpose.CUTOFF, "the expiry cut-off", RUNTIME)
    return False


def _read_exits(ctx: Context, position: Position) -> None:
    definition = position.plan.definition
    for index, exit in enumerate(definition.every(c.Exit)):
        if (Purpose.EXIT, index) not in position.fired and not _is_going(ctx, position):
            scope = _exit_scope(ctx, position, exit)
            # The other side's close may have filled already, and changed the total that both of them read.
            follows = position.round.exited.get(index) == ctx.now and is_of_the_whole_entry(exit.trigger)
            if scope and (follows or triggers.holds(ctx, ("exit", index), exit.trigger, scope)):
                close(ctx, position, Purpose.EXIT, show_clause(exit), None, exit.frac, exit.price, index)
    for index, target in take_profits.targets(ctx, position):
        waiting = (Purpose.TP, index) not in position.fired and not _is_going(ctx, position)
        if target.price and waiting and _reaches(ctx, position, index, target, target.price):
            close(ctx, position, Purpose.TP, show_clause(target), None, target.frac, target.price, index)


def _exit_scope(ctx: Context, position: Position, exit: c.Exit) -> Scope | None:
    """None where it is not about this position. An option that goes with its cover reads it as the cover does."""
    plan, read = position.plan, position
    if spares_cover(plan.definition, exit.trigger):
        if position.is_kept_as_cover:
            return None
    elif position.cover:
        read = position.cover
    return Scope.of(ctx.market, plan, read.round, read)


def _reaches(ctx: Context, position: Position, index: int, target: c.TakeProfit, price: Price) -> bool:
    sign, level = position.sign, take_profits.level(position, target)
    watched = prices.quoted(price, ctx.market, ctx.now, position.package, sign, sign < 0, position.basis)
    if not watched.curves:
        return bool(sign * watched.value() >= level)
    return ctx.holds(("tp", index, level), watched.curves, lambda _, *columns: sign * watched.value(*columns) >= level)


def _read_stops(ctx: Context, position: Position) -> None:
    if not (stops := position.lines(c.Stop)):
        return
    package, basis = position.package, position.basis
    reading, fair = package_prices.stop_reading(ctx.market, package), package_prices.mark(ctx.market, package, "fair")
    since = max(position.opened_at or 0, ctx.market.session.open)
    for index, stop in stops:
        if not _is_enabled(ctx, position, index, stop):
            continue
        if stop.trail or stop.held:
            curves = [reading, fair] if stop.trail else [reading]
            is_past = ctx.holds(("stop", index, basis), curves, _stop_test(ctx, position, stop, since), since)
        else:
            is_past = ctx.falls(reading, float(stop_level(stop, basis)))
        if is_past:
            close(ctx, position, Purpose.STOP, show_clause(stop), clause=index)
            return
    if not (blind := "blind" in position.flags) and ctx.awaits_quotes(package):
        return
    as_flagged = ctx.market.curve(
        ("blind", reading, blind), lambda _, now: (np.isnan(now) == blind) * 1.0, lambda: [reading]
    )
    if ctx.falls(as_flagged, 0):
        if blind:
            ctx.emit(e.Unflagged(position.id, "blind"), position, RUNTIME)
        else:
            gate.flag(ctx, position, "blind", f"STOP is blind: {package} has no fair value and no sane quote")


def _note_peak(ctx: Context, position: Position) -> None:
    """A restart does not read the day's quotes again, so each new best goes on the Bus."""
    is_read = any(term.name == "best-gain" for _, term in position.plan.definition.terms)
    is_wanted = is_read or any(stop.trail for _, stop in position.lines(c.Stop))
    if is_wanted and ctx.agenda.reached(position.peaked_at + PEAKS_EVERY):
        fair, since = (
            package_prices.mark(ctx.market, position.package, "fair"),
            max(position.opened_at or 0, ctx.market.session.open),
        )
        best = position.basis if position.best is None else position.best
        ctx.holds(("peak", best), [fair], lambda _, value: value > best)
        if (top := highest(fair.between(max(since - 1, position.peaked_at), ctx.now)[1])) > best:
            ctx.emit(e.Peaked(position.id, int(top)), position, RUNTIME)


def _is_enabled(ctx: Context, position: Position, index: int, stop: c.Stop) -> bool:
    if stop.after_tp:
        return position.took_profit_at is not None
    if stop.after_gain is None or index in position.enabled_stops:
        return True
    level, fair = moved(position.basis, stop.after_gain), package_prices.mark(ctx.market, position.package, "fair")
    if ctx.holds(("gain", index, level), [fair], lambda _, value: value >= level):
        ctx.emit(e.StopEnabled(position.id, index), position)
    return index in position.enabled_stops


def _stop_test(ctx: Context, position: Position, stop: c.Stop, since: Ns) -> Callable[..., Array]:
    """A test that carries its best value and its run of breaches from one stretch of moments to the next."""
    basis, interval = position.basis, ctx.market.interval(position.package.underlying)
    best = float(basis if position.best is None else max(basis, position.best))
    breached_since = np.nan

    def breached(times: Ints, reading: Floats, fair: Floats | None = None) -> Array:
        nonlocal best, breached_since
        if fair is None:
            past: Array = reading <= stop_level(stop, basis)
        else:
            peaks = np.fmax.accumulate(np.append(best, fair))[1:]
            best, past = peaks[-1], reading <= moved(peaks, -stop.percent)
        if not stop.held:
            return past
        elapsed, was_past = times - since, np.append(not np.isnan(breached_since), past[:-1])
        began = np.fmax.accumulate(np.append(breached_since, np.where(past & ~was_past, elapsed, np.nan)))[1:]
        breached_since = began[-1] if past[-1] else np.nan
        slack = np.minimum(stop.held.ns / 10, np.nan_to_num(interval.sample(times)) / 2)
        long_enough: Array = elapsed - began >= stop.held.ns - slack
        return past & long_enough

    return breached
