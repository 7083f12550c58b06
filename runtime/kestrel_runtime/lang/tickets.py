"""The tree of a ticket: what to trade, how much, and at what price."""

from collections.abc import Iterator
from functools import cached_property
from math import gcd

from attrs import frozen

from kestrel_runtime.base.units import CENT, ONE, Micro, Usd
from kestrel_runtime.lang.triggers import Amount, Duration, Expiry, Operand, operand_terms

ANCHORS = ("fair", "intrinsic", "basis", "bid", "ask", "mid", "last", "join", "improve")
LOT = 100
"""The shares that one contract delivers."""
MAX_STEPS = 100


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
class Step:
    """Towards the marketable price, again and again."""

    size: Amount
    """In cents, or with no unit in dollars."""
    every: Duration

    def distance(self, steps: int) -> Usd:
        return steps * self.size.value // (ONE // CENT if self.size.unit else 1)


@frozen
class Level:
    side: str
    """`at`, `above` or `below`. The last two take in the level itself."""
    operand: Operand


@frozen
class Strike:
    by: str
    """`steps` from the money (0 is atm), `percent`, `price`, `delta`, `premium`, `wing`, `same` or `level`."""
    value: int = 0
    """A count for `steps`, and millionths otherwise."""
    level: Level | None = None
    """Where the strike is chosen in another way, this only bounds it."""


@frozen
class Sized:
    """As many as a worst case of `risk` buys; without one, all that the budget allows."""

    risk: Amount | None = None
    """In R, or in percent of the Book."""


@frozen
class TicketLeg:
    side: str
    quantity: int | Sized
    strike: Strike | None = None
    right: str | None = None
    """`C` or `P`; shares have neither a right nor a strike."""
    expiry: Expiry | None = None
    backing: str | None = None
    """Of a short leg that the ticket does not cover: `secured` by cash, or `covered` by what the Plan holds."""


@frozen
class Ticket:
    legs: tuple[TicketLeg, ...]
    price: Price
    net: str | None = None
    """`debit`, `credit`, or `net` for whichever it is."""
    peg: bool = False
    escalations: tuple[Escalation, ...] = ()
    cap: Price | None = None
    floor: Price | None = None
    worst: Usd | None = None
    """The highest net price at which it enters. A least credit is below zero."""
    step: Step | None = None
    within: Duration | None = None
    """How long its order may work."""
    spread: Amount | None = None
    """The widest quote of any leg at which it enters: a price, or a percent of that leg's mid."""

    @cached_property
    def is_shares(self) -> bool:
        return len(self.legs) == 1 and self.legs[0].right is None

    @cached_property
    def sign(self) -> int:
        """1 where its prices are what it pays, and -1 where they are what it is paid."""
        return -1 if self.net == "credit" or (len(self.legs) == 1 and self.legs[0].side == "sell") else 1

    @cached_property
    def quantity(self) -> int | Sized:
        """How many units: `buy 2 atm C, sell 4 +2 C, buy 2 +4 C` is two butterflies."""
        sized = [leg.quantity for leg in self.legs if isinstance(leg.quantity, Sized)]
        return sized[0] if sized else gcd(*self._counts)

    @cached_property
    def ratios(self) -> tuple[int, ...]:
        """Each leg's contracts in one unit, negative where sold. Beside options, shares count in hundreds."""
        unit = gcd(*self._counts)
        signs = [1 if leg.side == "buy" else -1 for leg in self.legs]
        return tuple(sign * count // unit for sign, count in zip(signs, self._counts, strict=True))

    def expiries(self, usual: Expiry | None) -> list[Expiry | None]:
        """Each leg's. One that names none has that of the leg before it."""
        return [usual := leg.expiry or usual for leg in self.legs]

    def bare(self, right: str) -> int:
        """How many more of these it sells than it covers by itself."""
        legs = zip(self.legs, self.ratios, strict=True)
        return max(0, -sum(ratio for leg, ratio in legs if (leg.right or "C") == right))

    def backed(self, backing: str) -> frozenset[str]:
        """The rights of which it sells some on that backing."""
        return frozenset(x.right for x in self.legs if x.backing == backing and x.right and self.bare(x.right))

    @cached_property
    def covered(self) -> str | None:
        """The right that it sells against what the Plan holds."""
        return min(self.backed("covered"), default=None)

    @cached_property
    def as_held(self) -> TicketLeg | None:
        """Its first option, where that says `same` and so takes the strike of one that is held."""
        first = next((leg for leg in self.legs if leg.strike), None)
        return first if first and first.strike and first.strike.by == "same" else None

    @property
    def levels(self) -> list[Operand]:
        return [leg.strike.level.operand for leg in self.legs if leg.strike and leg.strike.level]

    @property
    def reads_cost(self) -> bool:
        """Then it cannot be priced before its Plan holds the shares."""
        return any(term.name == "cost" for level in self.levels for term in operand_terms(level))

    @property
    def prices(self) -> list[Price]:
        written = [self.price, *(step.price for step in self.escalations), self.cap, self.floor]
        return [price for price in written if price]

    @property
    def _counts(self) -> list[int]:
        lots = (1 if leg.right or self.is_shares else LOT for leg in self.legs)
        return [x.quantity // lot if isinstance(x.quantity, int) else 1 for x, lot in zip(self.legs, lots, strict=True)]
