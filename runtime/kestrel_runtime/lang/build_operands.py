"""The grammar's terms, numbers and arithmetic as tree nodes."""

import re
from typing import Any

from attrs import evolve, frozen
from lark import Token, Transformer, v_args

from kestrel_runtime.base.refusal import suggest
from kestrel_runtime.lang import literals
from kestrel_runtime.lang import triggers as t
from kestrel_runtime.lang.errors import LineError
from kestrel_runtime.lang.literals import fault
from kestrel_runtime.lang.measures import measure
from kestrel_runtime.lang.print_triggers import show_operand
from kestrel_runtime.lang.terms import OF_ANOTHER_PLAN, OPTION_PRICES, PLAN_FACTS, TERMS, USUAL_MACD, Measure, Source

MAX_OPERATORS = 32
MAX_DAYS_AGO = 60
OF_THE_MARKET = (Source.SIGNAL, Source.CHAIN)
CALLS = {
    "abs": "abs(spot - VWAP)",
    "min": "min(open, prev-close)",
    "max": "max(open, prev-close)",
    "round": "round(spot, 5)",
}
HINTS = {
    "+": "Add like to like, as in spot + 5, open + 0.3% or iv + 2%.",
    "*": "Multiply by a number or a ratio, as in 2 * atr(14, 1d) or spot * (QQQ.spot / QQQ.open).",
    "/": "Divide by a number, or like by like, as in (HOD - LOD) / open.",
}
SPELLINGS = {name.lower(): name for name in TERMS}


@frozen
class Placed:
    """An operand, and the token that an error about it points at."""

    operand: t.Operand
    token: Token
    operators: int = 0
    has_abs: bool = False


@frozen
class OfAnOption:
    """The arguments of `iv(25d P, 30dte)`."""

    expiry: t.Expiry | None
    delta: int | None


Part = Placed | t.Trigger
"""What brackets may hold."""


