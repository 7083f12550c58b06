"""The holdings, by one rule: the latest export, as of its moment, plus what statements show after it.

Whatever cannot be placed before or after that moment makes them unknown. A later export always places it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, timedelta
from functools import cached_property
from typing import Literal

from attrs import evolve, frozen

from kestrel_runtime.base.units import Ns, decimal, dollars, premium
from kestrel_runtime.deck import events as d
from kestrel_runtime.deck.match_fills import Claim, Match, match
from kestrel_runtime.deck.merge_statements import Lot, Shown, ShownRow, merge
from kestrel_runtime.deck.rebalance import after
from kestrel_runtime.market import calendar

Window = tuple[Ns, Ns]
AGAIN = "Export the holdings again"


@frozen
class Accounts:
    """What a deck has been told. All else here follows from it."""

    exports: tuple[d.HoldingsImported, ...] = ()
    """As they were read."""
    statements: tuple[d.StatementTaken, ...] = ()
    claims: tuple[Claim, ...] = ()

    @cached_property
    def _by_age(self) -> list[d.HoldingsImported]:
        return sorted(self.exports, key=lambda each: (bool(each.digest), each.as_of))

    @property
    def export(self) -> d.HoldingsImported:
        return self._by_age[-1] if self.exports else d.HoldingsImported(d.Holdings(0, {}), ())

    @cached_property
    def shown(self) -> Shown:
        by_lot = defaultdict[Lot, list[Claim]](list)
        for claim in self.claims:
            by_lot[claim.lot].append(claim)
        latest = {each.digest: each for each in self.statements}.values()
        return merge(latest, lambda day, lot: [x.execution for x in by_lot[lot] if x.first_day <= day <= x.last_day])

    @cached_property
    def matches(self) -> list[Match]:
        return match(self.claims, self.shown.lines)

    @cached_property
    def holdings(self) -> d.Holdings:
        shares, cash = Counter(self.export.holdings.shares), self.export.holdings.cash
        for row in (line.row for line, (earliest, _) in self._windows.items() if earliest >= self.export.as_of):
            shares[row.symbol] += _gain(row)
            cash += row.cash
        return d.Holdings(cash, {symbol: shares[symbol] for symbol in sorted(shares) if shares[symbol]})

    @cached_property
    def awaited(self) -> list[Match]:
        """Reported since the export, and too recent for any statement to have."""
        return [x for x in self._unproven if x.claims[0].approved >= self.export.as_of and self.proof(x) == "awaited"]

    @cached_property
    def expected(self) -> d.Holdings:
        """The holdings, if the awaited fills are true."""
        whole = [claim.execution for each in self.awaited if not each.lines for claim in each.claims]
        parts = [evolve(each.claims[-1].execution, qty=each.short) for each in self.awaited if each.lines]
        return after(self.holdings, whole + parts)

    @cached_property
    def unknown(self) -> list[str]:
        """Why the holdings may be wrong, each with its remedy."""
        reasons = (self._unplaced_rows(), self._unproven_fills(), self._contradictions(), self._gaps())
        return list(dict.fromkeys(reason for each in reasons for reason in each))

    @property
    def assumed(self) -> list[str]:
        moment, found = self.export.as_of, []
        if self.exports and self.exports[-1] is not self.export:
            found.append(f"the holdings file is as of {when(self.exports[-1].as_of)}, and a later export stands")
        for line in (line for each in self.matches if not each.claims for line in each.lines):
            earliest, latest = self._windows[line]
            if not line.row.ts and calendar.at(line.row.day) < moment < min(line.seen, calendar.end_of(line.row.day)):
                found += [f"{told(line.row)} is taken to be in regular hours"] * (not earliest < moment < latest)
        return found

    def proof(self, found: Match) -> Literal["awaited", "doubtful", "disproved"]:
        """Of what is reported and not shown. A statement that ends that day may end before the fill."""
        first, last = found.claims[0].first_day, found.claims[-1].last_day
        since = [each for each in self.statements if each.made >= found.claims[-1].reported]
        if all(any(each.is_whole(day) for each in self.statements) for day in _trading_days(first, last) or [last]):
            return "disproved"
        return "doubtful" if any(each.last >= last for each in since) else "awaited"

    @cached_property
    def _unproven(self) -> list[Match]:
        return [each for each in self.matches if each.short and each.claims[-1].reported > self.export.as_of]

    @cached_property
    def _windows(self) -> dict[ShownRow, Window]:
        claims = {line: each.claims for each in self.matches for line in each.lines}
        return {line: _window(line, claims.get(line, ())) for line in self.shown.lines}

    def _unplaced_rows(self) -> Iterator[str]:
        moment = self.export.as_of
        for line, (earliest, latest) in self._windows.items():
            if earliest < moment < latest:
                yield f"{told(line.row)} may be before or after the export of {when(moment)}. {AGAIN}"
            elif line.row.kind == "unread" and earliest >= moment:
                yield f"a statement has {told(line.row)}, which could not be read. {AGAIN}"
        for doubt in self.shown.doubts.values():
            if calendar.at(doubt.day) >= moment or moment < min(doubt.seen, calendar.end_of(doubt.day)):
                yield (
                    f"two statements differ about {doubt.symbol or 'cash'} on {doubt.day}. Reconcile the right one "
                    f"with --replace, or with --add if both are right. Or {AGAIN.lower()}"
                )

    def _unproven_fills(self) -> Iterator[str]:
        for each in self._unproven:
            (symbol, side), proof = each.claims[0].lot, self.proof(each)
            fill = f"the reported {'purchase' if side == 'buy' else 'sale'} of {decimal(each.short)} {symbol}"
            if proof == "doubtful":
                yield f"{fill} is not in a statement, which may end too soon. Reconcile a later one, or {AGAIN.lower()}"
            elif proof == "awaited" and each.claims[0].approved < self.export.as_of:
                yield f"{fill} may be before or after the export of {when(self.export.as_of)}. {AGAIN}"

    def _contradictions(self) -> Iterator[str]:
        for symbol in (symbol for symbol, qty in self.expected.shares.items() if qty < 0):
            yield f"more {symbol} has been sold than was held. {AGAIN}"
        if len(self.exports) < 2 or self.export.is_dated:
            return
        # An old file that has been edited looks like a new export.
        old, new, net = self._by_age[-2], self.export, Counter[str]()
        between = {
            x for x, (earliest, latest) in self._windows.items() if old.as_of <= earliest and latest <= new.as_of
        }
        for line in between:
            net[line.row.symbol] += _gain(line.row)
        traded = {x.claims[0].lot[0] for x in self.matches if x.claims and x.lines and between.issuperset(x.lines)}
        stale = sorted(each for each in traded if net[each])
        if stale and all(old.holdings.shares.get(each) == new.holdings.shares.get(each) for each in stale):
            yield (
                f"the holdings file has changed, but still lacks the reconciled trades in {', '.join(stale[:8])}. "
                f"{AGAIN}, or save the file once more if it is right"
            )

    def _gaps(self) -> Iterator[str]:
        """A statement that does not state its period may well begin before its first row."""
        resumes = max((each.first for each in self.statements if each.has_period), default=date.min)
        since = calendar.local(self.export.as_of).date()
        days = _trading_days(since, resumes - timedelta(1)) if self.exports and resumes > since else []
        days = [day for day in days if calendar.session_by(day).close > self.export.as_of]
        if lacking := [day for day in days if not any(each.is_whole(day) for each in self.statements)]:
            span = " to ".join(dict.fromkeys(map(str, (lacking[0], lacking[-1]))))
            yield f"no statement covers all of {span}. Reconcile one that does, or {AGAIN.lower()}"


def when(moment: Ns) -> str:
    return f"{calendar.local(moment):%Y-%m-%d %H:%M}"


def told(row: d.Activity) -> str:
    what = {
        "cash": f"{dollars(row.cash)} of cash{f' for {row.symbol}' * bool(row.symbol)}",
        "unread": f"{row.words} {row.symbol}".strip(),
    }.get(row.kind, f"{row.kind} {decimal(row.qty)} {row.symbol} at {premium(row.price)}")
    return f"{what} on {row.day}"


def _gain(row: d.Activity) -> int:
    return {"buy": row.qty, "reinvest": row.qty, "sell": -row.qty}.get(row.kind, 0)


def _window(line: ShownRow, claims: Sequence[Claim]) -> Window:
    """When it can have happened. Each thing that is known narrows its day, unless that would leave no time."""
    row = line.row
    if row.ts:
        return row.ts, row.ts
    known = [(0, line.seen), *([(claims[0].approved, claims[-1].reported)] if claims else [])]
    is_mutual_fund = len(row.symbol) == 5 and row.symbol.endswith("X")  # which is booked overnight
    if row.kind in ("buy", "sell") and not is_mutual_fund and (session := calendar.session(row.day)):
        known.append((session.open, session.close))
    earliest, latest = calendar.at(row.day), calendar.end_of(row.day)
    for start, end in known:
        if max(earliest, start) <= min(latest, end):
            earliest, latest = max(earliest, start), min(latest, end)
    return earliest, latest


def _trading_days(first: date, last: date) -> list[date]:
    days: Iterable[date] = (first + timedelta(each) for each in range((last - first).days + 1))
    return [each for each in days if calendar.session(each)]
