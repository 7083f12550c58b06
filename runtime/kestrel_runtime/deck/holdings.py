"""The holdings, by one rule: the latest export, as of its moment, plus what statements show after it.

Whatever cannot be placed before or after that moment makes them unknown. A later export always places it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from functools import cached_property
from typing import Literal

from attrs import evolve, frozen

from kestrel_runtime.base.units import ONE, Ns, Usd, decimal, dollars, premium
from kestrel_runtime.deck import events as d
from kestrel_runtime.deck.match_fills import Claim, Match, match
from kestrel_runtime.deck.merge_statements import Lot, Shown, ShownRow, merge
from kestrel_runtime.deck.rebalance import after
from kestrel_runtime.market import calendar

Window = tuple[Ns, Ns]
PAID_WITHIN = timedelta(7)
"""How far a reinvestment may be from its dividend."""
SMALL_CHANGE = 100 * ONE
REMEDY = "Export the holdings again"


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
        unpaid = _unpaid(self.shown.lines)
        for line, (earliest, _) in self._windows.items():
            if earliest >= self.export.as_of:
                shares[line.row.symbol] += _gain(line.row)
                cash += line.row.cash + unpaid.get(line, 0)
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

    @cached_property
    def small_change(self) -> list[d.Activity]:
        """Credits that the export may lack, and that are too small to stop a draft. They are not counted."""
        moment = self.export.as_of
        rows = [x.row for x, (earliest, latest) in self._windows.items() if earliest < moment < latest]
        credits = [row for row in rows if row.kind == "cash" and row.cash >= 0]
        return credits if sum(row.cash for row in credits) <= SMALL_CHANGE else []

    @property
    def assumed(self) -> list[str]:
        moment, found = self.export.as_of, []
        if self.exports and self.exports[-1] is not self.export:
            found.append(f"the holdings file is as of {when(self.exports[-1].as_of)}, and a later export stands")
        for line in (line for each in self.matches if not each.claims for line in each.lines):
            earliest, latest = self._windows[line]
            is_same_day = calendar.at(line.row.day) < moment < min(line.seen, calendar.end_of(line.row.day))
            if is_same_day and not line.row.ts and not earliest < moment < latest:
                found.append(f"{told(line.row)} is taken to be in regular hours")
        return found

    def proof(self, found: Match) -> Literal["awaited", "doubtful", "disproved"]:
        """Of what is reported and not shown.

        A statement may end before the fill, or be of another account, or leave out trades. So it disproves only
        where it has the fill's whole days and some other reported fill, or a person has vouched for it.
        """
        first, last = found.claims[0].first_day, found.claims[-1].last_day
        days = _trading_days(first, last) or [last]
        if all(any(each.is_whole(day) for each in self._of_the_fills) for day in days):
            return "disproved"
        since = (each for each in self.statements if each.made >= found.claims[-1].reported)
        return "doubtful" if any(each.last >= last for each in since) else "awaited"

    @cached_property
    def _of_the_fills(self) -> list[d.StatementTaken]:
        having = {digest for x in self.matches if x.claims for line in x.lines for digest in line.statements}
        return [each for each in self.statements if each.corrects or each.digest in having]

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
            if earliest < moment < latest and line.row not in self.small_change:
                yield f"{told(line.row)} may be before or after the export of {when(moment)}. {REMEDY}"
            elif line.row.kind == "unread" and earliest >= moment:
                yield f"a statement has {told(line.row)}, which could not be read. {REMEDY}"
        for (day, (symbol, _)), seen in self.shown.doubts.items():
            if calendar.at(day) >= moment or moment < min(seen, calendar.end_of(day)):
                yield (
                    f"two statements differ about {symbol or 'cash'} on {day}. Reconcile the right one "
                    f"with --replace, or with --add if both are right. Or {REMEDY.lower()}"
                )

    def _unproven_fills(self) -> Iterator[str]:
        for each in self._unproven:
            (symbol, side), proof = each.claims[0].lot, self.proof(each)
            fill = f"the reported {'purchase' if side == 'buy' else 'sale'} of {decimal(each.short)} {symbol}"
            if proof == "doubtful":
                yield (
                    f"{fill} is not in a statement, which may end too soon or be another account's. Reconcile one that "
                    f"has it, or that one with --replace if it is the whole truth. Or {REMEDY.lower()}"
                )
            elif proof == "awaited" and each.claims[0].approved < self.export.as_of:
                yield f"{fill} may be before or after the export of {when(self.export.as_of)}. {REMEDY}"

    def _contradictions(self) -> Iterator[str]:
        for symbol, qty in self.expected.shares.items():
            if qty < 0:
                yield f"more {symbol} has been sold than was held. {REMEDY}"
        if stale := self._not_in_the_export():
            yield (
                f"the holdings file was saved again, but still lacks what has happened to {', '.join(stale[:8])}. "
                f"{REMEDY}, or save the file once more if it is right"
            )

    def _not_in_the_export(self) -> list[str]:
        """An old file that is edited or copied looks like a new export, unless it has a date."""
        if len(self.exports) < 2 or self.export.is_dated:
            return []
        old, new, net, unread = self._by_age[-2], self.export, Counter[str](), set[str]()
        for line, (earliest, latest) in self._windows.items():
            if old.as_of <= earliest and latest <= new.as_of:
                net[line.row.symbol] += _gain(line.row)
                unread.update([line.row.symbol] if line.row.kind == "unread" and line.row.qty else [])
        for each in self.matches:
            is_believed = each.short and self.proof(each) != "disproved"
            if is_believed and old.as_of <= each.claims[0].approved and each.claims[-1].reported <= new.as_of:
                symbol, side = each.claims[0].lot
                net[symbol] += each.short if side == "buy" else -each.short
        before, reported = old.holdings.shares, {each.lot[0] for each in self.claims}
        # A statement that sells more than was held, or names a stranger, is more likely to be the one that is wrong.
        moved = {symbol for symbol, qty in net.items() if qty and before.get(symbol, 0) + qty >= 0} | unread
        moved &= {*before, *reported}
        return sorted(moved) if all(before.get(each) == new.holdings.shares.get(each) for each in moved) else []

    def _gaps(self) -> Iterator[str]:
        """A statement that does not state its period may well begin before its first row."""
        resumes = max((each.first for each in self.statements if each.has_period), default=date.min)
        since = calendar.local(self.export.as_of).date()
        days = _trading_days(since, resumes - timedelta(1)) if self.exports and resumes > since else []
        days = [day for day in days if calendar.session_by(day).close > self.export.as_of]
        if lacking := [day for day in days if not any(each.is_whole(day) for each in self.statements)]:
            span = " to ".join(dict.fromkeys(map(str, (lacking[0], lacking[-1]))))
            yield f"no statement covers all of {span}. Reconcile one that does, or {REMEDY.lower()}"


def when(moment: Ns) -> str:
    return f"{calendar.local(moment):%Y-%m-%d %H:%M}"


def told(row: d.Activity) -> str:
    what = {
        "cash": f"{dollars(row.cash)} of cash{f' for {row.symbol}' if row.symbol else ''}",
        "unread": f"{row.words} {row.symbol}".strip(),
    }.get(row.kind, f"{row.kind} {decimal(row.qty)} {row.symbol} at {premium(row.price)}")
    return f"{what} on {row.day}"


def _gain(row: d.Activity) -> int:
    return {"buy": row.qty, "reinvest": row.qty, "sell": -row.qty}.get(row.kind, 0)


def _unpaid(lines: Sequence[ShownRow]) -> dict[ShownRow, Usd]:
    """How much of each reinvestment no dividend is shown for. It came from one all the same, and cost no cash."""
    paid = defaultdict[str, dict[ShownRow, Usd]](dict)
    for line in (each for each in lines if each.row.kind == "cash" and each.row.cash > 0):
        paid[line.row.symbol][line] = line.row.cash
    unpaid = {}
    for line in (each for each in lines if each.row.kind == "reinvest"):
        row, owed = line.row, -line.row.cash
        # A dividend that names no symbol is known by its amount.
        for dividend in [*paid[row.symbol], *(each for each, left in paid[""].items() if left == owed)]:
            if abs(dividend.row.day - row.day) <= PAID_WITHIN:
                taken = min(owed, paid[dividend.row.symbol][dividend])
                paid[dividend.row.symbol][dividend] -= taken
                owed -= taken
        unpaid[line] = owed
    return unpaid


def _window(line: ShownRow, claims: Sequence[Claim]) -> Window:
    """When it can have happened. Each thing that is known narrows its day, unless that would leave no time."""
    row = line.row
    if row.ts:
        return row.ts, row.ts
    known = [(0, line.seen), *([(claims[0].approved, claims[-1].reported)] if claims else [])]
    is_mutual_fund = len(row.symbol) == 5 and row.symbol.endswith("X")  # which is booked overnight
    if row.kind in ("buy", "sell") and not (is_mutual_fund or row.posted) and (session := calendar.session(row.day)):
        known.append((session.open, session.close))
    earliest, latest = calendar.at(row.day), calendar.end_of(row.last_day)
    for start, end in known:
        if max(earliest, start) <= min(latest, end):
            earliest, latest = max(earliest, start), min(latest, end)
    return earliest, latest


def _trading_days(first: date, last: date) -> list[date]:
    days = (first + timedelta(each) for each in range((last - first).days + 1))
    return [each for each in days if calendar.session(each)]
