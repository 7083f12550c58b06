"""A Plan in plain English."""

from collections.abc import Iterator
from math import inf

from attrs import evolve

from kestrel_runtime.base.units import ONE, Micro, Usd, decimal, dollars, premium
from kestrel_runtime.lang import clauses as c
from kestrel_runtime.lang import statements as s
from kestrel_runtime.lang import tickets as k
from kestrel_runtime.lang import triggers as t
from kestrel_runtime.lang.exit_reach import spares_cover
from kestrel_runtime.lang.explain_triggers import (
    explain_duration,
    explain_expiry,
    explain_offset,
    explain_operand,
    explain_trigger,
    plural,
)
from kestrel_runtime.lang.print_values import show_amount, show_clock
from kestrel_runtime.lang.printer import show_risk

CUES = {
    "assigned": "a put is assigned",
    "called": "its shares are called away",
    "expired": "an option that it held expires without bringing or taking shares",
    "stop": "a STOP has closed a position",
    "tp": "a TP has closed a position",
    "exit": "an EXIT has closed a position",
}
ANCHORS = {
    "fair": "fair value",
    "intrinsic": "intrinsic value",
    "basis": "the average entry price",
    "last": "the last price",
    "join": "its own side of the book",
    "improve": "one tick inside its own side of the book",
}


def explain(plan: s.PlanDef, r: Usd | None = None) -> list[str]:
    worth = f" ({dollars(plan.budget.value * r // ONE)})" if r and plan.budget.unit == "R" else ""
    lines = [f"It can lose at most {_risk(plan.budget)}{worth}.", _using(plan)]
    if plan.regime:
        lines.append(f"It enters only while {' and '.join(f'{axis} is {value}' for axis, value in plan.regime)}.")
    if plan.priority:
        lines.append(f"Among Plans that fire together it has priority {plan.priority}; the highest goes first.")
    if plan.is_keeper:
        lines.append("It buys nothing. It manages the shares that an ON passes it, with their cost as its entry.")
    else:
        lines.append(f"When {explain_trigger(plan.trigger)}, it {_ticket(plan.tickets[0])}.")
    priced = [each for each in plan.tickets if each.covered or not plan.covers]
    is_credit = not plan.is_keeper and all(ticket.sign < 0 for ticket in priced)
    lines += filter(None, (_clause(plan, clause, is_credit) for clause in plan.clauses))
    if len(plan.opening) > 1 and not plan.covers and any(map(plan.every, (c.TakeProfit, c.Stop, c.Exit))):
        lines.append("Each ticket makes a position of its own, and its exits are read for each one separately.")
    if plan.divides:
        lines.append(
            "From the first ROLL each side is a position of its own. Its exits go by its own price, and it reserves "
            "its own worst case, so the budget needs room for both."
        )
    return [*lines, *_full_price(plan), *_at_expiry(plan), _ttl(plan)]


def _risk(amount: t.Amount) -> str:
    return show_risk(amount) + (" of its Book" if amount.unit == "%" else "")


def _with_shares(plan: s.PlanDef) -> list[k.Ticket]:
    return [each for each in plan.tickets if not each.is_shares and any(not leg.right for leg in each.legs)]


def _is_a_buy_write(ticket: k.Ticket) -> bool:
    return sorted((leg.right or "", leg.side) for leg in ticket.legs) == [("", "buy"), ("C", "sell")]


def _is_a_calendar(plan: s.PlanDef, ticket: k.Ticket) -> bool:
    return len({*ticket.expiries(plan.using.dte)}) > 1 and all(leg.right for leg in ticket.legs)


def _is_one_against_one(ticket: k.Ticket) -> bool:
    return sorted(ticket.ratios) == [-1, 1] and len({leg.right for leg in ticket.legs}) == 1


def _options_only(plan: s.PlanDef) -> str:
    """What a line closes that leaves cover alone. A package's own legs become cover only when it rolls."""
    is_whole = _with_shares(plan) or any(_is_a_calendar(plan, each) for each in plan.tickets)
    if is_whole and any(each.ticket and each.ticket.covered for each in plan.every(c.Roll)):
        return "the whole package (or, once it has rolled, only the option)"
    return "only the options (their cover is kept)"


def _exit(plan: s.PlanDef, exit: c.Exit) -> str:
    if not plan.covers:
        return _part(exit.frac) + ", shares and all" * bool(_with_shares(plan))
    what = _options_only(plan) if spares_cover(plan, exit.trigger) else "the options and their cover"
    return f"{what}, as to {_part(exit.frac)}" if exit.frac and exit.frac < ONE else what


