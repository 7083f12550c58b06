"""The grammar's ticket and price rules as tree nodes."""

from functools import partial
from typing import Any

from attrs import evolve
from lark import Token, Transformer, v_args

from kestrel_runtime.base.units import ONE, Usd
from kestrel_runtime.lang import literals
from kestrel_runtime.lang import tickets as k
from kestrel_runtime.lang.literals import fault
from kestrel_runtime.lang.triggers import Amount, Expiry, Operand

MAX_LEGS = 4
MAX_RATIO = 10

PlacedLeg = tuple[k.TicketLeg, Token]


@v_args(inline=True)
class TicketBuilder(Transformer[Token, Any]):
    def ticket(self, *parts: Any) -> k.Ticket:
        cut = next(index for index, part in enumerate(parts) if not isinstance(part, tuple))
        legs, (net, price, *handling) = parts[:cut], parts[cut:]
        steps = tuple(each for each in handling if isinstance(each, k.Escalation))
        given = literals.settings(tuple(each for each in handling if isinstance(each, tuple)))
        ticket = k.Ticket(
            tuple(leg for leg, _ in legs),
            price,
            net=net.lower() if net else None,
            peg="peg" in given,
            escalations=tuple(sorted(steps, key=lambda step: step.after.ns)),
            cap=given.get("cap"),
            floor=given.get("floor"),
            worst=_worst(given),
            step=given.get("step"),
            within=literals.intraday(given["within"]) if "within" in given else None,
            spread=_distance(given["spread"]) if "spread" in given else None,
        )
        if ticket.step and (ticket.peg or steps):
            hint = "Keep one. To limit a step, write cap, floor or within."
            raise fault(legs[0][1], "step cannot move a price that peg or esc moves", hint, "bad_ticket")
        _check_legs(ticket, legs, net)
        if (
            word := "least" if ticket.net == "debit" or (ticket.sign > 0 and not net) else "most"
        ) in given and ticket.net != "net":
            hint = "Write least for a credit, and most for a debit."
            raise fault(given[word], f"{word} does not bound this price", hint, "bad_ticket")
        return ticket

    def leg(self, side: Token, quantity: int | k.Sized, *option: Any) -> PlacedLeg:
        if not option:
            return k.TicketLeg(side.lower(), quantity), side
        given, right = literals.settings(option[2:]), option[1][0].upper()
        backings = [each for each in ("secured", "covered") if each in given]
        if backings and (side.lower() == "buy" or len(backings) > 1):
            raise fault(side, "only a sold option is either secured or covered", "Leave the word out.", "bad_ticket")
        if backings == ["secured"] and right == "C":
            hint = "Write covered, and hold the shares."
            raise fault(option[1], "no sum of cash secures a short call", hint, "bad_ticket")
        return k.TicketLeg(side.lower(), quantity, option[0], right, given.get("dte"), *backings), side

    def expiry(self, tilde: Token | None, token: Token) -> tuple[Token, Expiry]:
        return token, Expiry(literals.count(token, least=0, most=2000), bool(tilde))

    def quantity(self, token: Token) -> int | k.Sized:
        if token.type == "NUMBER":
            return literals.count(token)
        return k.Sized(None if token.type == "MAX" else risk(token))

    def bounded_strike(self, strike: k.Strike, bound: k.Level | None) -> k.Strike:
        return evolve(strike, level=bound)

    def level_strike(self, level: k.Level) -> k.Strike:
        return k.Strike("level", level=level)

    def at_level(self, operand: Operand) -> k.Strike:
        return self.level_strike(k.Level("at", operand))

    def bound(self, side: Token, operand: Operand) -> k.Level:
        return k.Level(side.lower(), operand)

    def strike(self, first: Token, number: Token | None = None) -> k.Strike:
        if number is None:
            return _one_word_strike(first)
        if number.type == "PERCENT":
            if (away := literals.amount(number, first).value) <= -100 * ONE:
                raise fault(number, "no strike is that far under spot", "Write less than 100%.")
            return k.Strike("percent", away)
        if first.type == "SIGN":
            steps = literals.count(number, least=0, most=1000)
            return k.Strike("steps", -steps if first == "-" else steps)
        return k.Strike("wing" if first.type == "WING" else "premium", literals.positive(number))

    def escalation(self, _: Token, price: k.Price, after: Token) -> k.Escalation:
        return k.Escalation(price, literals.intraday(after))

    def step(self, word: Token, size: Token, every: Token) -> tuple[Token, k.Step]:
        return word, k.Step(_distance(size), literals.intraday(every))

    def price(self, base: k.Price, *offsets: Amount) -> k.Price:
        return k.Shifted(base, offsets) if offsets else base

    def anchor(self, word: Token) -> k.Anchor:
        return k.Anchor(literals.choice(word, "price", k.ANCHORS))

    def fixed(self, number: Token) -> k.Fixed:
        return k.Fixed(literals.positive(number))

    def lean(self, start: k.Price, end: k.Price, weight: Token) -> k.Lean:
        return k.Lean(start, end, literals.fraction(weight))

    def extreme(self, pick: Token, *prices: k.Price) -> k.Extreme:
        return k.Extreme(pick.lower(), prices)


