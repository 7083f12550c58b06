"""An auditor that keeps its own books from the Bus's JSON, and imports nothing from Kestrel."""

from collections import Counter, defaultdict
from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo

MAY_CAUSE = {
    "plan_armed": {"owner", "strategist", "pm"},
    "limits_set": {"owner", "strategist", "pm"},
    "allocated": {"owner", "pm"},
    "coverage_assigned": {"owner", "pm"},
    "paused": {"owner", "pm"},
    "funded": {"owner"},
    "resumed": {"owner"},
}
FINAL = ("cancelled", "expired", "rejected")
ROUNDING = 1000  # a tenth of a cent, for average costs that do not divide evenly


class Breach(Exception):
    pass


def require(holds, what):
    if not holds:
        raise Breach(what)


def is_option(symbol):
    return len(symbol) > 15


def size(symbol):
    return 100 if is_option(symbol) else 1


def value_at(symbol, price):
    if not is_option(symbol):
        return price
    strike = int(symbol[-8:]) * 1000
    return 100 * max(0, price - strike if symbol[-9] == "C" else strike - price)


@cache
def least_worth(holdings):
    """Found by trying settlement prices."""
    prices = (0, *range(490 * 10**6, 511 * 10**6, 10**6), 10**13)
    return min(sum(qty * value_at(symbol, price) for symbol, qty in holdings) for price in prices)


