"""An order as the broker has it, turned into the reports and fills that the simulated venue also gives."""

from kestrel_runtime import events as e
from kestrel_runtime import gate
from kestrel_runtime.desk import Desk
from kestrel_runtime.events import Report
from kestrel_runtime.risk import sharing
from kestrel_runtime.spec import RUNTIME
from kestrel_runtime.state.lifecycle import Status, allows
from kestrel_runtime.state.model import Order

ENDINGS = (Report.CANCELLED, Report.EXPIRED, Report.REJECTED)


def take(desk: Desk, order: Order, seen: e.OrderSeen) -> None:
    if seen.report in (Report.AMENDED, Report.AMEND_REJECTED):
        if order.pending and seen.amendment == order.amendments:
            gate.report(desk, order, seen.report, seen.reported)
    elif seen.report and seen.report not in ENDINGS and order.status in (Status.SENT, Status.UNKNOWN):
        gate.report(desk, order, seen.report, seen.reported)
    _fill(desk, order, seen.filled)
    if seen.report in ENDINGS and allows(order.status, seen.report):
        gate.report(desk, order, seen.report, min(seen.reported, order.filled + _room(order)))


def clear_the_way(desk: Desk, order: Order) -> None:
    """Exits go first. The Venue holds this one until the entries that it could meet are gone."""
    if order.is_open and not order.is_entry:
        for other in list(sharing.in_the_way(desk.pod, order.package, max(each.limit for each in order.exposures))):
            if other.is_entry:
                gate.cancel(desk, other, "a close in the same account could have traded against it", RUNTIME)


def _room(order: Order) -> int:
    """A close that fills after the broker has taken the position away is not the Pod's. It shows as a mismatch."""
    return 10**9 if order.is_entry else order.position.held


def _fill(desk: Desk, order: Order, filled: e.Filled) -> None:
    new = filled.qty - order.booked.qty
    if (qty := min(new, _room(order))) <= 0:
        return
    paid = zip(filled.paid, order.booked.paid or [0] * len(filled.paid), strict=True)
    prices = tuple(max(0, (total - before + new // 2) // new) for total, before in paid)
    net = sum(leg.ratio * price for leg, price in zip(order.package.legs, prices, strict=True))
    gate.fill(desk, order, f"to {order.booked.qty + qty}", qty, net, prices, None)