def _full_price(plan: s.PlanDef) -> Iterator[str]:
    if plan.is_keeper:
        yield "Shares count at their full cost, whatever its exits, so it takes them only if its budget has that room."
    elif any(each.is_shares or _is_a_buy_write(each) for each in plan.tickets):
        yield "Shares count at their full price, whatever its exits, so the budget may cut the quantity."


def _at_expiry(plan: s.PlanDef) -> Iterator[str]:
    if _with_shares(plan) and any(isinstance(each, c.TakeProfit | c.Stop) for each in plan.clauses):
        yield "A TP or a STOP goes by the price of the whole package, with its shares, and closes them too."
    elif plan.covers and plan.every(c.TakeProfit):
        yield f"A TP closes {_options_only(plan)}."
    if any(each.backed("secured") for each in plan.tickets):
        yield "A secured put reserves its whole strike, so the budget may cut the quantity."
        yield "It is left to expire or be assigned."
        if all(on.cue != "assigned" for on in plan.every(c.On)) and "C" not in plan.covers:
            yield "Any shares that it brings are sold at the next open."
    if plan.covers and plan.is_covered_by_an_option:
        yield "An option against a long one is closed at its cut-off. It is bought back before the long one is sold."
    elif plan.covers or any(map(_is_a_buy_write, plan.tickets)):
        yield "A call against shares is left to expire or be assigned. A close of the shares buys it back first."
    if any(_is_a_calendar(plan, each) for each in plan.tickets):
        yield "A package with two expiries is closed by the cut-off of the first, with its later legs."
        if not plan.covers and any(_is_one_against_one(each) for each in plan.tickets):
            yield "To keep the later option instead, buy it with DO, and sell the other `covered` on an ALSO line."


def _using(plan: s.PlanDef) -> str:
    using, default = plan.using, "the Book's first symbol"
    symbols = f"It reads {using.signal or default} and trades {using.exec or default}"
    if using.signal == using.exec:
        symbols = f"It reads and trades {using.signal or default}"
    if all(next((x.expiry for x in ticket.legs if x.right), True) for ticket in plan.tickets):
        return f"{symbols}."
    return f"{symbols}, in {explain_expiry(using.dte)}."


def _ttl(plan: s.PlanDef) -> str:
    match ttl := plan.ttl:
        case s.AtExpiry() if plan.covers and plan.sequels:
            return "When its last option is gone, an ON that fires passes the cover on. If none does, it is sold."
        case s.AtExpiry() if plan.covers:
            return (
                "Since its ttl is expiry, it sells the cover too once its last option is gone, even by an exit. "
                "To keep the cover, sell more against it with REPEAT or ROLL, or pass it on with ON."
            )
        case s.AtExpiry() if any(each.backed("secured") for each in plan.tickets):
            return "What no exit closes is held until expiry, but other legs that deliver shares close at the cut-off."
        case s.AtExpiry() if packages := _with_shares(plan):
            if all(map(_is_a_buy_write, packages)):
                return "Shares that are not called away are sold at the open after expiry."
            return "At the expiry cut-off it closes the whole package, and sells its shares."
        case s.AtExpiry():
            return (
                "Index options that it still holds run to settlement. Options on shares, such as SPY's, are closed at "
                "the expiry cut-off, in the money or not."
            )
        case s.AtClock(minute):
            when = f"At {show_clock(minute)}"
        case t.BeforeClose(minutes):
            when = f"{plural(minutes, 'minute')} before the close"
        case t.Duration():
            when = f"{explain_duration(ttl)} after it is armed"
    outlasts = ttl.minute >= 16 * 60 if isinstance(ttl, s.AtClock) else isinstance(ttl, t.Duration) and not ttl.in_days
    if outlasts:
        when += " (or a minute before the close, if that is sooner)"
    return f"{when}, it cancels its entries and closes what it holds.{_cut_off_first(plan)}"


def _cut_off_first(plan: s.PlanDef) -> str:
    ttl = plan.ttl
    left = (
        16 * 60 - ttl.minute if isinstance(ttl, s.AtClock) else ttl.minutes if isinstance(ttl, t.BeforeClose) else inf
    )
    if left >= s.USUAL_CUTOFF or all(each.is_shares for each in plan.tickets) or (plan.expiry and plan.expiry.days):
        return ""
    return (
        " But options that expire into shares that day, such as SPY's, are closed at the pod's expiry_cutoff: by "
        f"default {s.USUAL_CUTOFF} minutes before the close."
    )


