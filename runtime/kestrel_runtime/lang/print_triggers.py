"""A trigger as text."""

from kestrel_runtime.base.units import decimal
from kestrel_runtime.lang import triggers as t
from kestrel_runtime.lang.print_values import show_amount, show_clock, show_duration, show_expiry

BINDING = {"+": 1, "-": 1, "*": 2, "/": 2}


def show_trigger(trigger: t.Trigger) -> str:
    match trigger:
        case t.Or(parts):
            return " OR ".join(_bracketed(part, t.Or) for part in parts)
        case t.And(parts):
            return " AND ".join(_bracketed(part, t.Or, t.And) for part in parts)
        case t.Not(inner):
            return f"NOT {_bracketed(inner, t.Or, t.And, t.Not)}"
        case t.Held(inner, window) | t.Within(inner, window):
            word = "held" if isinstance(trigger, t.Held) else "within"
            return f"{_bracketed(inner, t.Or, t.And, t.Not, t.Held, t.Within)} {word} {show_duration(window)}"
        case t.Compare(left, op, right):
            return f"{show_operand(left)} {op} {show_operand(right)}"
        case t.Flag(term):
            return show_term(term)
        case t.TimeIs(op, minute):
            return f"time {op} {show_clock(minute)}"
        case t.At(minutes):
            return f"at {', '.join(map(show_clock, minutes))}"
        case t.DayIs(days):
            return f"day {','.join(days)}"
        case t.BeforeClose(minutes):
            return f"T-{minutes}"
        case t.Phase(name):
            return f"phase {name}"


def _bracketed(trigger: t.Trigger, *looser: type) -> str:
    return f"({show_trigger(trigger)})" if isinstance(trigger, looser) else show_trigger(trigger)


def show_operand(operand: t.Operand) -> str:
    match operand:
        case t.Amount():
            return show_amount(operand)
        case t.Percentile(rank):
            return f"p{rank}"
        case t.Series(term):
            return show_term(term)
        case t.Arithmetic(left, op, right):
            return f"{_bound(left, BINDING[op])} {op} {_bound(right, BINDING[op] + 1)}"
        case t.Call(function, arguments):
            return f"{function}({', '.join(map(show_operand, arguments))})"


def _bound(operand: t.Operand, binding: int) -> str:
    is_looser = isinstance(operand, t.Arithmetic) and BINDING[operand.op] < binding
    return f"({show_operand(operand)})" if is_looser else show_operand(operand)


def show_term(term: t.Term) -> str:
    if term.at_entry:
        return f"entry.{show_term(t.moving(term))}"
    if t.is_past(term):
        return (
            f"was({show_term(t.present(term))}, {show_duration(term.ago) if term.ago else show_clock(term.as_at or 0)})"
        )
    if term.plan:
        return f"plan({term.plan}).{term.name}"
    if term.part in ("until", "since"):
        return f"{term.part}({term.name})"
    name = f"{term.symbol}.{term.name}" if term.symbol else term.name
    if term.expiry or term.delta:
        option = term.delta and f"{decimal(abs(term.delta))}d {'C' if term.delta > 0 else 'P'}"
        return f"{name}({', '.join(filter(None, [option or '', show_expiry(term.expiry) if term.expiry else '']))})"
    if not term.window:
        return name
    more = ([decimal(term.deviations)] if term.deviations else []) + ["forming"] * term.is_forming
    return f"{name}({', '.join([*map(str, term.periods), show_duration(term.window), *more])})"
