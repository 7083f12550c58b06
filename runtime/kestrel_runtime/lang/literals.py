"""Turn single tokens into values, refusing those that are out of range."""

import re
from collections.abc import Collection
from typing import Any

from lark import Token

from kestrel_runtime.base.refusal import suggest
from kestrel_runtime.base.units import ONE, Micro, millionths
from kestrel_runtime.lang.errors import LineError
from kestrel_runtime.lang.triggers import Amount, Duration

MAX_NAME = 64
LONGEST = {"s": 86_400, "m": 1440, "h": 24, "d": 1000}

_NUMBER = re.compile(r"([\d.]+)(\D*)")


def fault(token: Token, reason: str, hint: str, code: str = "bad_value") -> LineError:
    return LineError(code, reason, hint, token.column)


def amount(token: Token, sign: str | None = None) -> Amount:
    digits, unit = _NUMBER.findall(token)[0]
    whole, _, part = digits.partition(".")
    if len(whole) > 9 or len(part) > 6:
        raise fault(token, "this number has too many digits", "Use at most nine before the point and six after it.")
    value = millionths(digits)
    return Amount(-value if sign == "-" else value, unit.lower().replace("r", "R"))


def positive(token: Token) -> Micro:
    if not (value := amount(token).value):
        raise fault(token, f"{token} is zero", "Write a number above zero.")
    return value


def fraction(token: Token) -> Micro:
    if (value := amount(token).value) > ONE:
        raise fault(token, f"{token} is more than the whole", "Write a fraction between 0 and 1, such as 0.5.")
    return value


def count(token: Token, least: int = 1, most: int = 1_000_000) -> int:
    whole, part = divmod(amount(token).value, ONE)
    if part or not least <= whole <= most:
        raise fault(token, f"{token} is out of range here", f"Write a whole number from {least} to {most:,}.")
    return whole


def duration(token: Token) -> Duration:
    unit = token[-1].lower()
    return Duration(count(token, most=LONGEST[unit]), unit)


def intraday(token: Token) -> Duration:
    if (length := duration(token)).in_days:
        raise fault(token, "this duration is measured within one day", "Write it in s, m or h, such as 90s.")
    return length


def delta(token: Token) -> Micro:
    if token[-1] not in "dD" or positive(token) >= 100 * ONE:
        raise fault(token, f"{token} is not a strike", "A delta is written from 1d to 99d.")
    return positive(token)


def clock(token: Token) -> int:
    hour, minute = map(int, token.split(":"))
    if minute > 59 or not 9 * 60 + 30 <= hour * 60 + minute <= 16 * 60 + 15:
        hint = "Times are New York time on a 24-hour clock, from 09:30 to 16:15."
        raise fault(token, f"{token} is not a time of the trading day", hint)
    return hour * 60 + minute


def name(token: Token) -> str:
    if len(token) > MAX_NAME:
        raise fault(token, f"this name has {len(token)} characters", f"Use at most {MAX_NAME}.", "too_large")
    return str(token)


def symbol(token: Token) -> str:
    ticker = token.upper().rstrip(".")
    if len(ticker) > 8:
        hint = "Name an underlying or an option root, such as SPY. A ticket chooses the contract."
        raise fault(token, f"{ticker} is not a ticker", hint)
    return ticker


def choice(token: Token, what: str, choices: Collection[str]) -> str:
    """The choice as it is spelt in `choices`, whatever its letter case in the text."""
    for known in choices:
        if known.lower() == token.lower():
            return known
    raise fault(token, f"there is no {what} called {token}", suggest(token, choices), "unknown_name")


def string(token: Token) -> str:
    return re.sub(r'\\(["\\])', r"\1", token[1:-1])


def settings(pairs: tuple[tuple[Token, Any], ...]) -> dict[str, Any]:
    found = {}
    for key, value in pairs:
        if key.lower() in found:
            raise fault(key, f"{key} is given twice", "Keep one.", "repeated")
        found[key.lower()] = value
    return found
