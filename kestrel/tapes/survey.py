"""What a tape holds, and what is wrong with it."""

from collections import Counter
from collections.abc import Iterator
from datetime import date
from itertools import chain
from typing import Any

import numpy as np
from attrs import define, field

from kestrel.tapes.daily import is_daily
from kestrel.tapes.sorting import in_order
from kestrel.tapes.stored import Stored, part
from kestrel.tapes.tape import Tape
from kestrel_runtime.base.units import DAY, Ns
from kestrel_runtime.market import calendar
from kestrel_runtime.market.batch import ABSENT, INVALID, Ints, Quotes
from kestrel_runtime.market.contracts import option, series, underlying
from kestrel_runtime.market.market import STALE_AFTER
from kestrel_runtime.market.tracks import STRIKE_DIGITS, Tracks, roots

MAX_GAPS = 20


@define
class Gap:
    start: Ns
    end: Ns


@define
class SymbolSurvey:
    """All that there is of one underlying and its options."""

    symbol: str
    days: list[date] = field(factory=list)
    prices: int = 0
    """Rows of the underlying itself."""
    priced_days: set[date] = field(factory=set)
    contracts: set[bytes] = field(factory=set)
    intervals: Counter[Ns] = field(factory=Counter)
    gaps: list[Gap] = field(factory=list)
    """The longest."""
    gap_count: int = 0
    counts: Counter[str] = field(factory=Counter)

    @property
    def expiries(self) -> list[date]:
        one_of_each = {each[:-STRIKE_DIGITS]: each for each in self.contracts}.values()
        return sorted({contract.expiry for each in one_of_each if (contract := option(each.decode()))})

    @property
    def interval(self) -> Ns | None:
        return self.intervals.most_common(1)[0][0] if self.intervals else None


def survey(tape: Tape) -> list[SymbolSurvey]:
    found: dict[str, SymbolSurvey] = {}
    standing = dict(tape.manifest.standing)
    for stored in (tape.days[each.day] for each in tape.manifest.every_day):
        day, stamps = stored.day, dict[str, Ints]()
        for symbol, tracks in chain(_by_root(stored.quotes), _by_root(stored.trades)):
            own, ts = found.setdefault(owner := underlying(symbol), SymbolSurvey(owner)), tracks.columns.ts
            own.counts["quotes" if isinstance(tracks.columns, Quotes) else "trades"] += len(ts)
            if symbol == owner:
                own.prices += len(ts)
                own.priced_days.add(day)
            else:
                own.contracts.update(tracks.names.tolist())
            stamps[owner] = in_order(np.append(stamps.get(owner, ts[:0]), ts))
        lifetimes = {owner: _time(found[owner], day, ts) for owner, ts in stamps.items()}
        for symbol, quotes in _by_root(stored.quotes):
            fresh_for = DAY if series(symbol) in standing else lifetimes[underlying(symbol)]
            found[underlying(symbol)].counts.update(_faults(quotes.columns, quotes.edges[1:] - 1, day, fresh_for))
    return [found[each] for each in sorted(found)]


def _by_root(stored: Stored | None) -> Iterator[tuple[str, Tracks[Any]]]:
    """A long day's root comes in several pieces."""
    for piece in stored.pieces() if stored else ():
        yield from ((symbol, part(piece, start, end)) for symbol, start, end in roots(piece.names))


def _time(own: SymbolSurvey, day: date, stamps: Ints) -> Ns:
    """Note a day's interval and gaps. Returns how long a quote stays fresh on it."""
    today = calendar.session_by(day)
    regular = stamps[(stamps >= today.open) & (stamps <= today.close)]
    steps = np.diff(regular if len(regular) > 1 else stamps)
    usual = int(np.median(steps)) if len(steps) else 0
    fresh_for = max(STALE_AFTER, 2 * usual)
    own.days.append(day)
    own.intervals.update([usual] if usual else [])
    if is_daily(stamps, today):
        own.intervals[DAY] += 1
        fresh_for = DAY
    else:
        edges = [today.open, *regular.tolist(), today.close]
        gaps = [Gap(edges[each], edges[each + 1]) for each in np.flatnonzero(np.diff(edges) > fresh_for)]
        own.gap_count += len(gaps)
        own.gaps = sorted(own.gaps + gaps, key=lambda gap: gap.start - gap.end)[:MAX_GAPS]
    return fresh_for


def _faults(quotes: Quotes, lasts: Ints, day: date, fresh_for: Ns) -> dict[str, int]:
    """`lasts` are the rows that end a symbol's."""
    today, following = calendar.session_by(day), np.roll(quotes.ts, -1)
    following[lasts] = today.close
    waits = np.minimum(following, today.close) - np.maximum(quotes.ts, today.open)
    found = {
        "crossed": (quotes.bid > quotes.ask) & (quotes.ask > ABSENT),
        "no_bid": quotes.bid == ABSENT,
        "no_ask": quotes.ask == ABSENT,
        "invalid": (quotes.bid == INVALID) | (quotes.ask == INVALID),
        "stale": waits > fresh_for,
    }
    return {name: int(each.sum()) for name, each in found.items()}
