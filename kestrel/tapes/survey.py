"""What a tape holds, and what is wrong with it."""

from collections import Counter
from datetime import date

import numpy as np
from attrs import define, field

from kestrel.tapes.daily import is_daily
from kestrel.tapes.tape import Tape
from kestrel_runtime.base.units import DAY, Ns
from kestrel_runtime.market import calendar
from kestrel_runtime.market.batch import ABSENT, INVALID, Batch, Ints, Quotes
from kestrel_runtime.market.contracts import option, series, underlying
from kestrel_runtime.market.market import STALE_AFTER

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
        return sorted({contract.expiry for each in self.contracts if (contract := option(each.decode()))})

    @property
    def interval(self) -> Ns | None:
        return self.intervals.most_common(1)[0][0] if self.intervals else None


def survey(tape: Tape) -> list[SymbolSurvey]:
    found: dict[str, SymbolSurvey] = {}
    standing = dict(tape.manifest.standing)
    for batch in tape.as_read():
        stamps: dict[str, list[Ints]] = {}
        for tracks in batch.columns:
            for symbol, start, end in tracks.roots():
                own, rows = found.setdefault(owner := underlying(symbol), SymbolSurvey(owner)), tracks.rows(start, end)
                own.counts["quotes" if isinstance(rows, Quotes) else "trades"] += len(rows.ts)
                if symbol == owner:
                    own.prices += len(rows.ts)
                    own.priced_days.add(batch.day)
                else:
                    own.contracts.update(tracks.names[start:end].tolist())
                stamps.setdefault(owner, []).append(rows.ts)
        lifetimes = {owner: _time(found[owner], batch, np.unique(np.concatenate(ts))) for owner, ts in stamps.items()}
        for quotes in (each for each in batch.columns if each is batch.quotes):
            for symbol, start, end in quotes.roots():
                fresh_for = DAY if series(symbol) in standing else lifetimes[underlying(symbol)]
                lasts = quotes.edges[start + 1 : end + 1] - quotes.edges[start] - 1
                found[underlying(symbol)].counts.update(_faults(quotes.rows(start, end), lasts, batch.day, fresh_for))
    return [found[each] for each in sorted(found)]


def _time(own: SymbolSurvey, batch: Batch, stamps: Ints) -> Ns:
    """Note a day's interval and gaps. Returns how long a quote stays fresh on it."""
    today = calendar.session_by(batch.day)
    regular = stamps[(stamps >= today.open) & (stamps <= today.close)]
    steps = np.diff(regular if len(regular) > 1 else stamps)
    usual = int(np.median(steps)) if len(steps) else 0
    fresh_for = max(STALE_AFTER, 2 * usual)
    own.days.append(batch.day)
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
