"""How order and position events change the Pod."""

from fractions import Fraction
from itertools import zip_longest
from math import ceil

from attrs import evolve

from kestrel_runtime.base.units import MINUTE, SECOND, Ns, premium
from kestrel_runtime.bus import events as e
from kestrel_runtime.bus.events import Purpose, Report
from kestrel_runtime.lang.parse import parse_price
from kestrel_runtime.market.package import Package
from kestrel_runtime.results.ledger import Posting, Trade
from kestrel_runtime.spec import Action
from kestrel_runtime.state import order_status
from kestrel_runtime.state.model import Closing, Order, OrderTerms, Pod, Position, Rolling
from kestrel_runtime.state.postings import file, note_expiry, note_outcome, post

CLOSE_GRACE = 30 * SECOND
"""How long a close may wait at a passive price, or be held back by the floor."""

SETBACKS = (Report.REJECTED, Report.AMEND_REJECTED, Report.CANCELLED, Report.CANCEL_REJECTED, Report.EXPIRED)
LASTING_FLAGS = {"blind", "delivered", "uncovered", "ex_dividend", "past_tp"}
"""Any other is about a close."""

ORDER_EVENTS = (e.AmendSent, e.CancelSent, e.OrderReported, e.OrderFilled)
POSITION_EVENTS = (
    e.CloseStarted,
    e.StopEnabled,
    e.LevelsKept,
    e.Peaked,
    e.Flagged,
    e.Unflagged,
    e.Marked,
    e.Settled,
    e.Unsettled,
    e.Split,
    e.DividendPaid,
)
TRADING = (e.OrderSent, *ORDER_EVENTS, *POSITION_EVENTS, e.LeftBehind)


def apply_trading(pod: Pod, record: e.Record) -> None:
    event = record.event
    if isinstance(event, ORDER_EVENTS):
        order = pod.orders[event.order]
        position, order.changed_on = order.position, pod.days
        _apply_to_order(order, record)
    elif isinstance(event, POSITION_EVENTS):
        position = pod.positions[event.position]
        _apply_to_position(position, record)
    elif isinstance(event, e.OrderSent):
        position = _send(pod, record, event)
    elif isinstance(event, e.LeftBehind):
        position = _leave(pod, record.ts, event)
    file(pod, position, record.ts)


def _send(pod: Pod, record: e.Record, sent: e.OrderSent) -> Position:
    plan, package, terms = pod.plans[sent.arming], sent.package, OrderTerms(sent.qty, sent.limit)
    if not (position := pod.positions.get(sent.position)):
        origin = plan.rolled.get(sent.rolled or 0)
        trade = origin.position.trade if origin else Trade(sent.position, plan.book.name, plan.name, package)
        position = Position(sent.position, plan, plan.rounds[sent.round - 1], trade=trade, package=package)
        position.clause, position.is_heir = sent.clause, origin is not None
        position.worst = origin.worst if origin else None
        if sent.cover:
            position.cover = pod.positions[sent.cover]
            position.cover.is_released = False
        pod.positions[position.id], pod.last_position = position, position.id
    order = Order(sent.order, position, sent.purpose, sent.clause, package, terms, record.authored_by, record.ts)
    order.closing, order.changed_on, pod.last_order = sent.closing, pod.days, order.id
    pod.orders[order.id] = position.orders[order.id] = order
    position.withdrawn_for = None
    if order.is_entry:
        plan.last_entry = order.id
    else:
        order.reason = "TP" if sent.clause is not None else position.closings[sent.closing or 0].reason
    if pod.spec.account:
        pod.ordered.update(leg.symbol for leg in package.legs)
    return position


def _leave(pod: Pod, ts: Ns, leg: e.LeftBehind) -> Position:
    origin, package = pod.positions[leg.origin], Package.of(leg.symbol, 1 if leg.qty > 0 else -1)
    position = Position(leg.position, origin.plan, origin.round, trade=origin.trade, package=package, left_behind=True)
    pod.positions[position.id], pod.last_position, position.opened_at = position, position.id, ts
    position.receive(abs(leg.qty), leg.cost)
    pod.expired = [each for each in pod.expired if not (leg.cost and each[0] is origin)]
    return position


