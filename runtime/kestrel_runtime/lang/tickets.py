"""The tree of a ticket: what to trade, how much, and at what price."""

from collections.abc import Iterator
from functools import cached_property
from math import gcd

from attrs import frozen

from kestrel_runtime.base.units import Micro, Usd
from kestrel_runtime.lang.triggers import Amount, Duration

ANCHORS = ("fair", "intrinsic", "basis", "bid", "ask", "mid", "last", "join", "improve")


@frozen
class Anchor:
    name: str


@frozen
class Fixed:
    value: Usd


@frozen
class Lean:
    start: "Price"
    end: "Price"
    weight: Micro


@frozen
class Extreme:
    pick: str
    """`min` or `max`."""
    prices: tuple["Price", ...]


@frozen
class Shifted:
    price: "Price"
    offsets: tuple[Amount, ...]


Price = Anchor | Fixed | Lean | Extreme | Shifted


def anchors(*prices: Price) -> Iterator[str]:
    for price in prices:
        match price:
            case Anchor(name):
                yield name
            case Lean(start, end):
                yield from anchors(start, end)
            case Extreme(_, choices):
                yield from anchors(*choices)
            case Shifted(inner):
                yield from anchors(inner)


@frozen
class Escalation:
    price: Price
    after: Duration


@frozen
class Strike:
    by: str
    """`steps` from the money (0 is atm), `price`, `delta`, `premium` or `wing`."""
    value: int
    """A count for `steps`, and millionths otherwise."""


@frozen
class Sized:
    """As many as a worst case of `risk` R buys; without one, all that the budget allows."""

    risk: Micro | None = None


@frozen
class TicketLeg:
    side: str
    quantity: int | Sized
    strike: Strike | None = None
    right: str | None = None
    """`C` or `P`; shares have neither a right nor a strike."""


@frozen
class Ticket:
    legs: tuple[TicketLeg, ...]
    price: Price
    net: str | None = None
    """`debit` or `credit`, for a package."""
    peg: bool = False
    escalations: tuple[Escalation, ...] = ()
    cap: Price | None = None
    floor: Price | None = None

    @property
    def is_shares(self) -> bool:
        return self.legs[0].right is None

    @property
    def sign(self) -> int:
        """1 where it pays, and -1 where it says credit."""
        return -1 if self.net == "credit" else 1

    @cached_property
    def quantity(self) -> int | Sized:
        """How many units: `buy 2 atm C, sell 4 +2 C, buy 2 +4 C` is two butterflies."""
        sized = [leg.quantity for leg in self.legs if isinstance(leg.quantity, Sized)]
        return sized[0] if sized else gcd(*self._counts)

    @cached_property
    def ratios(self) -> tuple[int, ...]:
        """Each leg's contracts in one unit, negative where sold."""
        unit = gcd(*self._counts)
        signs = [1 if leg.side == "buy" else -1 for leg in self.legs]
        return tuple(sign * count // unit for sign, count in zip(signs, self._counts, strict=True))

    @property
    def prices(self) -> list[Price]:
        written = [self.price, *(step.price for step in self.escalations), self.cap, self.floor]
        return [price for price in written if price]

    @property
    def _counts(self) -> list[int]:
        return [leg.quantity if isinstance(leg.quantity, int) else 1 for leg in self.legs]