@v_args(inline=True)
class OperandBuilder(Transformer[Token, Any]):
    def level(self, part: Part) -> t.Operand:
        if isinstance(part, Placed) and measure(part.operand) in (Measure.PRICE, Measure.BARE, Measure.ANY):
            return part.operand
        column = part.token.column if isinstance(part, Placed) else None
        raise LineError("mismatch", "a level is a price", "Write one such as spot - 5 or or-low(15m).", column)

    def arithmetic(self, first: Part, op: Token, second: Part) -> Placed:
        left, right = number(first, op), number(second, op)
        operators = _operators(op, left, right)
        if op == "/" and isinstance(right.operand, t.Amount) and not right.operand.value:
            raise fault(right.token, "this divides by zero", "Write a number above zero.")
        whole = _joined(left.operand, str(op), right.operand)
        if not measure(whole):
            reason = f"{described(left.operand)} and {described(right.operand)}"
            raise fault(op, reason, HINTS.get(op, HINTS["+"]), "mismatch")
        return Placed(whole, left.token, operators, left.has_abs or right.has_abs)

    def call(self, word: Token, *parts: Part) -> Placed:
        given, name = [number(each, word) for each in parts], word.lower()
        whole, hint = t.Call(name, tuple(each.operand for each in given)), f"Write {CALLS[name]}."
        operators, has_abs = _operators(word, *given), any(each.has_abs for each in given)
        if len(given) != (1 if name == "abs" else 2):
            raise fault(word, f"{name} is not written this way", hint, "syntax")
        if name == "abs" and has_abs:
            raise fault(word, "one abs may not be inside another", "Compare twice, and join with OR.", "too_large")
        if name == "round" and not (isinstance(step := given[1].operand, t.Amount) and step.value > 0):
            raise fault(given[1].token, "round needs a step above zero", hint)
        if not measure(whole):
            raise fault(
                word, " and ".join(map(described, whole.arguments)), f"Give it like with like. {hint}", "mismatch"
            )
        return Placed(whole, word, operators, has_abs or name == "abs")

    def was(self, word: Token, part: Part, when: Token) -> Placed:
        operand = number(part, word).operand
        source = t.meaning(operand.term).source if isinstance(operand, t.Series) else None
        if not isinstance(operand, t.Series) or t.is_past(operand.term) or source not in OF_THE_MARKET:
            hint = "It takes one term of the market's, as in was(iv, 30m) or was(spot, 10:00)."
            raise fault(word, f"was cannot read {show_operand(operand)[:80]}", hint, "mismatch")
        if when.type == "CLOCK":
            if (minute := literals.clock(when)) >= 16 * 60:
                raise fault(when, f"the market is closed at {when}", "Write a time from 09:30 to 15:59.")
            return Placed(t.Series(evolve(operand.term, as_at=minute)), word)
        ago = literals.duration(when)
        if ago.in_days and source == Source.CHAIN:
            raise fault(
                when, "earlier days' options are not kept", "Write part of a day, as in was(iv, 30m).", "mismatch"
            )
        if ago.in_days and ago.count > MAX_DAYS_AGO:
            raise fault(when, "this is too long ago", f"The limit is {MAX_DAYS_AGO}d.", "too_large")
        return Placed(t.Series(evolve(operand.term, ago=ago)), word)

    def constant(self, sign: Token | None, number: Token) -> Placed:
        return Placed(literals.amount(number, sign), number)

    def offset(self, sign: Token, number: Token) -> t.Amount:
        return literals.amount(number, sign)

    def percentile(self, token: Token) -> Placed:
        return Placed(t.Percentile(literals.count(token, most=99)), token)

    def arguments(self, *tokens: Token) -> tuple[Token, ...]:
        return tokens

    def of_an_option(self, *parts: Any) -> OfAnOption:
        *strike, expiry = parts
        delta = literals.delta(strike[0]) * (1 if strike[1][0] in "cC" else -1) if strike else None
        return OfAnOption(expiry and expiry[1], delta)

    def term(self, source: Token | None, word: Token, arguments: tuple[Token, ...] | OfAnOption | None) -> Placed:
        if isinstance(arguments, OfAnOption):
            (term,) = t.operand_terms(self.term(source, word, None).operand)
            if term.name != "iv" and (term.name not in ("expected-move", "straddle") or arguments.delta):
                hint = "Write iv(30dte), iv(25d P, 30dte) or expected-move(30dte)."
                raise fault(word, f"{word} is not written this way", hint, "syntax")
            return Placed(t.Series(evolve(term, expiry=arguments.expiry, delta=arguments.delta)), word)
        if word.lower() in OPTION_PRICES:
            hint = "A trigger reads the underlying, as in spot > 500. TP and STOP act on the option's own price."
            hint += " To wait for a tight quote, end the ticket with spread 5c." * (word.lower() in ("bid", "ask"))
            raise fault(word, f"a trigger cannot read {word}", hint, "unknown_name")
        if name := SPELLINGS.get(word.lower()):
            return Placed(t.Series(_built_in(name, source, word, arguments or ())), word)
        if source or arguments:
            written = f"{source or ''}{word}" if source and re.match("(?i)short|long", source) else word
            raise fault(word, f"there is no term called {written}", suggest(written, TERMS), "unknown_name")
        return _own_series(word, "value")

    def at_entry(self, prefix: Token, placed: Placed) -> Placed:
        (term,) = t.operand_terms(placed.operand)
        if (word := t.meaning(term)).source in (Source.POSITION, Source.BOOK) or word.measure == Measure.TRUTH:
            hint = "It keeps a number of the market's, as in entry.LOD. What was paid or received is debit or credit."
            raise fault(placed.token, f"entry. cannot keep {placed.token}", hint, "mismatch")
        return Placed(t.Series(evolve(term, at_entry=True)), prefix)

    def days_from(self, part: Token, word: Token) -> Placed:
        return _own_series(word, part.lower())

    def plan_fact(self, plan: Token, word: Token) -> Placed:
        term = t.Term(literals.choice(word, "fact of a Plan", PLAN_FACTS | OF_ANOTHER_PLAN), plan=literals.name(plan))
        return Placed(t.Series(term), word)