def _apply_to_order(order: Order, record: e.Record) -> None:
    match record.event:
        case e.AmendSent(_, qty, limit, stage):
            order.status = order_status.after(order.status, order_status.AMEND)
            order.pending, order.amended_at, order.stage, order.refusal = OrderTerms(qty, limit), record.ts, stage, None
            order.amendments += 1
        case e.CancelSent(_, reason):
            order.status = order_status.after(order.status, order_status.CANCEL)
            order.cancelled_at, order.cancelled_for = record.ts, reason
            order.position.withdrawn_for = reason
        case e.OrderReported(_, report, filled):
            order.status, order.reported = order_status.after(order.status, report), max(order.reported, filled)
            _note_setback(order, report, record.ts)
            if report == Report.AMENDED and order.pending:
                order.terms, order.pending, order.live_at = order.pending, None, record.ts
            elif report == Report.AMEND_REJECTED:
                order.pending = None
            elif report == Report.CANCEL_REJECTED:
                order.cancelled_at = None
            elif report == Report.ACCEPTED and order.live_at is None:
                order.live_at = record.ts
        case e.OrderFilled() as fill:
            order.filled += fill.qty
            order.executions.add(fill.execution)
            order.position.setbacks = 0
            paid = zip(order.booked.paid or [0] * len(fill.prices), fill.prices, strict=True)
            order.booked = e.Filled(order.filled, tuple(before + price * fill.qty for before, price in paid))
            (_enter if order.is_entry else _exit)(order, fill, record.ts)
    if order.filled >= order.terms.qty:
        order.status = order_status.after(order.status, order_status.LAST_FILL)
    if order.is_open:
        order.position.orders[order.id] = order
    else:
        order.position.orders.pop(order.id, None)


def _note_setback(order: Order, report: Report, ts: Ns) -> None:
    """What a broker has turned away is tried again less and less often."""
    position = order.position
    if report == Report.AMENDED:
        position.setbacks = 0
    elif position.plan.book.pod.spec.account and report in SETBACKS and order.cancelled_at is None:
        # Being accepted proves little, since a broker may accept an order and reject it a moment later.
        position.setbacks = 1 if ts - (order.live_at or ts) > MINUTE else position.setbacks + 1
        order.retry_at = ts + min(2**position.setbacks, 15 if order.closing else 60) * SECOND
        position.retry_at = position.retry_at if order.is_entry or report == Report.AMEND_REJECTED else order.retry_at


def try_afresh(position: Position) -> None:
    """A new close, or a new start, does not wait out earlier setbacks, and says again what holds it back."""
    position.flags &= LASTING_FLAGS
    position.setbacks = position.retry_at = 0


def _enter(order: Order, fill: e.OrderFilled, ts: Ns) -> None:
    position = order.position
    if not position.trade.entered:
        position.plan.trades.append(position.trade)
        position.round.trades.append(position.trade)
    position.opened_at, position.added_at = position.opened_at or ts, ts
    position.plan.filled_at = position.plan.filled_at or ts
    if position.round.filled_at is None:
        position.round.filled_at = ts
        position.round.entry = position.round.peak = position.round.trough = fill.spot
    if len(fill.prices) > 1:
        sums = zip_longest(position.leg_prices, fill.prices, fillvalue=0)
        position.leg_prices = tuple(total + price * fill.qty for total, price in sums)
    post(position, ts, position.enter(ts, fill.qty, fill.net, fill.fee))


