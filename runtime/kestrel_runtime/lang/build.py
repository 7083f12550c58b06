"""The grammar's statement and clause rules as tree nodes."""

from calendar import monthrange
from collections.abc import Callable
from datetime import date
from functools import partial
from typing import Any

from attrs import evolve
from lark import Token, v_args

from kestrel_runtime.base.units import ONE, Micro
from kestrel_runtime.lang import clauses as c
from kestrel_runtime.lang import literals
from kestrel_runtime.lang import statements as s
from kestrel_runtime.lang.build_tickets import TicketBuilder, risk
from kestrel_runtime.lang.build_triggers import TriggerBuilder
from kestrel_runtime.lang.literals import amount, choice, count, fault, name, settings
from kestrel_runtime.lang.tickets import Ticket
from kestrel_runtime.lang.triggers import Amount, Expiry, Trigger

MAX_ENTRIES = 1000

Setting = tuple[Token, Any]
Pairs = tuple[tuple[str, str], ...]


def _node(kind: type, *readers: Callable[[Token], object]) -> Callable[..., object]:
    """A rule whose parts are a node's fields, in order. The first go through `readers`, unless they were left out."""

    def build(_: object, *parts: Any) -> object:
        read = (part and reader(part) for reader, part in zip(readers, parts, strict=False))
        return kind(*read, *parts[len(readers) :])

    return build


