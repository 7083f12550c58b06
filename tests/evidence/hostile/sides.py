"""Plans that open puts and calls, roll them a side at a time, and read their entries and each other's positions."""

from tests.evidence.hostile.authors import NAMES, OWN_TRIGGERS, TRIGGERS
from tests.evidence.hostile.wheels import LEAVE, ticket

PUTS, CALLS = "sell {n} -1 P, buy {n} wing 2 P", "sell {n} +1 C, buy {n} wing 2 C"
OPENINGS = [
    *[[f"{PUTS}, {CALLS} @ credit"]] * 4,
    [f"{PUTS} @ credit", f"{CALLS} @ credit"],
    ["sell {n} atm P, buy {n} wing 1 P, sell {n} atm C, buy {n} wing 3 C @ credit"],
    ["buy {n} {k} P, buy {n} {j} C @ debit"],
    ["buy 1 {k} P, buy 2 {j} C, sell 2 wing 2 C @ net"],
    [f"sell {{n}} -1 P secured, {CALLS} @ credit"],
    ["sell 1 -1 P 0dte, buy 1 same P 1dte, sell 1 +1 C 0dte, buy 1 same C 1dte @ net"],
    ["buy {s} shares @", "buy {n} -1 P, sell {n} +1 C covered @ net"],
]
SIDES = [*["sell {n} {k} {r}{e}, buy {n} wing 2 {r} @ credit"] * 3, "buy {n} {k} {r} @", "sell {n} {k} C{e} covered @"]
READINGS = [
    *OWN_TRIGGERS,
    "spot < entry.LOD",
    "spot > entry.high(5m) OR spot < entry.low(5m)",
    "spot < short-put.strike + 1",
    "spot > short-call.strike - 1",
    "plan(p).loss > 0",
    "plan(q).short.delta > 20",
]
BUDGETS = ["0.15R", "0.2R", "0.3R", "0.35R", "0.4R", "0.6R", "1R", "2R", "50.3R", "51R"]


def plan(chance, name):
    def some(odds, *lines):
        return [chance.choice(lines)] if chance.random() < odds else []

    def roll():
        new, terms = ticket(chance, chance.choice(SIDES), count), ["", "", "for credit", "same expiry", "out 1dte"]
        return f"ROLL WHEN {chance.choice(READINGS)} {new} {chance.choice(terms)} max {chance.choice([1, 3, 50])}"

    forms, count = chance.choice(OPENINGS), chance.choice([1, 1, 2, 3])
    opening = [ticket(chance, each, count) for each in forms]
    lines = [
        f"PLAN {name} budget {chance.choice(BUDGETS)} ttl {chance.choice(['expiry', '+1d', '+9d', '15:30'])}",
        f"USING exec {'SPY' if 'shares' in forms[0] or chance.random() < 0.75 else 'XSP'}",
        f"WHEN {chance.choice(TRIGGERS)}",
        *(f"{'ALSO' if number else 'DO'} {each}" for number, each in enumerate(opening)),
        *some(0.2, f"RELOAD WHEN {chance.choice(READINGS)} {opening[-1]}"),
        *some(0.5, "TP +10% frac 0.5", "TP +50%", "TP at 0.05"),
        *some(0.3, "STOP -60%", "STOP -200%", "STOP trail 50%"),
        *some(0.25, f"EXIT {chance.choice(READINGS)}", f"EXIT {chance.choice(READINGS)} frac 0.4"),
        roll(),
        *some(0.5, roll()),
        *some(0.4, "REPEAT 1000", "REPEAT 3", "REPEAT 9 every 1s"),
    ]
    return "\n".join(lines)


def standing_plans(chance):
    return "\n".join([chance.choice(["", LEAVE, LEAVE]), *(plan(chance, name) for name in NAMES)])
