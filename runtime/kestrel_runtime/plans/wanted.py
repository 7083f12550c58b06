"""A closing order as it ought to be now."""

from typing import Any

import numpy as np
from attrs import frozen

from kestrel_runtime.desk import Desk
from kestrel_runtime.market import marks
from kestrel_runtime.market.curve import Array, Formula
from kestrel_runtime.market.package import Package
from kestrel_runtime.state.model import Closing, Position
from kestrel_runtime.units import Usd

Slot = tuple[int | None, int | None]
"""The number of the close that an order serves, or else of its resting TP."""


@frozen
class Wanted:
    package: Package
    qty: int
    limit: Usd | None
    """None leaves the order as it is, or unsent."""
    closing: Closing | None = None
    tier: int | None = None

    @property
    def slot(self) -> Slot:
        return self.closing.number if self.closing else None, self.tier


def legs_to_close(desk: Desk, position: Position) -> Package:
    """The closing order's legs as of now. The task comes back when a long leg loses its bid or regains it."""
    held = position.package
    longs = [marks.sale(desk.market, leg.symbol) for leg in held.legs if leg.ratio > 0 and len(held.legs) > 1]

    def bidless(*bids: Any) -> Array:
        flags: Array = np.sum([np.equal(bid, 0) * 2.0**index for index, bid in enumerate(bids)], axis=0)
        return flags

    if longs:
        desk.follow_changes("bidless", Formula(longs, bidless))
    return marks.closing_legs(desk.market, held, desk.now)