@v_args(inline=True)
class Builder(TriggerBuilder, TicketBuilder):
    def addressed(self, book: Token, statement: s.Statement) -> s.Statement:
        return evolve(statement, book=name(book.update(value=book[:-1].rstrip())))

    def setting(self, key: Token, value: Any = True) -> Setting:
        return key, value

    # Plans

    when = _node(c.When)
    do = _node(c.Do)
    also = _node(c.Also)
    reload = _node(c.Reload)
    take_profit = _node(c.TakeProfit)
    exit = _node(c.Exit)
    invalidate = _node(c.Invalidate)
    cancel_if = _node(c.CancelIf)
    then = _node(c.Then, name)

    def plan(self, title: Token, *pairs: Setting) -> s.PlanDef:
        given = settings(pairs)
        for needed in ("budget", "ttl"):
            if needed not in given:
                hint = f"Write PLAN {title} budget 0.5R ttl 15:30."
                raise fault(title, f"{title} has no {needed}", hint, "incomplete")
        budget = risk(given["budget"])
        return s.PlanDef(name(title), budget, given["ttl"], given.get("regime", ()), given.get("priority", 0))

    def ttl(self, *parts: Token) -> s.Ttl:
        token = parts[-1]
        if parts[0] == "-":
            raise fault(parts[0], "a ttl runs forward", f"Write +{token}, or T-10 for ten minutes before the close.")
        if token.type == "CLOCK":
            return s.AtClock(literals.clock(token))
        if token.type == "BEFORE_CLOSE":
            return self.before_close(token)
        return literals.duration(token) if token.type == "DURATION" else s.AtExpiry()

    def regime(self, *words: Token) -> Pairs:
        given = settings(tuple(zip(words[::2], words[1::2], strict=True)))
        return tuple((name(axis).lower(), name(given[axis.lower()]).lower()) for axis in words[::2])

    def priority(self, sign: Token | None, number: Token) -> int:
        return count(number, least=0) * (-1 if sign == "-" else 1)

    def using(self, *pairs: Setting) -> c.Using:
        given = settings(pairs)
        signal, traded = (literals.symbol(given[key]) if key in given else None for key in ("signal", "exec"))
        return c.Using(signal, traded, given.get("dte"))

    def dte_setting(self, placed: tuple[Token, Expiry]) -> Setting:
        return placed[0].update(value="dte"), placed[1]

    def gain(self, sign: Token | None, token: Token) -> Amount:
        gain = amount(token, sign)
        if gain.value <= (ONE if gain.unit == "x" else 0):
            raise fault(token, "this is not a gain", "Write a multiple above 1, such as 2x, or a gain such as +50%.")
        return gain

    def at_price(self, number: Token) -> Amount:
        return Amount(literals.positive(number))

    def only_on(self, word: Token) -> str:
        return word.lower()

    def frac(self, number: Token) -> Micro:
        return literals.positive(number) and literals.fraction(number)

    def stop(self, trail: Token | None, sign: Token | None, percent: Token, *pairs: Setting) -> c.Stop:
        given = settings(pairs)
        after, size = given.get("after"), literals.positive(percent) if trail else amount(percent, sign).value
        if size > 0 and not trail and not (sign and after):
            hint = f"Write STOP -{percent} for a loss, or STOP +{percent} after tp to lock in a gain."
            raise fault(percent, "a STOP is a loss on the entry price", hint)
        return _stop(c.Stop(size, bool(trail)), given)

    def stop_at(self, number: Token, *pairs: Setting) -> c.Stop:
        return _stop(c.Stop(0, at=literals.positive(number)), settings(pairs))

    def roll(self, trigger: Trigger, ticket: Ticket | None, *pairs: Setting) -> c.Roll:
        given = settings(pairs)
        most = count(given["max"], most=MAX_ENTRIES) if "max" in given else 1
        if "out" in given and "same" in given:
            raise fault(given["out"], "a ROLL keeps its expiry or moves it, and not both", "Keep one.", "mismatch")
        out = self.expiry(None, given["out"])[1].days if "out" in given else 0 if "same" in given else None
        return c.Roll(trigger, ticket, out, "for" in given, most)

    def on(self, cue: Token, plan: Token) -> c.On:
        return c.On(choice(cue, "cue", s.CUES), name(plan))

    def repeat(self, entries: Token, stop: Token | None, *pairs: Setting) -> c.Repeat:
        lengths = {key: literals.duration(each) for key, each in settings(pairs).items()}
        return c.Repeat(count(entries, most=MAX_ENTRIES), bool(stop), lengths.get("every"), lengths.get("wait"))

    # Views, Wakes, Grades and files

    view = _node(s.ViewDef, name, count)
    wake = _node(s.WakeDef, name, lambda word: choice(word, "tier", s.WAKEABLE))
    unwake = _node(s.Unwake, name)

    def tape_pane(self, bar: Token, last: Token | None) -> c.Pane:
        return c.Pane("tape", bar=literals.duration(bar), last=count(last, most=500) if last else None)

    def chain_pane(self, dte: Token | None, width: Token | None) -> c.Pane:
        days = self.expiry(None, dte)[1].days if dte else None
        return c.Pane("chain", dte=days, width=count(width, most=50) if width else None)

    def series_pane(self, series: Token | None) -> c.Pane:
        return c.Pane("series", series=name(series).lower() if series else None)

    def pane(self, word: Token) -> c.Pane:
        return c.Pane(word.lower())

    def deliver(self, view: Token, keyframe: Token | None) -> c.Deliver:
        return c.Deliver(name(view), bool(keyframe))

    def attention(self, *pairs: Setting) -> c.Attention:
        given = settings(pairs)
        per_day = count(given["budget"]) if "budget" in given else None
        cooldown = literals.intraday(given["cooldown"]) if "cooldown" in given else None
        return c.Attention(given.get("priority"), per_day, cooldown)

    def grade(self, subject: Token, title: Token, over: Token | None, fill: Token | None) -> s.GradeDef:
        model = choice(fill, "fill model", s.FILL_MODELS) if fill else None
        kind = choice(subject, "subject", ("plan", "book", "pod"))
        return s.GradeDef(name(title), kind, _period(over) if over else None, model)

    def versus(self, word: Token) -> c.Versus:
        return c.Versus(choice(word, "baseline", s.BASELINES))

    def by(self, *words: Token) -> c.By:
        axes = [word.lower() for word in words if word.lower().startswith("regime.")]
        return c.By(tuple(choice(word, "dimension", (*s.DIMENSIONS, *axes)) for word in words))

    def import_(self, names: tuple[str, ...], path: Token) -> s.Import:
        return s.Import(names, literals.string(path) if path.type == "STRING" else str(path))

    def names(self, *words: Token) -> tuple[str, ...]:
        return tuple(map(name, words))

    # Turns

    pass_ = _node(s.Pass)
    note = _node(s.Note, literals.string)
    remember = _node(s.Remember, literals.string)
    forget = _node(s.Forget, count)
    confidence = _node(s.Confidence, literals.fraction)
    show = _node(s.Show, name)
    close = _node(s.Close, name, partial(count, most=999_999_999))
    disarm = _node(s.Disarm, name)
    stand_down = _node(s.StandDown)
    add = _node(s.Add, name)
    size = _node(s.Size, name, count)
    next = _node(s.Next, literals.intraday)
    arm = _node(s.Arm, name)
    set_regime = _node(s.Regime)

    def escalate(self, cause: Token, text: Token) -> s.Escalate:
        return s.Escalate(choice(cause, "cause", s.ESCALATIONS), literals.string(text))

    def brief(self, text: Token, flags: tuple[Token, ...] | None) -> s.Brief:
        return s.Brief(literals.string(text), tuple(choice(flag, "flag", s.FLAGS) for flag in flags or ()))

    # Limits and the owner's acts

    allocate = _node(s.Allocate, name, lambda risk: amount(risk).value)
    fund = _node(s.Fund, literals.positive)
    withdraw = _node(s.Withdraw, literals.positive)
    pause = _node(s.Pause, name)
    resume = _node(s.Resume, name)
    flatten = _node(s.Flatten, name)
    approve = _node(s.Approve, count)
    veto = _node(s.Veto, count)

    def mandate(self, *pairs: Setting) -> s.Mandate:
        given = settings(pairs)
        readers: dict[str, Any] = {
            "budget": lambda token: amount(token).value,
            "day-loss": literals.positive,
            "max-qty": lambda token: count(token, least=0),
            "max-dte": lambda token: count(token, least=0),
            "allow": lambda words: tuple(choice(word, "instrument", s.INSTRUMENTS) for word in words),
            "hours": tuple,
        }
        return s.Mandate(**{key.replace("-", "_"): readers[key](value) for key, value in given.items()})

    def hours(self, start: Token, dash: Token, end: Token) -> tuple[int, int]:
        if dash != "-" or literals.clock(start) >= literals.clock(end):
            raise fault(start, "these hours do not run forward", "Write hours 09:45-15:30.")
        return literals.clock(start), literals.clock(end)

    def coverage(self, *symbols: Token) -> s.Coverage:
        return s.Coverage(tuple(map(literals.symbol, symbols)))


def _stop(stop: c.Stop, given: dict[str, Any]) -> c.Stop:
    after = given.get("after")
    return evolve(
        stop,
        after_gain=after.as_percent if isinstance(after, Amount) else None,
        after_tp=isinstance(after, Token),
        held=literals.intraday(given["held"]) if "held" in given else None,
        on=given["on"].lower() if "on" in given else None,
    )


def _period(token: Token) -> c.Period:
    (year, month, *day), (last_year, last_month, *last_day) = ([*map(int, end.split("-"))] for end in token.split(".."))
    wrong = fault(token, f"{token} is not a span of dates", "Write 2026-07-01..2026-08-31 or 2024-01..2026-06.")
    try:
        last = date(last_year, last_month, *(last_day or [monthrange(last_year, last_month)[1]]))
        period = c.Period(date(year, month, *(day or [1])), last)
    except ValueError:
        raise wrong from None
    if period.first.year < 1990 or period.last.year > 2099:
        raise fault(token, f"{token} is not between 1990 and 2099", "Check its years.")
    if period.first > period.last:
        raise wrong
    return period
