"""The grammar's trigger rules as tree nodes, with the checks that keep a comparison meaningful."""

from attrs import evolve
from lark import Token, v_args

from kestrel_runtime.lang import literals
from kestrel_runtime.lang import triggers as t
from kestrel_runtime.lang.build_operands import OperandBuilder, Part, Placed, described, number
from kestrel_runtime.lang.literals import fault
from kestrel_runtime.lang.measures import measure, shared
from kestrel_runtime.lang.print_triggers import show_operand
from kestrel_runtime.lang.terms import Measure, Source

EXAMPLES: dict[Measure | None, str] = {
    Measure.PRICE: "500.25",
    Measure.PERCENT: "0.3%",
    Measure.RISK: "-0.5R",
    Measure.SCORE: "30",
    Measure.TIME: "45m",
}


@v_args(inline=True)
class TriggerBuilder(OperandBuilder):
    def trigger(self, part: Part) -> t.Trigger:
        return _truth(part)

    def any_of(self, *parts: Part) -> t.Or:
        return t.Or(tuple(map(_truth, parts)))

    def all_of(self, *parts: Part) -> t.And:
        return t.And(tuple(map(_truth, parts)))

    def negate(self, inner: Part) -> t.Not:
        return t.Not(_truth(inner))

    def held(self, inner: Part, window: Token) -> t.Held:
        return t.Held(_truth(inner), literals.intraday(window))

    def within(self, inner: Part, window: Token) -> t.Within:
        return t.Within(_truth(inner), literals.intraday(window))

    def compare(self, first: Part, op: Token, second: Part) -> t.Compare:
        left, right = number(first, op).operand, number(second, op).operand
        left, right = _in_days(left, right), _in_days(right, left)
        _check_sides(left, op, right)
        return t.Compare(left, str(op) if op.type == "COMPARISON" else f"crosses {op.lower()}", right)

    def at_times(self, *clocks: Token) -> t.At:
        return t.At(tuple(sorted(set(map(literals.clock, clocks)))))

    def time_is(self, op: Token, clock: Token) -> t.TimeIs:
        return t.TimeIs(str(op), literals.clock(clock))

    def day_is(self, days: tuple[Token, ...]) -> t.DayIs:
        return t.DayIs(tuple(literals.choice(day, "weekday", t.WEEKDAYS) for day in days))

    def phase(self, name: Token) -> t.Phase:
        return t.Phase(literals.choice(name, "phase", t.PHASES))

    def before_close(self, token: Token) -> t.BeforeClose:
        return t.BeforeClose(literals.count(token, most=390))

    def words(self, *words: Token) -> tuple[Token, ...]:
        return words


def _truth(part: Part) -> t.Trigger:
    if not isinstance(part, Placed):
        return part
    match operand := part.operand:
        case t.Series(term) if term.part == "value":
            return t.Flag(evolve(term, part="today"))
        case t.Series(term) if measure(operand) == Measure.TRUTH:
            return t.Flag(term)
        case t.Amount() | t.Percentile():
            raise fault(part.token, f"{part.token} is not true or false", "Compare, as in spot > 500.", "mismatch")
    hint = f"Compare it, as in {show_operand(operand)[:80]} > {EXAMPLES.get(measure(operand), '1')}."
    raise fault(part.token, f"{described(operand)}, and not true or false", hint, "mismatch")


def _in_days(side: t.Operand, other: t.Operand) -> t.Operand:
    """Beside a count of days, 2d is 2."""
    match side, other:
        case t.Amount(value, "d"), t.Series(term) if term.part in ("until", "since") or term.name == "dte":
            return t.Amount(value)
    return side


def _check_sides(left: t.Operand, op: Token, right: t.Operand) -> None:
    if len({each.plan for each in t.terms(t.Compare(left, op, right)) if t.reads_another_position(each)}) > 1:
        hint = "Give each its own comparison, or add their results: plan(a).pnl + plan(b).pnl."
        raise fault(op, "this reads the positions of two Plans", hint, "mismatch")
    series, other = (left, right) if any(t.operand_terms(left)) else (right, left)
    if not any(t.operand_terms(series)) or isinstance(left, t.Percentile):
        raise fault(op, "there is no series to the left of this", "Start with a term, as in spot > 500.", "mismatch")
    if isinstance(other, t.Percentile):
        if not _has_percentiles(series):
            hint = "A percentile ranks a plain market term, as in velocity(1m) > p99."
            raise fault(op, f"there is no percentile of {show_operand(series)[:80]}", hint, "mismatch")
    elif not shared(left, right):
        if any(t.operand_terms(other)):
            raise fault(op, f"{described(left)} and {described(right)}", "Compare like with like.", "mismatch")
        hint = f"Compare it with a number such as {EXAMPLES.get(measure(series), '1')}."
        raise fault(op, f"{described(series)}, and this number is not", hint, "mismatch")


def _has_percentiles(operand: t.Operand) -> bool:
    if not isinstance(operand, t.Series) or t.is_by_the_day(operand.term) or t.is_past(operand.term):
        return False
    return t.meaning(operand.term).source in (Source.SIGNAL, Source.CHAIN)
