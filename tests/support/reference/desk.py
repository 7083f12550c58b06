"""One Plan on one day, with no latency, stepped every 30 seconds."""

from dataclasses import dataclass, field
from fractions import Fraction
from math import ceil, floor

from tests.support.reference.triggers import CLOSE, Day, truth

STEP = 30


@dataclass
class Plan:
    budget: int
    ttl: int
    when: tuple
    legs: list[tuple[int, str, int]]
    """Each is (strike in cents, right, ratio)."""
    credit: bool
    qty: int
    price: tuple[str, int]
    """An anchor, and an offset in cents."""
    peg: bool = False
    esc: int | None = None
    reload: tuple | None = None
    targets: list[tuple[int, Fraction | None]] = field(default_factory=list)
    stops: list[tuple[int, bool]] = field(default_factory=list)
    """Each is a percentage, and whether it trails."""
    exits: list[tuple[tuple, Fraction | None]] = field(default_factory=list)
    invalidate: tuple | None = None
    cancel_if: tuple | None = None
    repeat: int = 1
    wait: int | None = None
    step: tuple[int, int] | None = None
    """So many cents every so many seconds."""
    within: int | None = None


@dataclass(eq=False)
class Close:
    purpose: str
    left: int | None


@dataclass(eq=False)
class Order:
    purpose: str
    left: int
    pay: int
    """The most that it pays for a unit. A sale pays less than nothing."""
    sent: int = 0
    tier: int | None = None
    close: Close | None = None
    escalated: bool = False
    first_pay: int = 0
    steps: int = 0


def lowest_and_highest_payoff(legs):
    def payoff(price):
        return sum(n * max(0, price - strike if right == "C" else strike - price) for strike, right, n in legs)

    payoffs = [payoff(price) for price in (0, *range(45_000, 55_001, 50), 10**9)]
    return min(payoffs), max(payoffs)


