"""The only way to an order. Each function asks `risk`, and records what it said."""

from kestrel_runtime import events as e
from kestrel_runtime.desk import Desk
from kestrel_runtime.events import Purpose, Report
from kestrel_runtime.lang.printer import show_clause
from kestrel_runtime.market.fair import Receipt
from kestrel_runtime.market.package import Package
from kestrel_runtime.refusal import Refusal
from kestrel_runtime.risk import closes, entries, sharing
from kestrel_runtime.spec import RUNTIME, Author
from kestrel_runtime.state import lifecycle
from kestrel_runtime.state.model import Closing, Order, Plan, Position, Round, Terms
from kestrel_runtime.units import Ns, Usd


def entry(
    desk: Desk, plan: Plan, clause: int, package: Package, terms: Terms, old: Order | None = None
) -> entries.Entry:
    sign = -1 if plan.definition.entries[clause].ticket.net == "credit" else 1
    return entries.Entry(plan, package, sign, terms.qty, terms.limit, desk.market, desk.now, old)


def enter(
    desk: Desk, request: entries.Entry, round: Round, clause: int, by: Author, receipts: tuple[Receipt, ...]
) -> None:
    plan, package = request.plan, request.package
    room = entries.admit(request)
    if isinstance(room, Refusal):
        desk.refuse(room, show_clause(plan.definition.entries[clause]), plan, by)
        return
    qty = _clamped(desk, request, room)
    for target in sharing.in_the_way(desk.pod, package, request.limit):
        cancel(desk, target, "the broker allows orders on one side only, so it waits while the entry works", RUNTIME)
    same = (each.id for each in plan.positions.values() if each.round is round and each.package == package)
    position, order = next(same, len(desk.pod.positions) + 1), len(desk.pod.orders) + 1
    sent = e.OrderSent(
        order, plan.id, round.number, position, Purpose.ENTRY, clause, package, qty, request.limit, receipts
    )
    desk.emit(sent, plan, by)
    desk.tend(desk.pod.orders[order])


def amend_entry(desk: Desk, order: Order, qty: int, limit: Usd, stage: int) -> None:
    """`qty` counts what has already filled, as it does at a broker."""
    if not desk.agenda.reached(order.retry_at):
        return
    plan, clause = order.position.plan, order.clause or 0
    request = entry(desk, plan, clause, order.package, Terms(qty - order.filled, limit), order)
    # Asking for fewer at the same price only takes risk away.
    if limit != order.terms.limit or qty > order.terms.qty:
        room = entries.admit(request)
        if isinstance(room, Refusal):
            _refuse_change(desk, order, room, show_clause(plan.definition.entries[clause]))
            return
        qty = order.filled + _clamped(desk, request, room)
    desk.emit(e.AmendSent(order.id, qty, limit, stage), order)


def close(
    desk: Desk, position: Position, package: Package, terms: Terms, closing: Closing | None, target: int | None
) -> None:
    """Send the order for a close in progress, or else for the resting TP number `target`."""
    if not desk.agenda.reached(position.retry_at):
        return
    if refusal := closes.admit(closes.Exit(position, package, terms.qty, terms.limit, closing, desk.market, desk.now)):
        flag(desk, position, refusal.code, refusal.reason)
        return
    _clear_the_way(desk, package, terms.limit)
    order, purpose = len(desk.pod.orders) + 1, closing.purpose if closing else Purpose.TP
    place = (position.plan.id, position.round.number, position.id)
    sent = e.OrderSent(
        order, *place, purpose, target, package, terms.qty, terms.limit, (), closing.number if closing else None
    )
    desk.emit(sent, position, closing.author if closing else None)
    desk.tend(desk.pod.orders[order])


def amend_close(desk: Desk, order: Order, unfilled: int, limit: Usd) -> None:
    if not desk.agenda.reached(order.retry_at):
        return
    position = order.position
    closing = position.closings.get(order.closing or 0)
    request = closes.Exit(position, order.package, unfilled, limit, closing, desk.market, desk.now, order)
    if refusal := closes.admit(request):
        _refuse_change(desk, order, refusal, f"the {order.purpose} order")
    else:
        _clear_the_way(desk, order.package, limit)
        desk.emit(e.AmendSent(order.id, order.filled + unfilled, limit, 0), order)


def cancel(desk: Desk, order: Order, reason: str, by: Author | None = None) -> None:
    if lifecycle.allows(order.status, lifecycle.CANCEL):
        desk.emit(e.CancelSent(order.id, reason), order, by)


def flag(desk: Desk, position: Position, code: str, reason: str) -> None:
    if code not in position.flags:
        desk.emit(e.Flagged(position.id, code, reason), position, RUNTIME)


def report(desk: Desk, order: Order, what: Report, filled: int | None = None) -> None:
    desk.emit(e.OrderReported(order.id, what, order.filled if filled is None else filled), order)


def fill(desk: Desk, order: Order, execution: str, qty: int, net: Usd, prices: tuple[Usd, ...], age: Ns | None) -> None:
    if execution in order.executions:
        return
    position = order.position
    fee = qty * order.package.contracts * desk.spec.fills.fee
    spot = desk.market.ticker(position.plan.signal).spot.known(desk.now) if order.is_entry else None
    desk.emit(e.OrderFilled(order.id, execution, qty, net, prices, fee, age, spot), order)
    is_forced = order.purpose in (Purpose.CUTOFF, Purpose.FLATTEN) and not position.left_behind
    if is_forced and (over := net - closes.most_to_pay(position)) > 0:
        desk.emit(e.Overran(position.id, over * qty * order.package.multiplier), position, RUNTIME)
    traded = {leg.symbol for leg in order.package.legs}
    for leg in position.package.legs:
        if leg.symbol not in traded:
            leave(desk, position, leg.symbol, leg.ratio * qty)


def leave(desk: Desk, origin: Position, symbol: str, qty: int) -> Position:
    """A leg becomes a position of its own. A FLATTEN goes on for it, whichever order left it."""
    desk.emit(e.LeftBehind(number := len(desk.pod.positions) + 1, origin.id, symbol, qty), origin, RUNTIME)
    desk.tend(stray := desk.pod.positions[number])
    if origin.flattened_by:
        desk.emit(e.CloseStarted(number, Purpose.FLATTEN, None, None, None, "FLATTEN"), stray, origin.flattened_by)
    return stray


def _clear_the_way(desk: Desk, package: Package, limit: Usd) -> None:
    """Exits go first. The Venue holds one until the entries that it could meet are gone."""
    for other in sharing.in_the_way(desk.pod, package, limit):
        if other.is_entry:
            cancel(desk, other, "a close in the same account could have traded against it", RUNTIME)


def _clamped(desk: Desk, request: entries.Entry, room: entries.Room) -> int:
    asked_for_all = request.qty > entries.MAX_UNITS and room.refusal.code == "over_budget"
    if room.qty < request.qty and not asked_for_all:
        desk.emit(e.Clamped("quantity", request.qty, room.qty, room.refusal.reason), request.plan, RUNTIME)
    return min(request.qty, room.qty)


def _refuse_change(desk: Desk, order: Order, refusal: Refusal, subject: str) -> None:
    """The order keeps its terms. A pegged one may be refused at every quote, and says so once."""
    if order.refusal != refusal.code:
        desk.refuse(refusal, f"repricing {subject}", order)
