"""The language as a model is shown it. A tier's card holds only what that tier may say."""

from kestrel_runtime.frames.trigger_card import trigger_card
from kestrel_runtime.lang import statements as s
from kestrel_runtime.lang.printer import keyword
from kestrel_runtime.lang.usage import USAGE
from kestrel_runtime.risk.authority import SPEAKERS
from kestrel_runtime.spec import Tier

OPENING = """\
Write plain Kestrel text, a statement or clause a line. If one fails to parse, nothing acts.
R: the unit of risk. Times: New York. Durations: 90s 5m 2h 3d."""

PLANS = {
    "PLAN": "budget: the most it can lose (% of the Book); ttl, from arming (3d: trading days), closes all; "
    "the same name replaces it",
    "USING": "default: first symbol, nearest expiry; 7dte: 7 or more; ~: nearest",
    "WHEN": "fires once (at once: spot > 0)",
    "DO": "omit WHEN and DO to keep an ON's shares",
    "ALSO": "",
    "RELOAD": "adds once; no WHEN: on ADD",
    "TP": "+50% buys a credit back at half",
    "STOP": "on fair; -100%: a credit doubled; -0% after tp: breakeven",
    "EXIT": "frac: of what was bought",
    "ROLL": "closes, sends its ticket or this (all puts: that side only); default max 1",
    "INVALIDATE": "ends entries; wakes the tiers",
    "CANCEL-IF": "pulls unfilled entries",
    "REPEAT": "n in all, once flat; after stop: only then; every overlaps; wait: from the last exit",
    "THEN": "at the first fill",
    "ON": "passes shares on; else assigned ones sell next open",
}

READING_PLANS = """\
In a Plan: budget is the most it can lose; ttl closes it; WHEN fires DO; RELOAD adds; TP +50% takes that gain; STOP \
-100% closes a credit that has doubled; EXIT closes; ROLL replaces; INVALIDATE ends entries; CANCEL-IF pulls unfilled \
ones; REPEAT enters again; THEN and ON start another Plan. 16d is a delta."""

TICKETS = """\
ticket: <buy|sell> <qty> <strike> <C|P> [7dte] [secured|covered][, more legs] @ [debit|credit|net] <price> [peg] \
[esc <price> 2m] [step 1c 10s] [cap|floor <price>] [least <credit>] [most <debit>] \
[spread 5c] [within 5m]
Or a leg is \
buy <qty> shares. qty: 2, max, 0.2R, 2%. strike: atm, +1, -2, +1%, 505, 16d (delta), ~1.50 (premium), wing 5 or same \
(the leg before, or held), at(spot - 5), below(LOD), 30d above(cost).
2-4 legs (shares in 100s) are one order and must say debit, credit or net (a credit is negative); debit ask, credit \
bid, net ask fill at once. Nothing naked: no short strangle.
Unfilled: peg follows the price, esc moves to another, step nears the market, within cancels. least/most/spread wait.
Budget cuts qty: shares count in full, a secured put at its strike.
SPY and stock options close 15m before expiry.
If the MANDATE allows: secured, covered (by shares or a later option that the Plan holds), \
calendars (two expiries, closed at the first; to keep the long: DO buy it, ALSO sell covered)."""

PRICES = """\
price: fair intrinsic basis bid ask mid last join improve 1.25, with +3c -10% lean(a, b, 0.5) min(a, b) max(a, b)"""

STATEMENTS: dict[type[s.Statement], str] = {
    s.Pass: "",
    s.Note: "300 chars, today",
    s.Remember: "12, across days",
    s.Forget: "",
    s.Confidence: "",
    s.Show: "default zoom-1m overview chain",
    s.Close: "closing all disarms",
    s.Disarm: "cancels entries",
    s.StandDown: "disarm all",
    s.Add: "its next RELOAD",
    s.Size: "at most as written",
    s.Next: "your next look",
    s.Escalate: "",
    s.WakeDef: "then WHEN <trigger>, [DELIVER <view> [KEYFRAME]] [PRIORITY <n>] [BUDGET <n> wakes/day] "
    "[COOLDOWN 5m]; fires as it turns true, daily; COOLDOWN delays; default: the other tier",
    s.Unwake: "",
    s.Arm: "",
    s.ViewDef: "then a line each: tape 1m last 20, levels, chain 0dte width 3, velocity, series, journal",
    s.Brief: "1000 chars; exit: not ttl",
    s.Regime: "",
    s.Mandate: "",
    s.Coverage: "",
    **dict.fromkeys([s.Allocate, s.Pause, s.Fund, s.Withdraw, s.Resume, s.Flatten, s.Approve, s.Veto], ""),
}

HAVE_LINES = (s.WakeDef, s.ViewDef)
"""The whole card has room for a note only where that gives syntax."""

ADDRESSING = "The pm and the owner put `<book>:` first. A pm's PLAN is a proposal, and its CLOSE names no price."

PLAN_EXAMPLE = """\
PLAN condor budget 0.5R ttl 15:30
  WHEN time >= 10:00 AND NOT shock within 5m
  DO sell 1 16d P, buy 1 wing 5 P, sell 1 16d C, buy 1 wing 5 C @ credit mid esc bid 2m
  TP +50%
  STOP -100%"""

EXAMPLES = {
    Tier.WATCHER: 'CLOSE breakout frac 0.5\nNOTE "stalling at the high"',
    Tier.STRATEGIST: PLAN_EXAMPLE,
    Tier.PM: "ALLOCATE momentum 0.5R\nmomentum: DISARM breakout",
    Tier.OWNER: "momentum: MANDATE day-loss 0.5R\nPAUSE momentum",
}


def card(tier: Tier | None = None) -> str:
    def says(kind: type[s.Statement]) -> bool:
        return tier is None or tier in SPEAKERS[kind]

    parts = [OPENING]
    if says(s.PlanDef):
        lines = (("" if word == "PLAN" else "  ") + _line(word, note) for word, note in PLANS.items())
        parts += ["\n".join(lines), TICKETS]
    elif tier == Tier.WATCHER:
        parts.append(READING_PLANS)
    parts += [PRICES, trigger_card(tier)]
    groups: dict[tuple[Tier, ...], list[str]] = {}
    for kind, note in STATEMENTS.items():
        if says(kind):
            groups.setdefault(() if tier else SPEAKERS[kind], []).append(
                _line(keyword(kind).split()[0], note if tier or kind in HAVE_LINES else "")
            )
    blocks = ([f"For {_listed(who)}:", *lines] if who else lines for who, lines in groups.items())
    parts.append("\n".join(map("\n".join, blocks)))
    if tier in (None, Tier.PM, Tier.OWNER):
        parts.append(ADDRESSING)
    if tier is None:
        parts.append(f"In files only:\n{USAGE['IMPORT']}\n{USAGE['GRADE']}\n  {USAGE['VS']}\n  {USAGE['BY']}")
    return "\n\n".join([*parts, f"Example:\n{EXAMPLES[tier or Tier.STRATEGIST]}"])


def _listed(tiers: tuple[Tier, ...]) -> str:
    return "all" if len(tiers) == len(EXAMPLES) else ", ".join(tiers)


def _line(word: str, note: str) -> str:
    return f"{USAGE[word]} # {note}" if note else USAGE[word]