class Desk:
    """`quotes[k][strike, right]` is (bid, ask, bid size, ask size) at the day's instant k."""

    def __init__(self, plan, day: Day, quotes, fee):
        self.plan, self.day, self.quotes = plan, day, quotes
        self.fee = fee * sum(abs(n) for *_, n in plan.legs)
        self.least, self.most = lowest_and_highest_payoff(plan.legs)
        self.fills, self.orders, self.spent = [], [], {}
        self.realised, self.entries, self.armed, self.flat_at = Fraction(0), 0, True, -1
        self.start_round()

    def start_round(self):
        self.held = self.bought = 0
        self.cost, self.best, self.closes = Fraction(0), None, []
        self.taken, self.exited, self.reloaded, self.sealed = {}, set(), False, False
        self.day.fill = None

    def run(self):
        index = {each.time: k for k, each in enumerate(self.day.instants)}
        self.k = None
        for self.now in range(0, CLOSE, STEP):
            self.at_instant = self.now in index
            self.k = index.get(self.now, self.k)
            if self.at_instant:
                self.spent = {}
                for order in list(self.orders):
                    if self.market(order) <= order.pay:
                        self.fill(order, order.pay)
            while self.k is not None and (self.manage() or self.enter()):
                pass
        return self.fills

    def true(self, trigger):
        return bool(trigger and self.at_instant and truth(trigger, self.day, self.k))

    # The market

    def sides(self, opening):
        """For each leg that is traded: its key, its signed ratio, and the price and size that it meets."""
        for strike, right, n in self.plan.legs:
            bid, ask, bid_size, ask_size = self.quotes[self.k][strike, right]
            n = n if opening else -n
            yield (strike, right, n > 0), n, ask if n > 0 else bid, ask_size if n > 0 else bid_size

    def net(self, opening):
        return sum(n * price for _, n, price, _ in self.sides(opening))

    def market(self, order):
        return self.net(order.purpose == "entry")

    def fair(self):
        spot, total = self.day.instants[self.k].spot, 0
        for strike, right, n in self.plan.legs:
            bid, ask, *_ = self.quotes[self.k][strike, "C" if strike >= spot else "P"]
            intrinsic = max(0, spot - strike if right == "C" else strike - spot)
            value = Fraction(bid + ask, 2) + intrinsic
            bid, ask, *_ = self.quotes[self.k][strike, right]
            nearest = min(max(value, bid), ask)
            is_out_of_step = intrinsic and bid and abs(nearest - value) <= Fraction(spot, 2000)
            total += n * (max(nearest, intrinsic) if is_out_of_step else value)
        return total

    # Orders

    def send(self, order):
        """A new or changed order takes the quote if it can."""
        self.orders += [] if order in self.orders else [order]
        if self.market(order) <= order.pay:
            self.fill(order, self.market(order))
        return True

    def fill(self, order, net):
        sides = list(self.sides(order.purpose == "entry"))
        qty = min(order.left, *((size - self.spent.get(key, 0)) // abs(n) for key, n, _, size in sides))
        if not qty:
            return
        for key, n, *_ in sides:
            self.spent[key] = self.spent.get(key, 0) + abs(n) * qty
        self.fills.append((self.now, order.purpose, qty, net))
        order.left -= qty
        if order.purpose == "entry":
            self.held, self.bought, self.cost = self.held + qty, self.bought + qty, self.cost + net * qty
            self.day.fill = self.day.fill or (self.now, self.day.instants[self.k].spot)
        else:
            basis = self.cost / self.held
            self.realised += (-net - basis) * 100 * qty - 2 * self.fee * qty
            self.held, self.cost = self.held - qty, self.cost - basis * qty
            self.taken[order.tier] = self.taken.get(order.tier, 0) + qty
            if order.close and order.close.left is not None:
                order.close.left -= qty
                self.closes = [each for each in self.closes if each.left != 0]
        self.cancel(lambda each: not each.left)

    def cancel(self, which):
        before, self.orders = self.orders, [each for each in self.orders if not which(each)]
        if not self.held and not self.orders and before:
            self.flat_at, self.closes = self.now, []
        return len(before) != len(self.orders)

    def cancel_entries(self):
        return self.cancel(lambda each: each.purpose == "entry")

    # Entries

    def worst(self, pay):
        return (pay - self.least) * 100 + 2 * self.fee

    def room(self, pay, without=None):
        working = sum(
            each.left * self.worst(each.pay) for each in self.orders if each.purpose == "entry" and each is not without
        )
        held = self.held * self.worst(self.cost / self.held) if self.held else 0
        return (self.plan.budget - max(0, -self.realised) - max(0, held) - working) // self.worst(pay)

    def admits(self, pay):
        is_a_price = (pay < 0 if self.plan.credit else pay > 0) and self.least < pay <= self.most
        paid = min(pay, self.net(True))
        return is_a_price and not any(
            self.fair() <= paid - Fraction(abs(paid) * size, 100) for size, _ in self.plan.stops
        )

    def price(self, anchor, offset):
        sign = -1 if self.plan.credit else 1
        near, far = -self.net(False), self.net(True)
        return floor(
            {"near": near, "far": far, "mid": Fraction(near + far, 2), "fair": self.fair()}[anchor] + sign * offset
        )

    def order_entry(self):
        pay = self.price(*self.plan.price)
        if self.admits(pay) and (qty := min(self.plan.qty, self.room(pay))) > 0:
            return self.send(Order("entry", qty, pay, self.now, first_pay=pay))
        return False

    def step(self, order):
        cents, seconds = self.plan.step
        steps = min(100, (self.now - order.sent) // seconds)
        pay = min(order.first_pay + steps * cents, self.price("far", 0))
        if steps > order.steps and pay > order.pay and self.admits(pay) and (room := self.room(pay, order)) > 0:
            order.pay, order.left, order.steps = pay, min(order.left, room), steps
            return self.send(order)
        return False

    def enter(self):
        plan = self.plan
        if self.armed and (self.now >= plan.ttl or self.true(plan.invalidate)):
            self.armed = False
            return self.cancel_entries()
        if self.true(plan.cancel_if) and self.cancel_entries():
            return True
        if plan.within and self.cancel(lambda each: each.purpose == "entry" and self.now >= each.sent + plan.within):
            return True
        if plan.step and any(self.step(each) for each in self.orders if each.purpose == "entry"):
            return True
        for order in self.orders:
            late = plan.esc is not None and self.now >= order.sent + plan.esc
            if order.purpose == "entry" and (plan.peg or late != order.escalated):
                pay = self.price("far", 0) if late else self.price(*plan.price)
                if pay == order.pay:
                    order.escalated = late
                elif self.admits(pay) and (room := self.room(pay, order)) > 0:
                    order.pay, order.left, order.escalated = pay, min(order.left, room), late
                    return self.send(order)
        if not self.armed or self.true(plan.cancel_if):
            return False
        if (
            not self.held
            and not self.orders
            and self.entries < plan.repeat
            and (not self.entries or self.now >= self.flat_at + (plan.wait or 1))
            and self.true(plan.when)
        ):
            self.start_round()
            self.entries += 1
            self.armed = self.order_entry()
            return True
        if self.held and not (self.reloaded or self.sealed or self.closes) and self.true(plan.reload):
            self.reloaded = True
            return self.order_entry()
        return False

    # Exits

    def close(self, purpose, fraction=None):
        qty = None if fraction is None else ceil(self.bought * fraction)
        self.closes.insert(0 if qty is None else len(self.closes), Close(purpose, qty))
        self.sealed |= qty is None
        self.cancel_entries()

    def manage(self):
        if not self.held:
            return False
        basis, fair = self.cost / self.held, self.fair()
        self.best = max(fair, fair if self.best is None else self.best)

        def going():
            return self.closes and self.closes[0].left is None

        if not going() and self.now >= self.plan.ttl:
            self.close("ttl")
        for size, trails in self.plan.stops:
            level = max(self.best, basis) if trails else basis
            if not going() and fair <= level - abs(level) * Fraction(size, 100):
                self.close("stop")
        for number, (trigger, fraction) in enumerate(self.plan.exits):
            if not going() and number not in self.exited and self.true(trigger):
                self.exited.add(number)
                self.close("exit", fraction)
        return self.place(basis)

    def place(self, basis):
        """Closes take their quantity first, and targets share what is left."""
        left, wanted = self.held, {}
        for close in self.closes:
            if qty := min(left, close.left or left):
                wanted[close, None], left = (qty, min(self.net(False), -self.least)), left - qty
        levels = [min(basis + abs(basis) * Fraction(gain, 100), self.most) for gain, _ in self.plan.targets]
        for level, tier in sorted((level, tier) for tier, level in enumerate(levels)):
            fraction = self.plan.targets[tier][1]
            qty = min(left, ceil(self.bought * fraction) - self.taken.get(tier, 0)) if fraction else left
            if qty > 0:
                wanted[None, tier], left = (qty, floor(-level)), left - qty
        self.cancel(lambda each: each.purpose != "entry" and (each.close, each.tier) not in wanted)
        changed = []
        for (close, tier), terms in wanted.items():
            new = Order(close.purpose if close else "tp", 0, 0, tier=tier, close=close)
            order = next((each for each in self.orders if (each.close, each.tier) == (close, tier)), new)
            if (order.left, order.pay) != terms:
                order.left, order.pay = terms
                self.orders += [] if order in self.orders else [order]
                changed.append(order)
        return bool([self.send(order) for order in list(self.orders) if order in changed])
