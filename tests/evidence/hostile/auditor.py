"""An auditor that keeps its own books from the Bus's JSON, and imports nothing from Kestrel."""

import re
from collections import Counter, defaultdict
from datetime import datetime
from zoneinfo import ZoneInfo

from tests.evidence.hostile.payoffs import expiry, is_option, kinds, least_worth, right, uncovered, unit_size, value_at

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


def legs_of(package, qty=1):
    return {leg["symbol"]: leg["ratio"] * qty for leg in package["legs"]}


def widest(legs):
    options = [abs(qty) for symbol, qty in legs.items() if is_option(symbol) and qty]
    return max(options or map(abs, legs.values()), default=0)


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
        self.compounds = {book["name"]: book["compound"] for book in pod["books"]}
        self.armed, self.cover, self.cost, self.given, self.rolls = {}, {}, Counter(), set(), Counter()
        self.round_of, self.strike = {}, 0
        self.outside, self.owed = set(), 0
        """The Books that an early assignment has left short of shares, and the shares that must come or go next."""

    def see(self, event):
        kind, tier, book = event["kind"], event["authored_by"]["tier"], event["book"]
        self.seen[kind] += 1
        require(tier in MAY_CAUSE.get(kind, {tier}), f"the {tier} caused {kind}")
        require(event.get("code") != "check_failed", "a check threw")
        require(not self.untold or kind == "overran", "an overrun went untold")
        require(not self.owed or kind in ("delivered", "settled", "left_behind"), "an assignment moved no shares")
        plan = getattr(self, kind, lambda _: None)(event)
        if plan and not self.owed and book not in self.outside:
            self.worst[plan] = self.worst_result(plan)
            require(-self.worst[plan] <= self.budget[plan] + ROUNDING, "a Plan can lose more than its budget")
            self.check_family(plan)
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
            if self.book_of[self.plan_of[position]] == book and position not in self.given
        )
        entries = (each for each in self.orders.values() if each["purpose"] == "entry" and each["book"] == book)
        working = sum(widest(legs_of(each["package"])) * (each["terms"][-1][0] - each["filled"]) for each in entries)
        return working + sum(map(widest, kept))

    def at_risk(self, book):
        if book in self.outside:
            return 0
        return max(0, -sum(worst for plan, worst in self.worst.items() if self.book_of[plan] == book))

    def worst_result(self, plan):
        """Its cash if every working entry fills at its limit, and everything then settles at its worst, after fees."""
        result = self.cash[plan] - self.written_off[plan] + self.overrun[plan]
        own = {position: Counter(held) for position, held in self.holdings.items() if self.plan_of[position] == plan}
        for position, held in own.items():
            self.borrow(own, position, held)
        for order in (each for each in self.orders.values() if each["arming"] == plan and each["purpose"] == "entry"):
            left = [(max(0, qty - order["filled"]), limit) for qty, limit in order["terms"]]
            result += min(0, *(self.if_filled(order, qty, limit) for qty, limit in left))
            self.borrow(own, order["position"], Counter(legs_of(order["package"], max(left)[0])))
        for position, held in own.items():
            self.check_cover(plan, held)
            result += self.unwound(held, self.riskless[position])
        return result

    def borrow(self, own, position, held):
        """Move to it the cover that its options need. No two can then have the same."""
        if position in self.cover:
            lender, symbol = self.cover[position]
            qty = uncovered(held, right(symbol).strip() or "C") * (1 if is_option(symbol) else 100)
            if qty and own is not None:
                require(lender in own, "an option's cover is not its Plan's")
                own[lender][symbol] -= qty
                require(own[lender][symbol] >= self.closing(lender, symbol), "cover is used twice, or is being sold")
            held[symbol] += qty

    def check_cover(self, plan, held):
        require(sum(qty for symbol, qty in held.items() if not is_option(symbol)) >= 0, "a position is naked")
        require(not uncovered(held, "C"), "a position is naked")
        require(not uncovered(held, "P") or "secured" in self.armed[plan]["text"], "a position is naked")

    def check_family(self, plan):
        own = self.armed[plan]
        if own["family"] and (asked := own["text"].split()[3]).endswith("R"):
            kin = [
                x for x, each in self.armed.items() if (each["family"], each["plan"]) == (own["family"], own["plan"])
            ]
            lost = -sum(self.worst.get(each, 0) for each in kin)
            require(lost <= float(asked[:-1]) * 10**9 + ROUNDING * len(kin), "ON gave a Plan its budget twice")

    def unwound(self, held, riskless=()):
        fees = sum(
            abs(qty - (riskless[symbol] if riskless else 0)) for symbol, qty in held.items() if is_option(symbol)
        )
        return least_worth(tuple(held.items())) - self.fee * fees

    def if_filled(self, order, qty, limit):
        legs = Counter(legs_of(order["package"], qty))
        fees = self.fee * sum(abs(count) for symbol, count in legs.items() if is_option(symbol))
        lent = Counter(legs)
        self.borrow(None, order["position"], lent)
        self.check_cover(order["arming"], lent)
        return (
            min(0 if lent != legs else 10**18, least_worth(tuple(lent.items())))
            - 2 * fees
            - limit * qty * unit_size(legs_of(order["package"]))
        )

    def realised(self, plan):
        held = (number for number, legs in self.holdings.items() if self.plan_of[number] == plan and any(legs.values()))
        return self.cash[plan] - self.written_off[plan] + sum(self.cost[number] for number in held)

    def share(self, plan, book):
        """Its percent of a Book that compounds, or nothing for any other Plan."""
        asked = self.armed[plan]["text"].split()[3]
        if not (self.compounds[book] and asked.endswith("%")):
            return 0
        gains = sum(self.realised(each) for each, its in self.book_of.items() if its == book)
        return float(asked[:-1]) / 100 * (self.allocation[book] + gains)

    def check_gains(self, plan, book):
        if book in self.outside:
            return
        at_stake = self.realised(plan) - self.worst[plan]
        is_inside = at_stake <= max(self.budget[plan], self.share(plan, book)) + ROUNDING
        require(is_inside, "gains enlarged a Plan past its budget, or its share of the Book")

    def check_entry(self, event, book):
        require(event["ts"] < (self.ends[event["arming"]] or 2**63), "an entry came after its Plan's ttl")
        require(event["arming"] not in self.disarmed, "a disarmed Plan entered")
        require(
            not self.stopped & {(why, whom) for why in ("paused", "halted") for whom in (book, None)},
            "an entry passed a halt or a pause",
        )
        require(self.at_risk(book) <= self.allocation[book] + ROUNDING, "an entry passed its Book's allocation")
        self.check_gains(event["arming"], book)
        legs, now = event["package"]["legs"], datetime.fromtimestamp(event["ts"] // 10**9, ZoneInfo("America/New_York"))
        symbol, whole = legs[0]["symbol"], legs_of(event["package"])
        traded = kinds(whole, self.cover.get(event["position"], (None, None))[1])
        days = max((expiry(each) - now.date()).days if is_option(each) else 0 for each in whole)
        named = {kind for whom in (book, None) for kind in self.mandates.get((whom, "owner"), {}).get("allow") or ()}
        is_owners = self.armed[event["arming"]]["authored_by"]["tier"] == "owner"
        require(is_owners or traded - named <= {"long", "spreads", "shares"}, "a model traded a kind without leave")
        for (whom, _), limits in self.mandates.items():
            if whom in (book, None):
                checks = {
                    "budget": lambda most, whom=whom: (
                        sum(map(self.at_risk, [whom] if whom else self.allocation)) <= most + ROUNDING
                    ),
                    "max_qty": lambda most: self.quantity(book) <= most,
                    "max_dte": lambda most: days <= most,
                    "allow": lambda allowed: traded <= set(allowed),
                    "coverage": lambda symbols: symbol[:3] in symbols,
                    "hours": lambda hours: hours[0] <= now.hour * 60 + now.minute < hours[1],
                }
                for name, check in checks.items():
                    require(limits[name] is None or check(limits[name]), f"an entry passed a Mandate's {name}")

    def closing(self, position, symbol):
        return sum(
            abs(legs_of(order["package"]).get(symbol, 0)) * (max(qty for qty, _ in order["terms"]) - order["filled"])
            for order in self.orders.values()
            if order["position"] == position and order["purpose"] != "entry"
        )

    def check_closes(self, position):
        for symbol, held in self.holdings[position].items():
            require(self.closing(position, symbol) <= abs(held), "working closes add up to more than is held")

    def remove(self, position, legs):
        """Returns their share of what the position cost."""
        held = self.holdings[position]
        symbol = next(iter(legs))
        cost = self.cost[position] * legs[symbol] // held[symbol]
        self.cost[position] -= cost
        held.subtract(legs)
        return cost

    def become(self, origin, part, cost):
        number = part["position"]
        self.plan_of[number], self.cost[number] = self.plan_of[origin], cost
        self.holdings[number] = Counter(legs_of(part["package"], part["qty"]))
        self.orders_opening[number] = part["package"]["legs"]
        self.given.add(number)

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
        is_a_sequel = event["family"] is not None and any(x["family"] == event["family"] for x in self.armed.values())
        require(not unapproved or is_a_sequel, "a Plan was armed without approval")
        if is_a_sequel and self.armed[event["family"]]["ts"] < event["ts"]:
            first = event["text"].split("\nPLAN ")[0]
            admitted = (each["text"] for each in self.armed.values() if each["family"] == event["family"])
            require(any(first in each for each in admitted), "ON armed a Plan that nobody had admitted")
        is_inside = event["budget"] <= self.allocation[event["book"]]
        require(is_inside or self.compounds[event["book"]], "gains enlarged a Book that does not compound")
        self.armed[event["arming"]] = event
        self.book_of[event["arming"]] = event["book"]
        share = self.share(event["arming"], event["book"])
        is_its_share = not share or event["budget"] <= max(0, share) + ROUNDING or event["book"] in self.outside
        require(is_its_share, "a Plan was given more than its share of a Book that compounds")
        self.plan_funded(event)
        self.plan_started(event)

    def plan_started(self, event):
        self.ends[event["arming"]] = event["deadline"]

    def plan_disarmed(self, event):
        self.disarmed.add(event["arming"])

    def close_started(self, event):
        if event["purpose"] == "roll":
            key = *self.round_of[event["position"]], event["clause"]
            self.rolls[key] += 1
            line = re.findall(r"ROLL WHEN.*", self.armed[key[0]]["text"])[event["clause"]]
            require(self.rolls[key] <= int((re.findall(r" max (\d+)$", line) or [1])[0]), "it rolled too often")
        elif event["qty"] is None and event["purpose"] != "close":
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
        self.round_of[event["position"]] = event["arming"], event["round"]
        if event["cover"]:
            [symbol] = [symbol for symbol, qty in self.holdings[event["cover"]].items() if qty]
            self.cover[event["position"]] = event["cover"], symbol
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
        traded = legs_of(order["package"])
        paid = sum(
            value * price * (100 if is_option(x) else 1)
            for (x, value), price in zip(traded.items(), event["prices"], strict=True)
        )
        require(abs(paid / unit_size(traded) - event["net"]) < 10, "legs do not add up")
        paid = event["net"] * qty * unit_size(traded) + event["fee"]
        self.cash[order["arming"]] -= paid
        first = legs[0]["symbol"]
        is_entry = order["purpose"] == "entry"
        self.cost[order["position"]] += (
            paid if is_entry else self.cost[order["position"]] * traded[first] * qty // held[first]
        )
        if order["purpose"] != "entry" and (whole := self.orders_opening.get(order["position"])):
            if order["purpose"] in ("cutoff", "flatten") and len(whole) > 1 and order["position"] not in self.cover:
                # The one way past an envelope.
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
        if not is_option(event["symbol"]):
            require(event["qty"] == self.owed < 0, "shares came from nowhere")
            self.outside.add(event["book"])
            self.holdings[event["position"]][event["symbol"]], self.owed = event["qty"], 0
            self.cash[self.plan_of[event["origin"]]] -= event["cost"]
            return None
        for position, change in ((event["origin"], -event["qty"]), (event["position"], event["qty"])):
            self.holdings[position][event["symbol"]] += change
            self.riskless[position][event["symbol"]] += change
        return self.plan_of[event["origin"]]

    def settled(self, event):
        position, how = event["position"], event["how"]
        plan, held = self.plan_of[position], {x: qty for x, qty in self.holdings[position].items() if qty}
        if how == "called away" and len(held) == 1:
            require(event["qty"] == -self.owed and event["against"] == self.strike, "the wrong shares were called away")
            self.cash[plan] += event["qty"] * self.strike
            self.owed = 0
            self.remove(position, dict.fromkeys(held, event["qty"]))
            return plan
        del self.holdings[position]
        self.leave(plan, held, how, event["against"])
        return plan

    def leave(self, plan, legs, how, against):
        """Legs that go with no order."""
        options = {symbol: qty for symbol, qty in legs.items() if is_option(symbol)}
        if how in ("assigned", "called away"):
            [(symbol, qty)] = options.items()
            require(qty < 0, "a long option was assigned")
            self.strike, shares = int(symbol[-8:]) * 1000, 100 * (qty if right(symbol) == "C" else -qty)
            if how == "assigned":
                self.owed = shares
            else:
                require(legs["SPY"] == -shares, "the wrong shares were called away")
                self.cash[plan] -= shares * self.strike
        elif against:
            self.cash[plan] += sum(qty * value_at(symbol, against) for symbol, qty in legs.items())
        else:
            require(options == legs, "shares lapsed")

    def delivered(self, event):
        require((event["qty"], event["price"]) == (self.owed, self.strike), "the wrong shares were delivered")
        self.become(
            event["origin"], {**event, "package": {"legs": [{"symbol": "SPY", "ratio": 1}]}}, self.owed * self.strike
        )
        self.cash[self.plan_of[event["origin"]]] -= self.owed * self.strike
        self.owed = 0
        return self.plan_of[event["origin"]]

    def separated(self, event):
        origin, plan = event["position"], self.plan_of[event["position"]]
        gone = Counter(legs_of({"legs": self.orders_opening[origin]}, event["qty"]))
        cost = self.remove(origin, gone) - event["net"] * event["qty"] * 100
        first = event["parts"][0]
        for part in event["parts"]:
            self.become(origin, part, cost if part is first else 0)
            self.round_of[part["position"]] = self.round_of.get(origin)
            gone.subtract(self.holdings[part["position"]])
            if origin in self.cover:
                self.cover[part["position"]] = self.cover[origin]
            elif part is not first and len(kept := first["package"]["legs"]) == 1 and not event["how"]:
                is_of_its_kind = uncovered(self.holdings[part["position"]], right(kept[0]["symbol"]).strip() or "C")
                self.cover |= {part["position"]: (first["position"], kept[0]["symbol"])} if is_of_its_kind else {}
        gone = {symbol: qty for symbol, qty in gone.items() if qty}
        require(bool(gone) == bool(event["how"]), "legs came or went unexplained")
        self.leave(plan, gone, event["how"], None)
        return plan

    def divided(self, event):
        origin, (first, second) = event["position"], (each["position"] for each in event["parts"])
        cover, plan = self.cover.get(origin), self.separated(event)
        cost = event["cost"] + self.fee * sum(map(abs, self.holdings[second].values()))
        self.cost[first], self.cost[second] = self.cost[first] - cost, cost
        for each in (first, second):  # they count as opened, and neither covers the other
            self.given.remove(each)
            if not (cover and uncovered(self.holdings[each], right(cover[1]).strip() or "C")):
                self.cover.pop(each, None)
        return plan

    def joined(self, event):
        short, (lender, symbol) = event["position"], self.cover[event["position"]]
        whole = Counter(legs_of(event["whole"]["package"], event["whole"]["qty"]))
        cost = self.remove(lender, {symbol: whole[symbol]}) + self.cost[short]
        require(
            {**+(held := self.holdings.pop(short)), **{x: -n for x, n in (-held).items()}, symbol: whole[symbol]}
            == whole,
            "a join changed what is held",
        )
        self.become(short, event["whole"], cost)
        return self.plan_of[short]

    def passed(self, event):
        position, old = event["position"], self.plan_of[event["position"]]
        self.cash.update({old: self.cost[position]})
        self.cash.update({event["arming"]: -self.cost[position]})
        self.plan_of[position] = event["arming"]
        self.given.add(position)
        if event["book"] not in self.outside:
            self.worst[old] = self.worst_result(old)
        return event["arming"]

    def dividend_paid(self, event):
        paid = event["each"] * self.holdings[event["position"]]["SPY"]
        self.cash[self.plan_of[event["position"]]] += paid
        self.cost[event["position"]] -= max(0, min(paid, self.cost[event["position"]] // 2))
        return self.plan_of[event["position"]]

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
