"""Splits and dividends: from a `[[tape]]`, a vendor's columns or LEAN's factor files, checked against the prices."""

import csv
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

from attrs import evolve

from kestrel.tapes.rows import Announced
from kestrel.user.text_files import read_text
from kestrel_runtime.base.refusal import KestrelError
from kestrel_runtime.base.units import CENT, ONE, Usd
from kestrel_runtime.market.batch import ABSENT, Quotes, Trades
from kestrel_runtime.market.calendar import Session
from kestrel_runtime.market.splits import likely_split, shows
from kestrel_runtime.market.symbol_day import WILD, is_wider
from kestrel_runtime.spec import Action

OVERNIGHT = timedelta(31)
"""Over a longer hole, a price may well have doubled."""
PLAIN_TO_SEE = 1.2
"""A smaller split could hide in a night's move."""


def as_ratio(number: float) -> Fraction:
    """Vendors round a third to 0.333333."""
    return Fraction(number).limit_denominator(1000)


def factor_file(path: Path) -> Path | None:
    """Of a zip in LEAN's `equity/usa`."""
    folders = path.resolve().parents
    for market in folders[1:3] if path.suffix.lower() == ".zip" else ():
        name = path.stem if folders[1] == market else folders[0].name
        if market.parts[-2:] == ("equity", "usa") and (found := market / "factor_files" / f"{name}.csv").is_file():
            return found
    return None


def from_factors(path: Path) -> Iterator[Announced]:
    """Each row gives the factors that held up to and including its date."""
    try:
        rows = [
            (date.fromisoformat(row[0]), float(row[1]), float(row[2]), float([*row, ""][3] or 0))
            for row in csv.reader(read_text(path).split())
        ]
        for (day, price, split, close), (_, later_price, later_split, _) in pairwise(sorted(rows)):
            ratio, share = as_ratio(later_split / split), max(0, 1 - price / later_price)
            each = round(close * share / ratio * ONE / CENT) * CENT
            symbol, first_day = path.stem.upper(), day + timedelta(1)
            yield Announced(symbol, first_day, ratio if ratio != 1 else None, each, 0 if close else share)
    except (ValueError, IndexError, ArithmeticError):
        raise KestrelError("bad_tape", f"{path.name} is not a LEAN factor file", "Download it again.") from None


class Actions:
    """Follows each share's price from one day of the tape to the next."""

    def __init__(self) -> None:
        self._announced: dict[str, dict[date, Announced]] = defaultdict(dict)
        self._closes: dict[str, tuple[date, Usd]] = {}
        self.notes: list[str] = []

    def add(self, new: Announced) -> None:
        """What is said later about a day stands."""
        own = self._announced[new.symbol]
        old = own.get(new.day, new)
        paid = new if new.dividend or new.share else old
        own[new.day] = evolve(paid, ratio=new.ratio or old.ratio)

    def on(self, day: date, prices: Mapping[str, Sequence[Usd]]) -> tuple[Action, ...]:
        """`prices` are each share's first and last."""
        found = []
        for symbol, (first, last) in prices.items():
            before, close = self._closes.get(symbol, (None, 0))
            if before and (symbol in self._announced or likely_split(max(CENT, close) / first)):
                found.append(self._between(symbol, before, close, day, first))
            self._closes[symbol] = day, last
        return tuple(each for each in found if each.ratio != 1 or each.dividend)

    def _between(self, symbol: str, before: date, close: Usd, today: date, opening: Usd) -> Action:
        told = [each for day, each in sorted(self._announced.get(symbol, {}).items()) if before < day <= today]
        ratio, paid, jump = Fraction(1), Fraction(0), close / opening
        for each in told:
            ratio *= each.ratio or 1
            paid += each.dividend * ratio + round(each.share * close / CENT) * CENT
        is_near, is_real = today - before <= OVERNIGHT, ratio == 1 and any(each.ratio for each in told)
        is_adjusted = is_near and max(ratio, 1 / ratio) > PLAIN_TO_SEE and not shows(jump, ratio)
        rest = max(CENT, close - float(paid)) / opening / (1 if is_adjusted else ratio)
        if is_near and not is_real and (likely := likely_split(rest)):
            likely *= 1 if is_adjusted else ratio
            return Action(symbol, likely.numerator, likely.denominator, is_doubtful=True)
        if is_adjusted:
            self.notes.append(f"{symbol}'s prices do not jump at its split of {today}, so they are already adjusted")
            return Action(symbol, dividend=int(paid / ratio))
        return Action(symbol, ratio.numerator, ratio.denominator, int(paid / ratio))


def first_and_last(
    today: Session, traded: Mapping[str, Trades], quoted: Mapping[str, Quotes], symbol: str
) -> tuple[Usd, Usd] | None:
    """Of a share's prices in regular hours."""
    if bars := traded.get(symbol):
        priced = (bars.last > ABSENT) & (bars.ts >= today.open) & (bars.ts <= today.close)
        if priced.any():
            return int(bars.open[priced][0]), int(bars.last[priced][-1])
    if quotes := quoted.get(symbol):
        is_sane = (quotes.bid > ABSENT) & (quotes.bid <= quotes.ask) & ~is_wider(quotes.bid, quotes.ask, WILD)
        if len(bids := quotes.bid[is_sane & (quotes.ts >= today.open) & (quotes.ts <= today.close)]):
            return int(bids[0]), int(bids[-1])
    return None