def risk(token: Token) -> Amount:
    """In R, or in percent of the Book."""
    if literals.positive(token) > 100 * ONE and token.type == "PERCENT":
        raise fault(token, f"{token} is more than the whole Book", "Write at most 100%.")
    return literals.amount(token)


def _distance(size: Token) -> Amount:
    literals.positive(size)
    return literals.amount(size)


def _worst(given: dict[str, Any]) -> Usd | None:
    if "least" in given and "most" in given:
        raise fault(given["most"], "a ticket takes least or most, and not both", "Keep one.", "bad_ticket")
    if "least" in given:
        return -literals.amount(given["least"]).value
    return literals.amount(given["most"]).value if "most" in given else None


def _one_word_strike(token: Token) -> k.Strike:
    if token.type == "SAME":
        return k.Strike("same")
    if token.type == "ATM":
        return k.Strike("steps", 0)
    if token.type == "NUMBER":
        return k.Strike("price", literals.positive(token))
    return k.Strike("delta", literals.delta(token))


def _check_legs(ticket: k.Ticket, legs: tuple[PlacedLeg, ...], net: Token | None) -> None:
    (_, start), (_, end) = legs[0], legs[-1]
    bad_ticket = partial(fault, code="bad_ticket")
    first = next((leg.strike for leg, _ in legs if leg.strike), None)
    if first and first.by == "wing":
        raise bad_ticket(start, "a wing is measured from the leg before it", "Put the other leg first.")
    if len(legs) == 1:
        if net:
            raise bad_ticket(net, f"{net} belongs to a package", "Leave it out for a single leg.")
        return
    shares = [(leg, token) for leg, token in legs if leg.right is None]
    if len(legs) > MAX_LEGS or len(shares) > 1:
        raise bad_ticket(
            end, "a package is two to four legs, and at most one is shares", "Put the rest on an ALSO line."
        )
    if not net:
        hint = "Write @ debit or @ credit, or @ net for whichever it is."
        raise bad_ticket(start, "a package must say whether it is a debit or a credit", hint)
    for leg, token in shares:
        is_in_lots = isinstance(leg.quantity, k.Sized) or not leg.quantity % k.LOT
        if not is_in_lots or abs(ticket.ratios[ticket.legs.index(leg)]) != 1:
            hint = "Write buy 100 shares, sell 1 30d C, or a multiple of both. Put other shares on an ALSO line."
            raise bad_ticket(token, "each unit of a package has 100 shares", hint)
    if ticket.covered and (sum(map(ticket.bare, ticket.backed("covered"))) > 1 or len(legs) == MAX_LEGS or shares):
        reason = "beside one covered option, each unit may have two more options at most, and no shares"
        raise bad_ticket(end, reason, "Put the rest on an ALSO line.")
    if len({leg.quantity for leg, _ in legs if isinstance(leg.quantity, k.Sized)}) > 1:
        raise bad_ticket(end, "the legs are sized in different ways", "Size the first leg, and write 1 for the rest.")
    if max(map(abs, ticket.ratios)) > MAX_RATIO:
        raise bad_ticket(end, "the legs are too far out of proportion", f"Keep ratios within 1 to {MAX_RATIO}.")
