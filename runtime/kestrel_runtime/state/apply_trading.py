"""How order and position events change the Pod."""

from fractions import Fraction
from math import ceil

from attrs import evolve

from kestrel_runtime.base.units import MINUTE, SECOND, Ns, Usd
from kestrel_runtime.bus import events as e
from kestrel_runtime.bus.events import Purpose, Report
from kestrel_runtime.lang.parse import parse_price
from kestrel_runtime.market.package import Package
from kestrel_runtime.spec import Action
from kestrel_runtime.state import order_status
from kestrel_runtime.state.model import Closing, Order, OrderTerms, Pod, Position

PATIENCE = 30 * SECOND
"""How long a close may wait at a passive price, or be held back by the floor."""

SETBACKS = (Report.REJECTED, Report.AMEND_REJECTED, Report.CANCELLED, Report.CANCEL_REJECTED, Report.EXPIRED)
LASTING_FLAGS = {"blind", "delivered", "uncovered", "ex_dividend"}
"""Any other is about a close."""

ORDER_EVENTS = (e.AmendSent, e.CancelSent, e.OrderReported, e.OrderFilled)
POSITION_EVENTS = (
    e.CloseStarted,
    e.StopEnabled,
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
        position = order.position
        _apply_to_order(order, record)
    elif isinstance(event, POSITION_EVENTS):
        position = pod.positions[event.position]
        _apply_to_position(position, record)
    elif isinstance(event, e.OrderSent):
        plan = pod.plans[event.arming]
        new = Position(event.position, plan, plan.rounds[event.round - 1], event.package)
        position = pod.positions.setdefault(event.position, new)
        terms = OrderTerms(event.qty, event.limit)
        order = Order(
            event.order, position, event.purpose, event.clause, event.package, terms, record.authored_by, record.ts
        )
        order.closing = event.closing
        if pod.spec.account:
            pod.ordered.update(leg.symbol for leg in event.package.legs)
        pod.orders[order.id] = position.orders[order.id] = order
        plan.last_entry = order.id if order.is_entry else plan.last_entry
    elif isinstance(event, e.LeftBehind):
        origin = pod.positions[event.origin]
        new = Position(
            event.position,
            origin.plan,
            origin.round,
            Package.of(event.symbol, 1 if event.qty > 0 else -1),
            left_behind=True,
        )
        position = pod.positions.setdefault(event.position, new)
        position.held += abs(event.qty)
        position.bought += abs(event.qty)
        position.cost += event.cost
        pod.expired = [each for each in pod.expired if not (event.cost and each[0] is origin)]
        position.opened_at = position.opened_at or record.ts
    _file(pod, position, record.ts)


def _file(pod: Pod, position: Position, ts: Ns) -> None:
    """Keep a position in the open lists for exactly as long as it holds something or has an order."""
    plan = position.plan
    if plan.ended_at is not None and position.held and not position.left_behind:  # an entry proved to have filled
        plan.ended_at, plan.disarmed = None, plan.disarmed or "it had ended"
        plan.book.plans[plan.id] = plan
        plan.book.realised -= plan.realised
    lists = [pod.open_positions] if position.left_behind else [pod.open_positions, position.plan.positions]
    for listed in lists:
        if position.held or position.orders:
            listed[position.id] = position
        else:
            listed.pop(position.id, None)
    if not position.held and not position.orders:
        position.closings = {}
        if not position.left_behind:
            position.round.changed_at = ts


def _apply_to_order(order: Order, record: e.Record) -> None:
    match record.event:
        case e.AmendSent(_, qty, limit, stage):
            order.status = order_status.after(order.status, order_status.AMEND)
            order.pending, order.amended_at, order.stage, order.refusal = OrderTerms(qty, limit), record.ts, stage, None
            order.amendments += 1
        case e.CancelSent(_, reason):
            order.status = order_status.after(order.status, order_status.CANCEL)
            order.cancelled_at, order.cancelled_for = record.ts, reason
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
    paid = fill.net * fill.qty * position.package.multiplier
    position.held += fill.qty
    position.bought += fill.qty
    position.cost += paid
    position.entry_fees += fill.fee
    position.opened_at = position.opened_at or ts
    position.plan.filled_at = position.plan.filled_at or ts
    if position.round.filled_at is None:
        position.round.filled_at = ts
        position.round.entry = position.round.peak = position.round.trough = fill.spot
    _count(position, ts, -paid - fill.fee, fill.qty)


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
    _release(position, ts, fill.qty, -fill.net * fill.qty * position.package.multiplier - fill.fee)


def _release(position: Position, ts: Ns, qty: int, cash: Usd, realised: Usd | None = None) -> None:
    cost, fees = position.cost * qty // position.held, position.entry_fees * qty // position.held
    position.cost -= cost
    position.entry_fees -= fees
    position.held -= qty
    plan, gain = position.plan, cash - cost - fees if realised is None else realised
    plan.realised += gain
    if plan.ended_at is not None:
        plan.book.realised += gain
    _count(position, ts, cash - cost if position.left_behind else cash, -qty)


def _count(position: Position, ts: Ns, cash: Usd, units: int) -> None:
    book = position.plan.book
    for tally in (position.plan.tally, book.tally, book.pod.tally):
        tally.add(ts, cash, position.package, 0 if position.left_behind else units)
    book.revision += 1


def _note_expiry(position: Position, ts: Ns, has_delivered: bool) -> None:
    pod, package = position.plan.book.pod, position.package
    if pod.spec.account and package.contract and ts >= package.contract.last_session.close:
        pod.carried.add(package.underlying)
        pod.expired += [(position, leg.symbol, leg.ratio * position.held) for leg in package.legs if not has_delivered]


def _apply_to_position(position: Position, record: e.Record) -> None:
    match record.event:
        case e.CloseStarted() as close:
            position.closings[record.seq] = _closing(close, record)
            position.fired.add((close.purpose, close.clause))
            try_afresh(position)
            if close.purpose == Purpose.FLATTEN:
                position.flattened_by = record.authored_by
            if not position.left_behind:
                position.round.sealed |= close.qty is None
                position.round.stopped |= close.purpose == Purpose.STOP
        case e.StopEnabled(_, clause):
            position.enabled_stops[clause] = record.ts
        case e.Peaked(_, best):
            position.best, position.peaked_at = best, record.ts
        case e.Flagged(_, code):
            position.flags.add(code)
        case e.Unflagged(_, code):
            position.flags.discard(code)
        case e.Marked(_, value, fair, best, peak, trough):
            position.value, position.fair, position.best = value, fair, best
            position.round.peak, position.round.trough = peak, trough
        case e.Settled(value=value, qty=qty, how=how):
            _note_expiry(position, record.ts, has_delivered=how != "lapsed")
            _release(position, record.ts, qty or position.held, value)
        case e.Split(_, package, new, old):
            _split(position, record.ts, package, Fraction(new, old))
            position.plan.book.pod.splits[package.underlying] = record.ts, Action(package.underlying, new, old)
        case e.DividendPaid(_, each):
            _take_dividend(position, record.ts, each)
        case e.Unsettled(_, value, at_risk):
            _note_expiry(position, record.ts, has_delivered=False)
            # Nobody knows how it came out, so its envelope goes on counting the worst.
            _release(position, record.ts, position.held, value, realised=-at_risk)


def _split(position: Position, ts: Ns, package: Package, ratio: Fraction) -> None:
    _count(position, ts, 0, -position.held)
    position.package, position.held, position.bought = package, int(position.held * ratio), int(position.bought * ratio)
    _count(position, ts, 0, position.held)
    position.taken = {tier: int(qty * ratio) for tier, qty in position.taken.items()}
    position.closings = {
        number: evolve(each, remaining=each.remaining and ceil(each.remaining * ratio))
        for number, each in position.closings.items()
    }
    position.best = position.best and round(position.best / ratio)


def _take_dividend(position: Position, ts: Ns, each: Usd) -> None:
    """It comes off the cost, so that stops and targets step down with the price, as a broker's do."""
    cash = each * position.held
    relief = min(cash, position.cost // 2)
    position.cost -= relief
    position.plan.realised += cash - relief
    position.best = position.best and position.best - each
    _count(position, ts, cash, 0)


def _closing(close: e.CloseStarted, record: e.Record) -> Closing:
    price, passive_until = (parse_price(close.price), record.ts + PATIENCE) if close.price else (None, record.ts)
    slack_from = None if close.purpose == Purpose.CLOSE else record.ts + PATIENCE
    return Closing(record.seq, close.purpose, record.authored_by, close.qty, price, passive_until, slack_from)