def _clause(plan: s.PlanDef, clause: c.Clause, is_credit: bool) -> str | None:
    match clause:
        case c.Also(ticket):
            return f"{'Once it holds the cover,' if ticket.covered else 'At the same moment'} it {_ticket(ticket)}."
        case c.Reload(trigger, ticket):
            cue = explain_trigger(trigger) if trigger else "the Watcher says ADD"
            held = " That is the contract that it holds." * bool(ticket.as_held and not ticket.as_held.expiry)
            return f"Once, after its first fill, when {cue}, it {_ticket(ticket)}.{held}"
        case c.TakeProfit(on=on) | c.Stop(on=on) if on:
            rest = _clause(plan, evolve(clause, on=None), on == "credit") or ""
            return f"If it entered for a {on}, {rest[0].lower()}{rest[1:]}"
        case c.TakeProfit(gain, frac, _, price):
            if not gain.unit:
                level = f"a price of {premium(gain.value)}"
            elif is_credit:
                left = decimal(100 * ONE - gain.as_percent)
                level = f"a gain of {decimal(gain.as_percent)}%, buying back at {left}% of the credit"
            elif gain.unit == "x":
                level = f"{decimal(gain.value)} times the average entry price"
            else:
                level = f"a gain of {show_amount(gain)} on the average entry price"
            if price:
                return f"When {_price(price)} reaches {level}, it closes {_part(frac)}."
            return f"From its first fill it rests an order to close {_part(frac)} at {level}."
        case c.Stop():
            return _stop(clause, is_credit, _options_only(plan) if plan.covers else "the position")
        case c.Roll():
            return _roll(plan, clause)
        case c.On(cue, sequel):
            passing = ", and the shares pass to that Plan" if cue == "assigned" else ""
            return f"When {CUES[cue]}, it arms {sequel}{passing}."
        case c.Exit(trigger, _, price):
            how = f", trying {_price(price)} for up to 30 seconds" if price else ""
            return f"When {explain_trigger(trigger)}, it closes {_exit(plan, clause)}{how}."
        case c.Invalidate(trigger):
            return f"When {explain_trigger(trigger)}, its thesis is dead: it enters no more, and keeps its exits."
        case c.CancelIf(trigger):
            return f"While {explain_trigger(trigger)}, it pulls unfilled entries and sends none."
        case c.Repeat():
            return _repeat(clause)
        case c.Then(follower):
            return f"Its first fill starts {follower}, which lies dormant until then with its budget reserved."
    return None


def _repeat(repeat: c.Repeat) -> str:
    whens = ["only after a stop"] if repeat.after_stop else []
    if repeat.every:
        whens.append(f"every {explain_duration(repeat.every)} while the trigger holds, counting from its last entry")
    if repeat.wait:
        whens.append(f"once it has been flat for {explain_duration(repeat.wait)}")
    when = " and ".join(whens) or "again once flat"
    return f"It enters up to {repeat.entries} times on the one budget, {when}. Each entry has its own exits."


def _roll(plan: s.PlanDef, roll: c.Roll) -> str:
    new = _ticket(roll.ticket) if roll.ticket else "sends its ticket again"
    what = "the options, keeps their cover" if roll.ticket and roll.ticket.covered else "that position"
    if roll.side and plan.has_two_sides and not _with_shares(plan):
        what = f"only the {'calls' if roll.side == 'C' else 'puts'}, keeps the rest"
    terms = _new_expiry(plan, roll) + ", but only for a net credit" * roll.for_credit
    times = {1: "once", 2: "twice"}.get(roll.most, f"{roll.most} times")
    bound = f"It rolls at most {times}, and the result shows one trade. TPs, STOPs and age then start afresh."
    return f"When {explain_trigger(roll.trigger)}, it closes {what} and {new}{terms}. {bound}"


def _new_expiry(plan: s.PlanDef, roll: c.Roll) -> str:
    if roll.out is not None:
        return (
            f", in the first expiry at least {plural(roll.out, 'day')} after the one held"
            if roll.out
            else ", in the same expiry"
        )
    tickets = [roll.ticket] if roll.ticket else plan.tickets[: len(plan.opening)]
    is_named = any(leg.expiry for ticket in tickets for leg in ticket.legs)
    return "" if is_named else f", in {explain_expiry(plan.using.dte)} at that time"


