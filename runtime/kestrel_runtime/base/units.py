"""Integers for everything that is compared or recorded, and how they read as text."""

from decimal import Decimal

Ns = int
"""Nanoseconds: a length of time, or a moment of tape time counted from 1970 UTC."""
Usd = int
"""Millionths of a dollar: a price or a sum of money."""
Micro = int
"""Millionths of anything else: an R, a percent, a fraction."""

ONE = 1_000_000
CENT = ONE // 100

MILLISECOND = 1_000_000
SECOND = 1000 * MILLISECOND
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR


def millionths(number: str | float) -> Micro:
    return round(Decimal(str(number)) * ONE)


def decimal(value: Micro, places: int = 0) -> str:
    """The exact value, with at least `places` digits after the point."""
    whole, part = divmod(abs(value), ONE)
    digits = f"{part:06}".rstrip("0").ljust(places, "0")
    return f"{'-' if value < 0 else ''}{whole}{'.' if digits else ''}{digits}"


def premium(value: Usd) -> str:
    return decimal(value, 2)


def dollars(value: Usd) -> str:
    cents = (abs(value) + CENT // 2) // CENT
    return f"{'-' if value < 0 and cents else ''}${cents // 100:,}.{cents % 100:02}"


def span(length: Ns) -> str:
    """A length of time such as `1h 5m`, to its two largest units."""
    if length < SECOND:
        return f"{length // MILLISECOND}ms"
    hours, minutes, seconds = length // HOUR, length % HOUR // MINUTE, length % MINUTE // SECOND
    parts = [(hours, "h"), (minutes, "m")] if hours else [(minutes, "m"), (seconds, "s")]
    return " ".join(f"{count}{unit}" for count, unit in parts if count)


def share_of(amount: int, fraction: Micro) -> int:
    """That fraction of a quantity, rounded up."""
    return -(-amount * fraction // ONE)
