"""A position's life: what makes it close."""

from collections.abc import Callable

import numpy as np

from kestrel_runtime import bar_stops, gate
from kestrel_runtime import events as e
from kestrel_runtime.agenda import highest
from kestrel_runtime.desk import Desk
from kestrel_runtime.events import Purpose
from kestrel_runtime.lang import clauses as c
from kestrel_runtime.lang.printer import show_clause, show_price, show_ttl
from kestrel_runtime.lang.tickets import Price
from kestrel_runtime.market import marks
from kestrel_runtime.market.batch import Ints
from kestrel_runtime.market.curve import Array, Curve, Floats
from kestrel_runtime.plans import actions, closing, expiry, prices, targets, triggers
from kestrel_runtime.plans.terms import Scope
from kestrel_runtime.risk import hours
from kestrel_runtime.risk.closes import most_to_pay
from kestrel_runtime.risk.stops import moved
from kestrel_runtime.spec import RUNTIME, Author
from kestrel_runtime.state.model import Position, Terms
from kestrel_runtime.units import ONE, SECOND, Micro, Ns, share_of

PEAKS_EVERY = SECOND


def tend(desk: Desk, position: Position) -> None:
    if not position.held or expiry.settle_when_due(desk, position):
        return
    if actions.follow_the_broker(desk, position) or _stop_inside_a_bar(desk, position):
        return
    market, symbol = desk.market, position.package.legs[0].symbol
    trading = desk.trades(position.package)
    _close_at_cutoff(desk, position, trading)
    expiry.warn_of_assignment(desk, position)
    if not position.left_behind and not _is_going(desk, position):
        if desk.agenda.reached(position.plan.deadline) and (Purpose.TTL, None) not in position.fired:
            close(desk, position, Purpose.TTL, f"ttl {show_ttl(position.plan.definition.ttl)}")
        else:
            if trading or desk.in_session(symbol):
                _read_stops(desk, position)
            if trading or desk.in_session(position.plan.signal):
                _read_exits(desk, position)
    if trading:
        closing.keep_orders(desk, position)
    elif position.closings and desk.now >= market.session.close and not position.left_behind:
        waits_for_the_open = market.is_daily(position.plan.signal) and not market.is_a_snapshot(symbol)
        if not waits_for_the_open:
            gate.flag(desk, position, "overnight", f"the close of {position.package} was not done when the market shut")


def _stop_inside_a_bar(desk: Desk, position: Position) -> bool:
    """It has already happened by the time that the bar is known, so it is booked in one step."""
    if not (found := bar_stops.touched(desk, position)):
        return False
    (clause, price), sale = found, position.package.reverse
    close(desk, position, Purpose.STOP, show_clause(position.plan.definition.every(c.Stop)[clause]), clause=clause)
    for order in list(position.orders.values()):
        gate.cancel(desk, order, "the STOP was reached first")
        gate.report(desk, order, e.Report.CANCELLED)
    gate.close(desk, position, sale, Terms(position.held, -price), position.closings[max(position.closings)], None)
    for order in list(position.orders.values()):
        gate.report(desk, order, e.Report.ACCEPTED)
        gate.fill(desk, order, "sim-1", order.unfilled, -price, (price,), None)
    return not position.held


def close(
    desk: Desk,
    position: Position,
    purpose: Purpose,
    reason: str,
    by: Author | None = None,
    frac: Micro | None = None,
    price: Price | None = None,
    clause: int | None = None,
) -> None:
    qty = share_of(position.bought, frac) if frac and frac < ONE else None
    if qty != 0:
        desk.emit(
            e.CloseStarted(position.id, purpose, clause, qty, show_price(price) if price else None, reason),
            position,
            by,
        )
    for order in position.plan.entries:
        if order.position.round is position.round and not position.left_behind:
            gate.cancel(desk, order, f"`{reason}` is closing the position", by)


def _is_going(desk: Desk, position: Position) -> bool:
    """Whether all of it is being closed as firmly as any of its own exits could."""
    closings = position.closings.values()
    return any(each.remaining is None and each.slack_from and each.passive_until <= desk.now for each in closings)


def _close_at_cutoff(desk: Desk, position: Position, trading: bool) -> None:
    forced = any(each.is_forced for each in position.closings.values())
    if forced or not desk.agenda.reached(hours.cutoff(position.package, desk.spec)):
        return
    if position.left_behind and position.package.legs[0].ratio > 0:
        sale, most = marks.cost(desk.market, position.package.reverse), most_to_pay(position)
        if not (trading and desk.falls(sale, most)):
            return
    close(desk, position, Purpose.CUTOFF, "the expiry cut-off", RUNTIME)


