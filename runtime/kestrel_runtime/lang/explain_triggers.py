"""A trigger in plain English."""

from kestrel_runtime.base.units import ONE, decimal
from kestrel_runtime.lang import triggers as t
from kestrel_runtime.lang.print_triggers import BINDING
from kestrel_runtime.lang.print_values import show_amount, show_clock
from kestrel_runtime.lang.terms import USUAL_RANK_DAYS

OPERATORS = {"+": "plus", "-": "minus", "*": "times", "/": "divided by"}
FUNCTIONS = {
    "abs": "the size of {}",
    "min": "the lower of {} and {}",
    "max": "the higher of {} and {}",
    "round": "{} rounded to the nearest {}",
}
RELATIONS = {">": "is above", ">=": "is at or above", "<": "is below", "<=": "is at or below"}
TIMES = {">": "it is after {}", ">=": "it is {} or later", "<": "it is before {}", "<=": "it is {} or earlier"}
PHASES = {"open": "the day's first 30 minutes", "mid": "the middle of the day", "close": "the day's last 30 minutes"}
UNITS = {"s": "second", "m": "minute", "h": "hour", "d": "trading day"}


def explain_offset(offset: t.Amount) -> str:
    return f" {'minus' if offset.value < 0 else 'plus'} {show_amount(offset).lstrip('-').replace('c', ' cents')}"


def explain_trigger(trigger: t.Trigger) -> str:
    match trigger:
        case t.And(parts) | t.Or(parts):
            return (" and " if isinstance(trigger, t.And) else " or ").join(map(_nested, parts))
        case t.Not(inner):
            return f"it is not so that {_nested(inner)}"
        case t.Held(inner, window):
            return f"{_timed(inner)} for {explain_duration(window)} running"
        case t.Within(inner, window):
            return f"{_timed(inner)} at some point in the last {explain_duration(window)}"
        case t.Compare(left, op, right):
            return f"{explain_operand(left)} {RELATIONS.get(op, op)} {explain_operand(right)}"
        case t.Flag(term):
            return _term(term)
        case t.TimeIs(op, minute):
            return TIMES[op].format(show_clock(minute))
        case t.At(minutes):
            return f"it has just turned {' or '.join(map(show_clock, minutes))}"
        case t.DayIs(days):
            return f"the day is {' or '.join(day.title() for day in days)}"
        case t.BeforeClose(minutes):
            return f"the close is at most {plural(minutes, 'minute')} away"
        case t.Phase(name):
            return f"it is {PHASES[name]}"


def _nested(trigger: t.Trigger) -> str:
    return f"({explain_trigger(trigger)})" if isinstance(trigger, t.And | t.Or | t.Not) else explain_trigger(trigger)


def _timed(inner: t.Trigger) -> str:
    return f"({explain_trigger(inner)})" if isinstance(inner, t.Held | t.Within) else _nested(inner)


def explain_operand(operand: t.Operand) -> str:
    match operand:
        case t.Amount(value, unit) if unit in UNITS:
            return f"{decimal(value)} {UNITS[unit]}{'s' if value != ONE else ''}"
        case t.Amount():
            return show_amount(operand).replace("c", " cents")
        case t.Percentile(rank):
            return f"percentile {rank} of its own past"
        case t.Series(term):
            return _term(term)
        case t.Arithmetic(left, op, right):
            is_a_run = isinstance(left, t.Arithmetic) and BINDING[left.op] == BINDING[op]
            return f"{explain_operand(left) if is_a_run else _grouped(left)} {OPERATORS[op]} {_grouped(right)}"
        case t.Call(function, arguments):
            return FUNCTIONS[function].format(*map(_grouped, arguments))


def _grouped(operand: t.Operand) -> str:
    """English has no order of operations."""
    return f"({explain_operand(operand)})" if isinstance(operand, t.Arithmetic | t.Call) else explain_operand(operand)


def _term(term: t.Term) -> str:
    if term.at_entry:
        return f"{_term(t.moving(term)).removesuffix(' so far')} as it stood at the first fill"
    if t.is_past(term):
        when = f"{explain_duration(term.ago)} before" if term.ago else f"at {show_clock(term.as_at or 0)} today"
        when = f"at the end of the day {when}" if term.ago and term.ago.in_days else when
        return f"{_term(t.present(term)).removesuffix(' so far')} as it stood {when}"
    words = t.meaning(term).english.format(
        name=term.plan or term.name,
        periods=", ".join(map(str, term.periods)),
        back=f"{_ordinal(term.periods[0])} " if term.periods[:1] > (1,) else "",
        finished="" if term.is_forming else "finished ",
        window=explain_duration(term.window or t.Duration(USUAL_RANK_DAYS, "d")),
        strike=f"{decimal(abs(term.delta))}-delta {'call' if term.delta > 0 else 'put'}"
        if term.delta
        else "at-the-money",
        expiry=explain_expiry(term.expiry) if term.expiry else "the first expiry that it trades",
        deviations=f" at {decimal(term.deviations)} deviations" if term.deviations else "",
    )
    words += " (with today's so far)" * term.is_forming
    if term.name == "hv" and term.window and not term.window.in_days:
        words += f" (today's only, so unknown until {term.periods[0] + 1} have finished)"
    return f"{words} in {term.symbol}" if term.symbol else words


def _ordinal(number: int) -> str:
    return f"{number}{'th' if number % 100 in (11, 12, 13) else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"


def explain_duration(duration: t.Duration) -> str:
    return plural(duration.count, UNITS[duration.unit])


def explain_expiry(expiry: t.Expiry | None) -> str:
    if expiry is None:
        return "the nearest expiry"
    if expiry.is_nearest:
        return f"the expiry nearest to {plural(expiry.days, 'day')} away"
    return f"the first expiry at least {plural(expiry.days, 'day')} away" if expiry.days else "today's expiry only"


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' if count != 1 else ''}"
