"""The grammar's statement and clause rules as tree nodes."""

from calendar import monthrange
from datetime import date
from typing import Any

from attrs import evolve
from lark import Token, v_args

from kestrel_runtime.base.units import ONE, Micro
from kestrel_runtime.lang import clauses as c
from kestrel_runtime.lang import literals
from kestrel_runtime.lang import statements as s
from kestrel_runtime.lang.build_tickets import TicketBuilder
from kestrel_runtime.lang.build_triggers import TriggerBuilder
from kestrel_runtime.lang.errors import Slip
from kestrel_runtime.lang.literals import amount, choice, count, name, settings, slip
from kestrel_runtime.lang.tickets import Price, Ticket
from kestrel_runtime.lang.triggers import Amount, Trigger

MAX_ENTRIES = 1000

Setting = tuple[Token, Any]
Pairs = tuple[tuple[str, str], ...]


@v_args(inline=True)
class Builder(TriggerBuilder, TicketBuilder):
    def addressed(self, book: Token, statement: s.Statement) -> s.Statement:
        return evolve(statement, book=name(book.update(value=book[:-1].rstrip())))

    def setting(self, key: Token, value: Any = True) -> Setting:
        return key, value

    # Plans

    def plan(self, title: Token, *pairs: Setting) -> s.PlanDef:
        given = settings(pairs)
        for needed in ("budget", "ttl"):
            if needed not in given:
                raise slip(
                    title, f"{title} has no {needed}", f"Write PLAN {title} budget 0.5R ttl 15:30.", "incomplete"
                )
        budget = literals.positive(given["budget"])
        return s.PlanDef(name(title), budget, given["ttl"], given.get("regime", ()), given.get("priority", 0))

    def ttl(self, *parts: Token) -> s.Ttl:
        token = parts[-1]
        if parts[0] == "-":
            raise slip(parts[0], "a ttl runs forward", f"Write +{token}, or T-10 for ten minutes before the close.")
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

    def dte_setting(self, token: Token) -> Setting:
        return token.update(value="dte"), count(token, least=0, most=2000)

    def when(self, trigger: Trigger) -> c.When:
        return c.When(trigger)

    def do(self, ticket: Ticket) -> c.Do:
        return c.Do(ticket)

    def also(self, ticket: Ticket) -> c.Also:
        return c.Also(ticket)

    def reload(self, trigger: Trigger | None, ticket: Ticket) -> c.Reload:
        return c.Reload(trigger, ticket)

    def take_profit(self, gain: Amount, frac: Micro | None, price: Price | None) -> c.TakeProfit:
        return c.TakeProfit(gain, frac, price)

    def gain(self, sign: Token | None, token: Token) -> Amount:
        gain = amount(token, sign)
        if gain.value <= (ONE if gain.unit == "x" else 0):
            raise slip(token, "this is not a gain", "Write a multiple above 1, such as 2x, or a gain such as +50%.")
        return gain

    def frac(self, number: Token) -> Micro:
        return literals.positive(number) and literals.fraction(number)

    def stop(self, trail: Token | None, sign: Token | None, percent: Token, *pairs: Setting) -> c.Stop:
        given = settings(pairs)
        after, size = given.get("after"), literals.positive(percent) if trail else amount(percent, sign).value
        if size > 0 and not trail and not (sign and after):
            hint = f"Write STOP -{percent} for a loss, or STOP +{percent} after tp to lock in a gain."
            raise slip(percent, "a STOP is a loss on the entry price", hint)
        gain = _as_percent(after) if isinstance(after, Amount) else None
        held = literals.intraday(given["held"]) if "held" in given else None
        return c.Stop(size, bool(trail), gain, isinstance(after, Token), held)

    def exit(self, trigger: Trigger, frac: Micro | None, price: Price | None) -> c.Exit:
        return c.Exit(trigger, frac, price)

    def invalidate(self, trigger: Trigger) -> c.Invalidate:
        return c.Invalidate(trigger)

    def cancel_if(self, trigger: Trigger) -> c.CancelIf:
        return c.CancelIf(trigger)

    def repeat(self, entries: Token, stop: Token | None, every: Token | None) -> c.Repeat:
        return c.Repeat(count(entries, most=MAX_ENTRIES), bool(stop), literals.duration(every) if every else None)

    def then(self, plan: Token) -> c.Then:
        return c.Then(name(plan))

    # Views, Wakes, Grades and files

    def view(self, title: Token, budget: Token | None) -> s.ViewDef:
        return s.ViewDef(name(title), count(budget) if budget else None)

    def tape_pane(self, bar: Token, last: Token | None) -> c.Pane:
        return c.Pane("tape", bar=literals.duration(bar), last=count(last, most=500) if last else None)

    def chain_pane(self, dte: Token | None, width: Token | None) -> c.Pane:
        days = self.dte_setting(dte)[1] if dte else None
        return c.Pane("chain", dte=days, width=count(width, most=50) if width else None)

    def pane(self, word: Token) -> c.Pane:
        return c.Pane(word.lower())

    def wake(self, title: Token) -> s.WakeDef:
        return s.WakeDef(name(title))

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

    def pass_(self) -> s.Pass:
        return s.Pass()

    def note(self, text: Token) -> s.Note:
        return s.Note(literals.string(text))

    def confidence(self, number: Token) -> s.Confidence:
        return s.Confidence(literals.fraction(number))

    def show(self, view: Token) -> s.Show:
        return s.Show(name(view))

    def close(self, plan: Token, frac: Micro | None, price: Price | None) -> s.Close:
        return s.Close(name(plan), frac, price)

    def disarm(self, plan: Token) -> s.Disarm:
        return s.Disarm(name(plan))

    def stand_down(self) -> s.StandDown:
        return s.StandDown()

    def add(self, plan: Token) -> s.Add:
        return s.Add(name(plan))

    def size(self, plan: Token, quantity: Token) -> s.Size:
        return s.Size(name(plan), count(quantity))

    def next(self, delay: Token) -> s.Next:
        return s.Next(literals.intraday(delay))

    def escalate(self, cause: Token, text: Token) -> s.Escalate:
        return s.Escalate(choice(cause, "cause", s.ESCALATIONS), literals.string(text))

    def arm(self, plan: Token) -> s.Arm:
        return s.Arm(name(plan))

    def brief(self, text: Token, flags: tuple[Token, ...] | None) -> s.Brief:
        return s.Brief(literals.string(text), tuple(choice(flag, "flag", s.FLAGS) for flag in flags or ()))

    def set_regime(self, values: Pairs) -> s.Regime:
        return s.Regime(values)

    # Limits and the owner's acts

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
            raise slip(start, "these hours do not run forward", "Write hours 09:45-15:30.")
        return literals.clock(start), literals.clock(end)

    def coverage(self, *symbols: Token) -> s.Coverage:
        return s.Coverage(tuple(map(literals.symbol, symbols)))

    def allocate(self, book: Token, risk: Token) -> s.Allocate:
        return s.Allocate(name(book), amount(risk).value)

    def fund(self, risk: Token) -> s.Fund:
        return s.Fund(literals.positive(risk))

    def withdraw(self, risk: Token) -> s.Withdraw:
        return s.Withdraw(literals.positive(risk))

    def pause(self, book: Token | None) -> s.Pause:
        return s.Pause(name(book) if book else None)

    def resume(self, book: Token | None) -> s.Resume:
        return s.Resume(name(book) if book else None)

    def flatten(self, book: Token | None) -> s.Flatten:
        return s.Flatten(name(book) if book else None)

    def approve(self, number: Token) -> s.Approve:
        return s.Approve(count(number))

    def veto(self, number: Token) -> s.Veto:
        return s.Veto(count(number))


def _as_percent(gain: Amount) -> Micro:
    return (gain.value - ONE) * 100 if gain.unit == "x" else gain.value


def _period(token: Token) -> c.Period:
    (year, month, *day), (last_year, last_month, *last_day) = ([*map(int, end.split("-"))] for end in token.split(".."))
    wrong: Slip = slip(token, f"{token} is not a span of dates", "Write 2026-07-01..2026-08-31 or 2024-01..2026-06.")
    try:
        last = date(last_year, last_month, *(last_day or [monthrange(last_year, last_month)[1]]))
        period = c.Period(date(year, month, *(day or [1])), last)
    except ValueError:
        raise wrong from None
    if period.first.year < 1990 or period.last.year > 2099:
        raise slip(token, f"{token} is not between 1990 and 2099", "Check its years.")
    if period.first > period.last:
        raise wrong
    return period