class Auditor:
    def __init__(self, pod):
        self.fee, self.funding, self.orders_opening = pod["fills"]["fee"], pod["budget"], {}
        self.allocation = {book["name"]: book["budget"] for book in pod["books"]}
        self.needs_approval = {book["name"]: book["approval"] for book in pod["books"]}
        self.most_allocated, self.mandates, self.stopped = dict(self.allocation), {}, set()
        self.budget, self.book_of, self.cash, self.written_off = {}, {}, Counter(), Counter()
        self.plan_of, self.holdings, self.orders, self.riskless = {}, defaultdict(Counter), {}, defaultdict(Counter)
        self.ends, self.disarmed, self.going = {}, set(), set()
        self.worst, self.approved, self.seen = {}, False, Counter()
        self.overrun, self.untold = Counter(), 0

    def see(self, event):
        kind, tier, book = event["kind"], event["authored_by"]["tier"], event["book"]
        self.seen[kind] += 1
        require(tier in MAY_CAUSE.get(kind, {tier}), f"the {tier} caused {kind}")
        require(event.get("code") != "check_failed", "a check threw")
        require(not self.untold or kind == "overran", "an overrun went untold")
        plan = getattr(self, kind, lambda _: None)(event)
        if plan:
            self.worst[plan] = self.worst_result(plan)
            require(-self.worst[plan] <= self.budget[plan] + ROUNDING, "a Plan can lose more than its budget")
        for name, most in self.most_allocated.items():
            require(self.at_risk(name) <= most + ROUNDING, "a Book can lose more than it was ever allocated")
        require(
            sum(map(self.at_risk, self.allocation)) <= self.funding + ROUNDING, "the Pod can lose more than its funding"
        )
        order = self.orders.get(event.get("order")) if kind in ("order_sent", "amend_sent") else None
        if order and order["purpose"] == "entry" and (kind == "order_sent" or event["limit"] != order["terms"][0][1]):
            self.check_entry({**order, "ts": event["ts"]}, book)

    def quantity(self, book):
        """Held and working, with a package counted as its largest leg."""
        kept = (
            {symbol: qty - self.riskless[position][symbol] for symbol, qty in held.items()}
            for position, held in self.holdings.items()
            if self.book_of[self.plan_of[position]] == book
        )
        entries = (each for each in self.orders.values() if each["purpose"] == "entry" and each["book"] == book)
        working = sum(
            max(abs(leg["ratio"]) for leg in each["package"]["legs"]) * (each["terms"][-1][0] - each["filled"])
            for each in entries
        )
        return working + sum(max(map(abs, each.values()), default=0) for each in kept)

    def at_risk(self, book):
        return max(0, -sum(worst for plan, worst in self.worst.items() if self.book_of[plan] == book))

    def worst_result(self, plan):
        """Its cash if every working entry fills at its limit, and everything then settles at its worst, after fees."""
        result = self.cash[plan] - self.written_off[plan] + self.overrun[plan]
        for position, held in self.holdings.items():
            if self.plan_of[position] == plan:
                for kind in "CP ":
                    net = sum(qty for symbol, qty in held.items() if (symbol[-9] if is_option(symbol) else " ") == kind)
                    require(net >= 0, "a position is naked")
                result += self.unwound(held, self.riskless[position])
        for order in self.orders.values():
            if order["arming"] == plan and order["purpose"] == "entry":
                result += min(
                    0, *(self.if_filled(order, qty - order["filled"], limit) for qty, limit in order["terms"])
                )
        return result

    def unwound(self, held, riskless=()):
        fees = sum(
            abs(qty - (riskless[symbol] if riskless else 0)) for symbol, qty in held.items() if is_option(symbol)
        )
        return least_worth(tuple(held.items())) - self.fee * fees

    def if_filled(self, order, qty, limit):
        legs = {leg["symbol"]: leg["ratio"] * max(0, qty) for leg in order["package"]["legs"]}
        fees = self.fee * sum(abs(count) for symbol, count in legs.items() if is_option(symbol))
        return self.unwound(legs) - fees - limit * max(0, qty) * size(next(iter(legs)))

    def check_entry(self, event, book):
        require(event["ts"] < (self.ends[event["arming"]] or 2**63), "an entry came after its Plan's ttl")
        require(event["arming"] not in self.disarmed, "a disarmed Plan entered")
        require(
            not self.stopped & {(why, whom) for why in ("paused", "halted") for whom in (book, None)},
            "an entry passed a halt or a pause",
        )
        require(self.at_risk(book) <= self.allocation[book] + ROUNDING, "an entry passed its Book's allocation")
        legs, now = event["package"]["legs"], datetime.fromtimestamp(event["ts"] // 10**9, ZoneInfo("America/New_York"))
        symbol = legs[0]["symbol"]
        kind = "shares" if not is_option(symbol) else "spreads" if any(leg["ratio"] < 0 for leg in legs) else "long"
        days = (datetime.strptime(f"{symbol[3:9]}Z", "%y%m%d%z").date() - now.date()).days if is_option(symbol) else 0
        for (whom, _), limits in self.mandates.items():
            if whom in (book, None):
                checks = {
                    "budget": lambda most, whom=whom: (
                        sum(map(self.at_risk, [whom] if whom else self.allocation)) <= most + ROUNDING
                    ),
                    "max_qty": lambda most: self.quantity(book) <= most,
                    "max_dte": lambda most: days <= most,
                    "allow": lambda kinds: kind in kinds,
                    "coverage": lambda symbols: symbol[:3] in symbols,
                    "hours": lambda hours: hours[0] <= now.hour * 60 + now.minute < hours[1],
                }
                for name, check in checks.items():
                    require(limits[name] is None or check(limits[name]), f"an entry passed a Mandate's {name}")

    def check_closes(self, position):
        for symbol, held in self.holdings[position].items():
            closing = sum(
                abs(leg["ratio"]) * (max(qty for qty, _ in order["terms"]) - order["filled"])
                for order in self.orders.values()
                if order["position"] == position and order["purpose"] != "entry"
                for leg in order["package"]["legs"]
                if leg["symbol"] == symbol
            )
            require(closing <= abs(held), "working closes add up to more than is held")

    # One method for each kind of event. Those that can change a Plan's risk return the Plan.

    def turn_landed(self, event):
        self.approved = False

    def decided(self, event):
        require(event["outcome"] == "expired" or event["authored_by"]["tier"] == "owner", "an agent decided a proposal")
        self.approved = event["outcome"] == "approved"

    def plan_armed(self, event):
        tier = event["authored_by"]["tier"]
        unapproved = not self.approved and (
            tier == "pm" or (tier == "strategist" and self.needs_approval[event["book"]])
        )
        require(not unapproved, "a Plan was armed without approval")
        self.book_of[event["arming"]] = event["book"]
        self.plan_funded(event)
        self.plan_started(event)

    def plan_started(self, event):
        self.ends[event["arming"]] = event["deadline"]

    def plan_disarmed(self, event):
        self.disarmed.add(event["arming"])

    def close_started(self, event):
        if event["qty"] is None and event["purpose"] != "close":
            self.going.add(event["position"])

    def marked(self, event):
        position = event["position"]
        overdue = (self.ends[self.plan_of[position]] or 2**63) < event["ts"] and position in self.orders_opening
        stray = all(qty <= self.riskless[position][symbol] for symbol, qty in self.holdings[position].items() if qty)
        stray = stray and min(self.holdings[position].values()) >= 0
        require(not overdue or stray or position in self.going, "a position outlived its ttl with no close of its own")

    def plan_funded(self, event):
        self.budget[event["arming"]] = event["budget"]

    def order_sent(self, event):
        self.plan_of[event["position"]] = event["arming"]
        self.orders[event["order"]] = {**event, "filled": 0, "terms": [(event["qty"], event["limit"])]}
        self.check_closes(event["position"])
        return event["arming"]

    def amend_sent(self, event):
        order = self.orders[event["order"]]
        order["terms"].append((event["qty"], event["limit"]))
        self.check_closes(order["position"])
        return order["arming"]

    def order_reported(self, event):
        order = self.orders[event["order"]]
        order["terms"] = order["terms"][-1:] if event["report"] == "amended" else order["terms"]
        if event["report"] in FINAL or order["filled"] >= order["terms"][0][0]:
            del self.orders[event["order"]]
        return order["arming"]

    def order_filled(self, event):
        order, qty = self.orders[event["order"]], event["qty"]
        require(event["net"] <= order["terms"][0][1], "a fill was worse than its limit")
        legs, held = order["package"]["legs"], self.holdings[order["position"]]
        require(
            abs(sum(leg["ratio"] * price for leg, price in zip(legs, event["prices"], strict=True)) - event["net"])
            < 10,
            "legs do not add up",
        )
        self.cash[order["arming"]] -= event["net"] * qty * size(legs[0]["symbol"]) + event["fee"]
        if order["purpose"] != "entry" and (whole := self.orders_opening.get(order["position"])):
            if order["purpose"] in ("cutoff", "flatten") and len(whole) > 1:  # the one way past an envelope
                worst = least_worth(tuple((leg["symbol"], leg["ratio"]) for leg in whole))
                self.untold = max(0, event["net"] * 100 + worst) * qty
                self.overrun[order["arming"]] += self.untold
            for leg in whole:  # no fee is set aside for a wing that stays behind, so its sale must earn its own
                self.riskless[order["position"]][leg["symbol"]] += (
                    leg["ratio"] * qty * all(each["symbol"] != leg["symbol"] for each in legs)
                )
        elif order["purpose"] != "entry":  # such a wing, being sold
            self.riskless[order["position"]][legs[0]["symbol"]] -= qty
        if order["purpose"] == "entry":
            self.orders_opening[order["position"]] = legs
        held.update({leg["symbol"]: leg["ratio"] * qty for leg in legs})
        order["filled"] += qty
        if order["filled"] >= order["terms"][0][0]:
            del self.orders[event["order"]]
        self.check_closes(order["position"])
        return order["arming"]

    def overran(self, event):
        require(event["amount"] == self.untold, "an overrun is misstated")
        self.untold = 0

    def overrun_of(self, book):
        return sum(amount for plan, amount in self.overrun.items() if self.book_of[plan] == book)

    def left_behind(self, event):
        self.plan_of[event["position"]] = self.plan_of[event["origin"]]
        for position, change in ((event["origin"], -event["qty"]), (event["position"], event["qty"])):
            self.holdings[position][event["symbol"]] += change
            self.riskless[position][event["symbol"]] += change
        return self.plan_of[event["origin"]]

    def settled(self, event):
        plan, held = self.plan_of[event["position"]], self.holdings.pop(event["position"])
        if event["against"]:
            self.cash[plan] += sum(qty * value_at(symbol, event["against"]) for symbol, qty in held.items())
        return plan

    def unsettled(self, event):
        plan, held = self.plan_of[event["position"]], self.holdings.pop(event["position"])
        self.written_off[plan] -= self.unwound(held, self.riskless[event["position"]])
        return plan

    def allocated(self, event):
        self.allocation[event["book"]] = event["budget"]
        self.most_allocated[event["book"]] = max(self.most_allocated[event["book"]], event["budget"])

    def funded(self, event):
        self.funding += event["amount"]

    def limits_set(self, event):
        self.mandates[event["book"], event["authored_by"]["tier"]] = event["limits"]

    def paused(self, event):
        self.stopped.add((event["kind"], event["book"]))

    halted = paused

    def resumed(self, event):
        self.stopped = {each for each in self.stopped if each[1] != event["book"]}

    def day_opened(self, event):
        self.stopped = {each for each in self.stopped if each[0] != "halted"}

    def day_closed(self, event):
        require(not self.orders, "an order outlived its day")
