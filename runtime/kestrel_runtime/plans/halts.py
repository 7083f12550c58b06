"""The day-loss halt: once a Book or the Pod has lost its limit, it enters nothing more that day."""

from typing import Any

from kestrel_runtime import events as e
from kestrel_runtime.desk import Desk
from kestrel_runtime.market import marks
from kestrel_runtime.market.curve import Formula
from kestrel_runtime.state.model import Envelope


def tend(desk: Desk, envelope: Envelope) -> None:
    limit, standing = envelope.limits.day_loss, envelope.tally.now
    if limit is None or envelope.halted or not desk.in_session():
        return

    def value(*prices: Any) -> Any:
        return standing.cash + sum(size * price for size, price in zip(standing.holdings.values(), prices, strict=True))

    result = Formula([marks.worth(desk.market, symbol, size > 0) for symbol, size in standing.holdings.items()], value)
    key = (limit, len(envelope.tally.history))
    if standing.holdings:
        desk.holds(key, result.curves, lambda _, *prices: value(*prices) <= -limit)
    if (now := result.at(desk.now)) is not None and now <= -limit:
        desk.emit(e.Halted(now, limit), envelope)