def number(part: Part, beside: Token) -> Placed:
    if not isinstance(part, Placed):
        reason = f"what stands beside {beside} is already true or false"
        raise fault(beside, reason, "Join comparisons with AND or OR.", "mismatch")
    if measure(part.operand) == Measure.TRUTH:
        raise fault(part.token, f"{part.token} is already true or false", "Write it alone, or after NOT.", "mismatch")
    return part


def described(operand: t.Operand) -> str:
    return f"{show_operand(operand)[:80]} is {measure(operand)}"


def _operators(op: Token, *given: Placed) -> int:
    """How many there are, with this one."""
    if (operators := sum(each.operators for each in given) + 1) > MAX_OPERATORS:
        raise fault(op, "this sum is too long", f"The limit is {MAX_OPERATORS} operators.", "too_large")
    if any(isinstance(each.operand, t.Percentile) for each in given):
        raise fault(op, "a percentile takes no arithmetic", "Write it alone, as in velocity(1m) > p99.", "mismatch")
    return operators


def _joined(left: t.Operand, op: str, right: t.Operand) -> t.Arithmetic:
    """What is added or taken away has no sign of its own, so that there is one way to print it."""
    if op in "+-" and isinstance(right, t.Amount):
        signed = -right.value if op == "-" else right.value
        return t.Arithmetic(left, "-" if signed < 0 else "+", t.Amount(abs(signed), right.unit))
    return t.Arithmetic(left, op, right)


def _own_series(word: Token, part: str) -> Placed:
    return Placed(t.Series(t.Term(literals.name(word).lower(), part=part, column=word.column)), word)


def _built_in(name: str, source: Token | None, word: Token, arguments: tuple[Token, ...]) -> t.Term:
    if arguments and arguments[-1].type == "FORMING":
        term = _built_in(name, source, word, arguments[:-1])
        if not (TERMS[name].is_study and t.is_by_the_day(term)) or term.is_forming:
            raise fault(arguments[-1], "only a study of daily bars has a forming bar", "Write rsi(2, 1d, forming).")
        return evolve(term, is_forming=True)
    meaning, kinds = TERMS[name], [each.type for each in arguments]
    if kinds not in map(_kinds, meaning.forms):
        hint = f"Write {' or '.join(name + form for form in meaning.forms)}."
        raise fault(word, f"{name} is not written this way", hint, "syntax")
    if source and meaning.source != Source.SIGNAL:
        raise fault(source, f"{name} belongs to {meaning.source}", f"Write {name} without a symbol.", "mismatch")
    symbol = literals.symbol(source) if source else None
    if not arguments:
        return t.Term(name, symbol)
    place = kinds.index("DURATION")
    periods = tuple(literals.count(each, most=1000) for each in arguments[:place])
    if name == "hv" and periods[0] < 2:
        raise fault(arguments[0], "one return has no deviation", "Write hv(20, 1d).")
    if name.startswith("macd"):
        periods = periods or USUAL_MACD
        if periods[0] >= periods[1]:
            raise fault(arguments[0], "the fast average must be the shorter", f"Write {name}{meaning.forms[1]}.")
    deviations = literals.positive(arguments[-1]) if arguments[place + 1 :] else None
    return t.Term(name, symbol, periods, _window(name, arguments[place]), deviations)


def _kinds(form: str) -> list[str]:
    """An expiry is read by another rule, so a form with one matches nothing here."""
    parts = re.findall(r"[\w.]+", form)
    return ["NUMBER" if each[-1].isdigit() else "DURATION" if each[-1] in "smhd" else each for each in parts]


def _window(name: str, token: Token) -> t.Duration:
    window = literals.intraday(token) if name.startswith("or-") else literals.duration(token)
    if name == "iv-rank" and not (window.in_days and window.count > 1):
        raise fault(token, "IV is ranked over days", "Write iv-rank(20d), or iv-rank alone for a year.")
    if (TERMS[name].is_study or name == "volume") and window.in_days and window.count > 1:
        raise fault(token, "a bar is at most one day long", "Write 1d, or a part of a day such as 5m.")
    return window