def _read_exits(desk: Desk, position: Position) -> None:
    definition = position.plan.definition
    for index, exit in enumerate(definition.every(c.Exit)):
        if (Purpose.EXIT, index) not in position.fired and not _is_going(desk, position):
            scope = Scope.of(desk.market, position.plan, position.round, position)
            if triggers.holds(desk, ("exit", index), exit.trigger, scope):
                close(desk, position, Purpose.EXIT, show_clause(exit), None, exit.frac, exit.price, index)
    for index, target in enumerate(definition.every(c.TakeProfit)):
        waiting = (Purpose.TP, index) not in position.fired and not _is_going(desk, position)
        if target.price and waiting and _reaches(desk, position, index, target, target.price):
            close(desk, position, Purpose.TP, show_clause(target), None, target.frac, target.price, index)


def _reaches(desk: Desk, position: Position, index: int, target: c.TakeProfit, price: Price) -> bool:
    sign, level = position.sign, targets.level(position, target)
    watched = prices.quoted(price, desk.market, desk.now, position.package, sign, sign < 0, position.basis)
    if not watched.curves:
        return bool(sign * watched.value() >= level)
    return desk.holds(("tp", index, level), watched.curves, lambda _, *columns: sign * watched.value(*columns) >= level)


def _read_stops(desk: Desk, position: Position) -> None:
    if not (stops := position.plan.definition.every(c.Stop)):
        return
    package, basis = position.package, position.basis
    reading, fair = marks.stop_reading(desk.market, package), marks.mark(desk.market, package, "fair")
    since = max(position.opened_at or 0, desk.market.session.open)
    for index, stop in enumerate(stops):
        if not _is_enabled(desk, position, index, stop):
            continue
        if stop.trail or stop.held:
            curves = [reading, fair] if stop.trail else [reading]
            is_past = desk.holds(("stop", index, basis), curves, _stop_test(desk, position, stop, since), since)
        else:
            is_past = desk.falls(reading, float(moved(basis, stop.percent)))
        if is_past:
            close(desk, position, Purpose.STOP, show_clause(stop), clause=index)
            return
    if desk.spec.mode != "sim" and any(stop.trail for stop in stops):
        _note_peak(desk, position, fair, since)
    if not (blind := "blind" in position.flags) and desk.awaits_quotes(package):
        return
    as_flagged = desk.market.curve(
        ("blind", package, blind), lambda _, now: (np.isnan(now) == blind) * 1.0, lambda: [reading]
    )
    if desk.falls(as_flagged, 0):
        if blind:
            desk.emit(e.Unflagged(position.id, "blind"), position, RUNTIME)
        else:
            gate.flag(desk, position, "blind", f"STOP is blind: {package} has no fair value and no sane quote")


def _note_peak(desk: Desk, position: Position, fair: Curve, since: Ns) -> None:
    """A restart does not read the day's quotes again, so each new best goes on the Bus."""
    if desk.agenda.reached(position.peaked_at + PEAKS_EVERY):
        best = position.basis if position.best is None else position.best
        desk.holds(("peak", best), [fair], lambda _, value: value > best)
        if (top := highest(fair.between(max(since - 1, position.peaked_at), desk.now)[1])) > best:
            desk.emit(e.Peaked(position.id, int(top)), position, RUNTIME)


def _is_enabled(desk: Desk, position: Position, index: int, stop: c.Stop) -> bool:
    if stop.after_tp:
        return position.took_profit_at is not None
    if stop.after_gain is None or index in position.enabled_stops:
        return True
    level, fair = moved(position.basis, stop.after_gain), marks.mark(desk.market, position.package, "fair")
    if desk.holds(("gain", index, level), [fair], lambda _, value: value >= level):
        desk.emit(e.StopEnabled(position.id, index), position)
    return index in position.enabled_stops


def _stop_test(desk: Desk, position: Position, stop: c.Stop, since: Ns) -> Callable[..., Array]:
    """A test that carries its best value and its run of breaches from one stretch of moments to the next."""
    basis, interval = position.basis, desk.market.interval(position.package.underlying)
    best = float(basis if position.best is None else max(basis, position.best))
    breached_since = np.nan

    def breached(times: Ints, reading: Floats, fair: Floats | None = None) -> Array:
        nonlocal best, breached_since
        if fair is None:
            past: Array = reading <= moved(basis, stop.percent)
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
