"""An account at a broker, and its market. Each fake speaks its own protocol in front of one. Prices are dollars."""

from collections import Counter
from dataclasses import dataclass, field
from threading import RLock

from tests.harness import occ


class Refused(Exception):
    pass


@dataclass
class Ticket:
    number: int
    name: str
    legs: dict
    """A ratio for each symbol, negative where it is sold."""
    qty: int
    limit: float
    """Net: negative for a credit."""
    state: str = "working"
    fills: list = field(default_factory=list)
    """Each is a quantity, a price for each leg, and a time."""
    is_forced: bool = False

    @property
    def filled(self):
        return sum(qty for qty, _, _ in self.fills)

    def average(self, leg):
        return sum(qty * prices[leg] for qty, prices, _ in self.fills) / self.filled


class Exchange:
    def __init__(self, now):
        self.quiet = set()  # listed, but not yet ticking
        self.now, self.lock, self.listeners = now, RLock(), []
        self.tickets, self.positions, self.quotes, self.bars = [], Counter(), {}, []
        self.buying_power, self.faults, self.crossings = 50_000, Counter(), []
        self.fills_at_once = False

    def has(self, fault):
        """Whether that fault strikes now. A count of -1 never runs out."""
        strikes = self.faults[fault] != 0
        self.faults[fault] -= self.faults[fault] > 0
        return strikes

    def quote(self, **quotes):
        self.quotes = self.quotes | {occ(name.lstrip("_")): sides for name, sides in quotes.items()}

    @property
    def working(self):
        return [each for each in self.tickets if each.state == "working"]

    def named(self, name):
        return next((each for each in reversed(self.tickets) if each.name == name), None)

    def place(self, name, legs, qty, limit):
        with self.lock:
            if self.has("refuse"):
                raise Refused("insufficient buying power")
            self._note_crossing(ticket := Ticket(len(self.tickets) + 1, name, legs, qty, limit))
            self.tickets.append(ticket)
        self.tell(ticket, "new")
        if self.fills_at_once and self.price(ticket) <= limit + 1e-9:
            self.fill(ticket, qty)
        return ticket

    def amend(self, ticket, qty, limit):
        with self.lock:
            if self.has("refuse_amend") or ticket.state != "working" or qty <= ticket.filled:
                raise Refused("the price does not conform")
            ticket.qty, ticket.limit = qty, limit
            self._note_crossing(ticket)

    def cancel(self, ticket):
        if ticket.state == "working" and not self.has("ignore_cancel"):
            if late := self.faults.pop("fill_before_cancel", 0):
                self.fill(ticket, late, quietly=True)
            self.end(ticket, "cancelled")
            if late:
                self.tell(ticket, "fill")

    def end(self, ticket, state):
        if ticket.state == "working":
            ticket.state = state
            self.tell(ticket, state)

    def price(self, ticket):
        return sum(ratio * self.quotes[symbol][ratio > 0] for symbol, ratio in ticket.legs.items())

    def fill(self, ticket, qty, *prices, quietly=False):
        with self.lock:
            prices = prices or [self.quotes[symbol][ratio > 0] for symbol, ratio in ticket.legs.items()]
            ticket.fills.append((qty, prices, self.now()))
            self.positions.update({symbol: ratio * qty for symbol, ratio in ticket.legs.items()})
            ticket.state = "filled" if ticket.filled >= ticket.qty else ticket.state
        if not quietly:
            self.tell(ticket, "fill")

    def liquidate(self, symbol, qty, price):
        self.tickets.append(Ticket(len(self.tickets) + 1, "", {symbol: qty // abs(qty)}, abs(qty), 0, is_forced=True))
        self.fill(self.tickets[-1], abs(qty), price)

    def tell(self, ticket, what):
        for _ in range(0 if self.has("mute") else 3 if self.has("echo") else 1):
            for listener in list(self.listeners):
                listener(ticket, what)

    def _note_crossing(self, ticket):
        for other in self.working:
            opposed = any(ratio * other.legs.get(symbol, 0) < 0 for symbol, ratio in ticket.legs.items())
            is_mirror = other.legs == {symbol: -ratio for symbol, ratio in ticket.legs.items()}
            if opposed and (not is_mirror or ticket.limit + other.limit > -1e-9):
                self.crossings.append((ticket.name, other.name))