def _stop(stop: c.Stop, is_credit: bool, what: str) -> str:
    size, entry = decimal(abs(stop.percent)), "the credit" if is_credit else "the average entry price"
    if stop.at:
        level = f"reaches {premium(stop.at)}"
    elif stop.trail:
        level = f"is {size}% worse than its best"
    elif stop.percent:
        level = f"{'shows a loss' if stop.percent < 0 else 'is back to a gain'} of {size}% on {entry}"
    else:
        level = f"is back at {entry}"
    after_gain = stop.after_gain and f"After a gain of {decimal(stop.after_gain)}%"
    after = "After its first TP has filled" if stop.after_tp else after_gain
    held = f" for {explain_duration(stop.held)}" if stop.held else ""
    return f"{f'{after}, it' if after else 'It'} closes {what} when fair value {level}{held}."


def _ticket(ticket: k.Ticket) -> str:
    in_sets = len(ticket.legs) > 1 and isinstance(ticket.quantity, k.Sized)
    ratios = zip(ticket.legs, ticket.ratios, strict=True)
    legs = [
        _leg(evolve(leg, quantity=abs(ratio) * (1 if leg.right else k.LOT)) if in_sets else leg)
        for leg, ratio in ratios
    ]
    what = legs[0] if len(legs) == 1 else f"{', '.join(legs[:-1])} and {legs[-1]} as one order"
    net = {None: "", "net": " for a debit or a credit,"}.get(ticket.net, f" for a {ticket.net}")
    parts = [f"{what}{net} at {_price(ticket.price)}"]
    if ticket.peg:
        parts.append("following that price")
    parts += [f"moving to {_price(step.price)} after {explain_duration(step.after)}" for step in ticket.escalations]
    if step := ticket.step:
        size, every = premium(step.distance(1)), explain_duration(step.every)
        parts.append(f"moving {size} towards the marketable price every {every}, at most {k.MAX_STEPS} times")
    bounds = {"above": ticket.cap, "below": ticket.floor}
    parts += [f"never {side} {_price(bound)}" for side, bound in bounds.items() if bound]
    if (worst := ticket.worst) is not None:
        parts.append(f"only if it {'costs at most' if worst > 0 else 'pays at least'} {premium(abs(worst))}")
    if widest := ticket.spread:
        size = explain_operand(widest) + " of its mid" * (widest.unit == "%")
        parts.append(f"only while no leg's bid-ask spread is over {size}")
    if isinstance(sized := ticket.quantity, k.Sized):
        limit = f"risk {_risk(sized.risk)}" if sized.risk else "its budget allows"
        parts.append(f"as many such sets as {limit}" if in_sets else f"as many as {limit}")
    if ticket.within:
        parts.append(f"and cancels what is unfilled after {explain_duration(ticket.within)}")
    return ", ".join(parts)


def _leg(leg: k.TicketLeg) -> str:
    noun = {"C": "call", "P": "put", None: "share"}[leg.right]
    amount = plural(leg.quantity, noun) if isinstance(leg.quantity, int) else f"{noun}s"
    backing = {"secured": "(secured by cash)", "covered": "(covered by what it holds)", None: ""}[leg.backing]
    words = (
        amount,
        _strike(leg.strike) if leg.strike else "",
        f"in {explain_expiry(leg.expiry)}" if leg.expiry else "",
        backing,
    )
    return f"{leg.side}s {' '.join(filter(None, words))}"


def _strike(strike: k.Strike) -> str:
    size, side = decimal(abs(strike.value)), "above" if strike.value > 0 else "below"
    chosen = {
        "steps": f"{plural(abs(strike.value), 'strike')} {side} the money" if strike.value else "at the money",
        "percent": f"nearest {size}% {side} spot",
        "premium": f"worth about {premium(strike.value)}",
        "price": f"struck at {size}",
        "delta": f"nearest {size} delta",
        "wing": f"{size} points further out",
        "same": "at the same strike",
    }.get(strike.by)
    if not (level := strike.level):
        return chosen or ""
    where = f"{'nearest' if level.side == 'at' else f'at or {level.side}'} {explain_operand(level.operand)}"
    return f"{chosen} but {where}" if chosen else f"struck {where}"


def _price(price: k.Price) -> str:
    match price:
        case k.Anchor(name):
            return ANCHORS.get(name, f"the {name}")
        case k.Fixed(value):
            return premium(value)
        case k.Lean(start, end, weight):
            return f"{decimal(weight * 100)}% of the way from {_price(start)} to {_price(end)}"
        case k.Extreme(pick, prices):
            return f"the {'lower' if pick == 'min' else 'higher'} of {' and '.join(map(_price, prices))}"
        case k.Shifted(inner, offsets):
            return _price(inner) + "".join(map(explain_offset, offsets))


def _part(frac: Micro | None) -> str:
    return f"{decimal(frac * 100)}% of what it bought" if frac and frac < ONE else "what it holds"