def _exit(order: Order, fill: e.OrderFilled, ts: Ns) -> None:
    position, closing = order.position, order.position.closings.get(order.closing or 0)
    if order.purpose == Purpose.TP:
        position.took_profit_at = position.took_profit_at or ts
    if order.clause is not None:
        position.taken[order.clause] = position.taken.get(order.clause, 0) + fill.qty
    elif closing and closing.remaining is not None:
        position.closings[closing.number] = evolve(closing, remaining=closing.remaining - fill.qty)
        if closing.remaining <= fill.qty:
            del position.closings[closing.number]
    post(position, ts, position.close(ts, fill.qty, -fill.net, fill.fee, order.reason))
    if order.purpose == Purpose.ROLL and (rolling := position.rolling):
        rolling.qty, rolling.received = rolling.qty + fill.qty, rolling.received - fill.net * fill.qty
    if not position.held and not position.left_behind:
        position.plan.cues.add(order.purpose.value)
        if position.rolling and position.rolling.qty:
            position.plan.rolled[position.id] = position.rolling


def _apply_to_position(position: Position, record: e.Record) -> None:
    match record.event:
        case e.CloseStarted() as close:
            position.closings[record.seq] = _closing(close, record)
            position.fired.add((close.purpose, close.clause))
            try_afresh(position)
            if close.purpose == Purpose.EXIT:
                position.round.exited[close.clause] = record.ts
            if close.purpose == Purpose.FLATTEN:
                position.flattened_by = record.authored_by
            if close.purpose == Purpose.ROLL and close.clause is not None:
                position.rolling = Rolling(position, close.clause, position.basis)
                position.round.rolls[close.clause] += 1
            elif not position.left_behind:
                position.rolling = position.rolling if close.qty else None
                position.round.sealed |= close.qty is None
                position.round.stopped |= close.purpose == Purpose.STOP
        case e.StopEnabled(_, clause):
            position.enabled_stops[clause] = record.ts
        case e.LevelsKept(_, levels):
            position.round.levels = dict(levels)
        case e.Peaked(_, best):
            position.best, position.peaked_at = best, record.ts
        case e.Flagged(_, code):
            position.flags.add(code)
        case e.Unflagged(_, code):
            position.flags.discard(code)
        case e.Marked(_, value, fair, best, peak, trough, worthless, time_values):
            position.mark(value, worthless)
            position.time_values = time_values
            position.fair, position.best = fair, best
            position.round.peak, position.round.trough = peak, trough
        case e.Settled(_, how, against, net, _, qty):
            note_expiry(position, record.ts, has_delivered=how != "lapsed")
            if qty and qty < position.held:  # overnight, no close marks the rest again before the day's result starts
                position.fair = position.fair * (position.held - qty) // position.held
            reason = f"{how} {'at' if how == 'called away' else 'against'} {premium(against)}" if against else how
            post(position, record.ts, position.close(record.ts, qty or position.held, net, 0, reason))
            note_outcome(position, how)
        case e.Split(_, package, new, old):
            _split(position, record.ts, package, Fraction(new, old))
            position.plan.book.pod.splits[package.underlying] = record.ts, Action(package.underlying, new, old)
        case e.DividendPaid(_, each):
            post(position, record.ts, position.take_dividend(each))
            position.best = position.best and position.best - each
        case e.Unsettled(_, value, at_risk):
            note_expiry(position, record.ts, has_delivered=False)
            post(position, record.ts, position.give_up(value, at_risk))


def _split(position: Position, ts: Ns, package: Package, ratio: Fraction) -> None:
    post(position, ts, Posting(0, 0 if position.left_behind else -position.held))
    position.split(package, ratio)
    post(position, ts, Posting(0, 0 if position.left_behind else position.held))
    position.taken = {clause: int(qty * ratio) for clause, qty in position.taken.items()}
    position.closings = {
        number: evolve(each, remaining=each.remaining and ceil(each.remaining * ratio))
        for number, each in position.closings.items()
    }
    position.best = position.best and round(position.best / ratio)


def _closing(close: e.CloseStarted, record: e.Record) -> Closing:
    price, passive_until = (parse_price(close.price), record.ts + CLOSE_GRACE) if close.price else (None, record.ts)
    slack_from = None if close.purpose == Purpose.CLOSE else record.ts + CLOSE_GRACE
    author = record.authored_by
    return Closing(record.seq, close.purpose, author, close.qty, price, passive_until, slack_from, close.reason)
